"""C4.5 trees on numbers and coded categories."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import C45Tree, Doubles, Progress, Table
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_rows,
    as_weights,
    refuse_sparse,
    require_memory,
    thread_count,
)
from coterie.core._tree._cart import TrainingSet


def c45(
    X: Table,
    y: ArrayLike,
    *,
    n_levels: ArrayLike = 0,
    sample_weight: ArrayLike | None = None,
    min_weight: float = 2.0,
    confidence: float | None = 0.25,
    subtree_raising: bool = True,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> C45Tree:
    """Grow and prune a C4.5 tree for the classes `y`, numbered from 0.

    A column with a positive `n_levels` holds categories, numbered from 0 too. NaN is a missing
    value. `confidence=None` leaves the tree unpruned.

    Examples
    --------
    >>> tree = c45([[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1])
    >>> tree.threshold[0], tree.value[1:]
    (np.float64(3.0), array([[3., 0.], [0., 3.]]))
    """
    n_threads = thread_count(n_jobs)
    rows = as_rows(X, "X", n_threads, allow_nan=True)
    (n, d), classes = rows.shape, np.asarray(y)
    refuse_sparse(rows, "C4.5")
    if (
        classes.shape != (n,)
        or classes.dtype.kind not in "iu"
        or not 0 <= classes.min() <= classes.max() < 2**31 - 1
    ):
        raise ValueError(f"y must hold a class number from 0 for each of the {n} rows")
    if not min_weight > 0 or not (confidence is None or 0 < confidence <= 0.5):
        raise ValueError("min_weight must be positive, and confidence above 0 and at most 0.5")
    levels = np.ascontiguousarray(np.broadcast_to(n_levels, d), np.int64)
    for j in np.flatnonzero(levels):
        codes = rows.values[:, j]
        if (
            levels[j] < 0
            or (codes < 0).any()
            or (codes >= levels[j]).any()
            or (codes % 1 > 0).any()
        ):
            raise ValueError(
                f"Column {j} must hold whole numbers from 0 to {levels[j] - 1}, or NaN"
            )
    require_memory(20 * n * d, "Sorting the columns", "use fewer rows or features")
    n_classes = int(classes.max()) + 1
    data = TrainingSet(
        rows,
        classes.astype(np.int32)[:, None],
        n_classes,
        "entropy",
        as_weights(sample_weight, n),
        levels > 0,
    )

    def make_tree(count: int) -> C45Tree:
        first, n_children, feature = (np.empty(count, np.int64) for _ in range(3))
        return C45Tree(first, n_children, feature, np.empty(count), np.empty((count, n_classes)))

    from statistics import NormalDist  # Slow to import.

    level = confidence or 0.5
    return extension.grow_c45(
        data,
        levels,
        min_weight,
        confidence is not None,
        subtree_raising,
        level,
        -NormalDist().inv_cdf(level),
        make_tree,
        n_threads,
        progress,
    )


def information_gains(tree: C45Tree, n_features: int) -> Doubles:
    """Return the decrease in weight times entropy, summed over each feature's splits."""
    weights, splits = tree.value, np.flatnonzero(tree.n_children)
    ratios = np.divide(
        weights.sum(axis=1, keepdims=True), weights, out=np.ones_like(weights), where=weights > 0
    )
    losses = (weights * np.log2(ratios)).sum(axis=1)
    # In breadth-first order, the nodes after the root are sorted by their parents.
    parents = np.repeat(splits, tree.n_children[splits])
    gains = losses - np.bincount(parents, losses[1:], len(losses))
    return np.bincount(tree.feature[splits], gains[splits], n_features).astype(np.float64)


def class_shares(tree: C45Tree, rows: Rows, n_threads: int) -> Doubles:
    """Return class probabilities. `rows` must have the tree's features, and only its categories."""
    out = np.empty((rows.shape[0], tree.value.shape[1]))
    extension.c45_probabilities(tree, rows, out, n_threads)
    return out
