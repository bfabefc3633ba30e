"""HDBSCAN: single linkage under mutual reachability, and the clusters that last longest in it."""

import math

import numpy as np

from coterie._common import DensityClusters, Doubles, MetricLike, MetricParams, Progress, Table
from coterie._native import extension
from coterie.core._data import Rows, as_count, thread_count
from coterie.core._hierarchy._connectivity import link_edges
from coterie.core._hierarchy._linkage import is_symmetric, spanning_tree
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import find_nearest


def hdbscan(
    X: Table,
    min_cluster_size: int = 5,
    *,
    min_samples: int | None = None,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    progress: Progress = None,
) -> DensityClusters:
    """Density clusters of varying scale. The parameters are those of `coterie.HDBSCAN`.

    Examples
    --------
    >>> hdbscan([[0], [1], [2], [30], [31], [32], [99]], 3).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads, allow_inf=metric == "precomputed")
    pairs = density_pairs(rows, metric, metric_params, n_threads)
    k = as_count(min_cluster_size, "min_cluster_size", 2) if min_samples is None else min_samples
    tree = reachability_tree(
        pairs,
        k,
        alpha,
        algorithm,
        (metric_params or {}).get("max_distance", 0),
        n_threads,
        progress,
    )
    return select_clusters(
        *tree,
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size,
        allow_single_cluster,
    )


def density_pairs(rows: Rows, metric: MetricLike, params: MetricParams, n_threads: int) -> Pairs:
    if rows.shape[0] == 1:
        raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
    if metric == "precomputed":
        _check_symmetric(rows)
        params = {key: value for key, value in (params or {}).items() if key != "max_distance"}
    return make_pairs(rows, None, metric, params, n_threads)


def reachability_tree(
    pairs: Pairs,
    min_samples: int,
    alpha: float,
    algorithm: str,
    max_distance: float,
    n_threads: int,
    progress: Progress,
) -> tuple[Doubles, Doubles]:
    """The linkage matrix, and the core distances."""
    if as_count(min_samples, "min_samples") > pairs.shape[0]:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of samples in X "
            f"({pairs.shape[0]})"
        )
    check_alpha(alpha)
    if pairs.metric.kind == "precomputed" and pairs.rows.is_sparse:
        return _tree_of_graph(pairs, min_samples, alpha, max_distance, n_threads)
    return spanning_tree(pairs, min_samples, alpha, algorithm, n_threads, progress)


def check_alpha(alpha: float) -> None:
    if not 1e-6 <= alpha <= 1e6:
        raise ValueError(f"alpha must be from 1e-6 to 1e6, not {alpha!r}")


def select_clusters(
    Z: Doubles,
    cores: Doubles,
    min_size: int,
    method: str,
    epsilon: float,
    max_size: int | None,
    allow_single: bool,
) -> DensityClusters:
    if method not in ("eom", "leaf"):
        raise ValueError(f"cluster_selection_method is 'eom' or 'leaf', not {method!r}")
    if not 0 <= epsilon < math.inf:
        raise ValueError(
            f"cluster_selection_epsilon must be a distance of at least 0, not {epsilon!r}"
        )
    n = len(cores)
    smallest, largest = (
        as_count(min_size, "min_cluster_size", 2),
        n if max_size is None else as_count(max_size, "max_cluster_size"),
    )
    labels, probabilities, births = np.empty(n, np.int64), np.empty(n), np.empty(n)
    extension.select_clusters(
        Z, smallest, largest, epsilon, method == "leaf", allow_single, labels, probabilities, births
    )
    return DensityClusters(labels, probabilities, births, cores, Z)


def _check_symmetric(table: Rows) -> None:
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            "The precomputed distance matrix is expected to be symmetric, however it has shape "
            f"{table.shape}. Pass the distances between the rows"
        )
    if not is_symmetric(table):
        raise ValueError(
            "The precomputed distance matrix is expected to be symmetric, however its values "
            "appear to be asymmetric. Take the greater of D and D.T"
        )


def _tree_of_graph(
    pairs: Pairs, min_samples: int, alpha: float, max_distance: float, n_threads: int
) -> tuple[Doubles, Doubles]:
    """As in scikit-learn, a core distance counts stored entries only, the diagonal's included."""
    from scipy.sparse.csgraph import connected_components

    graph = pairs.rows.matrix()
    cores = find_nearest(pairs, None, min_samples, n_threads, allow_fewer=True)[1][:, -1].copy()
    if np.isinf(cores).any() and not max_distance > 0:
        raise ValueError(
            f"There exists points with fewer than {min_samples} neighbors (first in row "
            f"{np.isinf(cores).argmax()}). Store more of them, or give `max_distance` in "
            "`metric_params`"
        )
    n_components, components = connected_components(graph, directed=False)
    if n_components > 1 and not max_distance > 0:
        raise ValueError(
            f"Sparse mutual reachability matrix has {n_components} connected components. HDBSCAN "
            "cannot be performed on a disconnected graph. Store more neighbors, or give "
            "`max_distance` in `metric_params`"
        )
    edges = graph.tocoo()
    lengths = np.maximum(np.maximum(cores[edges.row], cores[edges.col]), edges.data / alpha)
    lengths[np.isinf(lengths)] = max_distance or np.inf
    # The pieces join last, so it does not matter through which of their rows.
    firsts = np.unique(components, return_index=True)[1].astype(edges.row.dtype)
    bridges = np.full(n_components - 1, lengths.max(initial=max_distance))
    starts, ends = np.r_[edges.row, firsts[:-1]], np.r_[edges.col, firsts[1:]]
    Z = np.empty((len(cores) - 1, 4))
    link_edges("single", starts, ends, np.r_[lengths, bridges], None, Z, n_threads, None)
    return Z, cores
