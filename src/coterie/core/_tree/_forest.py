"""Growing many CART trees at once, and predicting with them."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Indices, Progress
from coterie._native import extension
from coterie.core._data import Rows, require_memory, thread_count
from coterie.core._tree._cart import Limits, TrainingSet, checked_columns, empty_tree
from coterie.core._tree._fitted_tree import Tree


class Sampling(NamedTuple):
    """The `sampling` of csrc/tree/tree.h."""

    n_draws: int
    weights: Doubles | None
    cumulative_chances: Doubles | None
    balances_classes: bool
    min_leaf_share: float


class NodeRecords(NamedTuple):
    """A tree that is stored as scikit-learn's array of records. It can predict without a copy."""

    nodes: NDArray[np.void]
    value: Doubles
    n_classes: Indices

    def apply(self, rows: Rows, n_jobs: int | None) -> Indices:
        return forest_leaves([self], rows, thread_count(n_jobs))[:, 0]


class RecordLayout(NamedTuple):
    """The size of a node's record and the offsets of its fields, in bytes."""

    size: int
    left_child: int
    right_child: int
    feature: int
    threshold: int
    missing_go_to_left: int


Trees = list[Tree] | list[NodeRecords]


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
    trees: Trees, rows: Rows, n_threads: int, skipped: NDArray[np.uint8] | None = None
) -> Doubles:
    """Return the sum of each row's leaf values. `skipped` has a bit for each tree and row."""
    require_memory(
        8 * rows.shape[0] * trees[0].value[0].size, "The table of votes", "pass the rows in batches"
    )
    sums = np.zeros((rows.shape[0], *trees[0].value.shape[1:]))
    _ask(trees, rows, skipped, sums, None, n_threads)
    return sums


def forest_leaves(trees: Trees, rows: Rows, n_threads: int) -> Indices:
    require_memory(
        8 * rows.shape[0] * len(trees), "The table of leaves", "pass the rows in batches"
    )
    leaves = np.empty((rows.shape[0], len(trees)), np.int64)
    _ask(trees, rows, None, None, leaves, n_threads)
    return leaves


@functools.cache
def _layout_of(record: np.dtype[np.void]) -> RecordLayout:
    names = RecordLayout._fields[1:]
    fields: Any = record.fields
    types = [fields[name][0] for name in names]
    if record.itemsize % 8 or types != [np.int64, np.int64, np.int64, np.float64, np.uint8]:
        raise TypeError(f"The nodes have an unknown layout, {record}; upgrade coterie")
    return RecordLayout(record.itemsize, *(fields[name][1] for name in names))


def _ask(
    trees: Trees,
    rows: Rows,
    skipped: NDArray[np.uint8] | None,
    sums: Doubles | None,
    leaves: Indices | None,
    n_threads: int,
) -> None:
    layout = _layout_of(trees[0].nodes.dtype) if isinstance(trees[0], NodeRecords) else None
    if not extension.ask_forest(trees, layout, rows, skipped, sums, leaves, n_threads):
        raise ValueError("estimators_ are not trees on these features and classes; fit again")
