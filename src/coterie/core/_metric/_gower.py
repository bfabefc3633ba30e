"""Tables of numbers, categories and missing cells, as the floats that Gower's distance reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, MetricParams, Table
from coterie.core._data import (
    Rows,
    check_shape,
    column_names,
    describe_column,
    encode_values,
    exceeds_float64,
    read_columns,
    refuse_infinity,
    refuse_sparse,
)

# For each column: None if it is numeric, or else the names of its codes. Categories that are
# numbers are their own codes, and have no names.
Categories = Sequence[NDArray[np.str_] | None]


def mixed_rows(X: Table, name: str, params: MetricParams, known: Categories | None = None) -> Rows:
    """Encode categories as codes and missing values as NaN. `known` are the training categories."""
    if isinstance(X, Rows):
        return X
    refuse_sparse(X, "the metric 'gower'", name)
    framed = column_names(X) is not None
    table = X if framed or isinstance(X, np.ndarray) else np.array(X, object)
    n, d = check_shape(table.shape, name)
    if known is not None and len(known) != d:
        raise ValueError(
            f"{name} has {d} features, but gower is expecting {len(known)} features as input"
        )
    forced = named_categories(params, X, d) if known is None else set()
    values, categories = np.full((n, d), np.nan), list[NDArray[np.str_] | None]()
    for j, column in enumerate(read_columns(table)):
        cells, present, kind = column
        levels = None if known is None else known[j]
        # Times with a zone, and periods, come as objects. They may be categories on request.
        is_time = kind == "time" and levels is None and j not in forced
        if cells.dtype.kind == "c":
            raise ValueError(
                f"Complex data not supported, as in {describe_column(X, j)} of {name}; convert it "
                "to real numbers"
            )
        if is_time or cells.dtype.kind in "mM":
            raise ValueError(
                f"{name} has {'times' if cells.dtype == object else cells.dtype} in "
                f"{describe_column(X, j)}; drop it, or convert it to real numbers in a unit of "
                "your choice"
            )
        is_declared = known is None and (kind == "category" or j in forced)
        if levels is not None and len(levels):
            numbers = None
        elif is_declared:
            # Long identifiers stay distinct as text, but would merge as float64.
            numbers = cells if column.holds_numbers and not exceeds_float64(cells) else None
        else:
            numbers = column.as_numbers(unless_codes=known is None)
        if known is None and (is_declared or numbers is None):
            levels = np.empty(0, str)
        if numbers is not None:
            values[present, j] = numbers
        elif levels is not None and (known is None or len(levels)):
            values[present, j], levels = _codes(cells.astype(str), levels)
        else:
            raise ValueError(
                f"{name} has text in {describe_column(X, j)}, which held only numbers before; give "
                "the column one type"
            )
        categories.append(levels)
    refuse_infinity(Rows(values, (n, d)), X, name)
    magnitude = present_magnitude(values)
    return Rows(values, (n, d), magnitude, categories=categories, names=column_names(X))


def weights_by_column(weights: Mapping[Any, Any], names: Sequence[Any] | None, d: int) -> list[Any]:
    """Return a weight per column, from a mapping by name or index. Other columns weigh 1."""
    found = [1] * d
    for column, weight in weights.items():
        found[_column_index(column, names or (), d, "w")] = weight
    return found


def _column_index(column: Any, names: Sequence[Any], d: int, parameter: str) -> int:
    if column in names:
        return names.index(column)
    if column not in range(d):
        raise ValueError(f"{parameter} has {column!r}, which is no column's name or number")
    return int(column)


def present_magnitude(values: NDArray[Any]) -> float:
    """Return the largest absolute value that is not missing."""
    return float(np.fmax.reduce(np.abs(extremes(values)), axis=None, initial=0))


def extremes(values: NDArray[Any]) -> Doubles:
    """Return the least and the greatest value of each column, or NaN where there is none."""
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64)


def named_categories(params: MetricParams, X: Table, d: int) -> set[int]:
    """Return the columns that the parameter "categorical" names."""
    given, names = (params or {}).get("categorical"), list(column_names(X) or ())
    if given is None:
        return set()
    if (mask := np.asarray(given)).dtype == bool and mask.shape == (d,):
        return set(np.flatnonzero(mask).tolist())
    columns: list[Any] = [given] if np.isscalar(given) else list(given)
    return {_column_index(column, names, d, "categorical") for column in columns}


def _codes(
    cells: NDArray[np.str_], known: NDArray[np.str_]
) -> tuple[NDArray[Any], NDArray[np.str_]]:
    """Return the codes of the cells and the categories, in which new ones follow the known ones."""
    distinct, inverse = encode_values(cells)
    levels = np.concatenate([known, np.setdiff1d(distinct, known)])
    order = levels.argsort()
    return order[np.searchsorted(levels, distinct, sorter=order)][inverse], levels
