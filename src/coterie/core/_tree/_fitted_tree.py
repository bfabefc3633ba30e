"""A fitted CART tree: its arrays, the path of a row through it, and pruning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Flags, Indices, Table
from coterie._native import extension
from coterie.core._data import as_rows, require_memory, thread_count

LEAF, UNDEFINED = -1, -2


@dataclass
class Tree:
    """A binary tree as scikit-learn's arrays, in preorder.

    At a categorical split the threshold is NaN. The categories of `levels_of(node)` then go to the
    lighter child, the right one if they weigh the same, and all others to the heavier. In a forest,
    `level_starts` is empty if there are no such categories.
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
    # Whether a split lies between two values that are equal in float32.
    has_fine_split: bool = False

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
        if not len(self.level_starts):
            return self.levels
        return self.levels[self.level_starts[node] : self.level_starts[node + 1]]

    def lighter_child(self, node: int) -> int:
        left, right = self.children_left[node], self.children_right[node]
        return int(
            right
            if self.weighted_n_node_samples[left] >= self.weighted_n_node_samples[right]
            else left
        )

    def apply(self, X: Table, n_jobs: int | None = None) -> Indices:
        """Return each row's leaf. Categories must be given as their codes."""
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
        """Return a CSR matrix with a 1 for each node that a row passes."""
        from scipy.sparse import csr_matrix

        nodes, parents = self.apply(X, n_jobs), self._parents()
        starts = np.r_[0, np.cumsum(self.compute_node_depths()[nodes])]
        require_memory(16 * int(starts[-1]), "The rows' paths", "pass fewer rows")
        indices, offsets = np.empty(starts[-1], np.int64), starts[1:] - 1
        while len(nodes):
            indices[offsets] = nodes
            offsets, nodes = offsets[nodes > 0] - 1, parents[nodes[nodes > 0]]
        return csr_matrix(
            (np.ones(len(indices), np.int64), indices, starts), (len(starts) - 1, self.node_count)
        )

    def compute_node_depths(self) -> Indices:
        """Return the number of nodes on the path to each node, itself included."""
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


def weakest_links(tree: Tree, most: float) -> tuple[Flags, Doubles, Doubles]:
    """Return the nodes that survive pruning at alpha `most`, and each step's alpha and impurity."""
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
    numbers, n_levels = (
        np.cumsum(kept) - 1,
        np.diff(tree.level_starts) if len(tree.level_starts) else np.zeros(len(kept), np.int64),
    )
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
        tree.has_fine_split,
    )
    result.max_depth = int(result.compute_node_depths().max()) - 1
    return result
