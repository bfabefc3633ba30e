"""Genie and Lumbermark, which cut a minimum spanning tree into a given number of clusters."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from coterie import core
from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    WHOLE,
    Estimator,
    Interval,
    Shapes,
    atomic_fit,
    check_metric,
    check_stored_rows,
    nearest_stored,
    require,
    tag_metric,
    training_pairs,
)
from coterie._common import Indices, MetricLike, MetricParams, Progress, Table, progress_bar
from coterie.core._data import MAX_LENGTH, Rows
from coterie.core._density import NOISE

_SHARE = [Interval(Real, 0, 1, closed="both")]


def warn_of_fewer_clusters(labels: Indices, n_clusters: int) -> None:
    if (found := labels.max() + 1) < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({found}) found smaller than n_clusters ({n_clusters}), "
            "because equal rows stay together; ask for fewer clusters",
            ConvergenceWarning,
            stacklevel=4,
        )


class _TreeCutter(ClusterMixin, Estimator):
    n_clusters: int
    metric: MetricLike
    metric_params: MetricParams
    verbose: int
    _kept_rows = ("_training_rows",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "n_neighbors": [WHOLE],
        "metric": METRIC,
        "metric_params": [dict, None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def _cut(self, rows: Rows, progress: Progress) -> Indices:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the rows of `X`, which are kept for `predict`. `y` is ignored."""
        rows = self._read_for(self.metric, self.metric_params, X, reset=True)
        pairs = training_pairs(rows, self.metric, self.metric_params, self._n_threads())
        with progress_bar(self.verbose, type(self).__name__) as progress:
            self.labels_ = self._cut(rows, progress)
        self._metric = pairs.metric
        self._training_rows = None if self.metric == "precomputed" else rows.stored()
        warn_of_fewer_clusters(self.labels_, self.n_clusters)
        return self

    def predict(self, X: Table) -> Indices:
        """Return the label of the nearest fitted row, where a new row would join the tree."""
        rows = self._read_for(self.metric, self.metric_params, X, reset=False)
        nearest, _ = nearest_stored(
            self._metric, rows, self._training_rows, None, self._n_threads()
        )
        return np.where(nearest < 0, NOISE, self.labels_[nearest])

    def __sklearn_tags__(self) -> Tags:
        return tag_metric(super().__sklearn_tags__(), self.metric)

    def _check_state(self, state: Shapes) -> None:
        require(len(state.indices("labels_", "n", 0, MAX_LENGTH)), "labels_ is empty")
        check_stored_rows(state, "_training_rows", "n", check_metric(state))


class Genie(_TreeCutter):
    """Single linkage that keeps the clusters' sizes from growing too uneven.

    It follows clusters of any shape, and does not waste clusters on outliers (Gagolewski, Bartoszuk
    and Cena 2016). Equal rows count as one cluster from the start.

    Parameters
    ----------
    n_clusters : int, default=2
    gini_threshold : float, default=0.3
        While the Gini index of the sizes is above this, a smallest cluster must merge next. Lower
        values give more even sizes, and 1 is single linkage.
    n_neighbors : int, default=0
        Above 0, the tree is that of mutual reachability, as in `Lumbermark`.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`.
    metric_params : dict, optional
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Numbered in order of first appearance.
    n_features_in_ : int

    Examples
    --------
    >>> model = Genie(2, gini_threshold=0.2).fit([[0], [1], [3], [10], [11], [13], [40]])
    >>> model.labels_, model.predict([[4], [25]])
    (array([0, 0, 0, 1, 1, 1, 1]), array([0, 1]))
    """

    _method = "genie"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_TreeCutter._parameter_constraints,
        "gini_threshold": _SHARE,
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        gini_threshold: float = 0.3,
        n_neighbors: int = 0,
        metric: MetricLike = "euclidean",
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.gini_threshold = gini_threshold
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _cut(self, rows: Rows, progress: Progress) -> Indices:
        return core.genie(
            rows,
            self.n_clusters,
            gini_threshold=self.gini_threshold,
            n_neighbors=self.n_neighbors,
            metric=self.metric,
            metric_params=self.metric_params,
            n_jobs=self.n_jobs,
            progress=progress,
        )


class Lumbermark(_TreeCutter):
    """Clusters of any shape, by cutting the longest edges of a spanning tree between large parts.

    The tree is that of mutual reachability, as in `HDBSCAN` (Gagolewski 2026). Its leaves are not
    counted in any size, and follow their neighbor. Equal rows are one node, and stay together.

    Parameters
    ----------
    n_clusters : int, default=2
    min_cluster_size : int, default=10
    min_cluster_factor : float, default=0.25
        A cut must leave `min_cluster_size` rows on both sides, and this share of n_samples /
        n_clusters. If such edges run out before there are `n_clusters` parts, the limit is halved.
    n_neighbors : int, default=5
        A row's core distance is the distance to its `n_neighbors`-th nearest distinct row. With 0,
        distances stay as they are, and leaves are counted.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`.
    metric_params : dict, optional
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Numbered in order of first appearance.
    n_features_in_ : int

    Examples
    --------
    >>> turns = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
    >>> rings = np.c_[np.cos(turns), np.sin(turns)] * np.repeat([[1], [3]], 200, axis=0)
    >>> model = Lumbermark(2).fit(rings)
    >>> np.bincount(model.labels_), model.predict([[0, 1.2], [2.9, 0]])
    (array([200, 200]), array([0, 1]))
    """

    _method = "lumbermark"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_TreeCutter._parameter_constraints,
        "min_cluster_size": [COUNT],
        "min_cluster_factor": _SHARE,
    }

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        min_cluster_size: int = 10,
        min_cluster_factor: float = 0.25,
        n_neighbors: int = 5,
        metric: MetricLike = "euclidean",
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.min_cluster_factor = min_cluster_factor
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _cut(self, rows: Rows, progress: Progress) -> Indices:
        return core.lumbermark(
            rows,
            self.n_clusters,
            min_cluster_size=self.min_cluster_size,
            min_cluster_factor=self.min_cluster_factor,
            n_neighbors=self.n_neighbors,
            metric=self.metric,
            metric_params=self.metric_params,
            n_jobs=self.n_jobs,
            progress=progress,
        )
