"""The one place that decides what a column holds, for NumPy, pandas, Polars and Arrow."""

import re
from collections.abc import Iterator
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Flags, Table

# The libraries' types share no interface, and none of the libraries need be installed. So each
# kind has a pattern for the start of a type's name, in lower case. The first that matches decides.
_KINDS = {
    "category": r"categor|enum|dictionary",
    "time": r"date|time|duration|period|extension<pandas\.period|sparse\[(date|time)",
    "other": r"interval|struct|sparse\[object",
    "number": r"u?int|float|double|halffloat|decimal|sparse",
    "boolean": r"bool",
    "text": r"str|large_string|utf8|[<>|][us]\d",
    "list": r"(large_|fixed_size_)?list|array",
    "object": r"object",
}
# What str() and the usual file formats write for a missing number.
_MISSING_TEXTS = frozenset(["", "nan", "none", "na", "<na>", "n/a", "#n/a", "null", "?"])
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
# Digits that float64 would not keep: a leading zero, as in a postal code, or a long identifier.
_CODE = re.compile(r"0\d+|\d{16,}", re.ASCII)


class FrameColumn(NamedTuple):
    """A column of a data frame. `cells` holds only the values that are `present`.

    `kind` is the kind of the column's dtype: a key of `_KINDS`.
    """

    cells: NDArray[Any]
    present: Flags
    kind: str

    @property
    def holds_numbers(self) -> bool:
        if self.cells.dtype != object:
            return self.cells.dtype.kind in "biuf"
        types = set(map(type, self.cells))
        return all(issubclass(own, Real | Decimal | np.bool_) for own in types)

    def as_numbers(self, *, unless_codes: bool) -> NDArray[Any] | None:
        """Return the cells as numbers, even if they are text, or None if any is not a number.

        With `unless_codes`, also return None for text that looks like codes or has no number at
        all.
        """
        if self.holds_numbers:
            return self.cells
        numbers = np.full(len(self.cells), np.nan)
        for row, cell in enumerate(self.cells):
            text = (
                (cell.decode("latin-1") if isinstance(cell, bytes) else str(cell)).strip().lower()
            )
            if text in _MISSING_TEXTS:
                continue
            if not _NUMBER.fullmatch(text) or (unless_codes and _CODE.fullmatch(text)):
                return None
            numbers[row] = float(text)
        return None if unless_codes and not np.isfinite(numbers).any() else numbers


def exceeds_float64(cells: NDArray[Any]) -> bool:
    """Return whether these are integers so large that float64 merges neighboring ones."""
    if cells.dtype.kind not in "iu":
        return False
    return max(int(cells.max(initial=0)), -int(cells.min(initial=0))) > 2**53


def kind_of_type(dtype: object) -> str:
    """Return a key of `_KINDS`. The kind of an "object" column must be found from its cells."""
    name = str(dtype).lower()
    return next((kind for kind, start in _KINDS.items() if re.match(start, name)), "other")


def column_names(X: Table) -> list[Any] | None:
    """Return the names of a data frame's columns."""
    names = getattr(X, "column_names", getattr(X, "columns", None))
    return None if names is None else list(names)


def column_types(X: Table) -> list[Any]:
    """Return the dtypes of a data frame's columns, or an empty list for any other input."""
    if hasattr(X, "column_names") and hasattr(X, "schema"):
        return list(X.schema.types)
    return list(getattr(X, "dtypes", ())) if hasattr(X, "columns") else []


def read_column(column: Any) -> FrameColumn:
    """Read a series, an Arrow array, or anything that NumPy can convert to a vector."""
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    if hasattr(column, "notna"):
        cells, present = column.to_numpy(), np.asarray(column.notna())
    else:
        # Arrow's dictionaries lose their nulls on the way to NumPy.
        is_encoded = hasattr(dtype, "index_type")
        cells = np.asarray(column.cast(dtype.value_type) if is_encoded else column)  # type: ignore[union-attr]
        if cells.dtype.kind == "T":
            cells = cells.astype(object)
        present = cells == cells
        if cells.dtype == object:
            present &= np.not_equal(cells, np.array(None))
        if np.ma.isMaskedArray(column):
            present &= ~np.ma.getmaskarray(column)
    return FrameColumn(
        cells[present], present, kind_of_type(cells.dtype if dtype is None else dtype)
    )


def read_columns(table: Table) -> Iterator[FrameColumn]:
    """Yield each column of a data frame or of a NumPy array."""
    names = column_names(table)
    for j in range(table.shape[1]):
        if hasattr(table, "iloc"):
            yield read_column(table.iloc[:, j])
        elif hasattr(table, "column_names"):
            yield read_column(table.column(j))
        else:
            yield read_column(table[:, j] if names is None else table[names[j]])
