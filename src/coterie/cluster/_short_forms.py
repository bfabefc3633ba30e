"""scikit-learn's functions that fit a clusterer and return its arrays."""

from typing import Any

from numpy.typing import ArrayLike

from coterie._common import Floats, Indices, MetricLike, MetricParams, Seed, Table
from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._kmeans import KMeans
from coterie.cluster._mean_shift import MeanShift
from coterie.cluster._spectral import SpectralClustering


def k_means(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: bool = False,
    tol: float = 1e-4,
    random_state: Seed = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """Return the centers, labels and inertia of `KMeans`, and optionally its iteration count.

    >>> k_means([[0], [2], [10]], 2, init=[[0], [10]])[1:]
    (array([0, 0, 1], dtype=int32), 2.0)
    """
    model = KMeans(
        n_clusters,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        verbose=verbose,
        tol=tol,
        random_state=random_state,
        copy_x=copy_x,
        algorithm=algorithm,
        n_jobs=n_jobs,
    ).fit(X, sample_weight=sample_weight)
    found = model.cluster_centers_, model.labels_, model.inertia_
    return (*found, model.n_iter_) if return_n_iter else found


def dbscan(
    X: Table,
    eps: float = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "minkowski",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[Indices, Indices]:
    """Return the core rows and the labels of `DBSCAN`.

    >>> dbscan([[0], [1], [5]], 1, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    model = DBSCAN(
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        n_jobs=n_jobs,
    ).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_


def mean_shift(
    X: Table,
    *,
    bandwidth: float | None = None,
    seeds: ArrayLike | None = None,
    bin_seeding: bool = False,
    min_bin_freq: int = 1,
    cluster_all: bool = True,
    max_iter: int = 300,
    n_jobs: int | None = None,
) -> tuple[Floats, Indices]:
    """Return the centers and the labels of `MeanShift`.

    >>> mean_shift([[0], [1], [9]], bandwidth=2)[1]
    array([0, 0, 1])
    """
    model = MeanShift(
        bandwidth=bandwidth,
        seeds=seeds,
        bin_seeding=bin_seeding,
        min_bin_freq=min_bin_freq,
        cluster_all=cluster_all,
        max_iter=max_iter,
        n_jobs=n_jobs,
    ).fit(X)
    return model.cluster_centers_, model.labels_


def spectral_clustering(
    affinity: Table,
    *,
    n_clusters: int = 8,
    n_components: int | None = None,
    eigen_solver: str | None = None,
    random_state: Seed = None,
    n_init: int = 10,
    eigen_tol: float | str = "auto",
    assign_labels: str = "kmeans",
    verbose: bool = False,
    n_jobs: int | None = None,
) -> Indices:
    """Return the labels of `SpectralClustering` on a table or a graph of affinities.

    >>> ties = [[0, 9, 1, 0], [9, 0, 0, 1], [1, 0, 0, 9], [0, 1, 9, 0]]
    >>> labels = spectral_clustering(ties, n_clusters=2, random_state=0)
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """
    model = SpectralClustering(
        n_clusters,
        affinity="precomputed",
        n_components=n_components,
        eigen_solver=eigen_solver,
        random_state=random_state,
        n_init=n_init,
        eigen_tol=eigen_tol,
        assign_labels=assign_labels,
        verbose=verbose,
        n_jobs=n_jobs,
    )
    return model.fit(affinity).labels_
