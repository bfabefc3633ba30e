"""Graphs as square matrices: from lists of neighbors, or checked as a user gives them."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, Labels, Table
from coterie._native import extension
from coterie.core._data import Rows, as_rows, check_range, is_symmetric, require_memory


class Graph(NamedTuple):
    """The arrays of a valid, symmetric CSR matrix with positive weights."""

    starts: Indices
    neighbors: Labels
    weights: Doubles | None = None  # None if all edges are equal.
    counts: Indices | None = None  # The rows that each node stands for, or None if each is one.

    @property
    def n_nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def n_rows(self) -> int:
        return self.n_nodes if self.counts is None else int(self.counts.sum())

    def labels_at_ends(self, labels: Indices) -> tuple[Labels, Labels]:
        """Return the label at the start of each edge, and at its end."""
        narrow = labels.astype(np.int32)
        return narrow.repeat(np.diff(self.starts)), narrow[self.neighbors]

    def within(self, labels: Indices) -> "Graph":
        """Turn each edge between two labels into loops, which keeps the degrees."""
        own, others = self.labels_at_ends(labels)
        nodes = np.arange(self.n_nodes, dtype=np.int32).repeat(np.diff(self.starts))
        return self._replace(neighbors=np.where(own == others, self.neighbors, nodes))


def listing_graph(neighbors: Indices, n_columns: int, dtype: type = np.float64) -> Any:
    """Return a CSR array with a 1 where the row lists the column."""
    from scipy.sparse import csr_array

    n, k = neighbors.shape
    index_type = np.int32 if 2 * neighbors.size < 2**31 else np.int64
    starts = k * np.arange(n + 1, dtype=index_type)
    return csr_array(
        (np.ones(neighbors.size, dtype), neighbors.astype(index_type).ravel(), starts),
        (n, n_columns),
    )


def join_directions(directed: Any, n_threads: int, mix_ratio: float | None = None) -> Graph:
    """Make a square CSR array symmetric, with sorted lists. A boolean one gives equal weights.

    An edge gets the larger of its two weights p and q, or with a `mix_ratio` r the weight
    r (p + q - p q) + (1 - r) p q.
    """
    count, is_plain = directed.nnz, directed.dtype == bool
    require_memory((20 if is_plain else 56) * count, "The graph", "use fewer neighbors")
    starts, neighbors = np.empty(len(directed.indptr), np.int64), np.empty(2 * count, np.int32)
    weights = None if is_plain else np.empty(2 * count)
    extension.join_directions(
        np.asarray(directed.indptr, np.int64),
        np.asarray(directed.indices, np.int32),
        None if is_plain else np.asarray(directed.data, np.float64),
        -1 if mix_ratio is None else mix_ratio,
        (starts, neighbors, weights),
        n_threads,
    )
    used = slice(starts[-1])
    return Graph(starts, neighbors[used], None if weights is None else weights[used])


def as_graph(affinities: Table, n_threads: int, *, exactly: bool = False) -> Rows:
    """Check a square matrix of weights. As in scikit-learn, an asymmetric one is symmetrized.

    With `exactly`, so is one that differs from its transpose only by rounding.
    """
    graph = as_rows(affinities, "X", n_threads)
    if graph.shape[0] != graph.shape[1]:
        raise ValueError(
            f"A precomputed affinity matrix must be 2-dimensional and square, and X has the shape "
            f"{graph.shape}; pass the weights between the rows, or let another affinity find them"
        )
    check_range(graph.magnitude)
    is_ready = (
        _equals_transpose(graph, n_threads)
        if exactly
        else is_symmetric(graph, n_threads, any_scale=True)
    )
    if is_ready:
        return graph
    if not is_symmetric(graph, n_threads):
        warnings.warn(
            "Array is not symmetric, and will be converted to symmetric by average with its "
            "transpose. Pass (X + X.T) / 2 or X.maximum(X.T) to choose",
            stacklevel=4,
        )
    return symmetrized(graph, n_threads)


def _equals_transpose(graph: Rows, n_threads: int) -> bool:
    if graph.is_sparse:
        return extension.mirrors_itself(graph, n_threads)
    return np.array_equal(graph.values, graph.values.T)


def symmetrized(graph: Rows, n_threads: int) -> Rows:
    require_memory(16 * graph.values.size, "A symmetric copy of the graph", "pass a symmetric one")
    return as_rows((graph.matrix() + graph.matrix().T) / 2, "X", n_threads)
