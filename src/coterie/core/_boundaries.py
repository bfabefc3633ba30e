"""How clearly clusters are separated: the measures of csrc/validity/boundaries.c."""

from typing import Any

import numpy as np

from coterie._common import Boundaries, Doubles, Indices, Table
from coterie._native import extension
from coterie.core._data import as_array, dense_rows, require_memory, thread_count
from coterie.core._neighbors import knn

# A row's spacing is its mean distance to this many neighbors. Fewer follow the density more
# closely, and give noisier weights.
_SPACING_NEIGHBORS = 5
# Limits on an edge's length, as multiples of the median one, that keep weights finite and positive.
_SHORTEST_EDGE, _LONGEST_EDGE = 1e-6, 1e100


def cluster_boundaries(
    X: Table, labelings: Table, n_neighbors: int, *, n_jobs: int | None = None
) -> Boundaries:
    """Measure the boundary of each cluster of each column of `labelings`, in the neighbor graph.

    Labels run from 0 to below the number of rows. Each result has a row for each clustering and a
    column for each label.

    Examples
    --------
    >>> cluster_boundaries([[0], [1], [8], [9]], [[0, 0], [0, 1], [1, 1], [1, 1]], 1).outer
    array([[0., 0.],
           [2., 2.]])
    """
    n_threads = thread_count(n_jobs)
    points = dense_rows(X, "cluster_boundaries", n_threads).values
    table = np.asarray(as_array(labelings))
    if table.ndim != 2 or len(table) != len(points) or table.dtype.kind not in "iu":
        raise ValueError("labelings must hold integers, with a row for each row of X")
    if not 0 <= table.min() <= table.max() < len(points):
        raise ValueError(f"Labels must be from 0 to {len(points) - 1}; renumber them")
    graph = density_graph(*knn(points, None, n_neighbors, n_jobs=n_threads))
    return measure_boundaries(points, graph, table.T, n_threads)


def density_graph(neighbors: Indices, distances: Doubles, power: int = 1) -> Any:
    """Return a symmetric CSR array whose edge weights are length ** -`power`.

    An edge is at least as long as the spacing at either end, so that cuts through sparse regions
    are light.
    """
    from scipy.sparse import csr_array

    (n, k), spacings = neighbors.shape, distances[:, :_SPACING_NEIGHBORS].mean(axis=1)
    lengths = np.maximum(distances, np.maximum(spacings[:, None], spacings[neighbors]))
    lengths /= np.median(lengths) or 1
    weights = 1 / np.clip(lengths, _SHORTEST_EDGE, _LONGEST_EDGE) ** power
    listed = csr_array((weights.ravel(), neighbors.ravel(), k * np.arange(n + 1)), (n, n))
    return listed + listed.T


def measure_boundaries(points: Any, graph: Any, labelings: Any, n_threads: int) -> Boundaries:
    """Compute `cluster_boundaries` on checked input, with a row of labels per clustering."""
    labels = np.ascontiguousarray(labelings, np.int32)
    shape = len(labels), int(labels.max()) + 1, len(Boundaries._fields)
    require_memory(8 * labels.size + 8 * int(np.prod(shape)), "The boundaries", "pass fewer rows")
    out = np.empty(shape)
    extension.cluster_boundaries(
        np.subtract(points, points[0], dtype=np.float64, order="C"),
        graph.indptr.astype(np.int64),
        graph.indices.astype(np.int32),
        graph.data,
        labels,
        out,
        n_threads,
    )
    return Boundaries(*np.moveaxis(out, 2, 0))
