"""k-medoids, on all rows or on subsets of them."""

from coterie.core._medoids._search import (
    INITS,
    METHODS,
    fit_medoids,
    kmedoids,
    nearest_of,
    table_pairs,
)
from coterie.core._medoids._subsets import distances_from

__all__ = [
    "INITS",
    "METHODS",
    "distances_from",
    "fit_medoids",
    "kmedoids",
    "nearest_of",
    "table_pairs",
]
