"""The test of a square table for symmetry."""

import numpy as np

from coterie.core._data._rows import Rows

_SYMMETRY_BLOCK = 256


def is_symmetric(table: Rows) -> bool:
    """Whether a square table is, up to rounding."""
    D, rtol = table.matrix(), 1e-7 if table.dtype == np.float64 else 1e-5
    if table.is_sparse:
        mirrored = D.T.tocsr()
        parts = ("indptr", "indices", "data")
        if all(np.array_equal(getattr(D, part), getattr(mirrored, part)) for part in parts):
            return True
        return bool((abs(D - mirrored) > rtol * abs(D).max()).nnz == 0)
    atol = 8 * float(np.finfo(table.dtype).eps) * min(table.magnitude, 1)
    bands = (slice(first, first + _SYMMETRY_BLOCK) for first in range(0, len(D), _SYMMETRY_BLOCK))
    return all(
        np.allclose(D[band, band.start :], D[band.start :, band].T, rtol, atol) for band in bands
    )
