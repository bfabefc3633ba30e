"""k-medians."""

from collections.abc import Callable
from typing import Self

from numpy.typing import ArrayLike

from coterie import core
from coterie._base import BatchMixin, Fill, StackedGroups, atomic_fit
from coterie._common import Doubles, Floats, KMeansResult, Labels, Progress, Seed, Table
from coterie.cluster._centers import StartedClusterer
from coterie.core._batch import LabeledPoints, solve_kmedians
from coterie.core._data import Rows, as_weights
from coterie.core._kmeans import as_centers, check_cluster_count, two_nearest, weighted_total


class KMedians(BatchMixin, StartedClusterer):
    """Clusters under Manhattan distance, with coordinate-wise medians as centers.

    A few far rows do not move a median, as they do a mean.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, verbose, random_state, n_jobs
        As for `KMeans`.
    tol : float, default=0
        As for `KMeans`. Outliers inflate the variance that it is relative to, so it is off by
        default.

    Attributes
    ----------
    cluster_centers_, labels_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.
    inertia_ : float
        The weighted sum of Manhattan distances to the centers.

    Examples
    --------
    >>> KMedians(2, init=[[0], [50]]).fit([[0], [1], [9], [50], [51]]).cluster_centers_
    array([[ 1. ],
           [50.5]])
    """

    _method = "kmedians"
    metric = "manhattan"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 0.0,
        verbose: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the dense rows of `X`. `y` is ignored."""
        rows = self._read(X, reset=True, accept_sparse=False)
        check_cluster_count(self.n_clusters, rows)
        return self._fit_best_start(rows, as_weights(sample_weight, rows.shape[0]))

    def predict(self, X: Table) -> Labels:
        """Return the nearest center of each row. Ties go to the lower index."""
        return self._nearest(X)[0]

    def transform(self, X: Table) -> Floats:
        """Return the Manhattan distance from each row to each center."""
        rows = self._read(X, reset=False, accept_sparse=False)
        return core.distance_matrix(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the fitted centers."""
        costs = self._nearest(X)[1]
        return -weighted_total(costs, as_weights(sample_weight, len(costs)))

    def _nearest(self, X: Table) -> tuple[Labels, Doubles]:
        rows, n_threads = self._read(X, reset=False, accept_sparse=False), self._n_threads()
        centers = as_centers(self.cluster_centers_, rows, n_threads)
        return two_nearest(self.metric, rows, centers, n_threads)[:2]

    def _descend(
        self, rows: Rows, centers: Table, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> KMeansResult:
        return core.kmedians(
            rows,
            centers,
            sample_weight=weights,
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=self.n_jobs,
            progress=progress,
        )

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        return self._is_seeded() and not (is_weighted or self.tol)

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        jobs = self._center_jobs(groups.batch)
        solve_kmedians(groups.batch, jobs, self._n_threads(), progress)
        return self._center_filler(groups, jobs)

    def _batch_model(self) -> LabeledPoints:
        return self._labeled_centers(self.metric)
