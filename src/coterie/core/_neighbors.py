"""k-nearest and radius queries. They are exact, unless a `recall` below 1 is asked for."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import (
    Buffers,
    Doubles,
    Indices,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    RadiusNeighbors,
    Seed,
    Table,
    forced_route,
    native_seed,
    part_of,
)
from coterie._native import extension
from coterie.core._copies import without_spare_copies
from coterie.core._data import Rows, as_count, as_outputs, require_memory, thread_count
from coterie.core._metric import Pairs, make_pairs, metric_rows

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
# Queries whose neighbors are counted first, to refuse a result too large for memory before the
# long count.
_SAMPLED_QUERIES = 128


class KdTreeArrays(NamedTuple):
    """The arrays of csrc/neighbors/kd_tree.h."""

    coordinates: Doubles
    rows: NDArray[np.int32]
    nodes: NDArray[np.int32]
    boxes: Doubles


def knn(
    X: Table,
    queries: Table | None,
    n_neighbors: int,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles]:
    """Return the rows of `X` nearest to each query, and their distances, by (distance, index).

    With `queries=None` they are the rows of `X`, and none finds itself. `algorithm` is "auto",
    "brute" or "kd_tree"; it never affects the result. `out` is a pair of int64 and float64 arrays
    to hold the results.

    Examples
    --------
    >>> knn([[0], [1], [3], [7]], [[2]], 3)
    (array([[1, 2, 0]]), array([[1., 1., 2.]]))
    """
    n_threads = thread_count(n_jobs)
    pairs = query_pairs(X, queries, metric, metric_params, n_threads)
    tree = tree_for(pairs, algorithm, n_threads)
    return find_nearest(
        pairs, tree, n_neighbors, n_threads, progress, skip_self=queries is None, out=out
    )


def radius_neighbors(
    X: Table,
    queries: Table | None,
    radius: float,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: Progress = None,
) -> RadiusNeighbors:
    """Return the rows of `X` within `radius` of each query, as the three arrays of a CSR matrix.

    Each query's neighbors are ordered by (distance, index). The other arguments are those of `knn`.

    Examples
    --------
    >>> found = radius_neighbors([[0], [1], [3], [7]], [[2], [9]], 2)
    >>> found.indptr, found.indices, found.distances
    (array([0, 3, 4]), array([1, 2, 0, 3], dtype=int32), array([1., 1., 2., 2.]))
    """
    n_threads = thread_count(n_jobs)
    pairs = query_pairs(X, queries, metric, metric_params, n_threads)
    tree = tree_for(pairs, algorithm, n_threads)
    return find_within(pairs, tree, radius, n_threads, progress, skip_self=queries is None)


def query_pairs(
    X: Table, queries: Table | None, metric: MetricLike, params: MetricParams, n_threads: int
) -> Pairs:
    """Pair the queries with the rows of `X`, from which the metric learns any parameters."""
    indexed = metric_rows(X, "X", metric, params, n_threads)
    if queries is None:
        return make_pairs(indexed, None, metric, params, n_threads)
    asked = metric_rows(queries, "queries", metric, params, n_threads, indexed.categories)
    return make_pairs(asked, indexed, metric, params, n_threads, learn_from=indexed)


def suits_tree(
    pairs: Pairs,
    algorithm: str,
    n_queries: float = math.inf,
    *,
    growth: float | None = None,
    searching: bool = False,
) -> bool:
    """Return whether to search the columns with a tree.

    One is never forced where it cannot work.
    """
    if algorithm not in ALGORITHMS:
        raise ValueError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    n, d = pairs.columns.shape
    possible = pairs.has_bounds if searching else pairs.has_geometry
    if algorithm == "brute" or not possible or d > extension.WIDEST_TREE:
        return False
    if algorithm == "auto" and (forced := forced_route("neighbors")):
        return forced in ("tree", "packets")
    return algorithm != "auto" or extension.tree_pays(pairs.metric.kind, n, d, n_queries, growth)


def build_tree(rows: Rows, n_threads: int) -> KdTreeArrays:
    n, d = rows.shape
    stride, capacity = extension.tree_lengths(n)
    require_memory(8 * d * (stride + 2 * capacity), "The k-d tree", "use algorithm='brute'")
    tree = KdTreeArrays(
        np.empty((d, stride)),
        np.empty(n, np.int32),
        np.zeros((capacity, 4), np.int32),
        np.zeros((capacity, 2, d)),
    )
    extension.build_tree(rows, tree, n_threads)
    return tree


def tree_for(pairs: Pairs, algorithm: str, n_threads: int) -> KdTreeArrays | None:
    """Return a tree for this one search, or None if building it would not pay."""
    return (
        build_tree(pairs.columns, n_threads)
        if suits_tree(pairs, algorithm, pairs.shape[0], searching=True)
        else None
    )


def find_nearest(
    pairs: Pairs,
    tree: KdTreeArrays | None,
    k: int,
    n_threads: int,
    progress: Progress = None,
    *,
    skip_self: bool = False,
    allow_fewer: bool = False,
    out: Buffers = None,
) -> tuple[Indices, Doubles]:
    """Return the indices of each row's k nearest columns, and the distances.

    With `allow_fewer`, entries that a sparse graph or NaN leaves empty hold -1 and infinity.
    """
    n_queries, n_indexed = pairs.shape
    if as_count(k, "n_neighbors") > n_indexed - skip_self:
        raise ValueError(
            f"Expected n_neighbors {'<' if skip_self else '<='} n_samples_fit, but n_neighbors = "
            f"{k}, n_samples_fit = {n_indexed}, n_samples = {n_queries}. Ask for fewer neighbors"
        )
    if out is None:
        require_memory(
            16 * n_queries * int(k),
            f"A result of {n_queries:,} x {k:,} neighbors",
            "query in batches",
        )
    shape = n_queries, int(k)
    indices, distances = as_outputs(
        out, [(shape, np.int64), (shape, np.float64)], (*pairs.rows, *pairs.columns)
    )
    tree = tree if pairs.has_bounds else None
    # A tree skips copies by itself.
    if tree is None and (thinned := without_spare_copies(pairs, k, n_threads)):
        found = find_nearest(
            thinned.pairs, None, k, n_threads, progress, skip_self=skip_self, allow_fewer=True
        )
        thinned.expand(*found, indices, distances)
    else:
        extension.knn(pairs, tree, k, skip_self, indices, distances, n_threads, progress)
    if not (allow_fewer or pairs.has_geometry) and indices[:, -1].min() < 0:
        query = int(indices[:, -1].argmin())
        remedy = (
            "in precomputed graph matrix. Recompute it with more"
            if pairs.metric.kind == "precomputed"
            else "at a distance that is not NaN. Impute its cells"
        )
        raise ValueError(
            f"{k} neighbors per samples are required, but row {query} has only "
            f"{(indices[query] >= 0).sum()} neighbors {remedy}, or ask for fewer"
        )
    return indices, distances


def list_selves(indices: Indices, distances: Doubles) -> None:
    """Put each row in its own list, in place of the last entry, where equal rows crowded it out."""
    rows = np.flatnonzero((indices != np.arange(len(indices))[:, None]).all(axis=1))
    indices[rows, -1], distances[rows, -1] = rows, 0
    order = distances[rows].argsort(axis=1, kind="stable")
    for table in (indices, distances):
        table[rows] = np.take_along_axis(table[rows], order, axis=1)


def core_distances(
    pairs: Pairs, tree: KdTreeArrays | None, count: int, n_threads: int, progress: Progress = None
) -> Doubles:
    """Return the radius around each row of one set that holds `count` rows, itself included."""
    if (
        tree is None
        and count > 1
        and (thinned := without_spare_copies(pairs, count - 1, n_threads))
    ):
        return core_distances(thinned.pairs, None, count, n_threads, progress)[thinned.stand_ins]
    distances = np.zeros(pairs.shape[0])
    if count > 1:
        extension.kth_distances(pairs, tree, count - 1, distances, n_threads, progress)
    return distances


def check_radius(radius: float) -> None:
    if not isinstance(radius, Real) or not radius >= 0:
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")


def check_recall(recall: float) -> None:
    if not isinstance(recall, Real) or not 0 < recall <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, such as 0.95, not {recall!r}")


def nearly_nearest(
    pairs: Pairs,
    k: int,
    recall: float,
    random_state: Seed,
    n_threads: int,
    progress: Progress = None,
    algorithm: str = "auto",
) -> tuple[Indices, Doubles] | None:
    """Return k other rows for each row, which include the fraction `recall` of its k nearest.

    Return None if the exact search is as fast, or is the only one available.
    """
    check_recall(recall)
    n = pairs.shape[0]
    if recall == 1 or not (pairs.same and pairs.has_geometry and 0 < k < n):
        return None
    if suits_tree(pairs, algorithm, n, searching=True):
        return None
    require_memory(32 * n * int(k), f"A graph of {n:,} x {k:,} neighbors", "ask for fewer")
    indices, distances = np.empty((n, k), np.int64), np.empty((n, k))
    seed = native_seed(random_state)
    is_done = extension.approximate_knn(
        pairs, k, recall, seed, indices, distances, n_threads, progress
    )
    return (indices, distances) if is_done else None


def nearest_others(
    pairs: Pairs,
    k: int,
    recall: float,
    random_state: Seed,
    n_threads: int,
    progress: Progress = None,
) -> tuple[Indices, Doubles]:
    """Return the result of `nearly_nearest`, or else of the exact search."""
    found = nearly_nearest(pairs, k, recall, random_state, n_threads, progress)
    if found is not None:
        return found
    tree = tree_for(pairs, "auto", n_threads)
    return find_nearest(pairs, tree, k, n_threads, progress, skip_self=True)


def tally_within(
    pairs: Pairs,
    tree: KdTreeArrays | None,
    radius: float,
    classes: Labels,
    n_classes: int,
    n_threads: int,
    progress: Progress = None,
) -> Indices:
    """Return, for each row and class, the number of columns of that class within `radius`."""
    check_radius(radius)
    counts = np.empty((pairs.shape[0], n_classes), np.int64)
    tree = tree if pairs.has_bounds else None
    classes = np.ascontiguousarray(classes, np.int32)
    extension.count_within(pairs, tree, radius, False, counts, n_threads, progress, classes)
    return counts


def find_within(
    pairs: Pairs,
    tree: KdTreeArrays | None,
    radius: float,
    n_threads: int,
    progress: Progress = None,
    *,
    skip_self: bool = False,
    bytes_each: int = 12,
) -> RadiusNeighbors:
    """Find the columns within `radius`.

    `bytes_each` is a neighbor's size in the caller's result.
    """
    check_radius(radius)
    n_queries, n_indexed = pairs.shape
    tree = tree if pairs.has_bounds else None

    def require(n_pairs: int, extent: str) -> None:
        require_memory(
            bytes_each * n_pairs,
            f"A radius of {radius:g} finds {extent}{n_pairs:,} neighbors, and that result",
            "use a smaller radius, query in batches, or use DBSCAN, which stores no neighbors",
        )

    if n_queries > 64 * _SAMPLED_QUERIES and n_queries * n_indexed > 2**28:
        sample = pairs.rows.subset(np.linspace(0, n_queries - 1, _SAMPLED_QUERIES).astype(int))
        counts = np.empty(_SAMPLED_QUERIES, np.int64)
        extension.count_within(
            pairs._replace(rows=sample, same=False), tree, radius, False, counts, n_threads, None
        )
        # Half the estimate, without its largest terms, is all but certain to be too low.
        require(int(np.sort(counts)[:-8].sum()) * n_queries // _SAMPLED_QUERIES // 2, "over ")
    indptr = np.zeros(n_queries + 1, np.int64)
    extension.count_within(
        pairs, tree, radius, skip_self, indptr[1:], n_threads, part_of(progress, 0, 0.4)
    )
    np.cumsum(indptr, out=indptr)
    require(int(indptr[-1]), "")
    indices, distances = np.zeros(indptr[-1], np.int32), np.zeros(indptr[-1])
    extension.list_within(
        pairs,
        tree,
        radius,
        skip_self,
        indptr,
        indices,
        distances,
        n_threads,
        part_of(progress, 0.4, 1),
    )
    return RadiusNeighbors(indptr, indices, distances)
