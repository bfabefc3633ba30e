"""Matrix products on our own thread pool, and the rotations that are built on them."""

from coterie.core._linalg._axes import centered, principal_axes, scatter
from coterie.core._linalg._products import product, squared_length

__all__ = ["centered", "principal_axes", "product", "scatter", "squared_length"]
