"""Many small problems, as C reads them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import (
    Floats,
    Indices,
    Labels,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_dense,
    starts_of,
)
from coterie.core._metric import Metric, Pairs

# The `outcome` of csrc/batch/batch.h. The first three have a result.
STATUSES = (
    "ok",
    "few_distinct_rows",
    "not_converged",
    "too_few_rows",
    "not_finite",
    "out_of_range",
    "collapsed",
    "declined",
)
N_SOLVED = 3
# This status means that the problem needs a step that only its estimator implements.
DECLINED = STATUSES.index("declined")


class Batch(NamedTuple):
    """Problems as C reads them, with the outputs that every method has."""

    views: extension.Views
    starts: Indices  # The first row of each problem, followed by the total number of rows.
    widths: Indices
    dtype: np.dtype[Any]  # float32 if all problems are.
    labels: Labels
    outcomes: Labels

    @property
    def lengths(self) -> Indices:
        return np.diff(self.starts)

    @property
    def status(self) -> NDArray[np.str_]:
        """Return each problem's status, in a string dtype no wider than needed."""
        return np.array(STATUSES[: self.outcomes.max(initial=0) + 1])[self.outcomes]


def _new_batch(views: extension.Views, starts: Indices, widths: Indices, dtype: Any) -> Batch:
    outputs = np.empty(starts[-1], np.int32), np.empty(len(widths), np.int32)
    return Batch(views, starts, widths, np.dtype(dtype), *outputs)


def stacked_batch(stack: Floats, starts: Indices) -> Batch:
    """Return a batch in which problem i is stack[starts[i]:starts[i + 1]]."""
    views = extension.Views(len(starts) - 1).of_stack(stack, starts)
    return _new_batch(views, starts, np.full(len(starts) - 1, stack.shape[1]), stack.dtype)


def _as_table(table: Table, number: int | str) -> Floats:
    if hasattr(table, "tocsr"):
        raise TypeError(f"Problem {number} is sparse, and a batch is dense; use toarray()")
    if len(shape := np.shape(table)) == 2 and shape[0] == 0 < shape[1]:
        return np.empty(shape, np.float32)
    try:
        return as_dense(table, f"problem {number}").values
    except ValueError as error:
        raise ValueError(f"{error}. A batch is a 3-D array or a list of tables") from None


def as_batch(problems: Iterable[Table]) -> Batch:
    if isinstance(problems, np.ndarray) and problems.ndim == 3:
        count, n, d = problems.shape
        stack = _as_table(problems.reshape(count * n, d), "0 and those after it")
        return stacked_batch(stack, np.arange(count + 1) * n)
    tables = list(problems)
    shapes = np.empty((len(tables), 3), np.int64)
    widthless: list[int] = []

    def convert(table: Table, number: int) -> Floats:
        if getattr(table, "shape", None) == (0,) or (isinstance(table, list | tuple) and not table):
            widthless.append(number)
            return np.empty((0, 1), np.float32)
        return _as_table(table, number)

    views = extension.Views(len(tables)).of_tables(tables, np.ndarray, convert, shapes)
    # An empty list takes the others' width, so that the centers can still form one array.
    shapes[widthless, 1] = shapes[:, 1].max(initial=1)
    dtype = np.float32 if (shapes[:, 2] == 4).all() else np.float64
    return _new_batch(views, starts_of(shapes[:, 0]), shapes[:, 1], dtype)


def split_at(values: NDArray[Any], starts: Indices) -> list[NDArray[Any]]:
    return [values[first:end] for first, end in itertools.pairwise(starts.tolist())]


def for_each_length(
    batch: Batch, metric: Metric, decide: Callable[[Pairs], int]
) -> NDArray[np.uint8]:
    """Return the result of `decide` for each problem. It may depend only on the shape."""
    lengths, inverse = np.unique(batch.lengths, return_inverse=True)
    shaped = (Rows(np.empty(0), (n, int(batch.widths[0]))) for n in lengths.tolist())
    return np.array([decide(Pairs(metric, rows, rows)) for rows in shaped], np.uint8)[inverse]
