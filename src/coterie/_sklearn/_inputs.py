"""Reads any container of rows as scikit-learn does, so that results get its float type."""

import sys
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from coterie._base import LinearClassifier
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._neighbors import WIDEST_TREE
from coterie._sklearn._state import State
from coterie.cluster._centers import CenterClusterer
from coterie.mixture._base import MixtureEstimator
from coterie.neighbors._search import NeighborsEstimator
from coterie.tree._features import TreeEstimator

_FLOATS = [np.float64, np.float32]


def _is_plain_frame(X: Any) -> bool:
    """Return whether this is a pandas data frame whose columns all hold NumPy's numbers."""
    return type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None) and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in X.dtypes.tolist()
    )


def _as_numbers(X: Any, dtype: Any) -> Any:
    """Return an array or a sparse matrix. `dtype` is what scikit-learn gives to `check_array`."""
    if _is_plain_frame(X):  # `check_array` takes longer to inspect one than a small fit takes.
        X = X.to_numpy()
    if scipy.sparse.issparse(X):
        if X.format in ("csr", "csc") and X.indices.dtype != np.int32:
            raise NotAlike("sparse rows with 64-bit indices")
    elif type(X) not in (np.ndarray, np.memmap) or X.dtype == object:
        try:
            X = check_array(X, dtype=dtype, ensure_all_finite=False, accept_sparse=True)
        except (TypeError, ValueError):
            raise NotAlike("X that is not a table of numbers") from None
    if X.dtype.kind not in "biuf":
        raise NotAlike("X that is not a table of numbers")
    if dtype is not np.float32:
        # scikit-learn reads float32 in a foreign byte order as float64, where we would keep it.
        return X if X.dtype.isnative else X.astype(np.float64)
    with np.errstate(over="ignore"):  # What overflows becomes infinite, and is then refused.
        return X.astype(np.float32, copy=False)


def fitted_rows(ours: Any, X: Any) -> tuple[Any, State]:
    """Return the rows that `ours` is to be fitted on, and the attribute with the columns' names."""
    dtype: Any = "numeric"
    if isinstance(ours, TreeEstimator):
        dtype = np.float32
    elif isinstance(ours, CenterClusterer | MixtureEstimator | LinearClassifier):
        dtype = _FLOATS
    rows, record = _as_numbers(X, dtype), BaseEstimator()
    if type(X) is not np.ndarray:
        validate_data(record, X, skip_check_array=True)
    if isinstance(ours, NeighborsEstimator) and _is_copied(rows, ours.algorithm):
        rows = rows.copy()
    return rows, vars(record)


def _is_copied(rows: Any, algorithm: str) -> bool:
    """Return whether scikit-learn's search keeps a copy, so that the caller may reuse the rows."""
    is_narrow = algorithm == "auto" and rows.ndim == 2 and rows.shape[1] <= WIDEST_TREE
    has_tree = is_narrow or algorithm.endswith("tree")
    return scipy.sparse.issparse(rows) or (has_tree and rows.dtype != np.float64)


def query_rows(theirs: Any, ours: Any, X: Any) -> Any:
    """Return the rows for a prediction, and refuse those that scikit-learn treats otherwise."""
    has_centers = isinstance(ours, CenterClusterer)
    dtype = np.float32 if isinstance(ours, TreeEstimator) else _FLOATS if has_centers else "numeric"
    rows, state = _as_numbers(X, dtype), vars(theirs)
    if scipy.sparse.issparse(rows) and (
        state.get("_sparse") is False or state.get("_fit_method", "brute") != "brute"
    ):
        raise NotAlike("sparse rows after a dense fit")
    if has_centers and (rows.dtype == np.float32) != (theirs.cluster_centers_.dtype == np.float32):
        raise NotAlike("rows of another float type than the centers")
    may_have_names = type(X) is not np.ndarray or "feature_names_in_" in state
    if may_have_names and state.get("effective_metric_") != "precomputed":
        validate_data(theirs, X, reset=False, skip_check_array=True)
    return rows


def function_rows(function: Any, X: Any) -> Any:
    """Return the rows for one of the functions that we mirror."""
    if function.__name__ == "kmeans_plusplus":
        if getattr(X, "dtype", object) not in _FLOATS:  # scikit-learn does not convert these.
            raise NotAlike("rows that are not an array of floats")
        return _as_numbers(X, _FLOATS)
    if function.__name__ == "linkage":  # It takes a vector of distances too.
        if scipy.sparse.issparse(X):
            raise NotAlike("sparse rows")
        return _as_numbers(np.asarray(X), "numeric")
    if function.__module__.endswith("pairwise") and not scipy.sparse.issparse(X):
        is_single = np.asarray(X).dtype == np.float32
        return _as_numbers(X, np.float32 if is_single else np.float64)
    return _as_numbers(X, "numeric")
