"""Searching among many equal rows, such as all-zero embeddings.

No bound can tell equal rows apart, so a search would measure every pair of them. But ties go to the
lower index, so only the first k + 1 copies of a row can be among the k nearest of any query, itself
excluded. The others are left out of the search, and the result is the same.
"""

import math
from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Indices
from coterie.core._data import Rows, distinct_rows, fits_in_memory, starts_of
from coterie.core._metric import Pairs

# Leaving copies out costs about as much as measuring this many pairs for each row.
_PAIRS_PER_ROW = 32


class Thinned(NamedTuple):
    """A search from which the surplus copies of repeated rows have been removed."""

    pairs: Pairs
    kept: Indices  # The columns that remain.
    # When searching one set: the row of `pairs` whose list each row takes.
    stand_ins: Indices | None

    def expand(
        self, indices: Indices, distances: Doubles, all_indices: Indices, all_distances: Doubles
    ) -> tuple[Indices, Doubles]:
        """Write the neighbor lists of all rows, given those of `pairs`."""
        rows = np.arange(len(indices)) if self.stand_ins is None else self.stand_ins
        np.r_[self.kept, -1][indices].take(rows, axis=0, out=all_indices, mode="clip")
        distances.take(rows, axis=0, out=all_distances, mode="clip")
        if self.stand_ins is not None:
            # Where a representative found itself, each row that it stands for finds itself too.
            is_itself = all_indices == self.kept[rows, None]
            np.copyto(all_indices, np.arange(len(rows))[:, None], where=is_itself)
        return all_indices, all_distances


def without_spare_copies(pairs: Pairs, k: int, n_threads: int) -> Thinned | None:
    """Return a search with at most k + 1 copies of each column, or None if that is no gain."""
    n_queries, n = pairs.shape
    if pairs.metric.kind in ("precomputed", "callback") or min(n_queries, n) <= _PAIRS_PER_ROW:
        return None
    if _share_of_equal_pairs(pairs.columns) * n_queries < _PAIRS_PER_ROW:
        return None
    if not fits_in_memory(2 * pairs.columns.values.nbytes + 16 * n_queries * k):
        return None
    _, inverse, counts = distinct_rows(pairs.columns, n_threads)
    if counts.max() <= k + 1:
        return None
    grouped, starts = np.argsort(inverse, kind="stable"), starts_of(counts)[:-1]
    is_kept = np.empty(n, bool)
    is_kept[grouped] = np.arange(n) - starts.repeat(counts) <= k
    kept = np.flatnonzero(is_kept)
    columns = pairs.columns.subset(kept)
    if not pairs.same:
        return Thinned(pairs._replace(columns=columns), kept, None)
    last_kept = grouped[starts + np.minimum(counts - 1, k)]
    stand_ins = (is_kept.cumsum() - 1)[np.where(is_kept, np.arange(n), last_kept[inverse])]
    return Thinned(pairs._replace(rows=columns, columns=columns), kept, stand_ins)


def _share_of_equal_pairs(rows: Rows) -> float:
    """Estimate the fraction of pairs that are equal. Only a small sample of the rows is read."""
    n = rows.shape[0]
    size = min(n, 2 * math.isqrt(n))
    sample = rows.subset(np.random.default_rng(0).choice(n, size, replace=False))
    counts = distinct_rows(sample, 1).counts
    return float((counts * (counts - 1)).sum() / (size * (size - 1)))
