"""Kernel functions, on rows and on strings."""

from coterie.core._kernels._gram import (
    BoundFactor,
    Gram,
    Points,
    as_points,
    bind,
    count_points,
    explained_overflow,
    kernel_matrix,
)
from coterie.core._kernels._strings import as_strings

__all__ = [
    "BoundFactor",
    "Gram",
    "Points",
    "as_points",
    "as_strings",
    "bind",
    "count_points",
    "explained_overflow",
    "kernel_matrix",
]
