"""A test of Mercer's condition on a sample."""

from typing import NamedTuple

import numpy as np

from coterie._base import take_rows
from coterie._common import KernelLike, Seed, Table, as_generator
from coterie.core._data import as_count, as_rows, serial_blas
from coterie.core._kernels import kernel_matrix


class MercerReport(NamedTuple):
    """A result that is true if the Gram matrix is symmetric and positive semidefinite.

    Both tests allow for rounding.
    """

    symmetric: bool
    smallest_eigenvalue: float
    positive_semidefinite: bool

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite


def is_mercer(
    kernel: KernelLike, X: Table, *, sample_size: int = 500, random_state: Seed = 0
) -> MercerReport:
    """Check a kernel, by name or as any `kernel(A, B)`, on at most `sample_size` of X.

    A failure proves that it is not a Mercer kernel; a pass proves nothing beyond the sample.

    >>> from coterie.kernels import RBF, Sigmoid
    >>> X = [[0.0], [1.0], [2.0]]
    >>> bool(is_mercer(RBF(), X)), round(is_mercer(Sigmoid(), X).smallest_eigenvalue, 2)
    (True, -0.01)
    """
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    if n > as_count(sample_size, "sample_size"):
        chosen = np.sort(as_generator(random_state).choice(n, sample_size, replace=False))
        X, n = take_rows(X.tocsr() if hasattr(X, "tocsr") else X, chosen), sample_size
    values = kernel(X, X) if callable(kernel) else kernel_matrix(X, kernel=kernel)
    table = as_rows(values, "kernel(X, X)", 1)
    if table.shape != (n, n):
        raise ValueError(
            f"kernel(X, X) has the shape {table.shape}; it must return the {n} x {n} Gram matrix"
        )
    K = table.take(np.arange(n)).astype(np.float64)
    rounding = 16 * float(np.finfo(table.dtype).eps) * table.magnitude
    with serial_blas():
        smallest = float(np.linalg.eigvalsh(K / 2 + K.T / 2)[0])
    return MercerReport(
        bool(abs(K - K.T).max() <= n * rounding), smallest, smallest >= -n * rounding
    )
