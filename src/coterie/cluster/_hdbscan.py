"""HDBSCAN, with scikit-learn's interface."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    RANDOM_STATE,
    RECALL,
    BatchMixin,
    Estimator,
    Fill,
    Interval,
    Shapes,
    StackedGroups,
    StrOptions,
    atomic_fit,
    check_linkage_matrix,
    check_metric,
    check_stored_rows,
    pairs_with_stored,
    require,
    stored_rows,
    tag_metric,
)
from coterie._common import (
    DensityClusters,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    progress_bar,
)
from coterie.cluster._condensed import CondensedTreeMixin
from coterie.core._batch import solve_hierarchies
from coterie.core._data import MAX_LENGTH, Rows, as_rows, as_weights
from coterie.core._density import NOISE
from coterie.core._hierarchy import (
    CoreOptions,
    density_pairs,
    joined_labels,
    membership_table,
    number_by_first_row,
    reach_fitted_rows,
    reachability_tree,
    select_clusters,
    top_nodes,
    weighted_medoid,
)
from coterie.core._metric import Pairs, traits_of
from coterie.core._neighbors import ALGORITHMS

INFINITE, MISSING = -2, -3


class HDBSCAN(BatchMixin, ClusterMixin, CondensedTreeMixin, Estimator):
    """Density clusters of varying density, from a spanning tree built in linear memory.

    Parameters
    ----------
    min_cluster_size : int, default=5
    min_samples : int, optional
        A row's core distance is that to its `min_samples`-th nearest row, itself included. By
        default `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that separate only below this distance stay together.
    max_cluster_size : int, optional
        For "eom", before `cluster_selection_epsilon` applies.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`. A precomputed table is symmetric, and may be sparse.
    metric_params : dict, optional
    alpha : float, default=1.0
        Distances are divided by it before they are compared with core distances.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        It can affect only how ties are broken.
    leaf_size, copy
        Have no effect: `X` is never changed.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The most stable clusters, or the finest.
    allow_single_cluster : bool, default=False
    store_centers : {"centroid", "medoid", "both"}, optional
    verbose : int, default=0
        Show a progress bar.
    recall : float, default=1.0
        Below 1, a large table of many features is linked along a graph that holds at least this
        share of each row's nearest rows. That takes far less than quadratic time.
    random_state : int, RandomState, Generator or None
        Used only if `recall` is below 1.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise, -2 a row with an infinity and -3 one with NaN.
    probabilities_ : array of shape (n_samples,)
        The density at which a row leaves its cluster, divided by the highest in that cluster.
    centroids_, medoids_ : arrays of shape (n_clusters, n_features)
        With `store_centers`; weighted by `probabilities_`.
    outlier_scores_, cluster_persistence_, exemplars_, condensed_tree_
        Computed each time that they are read.
    n_features_in_ : int

    Examples
    --------
    >>> model = HDBSCAN(3).fit([[0], [1], [2], [30], [31], [32], [99]])
    >>> model.labels_, model.predict([[3], [70]])
    (array([ 0,  0,  0,  1,  1,  1, -1]), array([ 0, -1]))
    """

    _method = "hdbscan"
    _comparison = (
        6,
        lambda n, d, dense: dense and d <= 50 and n >= 10 and (n <= 100_000 or d <= 8),
    )
    _kept_rows = ("_training_rows",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "min_cluster_size": [Interval(Integral, 2, None, closed="left")],
        "min_samples": [COUNT, None],
        "cluster_selection_epsilon": [Interval(Real, 0, None, closed="left")],
        "max_cluster_size": [COUNT, None],
        "metric": METRIC,
        "metric_params": [dict, None],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "algorithm": [StrOptions(set(ALGORITHMS))],
        "leaf_size": [COUNT],
        "n_jobs": N_JOBS,
        "cluster_selection_method": [StrOptions({"eom", "leaf"})],
        "allow_single_cluster": ["boolean"],
        "store_centers": [StrOptions({"centroid", "medoid", "both"}), None],
        "copy": ["boolean"],
        "verbose": ["verbose"],
        "recall": RECALL,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: MetricParams = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        verbose: int = 0,
        recall: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.verbose = verbose
        self.recall = recall
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, which are kept for `predict`. `y` is ignored.

        An integer weight acts as that many copies. A row of weight 0 is labeled as a new row would
        be.
        """
        if self.store_centers and self.metric == "precomputed":
            raise ValueError(
                "Cannot store centers when using a precomputed distance matrix. Set "
                "store_centers=None"
            )
        n_threads = self._n_threads()
        rows, self.labels_ = self._finite_rows(X, reset=True)
        if rows is None:
            raise ValueError("Every row of X holds NaN or infinity; impute them")
        finite = np.flatnonzero(self.labels_ == NOISE)
        self._sample_weight = as_weights(sample_weight, len(self.labels_))
        if self._sample_weight is not None:
            self._sample_weight = self._sample_weight.copy()
        self._n_neighbors = self.min_samples or self.min_cluster_size
        self._rule = tuple(self._rule_of_parameters())
        fitted = self._fitted_rows()
        weightless = (
            rows.subset(np.flatnonzero(~np.isin(finite, fitted)))
            if len(fitted) < len(finite)
            else None
        )
        if weightless is not None:
            rows = self._without_weightless(rows, np.searchsorted(finite, fitted))
        pairs = density_pairs(rows, self.metric, self.metric_params, n_threads)
        max_distance = (self.metric_params or {}).get("max_distance", 0)
        search = CoreOptions(
            self._n_neighbors,
            self.alpha,
            self.algorithm,
            max_distance,
            self.recall,
            self.random_state,
        )
        with progress_bar(self.verbose, type(self).__name__) as progress:
            Z, cores = reachability_tree(pairs, self._weights(), search, n_threads, progress)
        self._fit = select_clusters(Z, cores, self._weights(), self._rule_of_parameters())
        self._metric = pairs.metric
        self._training_rows = None if self.metric == "precomputed" else rows.stored()
        self.probabilities_ = np.where(self.labels_ == MISSING, np.nan, 0)
        self.labels_[fitted], self.probabilities_[fitted] = self._fit[:2]
        # For each clustered row of weight 0: its index, and the fitted row that it joins.
        self._attached = np.empty((0, 2), np.int64)
        if weightless is not None:
            indices, joined = np.setdiff1d(finite, fitted), self._reach(weightless)
            self.labels_[indices] = joined_labels(self._fit, *joined)
            self._attached = np.c_[indices, joined[0]][self.labels_[indices] != NOISE]
        self._store_centers(rows, pairs)
        return self

    def _without_weightless(self, rows: Rows, kept: Indices) -> Rows:
        if len(kept) < 2:
            raise ValueError(
                "HDBSCAN requires more than one sample of positive weight; check sample_weight"
            )
        if self.metric != "precomputed":
            return rows.subset(kept)
        # This checks the table.
        density_pairs(rows, self.metric, self.metric_params, self._n_threads())
        return as_rows(rows.matrix()[kept][:, kept], "X", self._n_threads(), allow_inf=True)

    def predict(self, X: Table) -> Indices:
        """Return labels for new rows, with the fitted clusters left as they are.

        Of its `min_samples` nearest training rows, a row joins the one that is nearest by mutual
        reachability. It is noise if that is farther than where that row's cluster appears.
        """
        rows, labels = self._finite_rows(X, reset=False)
        if rows is not None:
            labels[labels == NOISE] = joined_labels(self._fit, *self._reach(rows))
        return labels

    def membership_vectors(self, X: Table | None = None) -> Doubles:
        """Return soft memberships in every cluster, for new rows or, with None, the fitted ones.

        A row's memberships add up to at most 1, and to less the more of an outlier it is. The
        largest is in the cluster of its label, and `argmax(axis=1)` gives noise a cluster too. A
        row with NaN or infinity gets zeros. A fitted row of weight 0 gets the memberships of the
        row whose cluster it joins, or zeros if it is noise.
        """
        tree, n_threads = self._tree_of_labels(), self._n_threads()
        if X is None:
            rows = stored_rows(
                self._metric,
                self._rows_for("pass it as X, to have its rows scored as new ones"),
                n_threads,
            )
            indices, n, joined = self._fitted_rows(), len(self.labels_), None
            labels = self._fit.labels
        else:
            finite, labels = self._finite_rows(X, reset=False)
            if finite is None:
                return np.zeros((len(labels), len(tree.chosen)))
            rows, indices, n = finite, np.flatnonzero(labels == NOISE), len(labels)
            joined = self._reach(rows)
            labels = joined_labels(self._fit, *joined)
        metric, stored, columns = self._metric, self._training_rows, self._fitted_rows()

        def pairs_with(exemplars: Indices) -> Pairs:
            some = None if stored is None else stored[exemplars]
            return pairs_with_stored(metric, rows, some, columns[exemplars], n_threads)

        table = membership_table(tree, pairs_with, joined, labels, n_threads)
        if len(indices) == n:
            return table
        spread = np.zeros((n, table.shape[1]))
        spread[indices] = table
        if X is None:
            spread[self._attached[:, 0]] = table[self._attached[:, 1]]
        return spread

    def _pairs_for(self, rows: Rows) -> Pairs:
        is_whole = len(self._fit.labels) == len(self.labels_) or self._training_rows is not None
        indices = None if is_whole else self._fitted_rows()
        return pairs_with_stored(
            self._metric, rows, self._training_rows, indices, self._n_threads()
        )

    def _reach(self, rows: Rows) -> tuple[Indices, Doubles]:
        return reach_fitted_rows(
            self._pairs_for(rows),
            self._fit.core_distances,
            self._weights(),
            self._n_neighbors,
            self.alpha,
            self._n_threads(),
        )

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Indices:
        """Return DBSCAN's clusters, without border rows, for an eps just below `cut_distance`."""
        check_is_fitted(self)
        Z = self._fit.linkage_matrix
        groups = number_by_first_row(top_nodes(Z, len(Z), cut_distance))
        is_large = np.bincount(groups, self._weights()) >= min_cluster_size
        labels = np.minimum(self.labels_, NOISE)
        labels[self._fitted_rows()] = np.where(is_large, np.cumsum(is_large) - 1, NOISE)[groups]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = tag_metric(super().__sklearn_tags__(), self.metric)
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    def _finite_rows(self, X: Table, *, reset: bool) -> tuple[Rows | None, Indices]:
        """Return the rows that can be measured, and initial labels in which those are noise."""
        takes_holes = traits_of(self.metric).takes_holes
        if takes_holes:
            rows = self._read_for(self.metric, self.metric_params, X, reset=reset)
        else:
            rows = self._read(
                X,
                reset=reset,
                allow_nan=self.metric != "precomputed",
                allow_inf=True,
                compact=traits_of(self.metric).takes_compact,
            )
        labels = np.full(rows.shape[0], NOISE)
        if math.isfinite(rows.magnitude) or takes_holes or self.metric == "precomputed":
            return rows, labels
        for label, test in [(INFINITE, np.isinf), (MISSING, np.isnan)]:
            cells = np.flatnonzero(test(rows.values))
            labels[
                cells // rows.shape[1]
                if rows.starts is None
                else np.searchsorted(rows.starts, cells, "right") - 1
            ] = label
        finite = np.flatnonzero(labels == NOISE)
        return (
            as_rows(rows.matrix()[finite], "X", self._n_threads()) if len(finite) else None
        ), labels

    def _store_centers(self, rows: Rows, pairs: Pairs) -> None:
        for stale in ("centroids_", "medoids_"):
            self.__dict__.pop(stale, None)
        if not self.store_centers:
            return
        labels, weights = self._fit.labels, self._weights()
        strengths = self._fit.probabilities * (1 if weights is None else weights)
        clusters = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)))[
            1:-1
        ]
        shape = len(clusters), rows.shape[1]
        if self.store_centers != "medoid":
            means = [np.average(rows.take(members), 0, strengths[members]) for members in clusters]
            self.centroids_ = np.reshape(means, shape)
        if self.store_centers != "centroid":
            medoids = [
                weighted_medoid(pairs, members, strengths[members], self._n_threads())
                for members in clusters
            ]
            self.medoids_ = rows.take(np.array(medoids, int)).astype(np.float64)

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        return not is_weighted and self.recall == 1 and self._has_plain_metric()

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        solve_hierarchies(
            groups.batch,
            self._plain_metric(),
            "single",
            self._rule_of_parameters(),
            self._n_threads(),
            progress,
            self.min_samples or self.min_cluster_size,
            self.alpha,
            self.algorithm,
        )
        return groups.refitter()

    def _check_state(self, state: Shapes) -> None:
        labels = state.indices("labels_", "*", -3, MAX_LENGTH)
        fit = state.inside("_fit", DensityClusters)
        n = len(fit.indices("labels", "n", -1, MAX_LENGTH))
        if state.has("_sample_weight"):
            weights = state.array("_sample_weight", "doubles", "*")
            require(len(weights) == len(labels) and weights.min() >= 0, "_sample_weight is invalid")
        require(n == len(self._fitted_rows()) > 1, "labels_ does not match the fitted rows")
        attached = state.indices("_attached", "*2", 0, len(labels))
        require((attached[:, 1] < n).all(), "_attached points outside the fitted rows")
        for name in ("probabilities", "births", "core_distances"):
            fit.array(name, "doubles", "n", finite=False)
        check_linkage_matrix(fit, "linkage_matrix", n)
        n_neighbors = state.count("_n_neighbors", least=1)
        require(
            n_neighbors <= n or state.has("_sample_weight"), "_n_neighbors is more than the rows"
        )
        self._check_rule()
        if (metric := check_metric(state)).kind == "precomputed":
            require(len(labels) == state.lengths["d"], "the distances are not square")
        else:
            check_stored_rows(state, "_training_rows", "n", metric)
