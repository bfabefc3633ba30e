"""A Dask collection as a list of delayed blocks of whole rows."""

import functools
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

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


def as_collection(X: Any) -> Any:
    if not dask.is_dask_collection(X) or not hasattr(X, "ndim"):
        raise TypeError(
            f"X is a {type(X).__name__}, not a Dask array or data frame; wrap it with "
            "dask.array.from_array or dask.dataframe.from_pandas, or use coterie's own estimator"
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
        # Dask's full optimisation would also fuse partitions, by how many columns are read.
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
    scheduler = getattr(dask.base.get_scheduler(collections=blocks), "__self__", None)
    return persisted(blocks) if hasattr(scheduler, "scheduler_info") else list(blocks)


def persisted(blocks: Sequence[Delayed]) -> list[Delayed]:
    """Compute the blocks in one graph, and keep them in memory.

    `dask.persist(*blocks)` would go through the graph that they share once for each block.
    """
    name = f"persisted-{uuid.uuid4().hex}"
    aliases = {(name, at): block.key for at, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, aliases, dependencies=blocks)
    together = da.Array(graph, name, ((1,) * len(blocks),), object)
    return list(together.persist(optimize_graph=False).to_delayed(optimize_graph=False))


def computed(parts: Sequence[Any]) -> list[Any]:
    """Do what `dask.compute(*parts)` does, in one pass through their graph."""
    return list(delayed(list(parts)).compute())


def _measure(job: Sealed, block: Any) -> Any:
    return None if block is None else Sealed(job.value(block))


def _merge(merge: Sealed, *parts: Sealed | None) -> Sealed | None:
    present = [part.value for part in parts if part is not None]
    return Sealed(functools.reduce(merge.value, present)) if present else None


def tree_reduce(
    blocks: Sequence[Delayed], measure: Callable[[Any], Any], merge: Callable[[Any, Any], Any]
) -> Any:
    """Measure each block and merge the results in a tree. Blocks that are None have no rows."""
    job, merger = shared(measure), shared(merge)
    level = [delayed(_measure)(job, block) for block in blocks]
    while len(level) > 1:
        level = [
            delayed(_merge)(merger, *level[at : at + _FAN_IN])
            for at in range(0, len(level), _FAN_IN)
        ]
    result = level[0].compute()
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
