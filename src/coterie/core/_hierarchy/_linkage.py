"""Linkage matrices, bottom-up and top-down: the choice of method for each kind of input."""

import math
from typing import NamedTuple

import numpy as np

from coterie._common import (
    DivergenceLike,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
    forced_route,
    note_route,
)
from coterie._native import extension
from coterie.core._copies import Thinned, without_spare_copies
from coterie.core._data import (
    Rows,
    check_range,
    is_symmetric,
    refuse_sparse,
    refuse_sparse_distances,
    require_memory,
    thread_count,
)
from coterie.core._distances import tabulated
from coterie.core._hierarchy._connectivity import graph_linkage, link_edges
from coterie.core._hierarchy._dendrogram import rows_under
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import suits_tree
from coterie.core._prototypes import Divergence, resolve_divergence

METHODS = ("single", "complete", "average", "weighted", "ward", "centroid", "median", "bregman")
ON_MEANS = ("ward", "centroid", "median")
# The alternatives to a tree have no filter here, so it wins up to more features than for k-NN.
_TREE_GROWTH = 0.9
# On few wide rows, one table of distances costs less than a search for the core distances and then
# another for the edges.
_MOST_TABULATED_ROWS, _FEWEST_TABULATED_FEATURES = 512, 32


class Hierarchy(NamedTuple):
    """A linkage matrix, and the metric or divergence that it was built with."""

    Z: Doubles
    measure: Pairs | Divergence
    n_components: int = 1


def linkage(
    X: Table,
    method: str = "single",
    *,
    metric: MetricLike | DivergenceLike = "euclidean",
    metric_params: MetricParams = None,
    connectivity: Table | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Return SciPy's linkage matrix, from rows or from a condensed vector of distances.

    With `method="bregman"`, `metric` is a divergence of `bregman_kmeans`. With `connectivity`, an
    n x n matrix, only clusters that a nonzero entry joins may merge.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "complete")
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    n_threads = thread_count(n_jobs)
    if method not in METHODS:
        raise ValueError(f"Invalid method: {method!r}; use one of {', '.join(METHODS)}")
    if is_condensed(X):
        if method == "bregman" or connectivity is not None:
            raise ValueError("Bregman linkage and connectivity need rows, not a condensed vector")
        condensed, n = read_condensed(X, n_threads)
        if method in ON_MEANS and condensed.min() < -1e-9 * condensed.max():
            raise ValueError(f"Method {method!r} needs Euclidean distances, and some are negative")
        if method in ON_MEANS:
            check_range(float(condensed.max()))
        return _on_table(method, None, condensed, n, n_threads, progress)
    rows = metric_rows(X, "X", measured_by(method, metric), metric_params, n_threads)
    return build_hierarchy(rows, method, metric, metric_params, connectivity, n_threads, progress).Z


