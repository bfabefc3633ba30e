"""The categories of a mixed table's columns: text, or numbers that the user calls categories.

`categories_` has None for a numeric column, and otherwise the column's sorted categories.
"""

from typing import Any

import numpy as np

from coterie._base._sklearn_internals import StrOptions
from coterie.core._data import Rows

CATEGORICAL_FEATURES = [StrOptions({"from_dtype"}), "array-like", None]


def learn_categories(rows: Rows) -> list[Any]:
    """Return each column's sorted categories, or None for a numeric column.

    `mixed_rows` has already listed text categories, and left an empty list for numeric ones.
    """
    assert rows.categories is not None
    return [
        levels if levels is None or len(levels) else np.unique(cells[~np.isnan(cells)])
        for levels, cells in zip(rows.categories, rows.values.T, strict=True)
    ]


def text_categories(categories: list[Any]) -> list[Any]:
    """Undo `learn_categories`, giving the lists that `mixed_rows` needs to read new rows."""
    return [
        levels if levels is None or levels.dtype.kind == "U" else np.empty(0, str)
        for levels in categories
    ]


def code_categories(rows: Rows, categories: list[Any]) -> Rows:
    """Replace each category, in place, by its index in its list, or -1 if it is new. NaN stays."""
    for levels, cells in zip(categories, rows.values.T, strict=True):
        if levels is None:
            continue
        if levels.dtype.kind == "U":
            cells[cells >= len(levels)] = -1
        else:
            codes = np.where(np.isin(cells, levels), np.searchsorted(levels, cells), -1)
            np.copyto(cells, codes, where=~np.isnan(cells))
    return rows
