"""Growing, walking and pruning CART trees."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._native import extension
from coterie._random import native_seed
from coterie._types import Doubles, Flags, Indices, Labels, Progress, Seed, Split, Table
from coterie.core._buffers import as_array
from coterie.core._resources import require_memory, thread_count
from coterie.core._rows import Rows, as_count, as_rows, as_weights, check_range

CLASS_CRITERIA = ("gini", "entropy", "log_loss")
TARGET_CRITERIA = ("squared_error", "absolute_error", "poisson")
LEAF, UNDEFINED = -1, -2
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


@dataclass
class Tree:
    """A binary tree as scikit-learn's arrays, in preorder.

    At a categorical split the threshold is NaN. The categories of `levels_of(node)` then go to the
    lighter child, the right one if they weigh the same, and all others to the heavier.
    """

    n_features: int
    n_classes: Indices
    max_depth: int
    children_left: Indices
    children_right: Indices
    feature: Indices
    threshold: Doubles
    impurity: Doubles
    n_node_samples: Indices
    weighted_n_node_samples: Doubles
    missing_go_to_left: NDArray[np.uint8]
    value: Doubles
    level_starts: Indices
    levels: Doubles

    @property
    def node_count(self) -> int:
        return len(self.feature)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_left == LEAF))

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    def levels_of(self, node: int) -> Doubles:
        return self.levels[self.level_starts[node] : self.level_starts[node + 1]]

    def lighter_child(self, node: int) -> int:
        left, right = self.children_left[node], self.children_right[node]
        return int(
            right
            if self.weighted_n_node_samples[left] >= self.weighted_n_node_samples[right]
            else left
        )

    def apply(self, X: Table, n_jobs: int | None = None) -> Indices:
        """Each row's leaf. Categories must be given as their codes."""
        n_threads = thread_count(n_jobs)
        rows = as_rows(X, "X", n_threads, allow_nan=True)
        leaves = np.empty(rows.shape[0], np.int64)
        if not extension.find_leaves(self, rows, leaves, n_threads):
            raise ValueError(
                "The arrays of tree_ do not describe a tree on these features; fit it again"
            )
        return leaves

    def predict(self, X: Table) -> Doubles:
        values = self.value.take(self.apply(X), axis=0)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Table, n_jobs: int | None = None) -> Any:
        """A CSR matrix with a 1 for each node that a row passes."""
        from scipy.sparse import csr_matrix

        nodes, parents = self.apply(X, n_jobs), self._parents()
        starts = np.r_[0, np.cumsum(self.compute_node_depths()[nodes])]
        require_memory(16 * int(starts[-1]), "The rows' paths", "pass fewer rows")
        indices, places = np.empty(starts[-1], np.int64), starts[1:] - 1
        while len(nodes):
            indices[places] = nodes
            places, nodes = places[nodes > 0] - 1, parents[nodes[nodes > 0]]
        return csr_matrix(
            (np.ones(len(indices), np.int64), indices, starts), (len(starts) - 1, self.node_count)
        )

    def compute_node_depths(self) -> Indices:
        """The number of nodes on the way to each, itself included."""
        above = self._parents()
        depths = (np.arange(self.node_count) > 0).astype(np.int64)
        while above.any():  # Each round doubles the steps that have been counted.
            depths, above = depths + depths[above], above[above]
        return depths + 1

    def compute_feature_importances(self, normalize: bool = True) -> Doubles:
        splits = np.flatnonzero(self.children_left != LEAF)
        loss = self.impurity * self.weighted_n_node_samples
        gains = loss[splits] - loss[self.children_left[splits]] - loss[self.children_right[splits]]
        totals = (
            np.bincount(self.feature[splits], gains, self.n_features)
            / self.weighted_n_node_samples[0]
        )
        return totals / totals.sum() if normalize and totals.sum() > 0 else totals

    def _parents(self) -> Indices:
        parents, splits = (
            np.zeros(self.node_count, np.int64),
            np.flatnonzero(self.children_left != LEAF),
        )
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        return parents


def best_split(
    X: Table,
    y: ArrayLike,
    *,
    criterion: str = "gini",
    sample_weight: ArrayLike | None = None,
    categorical: ArrayLike = (),
    min_samples_leaf: int = 1,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Split | None:
    """The split of the rows that lowers their impurity most; None if they are pure or all alike.

    `y` holds classes, or targets under a regression criterion. NaN in `X` is a missing value, and
    `categorical` lists the columns whose values are categories. `random_state` breaks ties.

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
        classes, codes = np.unique(labels, return_inverse=True)
        column, n_classes = codes.astype(np.int32)[:, None], len(classes)
    else:
        column, n_classes = as_rows(labels[:, None], "y", 1).values.astype(np.float64), 1
    is_categorical = np.zeros(d, bool)
    is_categorical[np.asarray(categorical, int)] = True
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
    rows = data.rows
    if data.criterion in TARGET_CRITERIA:
        check_range(float(np.abs(data.y).max()))
    if data.criterion == "poisson" and data.y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if data.criterion == "poisson" and data.y.sum() <= 0:
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
    if rows.is_sparse and data.is_categorical.any():
        raise TypeError("Categorical features need dense rows, not sparse ones; use X.toarray()")
    require_memory(8 * rows.values.size, "Sorting the columns", "use fewer rows or features")

    def make_tree(count: int, n_levels: int, depth: int) -> Tree:
        shape = count, data.y.shape[1], data.n_classes
        require_memory(8 * math.prod(shape), f"The values of {count:,} nodes", "limit max_depth")
        left, right, feature, sizes = (np.empty(count, np.int64) for _ in range(4))
        threshold, impurity, weights = (np.empty(count) for _ in range(3))
        return Tree(
            rows.shape[1],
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
            np.empty(count + 1, np.int64),
            np.empty(n_levels),
        )

    sparse = _sparse_columns(rows, data.weights) if rows.is_sparse else None
    return extension.grow_cart(data, sparse, limits, make_tree, n_threads, progress)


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


def weakest_links(tree: Tree, most: float) -> tuple[Flags, Doubles, Doubles]:
    """The nodes that remain at the strength `most`, and each step's strength and leaf impurity."""
    remains, alphas, impurities = (
        np.empty(tree.node_count, bool),
        np.empty(tree.node_count),
        np.empty(tree.node_count),
    )
    n_steps = extension.prune_weakest_links(tree, most, remains, alphas, impurities)
    return remains, alphas[:n_steps].copy(), impurities[:n_steps].copy()


def pruned(tree: Tree, alpha: float) -> Tree:
    kept = weakest_links(tree, alpha)[0]
    splits = kept & (tree.children_left != LEAF) & kept[tree.children_left]
    numbers, n_levels = np.cumsum(kept) - 1, np.diff(tree.level_starts)
    result = Tree(
        tree.n_features,
        tree.n_classes,
        0,
        np.where(splits, numbers[tree.children_left], LEAF)[kept],
        np.where(splits, numbers[tree.children_right], LEAF)[kept],
        np.where(splits, tree.feature, UNDEFINED)[kept],
        np.where(splits, tree.threshold, UNDEFINED)[kept],
        tree.impurity[kept],
        tree.n_node_samples[kept],
        tree.weighted_n_node_samples[kept],
        (tree.missing_go_to_left * splits)[kept],
        tree.value[kept],
        np.r_[0, np.cumsum((n_levels * splits)[kept])],
        tree.levels[np.repeat(splits, n_levels)],
    )
    result.max_depth = int(result.compute_node_depths().max()) - 1
    return result
