"""Tables of distances, and each row's nearest in another table."""

from typing import Any

import numpy as np

from coterie._common import (
    Buffer,
    Doubles,
    Floats,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_output,
    refuse_sparse_distances,
    require_memory,
    thread_count,
)
from coterie.core._metric import Metric, Pairs, make_pairs, metric_rows
from coterie.core._neighbors import find_nearest

TABULATED = Metric("precomputed", "precomputed")


def distance_matrix(
    X: Table,
    Y: Table | None = None,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    out: Buffer | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """Return distances from each row of `X` to each row of `Y`, or of `X` itself.

    The result is float32 if both tables are, and float64 otherwise. `out` may be a C-ordered
    array of either type. Without `Y` the result is exactly symmetric, with a zero diagonal.

    Examples
    --------
    >>> distance_matrix([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    n_threads = thread_count(n_jobs)
    rows, columns = _both(X, None if Y is X else Y, metric, metric_params, n_threads)
    pairs = make_pairs(rows, columns, metric, metric_params, n_threads)
    sides = [rows] if columns is None else [rows, columns]
    if out is None:
        dtype = np.result_type(*(side.dtype for side in sides))
        remedy = (
            "work on blocks of rows, pass a memory map as out=, or use "
            "pairwise_distances_argmin_min"
        )
        return table_of(pairs, dtype, remedy, n_threads, progress)
    inputs = [side.values for side in sides]
    out = as_output(out, pairs.shape, [np.float32, np.float64], inputs, "out")
    extension.distance_matrix(pairs, out, False, n_threads, progress)
    return out


def table_of(
    pairs: Pairs, dtype: np.dtype[Any], remedy: str, n_threads: int, progress: Progress = None
) -> Floats:
    """Return all distances of prepared pairs. `remedy` is the advice if memory is too small."""
    n, m = pairs.shape
    require_memory(n * m * dtype.itemsize, f"A table of {n:,} x {m:,} distances", remedy)
    table = np.empty((n, m), dtype)
    extension.distance_matrix(pairs, table, False, n_threads, progress)
    return table


def direct_distances(X: Doubles, Y: Doubles, metric: str, n_threads: int) -> Doubles:
    """Return the table of distances from float64 differences, added in feature order."""
    rows, columns = _both(X, Y, metric, None, n_threads)
    return exact_table(make_pairs(rows, columns, metric, None, n_threads), n_threads)


def exact_table(pairs: Pairs, n_threads: int) -> Doubles:
    """Return the float64 distances by which decisions are made."""
    table = np.empty(pairs.shape)
    extension.distance_matrix(pairs, table, True, n_threads, None)
    return table


def tabulated(pairs: Pairs, n_threads: int) -> Pairs:
    """Return the same pairs as a precomputed table, from which the same decisions follow."""
    table = Rows(exact_table(pairs, n_threads), pairs.shape)
    return Pairs(TABULATED, table, table)


def nearest_row(
    X: Table,
    Y: Table,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles]:
    """Return, for each row of `X`, the nearest row of `Y` under any metric and its distance.

    Ties go to the lower index. No table of distances is kept.

    Examples
    --------
    >>> nearest_row([[0, 0], [9, 9]], [[8, 8], [1, 0]], metric="manhattan")
    (array([1, 0]), array([1., 2.]))
    """
    n_threads = thread_count(n_jobs)
    rows, columns = _both(X, Y, metric, metric_params, n_threads)
    pairs = make_pairs(rows, columns, metric, metric_params, n_threads)
    nearest, distances = find_nearest(pairs, None, 1, n_threads, progress)
    return nearest[:, 0], distances[:, 0]


def _both(
    X: Table, Y: Table | None, metric: MetricLike, params: MetricParams, n_threads: int
) -> tuple[Rows, Rows | None]:
    if metric == "precomputed":
        refuse_sparse_distances(X)
    rows = metric_rows(X, "X", metric, params, n_threads)
    if Y is None:
        return rows, None
    return rows, metric_rows(Y, "Y", metric, params, n_threads, rows.categories)
