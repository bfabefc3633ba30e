"""Distances within and between clusters."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import ClusterDistances, MetricLike, MetricParams, Progress, Table
from coterie.reference._distances import exact_table


def cluster_distances(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    extremes: bool = False,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> ClusterDistances:
    """Each row's mean distance to its own cluster and to the nearest other."""
    D = exact_table(X, None, metric, metric_params)
    member = np.asarray(labels)[:, None] == np.unique(np.asarray(labels))
    together = member @ member.T
    within = (D * together).sum(axis=1) / np.maximum(together.sum(axis=1) - 1, 1)
    means = np.where(member, np.inf, D @ member / member.sum(axis=0))
    return ClusterDistances(
        within,
        means.min(axis=1),
        np.where(together.all(), -1, means.argmin(axis=1)).astype(np.int32),
        np.where(together, D, 0).max(axis=1) if extremes else None,
        np.where(together, np.inf, D).min(axis=1) if extremes else None,
    )
