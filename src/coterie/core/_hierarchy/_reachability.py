"""The single-linkage tree under mutual reachability: exact, or along a graph of near rows."""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, Progress, Seed
from coterie.core._data import as_count
from coterie.core._hierarchy._connectivity import link_edges
from coterie.core._hierarchy._dendrogram import rows_under
from coterie.core._hierarchy._linkage import spanning_tree
from coterie.core._metric import Pairs
from coterie.core._neighbors import find_nearest, nearly_nearest, tree_for

# Shorter lists would leave out many edges of the spanning tree.
_SHORTEST_LIST = 14
# The number of rows that represent a graph's components when those are joined.
_DELEGATES = 8192
# The number of neighbors held at a time in the search for weighted core distances.
_NEIGHBORS_PER_BLOCK = 1 << 22
# A sum of weights that falls short by less than this share does so by rounding.
_ENOUGH = 1 - 2.0**-40


class CoreOptions(NamedTuple):
    """The parameters of `coterie.HDBSCAN` that shape its tree."""

    min_samples: int
    alpha: float
    algorithm: str
    max_distance: float
    recall: float
    random_state: Seed


def check_alpha(alpha: float) -> None:
    if not 1e-6 <= alpha <= 1e6:
        raise ValueError(f"alpha must be from 1e-6 to 1e6, not {alpha!r}")


def reachability_tree(
    pairs: Pairs, weights: Doubles | None, options: CoreOptions, n_threads: int, progress: Progress
) -> tuple[Doubles, Doubles]:
    """Return the linkage matrix and the core distances. Weights must be positive."""
    min_samples, alpha, algorithm = options[:3]
    total = pairs.shape[0] if weights is None else float(weights.sum())
    if as_count(min_samples, "min_samples") * _ENOUGH > total:
        what = "number" if weights is None else "total weight"
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the {what} of samples in X ({total:g})"
        )
    check_alpha(alpha)
    k = max(min_samples - 1, _SHORTEST_LIST)
    if weights is not None:
        k = max(int(min(min_samples / np.median(weights), len(weights))), _SHORTEST_LIST)
    lists = nearly_nearest(
        pairs, k, options.recall, options.random_state, n_threads, progress, algorithm
    )
    if lists is not None:
        return _tree_of_lists(pairs, weights, lists, options, n_threads)
    if pairs.metric.kind == "precomputed" and pairs.rows.is_sparse:
        return _tree_of_graph(pairs, weights, options, n_threads)
    if weights is None:
        return spanning_tree(pairs, min_samples, alpha, algorithm, n_threads, progress)
    given = weighted_cores(pairs, weights, weights, min_samples, np.arange(len(weights)), n_threads)
    return spanning_tree(pairs, 1, alpha, algorithm, n_threads, progress, given)


def core_ranks(neighbors: Indices, weights: Doubles, needed: Doubles | float) -> Indices:
    """Return the rank at which each row's neighbors reach the `needed` weight, or their count."""
    sums = np.where(neighbors < 0, 0, weights[neighbors]).cumsum(axis=1)
    return (sums < np.reshape(needed, (-1, 1))).sum(axis=1)


