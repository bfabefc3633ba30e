"""Sending rows to the parts where they are needed, and their labels back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from coterie._common import Indices
from coterie.dask._partitions import as_array

# A row's number is its block's, followed by 32 bits for its place there; so numbers keep row order.
_PLACE_BITS = 32


def row_numbers(block_number: int, n_rows: int) -> Indices:
    return (block_number << _PLACE_BITS) + np.arange(n_rows)


def transposed(splits: Sequence[Delayed], n_parts: int) -> list[list[Delayed]]:
    """From each task's list of pieces to each part's, so that a worker fetches only its own."""
    return [[split[part] for split in splits] for part in range(n_parts)]


def by_block(numbers: Indices, labels: Any, n_blocks: int) -> list[Any]:
    """The places and labels of rows in rising order, as one array for each block."""
    ends = np.searchsorted(numbers, np.arange(1, n_blocks) << _PLACE_BITS)
    places = numbers & ((1 << _PLACE_BITS) - 1)
    return np.split(np.column_stack([places, labels]), ends)


def _assemble(dtype: Any, *pieces: Any) -> Any:
    places, labels = np.concatenate(pieces).T
    block = np.empty(len(places), dtype)
    block[places] = labels
    return block


def in_row_order(splits: Sequence[Delayed], lengths: Sequence[float], dtype: Any) -> Any:
    """A lazy array of the labels that each part has cut up with `by_block`."""
    blocks = [delayed(_assemble)(dtype, *pieces) for pieces in transposed(splits, len(lengths))]
    return as_array(blocks, lengths, np.empty(0, dtype))
