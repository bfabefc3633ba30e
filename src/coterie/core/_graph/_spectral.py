"""The spectral embedding: the leading eigenvectors of D^-1/2 A D^-1/2, divided by sqrt(D).

A is the graph without its diagonal, and D holds the sums of its rows.
"""

import warnings
from typing import Any

import numpy as np

from coterie._common import Doubles, Indices, Progress, Seed, Table
from coterie.core._data import Rows, as_count, check_tol, require_memory, thread_count
from coterie.core._graph._adjacency import as_graph
from coterie.core._graph._eigenvectors import Operator, leading_eigenvectors
from coterie.core._linalg import product

# Rows of a dense graph that are handled at a time.
_BAND_ROWS = 256


def spectral_embedding(
    graph: Table,
    n_components: int,
    *,
    tol: float = 0.0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Return a column for each of the normalized Laplacian's lowest eigenvalues, including 0.

    `graph` is a symmetric matrix of weights, dense or sparse. `tol` bounds the eigenvectors'
    residuals; at 0 it follows the gaps of the spectrum.

    Examples
    --------
    >>> spectral_embedding([[0, 2, 0], [2, 0, 1], [0, 1, 0]], 2).round(3) + 0
    array([[ 0.408, -0.408],
           [ 0.408,  0.   ],
           [ 0.408,  0.816]])
    """
    n_threads = thread_count(n_jobs)
    checked = as_graph(graph, n_threads)
    return embed_graph(checked, n_components, tol, random_state, n_threads, progress)


def embed_graph(
    graph: Rows,
    n_components: int,
    tol: float,
    rng: Seed,
    n_threads: int,
    progress: Progress,
    *,
    keep_loops: bool = False,
) -> Doubles:
    """Embed a checked graph. With `keep_loops`, the diagonal of a sparse graph is part of A."""
    n, count = graph.shape[0], as_count(n_components, "n_components")
    check_tol(tol)
    if count > n:
        raise ValueError(f"n_samples={n} should be >= n_components={count}; ask for fewer")
    require_memory(64 * n * (2 * count + 16), "The eigenvectors", "ask for fewer clusters")
    operator, degrees = _normalized(graph, keep_loops, n_threads)
    pieces = _pieces(operator.rows)
    if pieces.max() > 0:
        warnings.warn(
            "Graph is not fully connected, spectral embedding may not work as expected. Each of "
            f"its {pieces.max() + 1:,} pieces stays whole unless there are more clusters than "
            "pieces; more neighbors, or a smaller gamma, would join them",
            stacklevel=4,
        )
    # Each component with an edge has the eigenvalue 1. The heaviest are taken if there are too
    # many.
    volumes = np.bincount(pieces, degrees)
    heaviest = np.argsort(-volumes, kind="stable")[: min(count, np.count_nonzero(volumes))]
    vectors = (pieces[:, None] == heaviest) * np.sqrt(degrees[:, None] / volumes[heaviest])
    if len(heaviest) < count or operator.radius > 1:
        vectors = leading_eigenvectors(operator, vectors, count, tol, rng, progress)
    vectors /= np.sqrt(np.where(degrees > 0, degrees, 1))[:, None]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]
    return vectors * np.where(largest < 0, -1, 1) + 0.0  # The sum turns -0 into 0.


def _normalized(graph: Rows, keep_loops: bool, n_threads: int) -> tuple[Operator, Doubles]:
    """Return the operator D^-1/2 A D^-1/2, and D."""
    n = graph.shape[0]
    require_memory(8 * graph.values.size, "The normalized graph", "use a sparse affinity")
    A: Any = graph.matrix().astype(np.float64)
    if graph.is_sparse:
        if not keep_loops:
            A.data[A.indices == np.repeat(np.arange(n), np.diff(A.indptr))] = 0
        A.eliminate_zeros()
        rows = graph._replace(
            values=A.data, starts=A.indptr.astype(np.int64), columns=A.indices.astype(np.int32)
        )
    else:
        np.fill_diagonal(A, 0)
        rows = graph._replace(values=A)
    degrees, radius = product(rows, np.ones((n, 1)), n_threads)[:, 0], 1.0
    if rows.values.min(initial=0) < 0:
        sizes = np.concatenate([abs(A[band]).sum(axis=1) for band in _bands(n)])
        if (bad := (degrees <= 0) & (sizes > 0)).any():
            raise ValueError(
                f"Negative values in data: the affinities of row {bad.argmax()} add up to "
                f"{degrees[bad.argmax()]:.3g}. Use a similarity that is not negative, such as "
                "affinity='nearest_neighbors', or clip it at 0"
            )
        radius = float((sizes[sizes > 0] / degrees[sizes > 0]).max())  # Gershgorin's bound.
    scales = 1 / np.sqrt(np.where(degrees > 0, degrees, 1))
    if graph.is_sparse:
        A.data *= np.repeat(scales, np.diff(A.indptr))
        A.data *= scales[A.indices]
    else:
        for band in _bands(n):
            A[band] *= scales[band, None]
            A[band] *= scales
            A[band][np.abs(A[band]) < 1e-200] = 0  # Subnormal products are slow.
    return Operator(rows, radius, n_threads), degrees


def _bands(n: int) -> list[slice]:
    return [slice(first, first + _BAND_ROWS) for first in range(0, n, _BAND_ROWS)]


def _pieces(graph: Rows) -> Indices:
    """Return the number of each node's connected component."""
    from scipy.sparse.csgraph import connected_components

    if graph.is_sparse:
        return connected_components(graph.matrix(), directed=False)[1]
    # SciPy would copy a dense graph into a list of all its edges.
    n = graph.shape[0]
    pieces, count = np.full(n, -1), 0
    while len(waiting := np.flatnonzero(pieces < 0)[:1]):
        pieces[waiting] = count
        while len(waiting) and pieces.min() < 0:
            reached = np.flatnonzero(graph.values[waiting[:_BAND_ROWS]].any(axis=0) & (pieces < 0))
            pieces[reached] = count
            waiting = np.r_[waiting[_BAND_ROWS:], reached]
        count += 1
    return pieces
