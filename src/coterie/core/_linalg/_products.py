"""Matrix products on our own thread pool, in which equal rows give bit-identical results.

Each sum runs in order and unfused, in float64, so it does not depend on the instruction set or
thread count.
"""

import numpy as np

from coterie._common import Doubles, Floats
from coterie._native import extension
from coterie.core._data import Rows


def product(A: Floats | Rows, B: Floats, n_threads: int) -> Doubles:
    """Return A @ B. A may be sparse `Rows`. A transposed `B` is read in place."""
    left = A if isinstance(A, Rows) else _view(A)
    transposed = B.flags.f_contiguous and not left.is_sparse
    out = np.zeros((left.shape[0], B.shape[1]))
    if left.values.size and out.size:
        extension.multiply(left, _view(B.T if transposed else B), transposed, out, n_threads)
    return out


def squared_length(values: Doubles) -> float:
    """Return the sum of all squares. NumPy's own norm would call BLAS."""
    return float(np.einsum("i,i", values.ravel(), values.ravel()))


def _view(matrix: Floats) -> Rows:
    return Rows(np.ascontiguousarray(matrix), (matrix.shape[0], matrix.shape[1]))
