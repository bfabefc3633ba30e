"""Finding near-duplicate rows."""

from coterie.core._duplicates._finding import (
    columns_by_row,
    find_duplicates,
    nearest_of,
    nearest_within,
    order_by,
    refuse_priority,
    refuse_reordered_columns,
    settle_by_neighbors,
    with_copies,
)
from coterie.core._duplicates._sweep import Sweep

__all__ = [
    "Sweep",
    "columns_by_row",
    "find_duplicates",
    "nearest_of",
    "nearest_within",
    "order_by",
    "refuse_priority",
    "refuse_reordered_columns",
    "settle_by_neighbors",
    "with_copies",
]
