"""Divisive k-means, with scikit-learn's interface."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import COUNT, Shapes, StrOptions, atomic_fit, require
from coterie._common import Labels, Seed, Table, progress_bar
from coterie.cluster._centers import StartedClusterer
from coterie.cluster._kmeans import MeansClusterer
from coterie.core._kmeans import follow_splits, kmeans_rows


class BisectingKMeans(MeansClusterer):
    """Top-down clustering for many rows: k-means splits one cluster in two, k - 1 times.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"random", "k-means++"} or callable, default="random"
    n_init : int, default=1
        The number of initializations for each split.
    random_state, max_iter, verbose, tol, copy_x, algorithm, metric, n_jobs
        As in `KMeans`; `tol` is relative to the variance of the cluster being split.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster splits next.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Equal to `predict(X)`, which follows the splits and need not end at the nearest center.
    inertia_ : float
    n_features_in_ : int

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [50]])
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5, 50.0]
    """

    _method = "bisecting"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "init": [StrOptions({"k-means++", "random"}), callable],
        "n_init": [COUNT],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "bisecting_strategy": [StrOptions({"biggest_inertia", "largest_cluster"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Callable[..., ArrayLike] = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.n_jobs = n_jobs
        self.metric = metric

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse. `y` is ignored."""
        rows = self._read(X, reset=True)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = core.bisecting_kmeans(
                rows,
                self.n_clusters,
                sample_weight=sample_weight,
                metric=self.metric,
                init=self.init,
                n_init=int(self.n_init),
                by_size=self.bisecting_strategy == "largest_cluster",
                max_iter=self.max_iter,
                tol=self.tol,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self._warn_if_fewer(fit.n_occupied, self.n_clusters, stacklevel=3)
        self.cluster_centers_, self.labels_, self.inertia_ = fit.centers, fit.labels, fit.inertia
        self._children, self._split_centers = fit.children, fit.split_centers
        return self._widen_centers(X)

    def predict(self, X: Table) -> Labels:
        """Return each row's cluster, by taking the nearer center at each split."""
        rows = kmeans_rows(self._read(X, reset=False), self.metric, self._n_threads())
        return follow_splits(rows, self._children, self._split_centers, self._n_threads())

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about its nearest centers."""
        rows = self._read(X, reset=False)
        return -core.lloyd_step(
            rows,
            self.cluster_centers_,
            sample_weight=sample_weight,
            metric=self.metric,
            n_jobs=self.n_jobs,
        ).inertia

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        if n_splits := len(self._children):
            children = state.indices("_children", "s2", -state.lengths["k"], n_splits)
            onward = (children < 0) | (children > np.arange(n_splits)[:, None])
            require(
                onward.all() and len(np.unique(children)) == children.size,
                "_children is not a tree",
            )
            state.array("_split_centers", "floats", "s2d")
