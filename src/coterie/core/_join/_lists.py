"""What a join searches, and the lists of pairs that it returns."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Flags, Indices, Labels, Progress, part_of
from coterie.core._data import Rows, available_memory, fits_in_memory
from coterie.core._metric import Pairs

# A list holds this many pairs for each row, and at least `_FEWEST_PAIRS`. Only the part that is
# used takes memory. A longer list would spare some repeated searches where rows are dense.
_PAIRS_PER_ROW = 32
_FEWEST_PAIRS = 1 << 18
# A listed pair takes 16 bytes, and the work on a list takes a few copies of it.
_BYTES_PER_PAIR = 96
# A search works on at most this share of the available memory at a time.
_MEMORY_SHARE = 0.4


class NearPairs(NamedTuple):
    """Pairs within a radius, in an order that depends on the timing of the threads."""

    rows: Labels
    columns: Labels
    distances: Doubles

    def where(self, chosen: Indices | Flags | slice) -> "NearPairs":
        return NearPairs(self.rows[chosen], self.columns[chosen], self.distances[chosen])

    def swapped(self) -> "NearPairs":
        return NearPairs(self.columns, self.rows, self.distances)

    def renumbered(self, rows: NDArray[Any], columns: NDArray[Any]) -> "NearPairs":
        """Return a copy in which positions in these arrays are replaced by their entries."""
        return NearPairs(
            rows[self.rows].astype(np.int32, copy=False),
            columns[self.columns].astype(np.int32, copy=False),
            self.distances.copy(),
        )


def empty_list(capacity: int) -> NearPairs:
    return NearPairs(np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity))


def concatenated(lists: Iterable[NearPairs]) -> NearPairs:
    return NearPairs(*map(np.concatenate, zip(empty_list(0), *lists, strict=True)))


class Scope(NamedTuple):
    """The pairs of some rows and some columns, each in increasing order.

    In one set the two are equal. A join then gives each pair once, and no row with itself.
    """

    pairs: Pairs
    rows: Indices
    columns: Indices

    @classmethod
    def whole(cls, pairs: Pairs) -> "Scope":
        return cls(pairs, *map(np.arange, pairs.shape))

    @classmethod
    def between(cls, pairs: Pairs, rows: Indices, columns: Indices) -> "Scope":
        """Return the pairs of two sets, even if they come from one table."""
        return cls(pairs._replace(same=False), rows, columns)

    @property
    def n_pairs(self) -> int:
        if self.pairs.metric.kind == "precomputed":
            return self.pairs.rows.values.size
        n, m = len(self.rows), len(self.columns)
        return n * (n - 1) // 2 if self.pairs.same else n * m

    @property
    def n_rows(self) -> int:
        """The number of rows on both sides."""
        return len(self.rows) + (0 if self.pairs.same else len(self.columns))

    def copied(self) -> Pairs:
        """Return just these pairs. A side that is whole is not copied."""
        pairs, (n, m) = self.pairs, self.pairs.shape
        rows = pairs.rows if len(self.rows) == n else pairs.rows.subset(self.rows)
        if pairs.same:
            return pairs._replace(rows=rows, columns=rows)
        is_whole = len(self.columns) == m
        return pairs._replace(
            rows=rows, columns=pairs.columns if is_whole else pairs.columns.subset(self.columns)
        )


def linear_capacity(n_rows: int) -> int:
    return max(_FEWEST_PAIRS, _PAIRS_PER_ROW * n_rows)


def capacity_for(scope: Scope, factor: int = 1) -> int:
    """Return the length of a list that memory holds, and that is linear in the rows."""
    if scope.pairs.metric.kind == "precomputed":  # The input is as large as the longest list.
        return scope.n_pairs
    wanted = min(scope.n_pairs, factor * _PAIRS_PER_ROW * scope.n_rows)
    if not fits_in_memory(_BYTES_PER_PAIR * wanted):
        wanted = available_memory() // _BYTES_PER_PAIR
    # One row's pairs always fit, so halving the rows of two sets comes to an end.
    return min(
        scope.n_pairs, max(wanted, _FEWEST_PAIRS, len(scope.columns) * (not scope.pairs.same))
    )


def rows_at_once(rows: Rows, n_wanted: int, *, are_copied: bool = True) -> int:
    """Return how many of `n_wanted` rows a search can hold, with their screen and any copy."""
    n_values = rows.values.size // rows.shape[0]
    value_bytes = rows.values.itemsize + 4 * rows.is_sparse
    each = 128 + (1.5 + value_bytes * are_copied) * n_values
    if fits_in_memory(int(n_wanted * each / _MEMORY_SHARE)):
        return n_wanted
    return max(2, int(available_memory() * _MEMORY_SHARE / each))


Step = Callable[[int, Progress], NearPairs | None]


def in_steps(steps: list[Step], capacity: int, progress: Progress) -> NearPairs | None:
    """Run each step with the capacity that is left, and return None once one overflows."""
    lists = []
    for number, step in enumerate(steps):
        found = step(capacity, part_of(progress, number / len(steps), (number + 1) / len(steps)))
        if found is None:
            return None
        capacity -= len(found.rows)
        lists.append(found)
    return lists[0] if len(lists) == 1 else concatenated(lists)


def in_batches(
    join: Callable[[Scope, Progress], NearPairs | None], scope: Scope, progress: Progress
) -> Iterator[NearPairs]:
    """Yield the pairs of two sets, halving the rows until `join` can list them."""
    if (found := join(scope, progress)) is not None:
        yield found
        return
    for half, rows in enumerate(np.array_split(scope.rows, 2)):
        own = part_of(progress, half / 2, (half + 1) / 2)
        yield from in_batches(join, scope._replace(rows=rows), own)
