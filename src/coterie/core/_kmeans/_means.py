"""Means, variances and nearest centers, for the relatives of k-means."""

import numpy as np

from coterie._common import Doubles, Labels
from coterie._native import extension
from coterie.core._data import Rows
from coterie.core._metric import Metric, pair_up


def two_nearest(
    kind: str, rows: Rows, centers: Rows, n_threads: int
) -> tuple[Labels, Doubles, Doubles]:
    """Each row's nearest center, the distance to it, and the distance to the next."""
    n = rows.shape[0]
    found = np.empty(n, np.int32), np.empty(n), np.empty(n)
    extension.two_nearest_centers(pair_up(Metric(kind, kind), centers, rows), *found, n_threads)
    return found


def cluster_means(
    rows: Rows, weights: Doubles | None, labels: Labels, centers: Doubles, n_threads: int
) -> Doubles:
    """A cluster with no weight keeps its center."""
    means = centers.copy()
    if rows.is_sparse:
        from scipy.sparse import csr_array

        n, pull = len(labels), np.ones(len(labels)) if weights is None else weights
        members = csr_array((pull, (labels, np.arange(n))), (len(centers), n))
        totals = members.sum(axis=1)[:, None]
        return np.divide((members @ rows.matrix()).toarray(), totals, means, where=totals > 0)
    extension.cluster_means(rows, weights, labels, None, means, n_threads)
    return means


def cluster_variances(
    rows: Rows, weights: Doubles | None, labels: Labels, means: Doubles, n_threads: int
) -> Doubles:
    variances = np.zeros(means.shape)
    extension.cluster_means(rows, weights, labels, means, variances, n_threads)
    return variances


def overall_mean(rows: Rows, weights: Doubles | None, n_threads: int) -> Doubles:
    together = np.zeros(rows.shape[0], np.int32)
    return cluster_means(rows, weights, together, np.zeros((1, rows.shape[1])), n_threads)


def mean_variance(rows: Rows, weights: Doubles | None, n_threads: int) -> float:
    """The unit of `tol`: the variance of an average feature."""
    together, mean = np.zeros(rows.shape[0], np.int32), overall_mean(rows, weights, n_threads)
    if rows.is_sparse:
        squares = rows._replace(values=np.square(rows.values, dtype=np.float64))
        return max(0.0, float((overall_mean(squares, weights, n_threads) - mean**2).mean()))
    return float(cluster_variances(rows, weights, together, mean, n_threads).mean())


def weighted_total(costs: Doubles, weights: Doubles | None) -> float:
    """A row of weight zero adds nothing, even at an infinite cost."""
    return float((costs if weights is None else np.where(weights > 0, costs, 0) * weights).sum())
