"""Soft membership in HDBSCAN's clusters, as McInnes and Healy's `hdbscan` package defines it.

A row's weight for a cluster is the product of two factors. One falls with its distance d to the
cluster's nearest exemplar. The other rises with h, the highest density at which the two are still
joined. With m the density at which the row's own last cluster ends, the product is

    exp(exp(-m / h)) / d              for a fitted row,
    exp(2 m / (m - h)) / sqrt(d)      for a new one.

The weights are scaled to add up to the row's highest h, over the density at which the cluster of
that h ends.

The product can favor a cluster whose exemplar happens to be near. So, unlike in that package, a
row's own cluster is raised to just above the others wherever it is not the largest already.
"""

from collections.abc import Callable, Iterator

import numpy as np

from coterie._common import Doubles, Indices
from coterie.core._data import require_memory, starts_of
from coterie.core._distances import exact_table
from coterie.core._hierarchy._condensed import CondensedTree, exemplar_rows
from coterie.core._metric import Pairs
from coterie.core._neighbors import find_nearest, tree_for

# A denominator is at least this share of its usual size.
_SMALL = 1e-8
# The logarithm of the least factor by which a row's own cluster exceeds the others. It is large
# enough to survive rounding to float32.
_LEAD = 1e-6
_CELLS_PER_BLOCK = 1 << 18
_LEAST_BLOCK_ROWS = 48
# With more exemplars than this, as among duplicates, a search is faster than measuring them all.
_MANY_EXEMPLARS = 200


def membership_table(
    tree: CondensedTree,
    pairs_with: Callable[[Indices], Pairs],
    joined: tuple[Indices, Doubles] | None,
    labels: Indices,
    n_threads: int,
) -> Doubles:
    """Return the membership of each row in each cluster.

    `pairs_with` pairs all the rows with the fitted rows at the given indices.

    `joined` has the fitted row that each new row joins, and their mutual reachability. Without it,
    the rows are the fitted ones. `labels` are those of the rows.
    """
    # Duplicates have an infinite density, which counts as the highest finite one.
    levels = np.r_[tree.densities, tree.births]
    highest = levels[np.isfinite(levels)].max() or 1.0
    deaths = np.clip(tree.deaths, _SMALL * highest, highest)
    homes, densities = tree.last_clusters, np.minimum(tree.densities, highest)
    if joined is not None:
        homes = homes[joined[0]]
        densities = np.minimum(densities[joined[0]], 1 / np.maximum(joined[1], 1 / highest))
    n, k = len(homes), len(tree.chosen)
    require_memory(
        8 * k * (n + len(deaths)), f"The memberships in {k:,} clusters", "pass X in batches"
    )
    table = np.empty((n, k))
    if k == 0:
        return table
    _measure_exemplars(exemplar_rows(tree), pairs_with, table, n_threads)
    partings, step = np.column_stack([*_partings(tree)]), max(1, _CELLS_PER_BLOCK // k)
    for block in (slice(first, first + step) for first in range(0, n, step)):
        heights = np.minimum(partings[homes[block]], densities[block, None])
        own_end = deaths[homes[block], None]
        logs = -np.log(np.clip(table[block], 1e-300, 1e300))
        if joined is None:
            logs += np.exp(-own_end / np.maximum(heights, _SMALL * own_end))
        else:
            logs = logs / 2 + 2 * own_end / np.maximum(own_end - heights, _SMALL * own_end)
        logs -= logs.max(axis=1, keepdims=True)
        is_own = labels[block, None] == np.arange(k)
        best_other = logs.max(axis=1, keepdims=True, where=~is_own, initial=-np.inf)
        shares = np.exp(np.where(is_own, np.maximum(logs, best_other + _LEAD), logs))
        # Noise is equally near all clusters below it, and the first of them to end counts.
        is_nearest = heights == heights.max(axis=1, keepdims=True)
        ends = np.where(is_nearest, deaths[tree.chosen], np.inf).min(axis=1)
        ends = np.maximum(ends, densities[block])
        table[block] = shares * (heights.max(axis=1) / ends / shares.sum(axis=1))[:, None]
    return table


def _measure_exemplars(
    exemplars: list[Indices], pairs_with: Callable[[Indices], Pairs], out: Doubles, n_threads: int
) -> None:
    """Write each row's least distance to each cluster's exemplars to `out`."""
    counts = np.array([*map(len, exemplars)])
    for label in np.flatnonzero(counts > _MANY_EXEMPLARS):
        pairs = pairs_with(exemplars[label])
        tree = tree_for(pairs, "auto", n_threads)
        out[:, label] = find_nearest(pairs, tree, 1, n_threads, allow_fewer=True)[1][:, 0]
    # A search for each of the others would read all the rows again and again.
    if not len(small := np.flatnonzero(counts <= _MANY_EXEMPLARS)):
        return
    pairs = pairs_with(np.concatenate([exemplars[label] for label in small]))
    step = max(_LEAST_BLOCK_ROWS, 16 * _CELLS_PER_BLOCK // pairs.shape[1])
    for first in range(0, len(out), step):
        block = pairs._replace(
            rows=pairs.rows.subset(np.arange(first, min(first + step, len(out))))
        )
        out[first : first + step, small] = np.minimum.reduceat(
            exact_table(block, n_threads), starts_of(counts[small])[:-1], 1
        )


def _partings(tree: CondensedTree) -> Iterator[Doubles]:
    """Yield, for each chosen cluster, the density at which each cluster separates from it.

    That is infinite for its ancestors and its descendants.
    """
    preorder, ends = tree.depth_first()
    births = tree.births[np.argsort(preorder)]
    for start, end in zip(preorder[tree.chosen], ends[tree.chosen], strict=True):
        # Between two clusters in depth-first order, the earliest birth is that at which they
        # separate.
        before = np.minimum.accumulate(births[start:0:-1])[::-1]
        after = np.minimum.accumulate(births[end:])
        partings = np.r_[before, np.full(end - start, np.inf), after][preorder]
        partings[(preorder < start) & (ends > start)] = np.inf
        yield partings
