"""The chosen columns as one array, in memory or else in a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Flags, Floats, Indices, Progress
from coterie._tables._cells import Block, Cells
from coterie._tables._delimited import remedy_for_tabs
from coterie._tables._model import Column, is_sparse
from coterie.core._data import scratch_array

_MOST_CHECKED_FOR_TOTALS = 1 << 20


class Features(NamedTuple):
    """`X` and `keys` have only the rows that are `kept`."""

    X: Any  # A CSR array if the file is sparse.
    keys: Indices  # The places of each row's groups, or of its class, among their levels.
    kept: Flags
    n_missing: dict[str, int]  # By column.


def read_features(
    cells: Cells,
    columns: Sequence[Column],
    keys: Sequence[Column],
    keep_missing: bool,
    scratch: Path | None,
    progress: Progress,
) -> Features:
    table, sparse = cells.table, cells.table.sparse is not None
    shape = (0 if sparse else table.n_rows, len(columns))
    X: Any = scratch_array(shape, cells.dtype_of(columns), scratch)
    codes = scratch_array((table.n_rows, len(keys)), np.int64, scratch)
    kept = scratch_array((table.n_rows,), bool, scratch)
    n_missing, n_kept = np.zeros(len(columns) + len(keys), np.int64), 0
    for block in cells.blocks(columns, keys):
        n_missing += count_missing(block)
        whole = ~np.isnan(block.keys).any(axis=1)
        if not keep_missing and not sparse and n_missing[: len(columns)].any():
            whole &= ~np.isnan(block.X).any(axis=1)
        kept[block.span] = whole
        rows = slice(None) if whole.all() else whole
        filled = slice(n_kept, n_kept := n_kept + int(whole.sum()))
        codes[filled] = block.keys[rows]
        if sparse:
            X = block.X[rows]
        else:
            X[filled] = block.X[rows]
        if progress:
            progress(block.span.stop / table.n_rows)
    counts = missing_by_name([*columns, *keys], n_missing)
    if not n_kept:
        worst = max(counts, key=counts.__getitem__)
        raise ValueError(
            f"every row has a missing cell, most of all in {worst!r}; --exclude that column, or "
            f"--impute{remedy_for_tabs(table.delimiter)}"
        )
    if not sparse and 3 < n_kept <= _MOST_CHECKED_FOR_TOTALS and _ends_in_totals(X[:n_kept]):
        table.notices.append("the last row is the sum of the others; if it is a total, remove it")
    return Features(X[:n_kept], codes[:n_kept], kept, counts)


def count_missing(block: Block) -> Indices:
    """The missing cells of each feature, and then of each key."""

    def count(values: Any) -> Indices:
        if is_sparse(values) or not (missing := np.isnan(values)).any():
            return np.zeros(values.shape[1], np.int64)
        return np.count_nonzero(missing, axis=0)

    return np.concatenate([count(block.X), count(block.keys)])


def missing_by_name(columns: Sequence[Column], counts: Indices) -> dict[str, int]:
    return {columns[at].name: int(counts[at]) for at in np.flatnonzero(counts).tolist()}


def _ends_in_totals(X: Floats) -> bool:
    """A column of totals is enough: the others may hold means, or nothing that adds up."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(
            (np.isclose(X[:-1].sum(axis=0), X[-1], 1e-4, 0) & (X[-1] > X[:-1].max(axis=0))).any()
        )


def group_keys(codes: Indices, by: Sequence[Column]) -> tuple[list[tuple[str, ...]], Indices]:
    """The distinct rows of keys, as text, and each row's place among them."""
    groups = np.zeros(len(codes), np.int64)
    for column in codes.T:
        _, firsts, groups = np.unique(groups * (column.max() + 1) + column, True, True)
    texts = [
        np.asarray(column.levels)[own].tolist()
        for column, own in zip(by, codes[firsts].T, strict=True)
    ]
    return list(zip(*texts, strict=True)), groups
