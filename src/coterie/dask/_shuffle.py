"""Sending rows to the parts where they are needed, and their labels back."""

import pickle
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import dask.bag
import numpy as np
import pandas
import pyarrow
from dask.delayed import Delayed, delayed

from coterie._common import Indices
from coterie.dask._partitions import has_cluster

_Piece = TypeVar("_Piece")

# A row's number is its block's, followed by 32 bits for its index there; so numbers keep row order.
_INDEX_BITS = 32
# Dask shuffles data frames. A piece travels as the bytes in one cell, so it may hold anything.
_PIECES = pandas.DataFrame(
    {
        "part": pandas.Series(dtype=np.int64),
        "source": pandas.Series(dtype=np.int64),
        "piece": pandas.Series(dtype=pandas.ArrowDtype(pyarrow.large_binary())),
    }
)
# Dask's other methods spend a millisecond or more on each pair of a block and a part. Stages handle
# many pieces at a time. More branches make more tasks, and move the rows fewer times.
_IN_STAGES = {"shuffle_method": "tasks", "max_branch": 10}


def row_numbers(block_number: int, n_rows: int) -> Indices:
    return (block_number << _INDEX_BITS) + np.arange(n_rows)


def _packed(source: int, pieces: Mapping[int, Any]) -> list[tuple[int, int, bytes]]:
    return [(part, source, pickle.dumps(piece)) for part, piece in pieces.items()]


def _unpacked(frame: pandas.DataFrame) -> list[Any]:
    # Sorting the frame, or reading its cells as bytes, would copy the pieces once more.
    pieces, order = pyarrow.array(frame["piece"]), np.argsort(frame["source"].to_numpy())
    return [pickle.loads(pieces[at].as_buffer()) for at in order.tolist()]


def shuffled(splits: Sequence[Delayed], n_parts: int, *, are_large: bool = False) -> list[Delayed]:
    """Return, for each part, the list of its pieces in the order of `splits`.

    Each split is a dict from a part's number to a piece. Dask's shuffle moves them, with no task
    for each pair of a block and a part. On a cluster, pieces that `are_large` go straight to their
    worker's disk, so that they move once and need not fit in memory.
    """
    packed = dask.bag.from_delayed([delayed(_packed)(*numbered) for numbered in enumerate(splits)])
    frame = packed.to_dataframe(meta=_PIECES, optimize_graph=False)
    # Unlike a hash, these divisions give each part a partition of its own.
    method = {"shuffle_method": "p2p"} if are_large and has_cluster(splits) else _IN_STAGES
    parts = frame.set_index("part", divisions=[*range(n_parts + 1)], **method)
    return [delayed(_unpacked)(part) for part in parts.to_delayed()]


def by_block(numbers: Indices, labels: Any) -> dict[int, Indices]:
    """Split sorted rows by block. Return their indices in each block, with their labels."""
    blocks, starts = np.unique(numbers >> _INDEX_BITS, return_index=True)
    table = np.column_stack([numbers & ((1 << _INDEX_BITS) - 1), labels])
    return dict(zip(blocks.tolist(), np.split(table, starts)[1:], strict=True))


def _assemble(pieces: list[Indices], dtype: Any) -> Any:
    indices, labels = np.concatenate([np.empty((0, 2), np.int64), *pieces]).T
    block = np.empty(len(indices), dtype)
    block[indices] = labels
    return block


def in_row_order(splits: Sequence[Delayed], n_blocks: int, dtype: Any) -> list[Delayed]:
    """Return each block's labels, from those that each part has split with `by_block`."""
    return [delayed(_assemble)(pieces, dtype) for pieces in shuffled(splits, n_blocks)]


def stacked_fields(pieces: Sequence[_Piece]) -> _Piece:
    """Concatenate dataclasses of arrays field by field. A field that is None stays None."""
    fields: Any = zip(*(vars(piece).values() for piece in pieces), strict=True)
    return type(pieces[0])(*(None if own[0] is None else np.concatenate(own) for own in fields))
