"""Lloyd's algorithm as one pass over the blocks for each iteration."""

from functools import partial
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Floats, Indices, KMeansResult, Labels, Progress
from coterie.core._blockwise._blocks import Block, Blocks
from coterie.core._data import center_rows
from coterie.core._kmeans import (
    ClusterTotals,
    as_centers,
    assign,
    cluster_sizes,
    cluster_totals,
    costliest_rows,
    descend,
    kmeans_rows,
    points_of,
    pulling_weights,
    refill_targets,
)


class _Sums(NamedTuple):
    totals: ClusterTotals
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
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    return _Sums(*cluster_totals(rows, centers, block.weights, block.n_threads))


def _merge_sums(a: _Sums, b: _Sums) -> _Sums:
    return _Sums(a.totals.plus(b.totals), a.inertia + b.inertia)


def add_rows(blocks: Blocks, centers: Floats, metric: str) -> _Sums:
    return blocks.reduce(partial(_sum_block, centers=centers, metric=metric), _merge_sums)


def _farthest_in(block: Block, centers: Doubles, metric: str) -> _Farthest:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    squared = np.empty(rows.shape[0])
    labels = assign(rows, as_centers(centers, rows, block.n_threads), block.n_threads, squared)
    weights = pulling_weights(rows, block.weights)
    weights = np.ones(len(labels)) if weights is None else weights
    far, costs = costliest_rows(labels, squared, weights, len(centers), rows, centers)
    sizes = cluster_sizes(labels, weights, len(centers))
    return _Farthest(costs, labels[far], weights[far], points_of(rows, far), sizes)


def _merge_farthest(a: _Farthest, b: _Farthest) -> _Farthest:
    far = np.argsort(-np.r_[a.costs, b.costs], kind="stable")[: len(a.sizes)]
    costs, labels, weights, points = (np.r_[a[at], b[at]][far] for at in range(4))
    return _Farthest(costs, labels, weights, points, a.sizes + b.sizes)


def _refill(
    blocks: Blocks, centers: Doubles, metric: str, totals: ClusterTotals
) -> tuple[ClusterTotals, int]:
    """Give empty clusters the farthest rows. Return the new totals and the number of rows moved."""
    far = blocks.reduce(partial(_farthest_in, centers=centers, metric=metric), _merge_farthest)
    targets = refill_targets(far.labels, far.sizes)
    totals = ClusterTotals(*map(np.copy, totals))
    for at in np.flatnonzero(targets >= 0):
        point, donor = center_rows(far.points[[at]]), far.labels[[at]]
        moved, _ = cluster_totals(point, point, far.weights[[at]], 1)
        kept = ClusterTotals(*(field[donor] for field in totals))
        kept = kept.plus(ClusterTotals(*map(np.negative, moved)))
        for field, of_donor, of_target in zip(totals, kept, moved, strict=True):
            field[donor], field[targets[[at]]] = of_donor, of_target
    return totals, int((targets >= 0).sum())


def _directions(vectors: Doubles, old: Doubles) -> Doubles:
    """Scale the vectors to unit length. A zero vector keeps its `old` direction."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=old.copy(), where=lengths > 0)


def lloyd_in_blocks(
    blocks: Blocks, centers: Doubles, metric: str, max_iter: int, tol: float, progress: Progress
) -> KMeansResult:
    """Run Lloyd's algorithm.

    The result has no labels, because they take another pass, which only the best start needs.
    """
    survey = blocks.survey
    spread = 1 if metric == "cosine" else survey.squares / survey.weight
    if metric == "cosine":
        centers = _directions(centers, centers)

    def step(current: Doubles) -> tuple[Doubles, int]:
        totals, n_refilled = add_rows(blocks, current, metric).totals, 0
        if not totals.weights.all():
            totals, n_refilled = _refill(blocks, current, metric, totals)
        if metric == "cosine":
            return _directions(totals.sums + totals.sum_errors, current), n_refilled
        return totals.means(current), n_refilled

    centers, n_iter = descend(centers, step, max_iter, tol * spread / blocks.n_features, progress)
    published = centers.astype(survey.dtype)
    totals, inertia = add_rows(blocks, published, metric)
    n_occupied = int(np.count_nonzero(totals.weights))
    return KMeansResult(published, np.empty(0, np.int32), inertia, n_iter, n_occupied)
