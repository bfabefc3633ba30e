"""Keeping each row of X with its weight or its group, and in one place for a whole fit.

Dask's shuffles, which merges and sorts use too, give a partition's rows in a new order each time
they run. And Dask optimizes two selections from one frame into two shuffles. So what has been
shuffled is taken as it was written, computed once with its companion, and kept. A companion that
has not been through the same shuffles is refused.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas
from dask import is_dask_collection
from dask.delayed import Delayed, delayed

from coterie.dask._lineage import share_a_step, shuffles_in
from coterie.dask._partitions import blocks_of, computed, is_frame, known_lengths, persisted


def paired_blocks(X: Any, values: Any, name: str) -> tuple[list[Delayed], list[Any]]:
    """Return the blocks of X, and the matching blocks of `values`, which has an entry per row."""
    if values is None or np.isscalar(values):
        blocks = persisted(blocks_of(X)) if any(shuffles_in(X)) else blocks_of(X)
        return blocks, [values] * len(blocks)
    is_lazy = is_dask_collection(values)
    shuffles, own_shuffles = shuffles_in(X, values) if is_lazy else (*shuffles_in(X), set())
    if shuffles != own_shuffles:
        raise ValueError(
            f"X and {name} do not come from one shuffle, merge or sort (an array repeats that of "
            "its frame), so their rows may be in different orders; persist() the data frame, and "
            "then take both from it"
        )
    if not is_lazy:
        blocks = blocks_of(X)
        counted = _counted(blocks, known_lengths(X, blocks))
        _check_length(name, len(values), sum(counted))
        chunks = (tuple(counted), *np.shape(values)[1:])
        return blocks, blocks_of(da.from_array(np.asarray(values), chunks))
    # A step that both went through may draw or reorder rows, so it must run once for the two.
    as_written = share_a_step(X, values)
    blocks, others = blocks_of(X, as_written=as_written), blocks_of(values, as_written=as_written)
    if shuffles:
        kept = persisted(blocks + others)
        blocks, others = kept[: len(blocks)], kept[len(blocks) :]
    lengths, own = known_lengths(X, blocks), known_lengths(values, others)
    if own != lengths and not (len(own) == len(lengths) and math.isnan(sum(own + lengths))):
        counted, own_counted = _counted(blocks, lengths), _counted(others, own)
        _check_length(name, sum(own_counted), sum(counted))
        others = _recut(others, own_counted, counted)
    if is_frame(X) and is_frame(values):
        pairs = enumerate(zip(blocks, others, strict=True))
        others = [delayed(_with_same_index)(name, number, *pair) for number, pair in pairs]
    return blocks, others


def _with_same_index(name: str, number: int, X: Any, values: Any) -> Any:
    if not X.index.equals(values.index):
        raise ValueError(
            f"X and {name} have different indexes in block {number}, so their rows do not match; "
            f"take both from one data frame, or pass {name}.values to pair them by position"
        )
    return values


def _counted(blocks: Sequence[Delayed], lengths: Sequence[float]) -> list[int]:
    if math.isnan(sum(lengths)):
        return computed([block.shape[0] for block in blocks])
    return [int(length) for length in lengths]


def _check_length(name: str, n_entries: int, n_rows: int) -> None:
    if n_entries != n_rows:
        raise ValueError(f"{name} has {n_entries} entries; give one for each of the {n_rows} rows")


def _span_of(first: int, last: int, *blocks: Any) -> Any:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)[first:last]
    return pandas.concat(blocks).iloc[first:last]


def _recut(blocks: Sequence[Delayed], own: Sequence[int], wanted: Sequence[int]) -> list[Delayed]:
    """Return the same entries, in blocks of the `wanted` lengths."""
    starts, pieces = np.cumsum([0, *own[:-1]]).tolist(), []
    for first, last in itertools.pairwise(np.cumsum([0, *wanted]).tolist()):
        low, high = np.searchsorted(starts, [first, max(first, last - 1)], "right") - 1
        offset = starts[low]
        pieces.append(delayed(_span_of)(first - offset, last - offset, *blocks[low : high + 1]))
    return pieces
