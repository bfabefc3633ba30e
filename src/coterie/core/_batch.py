"""Many small problems in one native call."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    Doubles,
    Flags,
    Floats,
    Indices,
    KMeansBatch,
    Labels,
    Mixture,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_dense,
    check_tol,
    require_memory,
    starts_of,
    thread_count,
)
from coterie.core._metric import Metric, Pairs
from coterie.core._mixture import blank_mixture, covariance_shape
from coterie.core._neighbors import suits_tree

# The `outcome` of csrc/batch/batch.h. The first three have a result.
STATUSES = (
    "ok",
    "few_distinct_rows",
    "not_converged",
    "too_few_rows",
    "not_finite",
    "out_of_range",
    "collapsed",
)
N_SOLVED = 3


class Batch(NamedTuple):
    """Problems as C reads them, with the outputs that every method has."""

    views: extension.Views
    starts: Indices  # Of each problem's rows, and then their end.
    widths: Indices
    dtype: np.dtype[Any]  # float32 if all problems are.
    labels: Labels
    outcomes: Labels

    @property
    def lengths(self) -> Indices:
        return np.diff(self.starts)

    @property
    def status(self) -> NDArray[np.str_]:
        """In strings no wider than those that occur."""
        return np.array(STATUSES[: self.outcomes.max(initial=0) + 1])[self.outcomes]


def _new_batch(views: extension.Views, starts: Indices, widths: Indices, dtype: Any) -> Batch:
    outputs = np.empty(starts[-1], np.int32), np.empty(len(widths), np.int32)
    return Batch(views, starts, widths, np.dtype(dtype), *outputs)


def stacked_batch(stack: Floats, starts: Indices) -> Batch:
    """Problem i is stack[starts[i]:starts[i + 1]]."""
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


def _uniforms(k: int, n_init: int, random_state: Seed) -> Doubles:
    """Those of the largest problem. A smaller one reads the first, as it would have drawn alone."""
    count = n_init * (1 + (k - 1) * (2 + int(math.log(k))))
    require_memory(8 * count, f"Seeding {n_init:,} starts", "lower n_init")
    return as_generator(random_state).random(count)


def _split(values: NDArray[Any], starts: Indices) -> list[NDArray[Any]]:
    return [values[first:end] for first, end in itertools.pairwise(starts.tolist())]


def solve_kmeans(
    batch: Batch,
    n_clusters: ArrayLike,
    n_init: int,
    max_iter: int,
    tol: float,
    random_state: Seed,
    n_threads: int,
    progress: Progress,
) -> tuple[Any, Doubles, Indices]:
    """Fills the batch's outputs, and returns centers, inertia and iterations by problem."""
    count, given = len(batch.widths), np.asarray(n_clusters)
    if given.shape not in ((), (count,)) or (
        given.size and (given.dtype.kind not in "iu" or given.min() < 1 or given.max() >= 2**31)
    ):
        raise ValueError(
            f"n_clusters must be a whole number of at least 1, or one for each of the {count} "
            f"problems, not {given}"
        )
    check_tol(tol)
    max_iter, n_init = as_count(max_iter, "max_iter"), as_count(n_init, "n_init")
    ks = np.full(count, given, np.int64)
    n_bytes = int(12 * (ks.astype(np.float64) * batch.widths).sum())
    require_memory(n_bytes, "Holding the centers", "ask for fewer clusters")
    starts = starts_of(ks * batch.widths)
    uniforms = _uniforms(int(ks[ks <= batch.lengths].max(initial=1)), n_init, random_state)
    centers, inertia = np.full(starts[-1], np.nan), np.full(count, np.nan)
    n_iter = np.zeros(count, np.int64)
    extension.kmeans_batch(
        batch,
        ks,
        starts,
        max_iter,
        tol,
        n_init,
        uniforms,
        centers,
        inertia,
        n_iter,
        n_threads,
        progress,
    )
    flat = centers.astype(batch.dtype, copy=False)
    if count and np.ptp(ks) == 0 == np.ptp(batch.widths):
        return flat.reshape(count, ks[0], -1), inertia, n_iter
    return (
        [part.reshape(k, -1) for part, k in zip(_split(flat, starts), ks, strict=True)],
        inertia,
        n_iter,
    )


def solve_mixtures(
    batch: Batch,
    k: int,
    kind: str,
    n_init: int,
    max_iter: int,
    tol: float,
    reg_covar: float,
    random_state: Seed,
    n_threads: int,
    progress: Progress,
) -> tuple[Mixture, Doubles, Indices]:
    """Fills the batch's outputs, and returns the stacked mixtures, lower bounds and iterations."""
    count, d = len(batch.widths), int(batch.widths[0])
    words = 2 * math.prod(covariance_shape(kind, k, d)) + k * (d + 1) + max_iter
    require_memory(8 * count * words, f"Holding {count:,} mixtures", "fit fewer groups at a time")
    models = blank_mixture(kind, np.broadcast_to(0.0, (count, k, d)))
    history, n_iter = np.zeros((count, max_iter)), np.zeros(count, np.int64)
    least, uniforms = np.full(count, max(k, 2)), _uniforms(k, n_init, random_state)
    extension.mixture_batch(
        batch, least, models, tol, reg_covar, n_init, uniforms, history, n_iter, n_threads, progress
    )
    return models, history, n_iter


def solve_dbscans(
    batch: Batch,
    metric: Metric,
    eps: float,
    min_samples: int,
    algorithm: str,
    n_threads: int,
    progress: Progress,
) -> Flags:
    """Fills the batch's outputs, and returns which rows are core."""
    lengths, places = np.unique(batch.lengths, return_inverse=True)
    shaped = (Rows(np.empty(0), (n, int(batch.widths[0]))) for n in lengths.tolist())
    use_tree = np.array([suits_tree(Pairs(metric, rows, rows), algorithm) for rows in shaped])[
        places
    ]
    is_core, least = np.zeros(len(batch.labels), np.bool_), as_count(min_samples, "min_samples")
    extension.dbscan_batch(batch, metric.kind, eps, least, use_tree, is_core, n_threads, progress)
    return is_core


def kmeans_batch(
    problems: Iterable[Table],
    n_clusters: ArrayLike,
    *,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansBatch:
    """k-means++ and Lloyd's algorithm on each problem: `coterie.kmeans_batch` with no warning.

    Examples
    --------
    >>> kmeans_batch([[[0], [2], [9]], [[5]]], 2, random_state=0).status.tolist()
    ['ok', 'too_few_rows']
    """
    batch = as_batch(problems)
    fits = solve_kmeans(
        batch, n_clusters, n_init, max_iter, tol, random_state, thread_count(n_jobs), progress
    )
    if isinstance(problems, np.ndarray) and problems.ndim == 3:
        return KMeansBatch(batch.labels.reshape(problems.shape[:2]), *fits, batch.status)
    return KMeansBatch(_split(batch.labels, batch.starts), *fits, batch.status)
