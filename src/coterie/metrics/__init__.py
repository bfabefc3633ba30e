"""Distances between rows."""

from coterie.metrics._pairwise import pairwise_distances, pairwise_distances_argmin_min

__all__ = ["pairwise_distances", "pairwise_distances_argmin_min"]
