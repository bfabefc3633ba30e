"""Growing CART trees."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    Doubles,
    Flags,
    Indices,
    Labels,
    Progress,
    Seed,
    Split,
    Table,
    native_seed,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_array,
    as_count,
    as_rows,
    as_weights,
    check_range,
    encode_values,
    refuse_sparse,
    require_memory,
    thread_count,
)
from coterie.core._tree._fitted_tree import Tree

CLASS_CRITERIA = ("gini", "entropy", "log_loss")
TARGET_CRITERIA = ("squared_error", "absolute_error", "poisson")
NO_LIMIT = 2**40


class TrainingSet(NamedTuple):
    """A `training_set` of csrc/tree/tree.h. `y` has one column for each output."""

    rows: Rows
    y: Labels | Doubles
    n_classes: int
    criterion: str
    weights: Doubles | None
    is_categorical: Flags


class Limits(NamedTuple):
    """The `growth_rules` of csrc/tree/tree.h."""

    seed: int
    max_depth: int = NO_LIMIT
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    max_features: int = NO_LIMIT
    max_leaves: int = 0
    min_weight_leaf: float = 0.0
    min_decrease: float = 0.0
    random_splits: bool = False
    monotonic: NDArray[np.int8] | None = None


class SparseColumns(NamedTuple):
    entries: Labels
    key_features: Labels
    key_values: Doubles


def best_split(
    X: Table,
    y: ArrayLike,
    *,
    criterion: str = "gini",
    sample_weight: ArrayLike | None = None,
    categorical_features: ArrayLike = (),
    min_samples_leaf: int = 1,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Split | None:
    """Return the split that lowers the impurity most, or None if the rows are pure or all equal.

    `y` holds classes, or targets under a regression criterion. NaN in `X` is a missing value, and
    `categorical_features` lists the columns that hold categories. `random_state` breaks ties.

    Examples
    --------
    >>> split = best_split([[5, 1], [3, 2], [4, 8], [6, 9]], [0, 0, 1, 1])
    >>> split.feature, split.threshold, split.gain
    (1, 5.0, 2.0)
    """
    n_threads = thread_count(n_jobs)
    rows = as_rows(X, "X", n_threads, allow_nan=not hasattr(X, "tocsr"))
    (n, d), labels = rows.shape, as_array(y)
    if criterion not in CLASS_CRITERIA + TARGET_CRITERIA:
        raise ValueError(
            f"criterion is one of {', '.join(CLASS_CRITERIA + TARGET_CRITERIA)}, not {criterion!r}"
        )
    if labels.shape != (n,):
        raise ValueError(f"y has the shape {labels.shape}; give one value for each of the {n} rows")
    if criterion in CLASS_CRITERIA:
        classes, codes = encode_values(labels)
        column, n_classes = codes.astype(np.int32)[:, None], len(classes)
    else:
        column, n_classes = as_rows(labels[:, None], "y", 1).values.astype(np.float64), 1
    is_categorical = np.zeros(d, bool)
    is_categorical[np.asarray(categorical_features, int)] = True
    data = TrainingSet(
        rows, column, n_classes, criterion, as_weights(sample_weight, n), is_categorical
    )
    limits = Limits(
        native_seed(random_state),
        1,
        min_samples_leaf=as_count(min_samples_leaf, "min_samples_leaf"),
    )
    tree = grow_tree(data, limits, np.array([n_classes]), n_threads)
    if tree.node_count == 1:
        return None
    gain = tree.compute_feature_importances(normalize=False).sum() * tree.weighted_n_node_samples[0]
    return Split(
        int(tree.feature[0]), float(tree.threshold[0]), float(gain), tree.apply(rows, n_jobs) == 1
    )


def grow_tree(
    data: TrainingSet, limits: Limits, n_classes: Indices, n_threads: int, progress: Progress = None
) -> Tree:
    sparse = checked_columns(data)
    make_tree = functools.partial(empty_tree, data, n_classes)
    return extension.grow_cart(data, sparse, limits, make_tree, n_threads, progress)


def checked_columns(data: TrainingSet) -> SparseColumns | None:
    """Refuse data that no tree can be grown on. Return sparse rows by column, or None if dense."""
    rows = data.rows
    if data.criterion in TARGET_CRITERIA:
        check_range(float(np.abs(data.y).max()))
    if data.criterion == "poisson" and data.y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if data.criterion == "poisson" and data.y.sum() <= 0:
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
    if data.is_categorical.any():
        refuse_sparse(rows, "categorical features")
    require_memory(8 * rows.values.size, "Sorting the columns", "use fewer rows or features")
    return _sparse_columns(rows, data.weights) if rows.is_sparse else None


def empty_tree(
    data: TrainingSet,
    n_classes: Indices,
    count: int,
    n_levels: int,
    depth: int,
    *,
    is_lean: bool = False,
) -> Tree:
    shape = count, data.y.shape[1], data.n_classes
    require_memory(8 * math.prod(shape), f"The values of {count:,} nodes", "limit max_depth")
    left, right, feature, sizes = (np.empty(count, np.int64) for _ in range(4))
    threshold, impurity, weights = (np.empty(count) for _ in range(3))
    return Tree(
        data.rows.shape[1],
        n_classes,
        depth,
        left,
        right,
        feature,
        threshold,
        impurity,
        sizes,
        weights,
        np.empty(count, np.uint8),
        np.empty(shape),
        np.empty(0 if is_lean and not n_levels else count + 1, np.int64),
        np.empty(n_levels),
    )


def _sparse_columns(rows: Rows, weights: Doubles | None) -> SparseColumns:
    cells = rows.matrix().tocoo()
    used = np.flatnonzero(
        (cells.data != 0) if weights is None else (cells.data != 0) & (weights[cells.row] > 0)
    )
    used = used[np.lexsort((cells.data[used], cells.col[used]))]
    features, values = cells.col[used].astype(np.int32), cells.data[used].astype(np.float64)
    is_new = np.ones(len(used), bool)
    is_new[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    if is_new.sum() >= 2**31:
        raise ValueError("X has over 2^31 distinct nonzero values; round them or use fewer rows")
    entries = np.stack([np.cumsum(is_new) - 1, cells.row[used]], axis=1, dtype=np.int32)
    return SparseColumns(entries, features[is_new], values[is_new])
