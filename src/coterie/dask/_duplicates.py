"""Near-duplicates of a Dask collection.

The workers find the near pairs. One task then takes the rows in order, on a few numbers for each
row and each pair. Rows that are too dense for one list are settled by halves, as on one machine.
"""

import copy
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from coterie._common import Indices, MetricLike, MetricParams, Progress, Seed, progress_bar
from coterie.core._blockwise import naming_block
from coterie.core._data import as_dense, check_shape
from coterie.core._duplicates import (
    Sweep,
    columns_by_row,
    order_by,
    refuse_priority,
    refuse_reordered_columns,
    settle_by_neighbors,
    with_copies,
)
from coterie.core._join import first_copies, join_with, rows_to_search
from coterie.core._metric import Pairs, traits_of
from coterie.dask._join import Piece, Search, Side, list_pairs
from coterie.dask._pairing import paired_blocks
from coterie.dask._partitions import (
    Sealed,
    as_array,
    as_collection,
    computed,
    on_workers,
    persisted,
    shared,
    task_threads,
    width_of,
    with_lists_stacked,
)


def find_duplicates(
    X: Any,
    radius: float,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    recall: float = 1.0,
    priority: Any = None,
    against: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Any:
    """`coterie.find_duplicates` for a Dask array or data frame. The result is a Dask array.

    At a `recall` of 1 it gives the one-machine answer, and compares every pair of blocks. Below 1,
    each row is sent to the few workers that hold its nearest cells. The search runs at once, and
    the result stays on the workers. One worker needs about 100 bytes for each row and each pair.

    Parameters
    ----------
    X, against : Dask array or data frame
        A frame may instead have one column of lists, such as embeddings.
    radius, metric_params, recall, random_state, verbose
        As in `coterie.find_duplicates`.
    metric : str or callable, default="euclidean"
        Any but "precomputed", and those that learn from the rows, such as "mahalanobis".
    priority : array, Dask array or series, or "neighbors", default=None
        As in `coterie.find_duplicates`. "neighbors" stores all near pairs.
    n_jobs : int, optional
        The threads of one task; by default 1.

    Examples
    --------
    >>> import dask.array
    >>> X = dask.array.from_array([[0.0], [0.8], [1.6], [0.1]], chunks=2)
    >>> find_duplicates(X, 1).compute()
    array([0, 0, 2, 0])
    """
    if metric == "precomputed" or traits_of(metric).learns:
        raise ValueError(
            f"The metric {metric!r} needs all rows at once; scale the columns yourself and use "
            "'euclidean', or use coterie.find_duplicates"
        )
    join = join_with(radius, recall, random_state, task_threads(n_jobs))
    search = Search(join, metric, metric_params, keeps_nearest=against is not None)
    if against is not None:
        refuse_priority(priority)
        refuse_reordered_columns(X, as_collection(against, "against"))
    elif isinstance(priority, str):
        order_by(priority, 0)  # This refuses an unknown name before any work starts.
    with progress_bar(verbose, "find_duplicates") as progress:
        table = _Table(search, X, None if isinstance(priority, str) else priority)
        if against is not None:
            result = _nearest_within(table, _Table(search, against, None), progress)
        elif isinstance(priority, str):
            result = _by_neighbors(table, progress)
        else:
            result = _in_order(table, progress)
        parts = persisted([delayed(_copy_of)(result, *span) for span in table.spans])
        computed([*map(delayed(len), parts)])  # Waiting here makes this call raise any failure.
    return as_array(parts, [stop - start for start, stop in table.spans], np.empty(0, np.int64))


class _Table:
    """A collection's checked blocks, and the first copy of each row within its block."""

    def __init__(self, search: Search, X: Any, priority: Any) -> None:
        X = with_lists_stacked(X)
        self.search, self.width, job = search, width_of(X), shared(search)
        blocks, scores = paired_blocks(X, priority, "priority")
        self.scores = None if priority is None else scores
        self.blocks = on_workers([*map(delayed(_values), blocks)])
        surveys = persisted([delayed(_survey)(job, *own) for own in enumerate(self.blocks)])
        lengths = computed([delayed(len)(own[0]) for own in surveys])
        self.n_rows = check_shape((sum(lengths), self.width), "X")[0]
        self.spans = [*itertools.pairwise([0, *itertools.accumulate(lengths)])]
        joined = delayed(_join_surveys, nout=2)(*surveys)
        self.firsts, self.searched = joined[0], joined[1]
        first = self.blocks[np.flatnonzero(lengths)[0]]
        self.template: Pairs = search.pairs(first[:1].compute())

    def side(self, rows: Delayed) -> Side:
        """Return the rows with these increasing numbers."""
        split = delayed(_split_numbers)(rows, [stop for _, stop in self.spans[:-1]]).persist()
        counts = delayed(_lengths)(split).compute()
        pieces = [
            delayed(_piece)(block, self.spans[at][0], split[at])
            for at, block in enumerate(self.blocks)
            if counts[at]
        ]
        return Side(pieces, sum(counts))

    def pairs(self, *sets: Delayed, is_limited: bool = False, progress: Progress = None) -> Any:
        sides = [*map(self.side, sets)]
        return list_pairs(self.search, self.template, sides, is_limited, progress)


def _values(block: Any) -> Any:
    if hasattr(block, "columns"):
        is_plain = all(isinstance(own, np.dtype) and own.kind in "biuf" for own in block.dtypes)
        return block.to_numpy() if is_plain or not len(block) else as_dense(block, "X").values
    return block.tocsr() if hasattr(block, "tocsr") else block


def _survey(job: Sealed, number: int, block: Any) -> tuple[Indices, Indices]:
    """Return the first copy of each row of a block, and the rows that have to be searched."""
    if not block.shape[0]:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    with naming_block(f"the start of block {number}"):
        pairs, join = job.value.pairs(block), job.value.join
    firsts = first_copies(pairs, pairs.rows, join.n_threads, of_every_group=True)
    return firsts, rows_to_search(pairs.rows, firsts, join.radius)


def _join_surveys(*surveys: tuple[Indices, Indices]) -> list[Indices]:
    starts = np.cumsum([0, *(len(firsts) for firsts, _ in surveys[:-1])])
    return [
        np.concatenate([*map(operator.add, field, starts)]) for field in zip(*surveys, strict=True)
    ]


def _split_numbers(rows: Indices, stops: list[int]) -> list[Indices]:
    return np.split(rows, rows.searchsorted(stops))


def _lengths(parts: list[Indices]) -> list[int]:
    return [*map(len, parts)]


def _piece(block: Any, start: int, numbers: Indices) -> Piece:
    return Piece(block if len(numbers) == block.shape[0] else block[numbers - start], numbers)


def _copy_of(result: Indices, start: int, stop: int) -> Indices:
    return result[start:stop].copy()


def _nearest_within(table: _Table, others: _Table, progress: Progress) -> Delayed:
    if table.width != others.width:
        raise ValueError(
            f"X has {table.width} features and against has {others.width}; give both the same"
        )
    sides = [own.side(own.searched) for own in (table, others)]
    found = list_pairs(table.search, table.template, sides, False, progress)
    return delayed(_columns_by_row)(found, table.firsts)


def _columns_by_row(found: Sealed, firsts: Indices) -> Indices:
    return columns_by_row(with_copies(found.value, firsts), len(firsts))


def _by_neighbors(table: _Table, progress: Progress) -> Delayed:
    found = table.pairs(table.searched, progress=progress)
    return delayed(_settle_by_neighbors)(found, table.firsts)


def _settle_by_neighbors(found: Sealed, firsts: Indices) -> Indices:
    return settle_by_neighbors(found.value, firsts)


def _in_order(table: _Table, progress: Progress) -> Delayed:
    sweep = delayed(_start_sweep)(table.firsts, table.scores).persist()
    rows = delayed(_stand_ins)(sweep, table.searched).persist()
    sweep, was_one_list = _settle(table, sweep, rows, progress)
    if not was_one_list:
        sweep = _offer_kept(table, sweep, sweep.dropped(rows), sweep.kept(rows))
    return delayed(_finish)(sweep)


def _start_sweep(firsts: Indices, scores: list[Any] | None) -> Sweep:
    order = order_by(None if scores is None else np.concatenate(scores), len(firsts))
    assert order is not None
    return Sweep(order, firsts)


def _stand_ins(sweep: Sweep, rows: Indices) -> Indices:
    return np.sort(sweep.stand_ins[rows])


def _settle(table: _Table, sweep: Delayed, rows: Delayed, progress: Progress) -> tuple[Any, bool]:
    """Settle rows that no kept row is near to. Also return whether one list was enough."""
    if (found := table.pairs(rows, is_limited=True, progress=progress)) is not None:
        return delayed(_changed)(sweep, Sweep.settle_listed, found).persist(), True
    halves = sweep.halves(rows).persist()
    sweep, _ = _settle(table, sweep, halves[0], None)
    sweep = _offer_kept(table, sweep, halves[1], sweep.kept(halves[0]))
    return _settle(table, sweep, sweep.kept(halves[1]), None)[0], False


def _offer_kept(table: _Table, sweep: Delayed, rows: Delayed, kept: Delayed) -> Any:
    return delayed(_changed)(sweep, Sweep.offer, table.pairs(rows, kept)).persist()


def _writable(sweep: Sweep) -> Sweep:
    """A task must leave its input as it is, because it may have to run again."""
    sweep = copy.copy(sweep)
    sweep.nearest, sweep.distances = sweep.nearest.copy(), sweep.distances.copy()
    return sweep


def _changed(sweep: Sweep, step: Callable[[Sweep, Any], None], found: Sealed) -> Sweep:
    step(sweep := _writable(sweep), found.value)
    return sweep


def _finish(sweep: Sweep) -> Indices:
    return _writable(sweep).finish()
