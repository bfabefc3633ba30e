"""The steps of UMAP: a weighted graph of neighbors, a start, and the descent to a map."""

from coterie.core._manifold._layout import fitted_curve, optimize_layout
from coterie.core._manifold._starts import landmark_start, scaled_start, spectral_start
from coterie.core._manifold._weights import (
    fuzzy_union,
    neighbor_weights,
    weighted_lists,
    with_classes,
)

__all__ = [
    "fitted_curve",
    "fuzzy_union",
    "landmark_start",
    "neighbor_weights",
    "optimize_layout",
    "scaled_start",
    "spectral_start",
    "weighted_lists",
    "with_classes",
]
