"""Each row's nearest leaf, found with as little effort as meets a recall."""

import math
from collections.abc import Iterator

import numpy as np

from coterie._common import CellTree, Doubles, Labels, Progress, note_route
from coterie.core._cells import Chosen, Effort, nearest_cells, weighted_rows
from coterie.core._data import Rows, check_range
from coterie.core._kmeans import as_centers, assign, label_zero_rows, pulling_weights

# The checked sample is so large that about this many of its rows may miss their nearest leaf.
_ALLOWED_MISSES = 200
_LEAST_CHECKED = 1000
_STANDARD_ERRORS = 3
# Two sums of the same squares, in different orders, differ by less than this share.
_TIE = 1e-10
# If rounding misorders the nearest leaves too often, this many are measured exactly.
_MEASURED_RANKS = 4
# A block of rows has about this many values, or more if the tree is slow to prepare.
_BLOCK_VALUES = 2**26
_LEAST_ROWS_PER_LEAF = 16


def label_rows(
    rows: Rows, tree: CellTree, recall: float, n_threads: int, progress: Progress = None
) -> tuple[Labels, Doubles]:
    """Return each row's leaf, the nearest for the share `recall`, and the squared distance."""
    everything, directed = range(rows.shape[0]), weighted_rows(rows, pulling_weights(rows, None))
    # Without an upper level there are few leaves, and the exact search costs little more.
    effort = choose_effort(rows, directed, tree, recall if tree.parents else 1, n_threads)
    note_route("leaves", "exact" if effort is None else "floats" if effort.in_floats else "beam")
    labels, squared = nearest_leaves(rows, everything, tree, effort, n_threads, progress)
    label_zero_rows(rows, labels)
    return labels, squared


def choose_effort(
    rows: Rows, chosen: Chosen, tree: CellTree, recall: float, n_threads: int
) -> Effort | None:
    """Return the least effort that meets the recall on a sample, by three standard errors.

    None stands for the exact search, if that is needed or is about as fast.
    """
    if recall == 1:
        return None
    count = max(_LEAST_CHECKED, math.ceil(_ALLOWED_MISSES / (1 - recall)))
    if len(chosen) <= 2 * count:
        return None
    sample = rows.subset(draw_rows(chosen, count, np.random.default_rng(0)))
    nearest, least = nearest_leaves(sample, range(count), tree, None, n_threads)
    allowed = count * (1 - recall) - _STANDARD_ERRORS * math.sqrt(count * recall * (1 - recall))
    squared = np.empty((count, _MEASURED_RANKS))
    for effort in _rising_efforts(len(tree.centers[-2]) if tree.parents else 1):
        found = nearest_cells(sample, range(count), tree, effort, n_threads, squared)
        is_missed = (found != nearest[:, None]) & (squared > least[:, None] * (1 + _TIE))
        n_missed, n_always_missed = is_missed[:, 0].sum(), is_missed.all(axis=1).sum()
        if n_missed <= allowed:
            return effort._replace(n_ranks=1)
        # If rounding causes few of the misses, a wider search is the cheaper remedy.
        if n_always_missed <= allowed < 2 * (n_missed - n_always_missed):
            return effort
    return None


def _rising_efforts(n_parents: int) -> Iterator[Effort]:
    for in_floats in (False, True):
        breadth = 1
        while breadth <= max(1, n_parents * 3 // 4):
            yield Effort(breadth, _MEASURED_RANKS, in_floats)
            breadth += max(1, breadth // 4)


def draw_rows(chosen: Chosen, count: int, rng: "np.random.Generator") -> Labels:
    """Cut the chosen rows into `count` equal ranges, and draw one row from each."""
    ends = np.arange(count + 1) * len(chosen) // count
    drawn = rng.integers(ends[:-1], ends[1:], dtype=np.int32)
    return drawn + chosen.start if isinstance(chosen, range) else chosen[drawn]


def nearest_leaves(
    rows: Rows,
    chosen: Chosen,
    tree: CellTree,
    effort: Effort | None,
    n_threads: int,
    progress: Progress = None,
) -> tuple[Labels, Doubles]:
    """Return the nearest leaf that this effort finds for each row, and the squared distance."""
    leaves = as_centers(tree.centers[-1], rows, n_threads)
    check_range(rows.magnitude, leaves.magnitude)
    labels, squared = np.empty(len(chosen), np.int32), np.empty(len(chosen))
    size = max(_BLOCK_VALUES // max(rows.shape[1], 64), _LEAST_ROWS_PER_LEAF * leaves.shape[0])
    for start in range(0, len(chosen), size):
        part = slice(start, start + size)
        if effort is None:
            assign(_some(rows, chosen[part]), leaves, n_threads, squared[part], labels[part])
        else:
            measured = np.empty((len(labels[part]), effort.n_ranks))
            found = nearest_cells(rows, chosen[part], tree, effort, n_threads, measured)
            if effort.n_ranks > 1:
                found = np.take_along_axis(found, measured.argmin(axis=1, keepdims=True), 1)
            labels[part], squared[part] = found[:, 0], measured.min(axis=1)
        if progress:
            progress(min(1, part.stop / len(chosen)))
    return labels, squared


def _some(rows: Rows, chosen: Chosen) -> Rows:
    """Return the chosen rows, with no copy if they are consecutive."""
    if not isinstance(chosen, range):
        return rows.subset(chosen)
    part = slice(chosen.start, chosen.stop)
    return rows._replace(
        values=rows.values[part],
        shape=(len(chosen), rows.shape[1]),
        row_scale=None if rows.row_scale is None else rows.row_scale[part],
    )
