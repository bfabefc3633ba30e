"""Distances from some rows of a table, and k-means++ seeding by those distances."""

import numpy as np

from coterie._common import Doubles, Flags, Indices, Seed
from coterie._native import extension
from coterie.core._distances import exact_table
from coterie.core._kmeans import seeding_draws
from coterie.core._metric import Pairs

SAME_COST = 2.0**-40  # As in csrc/medoids/state.h.


def distances_from(pairs: Pairs, indices: Indices, n_threads: int) -> Doubles:
    """Return the distances from the rows at `indices` to all rows of the same set."""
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
    """Choose distinct rows by greedy k-means++, with plain distances in place of squared ones."""
    n_trials, uniforms = seeding_draws(count, random_state)
    chosen = np.empty(count, np.int32)
    n_chosen = extension.spread_rows(pairs, barred, weights, n_trials, uniforms, chosen, n_threads)
    if n_chosen < count:  # Every other row lies on a chosen one.
        free = np.ones(pairs.shape[0], bool) if barred is None else ~barred
        free[chosen[:n_chosen]] = False
        chosen[n_chosen:] = np.flatnonzero(free)[: count - n_chosen]
    return chosen.astype(np.intp)
