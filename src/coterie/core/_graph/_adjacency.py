"""Graphs as square matrices: from lists of neighbours, or checked as a user gives them."""

import warnings
from typing import Any

import numpy as np

from coterie._common import Indices, Table
from coterie.core._data import Rows, as_rows, check_range, is_symmetric, require_memory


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


def as_graph(affinities: Table, n_threads: int) -> Rows:
    """Check a square matrix of weights. As in scikit-learn, an asymmetric one is symmetrized."""
    graph = as_rows(affinities, "X", n_threads)
    if graph.shape[0] != graph.shape[1]:
        raise ValueError(
            f"A precomputed affinity matrix must be 2-dimensional and square, and X has the shape "
            f"{graph.shape}; pass the weights between the rows, or let another affinity find them"
        )
    check_range(graph.magnitude)
    if is_symmetric(graph, n_threads, any_scale=True):
        return graph
    if not is_symmetric(graph, n_threads):
        warnings.warn(
            "Array is not symmetric, and will be converted to symmetric by average with its "
            "transpose. Pass (X + X.T) / 2 or X.maximum(X.T) to choose",
            stacklevel=4,
        )
    return symmetrized(graph, n_threads)


def symmetrized(graph: Rows, n_threads: int) -> Rows:
    require_memory(16 * graph.values.size, "A symmetric copy of the graph", "pass a symmetric one")
    return as_rows((graph.matrix() + graph.matrix().T) / 2, "X", n_threads)
