"""Bisecting k-means (Steinbach, Karypis and Kumar 2000): two-means splits one cluster at a time."""

import heapq
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Bisection,
    Doubles,
    Floats,
    Indices,
    KMeansResult,
    Labels,
    Progress,
    Seed,
    StartFunction,
    Table,
    as_generator,
    random_rows,
)
from coterie.core._data import Rows, as_count, as_weights, thread_count
from coterie.core._kmeans._lloyd import (
    as_centers,
    assign,
    check_cluster_count,
    kmeans,
    kmeans_rows,
    kmeans_seeds,
    nearest_center,
    pulling_weights,
)
from coterie.core._kmeans._starts import checked_start, drawing_weights, is_better


class _Leaf(NamedTuple):
    priority: float  # The lowest splits next.
    path: tuple[int, ...]  # The sides taken from the root; leaves are numbered in this order.
    members: Indices
    center: Floats
    inertia: float


# The two centers of each split, by its path.
_Splits: TypeAlias = dict[tuple[int, ...], Floats]


def bisecting_kmeans(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    init: str | StartFunction = "random",
    n_init: int = 1,
    by_size: bool = False,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Bisection:
    """Split the cluster of highest inertia, or `by_size` the largest, until there are enough.

    Clusters that could not be made repeat the last center, and stay empty.

    Examples
    --------
    >>> bisecting_kmeans([[0], [1], [10], [11], [50]], 3, random_state=0).inertia
    1.0
    """
    n_threads, rng = thread_count(n_jobs), as_generator(random_state)
    rows = kmeans_rows(X, metric, n_threads)
    check_cluster_count(n_clusters, rows)
    weights, n_starts = as_weights(sample_weight, rows.shape[0]), as_count(n_init, "n_init")
    if not callable(init) and init not in ("random", "k-means++"):
        raise ValueError(f"init is 'random', 'k-means++' or a callable, not {init!r}")

    def first_centers(part: Rows, own: Doubles | None) -> Table:
        if callable(init):
            given = init(part.matrix(), 2, random_state=rng)
            return checked_start(given, (2, part.shape[1]), n_threads)
        if init == "random":
            return part.take(random_rows(part.shape[0], 2, pulling_weights(part, own), rng))
        return part.take(
            kmeans_seeds(part, 2, sample_weight=own, random_state=rng, n_jobs=n_threads)
        )

    def halve(part: Rows, own: Doubles | None) -> KMeansResult | None:
        best = None
        for _ in range(n_starts):
            start = first_centers(part, own)
            fit = kmeans(
                part, start, sample_weight=own, max_iter=max_iter, tol=tol, n_jobs=n_threads
            )
            best = fit if is_better(fit, best) else best
        return best

    leaves, splits = _grow(rows, weights, n_clusters, halve, by_size, n_threads, progress)
    labels = np.empty(rows.shape[0], np.int32)
    for label, leaf in enumerate(leaves):
        labels[leaf.members] = label
    nodes = {path: index for index, path in enumerate(splits)}
    nodes |= {leaf.path: -1 - label for label, leaf in enumerate(leaves)}
    return Bisection(
        np.array([leaves[min(label, len(leaves) - 1)].center for label in range(n_clusters)]),
        labels,
        sum(leaf.inertia for leaf in leaves),
        len(leaves),
        np.array([[nodes[(*path, side)] for side in (0, 1)] for path in splits], np.int64),
        np.array([*splits.values()]),
    )


def follow_splits(rows: Rows, children: Indices, split_centers: Floats, n_threads: int) -> Labels:
    """Return each row's cluster, by taking the nearer center at each split."""
    labels = np.zeros(rows.shape[0], np.int32)
    waiting = [(0, np.arange(rows.shape[0]))] if len(children) else []
    while waiting:
        split, members = waiting.pop()
        part = rows.subset(members) if split else rows
        sides = assign(part, as_centers(split_centers[split], part, n_threads), n_threads)
        for side, child in enumerate(children[split]):
            if child < 0:
                labels[members[sides == side]] = -1 - child
            elif (sides == side).any():
                waiting.append((child, members[sides == side]))
    return labels


def _grow(
    rows: Rows,
    weights: Doubles | None,
    n_clusters: int,
    halve: Callable[[Rows, Doubles | None], KMeansResult | None],
    by_size: bool,
    n_threads: int,
    progress: Progress,
) -> tuple[list[_Leaf], _Splits]:
    """Return the leaves from left to right, and the splits."""
    pulling = drawing_weights(rows, weights)
    first = 0 if rows.row_scale is None else int(rows.row_scale.argmax())
    whole = kmeans(rows, rows.take([first]), sample_weight=weights, max_iter=1, n_jobs=n_threads)
    open_leaves = [_Leaf(0, (), np.arange(rows.shape[0]), whole.centers[0], whole.inertia)]
    final_leaves = []
    splits: _Splits = {}
    while open_leaves and len(splits) < n_clusters - 1:
        leaf = heapq.heappop(open_leaves)
        part = rows.subset(leaf.members) if leaf.path else rows
        own = None if weights is None else weights[leaf.members]
        has_pull = pulling is None or pulling[leaf.members].any()
        fit = halve(part, own) if leaf.inertia > 0 and len(leaf.members) > 1 and has_pull else None
        if fit is None or fit.n_occupied < 2:
            final_leaves.append(leaf)
            continue
        splits[leaf.path] = fit.centers
        costs = nearest_center(part, fit.centers, n_jobs=n_threads)[1]
        inertias = np.bincount(fit.labels, costs if own is None else costs * own).tolist()
        for side in (0, 1):
            members = leaf.members[fit.labels == side]
            priority = -(len(members) if by_size else inertias[side])
            child = _Leaf(priority, (*leaf.path, side), members, fit.centers[side], inertias[side])
            heapq.heappush(open_leaves, child)
        if progress:
            progress(len(splits) / n_clusters)
    return sorted(open_leaves + final_leaves, key=lambda leaf: leaf.path), splits
