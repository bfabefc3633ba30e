"""Growing many CART trees at once, and predicting with them."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Indices, Progress
from coterie._native import extension
from coterie.core._data import Rows, require_memory
from coterie.core._tree._cart import Limits, TrainingSet, checked_columns, empty_tree
from coterie.core._tree._fitted_tree import Tree


class Sampling(NamedTuple):
    """The `sampling` of csrc/tree/tree.h."""

    n_draws: int
    weights: Doubles | None
    cumulative_chances: Doubles | None
    balances_classes: bool
    min_leaf_share: float


def grow_forest(
    data: TrainingSet,
    limits: Limits,
    n_classes: Indices,
    seeds: list[int],
    sampling: Sampling,
    n_threads: int,
    progress: Progress,
) -> list[Tree]:
    """Grow a tree for each seed, on the rows that `RandomState(seed).choice` would draw."""
    sparse = checked_columns(data._replace(weights=None))
    make_tree = functools.partial(empty_tree, data, n_classes, is_lean=True)
    return extension.grow_forest(
        data, sparse, limits, np.array(seeds, np.int32), sampling, make_tree, n_threads, progress
    )


def summed_values(
    trees: list[Tree], rows: Rows, n_threads: int, skipped: NDArray[np.uint8] | None = None
) -> Doubles:
    """Return the sum of each row's leaf values. `skipped` has a bit for each tree and row."""
    require_memory(
        8 * rows.shape[0] * trees[0].value[0].size, "The table of votes", "pass the rows in batches"
    )
    sums = np.zeros((rows.shape[0], *trees[0].value.shape[1:]))
    _require_trees(extension.ask_forest(trees, rows, skipped, sums, None, n_threads))
    return sums


def forest_leaves(trees: list[Tree], rows: Rows, n_threads: int) -> Indices:
    require_memory(
        8 * rows.shape[0] * len(trees), "The table of leaves", "pass the rows in batches"
    )
    leaves = np.empty((rows.shape[0], len(trees)), np.int64)
    _require_trees(extension.ask_forest(trees, rows, None, None, leaves, n_threads))
    return leaves


def _require_trees(are_valid: bool) -> None:
    if not are_valid:
        raise ValueError("estimators_ are not trees on these features and classes; fit again")
