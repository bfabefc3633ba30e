"""The base of all kernels, and their sums, products and multiples."""

import math
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator

from coterie._common import Floats, Table
from coterie.core._kernels import Terms, kernel_matrix


class Kernel(BaseEstimator):
    """The base of all kernels. `get_params` and `set_params` let a search tune `kernel__gamma`."""

    __array_ufunc__ = None  # A NumPy number on the left then leaves the product to this class.

    def _terms(self) -> Terms:
        raise NotImplementedError

    def __call__(self, A: Table, B: Table | None = None, *, n_jobs: int | None = None) -> Floats:
        """Return the Gram matrix between A and B, or A and itself."""
        return kernel_matrix(A, B, kernel=self, n_jobs=n_jobs)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(self, _checked_weight(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def _check_saved(self) -> None:
        self._terms()


def _checked_weight(weight: Any) -> float:
    if not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
        raise ValueError(
            f"Only a positive multiple of a kernel is a kernel; got the weight {weight!r}"
        )
    return float(weight)


def _part_terms(part: Any) -> Terms:
    if not isinstance(part, Kernel):
        raise TypeError(
            f"A part of a combined kernel is {part!r}; give an object from coterie.kernels"
        )
    return part._terms()


class Sum(Kernel):
    """The sum of two kernels, `k1 + k2`.

    Parameters
    ----------
    k1, k2 : Kernel
        Both must take numbers, or both strings.
    """

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _terms(self) -> Terms:
        return _part_terms(self.k1) + _part_terms(self.k2)


class Product(Kernel):
    """The product of two kernels, `k1 * k2`.

    Parameters
    ----------
    k1, k2 : Kernel
        Both must take numbers, or both strings.
    """

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _terms(self) -> Terms:
        return [(a * b, f + g) for a, f in _part_terms(self.k1) for b, g in _part_terms(self.k2)]


class Scaled(Kernel):
    """A positive multiple of a kernel, `weight * kernel`.

    Parameters
    ----------
    kernel : Kernel
    weight : float
        It must be positive and finite.
    """

    def __init__(self, kernel: Kernel, weight: float) -> None:
        self.kernel = kernel
        self.weight = weight

    def _terms(self) -> Terms:
        weight = _checked_weight(self.weight)
        return [(weight * own, factors) for own, factors in _part_terms(self.kernel)]
