"""Lloyd steps on growing samples, in which each row is compared only with nearby centers."""

from collections.abc import Iterator

import numpy as np

from coterie._common import CellTree, Doubles, Floats, Progress
from coterie.core._cells import (
    Effort,
    as_center_rows,
    cell_totals,
    nearest_cells,
    pruned,
    weighted_rows,
)
from coterie.core._data import Rows
from coterie.core._hierarchical_kmeans._search import choose_effort, draw_rows
from coterie.core._hierarchical_kmeans._sizes import Assignment

# In one pass, this share of the rows may miss their nearest center and join one that is almost as
# near. That limits how low the inertia can get, so a fit of more passes allows fewer misses.
_STEP_MISSES, _LEAST_STEP_MISSES = 0.2, 0.02
# The first step takes this many rows for each center, and each later one this many times more.
_FIRST_ROWS_PER_CENTER = 32
_SAMPLE_GROWTH = 1.5
# A pass counts as at least this many rows, because more steps cost little on a small table.
_LEAST_PASS = 100_000
# A step on all rows moves the centers this many times as far as their means. Any factor below 2
# lowers the inertia, and this one about halves the number of steps.
_OVER_RELAXATION = 1.8
# The steps end when one lowers the inertia by less than this share.
_TOLERANCE = 1e-5
# Steps keep the sizes closer to their mean than the result must, so that few rows move at the end.
_STEP_IMBALANCE = 1.7
_PARENT_EFFORT = Effort(16)


def take_steps(
    rows: Rows,
    weights: Doubles | None,
    tree: CellTree,
    max_iter: int,
    balanced: bool,
    seed: int,
    n_threads: int,
    progress: Progress,
) -> tuple[CellTree, int]:
    """Return the tree after the Lloyd steps, and the number of passes that they began."""
    chosen, rng = weighted_rows(rows, weights), np.random.default_rng(seed)
    misses = max(_STEP_MISSES / max_iter**0.7, _LEAST_STEP_MISSES)
    effort = choose_effort(rows, chosen, tree, 1 - misses, n_threads)
    # Uneven weights make a sample worth fewer rows (Kish's effective size).
    worth = 1 if weights is None else weights.sum() ** 2 / np.square(weights).sum() / len(chosen)
    first = _FIRST_ROWS_PER_CENTER * len(tree.centers[-1]) / worth
    pass_length = max(len(chosen), _LEAST_PASS)
    n_read, least_error = 0, np.inf
    for count, is_last in _step_sizes(first, len(chosen), max_iter * pass_length):
        is_whole = count == len(chosen)
        sample = chosen if is_whole else draw_rows(chosen, count, rng)
        assignment = Assignment(rows, sample, tree, effort, n_threads)
        if balanced:
            assignment.balance(_STEP_IMBALANCE)
        else:
            assignment.fill_empty_clusters(weights)
        centers = assignment.centers
        totals = cell_totals(rows, sample, weights, assignment.labels, centers, n_threads)
        shifts = totals.shifts()
        if is_whole:
            error = totals.errors.sum() - np.einsum("ij,ij->", shifts, totals.offsets)
            is_last |= error >= least_error * (1 - _TOLERANCE)
            least_error = error
        if is_whole and not is_last and not balanced:
            shifts *= _OVER_RELAXATION
        tree = moved_tree(tree, shifted(rows, centers, shifts), rows, n_threads)
        n_read += count
        if progress:
            progress(n_read / (max_iter * pass_length))
        if is_last:
            break
    return tree, -(-n_read // pass_length)


def _step_sizes(first: float, n_rows: int, budget: int) -> Iterator[tuple[int, bool]]:
    """Yield each step's number of rows, and whether it is the last that the budget allows."""
    wanted = max(first, _LEAST_PASS / 4)
    while True:
        count = n_rows if 2 * wanted > n_rows else int(wanted)
        wanted = min(wanted * _SAMPLE_GROWTH, n_rows)
        following = n_rows if 2 * wanted > n_rows else int(wanted)
        if count + following > budget:
            yield min(n_rows, budget), True
            return
        yield count, False
        budget -= count


def shifted(rows: Rows, centers: Doubles, shifts: Doubles) -> Doubles:
    """Return the moved centers. Those of unit rows stay unit vectors."""
    moved = np.add(centers, shifts, out=shifts)
    if rows.row_scale is None:
        return moved
    norms = np.sqrt(np.einsum("ij,ij->i", moved, moved))[:, None]
    return np.divide(moved, norms, out=centers.copy(), where=norms > 1e-8)


def moved_tree(tree: CellTree, leaves: Floats, rows: Rows, n_threads: int) -> CellTree:
    """Return the tree with these leaves, after one Lloyd step of each level on the one below."""
    centers, parents = [*tree.centers[:-1], leaves], list(tree.parents)
    for level in reversed(range(len(parents))):
        children, own = as_center_rows(centers[level + 1]), centers[level].astype(np.float64)
        above, every = CellTree(centers[: level + 1], parents[:level]), range(children.shape[0])
        parents[level] = nearest_cells(children, every, above, _PARENT_EFFORT, n_threads)[:, 0]
        totals = cell_totals(children, every, None, parents[level], own, n_threads)
        centers[level] = shifted(rows, own, totals.shifts())
    return pruned(CellTree(centers, parents), np.ones(len(leaves), bool))


def rounded_tree(tree: CellTree, rows: Rows) -> CellTree:
    """Return the tree with its centers in the type of the rows."""
    return tree._replace(centers=[level.astype(rows.dtype, copy=False) for level in tree.centers])
