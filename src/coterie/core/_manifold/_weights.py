"""UMAP's graph, whose weights say how likely two rows are to be neighbors."""

import math
from typing import Any

import numpy as np

from coterie._common import Doubles, Floats, Indices
from coterie._native import extension
from coterie.core._data import thread_count
from coterie.core._graph import join_directions, listing_graph

# An edge to a row with no class is weakened by exp(-1), and one between two classes by
# exp(-2.5 / (1 - target_weight)), as in umap-learn.
_UNKNOWN_DISTANCE, _CLASS_DISTANCE = 1.0, 2.5


def neighbor_weights(
    distances: Doubles, local_connectivity: float = 1.0, *, n_jobs: int | None = None
) -> Floats:
    """Turn each row's k rising distances into weights that add up to log2(k + 1).

    The weight is exp(-max(0, d - rho) / sigma). Here rho is the row's `local_connectivity`-th
    distance above 0, interpolated, and sigma is at least a thousandth of its mean distance.

    Examples
    --------
    >>> neighbor_weights(np.array([[1.0, 2.0, 3.0]])).round(3)
    array([[1.   , 0.618, 0.382]], dtype=float32)
    """
    distances = np.ascontiguousarray(distances, np.float64)
    (n, k), (whole, part) = distances.shape, divmod(local_connectivity, 1)
    weights = np.empty((n, k), np.float32)
    if not weights.size:
        return weights
    n_zeros, last = (distances <= 0).sum(axis=1), (distances < np.inf).sum(axis=1) - 1

    def positive_distance(rank: int) -> Doubles:
        chosen = distances[np.arange(n), np.minimum(n_zeros + min(rank, k) - 1, last)]
        return np.where((last >= 0) & (rank > 0), chosen, 0)

    offsets = positive_distance(int(whole))
    if part:
        offsets += part * (positive_distance(int(whole) + 1) - offsets)
    extension.neighbor_weights(distances, offsets, math.log2(k + 1), weights, thread_count(n_jobs))
    return weights


def weighted_lists(neighbors: Indices, weights: Floats, n_columns: int) -> Any:
    """Return a CSR array with each row's weights, in the order of its list."""
    listed = listing_graph(neighbors, n_columns, bool)
    listed.data = weights.ravel()
    return listed


def fuzzy_union(directed: Any, mix_ratio: float, n_threads: int) -> Any:
    """Join the weights p and q of each edge's two directions into p + q - p q.

    A `mix_ratio` below 1 blends that with the intersection p q.
    """
    from scipy.sparse import csr_array

    starts, neighbors, weights, _ = join_directions(directed, n_threads, mix_ratio)
    # SciPy would widen the neighbors to the type of the starts.
    narrow: Any = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    joined = csr_array((weights, neighbors, narrow), directed.shape, dtype=np.float32)
    joined.eliminate_zeros()  # Float32 rounds the least weights to 0.
    return joined


def with_classes(graph: Any, classes: Indices, target_weight: float, n_threads: int) -> Any:
    """Weaken the edges between different classes. The class -1 is unknown."""
    own, others = classes.repeat(np.diff(graph.indptr)), classes[graph.indices]
    far = _CLASS_DISTANCE / (1 - target_weight) if target_weight < 1 else np.inf
    apart = np.where((own < 0) | (others < 0), _UNKNOWN_DISTANCE, np.where(own == others, 0, far))
    weakened = graph.copy()
    weakened.data = graph.data * np.exp(-apart)
    weakened.eliminate_zeros()
    # Each row's heaviest edge gets the weight 1 again.
    weakened.data /= weakened.max(axis=1).toarray().ravel().repeat(np.diff(weakened.indptr))
    return fuzzy_union(weakened, 1.0, n_threads)
