"""The distances from some of a table's rows, and a spread choice of rows by them."""

import math

import numpy as np

from coterie._common import Doubles, Flags, Indices, Seed, as_generator
from coterie._native import extension
from coterie.core._metric import Pairs

SAME_COST = 2.0**-40  # As in csrc/medoids/state.h.


def exact_table(pairs: Pairs, n_threads: int) -> Doubles:
    """The float64 distances by which decisions are made."""
    table = np.empty(pairs.shape)
    extension.distance_matrix(pairs, table, True, n_threads, None)
    return table


def distances_from(pairs: Pairs, indices: Indices, n_threads: int) -> Doubles:
    """These rows of the table of one set against itself."""
    if pairs.metric.kind == "precomputed":
        return pairs.rows.values[indices].astype(np.float64, copy=False)
    table = exact_table(Pairs(pairs.metric, pairs.rows.subset(indices), pairs.columns), n_threads)
    table[np.arange(len(indices)), indices] = 0
    return table


def spread_rows(
    pairs: Pairs,
    count: int,
    random_state: Seed,
    n_threads: int,
    barred: Flags | None = None,
    weights: Doubles | None = None,
) -> Indices:
    """Greedy k-means++ with plain distances in place of squared ones. The rows are distinct."""
    n, rng = pairs.shape[0], as_generator(random_state)
    closest, free, chosen = np.full(n, np.inf), np.ones(n, bool), list[int]()
    pull = 1 if weights is None else weights
    if barred is not None:
        free &= ~barred
    while len(chosen) < count:
        # A precomputed table may not have been checked yet.
        cumulative = np.cumsum(pull * (np.where(free, np.abs(closest), 0) if chosen else free))
        if 0 < cumulative[-1] < np.inf:
            targets = rng.random(2 + int(math.log(count)) if chosen else 1) * cumulative[-1]
            trials = np.searchsorted(cumulative, targets, "right")
            outcomes = np.minimum(distances_from(pairs, trials, n_threads), closest)
            totals = (outcomes if weights is None else outcomes * weights).sum(axis=1)
            best = np.argmax(totals <= totals.min() + abs(totals.min()) * SAME_COST)
            chosen.append(int(trials[best]))
            closest, free[chosen[-1]] = outcomes[best], False
        else:  # Every row lies on a chosen one.
            chosen += np.flatnonzero(free)[: count - len(chosen)].tolist()
    return np.array(chosen)
