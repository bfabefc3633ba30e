"""Grouping rows by their keys."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Indices, Table
from coterie.core._data import column_names, encode_values
from coterie.core._metric import traits_of


def _ranks(column: Any) -> tuple[list[Any], Indices]:
    """Return the sorted distinct keys, and each row's index among them."""
    values = np.asarray(column)
    if values.dtype.kind == "U" and isinstance(column, list | tuple):
        # NumPy would convert any numbers and NaN in the list to text.
        values = np.array(column, object)
    if hasattr(column, "isna"):
        missing = np.asarray(column.isna())
    else:
        missing = ~(values == values) | (
            values.dtype == object and np.equal(values, np.array(None))
        )
    if missing.any():
        raise ValueError(f"groups has no key in row {missing.argmax()}; fill it in or drop the row")
    try:
        if hasattr(column, "factorize"):  # pandas hashes, where NumPy would sort Python objects.
            import pandas

            inverse, distinct = pandas.factorize(column, sort=True)
        else:
            # A group's rows are usually consecutive, so it is enough to encode the first of each
            # run.
            runs = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
            distinct, inverse = encode_values(values[runs])
            inverse = inverse.repeat(np.diff(runs, append=len(values)))
    except TypeError:
        raise TypeError("groups has keys that cannot be ordered; give them one type") from None
    return list(distinct) if values.dtype.kind in "mM" else distinct.tolist(), inverse


def _joint_ranks(columns: Any) -> tuple[list[Any], Indices]:
    """Compute `_ranks` for tuples of keys, one column at a time so that Ctrl-C can interrupt."""
    keys: list[Any] = [()]
    inverse = np.zeros(len(columns[0]), np.int64)
    for level, codes in map(_ranks, columns):
        distinct, inverse = encode_values(inverse * len(level) + codes)
        keys = [(*keys[code // len(level)], level[code % len(level)]) for code in distinct.tolist()]
    return keys, inverse


def partition(groups: Any, n: int) -> tuple[list[Any], Indices, Indices]:
    """Return the keys, the row indices sorted by group, and each group's offset among those."""
    if getattr(groups, "nlevels", 1) > 1:
        groups = groups.to_frame(index=False)
    shape, names = np.shape(groups), column_names(groups)
    if shape[:1] != (n,) or len(shape) > 2 or 0 in shape:
        raise ValueError(f"groups has the shape {shape}; give a key for each of the {n} rows of X")
    if len(shape) == 1:
        keys, inverse = _ranks(groups)
    else:
        table = groups if names or isinstance(groups, np.ndarray) else np.asarray(groups, object)
        keys, inverse = _joint_ranks([table[name] for name in names] if names else table.T)
    inverse = inverse.astype(np.min_scalar_type(len(keys)))  # Short keys sort by radix.
    return keys, inverse.argsort(kind="stable"), np.r_[0, np.bincount(inverse).cumsum()]


def take_rows(X: Table, rows: NDArray[Any], pairwise: bool) -> Table:
    if pairwise:
        return X[rows][:, rows] if hasattr(X, "tocsr") else np.asarray(X)[np.ix_(rows, rows)]
    return X.take(rows) if hasattr(X, "take") and column_names(X) is not None else X[rows]


def indexable(X: Table, estimator: Any) -> Table:
    """Return `X` in a form whose rows `take_rows` can pick."""
    if hasattr(X, "tocsr"):
        return X.tocsr()
    if column_names(X) is not None or isinstance(X, np.ndarray):
        return X
    is_mixed = traits_of(getattr(estimator, "metric", None)).takes_categories
    return np.asarray(X, object if is_mixed or hasattr(estimator, "categorical_features") else None)


def comparable(key: Any) -> Any:
    """Return a form that is equal for equal keys. NumPy, pandas and Python hash times differently.

    A time becomes its kind and its count of nanoseconds.
    """
    if isinstance(key, tuple):
        return tuple(map(comparable, key))
    if isinstance(key, np.timedelta64 | timedelta):
        return "duration", _nanoseconds(_in_numpy(key, np.timedelta64))
    if isinstance(key, datetime) and key.tzinfo is not None:
        return "UTC", comparable(key.astimezone(UTC).replace(tzinfo=None))
    if isinstance(key, np.datetime64 | date):
        return "time", _nanoseconds(_in_numpy(key, np.datetime64) - np.datetime64(0, "D"))
    return key.item() if isinstance(key, np.generic) else key


def _in_numpy(key: Any, kind: Any) -> Any:
    """Convert a time to NumPy. NumPy's own constructor would truncate pandas' to microseconds."""
    return key.to_numpy() if hasattr(key, "to_numpy") else kind(key)


def _nanoseconds(span: Any) -> int:
    """Return the nanoseconds as a Python integer, since an int64 holds only 292 years of them."""
    seconds = span.astype("m8[s]")
    return int(seconds.astype(np.int64)) * 10**9 + int((span - seconds) / np.timedelta64(1, "ns"))
