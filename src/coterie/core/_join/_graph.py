"""The graph of an approximate join."""

import numpy as np

from coterie._common import Indices, Progress, RadiusNeighbors
from coterie._native import extension
from coterie.core._join._join import Join
from coterie.core._join._lists import NearPairs, Scope, capacity_for, concatenated
from coterie.core._metric import Pairs

# A graph is the result, or saves a quadratic search, so its list may be this many times as long.
_LONGER = 32


def approximate_graph(
    pairs: Pairs, rows: Indices, join: Join, progress: Progress = None, *, with_self: bool = False
) -> RadiusNeighbors | None:
    """Return the symmetric graph of the near pairs of some rows of one set.

    Return None if the exact search is as fast, or if memory cannot hold the pairs.
    """
    scope, n = Scope(pairs, rows, rows), pairs.shape[0]
    if not (pairs.same and join.may_approximate(scope)):
        return None
    if (found := join.all_at_once(scope, progress, capacity_for(scope, _LONGER))) is None:
        return None
    size = 2 * len(found.rows) + n * with_self
    if with_self:
        selves = np.arange(n, dtype=np.int32)
        found = concatenated([found, NearPairs(selves, selves, np.zeros(n))])
    graph = RadiusNeighbors(np.empty(n + 1, np.int64), np.empty(size, np.int32), np.empty(size))
    extension.pairs_as_graph(found, graph, join.n_threads)
    return graph
