"""The test of a square table for symmetry."""

import numpy as np

from coterie._native import extension
from coterie.core._data._rows import Rows

_SYMMETRY_BLOCK = 256


def is_symmetric(table: Rows, n_threads: int) -> bool:
    """Whether a square table is, up to rounding."""
    if table.is_sparse and extension.mirrors_itself(table, n_threads):
        return True
    D, rtol = table.matrix(), 1e-7 if table.dtype == np.float64 else 1e-5
    if table.is_sparse:
        return bool((abs(D - D.T) > rtol * abs(D).max()).nnz == 0)
    atol = 8 * float(np.finfo(table.dtype).eps) * min(table.magnitude, 1)
    bands = (slice(first, first + _SYMMETRY_BLOCK) for first in range(0, len(D), _SYMMETRY_BLOCK))
    return all(
        np.allclose(D[band, band.start :], D[band.start :, band].T, rtol, atol) for band in bands
    )
