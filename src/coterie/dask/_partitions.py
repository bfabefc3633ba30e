"""A Dask collection as a list of delayed blocks of whole rows."""

import functools
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

from coterie._common import Progress
from coterie.core._data import thread_count

# Results merged by one task: more make fewer tasks, and a longer wait in each.
_FAN_IN = 8


@dataclass(frozen=True)
class Sealed:
    """A value that Dask passes on as it is. It would take tuples and lists apart."""

    value: Any


def shared(value: Any) -> Delayed:
    """Wrap a value so that the graph holds one copy, however many tasks read it."""
    return delayed(Sealed(value), traverse=False)


def task_threads(n_jobs: int | None) -> int:
    """Return a task's threads: 1 by default, since a worker already runs a task on each core."""
    return 1 if n_jobs is None or n_jobs < 0 else thread_count(n_jobs)


def is_frame(X: Any) -> bool:
    return hasattr(X, "npartitions") and not isinstance(X, da.Array)


def as_collection(X: Any, name: str = "X") -> Any:
    if not dask.is_dask_collection(X) or not hasattr(X, "ndim"):
        raise TypeError(
            f"{name} is a {type(X).__name__}, not a Dask array or data frame; wrap it with "
            "dask.array.from_array or dask.dataframe.from_pandas, or use coterie in place of "
            "coterie.dask"
        )
    return X


def width_of(X: Any) -> int:
    if as_collection(X).ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {X.ndim}D array instead; give X a row for each sample"
        )
    width = len(X.columns) if is_frame(X) else X.shape[1]
    if not width > 0:
        raise ValueError(f"X has {width} features; select some, or call X.compute_chunk_sizes()")
    return int(width)


def with_lists_stacked(X: Any) -> Any:
    """Return a series of lists, or a frame of one such column, as an array, and else X."""
    if not (dask.is_dask_collection(X) and is_frame(X)) or (X.ndim == 2 and len(X.columns) != 1):
        return X
    series = X if X.ndim == 1 else X[X.columns[0]]
    if series.dtype != object and "list" not in str(series.dtype):
        return X
    blocks = blocks_of(series)
    heads = (own.dropna().head(1).compute() for own in blocks)
    if (head := next(filter(len, heads), None)) is None or np.ndim(first := head.iloc[0]) != 1:
        return X
    meta = np.empty((0, len(first)), _flat_lists(head).dtype)
    parts = [delayed(_stack_lists)(*numbered, meta) for numbered in enumerate(blocks)]
    return as_array(parts, [math.nan] * len(parts), meta)


def _flat_lists(series: Any) -> Any:
    if series.dtype == object:
        return np.concatenate(series.to_numpy())
    return series.list.flatten().to_numpy()


def _stack_lists(number: int, series: Any, meta: Any) -> Any:
    if not len(series):
        return meta
    lengths = series.str.len() if series.dtype == object else series.list.len()
    if (is_odd := lengths.fillna(0).to_numpy() != meta.shape[1]).any():
        raise ValueError(
            f"Row {is_odd.argmax()} of block {number} has no list of {meta.shape[1]} numbers in "
            f"{series.name!r}, as the first row has; drop such rows"
        )
    return _flat_lists(series).reshape(len(series), -1)


def _by_name(names: Sealed, number: int, frame: Any) -> Any:
    """Put a partition's columns, which keep their file's order, in the frame's order."""
    wanted, own = names.value, frame.columns
    if own.equals(wanted):
        return frame
    if not own.is_unique or not wanted.isin(own).all():
        raise ValueError(
            f"Block {number} has the columns {own.tolist()}, but its data frame has "
            f"{wanted.tolist()}; give the columns the same names in every file"
        )
    return frame[wanted]


def blocks_of(X: Any, *, as_written: bool = False) -> list[Delayed]:
    """Return delayed blocks of X. `as_written` keeps the names of tasks shared with others."""
    if is_frame(X):
        # Dask's full optimization would also fuse partitions, by how many columns are read.
        parts = (X if as_written else X.simplify()).to_delayed(optimize_graph=False)
        if X.ndim == 1:
            return list(parts)
        names = shared(X.columns)
        return [delayed(_by_name)(names, *numbered) for numbered in enumerate(parts)]
    whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=not as_written).ravel())


def known_lengths(X: Any, blocks: Sequence[Delayed]) -> list[float]:
    """Return the rows in each block, or NaN where only computing would tell."""
    return [math.nan] * len(blocks) if is_frame(X) else list(X.chunks[0])


def on_workers(blocks: Sequence[Delayed]) -> list[Delayed]:
    """Keep blocks in a cluster's memory. Without a cluster they are read anew on every pass."""
    return persisted(blocks) if has_cluster(blocks) else list(blocks)


def has_cluster(blocks: Sequence[Delayed]) -> bool:
    scheduler = getattr(dask.base.get_scheduler(collections=blocks), "__self__", None)
    return hasattr(scheduler, "scheduler_info")


def persisted(blocks: Sequence[Delayed]) -> list[Delayed]:
    """Compute the blocks in one graph, and keep them in memory.

    `dask.persist(*blocks)` would go through the graph that they share once for each block.
    """
    name = f"persisted-{uuid.uuid4().hex}"
    aliases = {(name, at): block.key for at, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, aliases, dependencies=blocks)
    together = da.Array(graph, name, ((1,) * len(blocks),), object)
    return list(together.persist(optimize_graph=False).to_delayed(optimize_graph=False))


def persisted_with_progress(blocks: Sequence[Delayed], progress: Progress) -> list[Delayed]:
    """Do what `persisted` does. On a cluster, wait and report the share that is done."""
    kept = persisted(blocks)
    if progress and has_cluster(blocks):
        from distributed import as_completed, futures_of

        futures = futures_of(kept[0])
        for n_done, _ in enumerate(as_completed(futures, raise_errors=False), 1):
            progress(n_done / len(futures))
    return kept


def computed(parts: Sequence[Any]) -> list[Any]:
    """Do what `dask.compute(*parts)` does, in one pass through their graph."""
    return list(delayed(list(parts)).compute())


def _measure(job: Sealed, block: Any) -> Any:
    return None if block is None else Sealed(job.value(block))


def _merge(merge: Sealed, *parts: Sealed | None) -> Sealed | None:
    present = [part.value for part in parts if part is not None]
    return Sealed(functools.reduce(merge.value, present)) if present else None


def merged_in_a_tree(level: Sequence[Delayed], merge: Callable[..., Any], *first: Any) -> Delayed:
    """Merge adjacent results, a few at a time, by `merge(*first, *results)`."""
    while True:
        starts = range(0, len(level), _FAN_IN)
        level = [delayed(merge)(*first, *level[at : at + _FAN_IN]) for at in starts]
        if len(level) == 1:
            return level[0]


def tree_reduce(
    blocks: Sequence[Delayed], measure: Callable[[Any], Any], merge: Callable[[Any, Any], Any]
) -> Any:
    """Measure each block and merge the results in a tree. Blocks that are None have no rows."""
    job, merger = shared(measure), shared(merge)
    level = [delayed(_measure)(job, block) for block in blocks]
    result = merged_in_a_tree(level, _merge, merger).compute()
    if result is None:
        raise ValueError(
            "Found array with 0 sample(s) while a minimum of 1 is required; check the step that "
            "produced X"
        )
    return result.value


def as_array(blocks: Sequence[Delayed], lengths: Sequence[float], meta: Any) -> Any:
    """Join blocks into a Dask array. `meta` is an empty array with their dtype and other axes."""
    parts = [
        da.from_delayed(block, (length, *meta.shape[1:]), meta=meta)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(parts)
