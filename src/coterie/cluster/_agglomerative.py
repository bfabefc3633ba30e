"""Estimators that cut a hierarchy, built bottom-up or top-down."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    BatchMixin,
    Estimator,
    Fill,
    Interval,
    Shapes,
    StackedGroups,
    StrOptions,
    atomic_fit,
    check_divergence,
    check_linkage_matrix,
    check_metric,
    check_stored_rows,
    nearest_stored,
    require,
    tag_metric,
)
from coterie._common import (
    DivergenceLike,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
    progress_bar,
)
from coterie.core._batch import LabeledPoints, solve_hierarchies
from coterie.core._data import MAX_LENGTH, Rows
from coterie.core._hierarchy import (
    METHODS,
    ON_MEANS,
    Hierarchy,
    build_hierarchy,
    measured_by,
    number_as_scikit_learn,
    number_by_first_row,
    pairs_within,
    split_rows,
    top_nodes,
)
from coterie.core._metric import traits_of
from coterie.core._prototypes import Divergence, DivergenceSearch


class _CutHierarchy(ClusterMixin, Estimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT, None],
        "metric": METRIC,
        "metric_params": [dict, None],
        "distance_threshold": [Interval(Real, 0, None, closed="left"), None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    _kept_rows = ("_training_rows",)

    n_clusters: int | None
    distance_threshold: float | None
    metric_params: MetricParams
    labels_: Indices

    def predict(self, X: Table) -> Indices:
        """Return the cluster of each row's nearest training row."""
        rows, n_threads = self._rows_of(X, reset=False), self._n_threads()
        if isinstance(self._measure, Divergence):
            rows = rows.wide()
            self._measure.check_domain(rows, "X", X)
            search = DivergenceSearch(self._measure, rows, n_threads)
            return self.labels_[
                search.nearest(np.asarray(self._training_rows, np.float64), False)[0]
            ]
        nearest, _ = nearest_stored(self._measure, rows, self._training_rows, None, n_threads)
        if nearest.min() < 0:
            raise ValueError(
                f"Row {nearest.argmin()} of X has no distance to any training row; drop it"
            )
        return self.labels_[nearest]

    def __sklearn_tags__(self) -> Tags:
        tags = tag_metric(super().__sklearn_tags__(), self._metric_read())
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _metric_read(self) -> MetricLike:
        raise NotImplementedError

    def _rows_of(self, X: Table, *, reset: bool) -> Rows:
        return self._read_for(self._metric_read(), self.metric_params, X, reset=reset)

    def _check_cut(self, n_rows: int) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        if self.n_clusters is not None and self.n_clusters > n_rows > 1:
            raise ValueError(
                f"Cannot extract more clusters than samples: {self.n_clusters} clusters were given "
                f"for a tree with {n_rows} leaves. Ask for fewer"
            )

    def _cut(self, rows: Rows, hierarchy: Hierarchy) -> None:
        """Store the hierarchy, and the number of clusters at the cut."""
        Z, measure = hierarchy.Z, hierarchy.measure
        self._measure = measure if isinstance(measure, Divergence) else measure.metric
        kept = rows.matrix() if isinstance(measure, Divergence) else rows.stored()
        self._training_rows = None if self._metric_read() == "precomputed" else kept
        self.linkage_matrix_, self.children_, self.distances_ = Z, Z[:, :2].astype(np.intp), Z[:, 2]
        self.n_leaves_ = len(Z) + 1
        self.n_clusters_ = (
            self.n_clusters or int((Z[:, 2] >= (self.distance_threshold or 0)).sum()) + 1
        )

    def _check_state(self, state: Shapes) -> None:
        n = len(state.indices("labels_", "n", 0, MAX_LENGTH))
        check_linkage_matrix(state, "linkage_matrix_", n)
        if isinstance(self._measure, Divergence):
            check_divergence(state, "_measure")
            require(
                not traits_of(self._metric_read()).takes_holes,
                "a divergence takes no NaN",
            )
            state.array("_training_rows", "floats", "nd")
        else:
            check_stored_rows(state, "_training_rows", "n", check_metric(state, "_measure"))


