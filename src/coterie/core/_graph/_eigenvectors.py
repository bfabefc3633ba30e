"""The leading eigenvectors of a symmetric matrix, by filtered subspace iteration.

Each round applies a Chebyshev polynomial that damps the eigenvalues below the block's (Zhou and
Saad 2007), and then takes the best vectors in the block's span. Where the gaps are too narrow for
that, the filter is the inverse of a shifted matrix. Such thin graphs have sparse factors.
The last resort is to factorize the whole matrix.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Progress, Seed, as_generator
from coterie._native import extension
from coterie.core._data import Rows, require_memory, serial_blas
from coterie.core._linalg import product, squared_length

# Up to this size, or this many blocks' widths, the whole matrix is factorized.
_SMALL, _SMALL_IN_BLOCKS = 150, 4
# The largest ratio by which a round amplifies one vector over another. Its square must leave some
# significant digits.
_STRETCH = 1e6
_MOST_DEGREE, _MOST_ROUNDS = 300, 300
# Residuals must fall to this share of the gap from the last wanted eigenvalue to the block's last.
_ACCURACY, _ROUNDING = 5e-4, 1e-13
# A sparse factorization costs about this many products. The limit for a dense one depends on its
# size.
_MOST_PRODUCTS = 2000
_SHIFT = 1 + 1e-10
# The inverse tells eigenvalues apart only near its shift.
_NEAR_ONE = 0.9
# A sparse graph of up to this many nodes is factorized as a dense one if all else is slow.
_MOST_DENSIFIED = 4000
_LANCZOS_STEPS = 14


class Operator(NamedTuple):
    """A symmetric matrix whose eigenvalues lie between -radius and radius."""

    rows: Rows
    radius: float
    n_threads: int

    def step(self, factors: tuple[float, float, float], current: Doubles, earlier: Doubles) -> None:
        """Set earlier = factors[0] A current + factors[1] current + factors[2] earlier."""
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
    """Return `count` unit eigenvectors as columns, by decreasing eigenvalue.

    The search starts from `known`, whose columns have the eigenvalue 1.
    """
    n, width = A.rows.shape[0], 8 * math.ceil((count + max(4, count / 4)) / 8)
    if n <= max(_SMALL, _SMALL_IN_BLOCKS * width):
        return _by_factorizing(A.rows, count)
    block = as_generator(rng).standard_normal((n, width))
    low = _lowest_eigenvalue(A, block[:, :8].copy())
    block[:, : known.shape[1]] = known
    affordable = _MOST_PRODUCTS if A.rows.is_sparse else n / width
    solve, n_products = None, 0
    for _ in range(_MOST_ROUNDS):
        values, block, images = _best_in_span(A, block)
        images -= block * values
        error = math.sqrt(np.einsum("ij,ij->j", images, images)[:count].max())
        goal = max(tol or _ACCURACY * (values[count - 1] - values[-1]), _ROUNDING * A.radius)
        if error <= goal:
            return block[:, :count].copy()
        if progress:
            progress(max(0, math.log(error) / math.log(min(goal, 0.5))))
        if values[-1] <= low:  # The estimate was too high.
            low = values[-1] - abs(values[-1]) - _ROUNDING
        # Vectors that tie with the block's last one are not damped, so the cut lies a little lower.
        cut = max(values[-1] - error / 100, (values[-1] + low) / 2)
        needed = math.log(error / goal) / _growth(values[count - 1], low, cut)
        if solve is None and n_products > affordable / 8 and n_products + needed > affordable:
            if A.radius == 1 and values[-1] > _NEAR_ONE:
                solve = _shifted_inverse(A.rows)
            elif n_products > affordable and (n <= _MOST_DENSIFIED or not A.rows.is_sparse):
                break
        if solve:
            with serial_blas():
                block = np.ascontiguousarray(np.linalg.qr(solve(block))[0])
            continue
        longest = math.log(_STRETCH) / _growth(A.radius, low, cut)
        degree = math.ceil(min(longest, needed + 3, _MOST_DEGREE))
        block, n_products = _chebyshev(A, block, low, cut, degree), n_products + degree + 1
    if n <= _MOST_DENSIFIED or not A.rows.is_sparse:
        return _by_factorizing(A.rows, count)
    warnings.warn(
        f"The eigenvectors have a residual of {error:.2g}, not {goal:.2g}, because the last one "
        "nearly ties with many others; try another n_clusters, or raise eigen_tol",
        stacklevel=5,
    )
    return block[:, :count].copy()


def _by_factorizing(A: Rows, count: int) -> Doubles:
    from scipy.linalg import eigh

    n = A.shape[0]
    require_memory(16 * n * n, "Factorizing the affinity matrix", "use a sparse affinity")
    with serial_blas():
        vectors = eigh(A.take(np.arange(n)), overwrite_a=True, check_finite=False)[1]
    return vectors[:, : -count - 1 : -1].copy()


def _lowest_eigenvalue(A: Operator, start: Doubles) -> float:
    """Estimate the lowest eigenvalue from below, by Lanczos steps on all columns as one vector.

    For a smooth kernel it is near 0, and damping down to -1 would not separate the other
    eigenvalues.
    """
    current, earlier = start / math.sqrt(squared_length(start)), np.zeros_like(start)
    tridiagonal, length = np.zeros((_LANCZOS_STEPS + 1, _LANCZOS_STEPS + 1)), 0.0
    for step in range(_LANCZOS_STEPS):
        A.step((1, 0, -length), current, earlier)
        tridiagonal[step, step] = np.einsum("ij,ij", current, earlier)
        earlier -= tridiagonal[step, step] * current
        tridiagonal[step + 1, step] = length = math.sqrt(squared_length(earlier))
        if length < _ROUNDING:
            break
        current, earlier = earlier / length, current
    values, vectors = np.linalg.eigh(tridiagonal[: step + 1, : step + 1])
    return max(-A.radius, values[0] - length * abs(vectors[-1, 0]) - abs(values[0]) / 100)


def _growth(value: float, low: float, cut: float) -> float:
    """Return the log of this eigenvalue's gain per degree, relative to those in [low, cut]."""
    return max(math.acosh(1 + 2 * max(value - cut, 0) / (cut - low)), 1e-9)


