"""Lloyd's loop and its refill of empty clusters, for every method whose steps Python drives.

The rules are those that csrc/kmeans/lloyd.c follows, and are called from there. That file has
its own loop, so that a fit keeps its bounds between iterations and never takes the GIL.
"""

from collections.abc import Callable

import numpy as np

from coterie._common import Doubles, Floats, Indices, Labels, Progress
from coterie._native import extension
from coterie.core._data import Rows


def descend(
    centers: Doubles,
    step: Callable[[Doubles], tuple[Doubles, int]],
    max_iter: int,
    limit: float,
    progress: Progress,
) -> tuple[Doubles, int]:
    """Return the last centers, and the number of steps that led to them.

    `step` returns the next centers and the number of clusters that it refilled. `limit` is the
    total squared shift at which the centers count as settled.
    """
    for n_iter in range(1, max_iter + 1):
        previous = centers
        centers, n_refilled = step(previous)
        if extension.has_settled(n_refilled, np.square(centers - previous).sum(), limit):
            break
        if progress:
            progress(n_iter / max_iter)
    return centers, n_iter


def cluster_sizes(labels: Labels, weights: Doubles | None, k: int) -> Indices:
    """Count the rows of positive weight in each cluster."""
    return np.bincount(labels if weights is None else labels[weights > 0], minlength=k)


def costliest_rows(
    labels: Labels,
    costs: Doubles,
    weights: Doubles | None,
    k: int,
    rows: Rows | None,
    centers: Floats | None,
) -> tuple[Labels, Doubles]:
    """Return at most k rows that empty clusters may take, costliest first, and their costs.

    Give `rows` and `centers` if the costs are squared distances between them.
    """
    offered, own_costs = np.empty(k, np.int32), np.empty(k)
    count = extension.costliest_rows(labels, costs, weights, rows, centers, offered, own_costs)
    return offered[:count], own_costs[:count]


def refill_targets(donors: Labels, sizes: Indices) -> Labels:
    """Return the empty cluster that takes each offered row, or -1, given the rows' clusters."""
    targets = np.empty(len(donors), np.int32)
    extension.refill_targets(donors, sizes.astype(np.int64), targets)
    return targets


def refill(
    labels: Labels,
    costs: Doubles,
    weights: Doubles | None,
    sizes: Indices,
    rows: Rows | None = None,
    centers: Floats | None = None,
) -> Labels:
    """Move rows into the empty clusters by changing `labels`, and return those rows."""
    offered, _ = costliest_rows(labels, costs, weights, len(sizes), rows, centers)
    targets = refill_targets(labels[offered], sizes)
    taken = offered[targets >= 0]
    labels[taken] = targets[targets >= 0]
    return taken