class AgglomerativeClustering(BatchMixin, _CutHierarchy):
    """Bottom-up clustering: repeatedly merge the two closest clusters.

    Parameters
    ----------
    n_clusters : int or None, default=2
    metric : str or callable, default="euclidean"
        As for `linkage`; "precomputed" takes a square table.
    memory : optional
        Has no effect: cut `linkage_matrix_` with `cut_tree` to try other counts.
    connectivity : matrix of shape (n_samples, n_samples), or a function from X to one, optional
        Two clusters may merge only if a nonzero entry joins them. It applies to ward, complete,
        average and single linkage.
    compute_full_tree : "auto" or bool, default="auto"
        The whole tree is always built.
    linkage : str, default="ward"
        ward, complete, average, single, weighted, centroid, median or bregman.
    distance_threshold : float, optional
        In place of `n_clusters`: merges at or above this height are undone.
    compute_distances : bool, default=False
        Has no effect: `distances_` is always computed.
    metric_params : dict, optional
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    linkage_matrix_ : array of shape (n_samples - 1, 4)
        For SciPy's `dendrogram`. `children_` and `distances_` are its first three columns.
    n_clusters_, n_leaves_, n_connected_components_, n_features_in_ : int

    Examples
    --------
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [5], [7]])
    >>> model.labels_, model.predict([[4]])
    (array([1, 1, 0, 0]), array([0]))
    """

    _method = "agglomerative"
    _comparison = (4, lambda n, d, dense: dense and n <= 50_000)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_CutHierarchy._parameter_constraints,
        "metric": [*METRIC, tuple],
        "memory": "no_validation",
        "connectivity": ["array-like", "sparse matrix", callable, None],
        "compute_full_tree": [StrOptions({"auto"}), "boolean"],
        "linkage": [StrOptions(set(METHODS))],
        "compute_distances": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike | DivergenceLike = "euclidean",
        memory: object = None,
        connectivity: Table | None = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Build the hierarchy of `X` and cut it. The rows are kept, for `predict`."""
        rows = self._rows_of(X, reset=True)
        self._check_cut(rows.shape[0])
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        graph = (
            self.connectivity(rows.matrix()) if callable(self.connectivity) else self.connectivity
        )
        with progress_bar(self.verbose, type(self).__name__) as progress:
            hierarchy = build_hierarchy(
                rows,
                self.linkage,
                self.metric,
                self.metric_params,
                graph,
                self._n_threads(),
                progress,
            )
        self._cut(rows, hierarchy)
        self.n_connected_components_ = hierarchy.n_components
        self.labels_ = number_as_scikit_learn(hierarchy.Z, self.n_clusters_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse &= self.linkage not in (*ON_MEANS, "bregman")
        return tags

    def _metric_read(self) -> MetricLike:
        return measured_by(self.linkage, self.metric)

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        has_one_cut = (self.n_clusters is None) != (self.distance_threshold is None)
        has_kernel = self.linkage in ("single", "complete", "average", "weighted") or (
            self.linkage == "ward" and self.metric == "euclidean"
        )
        is_whole = self.connectivity is None and bool(self.compute_full_tree)
        return has_one_cut and has_kernel and is_whole and self._has_plain_metric()

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        cut = int(self.n_clusters) if self.n_clusters else float(self.distance_threshold or 0)
        metric, n_threads = self._plain_metric(), self._n_threads()
        solve_hierarchies(groups.batch, metric, self.linkage, cut, n_threads, progress)
        return groups.refitter()

    def _batch_model(self) -> LabeledPoints | None:
        if self.linkage == "bregman" or not self._has_plain_metric():
            return None
        rows: Any = self._training_rows
        return LabeledPoints(self._plain_metric().kind, rows, self.labels_)


class DivisiveClustering(_CutHierarchy):
    """Top-down clustering by DIANA: repeatedly split a splinter group off the widest cluster.

    Parameters
    ----------
    n_clusters : int or None, default=2
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`.
    metric_params : dict, optional
    distance_threshold : float, optional
        In place of `n_clusters`: clusters of at least this diameter are split.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters are numbered by their first row.
    divisive_coefficient_ : float
        The mean over the rows of 1 - (diameter of its last cluster) / (diameter of all). Near 1,
        the structure is strong; it also grows with the number of rows.
    linkage_matrix_, children_, distances_, n_clusters_, n_leaves_, n_features_in_
        As in `AgglomerativeClustering`, with diameters as heights.

    Examples
    --------
    >>> model = DivisiveClustering(2).fit([[0], [1], [7], [8]])
    >>> model.labels_, model.divisive_coefficient_
    (array([0, 0, 1, 1]), 0.875)
    """

    _method = "divisive"

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike = "euclidean",
        metric_params: MetricParams = None,
        distance_threshold: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.distance_threshold = distance_threshold
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Build the hierarchy of `X` and cut it. The rows are kept, for `predict`."""
        rows, n_threads = self._rows_of(X, reset=True), self._n_threads()
        self._check_cut(rows.shape[0])
        pairs = pairs_within(rows, self.metric, self.metric_params, n_threads)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            Z = split_rows(pairs, n_threads, progress)
        self._cut(rows, Hierarchy(Z, pairs))
        self.labels_ = number_by_first_row(top_nodes(Z, self.n_leaves_ - self.n_clusters_))
        self.divisive_coefficient_ = _divisive_coefficient(Z)
        return self

    def _metric_read(self) -> MetricLike:
        return self.metric


def _divisive_coefficient(Z: Doubles) -> float:
    """Return DIANA's divisive coefficient, or 0 if all rows are equal."""
    n, rows_shed = len(Z) + 1, (Z[:, :2] <= len(Z)).sum(axis=1)
    return float(1 - (rows_shed * Z[:, 2]).sum() / (n * Z[-1, 2])) if Z[-1, 2] else 0.0
