"""UMAP's weights and its descent, in float64."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from coterie._common import Descent, Doubles, Floats, Progress, Seed, native_seed

# The schedule of draws in csrc/manifold/layout.c.
_BLOCK_ROWS, _SHARING_ROWS = 128, 16
_ROUNDS_PER_EPOCH, _N_SLOTS, _SLOT_STRIDE, _EPOCHS_PER_FILL = 4, 64, 27, 32


def neighbor_weights(
    distances: Doubles, local_connectivity: float = 1.0, *, n_jobs: int | None = None
) -> Floats:
    """Solve for each row's sigma by bisection."""
    weights = np.zeros(distances.shape)
    for row, own in zip(weights, distances, strict=True):
        finite = own[np.isfinite(own)]
        if not len(finite):
            continue
        ladder = np.r_[0, finite[finite > 0]]
        excess = np.maximum(own - np.interp(local_connectivity, range(len(ladder)), ladder), 0)
        low, high = (finite.sum() / len(own) or 1) * np.array([1e-3, 1e3])
        for _ in range(50):
            sigma = np.sqrt(low) * np.sqrt(high)
            row[:] = np.exp(-excess / sigma)
            low, high = (sigma, high) if row.sum() < np.log2(len(own) + 1) else (low, sigma)
    return weights


def _random_bits(seed: int, stream: int) -> Iterator[int]:
    """Yield a stream of SplitMix64, as csrc/runtime/random.h does."""

    def mixed(state: int, steps: int = 1) -> int:
        z = (state + steps * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    return (mixed(mixed(mixed(seed) ^ stream), steps) for steps in count(1))


def optimize_layout(
    graph: Any,
    start: Floats,
    descent: Descent,
    *,
    anchors: Floats | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """Take the same draws as `core`, with exact powers. Rounding makes the two drift apart."""
    a, b, n_epochs, learning_rate, repulsion, n_negatives = descent
    points, seed = np.array(start, np.float64), native_seed(random_state)
    rows, is_new = np.arange(len(points)), anchors is not None
    for epoch in range(n_epochs):
        others = points.copy() if anchors is None else anchors
        rate = learning_rate * (1 - epoch / n_epochs)
        offset = next(_random_bits(~seed, epoch - epoch % _EPOCHS_PER_FILL)) / 2**64
        streams = [_random_bits(seed + epoch, block) for block in range(len(rows))]
        for step in range(2 * _ROUNDS_PER_EPOCH * epoch, 2 * _ROUNDS_PER_EPOCH * (epoch + 1)):
            share = (step * pow(_SLOT_STRIDE, -1, _N_SLOTS) % _N_SLOTS + offset) / _N_SLOTS
            apart = others[[_neighbor(graph, row, share, is_new) for row in rows]] - points
            squared = (apart**2).sum(axis=1, keepdims=True) + 1e-12
            pull = 2 * a * b * squared ** (b - 1) / (1 + a * squared**b)
            points += rate * np.clip(pull * apart, -4, 4)
            for _ in range(n_negatives if step % 2 else 0):
                n_shares = (
                    1 if is_new else -(-len(rows) // _BLOCK_ROWS) * _BLOCK_ROWS // _SHARING_ROWS
                )
                bits = (next(streams[i * _SHARING_ROWS // _BLOCK_ROWS]) for i in range(n_shares))
                drawn = np.array([each * len(others) >> 64 for each in bits])
                drawn = drawn[0 * rows if is_new else rows // _SHARING_ROWS]
                apart = (points - others[drawn]) * (is_new | (drawn != rows))[:, None]
                squared = (apart**2).sum(axis=1, keepdims=True)
                push = 2 * repulsion * b / ((0.001 + squared) * (1 + a * squared**b))
                points += rate * np.clip(push * apart, -4, 4)
    return points


def _neighbor(graph: Any, row: Any, share: float, is_new: bool) -> int:
    """Return the neighbor at which the row's cumulative edge weight passes the fraction `share`."""
    edges = slice(graph.indptr[row], graph.indptr[row + 1])
    sums = np.cumsum(graph.data[edges], dtype=np.float64)
    if not sums.any():
        return 0 if is_new else row
    return int(graph.indices[edges][np.searchsorted(sums, share * sums[-1], "right")])
