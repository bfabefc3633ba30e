"""Clustering by the agreement of many runs."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie import core
from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    HasMethods,
    Interval,
    Shapes,
    StrOptions,
    atomic_fit,
    check_linkage_matrix,
    take_rows,
)
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    Progress,
    Seed,
    Table,
    native_seed,
    part_of,
    progress_bar,
)
from coterie.cluster._clusterers import draw_seed, seeded_copy
from coterie.core._consensus import LINKAGES, consensus_table
from coterie.core._data import Rows, check_shape, require_memory

# The share of the progress bar that the runs take.
_RUNS_SHARE = 0.8
# The default runs only cut the data into small pieces, for which a few iterations are enough.
_KMEANS_ITERATIONS = 10


class ConsensusClustering(ClusterMixin, Estimator):
    """Cluster many times, then link the rows by how often they were together.

    Parameters
    ----------
    n_clusters : int, optional
        By default the count that holds over the widest range of linkage heights.
    clusterers : estimator, list of estimators or "precomputed", optional
        The runs take these in turn, each with a new seed. By default they are k-means with a
        random k from `k_range`: its small pieces can chain into any shape. With "precomputed", `X`
        holds a labeling in each column, with -1 for noise and NaN for a row that was left out.
    n_runs : int, default=100
    subsample : float, default=0.8
        The share of the rows that each run sees.
    k_range : (int, int), optional
        The least and greatest k of the default runs: by default once and twice the square root of
        the number of rows that are linked.
    linkage : {"auto", "single", "average", "complete"}, default="auto"
        "single" follows thin shapes and keeps no table of pairs; "average" separates clusters that
        touch. "auto" is the first for the default runs, and else the second.
    max_anchors : int or None, default=5000
        Linking takes quadratic time, so only this many random rows are linked, and the runs vote
        on the others in linear time. A cluster too small to be drawn is lost. None links all rows.
    random_state, n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 for a row that no run put in a cluster, or in one with an anchor.
    n_clusters_ : int
    row_stability_ : array of shape (n_samples,)
        Of the times that the row was in a run with another row of its final cluster, the share in
        which they were together; 0 if there were none. It can be near 1 only if the runs find
        clusters as large as the final ones.
    cluster_stability_ : array of shape (n_clusters_,)
        The same, over all the rows of a cluster.
    labelings_ : array of shape (n_samples, n_runs)
        The runs, in the form that "precomputed" takes.
    anchors_, linkage_matrix_
        The rows that were linked, and their hierarchy.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from coterie import KMeans
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = ConsensusClustering(clusterers=KMeans(2), random_state=0).fit(X)
    >>> model.labels_, model.cluster_stability_
    (array([0, 0, 0, 1, 1, 1]), array([1., 1.]))
    """

    _method = "consensus"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT, None],
        "clusterers": [HasMethods("fit_predict"), list, tuple, StrOptions({"precomputed"}), None],
        "n_runs": [COUNT],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "k_range": [list, tuple, None],
        "linkage": [StrOptions({"auto", *LINKAGES})],
        "max_anchors": [Interval(Integral, 2, None, closed="left"), None],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        clusterers: Any = None,
        n_runs: int = 100,
        subsample: float = 0.8,
        k_range: Sequence[int] | None = None,
        linkage: str = "auto",
        max_anchors: int | None = 5000,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.clusterers = clusterers
        self.n_runs = n_runs
        self.subsample = subsample
        self.k_range = k_range
        self.linkage = linkage
        self.max_anchors = max_anchors
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the rows of `X`, which may be whatever the clusterers take. `y` is ignored."""
        is_given = self.clusterers == "precomputed"
        if self.clusterers is None or is_given:
            X = self._read(X, reset=True, accept_sparse=not is_given, allow_nan=is_given)
        else:
            X = X.tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "columns") else np.asarray(X)
            check_shape(X.shape, "X")
            validate_data(self, X, skip_check_array=True)
        n, rng = X.shape[0], np.random.default_rng(native_seed(self.random_state))
        n_linked = min(n, self.max_anchors or n)
        if n_linked < (least := max(2, self.n_clusters or 2)):
            raise ValueError(
                f"n_samples={n} and max_anchors should be at least {least}; lower n_clusters"
            )
        automatic = "single" if self.clusterers is None else "average"
        linkage = automatic if self.linkage == "auto" else self.linkage
        if linkage != "single":
            remedy = "lower max_anchors, or use single linkage"
            require_memory(4 * n_linked**2, f"Linking {n_linked:,} rows", remedy)
        with progress_bar(self.verbose, "ConsensusClustering") as progress:
            if is_given:
                self.labelings_: Floats = X.values.copy()
            else:
                self.labelings_ = self._run_all(X, n_linked, rng, part_of(progress, 0, _RUNS_SHARE))
            found = core.consensus(
                self.labelings_,
                self.n_clusters,
                linkage=linkage,
                anchors=rng.choice(n, n_linked, replace=False),
                n_jobs=self.n_jobs,
                progress=part_of(progress, 0 if is_given else _RUNS_SHARE, 1),
            )
        self.labels_, self.anchors_, self.linkage_matrix_ = found[:3]
        self.row_stability_, self.cluster_stability_ = found[3:]
        self.n_clusters_ = len(found.cluster_stability)
        return self

    def consensus_matrix(self, rows: ArrayLike | None = None) -> Doubles:
        """Return, for each pair of `rows`, the fraction of shared runs that put them together."""
        check_is_fitted(self)
        chosen = np.arange(len(self.labels_))[slice(None) if rows is None else np.asarray(rows)]
        return consensus_table(self.labelings_, chosen, self.n_jobs)

    def _run_all(
        self, X: Table, n_linked: int, rng: np.random.Generator, progress: Progress
    ) -> Floats:
        n = X.shape[0]
        require_memory(12 * n * self.n_runs, f"Holding {self.n_runs:,} labelings", "lower n_runs")
        size = max(1, round(self.subsample * n))
        models, (low, high) = self._models(), self._k_limits(n_linked, size)
        runs = np.full((self.n_runs, n), np.nan, np.float32)
        for number, run in enumerate(runs):
            seen = np.flatnonzero(rng.permutation(n) < size)
            if models:
                model = models[number % len(models)]
                run[seen] = self._run(model, X, seen, draw_seed(rng))
            else:
                run[seen] = self._pieces(X.subset(seen), int(rng.integers(low, high + 1)), rng)
            if progress:
                progress((number + 1) / self.n_runs)
        return np.ascontiguousarray(runs.T)

    def _pieces(self, rows: Rows, k: int, rng: np.random.Generator) -> ArrayLike:
        seeds = core.kmeans_seeds(rows, k, random_state=rng, n_jobs=self.n_jobs)
        return core.kmeans(
            rows, rows.take(seeds), max_iter=_KMEANS_ITERATIONS, n_jobs=self.n_jobs
        ).labels

    def _run(self, model: Any, X: Table, seen: Indices, seed: int) -> ArrayLike:
        part = take_rows(X, seen)
        if get_tags(model).input_tags.pairwise:
            part = take_rows(part, seen, axis=1)
        return seeded_copy(model, seed, self.n_jobs, reseed=True).fit_predict(part)

    def _models(self) -> list[Any]:
        if self.clusterers is None:
            return []
        is_list = isinstance(self.clusterers, list | tuple)
        models = list(self.clusterers) if is_list else [self.clusterers]
        if not models or not all(hasattr(model, "fit_predict") for model in models):
            raise ValueError(
                f"clusterers must list estimators that have fit_predict, not {self.clusterers!r}"
            )
        return models

    def _k_limits(self, n_linked: int, size: int) -> tuple[int, int]:
        if self.k_range is None:
            least = max(math.isqrt(n_linked), self.n_clusters or 1)
            return min(least, size), min(2 * least, size)
        if self.clusterers is not None:
            raise ValueError("k_range is for the default k-means runs; give it or clusterers")
        limits = np.asarray(self.k_range)
        if (
            limits.shape != (2,)
            or limits.dtype.kind != "i"
            or not 1 <= limits[0] <= limits[1] <= size
        ):
            raise ValueError(
                f"k_range must be two rising whole numbers from 1 to the {size} rows of a run, not "
                f"{self.k_range!r}"
            )
        return int(limits[0]), int(limits[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_given = self.clusterers == "precomputed"
        tags.input_tags.sparse, tags.input_tags.allow_nan = not is_given, is_given
        return tags

    def _check_state(self, state: Shapes) -> None:
        n = len(
            state.indices(
                "labels_",
                "n",
                -1,
                len(state.array("cluster_stability_", "doubles", "k", finite=False)),
            )
        )
        state.array("labelings_", "floats", "n*", finite=False)
        state.array("row_stability_", "doubles", "n", finite=False)
        check_linkage_matrix(state, "linkage_matrix_", len(state.indices("anchors_", "*", 0, n)))
