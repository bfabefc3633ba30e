"""k-means|| (Bahmani and others, 2012): k-means++ in a few passes, whatever the number of centers.

Each pass draws 2k candidates by their squared distance to the earlier ones. The candidates,
weighted by the rows nearest to them, are then clustered in one place.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, KMeansResult, Progress, Seed, native_seed
from coterie.core._blockwise._blocks import Block, Blocks
from coterie.core._data import center_rows, distinct_rows
from coterie.core._kmeans import (
    as_centers,
    assign,
    kmeans,
    kmeans_rows,
    kmeans_seeds,
    nearest_center,
    pulling_weights,
)

_N_ROUNDS = 5
_OVERSAMPLING = 2
# Restarts on the candidates cost almost nothing compared with a pass.
_N_STARTS = 5


class _Draw(NamedTuple):
    """The rows with the lowest keys.

    A key is an exponential variate divided by the row's weight, which samples by that weight.
    """

    keys: Doubles
    points: Doubles


def _lowest(keys: Doubles, count: int) -> Indices:
    chosen = np.argpartition(keys, min(count, len(keys)) - 1)[:count] if len(keys) else np.arange(0)
    return chosen[np.isfinite(keys[chosen])]


def _draw_from(block: Block, count: int, metric: str, earlier: Doubles | None, seed: int) -> _Draw:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    chances = pulling_weights(rows, block.weights)
    if earlier is not None:
        costs = nearest_center(rows, earlier, metric=metric, n_jobs=block.n_threads)[1]
        chances = costs if chances is None else costs * chances
    keys = np.random.default_rng([seed, block.number]).standard_exponential(rows.shape[0])
    if chances is not None:
        with np.errstate(all="ignore"):
            keys /= chances
    chosen = _lowest(keys, count)
    return _Draw(keys[chosen], rows.take(chosen).astype(np.float64))


def _merge_draws(a: _Draw, b: _Draw, count: int) -> _Draw:
    keys = np.concatenate([a.keys, b.keys])
    chosen = np.argsort(keys, kind="stable")[:count]
    return _Draw(keys[chosen], np.vstack([a.points, b.points])[chosen])


def _draw(blocks: Blocks, count: int, metric: str, earlier: Doubles | None, rng: Seed) -> Doubles:
    measure = partial(
        _draw_from, count=count, metric=metric, earlier=earlier, seed=native_seed(rng)
    )
    draw = blocks.reduce(measure, partial(_merge_draws, count=count))
    return draw.points[np.argsort(draw.keys, kind="stable")]


def _repeated(points: Doubles, count: int) -> Doubles:
    return np.resize(points, (count, points.shape[1]))


def random_points(blocks: Blocks, count: int, metric: str, rng: Seed) -> Doubles:
    """Draw distinct rows by weight. Rows repeat only if too few have a positive weight."""
    points = _draw(blocks, count, metric, None, rng)
    if not len(points):
        raise ValueError(
            "Every weighted row of X is zero, so none has a direction; use metric='euclidean'"
        )
    return _repeated(points, count)


def _attraction(block: Block, candidates: Doubles, metric: str) -> Doubles:
    rows = kmeans_rows(block.rows, metric, block.n_threads)
    labels = assign(rows, as_centers(candidates, rows, block.n_threads), block.n_threads)
    return np.bincount(labels, pulling_weights(rows, block.weights), len(candidates)).astype(float)


def scalable_seeds(
    blocks: Blocks, n_clusters: int, metric: str, rng: Seed, n_threads: int, progress: Progress
) -> Doubles:
    candidates = random_points(blocks, 1, metric, rng)
    n_rounds = 0
    while n_rounds < _N_ROUNDS or len(candidates) < n_clusters:
        drawn = _draw(blocks, _OVERSAMPLING * n_clusters, metric, candidates, rng)
        more = np.vstack([candidates, drawn])
        more = more[distinct_rows(center_rows(more), n_threads).firsts]
        if len(more) == len(candidates):
            break
        candidates, n_rounds = more, n_rounds + 1
        if progress:
            progress(min(1, n_rounds / (_N_ROUNDS + 1)))
    if len(candidates) <= n_clusters:
        return _repeated(candidates, n_clusters)
    weights = blocks.reduce(
        partial(_attraction, candidates=candidates, metric=metric), operator.add
    )

    def cluster_candidates() -> KMeansResult:
        seeds = kmeans_seeds(
            candidates,
            n_clusters,
            sample_weight=weights,
            metric=metric,
            random_state=rng,
            n_jobs=n_threads,
        )
        return kmeans(
            candidates, candidates[seeds], sample_weight=weights, metric=metric, n_jobs=n_threads
        )

    fits = [cluster_candidates() for _ in range(_N_STARTS)]
    return np.asarray(min(fits, key=lambda fit: fit.inertia).centers, np.float64)
