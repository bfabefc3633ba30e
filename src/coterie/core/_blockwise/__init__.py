"""Exact k-means and EM on rows that are only ever seen a block at a time.

The methods are written once, as passes over `Blocks`. A file's blocks are read in turn, and
`coterie.dask` keeps its blocks on many machines.
"""

from coterie.core._blockwise._blocks import (
    ArrayBlocks,
    Block,
    Blocks,
    Result,
    must_stream,
    naming_block,
    read_block,
    spans_of,
)
from coterie.core._blockwise._em import add_moments, expectation_maximization, first_mixture
from coterie.core._blockwise._lloyd import add_rows, label_block, lloyd_in_blocks
from coterie.core._blockwise._seeding import random_points, scalable_seeds

__all__ = [
    "ArrayBlocks",
    "Block",
    "Blocks",
    "Result",
    "add_moments",
    "add_rows",
    "expectation_maximization",
    "first_mixture",
    "label_block",
    "lloyd_in_blocks",
    "must_stream",
    "naming_block",
    "random_points",
    "read_block",
    "scalable_seeds",
    "spans_of",
]
