"""Checked blocks that stay on the workers."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask.sizeof import sizeof

from coterie._common import Labels
from coterie.core._blockwise import Block, Blocks, Result, naming_block, read_block
from coterie.dask._pairing import paired_blocks
from coterie.dask._partitions import (
    Sealed,
    as_array,
    on_workers,
    shared,
    task_threads,
    tree_reduce,
    width_of,
)


@sizeof.register(Block)
def _size_of_block(block: Block) -> int:
    """Report a block's size, by which the scheduler places tasks and spills data."""
    return block.rows.values.nbytes


def _read(number: int, X: Any, weights: Any, n_threads: int, compact: bool) -> Block | None:
    with naming_block(f"the start of block {number}"):
        return read_block(number, X, weights, n_threads, compact=compact) if X.shape[0] else None


def _label(job: Sealed, block: Block | None) -> Labels:
    return np.empty(0, np.int32) if block is None else job.value(block)


class DaskBlocks(Blocks):
    def __init__(
        self, X: Any, sample_weight: Any, n_jobs: int | None, *, compact: bool = False
    ) -> None:
        self.n_features = width_of(X)
        pairs = zip(*paired_blocks(X, sample_weight, "sample_weight"), strict=True)
        self.blocks = on_workers(
            [
                delayed(_read)(number, *pair, task_threads(n_jobs), compact)
                for number, pair in enumerate(pairs)
            ]
        )

    def reduce(
        self, measure: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return tree_reduce(self.blocks, measure, merge)

    @functools.cached_property
    def lengths(self) -> list[int]:
        found = self.reduce(_length_by_number, operator.or_)
        return [found.get(number, 0) for number in range(len(self.blocks))]

    def labels(self, label: Callable[[Block], Labels]) -> Any:
        job = shared(label)
        parts = [delayed(_label)(job, block) for block in self.blocks]
        return as_array(parts, self.lengths, np.empty(0, np.int32))


def _length_by_number(block: Block) -> dict[int, int]:
    return {block.number: block.rows.shape[0]}
