"""Collapsing equal rows into weighted ones."""

from typing import NamedTuple

import numpy as np

from coterie._common import Indices, Labels
from coterie._native import extension
from coterie.core._data._resources import require_memory
from coterie.core._data._rows import Rows

# The number of rows per call to NumPy, so that Ctrl-C is handled between calls.
_ROWS_PER_STEP = 1 << 21


class DistinctRows(NamedTuple):
    """The distinct rows of a table, in the order in which they first appear.

    `rows.subset(firsts)` is the collapsed table and `counts` has its weights. A result for each
    distinct row becomes one for each row by `result[inverse]`.
    """

    firsts: Indices  # For each distinct row: the index of its first copy.
    inverse: Labels  # For each row: the number of its distinct row.
    counts: Indices  # For each distinct row: how many copies it has.

    @property
    def has_repeats(self) -> bool:
        return len(self.firsts) < len(self.inverse)


def distinct_rows(rows: Rows, n_threads: int) -> DistinctRows:
    """Find the equal rows of a dense, compact or sparse table, in one pass and with no copy of it.

    0 equals -0 and an absent entry, and NaN equals NaN.
    """
    n = rows.shape[0]
    require_memory(28 * n, "The search for equal rows", "use fewer rows")
    inverse = np.empty(n, np.int32)
    n_distinct = extension.number_distinct_rows(rows, inverse, n_threads)
    if n_distinct == n:
        return DistinctRows(np.arange(n), inverse, np.ones(n, np.int64))
    firsts, counts = np.full(n_distinct, n), np.zeros(n_distinct, np.int64)
    for start in range(0, n, _ROWS_PER_STEP):
        numbers = inverse[start : start + _ROWS_PER_STEP].astype(np.intp)
        np.minimum.at(firsts, numbers, np.arange(start, start + len(numbers)))
        np.add.at(counts, numbers, 1)
    return DistinctRows(firsts, inverse, counts)
