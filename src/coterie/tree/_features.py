"""Tables of numbers, categories and missing cells, as trees read them."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie._base import (
    Estimator,
    Shapes,
    check_categories,
    code_categories,
    learn_categories,
    require,
    text_categories,
)
from coterie._common import Table
from coterie.core._data import Rows, column_names, column_types, describe_column, kind_of_type
from coterie.core._metric import mixed_rows

# With fewer rows, all values may differ by chance.
_IDENTIFIER_ROWS = 10


class TreeEstimator(Estimator):
    """Reads categories as their places in `categories_`. An unseen one is -1."""

    categorical_features: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_training(self, X: Table) -> Rows:
        _warn_if_rounded(X)
        wanted = self.categorical_features
        by_type = isinstance(wanted, str)
        if wanted is None or (by_type and not _may_hold_categories(X)):
            rows = self._read(X, reset=True, allow_nan=not hasattr(X, "tocsr"))
            self.is_categorical_ = np.zeros(rows.shape[1], bool)
            self.categories_: list[Any] | None = None
            return rows
        if hasattr(X, "tocsr"):
            raise TypeError(
                "Categorical features need dense rows, not sparse ones; use X.toarray()"
            )
        rows = mixed_rows(X, "X", None if by_type else {"categorical": wanted})
        self._check_features(X, rows, reset=True)
        assert rows.categories is not None
        self.is_categorical_ = np.array([levels is not None for levels in rows.categories])
        self.categories_ = learn_categories(rows)
        for j in np.flatnonzero(self.is_categorical_):
            levels, n_present = self.categories_[j], np.count_nonzero(~np.isnan(rows.values[:, j]))
            if levels.dtype.kind == "U" and len(levels) == n_present >= _IDENTIFIER_ROWS:
                warnings.warn(
                    f"X has a different text in every row of {describe_column(X, int(j))}, so a "
                    "tree can only memorise it; drop that column",
                    stacklevel=5,
                )
        return code_categories(rows, self.categories_)

    def _read_new(self, X: Table) -> Rows:
        check_is_fitted(self)
        if self.categories_ is None:
            return self._read(X, reset=False, allow_nan=not hasattr(X, "tocsr"))
        if column_names(X) is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
        rows = mixed_rows(X, "X", None, text_categories(self.categories_))
        return code_categories(rows, self.categories_)

    def _check_features(self, X: Table, rows: Rows, *, reset: bool) -> None:
        shaped = X if column_names(X) is not None else np.empty((0, rows.shape[1]))
        validate_data(self, shaped, reset=reset, skip_check_array=True)

    def _check_state(self, state: Shapes) -> None:
        marked = state.array("is_categorical_", "flags", "d")
        if state.has("categories_"):
            check_categories(state)
        listed = [levels is not None for levels in self.categories_ or [None] * len(marked)]
        require(marked.tolist() == listed, "is_categorical_ does not match categories_")


def _may_hold_categories(X: Table) -> bool:
    if isinstance(X, np.ndarray) and kind_of_type(X.dtype) == "text":
        try:
            X.astype(np.float64)  # Numbers that were read as text have always been numbers.
        except ValueError:
            return True
    return any(kind_of_type(dtype) in ("text", "category", "object") for dtype in column_types(X))


def _warn_if_rounded(X: Table) -> None:
    """Nanosecond timestamps and long identifiers do not fit float64."""
    names = column_names(X)
    dtypes = column_types(X) if names else [X.dtype] if isinstance(X, np.ndarray) else []
    for j, dtype in enumerate(dtypes):
        if "int64" not in str(getattr(getattr(dtype, "categories", None), "dtype", dtype)).lower():
            continue
        cells = np.asarray(X.iloc[:, j] if hasattr(X, "iloc") else X[names[j]] if names else X)
        if cells.dtype.kind in "iu" and cells.size and max(cells.max(), -int(cells.min())) > 2**53:
            column = j if names else int(np.abs(cells).argmax()) % cells.shape[-1]
            warnings.warn(
                f"X has integers above 2^53 in {describe_column(X, column)}, and float64 merges "
                "neighbouring ones; subtract the least of them, or give them as text",
                stacklevel=5,
            )
