"""ISODATA."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from coterie import core
from coterie._base import COUNT, N_JOBS, RANDOM_STATE, Interval, StrOptions, atomic_fit
from coterie._common import Floats, Labels, Seed, Table, progress_bar
from coterie.cluster._centers import CenterClusterer
from coterie.core._kmeans import as_centers, assign

_LIMIT = [Interval(Real, 0, None, closed="left"), None]


class ISODATA(CenterClusterer):
    """k-means that discards small clusters, splits wide ones and merges close ones.

    The default limits come from the spread of the first clusters: the root mean square, over rows,
    of their cluster's largest standard deviation. If splits and merges start to undo each other,
    they end, and the centers settle.

    Parameters
    ----------
    n_clusters : int, default=8
        The initial and the desired number of clusters. The result may have more or fewer.
    min_cluster_size : int, optional
        Smaller clusters are discarded. By default a twentieth of n_samples / n_clusters.
    max_std : float, optional
        A cluster may be split if a feature's standard deviation within it exceeds this. By default
        1.5 times the spread.
    merge_distance : float, optional
        Centers closer than this may be merged. By default 1.4 times `max_std`.
    max_merges : int, default=2
        The maximum number of pairs that one iteration merges.
    max_iter : int, default=100
    init : "k-means++" or array of shape (any, n_features)
    verbose, random_state, n_jobs
        As for `KMeans`.

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.
    min_cluster_size_, max_std_, merge_distance_
        The limits that were used.

    Examples
    --------
    >>> X = [[0], [1], [2], [20], [21], [22]]
    >>> ISODATA(4, merge_distance=5, random_state=0).fit(X).n_clusters_
    2
    """

    _method = "isodata"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "min_cluster_size": [COUNT, None],
        "max_std": _LIMIT,
        "merge_distance": _LIMIT,
        "max_merges": [Interval(Integral, 0, None, closed="left")],
        "max_iter": [COUNT],
        "init": [StrOptions({"k-means++"}), "array-like"],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        min_cluster_size: int | None = None,
        max_std: float | None = None,
        merge_distance: float | None = None,
        max_merges: int = 2,
        max_iter: int = 100,
        *,
        init: str | ArrayLike = "k-means++",
        verbose: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.max_std = max_std
        self.merge_distance = merge_distance
        self.max_merges = max_merges
        self.max_iter = max_iter
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the dense rows of `X`. `y` is ignored."""
        rows, start = self._read(X, reset=True, accept_sparse=False), self.init
        if isinstance(start, str):
            start = rows.take(
                core.kmeans_seeds(
                    rows, self.n_clusters, random_state=self.random_state, n_jobs=self.n_jobs
                )
            )
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = core.isodata(
                rows,
                start,
                n_clusters=self.n_clusters,
                min_cluster_size=self.min_cluster_size,
                max_std=self.max_std,
                merge_distance=self.merge_distance,
                max_merges=self.max_merges,
                max_iter=self.max_iter,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self.cluster_centers_, self.labels_, self.inertia_, self.n_iter_ = fit[:4]
        self.min_cluster_size_, self.max_std_, self.merge_distance_ = fit[4:]
        self.n_clusters_ = len(fit.centers)
        return self

    def predict(self, X: Table) -> Labels:
        """Return the nearest center of each row. Ties go to the lower index."""
        rows, n_threads = self._read(X, reset=False, accept_sparse=False), self._n_threads()
        return assign(rows, as_centers(self.cluster_centers_, rows, n_threads), n_threads)

    def transform(self, X: Table) -> Floats:
        """Return the distance from each row to each center."""
        rows = self._read(X, reset=False, accept_sparse=False)
        return core.distance_matrix(rows, self.cluster_centers_, n_jobs=self.n_jobs)
