"""Lloyd's algorithm as one pass over the blocks for each iteration."""

from functools import partial
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Floats, Indices, KMeansResult, Labels, Progress
from coterie.core._blockwise._blocks import Block, Blocks, add_up
from coterie.core._kmeans import (
    as_centers,
    assign,
    cluster_sizes,
    costliest_rows,
    descend,
    kmeans_rows,
    lloyd_step,
    nearest_center,
    points_of,
    pulling_weights,
    refill_targets,
)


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
    step = lloyd_step(
        block.rows, centers, sample_weight=block.weights, metric=metric, n_jobs=block.n_threads
    )
    return _Sums(step.sums, step.weights, step.inertia)


def add_rows(blocks: Blocks, centers: Floats, metric: str) -> _Sums:
    return blocks.reduce(partial(_sum_block, centers=centers, metric=metric), add_up)


def _farthest_in(block: Block, centers: Doubles, metric: str) -> _Farthest:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    labels, costs = nearest_center(rows, centers, metric=metric, n_jobs=block.n_threads)
    weights = pulling_weights(rows, block.weights)
    weights = np.ones(len(labels)) if weights is None else weights
    far = costliest_rows(
        labels, costs * (2 if metric == "cosine" else 1), weights, len(centers), centers
    )
    points = points_of(rows, far)
    sizes = cluster_sizes(labels, weights, len(centers))
    return _Farthest(costs[far], labels[far], weights[far], points, sizes)


def _merge_farthest(a: _Farthest, b: _Farthest) -> _Farthest:
    far = np.argsort(-np.r_[a.costs, b.costs], kind="stable")[: len(a.sizes)]
    costs, labels, weights, points = (np.r_[a[at], b[at]][far] for at in range(4))
    return _Farthest(costs, labels, weights, points, a.sizes + b.sizes)


def _refill(blocks: Blocks, centers: Doubles, metric: str, totals: _Sums) -> int:
    """Move the farthest rows into the sums of the empty clusters, and count them."""
    far = blocks.reduce(partial(_farthest_in, centers=centers, metric=metric), _merge_farthest)
    targets = refill_targets(far.labels, far.sizes)
    for at in np.flatnonzero(targets >= 0):
        weight, pull = far.weights[at], far.weights[at] * far.points[at]
        totals.sums[targets[at]], totals.weights[targets[at]] = pull, weight
        totals.sums[far.labels[at]] -= pull
        totals.weights[far.labels[at]] -= weight
    return int((targets >= 0).sum())


def _means(totals: _Sums, old: Doubles, metric: str) -> Doubles:
    """A cluster with no weight, or no direction, stays where it was."""
    divisors = np.linalg.norm(totals.sums, axis=1) if metric == "cosine" else totals.weights
    return np.divide(totals.sums, divisors[:, None], out=old.copy(), where=divisors[:, None] > 0)


def lloyd_in_blocks(
    blocks: Blocks, centers: Doubles, metric: str, max_iter: int, tol: float, progress: Progress
) -> KMeansResult:
    """The result has no labels: they take another pass, which only the best start needs."""
    survey = blocks.survey
    spread = 1 if metric == "cosine" else survey.squares / survey.weight
    if metric == "cosine":
        centers = _means(_Sums(centers, np.ones(len(centers)), 0), centers, metric)

    def step(current: Doubles) -> tuple[Doubles, int]:
        totals = add_rows(blocks, current, metric)
        if totals.weights.all():
            return _means(totals, current, metric), 0
        # A scheduler may hand back arrays that cannot be written.
        totals = totals._replace(sums=totals.sums.copy(), weights=totals.weights.copy())
        n_refilled = _refill(blocks, current, metric, totals)
        return _means(totals, current, metric), n_refilled

    centers, n_iter = descend(centers, step, max_iter, tol * spread / blocks.n_features, progress)
    published = centers.astype(survey.dtype)
    totals = add_rows(blocks, published, metric)
    n_occupied = int(np.count_nonzero(totals.weights))
    return KMeansResult(published, np.empty(0, np.int32), totals.inertia, n_iter, n_occupied)
