"""DBSCAN, with scikit-learn's interface and labels."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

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
    check_metric,
    check_stored_rows,
    effective_metric,
    nearest_stored,
    tag_metric,
    training_pairs,
)
from coterie._common import Indices, MetricLike, MetricParams, Progress, Seed, Table, progress_bar
from coterie.core._batch import LabeledPoints, solve_dbscans
from coterie.core._data import MAX_LENGTH
from coterie.core._density import NOISE, run_dbscan
from coterie.core._neighbors import ALGORITHMS


class DBSCAN(BatchMixin, ClusterMixin, Estimator):
    """Density-based clustering, in memory that does not depend on `eps`.

    Parameters
    ----------
    eps : float, default=0.5
        Rows at most this far apart are neighbors.
    min_samples : int, default=5
        A row is core if its neighbors, itself included, weigh at least this much.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`. With "precomputed", a sparse matrix is a graph whose
        absent entries are not neighbors.
    metric_params : dict, optional
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Never affects the result.
    leaf_size : int, default=30
        Has no effect.
    p : float, optional
        The power of "minkowski"; by default 2.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.
    recall : float, default=1.0
        The least share of the pairs within `eps` that the search must find. Below 1, a large table
        of many features takes far less than quadratic time, and the pairs are stored. A missed
        pair can make a row noise, or split a cluster.
    random_state : int, RandomState, Generator or None
        Seeds the search for a `recall` below 1.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise. Clusters are numbered by their first core row, and a border row joins the first
        cluster that reaches it.
    core_sample_indices_ : array of shape (n_core,)
    components_ : array of shape (n_core, n_features)
        A copy of the core rows.
    n_features_in_ : int

    Examples
    --------
    >>> model = DBSCAN(eps=1, min_samples=2).fit([[0], [1], [5], [8], [9]])
    >>> model.labels_, model.predict([[7.5], [20]])
    (array([ 0,  0, -1,  1,  1]), array([ 1, -1]))
    """

    _method = "dbscan"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "eps": [Interval(Real, 0, None, closed="neither")],
        "min_samples": [COUNT],
        "metric": METRIC,
        "metric_params": [dict, None],
        "algorithm": [StrOptions(set(ALGORITHMS))],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="both"), None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "recall": RECALL,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricLike = "euclidean",
        metric_params: MetricParams = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        recall: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. A weight may be negative. `y` is ignored."""
        n_threads = self._n_threads()
        rows = self._read_for(self.metric, self.metric_params, X, reset=True)
        pairs = training_pairs(
            rows, *effective_metric(self.metric, self.p, self.metric_params), n_threads
        )
        with progress_bar(self.verbose, type(self).__name__) as progress:
            self.labels_, is_core = run_dbscan(
                pairs,
                self.eps,
                self.min_samples,
                sample_weight,
                self.algorithm,
                n_threads,
                progress,
                recall=self.recall,
                random_state=self.random_state,
            )
        self._metric = pairs.metric
        self.core_sample_indices_ = np.flatnonzero(is_core)
        cores = self.core_sample_indices_
        self.components_ = rows.matrix()[cores] if rows.is_sparse else rows.take(cores)
        return self

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Table) -> Indices:
        """Return the cluster of each row's nearest core row if that is within `eps`, else -1.

        A border row of the fit that two clusters reach may get the other cluster here.
        """
        rows = self._read_for(self.metric, self.metric_params, X, reset=False)
        cores = self.core_sample_indices_
        if len(cores) == 0:
            return np.full(rows.shape[0], NOISE)
        nearest, distances = nearest_stored(
            self._metric, rows, self.components_, cores, self._n_threads()
        )
        return np.where(distances <= self.eps, self.labels_[cores[nearest]], NOISE)

    def __sklearn_tags__(self) -> Tags:
        return tag_metric(super().__sklearn_tags__(), self.metric)

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        return not is_weighted and self.recall == 1 and self._has_plain_metric()

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        batch, metric = groups.batch, self._plain_metric()
        is_core = solve_dbscans(
            batch, metric, self.eps, self.min_samples, self.algorithm, self._n_threads(), progress
        )

        def fill(model: DBSCAN, number: int) -> None:
            own = groups.span(number)
            model.labels_, model._metric = batch.labels[own].astype(np.int64), metric
            model.core_sample_indices_ = np.flatnonzero(is_core[own])
            model.components_ = groups.rows[own][is_core[own]]

        return fill

    def _batch_model(self) -> LabeledPoints | None:
        if not self._has_plain_metric():
            return None
        labels = self.labels_[self.core_sample_indices_]
        return LabeledPoints(self._metric.kind, self.components_, labels, self.eps)

    def _check_state(self, state: Shapes) -> None:
        n = len(state.indices("labels_", "n", -1, MAX_LENGTH))
        state.indices("core_sample_indices_", "c", 0, n)
        check_stored_rows(state, "components_", "c", check_metric(state))
