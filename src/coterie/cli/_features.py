"""The chosen columns as one array, in memory or else in a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._blockwise._scratch import scratch_array
from coterie._types import Flags, Floats, Indices, Progress
from coterie.cli._cells import Cells, Column

_MOST_CHECKED_FOR_TOTALS = 1 << 20
_ROWS_PER_TRANSPOSE = 2048


class Features(NamedTuple):
    """`X` and `keys` have only the rows that are `kept`."""

    X: Floats
    keys: Indices  # The places of each row's groups, or of its class, among their levels.
    kept: Flags
    n_missing: dict[str, int]  # By column.


def stacked(columns: Sequence[Floats], out: NDArray[Any]) -> NDArray[Any]:
    """A strip of rows at a time, which stays in cache while its columns are written."""
    for first in range(0, len(out), _ROWS_PER_TRANSPOSE):
        strip = slice(first, first + _ROWS_PER_TRANSPOSE)
        out[strip] = np.array([column[strip] for column in columns]).T
    return out


def read_features(
    cells: Cells,
    columns: Sequence[Column],
    keys: Sequence[Column],
    keep_missing: bool,
    scratch: Path,
    progress: Progress,
) -> Features:
    table, d, dtype = cells.table, len(columns), cells.dtype_of(columns)
    X = scratch_array((table.n_rows, d), dtype, scratch)
    codes = scratch_array((table.n_rows, len(keys)), np.int64, scratch)
    kept = scratch_array((table.n_rows,), bool, scratch)
    kept.fill(True)
    n_missing, n_kept = np.zeros(d + len(keys), np.int64), 0
    for span, values in cells.blocks([*columns, *keys]):
        for at, column in enumerate(values):
            if (missing := np.isnan(column)).any():
                n_missing[at] += missing.sum()
                if at >= d or not keep_missing:
                    kept[span] &= ~missing
        if not kept[span].all():
            values = [column[kept[span]] for column in values]
        filled = slice(n_kept, n_kept := n_kept + len(values[0]))
        stacked(values[:d], X[filled])
        if keys:
            stacked(values[d:], codes[filled])
        if progress:
            progress(span.stop / table.n_rows)
    counts = {
        column.name: int(count)
        for column, count in zip([*columns, *keys], n_missing, strict=True)
        if count
    }
    if not n_kept:
        worst = max(counts, key=counts.__getitem__)
        raise ValueError(
            f"every row has a missing cell, most of all in {worst!r}; --exclude that column, or "
            "--impute"
        )
    if 3 < n_kept <= _MOST_CHECKED_FOR_TOTALS and _ends_in_totals(X[:n_kept]):
        table.notices.append("the last row is the sum of the others; if it is a total, remove it")
    return Features(X[:n_kept], codes[:n_kept], kept, counts)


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
