"""Leiden's communities of a weighted graph."""

import math
from numbers import Real

import numpy as np

from coterie._common import (
    Communities,
    Indices,
    Labels,
    Progress,
    Seed,
    Table,
    native_seed,
)
from coterie._native import extension
from coterie.core._data import Rows, as_rows, as_sparse, require_memory, thread_count
from coterie.core._graph._adjacency import Graph, as_graph


def leiden(
    graph: Table,
    resolution: float = 1.0,
    *,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Communities:
    """Find connected communities of high modularity, numbered by decreasing size.

    `graph` is a symmetric matrix of weights, dense or sparse.

    Examples
    --------
    >>> leiden([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]], random_state=0)
    Communities(labels=array([0, 0, 1, 1]), modularity=0.5)
    """
    n_threads = thread_count(n_jobs)
    edges = checked_graph(graph, n_threads)
    return communities_of(edges, resolution, random_state, n_threads, progress)


def checked_graph(graph: Table, n_threads: int) -> Graph:
    # Even an asymmetry from rounding lets nodes chase each other between communities.
    edges = _positive_edges(as_graph(graph, n_threads, exactly=True))
    assert edges.starts is not None
    assert edges.columns is not None
    is_plain = edges.values.min(initial=edges.magnitude) == edges.magnitude
    weights = None if is_plain else np.asarray(edges.values, np.float64)
    return Graph(edges.starts, edges.columns, weights)


def _positive_edges(graph: Rows) -> Rows:
    least = graph.values.min(initial=math.inf)
    if least < 0:
        row, column = graph.first_cell(graph.values < 0)
        raise ValueError(
            f"Negative values in data passed to X as a graph (first in row {row}, column "
            f"{column}); modularity needs weights of at least 0, so clip them or drop those edges"
        )
    if not graph.is_sparse:
        n_bytes = 32 * int(np.count_nonzero(graph.values))
        require_memory(n_bytes, "The list of the graph's edges", "set its weak edges to 0")
    elif least == 0:
        graph = as_rows(graph.matrix().multiply(graph.matrix() > 0), "X", 1)
    return as_sparse(graph)


def communities_of(
    graph: Graph, resolution: float, random_state: Seed, n_threads: int, progress: Progress
) -> Communities:
    """Run `leiden` on a graph that is known to be valid."""
    starts, neighbors, weights, counts = graph
    if not isinstance(resolution, Real) or not 0 <= resolution <= 1e100:
        raise ValueError(f"resolution must be a finite number of at least 0, not {resolution!r}")
    n = len(starts) - 1
    require_memory(
        24 * len(neighbors) + (100 + 12 * n_threads) * n, "Leiden's method", "use fewer edges"
    )
    firsts = np.empty(n, np.int32)
    modularity = extension.leiden(
        np.asarray(starts, np.int64),
        np.asarray(neighbors, np.int32),
        weights,
        resolution,
        native_seed(random_state),
        firsts,
        n_threads,
        progress,
    )
    return Communities(numbered_by_size(firsts, counts), modularity)


def numbered_by_size(labels: Indices | Labels, counts: Indices | None) -> Indices:
    """Number the labels from 0 by decreasing size. Equal sizes keep their order."""
    sizes = np.bincount(labels, counts)
    used, numbers = np.flatnonzero(sizes), np.empty(len(sizes), np.int64)
    numbers[used[np.argsort(-sizes[used], kind="stable")]] = np.arange(len(used))
    return numbers[labels]
