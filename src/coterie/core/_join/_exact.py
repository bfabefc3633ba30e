"""The exact join. A table that memory cannot hold is searched a pair of blocks at a time."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from coterie._common import Progress
from coterie._native import extension
from coterie.core._join._lists import (
    NearPairs,
    Scope,
    Step,
    capacity_for,
    empty_list,
    in_batches,
    in_steps,
    rows_at_once,
)
from coterie.core._neighbors import tree_for

# A copy of at most this many rows is too small to count against the memory.
_FEW_ROWS = 8192


def join_exactly(
    scope: Scope, radius: float, n_threads: int, capacity: int, progress: Progress = None
) -> NearPairs | None:
    """Return the pairs within the radius, or None if there are more than `capacity`."""
    steps: list[Step] = [partial(_join_block, own, radius, n_threads) for own in _blocks(scope)]
    return in_steps(steps, capacity, progress)


def exact_batches(
    scope: Scope, radius: float, n_threads: int, progress: Progress = None
) -> Iterator[NearPairs]:
    """Yield all pairs of two sets within the radius. Each row's pairs are in one batch."""

    def join(part: Scope, progress: Progress) -> NearPairs | None:
        return join_exactly(part, radius, n_threads, capacity_for(part), progress)

    return in_batches(join, scope, progress)


def share_within(scope: Scope, radius: float, n_threads: int) -> float:
    """Estimate the share of the pairs that is within the radius, in linear time."""
    rng = np.random.default_rng(0)
    rows, columns = (
        np.sort(rng.choice(own, min(len(own), 2 * math.isqrt(len(own))), replace=False))
        for own in (scope.rows, scope.columns)
    )
    counts, sample = np.empty(len(rows), np.int64), Scope.between(scope.pairs, rows, columns)
    extension.count_within(sample.copied(), None, radius, False, counts, n_threads, None)
    return float(counts.mean()) / len(columns)


def _blocks(scope: Scope) -> list[Scope]:
    pairs = scope.pairs
    if not scope.n_pairs:
        return []
    if pairs.metric.kind == "precomputed":
        return [scope]
    has_all_columns = len(scope.columns) == pairs.shape[1]
    is_whole = has_all_columns and (pairs.same or len(scope.rows) <= _FEW_ROWS)
    if rows_at_once(pairs.columns, scope.n_rows, are_copied=not is_whole) >= scope.n_rows:
        return [scope]
    size = max(1, rows_at_once(pairs.columns, scope.n_rows) // 2)
    rows, columns = (np.array_split(own, -(-len(own) // size)) for own in scope[1:])
    return [
        Scope(pairs._replace(same=pairs.same and i == j), some_rows, some_columns)
        for i, some_rows in enumerate(rows)
        for j, some_columns in enumerate(columns[: i + 1] if pairs.same else columns)
    ]


def _join_block(
    scope: Scope, radius: float, n_threads: int, capacity: int, progress: Progress
) -> NearPairs | None:
    pairs, found = scope.copied(), empty_list(min(capacity, scope.n_pairs))
    tree = tree_for(pairs, "auto", n_threads)
    count = extension.join_within(pairs, tree, radius, found, n_threads, progress)
    return found.where(slice(count)).renumbered(*scope[1:]) if count <= capacity else None
