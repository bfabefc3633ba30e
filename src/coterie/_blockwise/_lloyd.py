"""Lloyd's algorithm as one pass an iteration, by the rules of csrc/kmeans/lloyd.c and refill.c."""

from functools import partial
from typing import NamedTuple

import numpy as np

from coterie import core
from coterie._blockwise._blocks import Block, Blocks, add_up
from coterie._types import Doubles, Floats, Indices, KMeansResult, Labels, Progress
from coterie.core._kmeans import as_centers, assign, kmeans_rows, pulling_weights

_ROUNDING_NOISE = 4 * np.finfo(np.float64).eps


class _Sums(NamedTuple):
    sums: Doubles
    weights: Doubles
    inertia: float


class _Farthest(NamedTuple):
    """The rows farthest from their centers, in that order, and the size of every cluster."""

    costs: Doubles
    labels: Labels
    weights: Doubles
    points: Doubles
    sizes: Indices


def label_block(block: Block, centers: Floats, metric: str) -> Labels:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    return assign(rows, as_centers(centers, rows, block.n_threads), block.n_threads)


def _sum_block(block: Block, centers: Floats, metric: str) -> _Sums:
    step = core.lloyd_step(
        block.rows, centers, sample_weight=block.weights, metric=metric, n_jobs=block.n_threads
    )
    return _Sums(step.sums, step.weights, step.inertia)


def add_rows(blocks: Blocks, centers: Floats, metric: str) -> _Sums:
    return blocks.reduce(partial(_sum_block, centers=centers, metric=metric), add_up)


def _farthest_in(block: Block, centers: Doubles, metric: str) -> _Farthest:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    labels, costs = core.nearest_center(rows, centers, metric=metric, n_jobs=block.n_threads)
    weights = pulling_weights(rows, block.weights)
    weights = np.ones(len(labels)) if weights is None else weights
    noise = np.square(centers * _ROUNDING_NOISE).sum(axis=1)
    usable = np.flatnonzero((costs > noise[labels]) & (weights > 0))
    # A row is either taken by an empty cluster or the last of an occupied one, so k are enough.
    far = usable[np.argsort(-costs[usable], kind="stable")[: len(centers)]]
    points = rows.take(far).astype(np.float64) * (
        1 if rows.row_scale is None else rows.row_scale[far, None]
    )
    sizes = np.bincount(labels[weights > 0], minlength=len(centers))
    return _Farthest(costs[far], labels[far], weights[far], points, sizes)


def _merge_farthest(a: _Farthest, b: _Farthest) -> _Farthest:
    far = np.argsort(-np.r_[a.costs, b.costs], kind="stable")[: len(a.sizes)]
    costs, labels, weights, points = (np.r_[a[at], b[at]][far] for at in range(4))
    return _Farthest(costs, labels, weights, points, a.sizes + b.sizes)


def _refill(blocks: Blocks, centers: Doubles, metric: str, totals: _Sums) -> _Sums | None:
    """The sums once empty clusters have taken the farthest rows, or None if none took any."""
    far = blocks.reduce(partial(_farthest_in, centers=centers, metric=metric), _merge_farthest)
    sums, weights, sizes = totals.sums.copy(), totals.weights.copy(), far.sizes.copy()
    empty = np.flatnonzero(sizes == 0).tolist()
    for label, weight, point in zip(far.labels, far.weights, far.points, strict=True):
        if empty and sizes[label] > 1:
            taker = empty.pop(0)
            sums[taker], weights[taker] = weight * point, weight
            sums[label] -= weight * point
            weights[label] -= weight
            sizes[label] -= 1
    return None if np.array_equal(sizes, far.sizes) else _Sums(sums, weights, totals.inertia)


def _means(totals: _Sums, old: Doubles, metric: str) -> Doubles:
    """A cluster with no weight, or no direction, stays where it was."""
    divisors = np.linalg.norm(totals.sums, axis=1) if metric == "cosine" else totals.weights
    return np.divide(totals.sums, divisors[:, None], out=old.copy(), where=divisors[:, None] > 0)


def lloyd(
    blocks: Blocks, centers: Doubles, metric: str, max_iter: int, tol: float, progress: Progress
) -> KMeansResult:
    """The result has no labels: they take another pass, which only the best start needs."""
    survey = blocks.survey
    spread = 1 if metric == "cosine" else survey.squares / survey.weight
    if metric == "cosine":
        centers = _means(_Sums(centers, np.ones(len(centers)), 0), centers, metric)
    for n_iter in range(1, max_iter + 1):
        totals = add_rows(blocks, centers, metric)
        refilled = None if totals.weights.all() else _refill(blocks, centers, metric, totals)
        before, centers = centers, _means(refilled or totals, centers, metric)
        if not refilled and np.square(centers - before).sum() <= tol * spread / blocks.n_features:
            break
        if progress:
            progress(n_iter / max_iter)
    published = centers.astype(survey.dtype)
    totals = add_rows(blocks, published, metric)
    n_occupied = int(np.count_nonzero(totals.weights))
    return KMeansResult(published, np.empty(0, np.int32), totals.inertia, n_iter, n_occupied)
