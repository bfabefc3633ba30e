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
from coterie.core._kernels._terms import (
    PARAMETERS,
    Factor,
    Terms,
    basic_kernel,
    factors_of,
    sole_factor,
    takes_strings,
    terms_of,
)

__all__ = [
    "PARAMETERS",
    "BoundFactor",
    "Factor",
    "Gram",
    "Points",
    "Terms",
    "as_points",
    "as_strings",
    "basic_kernel",
    "bind",
    "count_points",
    "explained_overflow",
    "factors_of",
    "kernel_matrix",
    "sole_factor",
    "takes_strings",
    "terms_of",
]
