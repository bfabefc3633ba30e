"""Data in blocks of rows, and the summary statistics that one pass over them gives."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import Doubles, Labels, Table
from coterie.core._data import (
    NARROWEST_COMPACT,
    Rows,
    as_rows,
    as_weights,
    check_range,
    check_shape,
    fits_in_memory,
    is_compact,
    scratch_array,
)
from coterie.core._kmeans import cluster_totals

Result = TypeVar("Result")

# A block of this size hides the Python overhead between blocks, and takes little memory.
CELLS_PER_BLOCK = 1 << 22
_MOST_ROWS_PER_BLOCK = 1 << 19
# NumPy makes several passes over a block, so its blocks are smaller.
_CELLS_IN_CACHE = 1 << 16
# The labels, bounds and pending moves that k-means in memory keeps for each row.
_BYTES_PER_ROW = 48
# With at least this many features, k-means may also keep 1.5 bytes per value for the screen.
_NARROWEST_SCREENED = 64


@dataclass
class Block:
    number: int
    rows: Rows
    weights: Doubles | None
    n_threads: int


class Blocks(ABC):
    n_features: int

    @abstractmethod
    def reduce(
        self, measure: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `measure` to each non-empty block, and merge adjacent results in a fixed order."""

    @abstractmethod
    def labels(self, label: Callable[[Block], Labels]) -> Any:
        """Return the labels of all blocks, concatenated."""

    @functools.cached_property
    def survey(self) -> "Survey":
        found = self.reduce(_survey, _merge_surveys)
        if not found.weight:
            raise ValueError(
                "Sample weights must contain at least one non-zero number; all are zero"
            )
        check_range(found.magnitude)
        return found


@contextmanager
def naming_block(start: str) -> Iterator[None]:
    """Add the block's position to an error, whose row numbers count from the block's start."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{error} (rows are counted from {start})") from None


def read_block(
    number: int, X: Table, weights: ArrayLike | None, n_threads: int, *, compact: bool = False
) -> Block:
    rows = as_rows(X, "X", n_threads, compact=compact)
    return Block(number, rows, as_weights(weights, rows.shape[0], allow_all_zero=True), n_threads)


def spans_of(n_rows: int, n_features: int, *, in_cache: bool = False) -> list[slice]:
    cells = _CELLS_IN_CACHE if in_cache else CELLS_PER_BLOCK
    step = max(1, min(_MOST_ROWS_PER_BLOCK, cells // n_features))
    return [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]


class ArrayBlocks(Blocks):
    """An array, typically mapped from a file, read from top to bottom on every pass."""

    def __init__(self, X: NDArray[Any], sample_weight: ArrayLike | None, n_threads: int) -> None:
        n_rows, self.n_features = check_shape(X.shape, "X")
        self.X, self.weights, self.n_threads = X, as_weights(sample_weight, n_rows), n_threads
        self.spans = spans_of(*X.shape)

    def _blocks(self) -> Iterator[Block]:
        for number, span in enumerate(self.spans):
            weights = None if self.weights is None else self.weights[span]
            with naming_block(f"row {span.start}"):
                block = read_block(number, self.X[span], weights, self.n_threads)
            yield block

    def reduce(
        self, measure: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(merge, map(measure, self._blocks()))

    def labels(self, label: Callable[[Block], Labels]) -> Labels:
        labels = scratch_array((len(self.X),), np.int32)
        for span, block in zip(self.spans, self._blocks(), strict=True):
            labels[span] = label(block)
        return labels


def must_stream(X: Table) -> bool:
    """Return whether X is a memory-mapped file that is too large to cluster in memory."""
    if not isinstance(X, np.memmap) or X.ndim != 2:
        return False
    is_read = X.dtype in (np.float32, np.float64) or (
        is_compact(X) and X.shape[1] >= NARROWEST_COMPACT
    )
    per_value = 0 if is_read and X.flags.c_contiguous else 8
    screen = 3 * X.size // 2 if X.shape[1] >= _NARROWEST_SCREENED else 0
    return not fits_in_memory(_BYTES_PER_ROW * len(X) + per_value * X.size + screen)


def add_up(first: Any, second: Any) -> Any:
    """Add two named tuples field by field."""
    return type(first)(*(a + b for a, b in zip(first, second, strict=True)))


class Survey(NamedTuple):
    n_rows: int
    dtype: np.dtype[Any]
    magnitude: float
    weight: float
    mean: Doubles
    squares: float  # The weighted sum of squared distances to the mean.


def _survey(block: Block) -> Survey:
    rows = block.rows
    first = rows.take([0]).astype(np.float64)
    totals, _ = cluster_totals(rows, first, block.weights, block.n_threads)
    mean = totals.means(np.zeros_like(first))
    _, squares = cluster_totals(rows, mean, block.weights, block.n_threads)
    weight = float(totals.weights[0])
    return Survey(rows.shape[0], rows.dtype, rows.magnitude, weight, mean[0], squares)


def _merge_surveys(a: Survey, b: Survey) -> Survey:
    """Merge two surveys by Chan's update, which stays accurate far from the origin."""
    share, gap = b.weight / (a.weight + b.weight or 1), b.mean - a.mean
    return Survey(
        a.n_rows + b.n_rows,
        np.result_type(a.dtype, b.dtype),
        max(a.magnitude, b.magnitude),
        a.weight + b.weight,
        a.mean + share * gap,
        a.squares + b.squares + a.weight * share * float((gap * gap).sum()),
    )
