"""The leading eigenvectors of a symmetric matrix, by filtered subspace iteration.

Each round applies a Chebyshev polynomial that damps the eigenvalues below the block's (Zhou and
Saad 2007), and then takes the best vectors in the block's span. Where the gaps are too narrow for
that, the filter is the inverse of a shifted matrix. Such thin graphs have sparse factors.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Progress, Seed, as_generator
from coterie._native import extension
from coterie.core._data import Rows, require_memory, serial_blas
from coterie.core._linalg import product

# Up to this size, or this many blocks' widths, the whole matrix is factorized.
_SMALL, _SMALL_IN_BLOCKS = 150, 4
# The most that a round stretches one vector against another. Its square must leave some digits.
_STRETCH = 1e6
_MOST_DEGREE, _MOST_ROUNDS = 300, 300
# Residuals must fall to this share of the distance from 1 to the block's lowest eigenvalue.
_ACCURACY, _ROUNDING = 1e-4, 1e-13
# Products that are worth a factorization. A dense one is worth fewer, by its size.
_MOST_PRODUCTS = 2000
_SHIFT = 1 + 1e-10


class Operator(NamedTuple):
    """A symmetric matrix whose eigenvalues lie between -radius and radius."""

    rows: Rows
    radius: float
    n_threads: int

    def step(self, factors: tuple[float, float, float], current: Doubles, earlier: Doubles) -> None:
        """earlier = factors[0] A current + factors[1] current + factors[2] earlier."""
        if self.rows.is_sparse:
            extension.recurrence_step(
                self.rows, np.array(factors, float), current, earlier, self.n_threads
            )
        else:
            earlier *= factors[2]
            earlier += factors[0] * product(self.rows, current, self.n_threads)
            earlier += factors[1] * current


def leading_eigenvectors(
    A: Operator, known: Doubles, count: int, tol: float, rng: Seed, progress: Progress
) -> Doubles:
    """`count` unit columns, by falling eigenvalue. It starts from those `known` to have 1."""
    n, width = A.rows.shape[0], 8 * math.ceil((count + max(4, count / 4)) / 8)
    if n <= max(_SMALL, _SMALL_IN_BLOCKS * width):
        with serial_blas():
            return np.linalg.eigh(A.rows.take(np.arange(n)))[1][:, : -count - 1 : -1].copy()
    block = as_generator(rng).standard_normal((n, width))
    block[:, : known.shape[1]] = known
    solve, n_products = None, 0
    for _ in range(_MOST_ROUNDS):
        values, block, images = _best_in_span(A, block)
        images -= block * values
        error = math.sqrt(np.einsum("ij,ij->j", images, images)[:count].max())
        goal = max(tol or _ACCURACY * (max(values[0], 1) - values[-1]), _ROUNDING * A.radius)
        if error <= goal:
            return block[:, :count].copy()
        if progress:
            progress(max(0, math.log(error) / math.log(min(goal, 0.5))))
        # Vectors that tie with the block's last one are not damped, so the cut lies a little lower.
        cut = max(values[-1] - error / 100, -A.radius / 2)
        needed = math.log(error / goal) / _growth(values[count - 1], cut, A.radius)
        affordable = _MOST_PRODUCTS if A.rows.is_sparse else n / width
        is_slow = n_products > affordable / 8 and n_products + needed > affordable
        if solve is None and is_slow and A.radius == 1:
            solve = _shifted_inverse(A.rows)
        if solve:
            with serial_blas():
                block = np.ascontiguousarray(np.linalg.qr(solve(block))[0])
            continue
        longest = math.log(_STRETCH) / _growth(A.radius, cut, A.radius)
        degree = math.ceil(min(longest, needed + 3, _MOST_DEGREE))
        block, n_products = _chebyshev(A, block, cut, degree), n_products + degree
    warnings.warn(
        f"The eigenvectors have a residual of {error:.2g}, not {goal:.2g}; the graph has no clear "
        "clusters at this count. Try another, or raise eigen_tol",
        stacklevel=5,
    )
    return block[:, :count].copy()


def _growth(value: float, cut: float, radius: float) -> float:
    """The log of what each degree does for this eigenvalue, against those from -radius to cut."""
    return max(math.acosh(1 + 2 * max(value - cut, 0) / (cut + radius)), 1e-9)


def _chebyshev(A: Operator, block: Doubles, cut: float, degree: int) -> Doubles:
    middle, half_width = (cut - A.radius) / 2, (cut + A.radius) / 2
    earlier = np.zeros_like(block)
    for step in range(degree):
        scale = (2 if step else 1) / half_width
        A.step((scale, -scale * middle, -1), block, earlier)
        block, earlier = earlier, block
    return block


def _best_in_span(A: Operator, block: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Rayleigh and Ritz's values and vectors, largest first, and A times those vectors."""
    gram = product(block.T, block, A.n_threads)
    lengths = np.sqrt(np.maximum(gram.diagonal(), np.finfo(np.float64).tiny))
    with serial_blas():
        sizes, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
        if sizes[0] > 1e-7:
            block = product(block, axes / np.sqrt(sizes) / lengths[:, None], A.n_threads)
        else:  # The Gram matrix has lost too many digits.
            block = np.ascontiguousarray(np.linalg.qr(block)[0])
        images = np.zeros_like(block)
        A.step((1, 0, 0), block, images)
        values, turn = _generalized_eigh(block, images, A.n_threads)
    return values, product(block, turn, A.n_threads), product(images, turn, A.n_threads)


def _generalized_eigh(block: Doubles, images: Doubles, n_threads: int) -> tuple[Doubles, Doubles]:
    """The block is only nearly orthonormal, so its Gram matrix takes part."""
    from scipy.linalg import eigh

    transposed = np.ascontiguousarray(block.T)
    values, turn = eigh(
        product(transposed, images, n_threads), product(transposed, block, n_threads)
    )
    return values[::-1], np.ascontiguousarray(turn[:, ::-1])


def _shifted_inverse(A: Rows) -> Callable[[Doubles], Any]:
    from scipy import linalg, sparse
    from scipy.sparse.linalg import splu

    n = A.shape[0]
    with serial_blas():
        if A.is_sparse:
            shifted = (_SHIFT * sparse.eye_array(n) - A.matrix()).tocsc()
            return splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve
        require_memory(8 * n * n, "The factors of the affinity matrix", "use a sparse affinity")
        shifted = np.negative(A.values).T
        shifted[np.diag_indices(n)] += _SHIFT
        factors = linalg.lu_factor(shifted, overwrite_a=True, check_finite=False)
    return lambda block: linalg.lu_solve(factors, block, check_finite=False)
