"""The approximate join: each row is compared with the rows of its few nearest cells.

A row lists those cells, and the nearest is its home. Ranges of cells can be searched separately,
each on a copy of the rows that list them. The pairs are the same, so this serves tables beyond
memory and Dask's workers.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from coterie._common import CellTree, Indices, Labels, Progress, part_of
from coterie._native import extension
from coterie.core._cells import Effort, grow_cells, nearest_cells
from coterie.core._data import Rows, scratch_array
from coterie.core._join._lists import NearPairs, Scope, Step, empty_list, in_steps, rows_at_once
from coterie.core._join._recall import choose_effort, find_partners, sample_size
from coterie.core._metric import Pairs
from coterie.core._neighbors import suits_tree

# Larger cells fill the tile better, and smaller ones hold fewer distant rows.
_ROWS_PER_LEAF = 128
# The leaves' centers hold at most this many values. A tree grows from this many rows a leaf.
_MOST_CENTER_VALUES, _SAMPLED_PER_LEAF = 1 << 23, 16
# Finding and visiting the cells of a row costs as much as this many pairs of the exact search.
_PAIRS_PER_ROW = 40_000
# A sample cannot show a higher recall.
_HIGHEST_RECALL = 0.9995
# Rows are ranked in blocks of this size, which limits the scratch memory.
_RANKED_AT_ONCE = 1 << 18


class CellLists(NamedTuple):
    """Prepared rows, each with its number in the whole table and its nearest leaves."""

    rows: Rows
    numbers: Indices
    leaves: Labels


def pays_to_approximate(
    pairs: Pairs, n_pairs: int, n_rows: int, radius: float, recall: float
) -> bool:
    """Return whether cells can serve the metric, and may beat the exact search."""
    kind = pairs.metric.kind
    has_cells = kind in ("euclidean", "sqeuclidean") or (kind == "cosine" and radius < 1)
    return (
        recall <= _HIGHEST_RECALL
        and n_pairs > _PAIRS_PER_ROW * n_rows
        and has_cells
        and pairs.has_geometry
        and radius < np.inf
        and not suits_tree(pairs, "auto", searching=True)
    )


def leaf_count(n_rows: int, n_features: int) -> tuple[int, int]:
    """Return the number of leaves for a table, and of the rows from which to grow them."""
    n_leaves = max(1, min(n_rows // _ROWS_PER_LEAF, _MOST_CENTER_VALUES // n_features))
    return n_leaves, min(n_rows, _SAMPLED_PER_LEAF * n_leaves)


def grow_leaves(sample: Rows, n_leaves: int, seed: int, n_threads: int) -> CellTree:
    return grow_cells(sample, min(n_leaves, sample.shape[0]), seed, n_threads)


def leaves_for(
    rows: Rows, chosen: Indices, tree: CellTree, effort: Effort, n_threads: int, progress: Progress
) -> Labels:
    """Return the nearest leaves of every row, which are all -1 for a row that is not chosen."""
    leaves = scratch_array((rows.shape[0], effort.n_ranks), np.int32)
    leaves.fill(-1)
    for start in range(0, len(chosen), _RANKED_AT_ONCE):
        some = chosen[start : start + _RANKED_AT_ONCE].astype(np.int32)
        leaves[some] = nearest_cells(rows, some, tree, effort, n_threads)
        if progress:
            progress((start + len(some)) / len(chosen))
    return leaves


def split_leaves(sampled: Labels, n_leaves: int, share: float) -> Indices:
    """Return the bounds of ranges of leaves, each listed by at most `share` of the rows.

    `sampled` has the leaves of a random sample. Near leaves have near numbers, so a row lists far
    fewer ranges than leaves.
    """
    listers, bounds = np.argsort(sampled, axis=None, kind="stable"), [0]
    starts = np.searchsorted(sampled.ravel()[listers], np.arange(n_leaves + 1))
    is_seen, n_seen = np.zeros(len(sampled), bool), 0
    for leaf in np.flatnonzero(np.diff(starts)).tolist():
        rows = listers[starts[leaf] : starts[leaf + 1]] // sampled.shape[1]
        if n_seen and n_seen + (~is_seen[rows]).sum() > share * len(sampled):
            bounds.append(leaf)
            is_seen[:], n_seen = False, 0
        n_seen += int((~is_seen[rows]).sum())
        is_seen[rows] = True
    return np.array([*bounds, n_leaves])


def rows_by_part(leaves: Labels, bounds: Indices) -> Iterator[tuple[int, Indices]]:
    """Yield the number of each range of leaves that some rows list, with those rows."""
    # The leaf -1 falls before the first bound, and so gets the number 0.
    numbers = bounds.searchsorted(np.arange(-1, bounds[-1]), "right")[leaves.ravel() + 1]
    order = np.argsort(numbers.astype(np.min_scalar_type(len(bounds))), kind="stable")
    for part, own in enumerate(np.split(order, np.bincount(numbers).cumsum()[:-1])[1:]):
        if len(rows := own // leaves.shape[1]):
            yield part, rows[np.diff(rows, prepend=-1) > 0]


def join_in_cells(
    pairs: Pairs,
    first: CellLists,
    second: CellLists | None,
    cells: range,
    radius: float,
    n_threads: int,
    capacity: int,
    progress: Progress = None,
) -> NearPairs | None:
    """Return the pairs of one set, or of two, in which a row lists the other's home in `cells`."""

    def search(
        homes: CellLists, visitors: CellLists, is_second: bool, capacity: int, progress: Progress
    ) -> NearPairs | None:
        own = pairs._replace(rows=homes.rows, columns=visitors.rows, same=second is None)
        found = empty_list(min(capacity, len(homes.numbers) * len(visitors.numbers)))
        count = extension.join_in_cells(
            own, radius, homes.leaves, visitors.leaves, cells, is_second, found, n_threads, progress
        )
        if count > capacity:
            return None
        found = found.where(slice(count)).renumbered(homes.numbers, visitors.numbers)
        return found.swapped() if is_second else found

    steps: list[Step] = [partial(search, first, second or first, False)]
    if second is not None:
        steps.append(partial(search, second, first, True))
    return in_steps(steps, capacity, progress)


