"""How many cells each row must visit for a join to reach its recall.

Whether a pair is found depends only on the cells that its two rows list. So the pairs of a random
sample of rows are found exactly, and the lists grow until enough of those pairs would be found.
That must hold for all pairs together, and for the average row, so that a few large groups cannot
hide the misses among the others. Equal rows are always found, and do not count.

Where near pairs are rare, a sample holds too few of them to show a recall. It is then filled up
with made-up pairs at the full radius, which are the hardest to find.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import CellTree, Doubles, Flags, Indices, Progress
from coterie.core._cells import Effort, nearest_cells
from coterie.core._data import Rows, stacked_rows
from coterie.core._join._exact import exact_batches
from coterie.core._join._lists import NearPairs, Scope
from coterie.core._metric import Metric

# There are enough checked rows to expect this many misses at exactly the recall. With fewer, the
# margin for chance would make every row visit more cells.
_EXPECTED_MISSES = 6
_STANDARD_ERRORS = 2
# Each sampled row is compared with all rows, so the sample has a limit.
_SAMPLED_PER_CHECKED, _MOST_SAMPLED, _ROWS_PER_SAMPLED = 8, 8192, 32
# This many of a sampled row's neighbors are checked.
_PARTNERS_PER_ROW = 8
# These numbers of cells for each row are tried in turn.
_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)
# In the upper levels a row follows this many more cells than it lists in the end.
_EXTRA_BREADTH = 4
# Visiting a larger share of the cells is no faster than the exact search.
_MOST_VISITED = 1 / 6
# Multiplying by this odd number hashes a pair, to choose partners independently of the threads.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Partners(NamedTuple):
    """A random few of the true neighbors of each sampled row, in some part of a table."""

    owners: Indices  # For each partner: the position of its row in the sample.
    keys: NDArray[np.uint64]  # Of each row's partners, those with the lowest keys are held.
    rows: Rows
    counts: Indices  # For each sampled row: the number of all its neighbors.

    def merged(self, other: "Partners") -> "Partners":
        owners, keys = np.r_[self.owners, other.owners], np.r_[self.keys, other.keys]
        held = _lowest(owners, keys)
        rows = stacked_rows([self.rows, other.rows]).subset(held)
        return Partners(owners[held], keys[held], rows, self.counts + other.counts)


def sample_size(recall: float, n_rows: int) -> int:
    wanted = _SAMPLED_PER_CHECKED * _checked_count(recall)
    return min(n_rows, max(2, min(wanted, _MOST_SAMPLED, n_rows // _ROWS_PER_SAMPLED)))


def _checked_count(recall: float) -> int:
    return math.ceil(_EXPECTED_MISSES / (1 - recall))


def find_partners(
    scope: Scope, radius: float, n_threads: int, progress: Progress = None
) -> Partners:
    """Search the columns exactly for all rows, which are a sample."""
    columns = scope.pairs.columns
    is_wanted = np.zeros(columns.shape[0], bool)
    is_wanted[scope.columns] = True
    # Searching a few columns too many is cheaper than a copy of the others.
    if 2 * len(scope.columns) > len(is_wanted):
        scope = scope._replace(columns=np.arange(len(is_wanted)))
    batches = (
        _partners_of(found.where(is_wanted[found.columns]), columns, len(scope.rows))
        for found in exact_batches(scope, radius, n_threads, progress)
    )
    return functools.reduce(Partners.merged, batches)


def _partners_of(found: NearPairs, columns: Rows, n_sampled: int) -> Partners:
    found = found.where(found.distances > 0)
    keys = (found.distances.view(np.uint64) * _MIXER + found.columns.astype(np.uint64)) * _MIXER
    held = _lowest(found.rows, keys)
    return Partners(
        found.rows[held].astype(np.int64),
        keys[held],
        columns.subset(found.columns[held]),
        np.bincount(found.rows, minlength=n_sampled),
    )


def _lowest(owners: NDArray[np.integer], keys: NDArray[np.uint64]) -> Indices:
    """Return the positions of each owner's few lowest keys."""
    order = np.lexsort((keys, owners))
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return order[ranks < _PARTNERS_PER_ROW]


def choose_effort(
    tree: CellTree,
    sample: Rows,
    partners: Partners,
    metric: Metric,
    radius: float,
    recall: float,
    n_threads: int,
) -> Effort | None:
    """Return the least effort that reaches the recall, or None if the exact search is as fast."""
    owners, inverse = np.unique(partners.owners, return_inverse=True)
    n_made_up = max(0, _checked_count(recall) - len(owners))
    made_up = _pairs_at_radius(sample, n_made_up, metric, radius)
    firsts, counts = sample.subset(partners.owners), partners.counts[owners]
    for n_ranks in _RANKS:
        if n_ranks > max(1, _MOST_VISITED * len(tree.centers[-1])):
            break
        effort = Effort(n_ranks + _EXTRA_BREADTH, n_ranks)
        is_missed = _is_missed(firsts, partners.rows, tree, effort, n_threads)
        missed = np.bincount(inverse, is_missed) / np.bincount(inverse)
        if any(own @ missed > (1 - recall) * own.sum() for own in (np.ones(len(counts)), counts)):
            continue
        missed = np.r_[missed, _is_missed(*made_up, tree, effort, n_threads)]
        weights = np.ones(len(missed)), np.r_[counts, np.ones(n_made_up)]
        if all(_most_missed(missed, own) <= 1 - recall for own in weights):
            return effort
    return None


def _most_missed(shares: Doubles, weights: Doubles) -> float:
    """Return an upper confidence bound on the weighted mean of the rows' missed shares."""
    missed = weights * shares
    # One more row allows for a kind of row that the sample does not hold.
    deviation = math.sqrt((missed**2).sum() + weights.mean() ** 2)
    return float((missed.sum() + _STANDARD_ERRORS * deviation) / weights.sum())


def _is_missed(a: Rows, b: Rows, tree: CellTree, effort: Effort, n_threads: int) -> Flags:
    if not (n := a.shape[0]):
        return np.empty(0, bool)
    of_a, of_b = (nearest_cells(own, range(n), tree, effort, n_threads) for own in (a, b))
    return np.asarray(~((of_a == of_b[:, :1]) | (of_b == of_a[:, :1])).any(axis=1))


def _pairs_at_radius(sample: Rows, count: int, metric: Metric, radius: float) -> tuple[Rows, Rows]:
    """Move sampled rows by the radius, each toward another, so that they move as the data vary."""
    n, numbers = sample.shape[0], np.arange(count)
    starts = sample.as_read(numbers % n)
    steps = sample.as_read((numbers + 1 + numbers // n) % n) - starts
    if metric.kind == "cosine":
        steps -= starts * np.einsum("ij,ij->i", starts, steps)[:, None]
        shrink, length = 1 - radius, math.sqrt(radius * (2 - radius))
    else:
        shrink, length = 1, math.sqrt(radius) if metric.kind == "sqeuclidean" else radius
    norms = np.linalg.norm(steps, axis=1, keepdims=True)
    ends = shrink * starts + length * (steps / np.where(norms > 0, norms, 1))
    return Rows(starts, (count, sample.shape[1])), Rows(ends, (count, sample.shape[1]))
