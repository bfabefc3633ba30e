"""Keeping each row of X with its weight or its group, and in one place for a whole fit.

Dask's shuffles, which merges and sorts use too, give a partition's rows in a new order each time
they run. And Dask optimises two selections from one frame into two shuffles. So what has been
shuffled is taken as it was written, computed once with its companion, and kept.
"""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas
from dask.delayed import Delayed, delayed

from coterie.dask._partitions import blocks_of, is_frame, known_lengths

# How the names of the tasks begin that hand out a shuffle's rows.
_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def paired_blocks(X: Any, values: Any, name: str) -> tuple[list[Delayed], list[Any]]:
    """The blocks of X, and for each the entries of `values`, which has one for each row."""
    is_lazy = dask.is_dask_collection(values)
    collections = [X, values] if is_lazy else [X]
    shuffles = [_shuffles_in(collection) for collection in collections]
    as_written = is_lazy and (any(shuffles) or any(map(_runs_a_function, collections)))
    groups = [blocks_of(collection, as_written=as_written) for collection in collections]
    if any(shuffles):
        groups = [list(group) for group in dask.persist(*groups, optimize_graph=False)]
    blocks, lengths = groups[0], known_lengths(X, groups[0])
    if values is None or np.isscalar(values):
        return blocks, [values] * len(blocks)
    if shuffles[0] != (shuffles[1] if is_lazy else set()):
        warnings.warn(
            f"X and {name} do not come from one shuffle, merge or sort (an array repeats that of "
            "its frame), so their rows may be in different orders; persist() the data frame, and "
            "then take both from it",
            stacklevel=2,
        )
    if not is_lazy:
        counted = _counted(blocks, lengths)
        _check_length(name, len(values), sum(counted))
        chunks = (tuple(counted), *np.shape(values)[1:])
        return blocks, blocks_of(da.from_array(np.asarray(values), chunks))
    others, own = groups[1], known_lengths(values, groups[1])
    if own == lengths or (len(own) == len(lengths) and math.isnan(sum(own + lengths))):
        return blocks, others
    counted, own_counted = _counted(blocks, lengths), _counted(others, own)
    _check_length(name, sum(own_counted), sum(counted))
    return blocks, _recut(others, own_counted, counted)


def _shuffles_in(collection: Any) -> set[str]:
    names = (key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__())
    return {name for name in names if str(name).startswith(_SHUFFLES)}


def _runs_a_function(collection: Any) -> bool:
    """A user's function may draw or reorder rows, so it must run once for X and its companion."""
    return is_frame(collection) and any(
        type(step).__name__.startswith("MapPartitions") for step in collection.expr.walk()
    )


def _counted(blocks: Sequence[Delayed], lengths: Sequence[float]) -> list[int]:
    if math.isnan(sum(lengths)):
        return list(dask.compute(*(block.shape[0] for block in blocks)))
    return [int(length) for length in lengths]


def _check_length(name: str, n_entries: int, n_rows: int) -> None:
    if n_entries != n_rows:
        raise ValueError(f"{name} has {n_entries} entries; give one for each of the {n_rows} rows")


def _span_of(first: int, last: int, *blocks: Any) -> Any:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)[first:last]
    return pandas.concat(blocks).iloc[first:last]


def _recut(blocks: Sequence[Delayed], own: Sequence[int], wanted: Sequence[int]) -> list[Delayed]:
    """The same entries, in blocks of the `wanted` lengths."""
    starts, pieces = np.cumsum([0, *own[:-1]]).tolist(), []
    for first, last in itertools.pairwise(np.cumsum([0, *wanted]).tolist()):
        low, high = np.searchsorted(starts, [first, max(first, last - 1)], "right") - 1
        offset = starts[low]
        pieces.append(delayed(_span_of)(first - offset, last - offset, *blocks[low : high + 1]))
    return pieces
