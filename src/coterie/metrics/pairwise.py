"""Short forms of `pairwise_distances` and `pairwise_kernels`, under scikit-learn's names."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from coterie._base import as_configured, borrowing
from coterie._common import Floats, Table
from coterie.core._data import as_rows
from coterie.metrics._kernels import pairwise_kernels
from coterie.metrics._pairwise import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)

__all__ = [
    "additive_chi2_kernel",
    "chi2_kernel",
    "cosine_distances",
    "cosine_similarity",
    "euclidean_distances",
    "haversine_distances",
    "laplacian_kernel",
    "linear_kernel",
    "manhattan_distances",
    "nan_euclidean_distances",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_kernels",
    "polynomial_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
]
__getattr__ = borrowing(__name__)

_CELLS_PER_BLOCK = 1 << 23


def _with_nan(X: Table, missing: float) -> Floats:
    values = as_rows(X, "X", 1).values
    return np.where(values == missing, np.nan, values)


def _products(X: Table, Y: Table | None, kernel: str, dense_output: bool) -> Any:
    other = X if Y is None else Y
    if dense_output or not (scipy.sparse.issparse(X) and scipy.sparse.issparse(other)):
        return pairwise_kernels(X, Y, kernel)
    rows, step = scipy.sparse.csr_array(X), max(1, _CELLS_PER_BLOCK // max(1, other.shape[0]))
    blocks = (rows[first : first + step] for first in range(0, max(1, X.shape[0]), step))
    parts = [scipy.sparse.csr_array(pairwise_kernels(block, other, kernel)) for block in blocks]
    return as_configured(scipy.sparse.vstack(parts))


def euclidean_distances(
    X: Table,
    Y: Table | None = None,
    *,
    Y_norm_squared: ArrayLike | None = None,
    squared: bool = False,
    X_norm_squared: ArrayLike | None = None,
) -> Floats:
    """Return Euclidean distances, or their squares.

    They are computed from differences, so the arguments that give norms are ignored.

    >>> euclidean_distances([[0, 0]], [[3, 4]])
    array([[5.]])
    """
    return pairwise_distances(X, Y, "sqeuclidean" if squared else "euclidean")


def nan_euclidean_distances(
    X: Table,
    Y: Table | None = None,
    *,
    squared: bool = False,
    missing_values: float = np.nan,
    copy: bool = True,
) -> Floats:
    """Return Euclidean distances over the features that both rows have, scaled up to all features.

    >>> nan_euclidean_distances([[0, -1]], [[3, 4]], squared=True, missing_values=-1)
    array([[18.]])
    """
    if not np.isnan(missing_values):
        X, Y = (None if each is None else _with_nan(each, missing_values) for each in (X, Y))
    distances = pairwise_distances(X, Y, "nan_euclidean")
    return np.square(distances, out=distances) if squared else distances


def manhattan_distances(X: Table, Y: Table | None = None) -> Floats:
    """Return the sums of the absolute differences.

    >>> manhattan_distances([[0, 0]], [[3, 4]])
    array([[7.]])
    """
    return pairwise_distances(X, Y, "manhattan")


def cosine_distances(X: Table, Y: Table | None = None) -> Floats:
    """Return 1 minus the cosine of the angle between each pair of rows.

    >>> cosine_distances([[1, 0]], [[3, 4]]).round(3)
    array([[0.4]])
    """
    return pairwise_distances(X, Y, "cosine")


def haversine_distances(X: Table, Y: Table | None = None) -> Floats:
    """Return the angle between places, given as latitude and longitude in radians.

    >>> haversine_distances([[0, 0]], [[0, 1]]).round(3)
    array([[1.]])
    """
    return pairwise_distances(X, Y, "haversine")


def linear_kernel(X: Table, Y: Table | None = None, dense_output: bool = True) -> Any:
    """Return the dot products x.y. Without `dense_output`, sparse rows give a sparse result.

    >>> linear_kernel([[1, 2]], [[3, 4]])
    array([[11.]])
    """
    return _products(X, Y, "linear", dense_output)


def cosine_similarity(X: Table, Y: Table | None = None, dense_output: bool = True) -> Any:
    """Return the cosine of the angle between each two rows. See `linear_kernel`.

    >>> cosine_similarity([[1, 0]], [[3, 4]]).round(3)
    array([[0.6]])
    """
    return _products(X, Y, "cosine", dense_output)


def polynomial_kernel(
    X: Table,
    Y: Table | None = None,
    degree: float = 3,
    gamma: float | None = None,
    coef0: float = 1,
) -> Floats:
    """Return (gamma x.y + coef0)^degree. In all these kernels, gamma is 1 / n_features by default.

    >>> polynomial_kernel([[1]], [[2]])
    array([[27.]])
    """
    return pairwise_kernels(X, Y, "poly", degree=degree, gamma=gamma, coef0=coef0)


def sigmoid_kernel(
    X: Table, Y: Table | None = None, gamma: float | None = None, coef0: float = 1
) -> Floats:
    """Return tanh(gamma x.y + coef0).

    >>> sigmoid_kernel([[0]], [[2]]).round(3)
    array([[0.762]])
    """
    return pairwise_kernels(X, Y, "sigmoid", gamma=gamma, coef0=coef0)


def rbf_kernel(X: Table, Y: Table | None = None, gamma: float | None = None) -> Floats:
    """Return exp(-gamma |x - y|^2).

    >>> rbf_kernel([[0]], [[2]]).round(3)
    array([[0.018]])
    """
    return pairwise_kernels(X, Y, "rbf", gamma=gamma)


def laplacian_kernel(X: Table, Y: Table | None = None, gamma: float | None = None) -> Floats:
    """Return exp(-gamma times the Manhattan distance).

    >>> laplacian_kernel([[0]], [[2]]).round(3)
    array([[0.135]])
    """
    return pairwise_kernels(X, Y, "laplacian", gamma=gamma)


def additive_chi2_kernel(X: Table, Y: Table | None = None) -> Floats:
    """Return minus the sum of (x - y)^2 / (x + y).

    >>> additive_chi2_kernel([[1]], [[3]])
    array([[-1.]])
    """
    return pairwise_kernels(X, Y, "additive_chi2")


def chi2_kernel(X: Table, Y: Table | None = None, gamma: float = 1.0) -> Floats:
    """Return exp(gamma times `additive_chi2_kernel`).

    >>> chi2_kernel([[1]], [[3]]).round(3)
    array([[0.368]])
    """
    return pairwise_kernels(X, Y, "chi2", gamma=gamma)
