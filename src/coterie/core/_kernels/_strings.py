"""Strings in the form that C reads: sparse rows, of characters or of counts of substrings."""

from typing import Any

import numpy as np

from coterie._common import Indices, Table
from coterie.core._data import Rows, interruptibly, require_memory, starts_of

_QUICK_SORT = 200_000


def as_strings(X: Table, name: str) -> list[str]:
    """Return a checked list, from a sequence of strings or a table with one column of them."""
    cells = np.asarray(X, object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1 or not len(cells):
        raise ValueError(
            f"A string kernel needs a list of at least one string, and {name} has the shape "
            f"{cells.shape}"
        )
    strings: list[str] = cells.tolist()
    for row, cell in enumerate(cells):
        if not isinstance(cell, str):
            raise TypeError(
                f"A string kernel needs strings, and row {row} of {name} is {cell!r:.40}; convert "
                "or drop it"
            )
    return strings


def characters(strings: list[str]) -> Rows:
    """Return the strings as sparse rows whose column indices hold the code points."""
    codes = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<i4")
    starts = starts_of(np.fromiter(map(len, strings), np.int64, len(strings)))
    return Rows(np.zeros(len(codes), np.float32), (len(strings), 1), starts=starts, columns=codes)


def _unique(values: Indices, **wanted: Any) -> Any:
    return interruptibly(lambda: np.unique(values, **wanted), is_long=len(values) > _QUICK_SORT)


def _substring_numbers(codes: Indices, length: int) -> Indices:
    """Number the start positions so that equal substrings get equal numbers, by prefix doubling."""
    numbers, covered = np.cumsum(np.bincount(codes) > 0)[codes] - 1, 1
    while covered < length:
        shift, base = min(covered, length - covered), int(numbers.max()) + 1
        numbers = numbers[:-shift] * base + numbers[shift:]
        covered += shift
        if base * base > len(codes):
            numbers = _unique(numbers, return_inverse=True)[1]
    return numbers


def substring_counts(strings: list[str], length: int) -> Rows:
    """Return how often each substring of this length occurs in each string."""
    text, n = characters(strings), len(strings)
    assert text.starts is not None
    assert text.columns is not None
    require_memory(64 * len(text.columns), "Counting substrings", "pass fewer strings at a time")
    owners = np.repeat(np.arange(n), np.diff(text.starts))
    offsets = np.flatnonzero(text.starts[1:][owners] - np.arange(len(owners)) >= length)
    numbers = (
        _substring_numbers(text.columns.astype(np.int64), length)[offsets]
        if len(offsets)
        else offsets
    )
    width = int(numbers.max(initial=0)) + 1
    cells, counts = _unique(owners[offsets] * width + numbers, return_counts=True)
    starts = starts_of(np.bincount(cells // width, minlength=n))
    return Rows(
        counts.astype(np.float64),
        (n, width),
        starts=starts,
        columns=(cells % width).astype(np.int32),
    )


def sparse_range(rows: Rows, first: int, end: int) -> Rows:
    """Return a view of consecutive sparse rows."""
    assert rows.starts is not None
    assert rows.columns is not None
    starts = rows.starts[first : end + 1]
    stored = slice(starts[0], starts[-1])
    return Rows(
        rows.values[stored],
        (end - first, rows.shape[1]),
        starts=starts - starts[0],
        columns=rows.columns[stored],
    )
