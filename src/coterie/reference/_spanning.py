"""Genie and Lumbermark, on a spanning tree from the whole table of distances."""

import numpy as np

from coterie._common import Doubles, Indices, MetricLike, MetricParams, Progress, Table
from coterie.reference._distances import dense, exact_table

Edges = list[tuple[int, int]]


def _numbered(values: Table) -> tuple[Indices, Indices]:
    """Return each distinct value's first row, and the values numbered by first appearance."""
    _, firsts, inverse = np.unique(values, axis=0, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[inverse.ravel()]


def _distinct_table(X: Table, metric: MetricLike, params: MetricParams) -> tuple[Doubles, Indices]:
    firsts, inverse = _numbered(dense(X))
    return exact_table(X, None, metric, params)[np.ix_(firsts, firsts)], inverse


def _parts(n: int, edges: Edges) -> Indices:
    parts = np.arange(n)
    for a, b in edges:
        parts[parts == parts[a]] = parts[b]
    return parts


def _spanning_tree(table: Doubles, n_neighbors: int) -> Edges:
    """Run Kruskal's method on mutual reachability.

    Ties go by the index of the endpoint with the greater core distance, and then by distance.
    """
    n = len(table)
    others = np.sort(table + np.diag(np.full(n, np.inf)), axis=1)
    cores = others[:, min(n_neighbors, n - 1) - 1] if n_neighbors else np.zeros(n)
    starts, ends = np.nonzero(cores[:, None] >= cores)
    distances = table[starts, ends]
    parts, edges = np.arange(n), []
    for at in np.lexsort((distances, starts, np.maximum(distances, cores[starts]))):
        if parts[a := starts[at]] != parts[b := ends[at]]:
            parts[parts == parts[a]] = parts[b]
            edges.append((a, b))
    return edges


def genie(
    X: Table,
    n_clusters: int,
    *,
    gini_threshold: float = 0.3,
    n_neighbors: int = 0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Indices:
    """Run single linkage, except that a smallest cluster must merge while sizes are uneven."""
    table, inverse = _distinct_table(X, metric, metric_params)
    edges, parts = _spanning_tree(table, n_neighbors), np.arange(len(table))
    while len(edges) >= n_clusters:
        size_of = np.bincount(parts[inverse])
        sizes = size_of[size_of > 0]
        gini = np.abs(sizes[:, None] - sizes).sum() / 2 / ((len(sizes) - 1) * sizes.sum())
        a, b = next(
            edge
            for edge in edges
            if gini <= gini_threshold or sizes.min() in size_of[parts[list(edge)]]
        )
        edges.remove((a, b))
        parts[parts == parts[a]] = parts[b]
    return _numbered(parts[inverse])[1]


def lumbermark(
    X: Table,
    n_clusters: int,
    *,
    min_cluster_size: int = 10,
    min_cluster_factor: float = 0.25,
    n_neighbors: int = 5,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Indices:
    """Cut the longest edge that leaves enough rows on both sides, until there are enough parts."""
    table, inverse = _distinct_table(X, metric, metric_params)
    n, k = len(table), min(n_clusters, len(table))
    edges, counts = _spanning_tree(table, n_neighbors), np.bincount(inverse)
    if n_neighbors and edges:
        counts -= np.bincount(np.ravel(edges)) == 1
    limit = max(min_cluster_size, int(min_cluster_factor * counts.sum() / k))
    while n - len(edges) < k:
        for edge in edges[::-1]:
            parts = _parts(n, rest := [other for other in edges if other != edge])
            if n - len(edges) < k and np.bincount(parts, counts)[parts[list(edge)]].min() >= limit:
                edges = rest
        limit //= 2
    return _numbered(_parts(n, edges)[inverse])[1]