def weighted_cores(
    pairs: Pairs,
    weights: Doubles,
    own_weights: Doubles | None,
    min_samples: int,
    rows: Indices,
    n_threads: int,
) -> tuple[Indices, Doubles]:
    """Return the neighbor that brings each row's weight to `min_samples`, and its distance.

    With `own_weights`, a row is at distance 0 from the column with its own index. A row whose
    neighbors never reach that weight gets itself and infinity.
    """
    n = pairs.shape[1]
    needed = min_samples * _ENOUGH - (
        np.zeros(len(rows)) if own_weights is None else own_weights[rows]
    )
    partners, cores = rows.copy(), np.where(needed > 0, np.inf, 0)
    waiting, tree = np.flatnonzero(needed > 0), tree_for(pairs, "auto", n_threads)
    k = int(min(min_samples / np.median(weights) + 1, n))
    while len(waiting):
        left, step = [], max(1, _NEIGHBORS_PER_BLOCK // k)
        for indices in np.split(waiting, range(step, len(waiting), step)):
            some = pairs
            if len(indices) < pairs.shape[0]:
                some = pairs._replace(rows=pairs.rows.subset(rows[indices]), same=False)
            found, distances = find_nearest(some, tree, k, n_threads, allow_fewer=True)
            is_exhausted = (found[:, -1] < 0) | (k == n)
            if own_weights is not None:
                found[found == rows[indices, None]] = -1
            ranks = core_ranks(found, weights, needed[indices])
            done = np.flatnonzero(ranks < k)
            partners[indices[done]] = found[done, ranks[done]]
            cores[indices[done]] = distances[done, ranks[done]]
            left.append(indices[(ranks == k) & ~is_exhausted])
        waiting, k = np.concatenate(left), min(2 * k, n)
    return partners, cores


def _tree_of_lists(
    pairs: Pairs,
    weights: Doubles | None,
    lists: tuple[Indices, Doubles],
    options: CoreOptions,
    n_threads: int,
) -> tuple[Doubles, Doubles]:
    """Build the spanning tree on the listed edges.

    Join its components by an exact tree on a sample.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    (neighbors, distances), min_samples = lists, options.min_samples
    n, k = neighbors.shape
    if weights is None:
        cores = distances[:, min_samples - 2].copy() if min_samples > 1 else np.zeros(n)
    else:
        needed = min_samples * _ENOUGH - weights
        ranks = core_ranks(neighbors, weights, needed)
        cores = np.where(needed > 0, distances[np.arange(n), np.minimum(ranks, k - 1)], 0)
        if len(light := np.flatnonzero(ranks == k)):
            cores[light] = weighted_cores(pairs, weights, weights, min_samples, light, n_threads)[1]
    starts, ends = np.repeat(np.arange(n, dtype=np.int32), k), neighbors.ravel().astype(np.int32)
    lengths = np.maximum(
        np.maximum(distances / options.alpha, cores[:, None]), cores[neighbors]
    ).ravel()
    graph = coo_array((np.ones(n * k, bool), (starts, ends)), (n, n))
    n_pieces, pieces = connected_components(graph, directed=False)
    if n_pieces > 1:
        chosen = _delegates(pieces, n_pieces)
        among, given = pairs.among(chosen), (chosen, cores[chosen])
        bridges = spanning_tree(among, 1, options.alpha, "brute", n_threads, None, given)[0]
        first, second = chosen[rows_under(bridges)].T
        starts, ends = np.r_[starts, first], np.r_[ends, second]
        lengths = np.r_[lengths, bridges[:, 2]]
    Z = np.empty((n - 1, 4))
    link_edges("single", starts, ends, lengths, None, Z, n_threads, None)
    return Z, cores


def _delegates(pieces: Indices, n_pieces: int) -> Indices:
    """Sample each component at even steps: an equal share for all, and more for large ones."""
    sizes = np.bincount(pieces)
    counts = np.minimum(
        sizes, 1 + _DELEGATES // 2 // n_pieces + _DELEGATES // 2 * sizes // len(pieces)
    )
    owners = np.repeat(np.arange(n_pieces), counts)
    ranks = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    indices = (sizes.cumsum() - sizes)[owners] + ranks * sizes[owners] // counts[owners]
    return np.argsort(pieces, kind="stable")[indices]


def _tree_of_graph(
    pairs: Pairs, weights: Doubles | None, options: CoreOptions, n_threads: int
) -> tuple[Doubles, Doubles]:
    """Build the tree of a sparse distance graph.

    As in scikit-learn, a core distance counts only stored entries, including the diagonal.
    """
    from scipy.sparse.csgraph import connected_components

    graph, (min_samples, alpha, _, max_distance) = pairs.rows.matrix(), options[:4]
    n = pairs.shape[0]
    cores = weighted_cores(
        pairs,
        np.ones(n) if weights is None else weights,
        None,
        min_samples,
        np.arange(n),
        n_threads,
    )[1]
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
    # The components join last, so it does not matter through which of their rows.
    firsts = np.unique(components, return_index=True)[1].astype(edges.row.dtype)
    bridges = np.full(n_components - 1, lengths.max(initial=max_distance))
    starts, ends = np.r_[edges.row, firsts[:-1]], np.r_[edges.col, firsts[1:]]
    Z = np.empty((len(cores) - 1, 4))
    link_edges("single", starts, ends, np.r_[lengths, bridges], None, Z, n_threads, None)
    return Z, cores
