"""Distances and kernels between rows."""

from coterie.metrics._kernels import pairwise_kernels
from coterie.metrics._pairwise import pairwise_distances, pairwise_distances_argmin_min

__all__ = ["pairwise_distances", "pairwise_distances_argmin_min", "pairwise_kernels"]
