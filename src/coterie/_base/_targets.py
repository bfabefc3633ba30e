"""Checked targets for supervised estimators."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from coterie._common import Doubles, Floats, Labels, Table
from coterie.core._data import as_rows, as_weights, encode_values, steps_of


def _check_length(y: Table, n_rows: int, owner: object) -> None:
    if y is None:
        raise ValueError(
            f"This {type(owner).__name__} estimator requires y to be passed, but the target y is "
            "None."
        )
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if shape[:1] != (n_rows,) or len(shape) > 2:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, and "
            f"y has the shape {shape}; give one target, or one row of targets, for each"
        )


def _label_array(y: Table) -> NDArray[Any]:
    """Return `y` as an array.

    NumPy itself would convert nullable labels to float, which merges large integers.
    """
    if hasattr(y, "isna"):
        _refuse_missing(y, y.isna())
        if y.ndim == 2 and hasattr(y, "iloc"):
            return np.column_stack([_label_array(y.iloc[:, j]) for j in range(y.shape[1])])
        dtype = getattr(y.dtype, "numpy_dtype", None)
        if not hasattr(y, "iloc") or isinstance(y.dtype, np.dtype):
            return y.to_numpy(dtype)
        return np.concatenate([y.iloc[step].to_numpy(dtype) for step in steps_of(len(y))])
    if isinstance(y, list | tuple) and y and isinstance(y[0], str):
        labels = np.concatenate([np.asarray(y[step]) for step in steps_of(len(y))])
    else:
        labels = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if labels.dtype.kind == "T":  # scikit-learn cannot read NumPy's StringDType.
        labels = labels.astype(object)
    if labels.dtype == object or (labels.dtype.kind == "U" and not isinstance(y, np.ndarray)):
        cells = np.asarray(y, object)  # NumPy has converted any NaN among the strings to text.
        parts = (cells[step] for step in steps_of(len(cells)))
        missing = [(part != part) | np.equal(part, np.array(None)) for part in parts]
        _refuse_missing(y, np.concatenate(missing))
    return labels


def _refuse_missing(y: Table, missing: ArrayLike) -> None:
    rows = np.reshape(missing, (len(np.asarray(missing)), -1)).any(axis=1)
    if rows.any():
        name = f" in column {y.name!r}" if getattr(y, "name", None) else ""
        raise ValueError(
            f"Input y contains NaN{name} (first in row {rows.argmax()}); drop those rows"
        )


def _encode_by_counting(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    present = np.bincount(labels.astype(np.intp, copy=False)) > 0
    return np.flatnonzero(present).astype(labels.dtype), (present.cumsum(dtype=np.int32) - 1)[
        labels
    ]


def encode_classes(
    y: Table, n_rows: int, owner: object, *, warn_on_column: bool = True
) -> tuple[list[NDArray[Any]], Labels]:
    """Return each output's sorted classes, and the class indices, of shape (n, n_outputs)."""
    _check_length(y, n_rows, owner)
    labels = _label_array(y)
    if labels.dtype.kind in "fc":
        as_rows(labels.reshape(n_rows, -1), "y", 1)
    if warn_on_column and labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape of "
            "y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
    columns = labels.reshape(n_rows, -1).T
    # Small non-negative integers are valid labels, and are encoded by counting. Checking and
    # encoding other labels both sort them, which would take a tenth of a large linear fit.
    if (
        labels.dtype.kind in "iu"
        and labels.size
        and 0 <= labels.min() <= labels.max() < n_rows // 2
    ):
        found = [_encode_by_counting(column) for column in columns]
    else:
        # The check also sorts. For text it needs only the dtype, unless most labels are distinct.
        is_text = labels.dtype.kind in "OU"
        check_classification_targets(labels[:2] if is_text else labels)
        found = [encode_values(column) for column in columns]
        if is_text and 2 * len(found[0][0]) > n_rows:
            check_classification_targets(labels)
    return [classes for classes, _ in found], np.stack(
        [codes for _, codes in found], axis=1, dtype=np.int32
    )


def encode_one_output(y: Table, n_rows: int, owner: object) -> tuple[NDArray[Any], Labels]:
    """Return the sorted classes and each row's class index. Only one output is allowed."""
    classes, codes = encode_classes(y, n_rows, owner)
    if len(classes) > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {codes.shape} instead; fit a model for "
            "each column, as MultiOutputClassifier does"
        )
    return classes[0], codes[:, 0]


def class_weight_of_rows(class_weight: Any, classes: list[NDArray[Any]], codes: Labels) -> Doubles:
    """Return each row's class weight, given the results of `encode_classes`.

    The weights of several outputs are multiplied.
    """
    return compute_sample_weight(class_weight, np.column_stack([*map(np.take, classes, codes.T)]))


def decode_classes(classes: Any, codes: NDArray[Any]) -> NDArray[Any]:
    """Undo `encode_classes`. For one output, `classes` is an array and the result is 1-D."""
    if codes.shape[1] == 1:
        return classes.take(codes[:, 0])
    return np.column_stack([*map(np.take, classes, codes.T)])


def log_shares(shares: Doubles | list[Doubles]) -> Doubles | list[Doubles]:
    """Return the logarithm of probabilities. Zero gives minus infinity, with no warning."""
    with np.errstate(divide="ignore"):
        return [*map(np.log, shares)] if isinstance(shares, list) else np.log(shares)


def real_targets(y: Table, n_rows: int, owner: object) -> Floats:
    """Return finite targets, of shape (n,) or (n, n_outputs) as they were given."""
    _check_length(y, n_rows, owner)
    values = _label_array(y)
    return as_rows(values.reshape(n_rows, -1), "y", 1).values.reshape(values.shape)


def one_target(y: Table, n_rows: int, owner: object) -> Doubles:
    """Return finite targets, where only one output is supported."""
    return column_or_1d(real_targets(y, n_rows, owner), warn=True).astype(np.float64)


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> Doubles:
    weights = as_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights
