"""Mixtures, DBSCAN and hierarchies on each problem of a batch."""

import math

import numpy as np

from coterie._common import (
    Doubles,
    Flags,
    Indices,
    Mixture,
    Progress,
    Seed,
)
from coterie._native import extension
from coterie.core._batch._problems import (
    Batch,
    for_each_length,
)
from coterie.core._data import (
    as_count,
    require_memory,
)
from coterie.core._hierarchy import SelectionRule, linkage_route
from coterie.core._kmeans import seeding_draws
from coterie.core._metric import Metric, Pairs
from coterie.core._mixture import covariance_shape, empty_mixture
from coterie.core._neighbors import suits_tree

# The `linkage_route` of csrc/batch/batch.h.
_ROUTES = ("search", "tree", "table", "python")
# A larger distance matrix is left to the estimator, which checks that it fits in memory.
_MOST_TABLE_ROWS = 4096


def solve_mixtures(
    batch: Batch,
    k: int,
    kind: str,
    n_init: int,
    max_iter: int,
    tol: float,
    reg_covar: float,
    random_state: Seed,
    n_threads: int,
    progress: Progress,
) -> tuple[Mixture, Doubles, Indices]:
    """Fill the batch's outputs, and return the stacked mixtures, lower bounds and iterations."""
    count, d = len(batch.widths), int(batch.widths[0])
    words = 2 * math.prod(covariance_shape(kind, k, d)) + k * (d + 1) + max_iter
    require_memory(8 * count * words, f"Holding {count:,} mixtures", "fit fewer groups at a time")
    models = empty_mixture(kind, np.broadcast_to(0.0, (count, k, d)))
    history, n_iter = np.zeros((count, max_iter)), np.zeros(count, np.int64)
    least = np.full(count, max(k, 2))
    _, uniforms = seeding_draws(k, random_state, n_starts=n_init)
    extension.mixture_batch(
        batch, least, models, tol, reg_covar, n_init, uniforms, history, n_iter, n_threads, progress
    )
    return models, history, n_iter


def solve_dbscans(
    batch: Batch,
    metric: Metric,
    eps: float,
    min_samples: int,
    algorithm: str,
    n_threads: int,
    progress: Progress,
) -> Flags:
    """Fill the batch's outputs, and return which rows are core."""
    use_tree = for_each_length(batch, metric, lambda pairs: suits_tree(pairs, algorithm))
    is_core, least = np.zeros(len(batch.labels), np.bool_), as_count(min_samples, "min_samples")
    extension.dbscan_batch(batch, metric.kind, eps, least, use_tree, is_core, n_threads, progress)
    return is_core


def solve_hierarchies(
    batch: Batch,
    metric: Metric,
    method: str,
    cut: int | float | SelectionRule,
    n_threads: int,
    progress: Progress,
    min_samples: int = 1,
    alpha: float = 1.0,
    algorithm: str = "auto",
) -> None:
    """Fill the batch's outputs. `cut` is a number of clusters, a height, or HDBSCAN's rule."""
    n_clusters = cut if isinstance(cut, int) else 0

    def route_of(pairs: Pairs) -> int:
        n, route = pairs.shape[0], linkage_route(pairs, method, algorithm)
        if n < max(2, min_samples, n_clusters) or (route == "table" and n > _MOST_TABLE_ROWS):
            route = "python"
        return _ROUTES.index(route)

    extension.hierarchy_batch(
        batch,
        metric.kind,
        for_each_length(batch, metric, route_of),
        method,
        min(min_samples, len(batch.labels)),
        alpha,
        min(n_clusters, len(batch.labels)),
        cut if isinstance(cut, float) else 0.0,
        cut if isinstance(cut, SelectionRule) else None,
        n_threads,
        progress,
    )
