"""The rows that a join has to compare: one of each large group of equal rows."""

import numpy as np

from coterie._common import Flags, Indices
from coterie.core._data import Rows, distinct_rows
from coterie.core._join._exact import exact_batches
from coterie.core._join._lists import Scope
from coterie.core._metric import Pairs

# Smaller groups of equal rows give so few pairs that they are searched like any other rows.
_FEWEST_COPIES = 8
_CHECKED_AT_ONCE = 128


def first_copies(
    pairs: Pairs, rows: Rows, n_threads: int, *, of_every_group: bool = False
) -> Indices:
    """Return, for each of one side's rows, the first row that is equal to it.

    A group of equal rows is not collapsed if the metric does not put them at distance 0. Without
    `of_every_group`, neither is a small group, nor any group if that would save few pairs. Each row
    of such a group is its own first copy.
    """
    n = rows.shape[0]
    if pairs.metric.kind == "precomputed":
        return np.arange(n)
    firsts, inverse, counts = distinct_rows(rows, n_threads)
    collapses = counts >= (2 if of_every_group else _FEWEST_COPIES)
    if not of_every_group and (counts[collapses] ** 2).sum() <= 2 * n:
        return np.arange(n)
    collapses[collapses] = _is_at_zero(
        Pairs(pairs.metric, rows, rows), firsts[collapses], n_threads
    )
    return np.where(collapses[inverse], firsts[inverse], np.arange(n))


def _is_at_zero(pairs: Pairs, chosen: Indices, n_threads: int) -> Flags:
    """Return whether each chosen row is at distance 0 from a copy, as zero rows may not be."""
    at_zero = np.zeros(len(chosen), bool)
    for start in range(0, len(chosen), _CHECKED_AT_ONCE):
        part = chosen[start : start + _CHECKED_AT_ONCE]
        for found in exact_batches(Scope.between(pairs, part, part), 0.0, n_threads):
            at_zero[chosen.searchsorted(found.rows[found.rows == found.columns])] = True
    return at_zero


def rows_to_search(rows: Rows, stand_ins: Indices, radius: float) -> Indices:
    """Return the rows that stand for themselves, and that can have a neighbor.

    A zero row under cosine is at distance 1 from all others, though no bound can show that.
    """
    is_searched = stand_ins == np.arange(len(stand_ins))
    if rows.has_zero_row and rows.row_scale is not None and radius < 1:
        is_searched &= rows.row_scale != 0
    return np.flatnonzero(is_searched)
