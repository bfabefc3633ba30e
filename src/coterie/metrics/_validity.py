"""Scores of a clustering that need no true labels. Except in DBCV, -1 is an ordinary label."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._common import (
    ClusterDistances,
    Doubles,
    Floats,
    MetricLike,
    MetricParams,
    Seed,
    Table,
    as_generator,
    progress_bar,
)
from coterie.core._data import Rows, as_count, center_rows, dense_rows, thread_count
from coterie.core._medoids import distances_from
from coterie.core._metric import Metric, Pairs, metric_rows
from coterie.core._validity import (
    Partition,
    as_partition,
    centers_and_errors,
    check_label_count,
    silhouettes,
)
from coterie.metrics._sample import sampled_rows

# Distances between centers that are held at a time.
_CENTER_PAIRS = 1 << 20


def _read(
    X: Table, labels: ArrayLike, metric: MetricLike, params: MetricParams, n_jobs: int | None
) -> tuple[Rows, Partition]:
    rows = metric_rows(X, "X", metric, params, thread_count(n_jobs))
    return rows, as_partition(labels, rows.shape[0])


def _measure(
    rows: Rows,
    clusters: Partition,
    metric: MetricLike,
    params: MetricParams,
    n_jobs: int | None,
    verbose: int,
    *,
    extremes: bool = False,
) -> ClusterDistances:
    check_label_count(clusters)
    with progress_bar(verbose, "distances") as progress:
        return core.cluster_distances(
            rows,
            clusters.codes,
            metric=metric,
            metric_params=params,
            extremes=extremes,
            n_jobs=n_jobs,
            progress=progress,
        )


def silhouette_samples(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> Floats:
    """Return each row's silhouette (b - a) / max(a, b), from -1 (misplaced) to 1.

    a is the row's mean distance to the rest of its cluster, and b its least mean distance to
    another cluster. A row that is alone in its cluster has the silhouette 0. Memory use is linear
    in the rows.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        From 2 to n_samples - 1 distinct ones.
    metric, n_jobs, verbose, **kwds
        As for `pairwise_distances`.

    Examples
    --------
    >>> silhouette_samples([[0], [2], [10]], [0, 0, 1])
    array([0.8 , 0.75, 0.  ])
    """
    rows, clusters = _read(X, labels, metric, kwds, n_jobs)
    found = _measure(rows, clusters, metric, kwds, n_jobs, verbose)
    return silhouettes(found, clusters).astype(rows.dtype, copy=False)


def silhouette_score(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> float:
    """Return the mean of `silhouette_samples`, over all rows or a random `sample_size` of them.

    Examples
    --------
    >>> round(silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.798
    """
    rows, clusters = _read(X, labels, metric, kwds, n_jobs)
    if sample_size is not None:
        count = as_count(sample_size, "sample_size")
        chosen = as_generator(random_state).permutation(rows.shape[0])[:count]
        rows, clusters = (
            sampled_rows(rows, chosen, metric),
            as_partition(clusters.codes[chosen], None),
        )
    return float(
        silhouettes(_measure(rows, clusters, metric, kwds, n_jobs, verbose), clusters).mean()
    )


def dunn_score(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> float:
    """Return the least distance between clusters' rows, divided by the largest diameter.

    Higher is better. It is 0 if two clusters touch, and otherwise infinite if each is one point.
    The parameters are those of `silhouette_samples`.

    Examples
    --------
    >>> dunn_score([[0], [2], [10], [11]], [0, 0, 1, 1])
    4.0
    """
    rows, clusters = _read(X, labels, metric, kwds, n_jobs)
    found = _measure(rows, clusters, metric, kwds, n_jobs, verbose, extremes=True)
    assert found.closest is not None
    assert found.farthest is not None
    separation, diameter = float(found.closest.min()), float(found.farthest.max())
    return 0.0 if separation <= 0 else separation / diameter if diameter else np.inf


def dbcv_score(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    d: float | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> float:
    """Return DBCV, from -1 to 1: how much denser the clusters are inside than between them.

    It suits clusters of any shape. Rows with a negative label are noise, and count as 0, as does a
    cluster of one row. `d` is the dimension of the data: by default the number of features, and
    required with "precomputed". The other parameters are those of `silhouette_samples`.

    Examples
    --------
    >>> round(dbcv_score([[0], [2], [9], [10], [50]], [0, 0, 1, 1, -1]), 3)
    0.667
    """
    with progress_bar(verbose, "dbcv_score") as progress:
        sizes, sparseness, separations = core.density_distances(
            X,
            labels,
            dimension=d,
            metric=metric,
            metric_params=kwds,
            n_jobs=n_jobs,
            progress=progress,
        )
    larger = np.maximum(sparseness, separations)
    scores = np.divide(separations - sparseness, larger, np.zeros(len(sizes)), where=larger > 0)
    return float((sizes * scores).sum() / np.size(labels))


def _about_centers(
    X: Table, labels: ArrayLike, score: str, n_threads: int
) -> tuple[Partition, Doubles, Doubles]:
    rows = dense_rows(X, score, n_threads)
    clusters = as_partition(labels, rows.shape[0])
    check_label_count(clusters)
    return clusters, *centers_and_errors(rows, clusters, n_threads)


def calinski_harabasz_score(X: Table, labels: ArrayLike, *, n_jobs: int | None = None) -> float:
    """Return the ratio of the variance between clusters to that within them. Higher is better.

    As in scikit-learn, it is 1 if every row lies on its cluster's mean.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    clusters, centers, errors = _about_centers(
        X, labels, "calinski_harabasz_score", thread_count(n_jobs)
    )
    n, k, within = len(errors), len(centers), float(errors.sum())
    moved = centers - centers[0]
    moved -= np.average(moved, axis=0, weights=clusters.sizes)
    between = float(((moved**2).sum(axis=1) * clusters.sizes).sum())
    return between / within * (n - k) / (k - 1) if within else 1.0


def davies_bouldin_score(X: Table, labels: ArrayLike, *, n_jobs: int | None = None) -> float:
    """Return the mean over clusters of the largest (sum of two radii) / (distance of the means).

    Lower is better. A radius is the mean distance from a cluster's rows to their mean. As in
    scikit-learn, two clusters with the same mean are not compared.

    Examples
    --------
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    n_threads = thread_count(n_jobs)
    clusters, centers, errors = _about_centers(X, labels, "davies_bouldin_score", n_threads)
    radii, k = np.bincount(clusters.codes, np.sqrt(errors)) / clusters.sizes, len(centers)
    means = center_rows(centers)
    pairs, total = Pairs(Metric("euclidean", "euclidean"), means, means), 0.0
    for some in np.array_split(np.arange(k), min(k, 1 + k * k // _CENTER_PAIRS)):
        apart = distances_from(pairs, some, n_threads)
        apart[apart == 0] = np.inf
        total += ((radii[some, None] + radii) / apart).max(axis=1).sum()
    return float(total / k)
