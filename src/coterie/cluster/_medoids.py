"""k-medoids."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    RANDOM_STATE,
    BatchMixin,
    Fill,
    Interval,
    Shapes,
    StackedGroups,
    StrOptions,
    atomic_fit,
    check_metric,
    check_stored_rows,
    require,
)
from coterie._common import (
    Floats,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    progress_bar,
)
from coterie.cluster._centers import CenterClusterer
from coterie.core._batch import LabeledPoints, center_jobs, solve_kmedoids
from coterie.core._data import as_rows, as_sparse, as_weights, refuse_sparse_distances
from coterie.core._distances import table_of
from coterie.core._kmeans import weighted_total
from coterie.core._medoids import INITS, METHODS, fit_medoids, nearest_of, table_pairs
from coterie.core._metric import Pairs, make_pairs, pair_up, traits_of


class KMedoids(BatchMixin, CenterClusterer):
    """Clusters around rows of the data itself, under any metric.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        Any of `pairwise_distances`. With "precomputed", `fit` takes a symmetric table, and the
        other methods take distances to the training rows.
    method : {"fasterpam", "pam", "alternate", "clara"}, default="fasterpam"
        "fasterpam" makes each helpful swap at once. "pam" makes the best swap of each pass.
        "alternate" assigns the rows and picks each medoid anew. "clara" searches five samples, in
        time proportional to the rows.
    init : {"k-medoids++", "random", "build"} or row numbers, default="k-medoids++"
        "build" is PAM's greedy start.
    n_init : int, default=1
        The number of initializations. The fit with the lowest inertia is kept. A start that is not
        random is tried once.
    max_iter : int, default=300
        The maximum number of passes over the rows. With 0, the initial medoids are the result.
    metric_params : dict, optional
    verbose, random_state, n_jobs
        As for `KMeans`.

    Attributes
    ----------
    medoid_indices_ : array of shape (n_clusters,)
    cluster_centers_ : array of shape (n_clusters, n_features), or None if precomputed
        The medoids. Under "gower", a category is given by its position in `categories_`.
    categories_ : list
        Under "gower": for each column None, or an array of its categories.
    labels_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.
    inertia_ : float
        The weighted sum of distances to the medoids.

    Examples
    --------
    >>> X = [[0], [1], [3], [20], [21], [25]]
    >>> model = KMedoids(2, method="pam", init="build").fit(X)
    >>> model.medoid_indices_, model.predict([[9], [14]])
    (array([1, 4]), array([0, 1], dtype=int32))
    """

    _method = "kmedoids"
    _comparison = (3, lambda n, d, dense: n <= 20_000)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "metric": METRIC,
        "method": [StrOptions(set(METHODS))],
        "init": [StrOptions(set(INITS)), "array-like"],
        "n_init": [COUNT],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "metric_params": [dict, None],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        metric: MetricLike = "euclidean",
        method: str = "fasterpam",
        init: str | ArrayLike = "k-medoids++",
        n_init: int = 1,
        *,
        max_iter: int = 300,
        metric_params: MetricParams = None,
        verbose: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.metric_params = metric_params
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored. Rows of weight 0 are not made medoids."""
        n_threads, rows = self._n_threads(), None
        if self.metric == "precomputed":
            pairs = table_pairs(X)
            validate_data(self, X, skip_check_array=True)
        else:
            rows = self._read_for(self.metric, self.metric_params, X, reset=True)
            pairs = make_pairs(rows, None, self.metric, self.metric_params, n_threads)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = fit_medoids(
                pairs,
                self.n_clusters,
                self.method,
                self.init,
                self.n_init,
                self.max_iter,
                sample_weight,
                self.random_state,
                n_threads,
                progress,
            )
        if self.max_iter and not fit.converged:
            warnings.warn(
                f"KMedoids did not converge in {self.max_iter} passes; raise max_iter",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._warn_if_fewer(int(np.count_nonzero(np.bincount(fit.labels))), self.n_clusters, 3)
        self.medoid_indices_, self.labels_, self.inertia_, self.n_iter_ = fit[:4]
        self.cluster_centers_: Any = None if rows is None else rows.take(fit.medoids)
        self._metric = pairs.metric
        return self

    def predict(self, X: Table) -> Labels:
        """Return the cluster of each row's nearest medoid. Ties go to the lower cluster."""
        return nearest_of(self._pairs(X)[0], self._n_threads())[0]

    def transform(self, X: Table) -> Floats:
        """Return the distance from each row to each medoid."""
        pairs, dtype = self._pairs(X)
        return table_of(pairs, dtype, "pass fewer rows", self._n_threads())

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the sum of distances from the rows of `X` to their nearest medoids."""
        distances = nearest_of(self._pairs(X)[0], self._n_threads())[1]
        return -weighted_total(distances, as_weights(sample_weight, len(distances)))

    @property
    def _n_features_out(self) -> int:
        return len(self.medoid_indices_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        traits = traits_of(self.metric)
        tags.input_tags.sparse = self.metric != "precomputed" and not traits.takes_categories
        tags.input_tags.allow_nan = traits.takes_holes
        return tags

    def _pairs(self, X: Table) -> tuple[Pairs, np.dtype[Any]]:
        """Pair new rows with the medoids. Return the pairs and the dtype for their distances."""
        n_threads = self._n_threads()
        rows = self._read_for(self.metric, self.metric_params, X, reset=False)
        metric = self._metric
        prepared = metric.prepare(rows, "X", n_threads)
        if self.cluster_centers_ is None:
            refuse_sparse_distances(rows)
            table = as_rows(rows.values.take(self.medoid_indices_, axis=1), "X", n_threads)
            return pair_up(metric, table, None), rows.dtype
        medoids = as_rows(self.cluster_centers_, "the medoids", n_threads, allow_nan=True)
        medoids = metric.prepare(as_sparse(medoids) if rows.is_sparse else medoids, "X", n_threads)
        return pair_up(metric, prepared, medoids), np.result_type(rows.dtype, self.cluster_centers_)

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        is_seeded = isinstance(self.init, str) and self.init == "k-medoids++"
        is_searched = self.method != "clara" and self.max_iter > 0
        return is_seeded and is_searched and not is_weighted and self._has_plain_metric()

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        batch, metric = groups.batch, self._plain_metric()
        jobs = center_jobs(batch, self.n_clusters, self.n_init, self.max_iter, 0, self.random_state)
        medoids = solve_kmedoids(batch, jobs, metric, self.method, self._n_threads(), progress)
        fill_centers = self._center_filler(groups, jobs)

        def fill(model: KMedoids, number: int) -> None:
            fill_centers(model, number)
            model.medoid_indices_, model._metric = medoids[number].astype(np.int64), metric

        return fill

    def _batch_model(self) -> LabeledPoints | None:
        return self._labeled_centers(self._metric.kind) if self._has_plain_metric() else None

    def _check_state(self, state: Shapes) -> None:
        measure = check_metric(state)
        n = len(state.array("labels_", "integers", "n"))
        require(len(state.indices("medoid_indices_", "k", 0, n)), "there are no medoids")
        require(
            state.has("cluster_centers_") == (measure.kind != "precomputed"),
            "the medoids do not suit the metric",
        )
        check_stored_rows(state, "cluster_centers_", "k", measure)
