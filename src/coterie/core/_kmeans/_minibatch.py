"""Mini-batch k-means (Sculley 2010): each center is the running mean of the rows given to it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Indices,
    MiniBatchResult,
    Progress,
    RunningMeans,
    Seed,
    Table,
    as_generator,
)
from coterie.core._data import SMALLEST_VALUE, Rows, as_count, as_weights, center_rows, thread_count
from coterie.core._kmeans._driver import cluster_sizes, refill
from coterie.core._kmeans._lloyd import (
    as_centers,
    assign,
    check_start,
    directions,
    kmeans,
    kmeans_rows,
    points_of,
    pulling_weights,
)
from coterie.core._kmeans._means import mean_variance
from coterie.core._kmeans._totals import cluster_totals

# Centers with too little weight (starved centers) are looked for after this many rows per center.
_ROWS_BETWEEN_REVIEWS = 10
_SAMPLED_PER_CENTER = 32


def minibatch_kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    batch_size: int = 1024,
    max_iter: int = 100,
    tol: float = 0.0,
    max_no_improvement: int | None = 10,
    reassignment_ratio: float = 0.01,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> MiniBatchResult:
    """Update the given centers with batches drawn by weight. See `coterie.MiniBatchKMeans`.

    Examples
    --------
    >>> minibatch_kmeans([[0], [8]] * 9, [[1], [9]], random_state=0).means.centers
    array([[0.],
           [8.]])
    """
    n_threads, rng = thread_count(n_jobs), as_generator(random_state)
    rows = kmeans_rows(X, metric, n_threads)
    start = as_centers(centers, rows, n_threads)
    check_start(start, rows, max_iter, tol)
    n = rows.shape[0]
    weights, size = as_weights(sample_weight, n), min(as_count(batch_size, "batch_size"), n)
    patience = (
        math.inf
        if max_no_improvement is None
        else as_count(max_no_improvement, "max_no_improvement", 0)
    )
    if not reassignment_ratio >= 0:
        raise ValueError(f"reassignment_ratio must be at least 0, not {reassignment_ratio!r}")

    means, n_steps = first_means(start, rows), int(max_iter) * n // size
    cumulative = None if weights is None else np.cumsum(weights)
    limit = tol * _variance(rows, weights, n_threads) if tol else -1.0
    rate, smoothed, lowest, n_stalled = min(2 * size / (n + 1), 1), 0.0, math.inf, 0
    while means.n_steps < n_steps:
        batch, before = rows.subset(_draw_batch(n, size, cumulative, rng)), means.centers
        means, inertia = fold_batch(
            means, batch, None, size, reassignment_ratio, lambda: rng, n_threads
        )
        # The first batch measures the start, not the descent.
        cost = inertia / size
        smoothed = cost if means.n_steps <= 2 else smoothed * (1 - rate) + cost * rate
        if means.n_steps == 1:
            continue
        n_stalled = 0 if smoothed < lowest else n_stalled + 1
        lowest = min(lowest, smoothed)
        if n_stalled >= patience or (tol and ((means.centers - before) ** 2).sum() <= limit):
            break
        if progress:
            progress(means.n_steps / n_steps)
    _fill_empty_clusters(means, rows, weights, n_threads)
    return MiniBatchResult(means, smoothed * (n if cumulative is None else float(cumulative[-1])))


def first_means(start: Rows, rows: Rows) -> RunningMeans:
    centers = start.values.astype(np.float64)
    is_spherical = rows.row_scale is not None
    return RunningMeans(directions(centers) if is_spherical else centers, np.zeros(len(centers)))


def fold_batch(
    means: RunningMeans,
    batch: Rows,
    weights: Doubles | None,
    batch_size: int,
    reassignment_ratio: float,
    generator: Callable[[], Any],
    n_threads: int,
) -> tuple[RunningMeans, float]:
    """Return the running means updated with a batch, and the batch's inertia before the update.

    `generator` is called only if a starved center has to move.
    """
    totals, inertia = cluster_totals(batch, center_rows(means.centers), weights, n_threads)
    counts, centers = means.counts + totals.weights, totals.means(means.centers)
    # Going back from the batch's mean leaves a constant feature exact, wherever a center started.
    earlier_share = means.counts / np.where(counts > 0, counts, 1)
    centers += (means.centers - centers) * earlier_share[:, None]
    if batch.row_scale is not None:  # Opposite rows can leave a mean with no direction.
        centers = np.where(
            np.abs(centers).max(axis=1, keepdims=True) > SMALLEST_VALUE, centers, means.centers
        )
    n_unreviewed = means.n_unreviewed + batch_size
    if not means.counts.all() or n_unreviewed >= _ROWS_BETWEEN_REVIEWS * len(centers):
        n_unreviewed, pulling = 0, pulling_weights(batch, weights)
        starved = counts < min(reassignment_ratio, 1) * counts.max()
        usable = np.arange(batch.shape[0]) if pulling is None else np.flatnonzero(pulling)
        if 2 * starved.sum() > len(usable):
            starved[np.argsort(counts, kind="stable")[len(usable) // 2 :]] = False
        if starved.any():
            drawn = generator().choice(len(usable), starved.sum(), replace=False)
            centers[starved] = points_of(batch, usable[drawn])
            # Otherwise they would be starved again at once.
            counts[starved] = counts[~starved].min()
    return RunningMeans(centers, counts, n_unreviewed, means.n_steps + 1), inertia


def _draw_batch(n: int, size: int, cumulative: Doubles | None, rng: Any) -> Indices:
    draws = rng.random(size)
    if cumulative is None:
        return (draws * n).astype(np.int64)
    return cumulative.searchsorted(draws * cumulative[-1], "right")


def _fill_empty_clusters(
    means: RunningMeans, rows: Rows, weights: Doubles | None, n_threads: int
) -> None:
    """Move the centers of empty clusters to the costliest rows, which they keep from then on."""
    k, pulling = len(means.centers), pulling_weights(rows, weights)

    def rounded() -> Rows:
        return center_rows(means.centers.astype(rows.dtype).astype(np.float64))

    # A sample is usually enough to show that none is empty.
    sample = np.arange(0, rows.shape[0], max(1, rows.shape[0] // (_SAMPLED_PER_CENTER * k)))
    labels = assign(rows.subset(sample), rounded(), n_threads)
    if cluster_sizes(labels, None if pulling is None else pulling[sample], k).all():
        return
    costs = np.empty(rows.shape[0])
    for _ in range(k):
        centers = rounded()
        labels = assign(rows, centers, n_threads, costs)
        taken = refill(
            labels, costs, pulling, cluster_sizes(labels, pulling, k), rows, centers.values
        )
        if not len(taken):
            return
        means.centers[labels[taken]] = points_of(rows, taken)
        means.counts[labels[taken]] = means.counts.min()


def _variance(rows: Rows, weights: Doubles | None, n_threads: int) -> float:
    if rows.row_scale is not None:
        return 1 / rows.shape[1]
    if not rows.is_sparse:
        return mean_variance(rows, weights, n_threads)
    one_cluster = kmeans(
        rows, np.zeros((1, rows.shape[1])), sample_weight=weights, tol=0, n_jobs=n_threads
    )
    total = rows.shape[0] if weights is None else weights.sum()
    return one_cluster.inertia / total / rows.shape[1]
