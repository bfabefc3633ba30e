"""The test of a square table for symmetry."""

import numpy as np

from coterie._native import extension
from coterie.core._data._rows import Rows

_SYMMETRY_BLOCK = 256


def is_symmetric(table: Rows, n_threads: int, *, any_scale: bool = False) -> bool:
    """Return whether a square table equals its transpose, up to rounding.

    Entries may also differ by the rounding error of a difference such as 1 - similarity.
    `any_scale` disallows that, for tables whose tiny entries matter as much as large ones.
    """
    if table.is_sparse and extension.mirrors_itself(table, n_threads):
        return True
    D, rtol = table.matrix(), 1e-7 if table.dtype == np.float64 else 1e-5
    atol = 0 if any_scale else 8 * float(np.finfo(table.dtype).eps) * min(table.magnitude, 1)
    if table.is_sparse:
        # The error of distances from dot products scales with a typical distance.
        if not any_scale:
            atol = max(atol, rtol / 100 * float(np.median(abs(D.data))))
        excess = abs(D - D.T) - rtol * abs(D).minimum(abs(D.T))
        return not (excess.data > atol).any()
    bands = (slice(first, first + _SYMMETRY_BLOCK) for first in range(0, len(D), _SYMMETRY_BLOCK))
    return all(
        np.allclose(D[band, band.start :], D[band.start :, band].T, rtol, atol) for band in bands
    )