def _chebyshev(A: Operator, block: Doubles, low: float, cut: float, degree: int) -> Doubles:
    middle, half_width = (cut + low) / 2, (cut - low) / 2
    earlier = np.zeros(block.shape)
    for step in range(degree):
        scale = (2 if step else 1) / half_width
        A.step((scale, -scale * middle, -1), block, earlier)
        block, earlier = earlier, block
    return block


def _best_in_span(A: Operator, block: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Return the Ritz values and vectors, largest first, and A times those vectors."""
    gram = _inner_products(block, block, A.n_threads)
    lengths = np.sqrt(np.maximum(gram.diagonal(), np.finfo(np.float64).tiny))
    with serial_blas():
        sizes, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
        if sizes[0] > 1e-7:
            block = product(block, axes / np.sqrt(sizes) / lengths[:, None], A.n_threads)
        else:  # The Gram matrix has lost too many digits.
            block = np.ascontiguousarray(np.linalg.qr(block)[0])
        images = np.zeros(block.shape)
        A.step((1, 0, 0), block, images)
        values, turn = _generalized_eigh(block, images, A.n_threads)
    return values, product(block, turn, A.n_threads), product(images, turn, A.n_threads)


def _inner_products(left: Doubles, right: Doubles, n_threads: int) -> Doubles:
    out = np.empty((left.shape[1], right.shape[1]))
    extension.inner_products(left, right, out, n_threads)
    return out


def _generalized_eigh(block: Doubles, images: Doubles, n_threads: int) -> tuple[Doubles, Doubles]:
    """Solve the projected problem with the Gram matrix, as the block is not quite orthonormal."""
    from scipy.linalg import eigh

    values, turn = eigh(
        _inner_products(block, images, n_threads), _inner_products(block, block, n_threads)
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
