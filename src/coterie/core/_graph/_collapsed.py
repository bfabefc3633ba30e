"""The neighbor graph of a table with repeated rows.

In the plain graph, a row with many copies lists nothing but those, and the graph falls apart into a
component for each such row. Here each distinct row is one node that lists other distinct rows, and
the numbers of copies become weights. Without repeats, these rules give the plain graph.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Flags, Indices, Progress, Seed
from coterie.core._data import DistinctRows, distinct_rows, require_memory
from coterie.core._graph._adjacency import listing_graph
from coterie.core._metric import Pairs
from coterie.core._neighbors import nearest_others

# The weight that each surplus copy adds to its row's self-loop. With less, the spectral cut leaves
# a large group of copies in a neighboring cluster. With more, Leiden's method cuts small groups of
# copies out of their clusters.
_LOOP_WEIGHT = 2


class CollapsedGraph(NamedTuple):
    listed: Any  # A directed CSR array of the weights between distinct rows.
    distinct: DistinctRows

    def among_all_rows(self) -> Any:
        """Expand `listed` to a row per copy, with edges to first copies.

        The total weights are kept.
        """
        firsts, inverse, counts = self.distinct
        shares = self.listed.copy()
        shares.data /= counts.repeat(np.diff(shares.indptr))
        columns = firsts[shares.indices].astype(shares.indices.dtype)
        arrays = shares.data, columns, shares.indptr
        return type(shares)(arrays, (len(firsts), len(inverse)))[inverse]


def collapsed_graph(
    pairs: Pairs, k: int, recall: float, rng: Seed, n_threads: int, progress: Progress
) -> CollapsedGraph | None:
    """Return the graph in which each row has k other neighbors, or None if no row is repeated."""
    is_table = pairs.metric.kind == "precomputed"
    if not 0 < k < pairs.shape[0] or (is_table and pairs.rows.is_sparse):
        return None
    distinct = distinct_rows(pairs.rows, n_threads)
    if not distinct.has_repeats:
        return None
    firsts, m = distinct.firsts, len(distinct.firsts)
    n_bytes = pairs.rows.values.nbytes * m // pairs.shape[0]
    require_memory(n_bytes + 64 * m * min(k, m), "The graph of distinct rows", "use fewer rows")
    neighbors = np.empty((1, 0), np.int64)
    if m > 1:
        among = pairs.among(firsts)
        neighbors = nearest_others(among, min(k, m - 1), recall, rng, n_threads, progress)[0]
    return CollapsedGraph(_weighted_lists(neighbors, distinct.counts, k), distinct)


def _weighted_lists(neighbors: Indices, counts: Indices, k: int) -> Any:
    m, length = neighbors.shape
    # The last column of each list is the row's loop.
    listed = listing_graph(np.c_[neighbors, np.arange(m)], m)
    weights = listed.data.reshape(m, length + 1)
    weights[:, -1] = 0
    # A row with no copy has the plain weights, unless there are so few rows that lists are cut.
    rows = np.flatnonzero(counts > 1) if length < math.sqrt(m) else np.arange(m)
    own, sizes = counts[rows, None], counts[neighbors[rows]]
    others = sizes * _is_listed(sizes, k + 1 - own, m)
    # Copies that outnumber all the listed rows together form a self-loop. So a large group of
    # copies, such as all-zero embeddings, is a cluster of its own and does not pull its few
    # neighbors in.
    outward = np.clip(others.sum(axis=1, keepdims=True), 1, own)
    # Where there are fewer than k other distinct rows, a row's copies fill the rest of its list.
    loops = _LOOP_WEIGHT * (own - outward) + own * np.minimum(own - 1, k - length)
    # The geometric mean follows the density. A row gives no more than its own count, so that a
    # group of copies does not draw in all the rows that list it.
    weights[rows] = np.c_[np.sqrt(outward * np.minimum(outward, others, dtype=np.float64)), loops]
    listed.eliminate_zeros()
    return listed


def _is_listed(counts: Indices, n_wanted: Indices | int, n_distinct: int) -> Flags:
    """Return which neighbors are listed, given their counts in order of distance.

    They are listed until they hold `n_wanted` rows, and up to the square root of the number of
    distinct rows in any case: that connects a cluster, and stays local even if there are few
    distinct rows.
    """
    is_near = np.arange(1, counts.shape[1] + 1) < math.sqrt(n_distinct)
    return is_near | (counts.cumsum(axis=1) - counts < n_wanted)


def collapsed_votes(neighbors: Indices, distances: Doubles, counts: Indices, k: int) -> Any:
    """Return a CSR array of the votes of distinct rows, for queries that want k neighbors.

    A listed row has one vote. The nearest has one for each copy if it is at most half as far as the
    next, since the query then counts as another copy.
    """
    weights = _is_listed(counts[neighbors], k, len(counts)).astype(np.float64)
    is_copy = 2 * distances[:, 0] <= distances[:, 1:2].min(axis=1, initial=np.inf)
    weights[is_copy, 0] = counts[neighbors[is_copy, 0]]
    votes = listing_graph(neighbors, len(counts))
    votes.data = weights.ravel()
    return votes
