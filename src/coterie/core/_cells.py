"""The tree of k-means cells of csrc/cells/cells.h: its growth, its search, and sums by cell."""

from typing import NamedTuple

import numpy as np

from coterie._common import CellTree, Doubles, Flags, Floats, Labels
from coterie._native import extension
from coterie.core._data import Rows

MOST_LEVELS = extension.MOST_CELL_LEVELS
# Some of the rows of a table: consecutive ones, or those with the listed numbers.
Chosen = range | Labels


class Effort(NamedTuple):
    """How hard a search tries. In each upper level, a row follows its `breadth` nearest cells."""

    breadth: int
    n_ranks: int = 1
    in_floats: bool = False


class CellTotals(NamedTuple):
    """Weighted sums over each cell's rows, which add up across blocks of rows."""

    offsets: Doubles  # The sum of row - center.
    weights: Doubles
    errors: Doubles  # The sum of squared distances to the center.

    def shifts(self) -> Doubles:
        """Return the offset of each cell's mean from its center, which is 0 for an empty cell."""
        return self.offsets / np.where(self.weights > 0, self.weights, 1)[:, None]


def grow_cells(
    rows: Rows,
    n_leaves: int,
    seed: int,
    n_threads: int,
    *,
    by_size: bool = True,
    weights: Doubles | None = None,
) -> CellTree:
    """Split a sample of dense rows top-down. At least `n_leaves` rows must have a positive weight.

    A cell's share of the leaves follows its weight with `by_size`, and otherwise its squared error.
    """
    chosen = weighted_rows(rows, weights)
    if not 1 <= n_leaves <= len(chosen):
        raise ValueError(f"{len(chosen):,} rows cannot form {n_leaves:,} cells; ask for fewer")
    levels = extension.grow_cells(rows, chosen, weights, n_leaves, by_size, seed, n_threads)
    return CellTree(
        [np.frombuffer(centers).reshape(-1, rows.shape[1]) for centers, _ in levels],
        [np.frombuffer(parents, np.int32) for _, parents in levels[1:]],
    )


def weighted_rows(rows: Rows, weights: Doubles | None) -> Chosen:
    """Return the rows of positive weight."""
    if weights is None or weights.all():
        return range(rows.shape[0])
    return np.flatnonzero(weights).astype(np.int32)


def nearest_cells(
    rows: Rows,
    chosen: Chosen,
    tree: CellTree,
    effort: Effort,
    n_threads: int,
    squared: Doubles | None = None,
) -> Labels:
    """Return `effort.n_ranks` leaves for each chosen row, nearest first by an estimate.

    A list ends in -1 if the search visited too few leaves. `squared`, of the same shape as the
    result, gets the exact squared distances.
    """
    leaves = np.empty((len(chosen), effort.n_ranks), np.int32)
    extension.nearest_cells(
        rows,
        chosen,
        [as_center_rows(centers) for centers in tree.centers],
        tree.parents,
        effort.n_ranks,
        effort.breadth,
        effort.in_floats,
        leaves,
        squared,
        n_threads,
    )
    return leaves


def pruned(tree: CellTree, is_kept: Flags) -> CellTree:
    """Return the tree of the kept leaves and their ancestors, which are numbered in their order."""
    centers, parents = list(tree.centers), list(tree.parents)
    for level in reversed(range(len(centers))):
        if not is_kept.all():
            centers[level] = centers[level][is_kept]
        if level:
            own = parents[level - 1][is_kept]
            is_kept = np.bincount(own, minlength=len(centers[level - 1])) > 0
            parents[level - 1] = (np.cumsum(is_kept, dtype=np.int32) - 1)[own]
    return CellTree(centers, parents)


def cell_totals(
    rows: Rows,
    chosen: Chosen,
    weights: Doubles | None,
    labels: Labels,
    centers: Doubles,
    n_threads: int,
) -> CellTotals:
    """Sum the chosen rows by their `labels`. `weights` has an entry for every row of the table."""
    totals = CellTotals(np.zeros(centers.shape), np.zeros(len(centers)), np.zeros(len(centers)))
    extension.add_to_cells(
        rows, chosen, weights, labels, as_center_rows(centers), totals, n_threads
    )
    return totals


def as_center_rows(centers: Floats) -> Rows:
    return Rows(centers, (centers.shape[0], centers.shape[1]))
