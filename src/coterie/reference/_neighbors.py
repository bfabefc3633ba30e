"""Neighbors by sorting the whole table of distances."""

import numpy as np

from coterie._common import (
    Buffers,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    RadiusNeighbors,
    Table,
)
from coterie.reference._distances import dense, exact_table, written


def reachable_table(
    X: Table, queries: Table | None, metric: MetricLike, params: MetricParams
) -> Doubles:
    """Return distances from the queries to `X`; NaN where a precomputed graph has no entry."""
    if metric == "precomputed" and hasattr(given := X if queries is None else queries, "tocoo"):
        table, entries = np.full(given.shape, np.nan), given.tocoo()
        table[entries.row, entries.col] = entries.data
        return table
    if queries is None:
        return exact_table(X, None, metric, params)
    if not params and metric in ("seuclidean", "mahalanobis"):
        covariance = np.atleast_2d(np.cov(dense(X).T))
        params = {"V": covariance.diagonal() if metric == "seuclidean" else covariance}
    return exact_table(queries, X, metric, params)


def _sorted_table(
    X: Table, queries: Table | None, metric: MetricLike, params: MetricParams
) -> tuple[Indices, Doubles]:
    table = reachable_table(X, queries, metric, params)
    if queries is None:
        np.fill_diagonal(table, np.nan)
    order = np.argsort(table, axis=1, kind="stable")
    return order, np.take_along_axis(table, order, axis=1)


def knn(
    X: Table,
    queries: Table | None,
    n_neighbors: int,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles]:
    """Return the rows of `X` nearest to each query, and their distances."""
    order, distances = _sorted_table(X, queries, metric, metric_params)
    return written(out, order[:, :n_neighbors], distances[:, :n_neighbors])


def radius_neighbors(
    X: Table,
    queries: Table | None,
    radius: float,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: Progress = None,
) -> RadiusNeighbors:
    """Return the rows of `X` at most `radius` from each query."""
    order, distances = _sorted_table(X, queries, metric, metric_params)
    near = distances <= radius
    return RadiusNeighbors(
        np.r_[0, near.sum(axis=1).cumsum()], order[near].astype(np.int32), distances[near]
    )
