"""Keeping rows in order, unless a kept row is near.

A row's turn is its position in that order. To settle rows is to decide which of them are kept.

Usually one join lists all near pairs. Where rows are too dense for that, the first half is settled
alone. Its kept rows, which are far apart and so have few pairs, then remove their neighbors from
the second half, and what is left of that is settled in turn.
"""

import numpy as np

from coterie._common import Indices, Progress, part_of
from coterie._native import extension
from coterie.core._join import Join, NearPairs, Scope
from coterie.core._metric import Pairs


class Sweep:
    """Each row's nearest kept row so far. A row that has none, as yet, is its own nearest."""

    def __init__(self, order: Indices, first_copies: Indices) -> None:
        n = len(order)
        self.nearest, self.distances = np.arange(n), np.zeros(n)
        self.turns = np.empty(n, np.int32)
        self.turns[order] = np.arange(n)
        # In each group of equal rows, the one whose turn comes first stands for the others.
        self.stand_ins, self.next_copy = np.arange(n), np.full(n, -1, np.int32)
        copies = order[(np.bincount(first_copies, minlength=n) > 1)[first_copies[order]]]
        copies = copies[np.argsort(first_copies[copies], kind="stable")]
        starts_group = np.diff(first_copies[copies], prepend=-1) != 0
        self.stand_ins[copies] = copies[starts_group][starts_group.cumsum() - 1]
        self.next_copy[copies[:-1]] = np.where(starts_group[1:], -1, copies[1:])

    def run(self, pairs: Pairs, rows: Indices, join: Join, progress: Progress) -> Indices:
        """Settle the rows that have to be searched, and return every row's nearest kept row."""
        if not self._settle(pairs, rows, join, progress):
            # A row that was removed early has not been compared with all kept rows yet.
            self._offer_kept(pairs, self.dropped(rows), self.kept(rows), join)
        return self.finish()

    def _settle(self, pairs: Pairs, rows: Indices, join: Join, progress: Progress) -> bool:
        """Settle rows that no kept row is near to, and return whether one join was enough."""
        if (found := join.all_at_once(Scope(pairs, rows, rows), progress)) is not None:
            self.settle_listed(found)
            return True
        first, second = self.halves(rows)
        self._settle(pairs, first, join, part_of(progress, 0, 0.25))
        self._offer_kept(pairs, second, self.kept(first), join)
        self._settle(pairs, self.kept(second), join, part_of(progress, 0.5, 0.75))
        return False

    def _offer_kept(self, pairs: Pairs, rows: Indices, kept: Indices, join: Join) -> None:
        for found in join.in_batches(Scope.between(pairs, rows, kept)):
            self.offer(found)

    def kept(self, rows: Indices) -> Indices:
        """Return those of the rows that have no kept row before them so far."""
        return rows[self.nearest[rows] == rows]

    def dropped(self, rows: Indices) -> Indices:
        return rows[self.nearest[rows] != rows]

    def halves(self, rows: Indices) -> tuple[Indices, Indices]:
        """Return the rows whose turns come first, and the others."""
        is_early = self.turns[rows] < np.median(self.turns[rows])
        return rows[is_early], rows[~is_early]

    def settle_listed(self, found: NearPairs) -> None:
        """Settle some rows that no kept row is near to, given all pairs among them."""
        if not len(found.rows):
            return
        a, b = self.turns[found.rows], self.turns[found.columns]
        first = min(a.min(), b.min())
        a, b = a - first, b - first
        is_kept = np.empty(max(a.max(), b.max()) + 1, bool)
        extension.keep_in_order(np.minimum(a, b), np.maximum(a, b), is_kept)
        self.offer(found.where(is_kept[b]))
        self.offer(found.swapped().where(is_kept[a]))

    def offer(self, found: NearPairs) -> None:
        """Offer the columns, which are kept, to their rows and to those rows' copies."""
        best = self.turns, self.next_copy, self.nearest, self.distances
        extension.offer_kept_rows(*best, found.columns, found.rows, found.distances)

    def finish(self) -> Indices:
        """Send the copies of kept rows to them, and return every row's nearest kept row."""
        rows = np.flatnonzero(self.next_copy >= 0)
        kept = self.kept(rows[self.stand_ins[rows] == rows]).astype(np.int32)
        self.offer(NearPairs(kept, kept, np.zeros(len(kept))))
        return self.nearest
