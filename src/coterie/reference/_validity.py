"""Distances within and between clusters."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    ClusterDistances,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)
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
    """Return each row's mean distance to its own cluster and to the nearest other."""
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


def _spanning_edges(reach: Doubles) -> Indices:
    """Run Prim's method. Ties go to the lowest new row, and then to the lowest row in the tree."""
    inside, edges = np.arange(len(reach)) == 0, []
    while not inside.all():
        crossing = np.where(~inside[:, None] & inside, reach, np.inf)
        edges.append(divmod(int(crossing.argmin()), len(reach)))
        inside[edges[-1][0]] = True
    return np.array(edges)


def density_distances(
    X: Table,
    labels: ArrayLike,
    *,
    dimension: float | None = None,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles, Doubles]:
    """Return each cluster's size, longest internal edge, and least reachability to another."""
    D, given = exact_table(X, None, metric, metric_params), np.asarray(labels)
    power = np.shape(X)[1] if dimension is None else dimension
    clusters = [np.flatnonzero(given == label) for label in np.unique(given[given >= 0])]
    clusters = [rows for rows in clusters if len(rows) > 1]
    cores, sparseness, internal = np.zeros(len(D)), [], []
    for rows in clusters:
        for row in rows:
            if len(apart := D[row, rows][D[row, rows] > 0]):
                mean = ((apart.min() / apart) ** power).sum() / (len(rows) - 1)
                cores[row] = apart.min() * mean ** (-1 / power)
    reach = np.maximum(D, np.maximum(cores, cores[:, None]))
    for rows in clusters:
        edges = rows[_spanning_edges(reach[np.ix_(rows, rows)])]
        inner = np.flatnonzero(np.bincount(edges.ravel()) > 1)
        between = edges[np.isin(edges, inner).all(axis=1)]
        sparseness.append(reach[*(between if len(between) else edges).T].max())
        internal.append(inner if len(inner) else rows[:1])
    everyone = np.concatenate(internal)
    separations = [reach[np.ix_(own, np.setdiff1d(everyone, own))].min() for own in internal]
    return np.array([*map(len, clusters)]), np.array(sparseness), np.array(separations)
