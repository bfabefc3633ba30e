"""Keeping rows in order, unless a kept row is near.

Usually one join lists all near pairs. Where rows are too dense for that, the first half is settled
alone. Its kept rows, which are far apart and so have few pairs, then remove their neighbors from
the second half, and what is left of that is settled in turn.
"""

import numpy as np

from coterie._common import Doubles, Indices, Progress, part_of
from coterie._native import extension
from coterie.core._join import Join, NearPairs, between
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
            # A row that was removed early has not met all kept rows yet.
            is_kept = self.nearest[rows] == rows
            self._meet(pairs, rows[~is_kept], rows[is_kept], join)
        return self.finish()

    def finish(self) -> Indices:
        """Send the copies of kept rows to them, and return every row's nearest kept row."""
        kept = np.flatnonzero((self.nearest == np.arange(len(self.turns))) & (self.next_copy >= 0))
        kept = kept[self.stand_ins[kept] == kept]
        self._offer(kept, kept, np.zeros(len(kept)))
        return self.nearest

    def settle_listed(self, rows: Indices, found: NearPairs) -> None:
        """Settle these rows, given all their near pairs as positions in `rows`."""
        in_turn = np.argsort(self.turns[rows], kind="stable")
        places = np.empty(len(rows), np.int32)
        places[in_turn] = np.arange(len(rows))
        a, b = places[found.rows], places[found.columns]
        earlier, later, distances = np.minimum(a, b), np.maximum(a, b), found.distances
        is_kept = np.empty(len(rows), bool)
        extension.keep_in_order(earlier, later, is_kept)
        rows = rows[in_turn]
        # The second direction matters for the copies of a row, whose turns come later.
        for kept, others in (earlier, later), (later, earlier):
            chosen = is_kept[kept]
            self._offer(rows[kept[chosen]], rows[others[chosen]], distances[chosen])

    def _settle(self, pairs: Pairs, rows: Indices, join: Join, progress: Progress) -> bool:
        """Settle rows that no kept row is near to, and return whether one join was enough."""
        if len(rows) < 2:
            return True
        found = join.all_at_once(
            pairs if len(rows) == pairs.shape[0] else pairs.among(rows), progress
        )
        if found is not None:
            self.settle_listed(rows, found)
            return True
        first, second = map(np.sort, np.array_split(rows[np.argsort(self.turns[rows])], 2))
        self._settle(pairs, first, join, part_of(progress, 0, 0.25))
        self._meet(pairs, second, first[self.nearest[first] == first], join)
        self._settle(
            pairs, second[self.nearest[second] == second], join, part_of(progress, 0.5, 0.75)
        )
        return False

    def _meet(self, pairs: Pairs, rows: Indices, kept: Indices, join: Join) -> None:
        for found in join.in_batches(between(pairs, rows, kept)) if len(rows) else ():
            self._offer(kept[found.columns], rows[found.rows], found.distances)

    def _offer(self, kept: Indices, rows: Indices, distances: Doubles) -> None:
        extension.offer_kept_rows(
            self.turns,
            self.next_copy,
            self.nearest,
            self.distances,
            kept.astype(np.int32),
            rows.astype(np.int32),
            distances,
        )