class CellPlan(NamedTuple):
    """The cells of a join in one process, and the effort that reaches its recall."""

    tree: CellTree
    effort: Effort
    sample: Rows


def plan_cells(
    scope: Scope, radius: float, recall: float, seed: int, n_threads: int, progress: Progress
) -> CellPlan | None:
    """Grow the cells and choose the effort, or return None if the exact search is as fast."""
    pairs, rng = scope.pairs, np.random.default_rng(seed)
    n_leaves, n_grown = leaf_count(len(scope.columns), pairs.columns.shape[1])
    grown = np.sort(rng.choice(scope.columns, n_grown, replace=False))
    tree = grow_leaves(pairs.columns.subset(grown), n_leaves, seed, n_threads)
    n_sampled = sample_size(recall, len(scope.rows))
    sample = pairs.rows.subset(np.sort(rng.choice(scope.rows, n_sampled, replace=False)))
    checked = Scope.between(pairs._replace(rows=sample), np.arange(n_sampled), scope.columns)
    partners = find_partners(checked, radius, n_threads, progress)
    effort = choose_effort(tree, sample, partners, pairs.metric, radius, recall, n_threads)
    return effort and CellPlan(tree, effort, sample)


def join_by_cells(
    scope: Scope, plan: CellPlan, radius: float, n_threads: int, capacity: int, progress: Progress
) -> NearPairs | None:
    """Return the pairs that the plan finds, or None if there are more than `capacity`."""
    pairs, (tree, effort, sample) = scope.pairs, plan
    tables = [(pairs.rows, scope.rows), (pairs.columns, scope.columns)][: 1 if pairs.same else 2]
    ranking = part_of(progress, 0, 0.4)
    sides = [
        CellLists(
            rows, np.arange(rows.shape[0]), leaves_for(rows, own, tree, effort, n_threads, ranking)
        )
        for rows, own in tables
    ]
    n_leaves, n_rows = len(tree.centers[-1]), sum(len(side.numbers) for side in sides)

    def search(
        cells: range, is_copied: bool, capacity: int, progress: Progress
    ) -> NearPairs | None:
        first, *others = (_listing(side, cells) if is_copied else side for side in sides)
        if not all(len(side.numbers) for side in (first, *others)):
            return empty_list(0)
        second = others[0] if others else None
        return join_in_cells(pairs, first, second, cells, radius, n_threads, capacity, progress)

    if 2 * scope.n_rows > n_rows == rows_at_once(pairs.columns, n_rows, are_copied=False):
        return search(range(n_leaves), False, capacity, part_of(progress, 0.4, 1))
    sampled = nearest_cells(sample, range(sample.shape[0]), tree, effort, n_threads)
    bounds = split_leaves(
        sampled, n_leaves, rows_at_once(pairs.columns, scope.n_rows) / scope.n_rows
    )
    steps: list[Step] = [partial(search, range(*own), True) for own in pairwise(bounds.tolist())]
    return in_steps(steps, capacity, part_of(progress, 0.4, 1))


def _listing(side: CellLists, cells: range) -> CellLists:
    """Return a copy of the rows that list any of these cells."""
    found = []
    for start in range(0, len(side.leaves), _RANKED_AT_ONCE):
        leaves = side.leaves[start : start + _RANKED_AT_ONCE]
        entries = np.flatnonzero((leaves >= cells.start) & (leaves < cells.stop))
        rows = entries // leaves.shape[1]
        found.append(start + rows[np.diff(rows, prepend=-1) > 0])
    rows = np.concatenate(found)
    return CellLists(side.rows.subset(rows), side.numbers[rows], side.leaves[rows])