def diana(
    X: Table,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Return the divisive hierarchy as SciPy's linkage matrix, with diameters as heights.

    Examples
    --------
    >>> diana([[0], [1], [5]])
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    n_threads = thread_count(n_jobs)
    if is_condensed(X):
        from scipy.spatial.distance import squareform

        condensed, n = read_condensed(X, n_threads)
        require_memory(8 * n * n, f"A square table of {n:,} rows", "pass the rows themselves")
        X, metric, metric_params = squareform(condensed), "precomputed", None
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    return split_rows(pairs_within(rows, metric, metric_params, n_threads), n_threads, progress)


def is_condensed(X: Table) -> bool:
    return len(X.shape) == 1 if hasattr(X, "shape") else len(X) == 0 or np.ndim(X[0]) == 0


def read_condensed(y: Table, n_threads: int) -> tuple[Doubles, int]:
    """Check a condensed distance vector, and return it with its number of rows."""
    n = (1 + math.isqrt(1 + 8 * len(y))) // 2
    if len(y) == 0 or n * (n - 1) // 2 != len(y):
        raise ValueError(
            f"A condensed distance matrix cannot have the length {len(y)}: n rows give n (n - 1) "
            "/ 2. If these are values of one feature, pass them as a column, with reshape(-1, 1)"
        )
    if np.iscomplexobj(y):
        raise ValueError("Complex data not supported; distances are real")
    condensed = np.require(
        np.ma.filled(np.ma.asarray(y, np.float64), np.nan), requirements=["C", "A"]
    )
    if not math.isfinite(extension.largest_magnitude(Rows(condensed, (1, len(y))), n_threads)):
        raise ValueError(
            "The condensed distance matrix must contain only finite values, and entry "
            f"{np.isfinite(condensed).argmin()} is not; drop the rows that have no distance"
        )
    return condensed, n


def measured_by(method: str, metric: MetricLike | DivergenceLike) -> MetricLike:
    """Return the metric that decides how the rows are read."""
    return "euclidean" if method == "bregman" or isinstance(metric, tuple | list) else metric


def pairs_within(rows: Rows, metric: MetricLike, params: MetricParams, n_threads: int) -> Pairs:
    _check_two_rows(rows)
    if metric == "precomputed":
        refuse_sparse_distances(rows)
    pairs = make_pairs(rows, None, metric, params, n_threads)
    if pairs.rows.row_scale is not None and pairs.rows.has_zero_row:
        raise ValueError(
            "Cosine affinity cannot be used when X contains zero vectors (first in row "
            f"{pairs.rows.row_scale.argmin()}); drop those rows"
        )
    return pairs


def build_hierarchy(
    rows: Rows,
    method: str,
    metric: MetricLike | DivergenceLike,
    params: MetricParams,
    connectivity: Table | None,
    n_threads: int,
    progress: Progress = None,
) -> Hierarchy:
    n = rows.shape[0]
    if method in (*ON_MEANS, "bregman"):
        refuse_sparse(rows, f"{method} linkage")
    if connectivity is not None and method not in ("single", "complete", "average", "ward"):
        raise ValueError(
            f"connectivity works with single, complete, average and ward, not {method}"
        )
    if method == "bregman":
        return _by_divergence(rows.wide(), metric, params, n_threads, progress)
    if isinstance(metric, tuple | list):
        raise ValueError("A convex function and its gradient need the method 'bregman'")
    if method in ON_MEANS and (metric not in ("euclidean", "l2") or params):
        raise ValueError(
            f"Method {method!r} requires the distance metric to be Euclidean, and {metric!r} was "
            "provided as metric. Ward can only work with euclidean distances, like centroid and "
            "median; use the method 'average'"
        )
    pairs, Z = pairs_within(rows, metric, params, n_threads), np.empty((n - 1, 4))
    if connectivity is not None:
        return Hierarchy(
            Z, pairs, graph_linkage(pairs, method, connectivity, Z, n_threads, progress)
        )
    # Like scikit-learn, the table's route reads the upper triangle alone.
    if method == "single" and (metric != "precomputed" or is_symmetric(rows, n_threads)):
        Z, _ = spanning_tree(pairs, 1, 1.0, "auto", n_threads, progress)
        if not np.isfinite(Z[-1, 2]):
            raise ValueError("Some rows have no finite distance to the rest; drop them")
    elif method == "ward" and (route := linkage_route(pairs, method)) != "table":
        extension.ward_linkage(rows, route == "tree", Z, n_threads, progress)
    elif method in ("centroid", "median"):
        extension.centroid_linkage(method, rows, "sqeuclidean", None, Z, n_threads, progress)
    else:
        Z = _on_table(method, pairs, None, n, n_threads, progress)
    return Hierarchy(Z, pairs)


def linkage_route(pairs: Pairs, method: str, algorithm: str = "auto") -> str:
    """Return "tree", "search" or "table". The method must not be centroid or median."""
    n, d = pairs.rows.shape
    # On few, wide rows, Ward's rounds cost more than a distance matrix, which is then at most 4
    # times the size of the rows.
    if method != "single" and (method != "ward" or (d >= 32 and n <= 8 * d)):
        return "table"
    return "tree" if spans_by_tree(pairs, algorithm) else "search"


def spans_by_tree(pairs: Pairs, algorithm: str) -> bool:
    """Return whether a k-d tree should find the nearest clusters."""
    return suits_tree(pairs, algorithm, growth=_TREE_GROWTH)


def _spans_by_table(pairs: Pairs) -> bool:
    if not pairs.has_geometry or forced_route("screen_depth") or forced_route("neighbors"):
        return False
    is_small = pairs.shape[0] <= _MOST_TABULATED_ROWS
    is_wide = pairs.rows.shape[1] >= _FEWEST_TABULATED_FEATURES
    return (is_small and is_wide) or forced_route("spanning_tree") == "table"


def spanning_tree(
    pairs: Pairs,
    min_samples: int,
    alpha: float,
    algorithm: str,
    n_threads: int,
    progress: Progress = None,
    given: tuple[Indices, Doubles] | None = None,
) -> tuple[Doubles, Doubles]:
    """Return the single linkage under mutual reachability, and each row's core distance.

    `given` replaces `min_samples`. It holds the row that sets each core distance, and those
    distances.
    """
    n = pairs.shape[0]
    # The tree compares chords, and an arc is no multiple of its chord.
    use_tree = spans_by_tree(pairs, algorithm) and (alpha == 1 or pairs.metric.kind != "arc")
    if not use_tree and _spans_by_table(pairs):
        note_route("spanning_tree", "table")
        pairs = tabulated(pairs, n_threads)
    if (
        not use_tree
        and pairs.metric.has_geometry
        and (thinned := without_spare_copies(pairs, min_samples, n_threads))
    ):
        own = None if given is None else (given[0][thinned.kept], given[1][thinned.kept])
        found = spanning_tree(thinned.pairs, min_samples, alpha, "brute", n_threads, progress, own)
        return _with_spare_copies(*found, thinned, alpha, n_threads)
    Z, core_rows, cores = np.empty((n - 1, 4)), None, np.empty(n)
    if given is not None:
        core_rows, cores = given[0].astype(np.int32), given[1].copy()
        # The tree measures the core distances again, and it treats zero rows as far away.
        use_tree = use_tree and not pairs.rows.has_zero_row
    extension.single_linkage(
        pairs, min_samples, alpha, use_tree, core_rows, cores, Z, n_threads, progress
    )
    return Z, cores


def _with_spare_copies(
    Z: Doubles, cores: Doubles, thinned: Thinned, alpha: float, n_threads: int
) -> tuple[Doubles, Doubles]:
    """Extend the tree to all rows. A surplus copy joins its representative, as no row is nearer."""
    pairs, kept, stand_ins = thinned
    assert stand_ins is not None
    spare = np.flatnonzero(kept[stand_ins] != np.arange(len(stand_ins)))
    heights = cores[stand_ins[spare]]
    if pairs.rows.row_scale is not None:  # Under cosine, zero rows are 1 apart.
        heights = np.maximum(heights, (pairs.rows.row_scale[stand_ins[spare]] == 0) / alpha)
    first, second = np.r_[kept[rows_under(Z)], np.c_[kept[stand_ins[spare]], spare]].T
    whole = np.empty((len(stand_ins) - 1, 4))
    link_edges("single", first, second, np.r_[Z[:, 2], heights], None, whole, n_threads, None)
    return whole, cores[stand_ins]


def check_distance_table(pairs: Pairs, n_threads: int) -> None:
    """Precomputed distances must be complete and symmetric."""
    if pairs.metric.kind != "precomputed":
        return
    refuse_sparse_distances(pairs.rows)
    if not is_symmetric(pairs.rows, n_threads):
        raise ValueError(
            "The precomputed distances are not symmetric; take the greater of D and D.T"
        )


def split_rows(pairs: Pairs, n_threads: int, progress: Progress = None) -> Doubles:
    check_distance_table(pairs, n_threads)
    Z = np.empty((pairs.shape[0] - 1, 4))
    extension.diana(pairs, Z, n_threads, progress)
    return Z


def _check_two_rows(rows: Rows) -> None:
    if rows.shape[0] < 2:
        raise ValueError(
            "Found array with 1 sample(s), n_samples=1, while a hierarchy needs at least 2"
        )


def _on_table(
    method: str,
    pairs: Pairs | None,
    condensed: Doubles | None,
    n: int,
    n_threads: int,
    progress: Progress,
) -> Doubles:
    require_memory(
        4 * n * (n - 1),
        f"The table of distances between {n:,} rows for {method} linkage",
        "pass rows to single, ward, centroid or median linkage, which need none, or give a "
        "connectivity",
    )
    Z = np.empty((n - 1, 4))
    extension.table_linkage(
        method, pairs, condensed, np.empty(n * (n - 1) // 2), Z, n_threads, progress
    )
    return Z


def _by_divergence(
    rows: Rows,
    divergence: MetricLike | DivergenceLike,
    params: MetricParams,
    n_threads: int,
    progress: Progress,
) -> Hierarchy:
    _check_two_rows(rows)
    check_range(rows.magnitude)
    if callable(divergence):
        raise ValueError("Bregman linkage needs a pair of a convex function and its gradient")
    settled = resolve_divergence(
        "sqeuclidean" if divergence == "euclidean" else divergence, params, rows, n_threads
    )
    settled.check_domain(rows, "X")
    points, Z = settled.prepare(rows, "X", n_threads), np.empty((rows.shape[0] - 1, 4))
    if settled.is_quadratic:
        # This cost is Ward's, so Ward's faster algorithms apply.
        Z = build_hierarchy(points, "ward", "euclidean", None, None, n_threads, progress).Z
        Z[:, 2] = Z[:, 2] ** 2 / 2
        return Hierarchy(Z, settled)
    settled.potentials(points.values, "X")

    def potentials(means: bytes) -> Doubles:
        return settled.potentials(np.frombuffer(means).reshape(-1, rows.shape[1]), "the means")

    extension.centroid_linkage("bregman", points, settled.name, potentials, Z, n_threads, progress)
    return Hierarchy(Z, settled)
