"""Relatives of k-means with another cost or another kind of center."""

from coterie.core._prototypes._bregman import (
    DIVERGENCES,
    Comparison,
    Divergence,
    DivergenceSearch,
    bregman_kmeans,
    resolve_divergence,
)
from coterie.core._prototypes._isodata import isodata
from coterie.core._prototypes._kmedians import kmedians

__all__ = [
    "DIVERGENCES",
    "Comparison",
    "Divergence",
    "DivergenceSearch",
    "bregman_kmeans",
    "isodata",
    "kmedians",
    "resolve_divergence",
]
