"""The radius join of tables whose blocks are on the workers.

The exact join has a task for each pair of blocks. The approximate one shuffles each row to the few
workers that hold its nearest cells. Lists of pairs are merged on the workers, and the client sees
only counts.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof

from coterie._common import CellTree, Indices, Labels, MetricLike, MetricParams, Progress
from coterie.core import _join as joins
from coterie.core._cells import Effort
from coterie.core._data import require_memory
from coterie.core._duplicates import nearest_of, nearest_within
from coterie.core._join import CellLists, Join, NearPairs, Partners, Scope
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.dask._partitions import Sealed, merged_in_a_tree, persisted_with_progress, shared
from coterie.dask._shuffle import shuffled, stacked_fields

# A worker searches the rows of about this many blocks at once. With more, fewer copies are sent.
_BLOCKS_PER_PART = 4
# A task sends at most this many blocks' worth of rows. The shuffle holds several copies of them.
_BLOCKS_PER_SLICE = 2
# The ranges of leaves are chosen from this many rows for each block.
_SAMPLED_PER_BLOCK = 256


@dataclass(frozen=True)
class Search:
    """What every task knows."""

    join: Join
    metric: MetricLike
    metric_params: MetricParams
    keeps_nearest: bool = False  # Whether each row needs only its nearest column.

    def pairs(self, X: Any, Y: Any = None) -> Pairs:
        options = self.metric, self.metric_params, self.join.n_threads
        others = None if Y is None else metric_rows(Y, "against", *options)
        return make_pairs(metric_rows(X, "X", *options), others, *options)


@dataclass
class Piece:
    """Some rows as they were given, with their numbers in the whole table."""

    values: Any
    numbers: Indices
    leaves: Labels | None = None

    def some(self, rows: Indices) -> "Piece":
        leaves = None if self.leaves is None else self.leaves[rows]
        return Piece(self.values[rows], self.numbers[rows], leaves)


@sizeof.register(Piece)
def _size_of_piece(piece: Piece) -> int:
    return sum(map(sizeof, vars(piece).values()))


@dataclass
class Side:
    """The non-empty pieces of one set, and their number of rows."""

    pieces: list[Delayed]
    n_rows: int


def list_pairs(
    search: Search, template: Pairs, sides: Sequence[Side], is_limited: bool, progress: Progress
) -> Delayed | None:
    """Return the near pairs of one set or of two, as a `Sealed` list on a worker.

    With `is_limited`, return None if they are too many for a list that is linear in the rows.
    `template` is any pairs under the same metric.
    """
    job, counts = shared(search), [side.n_rows for side in sides]
    n_pairs = math.prod(counts) if len(sides) == 2 else math.comb(counts[0], 2)
    if not n_pairs:
        return shared(joins.concatenated([]))
    lists, (radius, _, recall, _) = None, search.join
    if joins.pays_to_approximate(template, n_pairs, sum(counts), radius, recall):
        lists = _lists_by_cells(job, recall, template.rows.shape[1], sides, is_limited)
    if lists is None:
        first = sides[0].pieces
        tasks: Any = itertools.product(first, sides[-1].pieces)
        if len(sides) == 1:
            tasks = [*zip(first), *itertools.combinations(first, 2)]
        lists = [delayed(_join_pieces)(job, is_limited, *pieces) for pieces in tasks]
    limit = joins.linear_capacity(sum(counts)) if is_limited else math.inf
    lists = persisted_with_progress(lists, progress) if progress else lists
    found = merged_in_a_tree(lists, partial(_merge_lists, limit, search.keeps_nearest)).persist()
    return None if delayed(_is_none)(found).compute() else found


def _is_none(found: Sealed) -> bool:
    return found.value is None


def _merge_lists(limit: float, keeps_nearest: bool, *lists: Sealed) -> Sealed:
    if any(map(_is_none, lists)) or sum(len(own.value.rows) for own in lists) > limit:
        return Sealed(None)
    found = joins.concatenated(own.value for own in lists)
    return Sealed(nearest_of(found) if keeps_nearest else found)


def _join_pieces(
    job: Sealed, is_limited: bool, first: Piece, second: Piece | None = None
) -> Sealed:
    search: Search = job.value
    pairs = search.pairs(first.values, second and second.values)
    join = search.join._replace(recall=1)
    found: NearPairs | None
    if search.keeps_nearest:
        found = nearest_within(pairs, join)
    elif is_limited:
        found = join.all_at_once(Scope.whole(pairs))
    else:
        found = joins.concatenated(join.in_batches(Scope.whole(pairs._replace(same=False))))
        found = found.where(found.rows > found.columns) if pairs.same else found
    return Sealed(found and found.renumbered(first.numbers, (second or first).numbers))


@dataclass
class _Plan:
    tree: CellTree
    effort: Effort
    bounds: Indices  # Of the ranges of leaves, each of which is one worker's task.
    n_slices: int  # A block is sent in this many slices, because its rows have several copies.


def _lists_by_cells(
    job: Delayed, recall: float, n_features: int, sides: Sequence[Side], is_limited: bool
) -> list[Delayed] | None:
    """Return a list of pairs for each range of cells, or None if the exact search is as fast."""
    n_leaves, n_grown = joins.leaf_count(sides[-1].n_rows, n_features)
    grown = _sample(job, sides[-1], n_grown, 0)
    sample = _sample(job, sides[0], joins.sample_size(recall, sides[0].n_rows), 1)
    partners = merged_in_a_tree(
        [delayed(_partners)(job, sample, piece) for piece in sides[-1].pieces], _merge_partners
    )
    n_blocks = sum(len(side.pieces) for side in sides)
    plan = delayed(_plan)(job, grown, n_leaves, sample, partners, n_blocks).persist()
    n_parts, n_slices = delayed(_counts)(plan).compute()
    if not n_parts:
        return None
    splits = [
        delayed(_split)(job, plan, number, piece, at)
        for number, side in enumerate(sides)
        for piece in side.pieces
        for at in range(n_slices)
    ]
    return [
        delayed(_join_part)(job, plan, is_limited, len(sides), part, pieces)
        for part, pieces in enumerate(shuffled(splits, n_parts, are_large=True))
    ]


def _sample(job: Delayed, side: Side, count: int, stream: int) -> Delayed:
    numbered = enumerate(side.pieces)
    return delayed(stacked_fields)(
        [delayed(_draw)(job, own, count / side.n_rows, (stream, at)) for at, own in numbered]
    )


def _draw(job: Sealed, piece: Piece, share: float, stream: tuple[int, int]) -> Piece:
    rng, n = np.random.default_rng([job.value.join.seed, *stream]), len(piece.numbers)
    return piece.some(rng.choice(n, math.ceil(share * n), replace=False))


def _partners(job: Sealed, sample: Piece, piece: Piece) -> Sealed:
    pairs, join = job.value.pairs(sample.values, piece.values), job.value.join
    return Sealed(joins.find_partners(Scope.whole(pairs), join.radius, join.n_threads))


def _merge_partners(*found: Sealed) -> Sealed:
    return Sealed(reduce(Partners.merged, (own.value for own in found)))


def _plan(
    job: Sealed, grown: Piece, n_leaves: int, sample: Piece, partners: Sealed, n_blocks: int
) -> _Plan | None:
    radius, n_threads, recall, seed = job.value.join
    rows, pairs = job.value.pairs(grown.values).rows, job.value.pairs(sample.values)
    tree = joins.grow_leaves(rows, n_leaves, seed, n_threads)
    effort = joins.choose_effort(
        tree, pairs.rows, partners.value, pairs.metric, radius, recall, n_threads
    )
    if effort is None:
        return None
    n = rows.shape[0]
    some = rows.subset(np.arange(0, n, -(-n // (_SAMPLED_PER_BLOCK * n_blocks))))
    leaves = joins.leaves_for(some, np.arange(some.shape[0]), tree, effort, n_threads, None)
    bounds = joins.split_leaves(leaves, len(tree.centers[-1]), _BLOCKS_PER_PART / n_blocks)
    n_copies = sum(len(own) for _, own in joins.rows_by_part(leaves, bounds)) / len(leaves)
    return _Plan(tree, effort, bounds, math.ceil(n_copies / _BLOCKS_PER_SLICE))


def _counts(plan: _Plan | None) -> tuple[int, int]:
    return (0, 0) if plan is None else (len(plan.bounds) - 1, plan.n_slices)


def _split(
    job: Sealed, plan: _Plan, side: int, piece: Piece, at: int
) -> dict[int, tuple[int, Piece]]:
    piece = piece.some(np.array_split(np.arange(len(piece.numbers)), plan.n_slices)[at])
    if not len(piece.numbers):
        return {}
    rows, n_threads = job.value.pairs(piece.values).rows, job.value.join.n_threads
    leaves = joins.leaves_for(
        rows, np.arange(rows.shape[0]), plan.tree, plan.effort, n_threads, None
    )
    piece = Piece(piece.values, piece.numbers, leaves)
    return {part: (side, piece.some(own)) for part, own in joins.rows_by_part(leaves, plan.bounds)}


def _join_part(
    job: Sealed, plan: _Plan, is_limited: bool, n_sides: int, part: int, pieces: list[Any]
) -> Sealed:
    search, sides = job.value, []
    for side in range(n_sides):
        if not (own := [piece for number, piece in pieces if number == side]):
            return Sealed(joins.concatenated([]))
        whole = stacked_fields(own)
        pairs = search.pairs(whole.values)
        assert whole.leaves is not None
        sides.append(CellLists(pairs.rows, whole.numbers, whole.leaves))
    cells, (radius, n_threads, *_) = range(*plan.bounds[part : part + 2]), search.join
    first, second = sides[0], sides[1] if n_sides == 2 else None
    capacity = joins.linear_capacity(sum(len(side.numbers) for side in sides))
    while True:
        found = joins.join_in_cells(pairs, first, second, cells, radius, n_threads, capacity)
        if found is not None or is_limited:
            return Sealed(nearest_of(found) if found and search.keeps_nearest else found)
        capacity *= 4
        require_memory(32 * capacity, "The list of one cell's near pairs", "use a smaller radius")
