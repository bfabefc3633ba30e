"""The categories of a mixed table's columns: text, or numbers that the user calls categories.

`categories_` has None for a column of quantities, and otherwise the column's sorted categories.
"""

from typing import Any

import numpy as np

from coterie._base._estimator import StrOptions
from coterie.core._data import Rows

CATEGORICAL_FEATURES = [StrOptions({"from_dtype"}), "array-like", None]


def learn_categories(rows: Rows) -> list[Any]:
    """`mixed_rows` has listed those of text, and left an empty list for those of numbers."""
    assert rows.categories is not None
    return [
        levels if levels is None or len(levels) else np.unique(cells[~np.isnan(cells)])
        for levels, cells in zip(rows.categories, rows.values.T, strict=True)
    ]


def text_categories(categories: list[Any]) -> list[Any]:
    """The reverse, by which `mixed_rows` reads new rows."""
    return [
        levels if levels is None or levels.dtype.kind == "U" else np.empty(0, str)
        for levels in categories
    ]


def code_categories(rows: Rows, categories: list[Any]) -> Rows:
    """In place, each category becomes its place in its list, or -1 if it is new. NaN stays."""
    for levels, cells in zip(categories, rows.values.T, strict=True):
        if levels is None:
            continue
        if levels.dtype.kind == "U":
            cells[cells >= len(levels)] = -1
        else:
            places = np.where(np.isin(cells, levels), np.searchsorted(levels, cells), -1)
            np.copyto(cells, places, where=~np.isnan(cells))
    return rows
