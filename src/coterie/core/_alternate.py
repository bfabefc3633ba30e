"""The assign-and-update loop of the methods that have no bounds to keep between iterations."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from coterie._native import extension
from coterie._types import Doubles, KMeansResult, Labels, Progress, Table
from coterie.core._metrics import Metric, pair_up
from coterie.core._rows import Rows, as_rows, check_range, refuse_sparse

# From centers to each row's label and, if the flag asks for them, its cost.
Assign: TypeAlias = Callable[[Doubles, bool], tuple[Labels, Doubles | None]]
# From labels and the present centers to the next centers.
Update: TypeAlias = Callable[[Labels, Doubles], Doubles]


def dense_rows(X: Table, method: str, n_threads: int) -> Rows:
    refuse_sparse(X, method)
    rows = as_rows(X, "X", n_threads)
    check_range(rows.magnitude)
    return rows


def center_rows(centers: Doubles) -> Rows:
    return Rows(centers, (centers.shape[0], centers.shape[1]), float(np.abs(centers).max()))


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
    return float(cluster_variances(rows, weights, together, mean, n_threads).mean())


def weighted_total(costs: Doubles, weights: Doubles | None) -> float:
    """A row of weight zero adds nothing, even at an infinite cost."""
    return float((costs if weights is None else np.where(weights > 0, costs, 0) * weights).sum())


def alternate(
    rows: Rows,
    start: Rows,
    weights: Doubles | None,
    assign: Assign,
    update: Update,
    max_iter: int,
    tol: float,
    n_threads: int,
    progress: Progress,
) -> KMeansResult:
    """Lloyd's scheme, with its rules for stopping, for empty clusters and for rounding centers."""
    centers = start.values.astype(np.float64)
    counted = slice(None) if weights is None else weights > 0
    limit = tol * mean_variance(rows, weights, n_threads) if tol else 0.0
    last_refill = math.inf
    for n_iter in range(1, max_iter + 1):
        labels, costs = assign(centers, False)
        sizes, refilled = np.bincount(labels[counted], minlength=len(centers)), False
        if not sizes.all():
            costs = assign(centers, True)[1] if costs is None else costs
            assert costs is not None
            # Rounding can leave a mean beside its equal rows, and refills then lead nowhere.
            if (cost := weighted_total(costs, weights)) < last_refill or n_iter == 1:
                movable = costs if weights is None else np.where(weights, costs, 0)
                refilled, last_refill = _refill(labels, sizes, movable), cost
        previous, centers = centers, update(labels, centers)
        if not refilled and ((centers - previous) ** 2).sum() <= limit:
            break
        if progress:
            progress(n_iter / max_iter)
    published = centers.astype(rows.dtype)
    labels, costs = assign(published.astype(np.float64), True)
    assert costs is not None
    n_occupied = int(np.count_nonzero(np.bincount(labels[counted])))
    return KMeansResult(published, labels, weighted_total(costs, weights), n_iter, n_occupied)


def _refill(labels: Labels, sizes: np.ndarray, costs: Doubles) -> bool:
    """Give each empty cluster the costliest row that is off its center and not alone there."""
    off_center = np.flatnonzero(costs > 0)
    costliest = iter(off_center[np.argsort(-costs[off_center], kind="stable")])
    refilled = False
    for cluster in np.flatnonzero(sizes == 0):
        for row in costliest:
            if sizes[labels[row]] > 1:
                sizes[labels[row]] -= 1
                labels[row], refilled = cluster, True
                break
    return refilled
