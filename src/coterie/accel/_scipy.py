"""SciPy's `cdist`, `pdist` and `vq`, on coterie.

SciPy's `kmeans` and `kmeans2` spend their time in these. They keep their own code, and so their own
random draws, warnings and rules for empty clusters.
"""

from typing import Any

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist, pdist

from coterie._sklearn import NotAlike
from coterie.accel._calls import TOO_SMALL
from coterie.accel._stand_in import Function
from coterie.core import nearest_center
from coterie.core._data import thread_count
from coterie.core._distances import direct_distances

# We add the same terms in the same order as SciPy for these metrics. The distances are therefore
# equal bit for bit, and the size of a call may choose between the libraries.
_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev")
# Below any of these sizes, SciPy's plain loop is about as fast. A term is one feature of one pair.
_FEWEST_ROWS, _FEWEST_FEATURES, _FEWEST_TERMS = 8, 8, 1_000_000
# `pdist` computes this many rows of the table at a time, and keeps the part above the diagonal.
_BLOCK_ROWS = 120


def _objection(X: Any, Y: Any, metric: Any, options: dict[str, Any]) -> NotAlike | None:
    """Return the reason to leave these distances to SciPy, if there is one."""
    if X.ndim != 2 or Y.ndim != 2:
        return NotAlike("rows that are not a table")
    n, m, d = len(X), len(Y), X.shape[1]
    if min(n, m) < _FEWEST_ROWS or d < _FEWEST_FEATURES or n * m * d < _FEWEST_TERMS:
        return TOO_SMALL
    if metric not in _METRICS:
        return NotAlike("this metric")
    if chosen := [name for name, value in options.items() if name != "out" or value is not None]:
        return NotAlike(f"the argument {chosen[0]}")
    if not (np.can_cast(X.dtype, np.float64) and np.can_cast(Y.dtype, np.float64)):
        return NotAlike("rows that float64 cannot hold")
    return None


def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    X, Y = np.asarray(XA), np.asarray(XB)
    if objection := _objection(X, Y, metric, options):
        return objection
    X, Y = (np.ascontiguousarray(rows, np.float64) for rows in (X, Y))
    return direct_distances(X, Y, metric, thread_count(None))


def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    if _is_foreign_array(X):
        return NotAlike("an array of another library")
    X = np.asarray(X)
    if objection := _objection(X, X, metric, options):
        return objection
    # Part of each block lies below the diagonal, and the rest is copied, so this needs more work.
    if len(X) < 4 * _BLOCK_ROWS or X.shape[1] < 2 * _FEWEST_FEATURES:
        return TOO_SMALL
    X, n, n_threads = np.ascontiguousarray(X, np.float64), len(X), thread_count(None)
    condensed, end = np.empty(n * (n - 1) // 2), 0
    for first in range(0, n, _BLOCK_ROWS):
        block = direct_distances(X[first : first + _BLOCK_ROWS], X[first:], metric, n_threads)
        for diagonal, row in enumerate(block):
            start, end = end, end + len(row) - diagonal - 1
            condensed[start:end] = row[diagonal + 1 :]
    return condensed


def _vq(obs: Any, code_book: Any, check_finite: bool = True) -> Any:
    """Run `vq` on coterie at any size, because the libraries round differently here."""
    if type(obs) is not np.ndarray or type(code_book) is not np.ndarray:
        return NotAlike("rows that are not NumPy arrays")
    dtype = np.result_type(obs, code_book)
    if dtype not in (np.float32, np.float64) or obs.ndim != 2 or code_book.ndim != 2:
        return NotAlike("rows that are not a table of floats")
    # Any other layout takes the full check of the input, which costs more than a small call.
    X, centers = (np.ascontiguousarray(rows, dtype) for rows in (obs, code_book))
    codes, squares = nearest_center(X, centers)
    return codes, np.sqrt(squares).astype(dtype, copy=False)


def _is_foreign_array(X: Any) -> bool:
    """Return whether SciPy may answer with an array of the same library, such as a tensor."""
    return hasattr(X, "device") and not isinstance(X, np.ndarray)


# Each of SciPy's functions, and our attempt at a call to it.
SCIPY_ATTEMPTS: dict[Function, Function] = {cdist: _cdist, pdist: _pdist, vq: _vq}
