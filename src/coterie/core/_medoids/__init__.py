"""k-medoids, on all rows or on subsets of them, and k-prototypes, which shares its seeding."""

from coterie.core._medoids._prototypes import MixedRows, kprototypes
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
    "MixedRows",
    "distances_from",
    "fit_medoids",
    "kmedoids",
    "kprototypes",
    "nearest_of",
    "table_pairs",
]
