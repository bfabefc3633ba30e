"""OPTICS, and the two ways to read clusters from its order."""

import math
from numbers import Real

import numpy as np

from coterie._common import (
    Indices,
    MetricLike,
    MetricParams,
    OpticsResult,
    Progress,
    Table,
    part_of,
)
from coterie._native import extension
from coterie.core._data import as_count, require_memory, thread_count
from coterie.core._density._dbscan import NOISE
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import core_distances, tree_for


def optics(
    X: Table,
    min_samples: int,
    max_eps: float = math.inf,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
) -> OpticsResult:
    """Order the rows by least reachability. Ties go to the lowest row.

    >>> optics([[0], [7], [1], [9]], 2).ordering
    array([0, 2, 1, 3])
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    pairs = make_pairs(rows, None, metric, metric_params, n_threads)
    return run_optics(pairs, min_samples, max_eps, algorithm, n_threads)


def run_optics(
    pairs: Pairs,
    min_samples: int,
    max_eps: float,
    algorithm: str,
    n_threads: int,
    progress: Progress = None,
) -> OpticsResult:
    n = pairs.shape[0]
    if not isinstance(max_eps, Real) or not max_eps >= 0:
        raise ValueError(f"max_eps must be a distance of at least 0, not {max_eps!r}")
    if as_count(min_samples, "min_samples") > n:
        raise ValueError(
            f"min_samples must be no greater than the number of samples ({n}). Got {min_samples}"
        )
    tree = tree_for(pairs, algorithm, n_threads)
    cores = core_distances(pairs, tree, min_samples, n_threads, part_of(progress, 0, 0.2))
    cores[cores > max_eps] = np.inf
    found = OpticsResult(np.empty(n, np.int64), cores, np.empty(n), np.empty(n, np.int64))
    # The walk on a tree needs each distance to follow from the tree's own sum.
    walks_tree = pairs.has_geometry and pairs.metric.kind != "cosine"
    extension.optics(
        pairs, tree if walks_tree else None, max_eps, found, n_threads, part_of(progress, 0.2, 1)
    )
    return found


def cut_reachability(found: OpticsResult, eps: float) -> Indices:
    """Return DBSCAN's labels at `eps`, but a border row ordered before its core is noise."""
    is_reached = (found.reachability <= eps) & (found.predecessors >= 0)
    opens = ~is_reached & (found.core_distances <= eps) & np.isfinite(found.core_distances)
    labels = np.empty(len(opens), np.int64)
    labels[found.ordering] = opens[found.ordering].cumsum() - 1
    return np.where(is_reached | opens, labels, NOISE)


def valleys(
    found: OpticsResult, xi: float, min_samples: int, min_size: int, *, correct_ends: bool
) -> tuple[Indices, Indices]:
    """Return each row's innermost cluster, and each cluster's first and last ordering index."""
    order = found.ordering
    ranks = np.append(np.argsort(order), -1)
    plot = (
        np.append(found.reachability[order], np.inf),
        ranks[found.predecessors[order]] if correct_ends else None,
    )
    labels = np.full(len(order), NOISE, np.int64)
    count = extension.find_valleys(*plot, xi, min_samples, min_size, labels, None)
    require_memory(16 * count, f"A hierarchy of {count:,} clusters", "raise xi")
    clusters = np.empty((count, 2), np.int64)
    extension.find_valleys(*plot, xi, min_samples, min_size, labels, clusters)
    return labels[ranks[:-1]], clusters
