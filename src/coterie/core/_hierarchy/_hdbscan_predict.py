"""Labels for new rows from fitted HDBSCAN clusters, and the medoids of those clusters."""

import numpy as np

from coterie._common import DensityClusters, Doubles, Indices, MetricLike, MetricParams, Table
from coterie.core._data import thread_count
from coterie.core._density import NOISE
from coterie.core._distances import exact_table
from coterie.core._hierarchy._reachability import check_alpha, weighted_cores
from coterie.core._metric import Pairs
from coterie.core._neighbors import find_nearest, query_pairs, tree_for

# The number of distances held at a time while finding a medoid.
_DISTANCES_PER_BLOCK = 1 << 20
# The fit may have rounded the same distance another way.
_SAME_DISTANCE = 1 + 1e-9


def hdbscan_predict(
    X: Table,
    queries: Table,
    clusters: DensityClusters,
    min_samples: int,
    *,
    alpha: float = 1.0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
) -> Indices:
    """Label new rows, given the `clusters` that `hdbscan` found in `X`.

    Of its `min_samples` nearest rows, a query joins the one that is nearest by mutual
    reachability. It is noise if that is farther than where that row's cluster appears.

    Examples
    --------
    >>> from coterie.core import hdbscan
    >>> X = [[0], [1], [2], [30], [31], [32], [99]]
    >>> hdbscan_predict(X, [[3], [70]], hdbscan(X, 3), 3)
    array([ 0, -1])
    """
    n_threads = thread_count(n_jobs)
    pairs = query_pairs(X, queries, metric, metric_params, n_threads)
    fit = DensityClusters._make(map(np.asarray, clusters))
    if any(part.shape != pairs.shape[1:] for part in fit[:4]):
        raise ValueError("clusters has another number of rows than X; pass the rows of its fit")
    check_alpha(alpha)
    reached = reach_fitted_rows(pairs, fit.core_distances, None, min_samples, alpha, n_threads)
    return joined_labels(fit, *reached)


def reach_fitted_rows(
    pairs: Pairs,
    cores: Doubles,
    weights: Doubles | None,
    min_samples: int,
    alpha: float,
    n_threads: int,
) -> tuple[Indices, Doubles]:
    """Return the fitted row that each new row joins, and their mutual reachability."""
    tree, n = tree_for(pairs, "auto", n_threads), pairs.shape[0]
    k = min_samples if weights is None else min(min_samples, len(weights))
    neighbors, distances = find_nearest(pairs, tree, k, n_threads, allow_fewer=True)
    own_core = distances[:, -1:]
    if weights is not None:
        own_core = weighted_cores(pairs, weights, None, min_samples, np.arange(n), n_threads)[1][
            :, None
        ]
        distances = np.where(distances <= own_core, distances, np.inf)
    reach = np.maximum(np.maximum(distances / alpha, own_core), cores[neighbors])
    least = reach.min(axis=1)
    ranks = (reach <= least[:, None] * _SAME_DISTANCE).argmax(axis=1)
    return neighbors[np.arange(n), ranks], least


def joined_labels(fit: DensityClusters, joined: Indices, least: Doubles) -> Indices:
    """Return the labels of new rows, from the result of `reach_fitted_rows`."""
    inside = (least <= fit.births[joined] * _SAME_DISTANCE) & (joined >= 0)
    return np.where(inside, fit.labels[joined], NOISE)


def weighted_medoid(pairs: Pairs, members: Indices, weights: Doubles, n_threads: int) -> int:
    """Return the member with the least weighted sum of distances to all members."""
    everyone, step = pairs.rows.subset(members), max(1, _DISTANCES_PER_BLOCK // len(members))
    totals = []
    for first in range(0, len(members), step):
        block = Pairs(pairs.metric, pairs.rows.subset(members[first : first + step]), everyone)
        totals.append(np.einsum("ij,j->i", exact_table(block, n_threads), weights))
    return int(members[np.concatenate(totals).argmin()])
