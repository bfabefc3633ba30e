"""Genie and Lumbermark: flat clusters from the edges of a minimum spanning tree."""

from numbers import Real

import numpy as np

from coterie._common import (
    Doubles,
    Indices,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    Table,
    part_of,
)
from coterie._native import extension
from coterie.core._data import (
    DistinctRows,
    as_count,
    distinct_rows,
    thread_count,
)
from coterie.core._hierarchy._dendrogram import number_by_first_row
from coterie.core._hierarchy._linkage import check_distance_table, spans_by_tree
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import find_nearest, tree_for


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
    """Return the labels of `coterie.Genie`, numbered in order of first appearance.

    Examples
    --------
    >>> genie([[0], [1], [3], [10], [11], [13], [40]], 2, gini_threshold=0.2)
    array([0, 0, 0, 1, 1, 1, 1])
    """
    n_threads = thread_count(n_jobs)
    _check_share(gini_threshold, "gini_threshold")
    pairs, distinct = _distinct_pairs(X, n_clusters, metric, metric_params, n_threads)
    ends = _reachability_edges(pairs, n_neighbors, n_threads, progress)
    return genie_labels(ends, distinct.counts, n_clusters, gini_threshold)[distinct.inverse]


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
    """Return the labels of `coterie.Lumbermark`, numbered in order of first appearance.

    Examples
    --------
    >>> lumbermark([[0], [1], [3], [10], [11], [13], [40]], 2, min_cluster_size=2, n_neighbors=0)
    array([0, 0, 0, 1, 1, 1, 1])
    """
    n_threads, min_size = thread_count(n_jobs), as_count(min_cluster_size, "min_cluster_size")
    _check_share(min_cluster_factor, "min_cluster_factor")
    pairs, distinct = _distinct_pairs(X, n_clusters, metric, metric_params, n_threads)
    ends = _reachability_edges(pairs, n_neighbors, n_threads, progress)
    labels = lumbermark_labels(
        ends, distinct.counts, n_clusters, min_size, min_cluster_factor, skip_leaves=n_neighbors > 0
    )
    return labels[distinct.inverse]


def tree_edges(
    pairs: Pairs, lists: tuple[Indices, Doubles] | None, n_threads: int, progress: Progress = None
) -> Labels:
    """Return the two rows of each edge of a minimum spanning tree, shortest edge first.

    With `lists` of each row's nearest others and their distances, lengths are mutual reachability
    distances. Of the edges that this makes equal, those to nearer rows are preferred.
    """
    n = pairs.shape[0]
    ends, lengths = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
    if n == 1:
        return ends
    core_rows, cores = None, np.zeros(n)
    if lists is not None:
        core_rows, cores = lists[0][:, -1].astype(np.int32), lists[1][:, -1].copy()
    use_tree = spans_by_tree(pairs, "auto") and not pairs.rows.has_zero_row
    extension.spanning_edges(
        pairs, use_tree, core_rows, cores.copy(), ends, lengths, n_threads, progress
    )
    if not np.isfinite(lengths[-1]):
        raise ValueError("Some rows have no finite distance to the rest; drop them")
    if lists is None:
        return ends
    # Rounding must not put an edge before those that it ties with.
    lengths = np.maximum(lengths, cores[ends].max(axis=1))
    neighbors, settled = np.ascontiguousarray(lists[0]), np.empty_like(ends)
    extension.settle_ties(ends, lengths, neighbors, cores, settled, n_threads)
    return settled


def genie_labels(ends: Labels, counts: Indices, k: int, gini_threshold: float = 0.3) -> Indices:
    """Cut a tree whose node i stands for `counts[i]` equal rows."""
    parts = np.empty(len(counts), np.int64)
    extension.genie(ends, counts, min(k, len(counts)), gini_threshold, parts)
    return number_by_first_row(parts)


def lumbermark_labels(
    ends: Labels,
    counts: Indices,
    k: int,
    min_size: int = 10,
    min_share: float = 0.25,
    *,
    skip_leaves: bool = True,
) -> Indices:
    """Cut a tree whose node i stands for `counts[i]` equal rows."""
    parts = np.empty(len(counts), np.int64)
    extension.lumbermark(ends, counts, min(k, len(counts)), min_size, min_share, skip_leaves, parts)
    return number_by_first_row(parts)


def _distinct_pairs(
    X: Table, n_clusters: int, metric: MetricLike, params: MetricParams, n_threads: int
) -> tuple[Pairs, DistinctRows]:
    rows = metric_rows(X, "X", metric, params, n_threads)
    if rows.shape[0] < as_count(n_clusters, "n_clusters"):
        raise ValueError(
            f"n_samples={rows.shape[0]} should be >= n_clusters={n_clusters}; ask for fewer"
        )
    pairs = make_pairs(rows, None, metric, params, n_threads)
    check_distance_table(pairs, n_threads)
    distinct = distinct_rows(rows, n_threads)
    return pairs.among(distinct.firsts) if distinct.has_repeats else pairs, distinct


def _reachability_edges(
    pairs: Pairs, n_neighbors: int, n_threads: int, progress: Progress
) -> Labels:
    if not (count := min(as_count(n_neighbors, "n_neighbors", 0), pairs.shape[0] - 1)):
        return tree_edges(pairs, None, n_threads, progress)
    tree, early = tree_for(pairs, "auto", n_threads), part_of(progress, 0, 0.4)
    lists = find_nearest(pairs, tree, count, n_threads, early, skip_self=True)
    return tree_edges(pairs, lists, n_threads, part_of(progress, 0.4, 1))


def _check_share(value: float, name: str) -> None:
    if not isinstance(value, Real) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
