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
from coterie._common import Flags, Table
from coterie.core._data import (
    Rows,
    column_names,
    column_types,
    describe_column,
    exceeds_float64,
    kind_of_type,
)
from coterie.core._metric import mixed_rows, named_categories

# Text is an identifier if at least this share of its values differ, in at least this many rows.
_IDENTIFIER_SHARE, _IDENTIFIER_ROWS = 0.95, 10


class TreeEstimator(Estimator):
    """An estimator that codes categories by their indices in `categories_`, or -1 if unseen."""

    categorical_features: Any
    # The feature names, and the category names of each feature that holds codes. A `TableModel`
    # sets them for the exports. They are not saved with the tree.
    _table_names: tuple[list[str], dict[int, list[str]]] | None = None

    def _name_features(self, names: list[str], levels: dict[int, list[str]]) -> None:
        for tree in (self, *getattr(self, "estimators_", ())):
            tree._table_names = names, levels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_training(self, X: Table) -> Rows:
        wanted = self.categorical_features
        by_type = isinstance(wanted, str)
        if wanted is None or (by_type and not _may_hold_categories(X)):
            rows = self._read(X, reset=True, allow_nan=not hasattr(X, "tocsr"))
            self.is_categorical_ = np.zeros(rows.shape[1], bool)
            self.categories_: list[Any] | None = None
            _warn_if_rounded(X, self.is_categorical_)
            return rows
        if hasattr(X, "tocsr"):
            raise TypeError(
                "Categorical features need dense rows, not sparse ones; use X.toarray()"
            )
        params = None if by_type else {"categorical": wanted}
        rows = mixed_rows(X, "X", params)
        self._check_features(X, rows, reset=True)
        assert rows.categories is not None
        self.is_categorical_ = np.array([levels is not None for levels in rows.categories])
        self.categories_ = learn_categories(rows)
        _warn_if_rounded(X, self.is_categorical_)
        declared = named_categories(params, X, rows.shape[1])
        declared |= {
            j for j, dtype in enumerate(column_types(X)) if kind_of_type(dtype) == "category"
        }
        for j in sorted({*np.flatnonzero(self.is_categorical_).tolist()} - declared):
            n_present = np.count_nonzero(~np.isnan(rows.values[:, j]))
            if len(self.categories_[j]) >= max(_IDENTIFIER_SHARE * n_present, _IDENTIFIER_ROWS):
                # A split on it would separate any training rows, and tell nothing of new ones.
                self.categories_[j], rows.values[:, j] = np.array([""]), 0
                warnings.warn(
                    f"X has a different text in nearly every row of {describe_column(X, j)}, so it "
                    "is left out as an identifier; to use it, name it in categorical_features",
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
            X.astype(np.float64)  # Text that parses as numbers is read as numbers.
        except ValueError:
            return True
    return any(kind_of_type(dtype) in ("text", "category", "object") for dtype in column_types(X))


def _warn_if_rounded(X: Table, is_categorical: Flags) -> None:
    """Warn if integers, such as nanosecond timestamps, are too large for float64."""
    names = column_names(X)
    dtypes = column_types(X) if names else [getattr(X, "dtype", None)] * len(is_categorical)
    if not names and not (isinstance(X, np.ndarray) and exceeds_float64(X)):
        return
    for j, dtype in enumerate(dtypes):
        if is_categorical[j] or "int64" not in str(dtype).lower():
            continue
        cells = X.iloc[:, j] if hasattr(X, "iloc") else X[names[j]] if names else X[:, j]
        if exceeds_float64(np.asarray(cells)):
            warnings.warn(
                f"X has integers above 2^53 in {describe_column(X, j)}, so splits are rounded to "
                "16 digits; subtract the least of them, or name it in categorical_features",
                stacklevel=5,
            )
