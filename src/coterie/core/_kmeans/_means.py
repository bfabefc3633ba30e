"""Means, variances and nearest centers, for the relatives of k-means."""

import numpy as np

from coterie._common import Doubles, Labels
from coterie._native import extension
from coterie.core._data import Rows
from coterie.core._metric import Metric, pair_up


def two_nearest(
    kind: str, rows: Rows, centers: Rows, n_threads: int
) -> tuple[Labels, Doubles, Doubles]:
    """Return each row's nearest center, the distance to it, and the distance to the next."""
    n = rows.shape[0]
    found = np.empty(n, np.int32), np.empty(n), np.empty(n)
    extension.two_nearest_centers(pair_up(Metric(kind, kind), centers, rows), *found, n_threads)
    return found


def cluster_means(
    rows: Rows, weights: Doubles | None, labels: Labels, centers: Doubles, n_threads: int
) -> Doubles:
    """Return the mean of each cluster. A cluster with no weight keeps its center."""
    means = centers.copy()
    if rows.is_sparse:
        # Starting from 0 keeps absent features at exactly 0. The second pass corrects the last
        # digits, which a large constant feature needs.
        means[np.bincount(labels, weights, len(means)) > 0] = 0
        for _ in range(2):
            means += _sparse_moments(rows, weights, labels, means, 1)
        return means
    extension.cluster_means(rows, weights, labels, None, means, n_threads)
    return means


def cluster_variances(
    rows: Rows, weights: Doubles | None, labels: Labels, means: Doubles, n_threads: int
) -> Doubles:
    if rows.is_sparse:
        return _sparse_moments(rows, weights, labels, means, 2)
    variances = np.zeros(means.shape)
    extension.cluster_means(rows, weights, labels, means, variances, n_threads)
    return variances


def _sparse_moments(
    rows: Rows, weights: Doubles | None, labels: Labels, about: Doubles, power: int
) -> Doubles:
    """Return each cluster's mean of (row - about) ** power; 0 if it has no weight."""
    from scipy.sparse import csr_array

    n, X = len(labels), rows.matrix()
    pull = np.ones(n) if weights is None else weights
    members = csr_array((pull, (labels, np.arange(n))), (len(about), n))

    def sum_stored(values: Doubles) -> Doubles:
        return np.asarray((members @ csr_array((values, X.indices, X.indptr), X.shape)).toarray())

    gaps = X.data - about[labels.repeat(np.diff(X.indptr)), X.indices]
    # Both weights are summed in one order, so a column with no zeros has exactly no absent weight.
    totals = (members @ np.ones(n))[:, None]
    absent = totals - sum_stored(np.ones(len(gaps)))
    sums = sum_stored(gaps**power) + absent * (-about) ** power
    return np.divide(sums, totals, out=np.zeros(about.shape), where=totals > 0)


def overall_mean(rows: Rows, weights: Doubles | None, n_threads: int) -> Doubles:
    together = np.zeros(rows.shape[0], np.int32)
    return cluster_means(rows, weights, together, np.zeros((1, rows.shape[1])), n_threads)


def mean_variance(rows: Rows, weights: Doubles | None, n_threads: int) -> float:
    """Return the mean variance of the features, which is the unit of `tol`."""
    together, mean = np.zeros(rows.shape[0], np.int32), overall_mean(rows, weights, n_threads)
    return float(cluster_variances(rows, weights, together, mean, n_threads).mean())


def weighted_total(costs: Doubles, weights: Doubles | None) -> float:
    """Return the weighted sum. A row of weight zero adds nothing, even at an infinite cost."""
    return float((costs if weights is None else np.where(weights > 0, costs, 0) * weights).sum())
