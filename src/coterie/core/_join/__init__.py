"""The radius join: the pairs of rows within a radius, in memory that is linear in the rows."""

from coterie.core._join._by_cells import (
    CellLists,
    grow_leaves,
    join_in_cells,
    leaf_count,
    leaves_for,
    pays_to_approximate,
    rows_by_part,
    split_leaves,
)
from coterie.core._join._distinct import first_copies, rows_to_search
from coterie.core._join._exact import share_within
from coterie.core._join._graph import approximate_graph
from coterie.core._join._join import Join, join_with
from coterie.core._join._lists import NearPairs, Scope, concatenated, linear_capacity
from coterie.core._join._recall import Partners, choose_effort, find_partners, sample_size

__all__ = [
    "CellLists",
    "Join",
    "NearPairs",
    "Partners",
    "Scope",
    "approximate_graph",
    "choose_effort",
    "concatenated",
    "find_partners",
    "first_copies",
    "grow_leaves",
    "join_in_cells",
    "join_with",
    "leaf_count",
    "leaves_for",
    "linear_capacity",
    "pays_to_approximate",
    "rows_by_part",
    "rows_to_search",
    "sample_size",
    "share_within",
    "split_leaves",
]
