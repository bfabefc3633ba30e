"""The whole fit: a top-down split, Lloyd steps, and the final labels."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    CellTree,
    Doubles,
    Flags,
    HierarchicalResult,
    Indices,
    Labels,
    Progress,
    Seed,
    Table,
    native_seed,
    part_of,
)
from coterie.core._cells import cell_totals, grow_cells, weighted_rows
from coterie.core._data import (
    Rows,
    as_count,
    as_weights,
    check_range,
    distinct_rows,
    refuse_sparse,
    thread_count,
)
from coterie.core._hierarchical_kmeans._search import choose_effort, label_rows, nearest_leaves
from coterie.core._hierarchical_kmeans._sizes import Assignment
from coterie.core._hierarchical_kmeans._steps import moved_tree, rounded_tree, shifted, take_steps
from coterie.core._kmeans import (
    check_cluster_count,
    inertia_in_metric,
    kmeans_rows,
    label_zero_rows,
    points_of,
    pulling_weights,
)
from coterie.core._neighbors import check_recall

# Balanced clusters have between the mean size divided by this and multiplied by it.
_IMBALANCE = 2
# Empty leaves choose among at least this many of the costliest rows, since many may be equal.
_LEAST_OFFERED = 2**14


def hierarchical_kmeans(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 1,
    recall: float = 0.95,
    balanced: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> HierarchicalResult:
    """Find many k-means centers, as the leaves of a tree, and label the rows with them.

    The Lloyd steps together read the rows `max_iter` times. At least the share `recall` of the rows
    get their nearest center, unless `balanced` then moves them to keep every cluster between half
    and twice the mean number of rows.

    Examples
    --------
    >>> fit = hierarchical_kmeans([[0.0], [2.0], [10.0]], 2, random_state=0)
    >>> sorted(fit.tree.centers[-1].ravel().tolist()), fit.inertia
    ([1.0, 10.0], 2.0)
    """
    n_threads = thread_count(n_jobs)
    refuse_sparse(X, "hierarchical k-means")
    rows = kmeans_rows(X, metric, n_threads)
    check_cluster_count(n_clusters, rows)
    check_range(rows.magnitude)
    max_iter = as_count(max_iter, "max_iter")
    check_recall(recall)
    given = as_weights(sample_weight, rows.shape[0])
    weights = pulling_weights(rows, given)
    chosen = weighted_rows(rows, weights)
    if not len(chosen):
        raise ValueError("All rows with weight are zero, so they have no cosine; change the metric")
    # Scaled weights keep their products with squared distances finite.
    heaviest = 1.0 if weights is None else float(weights.max())
    weights = None if weights is None else weights / heaviest

    seed = native_seed(random_state)
    n_leaves = min(int(n_clusters), len(chosen))
    tree = grow_cells(rows, n_leaves, seed, n_threads, by_size=balanced, weights=weights)
    steps_end = 1 - 0.9 / (max_iter + 1)
    stage = part_of(progress, 0.1, steps_end)
    tree, n_iter = take_steps(rows, weights, tree, max_iter, balanced, seed, n_threads, stage)
    finish = _balanced_labels if balanced else _nearest_labels
    tree, labels, error = finish(
        rows, weights, rounded_tree(tree, rows), recall, n_threads, part_of(progress, steps_end, 1)
    )
    label_zero_rows(rows, labels)
    inertia = inertia_in_metric(error * heaviest, rows, given)
    n_occupied = int(np.count_nonzero(np.bincount(labels, weights)))
    tree = _repeat_last_leaf(rounded_tree(tree, rows), int(n_clusters) - n_leaves)
    return HierarchicalResult(tree, labels, inertia, n_iter, n_occupied)


def _repeat_last_leaf(tree: CellTree, count: int) -> CellTree:
    if count:
        tree.centers[-1] = np.pad(tree.centers[-1], ((0, count), (0, 0)), "edge")
        tree.parents[-1:] = [np.pad(last, (0, count), "edge") for last in tree.parents[-1:]]
    return tree


def _nearest_labels(
    rows: Rows,
    weights: Doubles | None,
    tree: CellTree,
    recall: float,
    n_threads: int,
    progress: Progress,
) -> tuple[CellTree, Labels, float]:
    """Label the rows, and return their squared error too.

    Empty leaves move onto the costliest rows, and stay empty only if all rows lie on a center.
    """
    labels, squared = label_rows(rows, tree, recall, n_threads, progress)
    leaves, has_moved = tree.centers[-1], False
    while len(empty := np.flatnonzero(np.bincount(labels, weights, len(leaves)) == 0)):
        if not (costs := _costs(squared, weights)).any():
            break
        offered = _costliest_rows(rows, costs, len(empty), n_threads)
        points, empty = points_of(rows, offered).astype(rows.dtype), empty[: len(offered)]
        found, to_new = nearest_leaves(
            rows, range(len(labels)), CellTree([points], []), None, n_threads
        )
        if not _costs(to_new < squared, weights).any():
            break
        leaves[empty], found[:], has_moved = points, empty[found], True
        weightless = np.flatnonzero(np.isin(labels, empty)).astype(np.int32)
        is_nearer = (to_new < squared) | ((to_new == squared) & (found < labels))
        labels[is_nearer], squared[is_nearer] = found[is_nearer], to_new[is_nearer]
        labels[weightless], squared[weightless] = nearest_leaves(
            rows, weightless, tree, None, n_threads
        )
    if has_moved:
        tree = moved_tree(tree, leaves, rows, n_threads)
    return tree, labels, float(_costs(squared, weights).sum())


def _costs(squared: Doubles | Flags, weights: Doubles | None) -> Doubles:
    return np.asarray(squared if weights is None else squared * weights, np.float64)


def _costliest_rows(rows: Rows, costs: Doubles, count: int, n_threads: int) -> Indices:
    """Return at most `count` distinct rows of positive cost, costliest first."""
    n_offered = min(len(costs), max(_LEAST_OFFERED, 4 * count))
    offered = np.argpartition(-costs, n_offered - 1)[:n_offered]
    offered = offered[np.lexsort((offered, -costs[offered]))]
    offered = offered[: np.count_nonzero(costs[offered])]
    return offered[distinct_rows(rows.subset(offered), n_threads).firsts[:count]]


def _balanced_labels(
    rows: Rows,
    weights: Doubles | None,
    tree: CellTree,
    recall: float,
    n_threads: int,
    progress: Progress,
) -> tuple[CellTree, Labels, float]:
    """Label the rows within the limits on sizes. The parts of a split cluster get new centers."""
    chosen = weighted_rows(rows, weights)
    effort = choose_effort(rows, chosen, tree, recall, n_threads)
    assignment = Assignment(rows, chosen, tree, effort, n_threads, progress)
    assignment.balance(_IMBALANCE)
    own, leaves, is_split = assignment.labels, assignment.centers, assignment.is_split
    totals = cell_totals(rows, chosen, weights, own, leaves, n_threads)
    if is_split.any():
        leaves[is_split] = shifted(rows, leaves, totals.shifts())[is_split].astype(rows.dtype)
        tree = moved_tree(tree, leaves, rows, n_threads)
        totals = cell_totals(rows, chosen, weights, own, leaves, n_threads)
    labels = np.empty(rows.shape[0], np.int32)
    labels[slice(None) if isinstance(chosen, range) else chosen] = own
    if weights is not None:
        weightless = np.flatnonzero(weights == 0).astype(np.int32)
        labels[weightless], _ = nearest_leaves(rows, weightless, tree, effort, n_threads)
    return tree, labels, float(totals.errors.sum())
