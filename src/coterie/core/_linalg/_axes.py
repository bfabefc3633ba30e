"""Principal axes, for the methods that need a d x d factorization between native calls."""

import numpy as np

from coterie._common import Doubles, Floats
from coterie.core._data import serial_blas
from coterie.core._linalg._products import product

# Values to factorize at a time: few enough to stay in cache, and to let Ctrl-C through.
_BLOCK_VALUES = 1 << 17


def centered(values: Floats) -> Doubles:
    """Subtract the mean.

    Subtracting the first row beforehand leaves a constant column exactly 0.
    """
    moved = np.subtract(values, values[0], dtype=np.float64)
    moved -= moved.mean(axis=0)
    return moved


def scatter(rows: Doubles, n_threads: int) -> Doubles:
    """Return rows.T @ rows."""
    return product(rows.T, rows, n_threads)


def principal_axes(rows: Doubles) -> tuple[Doubles, Doubles]:
    """Return the standard deviations along the principal axes, largest first, and the axes as rows.

    The rows must be centered. Axes along which the rows differ only by rounding are left out. Each
    axis has its largest coordinate positive.
    """
    step, square = max(4 * rows.shape[1], _BLOCK_VALUES // rows.shape[1]), rows[:0]
    with serial_blas():
        for first in range(0, len(rows), step):
            stacked = np.vstack([square, rows[first : first + step]])
            square = np.asarray(np.linalg.qr(stacked, mode="r"))
        _, lengths, axes = np.linalg.svd(square, full_matrices=False)
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    kept = lengths > lengths[0] * max(rows.shape) * np.finfo(np.float64).eps
    return lengths[kept] / np.sqrt(max(len(rows) - 1, 1)), axes[kept]
