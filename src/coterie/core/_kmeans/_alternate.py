"""The assign-and-update loop of the methods that have no bounds to keep between iterations."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from coterie._common import Doubles, Floats, KMeansResult, Labels, Progress
from coterie.core._data import Rows
from coterie.core._kmeans._driver import cluster_sizes, descend, refill
from coterie.core._kmeans._means import mean_variance, weighted_total

# A function from centers to each row's label and, if the flag is set, its cost.
Assign: TypeAlias = Callable[[Doubles, bool], tuple[Labels, Doubles | None]]
# A function from labels and the current centers to the next centers.
Update: TypeAlias = Callable[[Labels, Doubles], Doubles]


def alternate(
    rows: Rows,
    start: Rows,
    weights: Doubles | None,
    assign: Assign,
    update: Update,
    max_iter: int,
    tol: float,
    n_threads: int,
    progress: Progress,
    mapped: Callable[[Doubles], tuple[Rows, Floats]] | None = None,
) -> KMeansResult:
    """Run Lloyd's iteration on rows in memory.

    The labels are those of the centers after rounding to the rows' dtype.

    If the costs are squared distances in another space, `mapped` gives the rows and centers there.
    """
    last_refill = math.inf

    def step(centers: Doubles) -> tuple[Doubles, int]:
        nonlocal last_refill
        labels, costs = assign(centers, False)
        sizes, n_refilled = cluster_sizes(labels, weights, len(centers)), 0
        if not sizes.all():
            costs = assign(centers, True)[1] if costs is None else costs
            assert costs is not None
            # A divergence can round to above 0 between equal rows. Refilling would then make no
            # progress.
            if (cost := weighted_total(costs, weights)) < last_refill or last_refill == math.inf:
                taken = refill(labels, costs, weights, sizes, *(mapped(centers) if mapped else ()))
                n_refilled, last_refill = len(taken), cost
        return update(labels, centers), n_refilled

    limit = tol * mean_variance(rows, weights, n_threads) if tol else 0.0
    centers, n_iter = descend(start.values.astype(np.float64), step, max_iter, limit, progress)
    published = centers.astype(rows.dtype)
    labels, costs = assign(published.astype(np.float64), True)
    assert costs is not None
    n_occupied = int(np.count_nonzero(cluster_sizes(labels, weights, len(centers))))
    return KMeansResult(published, labels, weighted_total(costs, weights), n_iter, n_occupied)
