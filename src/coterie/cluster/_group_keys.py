"""From a key for each row to the rows of each group."""

from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Indices, Table
from coterie.core._data import column_names, encode_values
from coterie.core._metric import traits_of


def _ranks(column: Any) -> tuple[list[Any], Indices]:
    """The distinct keys in order, and each row's place among them."""
    values = np.asarray(column)
    if values.dtype.kind == "U" and isinstance(column, list | tuple):
        values = np.array(column, object)  # NumPy would make text of the numbers and NaN among it.
    if hasattr(column, "isna"):
        missing = np.asarray(column.isna())
    else:
        missing = ~(values == values) | (
            values.dtype == object and np.equal(values, np.array(None))
        )
    if missing.any():
        raise ValueError(f"groups has no key in row {missing.argmax()}; fill it in or drop the row")
    try:
        if hasattr(column, "factorize"):  # Hashing, where NumPy would sort Python objects.
            import pandas

            places, distinct = pandas.factorize(column, sort=True)
        else:
            # A group's rows mostly come together, and then one of each run is enough.
            runs = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
            distinct, places = encode_values(values[runs])
            places = places.repeat(np.diff(runs, append=len(values)))
    except TypeError:
        raise TypeError("groups has keys that cannot be ordered; give them one type") from None
    return list(distinct) if values.dtype.kind in "mM" else distinct.tolist(), places


def partition(groups: Any, n: int) -> tuple[list[Any], Indices, Indices]:
    """The keys, the rows group after group, and where each group starts among those."""
    if getattr(groups, "nlevels", 1) > 1:
        groups = groups.to_frame(index=False)
    shape, names = np.shape(groups), column_names(groups)
    if shape[:1] != (n,) or len(shape) > 2 or 0 in shape:
        raise ValueError(f"groups has the shape {shape}; give a key for each of the {n} rows of X")
    if len(shape) == 1:
        keys, places = _ranks(groups)
    else:
        columns = [groups[name] for name in names] if names else np.asarray(groups, object).T
        levels, codes = zip(*map(_ranks, columns), strict=True)
        distinct, places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
        keys = [tuple(map(list.__getitem__, levels, row)) for row in distinct.tolist()]
    places = places.ravel().astype(np.min_scalar_type(len(keys)))  # Short keys sort by radix.
    return keys, places.argsort(kind="stable"), np.r_[0, np.bincount(places).cumsum()]


def take_rows(X: Table, rows: NDArray[Any], pairwise: bool) -> Table:
    if pairwise:
        return X[rows][:, rows] if hasattr(X, "tocsr") else np.asarray(X)[np.ix_(rows, rows)]
    return X.take(rows) if hasattr(X, "take") and column_names(X) is not None else X[rows]


def indexable(X: Table, estimator: Any) -> Table:
    """`X` in a form whose rows `take_rows` can pick."""
    if hasattr(X, "tocsr"):
        return X.tocsr()
    if column_names(X) is not None or isinstance(X, np.ndarray):
        return X
    is_mixed = traits_of(getattr(estimator, "metric", None)).takes_categories
    return np.asarray(X, object if is_mixed or hasattr(estimator, "categorical_features") else None)


def comparable(key: Any) -> Any:
    """NumPy, pandas and Python hash one moment in different ways."""
    if isinstance(key, tuple):
        return tuple(map(comparable, key))
    is_moment = isinstance(key, np.datetime64 | date) and getattr(key, "tzinfo", None) is None
    return str(np.datetime64(key, "us")) if is_moment else key
