"""The radius join: the pairs of rows within a radius, in memory that is linear in the rows."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Flags, Indices, Labels, Progress, part_of
from coterie._native import extension
from coterie.core._metric import Pairs
from coterie.core._neighbors import tree_for

# A list holds this many pairs for each row, and at least `_FEWEST_PAIRS`. Only the part that is
# used takes memory. A longer list would spare some repeated searches where rows are dense.
_PAIRS_PER_ROW = 32
_FEWEST_PAIRS = 1 << 18


class NearPairs(NamedTuple):
    """Pairs within a radius, in an order that depends on the timing of the threads."""

    rows: Labels
    columns: Labels
    distances: Doubles

    def where(self, chosen: Indices | Flags | slice) -> "NearPairs":
        return NearPairs(self.rows[chosen], self.columns[chosen], self.distances[chosen])


class Join(NamedTuple):
    """The settings of a join. Its methods take the pairs to search."""

    radius: float
    n_threads: int

    def all_at_once(self, pairs: Pairs, progress: Progress = None) -> NearPairs | None:
        """Return the pairs within the radius, or None if there are too many for one list.

        One set gives each pair once, and no row with itself.
        """
        capacity = _capacity(pairs)
        if self._surely_exceeds(pairs, capacity):
            return None
        found = NearPairs(
            np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
        )
        tree = tree_for(pairs, "auto", self.n_threads)
        count = extension.join_within(pairs, tree, self.radius, found, self.n_threads, progress)
        return found.where(slice(count)) if count <= capacity else None

    def in_batches(self, pairs: Pairs, progress: Progress = None) -> Iterator[NearPairs]:
        """Yield all pairs between two sets within the radius. A row's pairs are in one batch."""
        if (found := self.all_at_once(pairs, progress)) is not None:
            yield found
            return
        for half, rows in enumerate(np.array_split(np.arange(pairs.shape[0], dtype=np.int32), 2)):
            part = pairs._replace(rows=pairs.rows.subset(rows))
            for found in self.in_batches(part, part_of(progress, half / 2, (half + 1) / 2)):
                yield found._replace(rows=rows[found.rows])

    def share_within(self, pairs: Pairs) -> float:
        """Estimate the share of all pairs that is within the radius, in linear time."""
        rng = np.random.default_rng(0)
        rows, columns = (rng.choice(n, min(n, 2 * math.isqrt(n)), False) for n in pairs.shape)
        counts = np.empty(len(rows), np.int64)
        sample = between(pairs, rows, columns)
        extension.count_within(sample, None, self.radius, False, counts, self.n_threads, None)
        return float(counts.mean()) / len(columns)

    def _surely_exceeds(self, pairs: Pairs, capacity: int) -> bool:
        """Return whether a sample has so many pairs that a search would only be wasted."""
        n_pairs = _n_pairs(pairs)
        return n_pairs > 2 * capacity and self.share_within(pairs) * n_pairs > 1.5 * capacity


def check_radius(radius: float) -> float:
    if not isinstance(radius, Real) or not radius >= 0:
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
    return float(radius)


def between(pairs: Pairs, rows: Indices | None, columns: Indices | None) -> Pairs:
    """Return the pairs between some rows and some columns, as two sets. None means all."""
    return pairs._replace(
        rows=pairs.rows if rows is None else pairs.rows.subset(rows),
        columns=pairs.columns if columns is None else pairs.columns.subset(columns),
        same=False,
    )


def _n_pairs(pairs: Pairs) -> int:
    if pairs.metric.kind == "precomputed":
        return pairs.rows.values.size
    n, m = pairs.shape
    return n * (n - 1) // 2 if pairs.same else n * m


def _capacity(pairs: Pairs) -> int:
    if pairs.metric.kind == "precomputed":  # The input is as large as the longest list.
        return _n_pairs(pairs)
    n_rows = pairs.shape[0] if pairs.same else sum(pairs.shape)
    return min(_n_pairs(pairs), max(_FEWEST_PAIRS, _PAIRS_PER_ROW * n_rows))
