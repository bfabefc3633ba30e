"""Mercer kernels on numbers and strings. `kernel(A, B)` is a Gram matrix."""

from coterie.kernels._basic import (
    RBF,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
    Subsequence,
)
from coterie.kernels._mercer import is_mercer

__all__ = [
    "RBF",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Sigmoid",
    "Spectrum",
    "Subsequence",
    "is_mercer",
]
