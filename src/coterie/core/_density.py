"""DBSCAN, and clusters of dense grid cells."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Flags,
    GridClusters,
    Indices,
    Intervals,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    LARGEST_VALUE,
    Rows,
    as_count,
    as_outputs,
    as_rows,
    as_weights,
    thread_count,
)
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import suits_tree

MAX_INTERVALS = extension.OUTSIDE_GRID
NOISE = -1


def dbscan(
    X: Table,
    eps: float,
    min_samples: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Flags]:
    """Each row's DBSCAN cluster, or -1 for noise, and whether it is a core row.

    A row is core if the rows at most `eps` from it, itself included, weigh `min_samples` or more.
    Clusters are numbered by their first core row; a border row joins the first that reaches it.
    `out` is a pair of int64 and bool arrays to hold the results.

    Examples
    --------
    >>> dbscan([[0], [1], [2], [9]], eps=1, min_samples=3)
    (array([ 0,  0,  0, -1]), array([False,  True, False, False]))
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    pairs = make_pairs(rows, None, metric, metric_params, n_threads)
    return run_dbscan(pairs, eps, min_samples, sample_weight, algorithm, n_threads, progress, out)


def run_dbscan(
    pairs: Pairs,
    eps: float,
    min_samples: int,
    sample_weight: ArrayLike | None,
    algorithm: str,
    n_threads: int,
    progress: Progress = None,
    out: Buffers = None,
) -> tuple[Indices, Flags]:
    if not isinstance(eps, Real) or not 0 < eps < math.inf:
        raise ValueError(f"eps must be a positive, finite distance, not {eps!r}")
    n = pairs.shape[0]
    weights = as_weights(sample_weight, n, allow_negative=True)
    labels, is_core = as_outputs(out, [((n,), np.int64), ((n,), np.bool_)], (*pairs.rows, weights))
    extension.dbscan(
        pairs,
        eps,
        as_count(min_samples, "min_samples"),
        weights,
        suits_tree(pairs, algorithm),
        labels,
        is_core,
        n_threads,
        progress,
    )
    return labels, is_core


def grid_clusters(
    X: Table,
    n_intervals: int,
    min_samples: int,
    *,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> GridClusters:
    """Clusters of touching grid cells that hold at least `min_samples` rows each.

    Each feature's range is cut into `n_intervals` equal parts. Cells touch at corners too. Clusters
    are numbered by their first row, and the rows of all other cells are noise, -1.

    Examples
    --------
    >>> grid_clusters([[0], [1], [2], [3], [5], [9], [10]], 5, 2).labels
    array([ 0,  0,  0,  0, -1,  1,  1])
    """
    n_threads = thread_count(n_jobs)
    rows = as_rows(X, "X", n_threads)
    intervals = find_intervals(rows, *grid_bounds(rows), n_intervals, n_threads)
    return join_dense_cells(
        intervals, first_equal_rows(intervals, n_threads), min_samples, n_threads, progress
    )


def grid_bounds(rows: Rows) -> tuple[Doubles, Doubles]:
    if rows.is_sparse:
        raise TypeError("A grid needs dense rows, not sparse ones; use X.toarray()")
    if rows.magnitude > LARGEST_VALUE:
        raise ValueError(
            f"The value {rows.magnitude:.3g} would overflow the grid; rescale X to within "
            f"{LARGEST_VALUE:g}"
        )
    # NumPy reduces short rows slowly, so many are laid side by side first.
    n, d = rows.shape
    abreast = max(1, min(n, 1024 // d))
    folded, tail = (
        rows.values[: n - n % abreast].reshape(-1, abreast * d),
        rows.values[n - n % abreast :],
    )
    extremes = np.vstack(
        [folded.min(axis=0).reshape(-1, d), folded.max(axis=0).reshape(-1, d), tail],
        dtype=np.float64,
    )
    return extremes.min(axis=0), extremes.max(axis=0)


def find_intervals(
    rows: Rows, low: Doubles, high: Doubles, n_intervals: int, n_threads: int
) -> Intervals:
    if as_count(n_intervals, "n_intervals") > MAX_INTERVALS:
        raise ValueError(
            f"n_intervals is {n_intervals:,}; use at most {MAX_INTERVALS:,}, or DBSCAN"
        )
    intervals = np.empty(rows.shape, np.uint16)
    extension.find_intervals(rows, low, high, n_intervals, intervals, n_threads)
    return intervals


def first_equal_rows(intervals: Intervals, n_threads: int) -> Labels:
    """Names each row's cell by the first row in it."""
    firsts = np.empty(len(intervals), np.int32)
    extension.first_equal_rows(intervals, firsts, n_threads)
    return firsts


def join_dense_cells(
    intervals: Intervals,
    firsts: Labels,
    min_samples: int,
    n_threads: int,
    progress: Progress = None,
) -> GridClusters:
    dense = np.flatnonzero(np.bincount(firsts) >= as_count(min_samples, "min_samples"))
    cells, labels = intervals[dense], np.full(len(firsts), NOISE)
    if len(dense):
        # Cells touch where no interval differs by more than one. The tree over the dense cells
        # finds those that exist, never looking at the rest of the 3^d.
        labels[dense], _ = dbscan(
            cells.astype(np.float32),
            1,
            1,
            metric="chebyshev",
            algorithm="kd_tree",
            n_jobs=n_threads,
            progress=progress,
        )
    return GridClusters(labels[firsts], cells, labels[dense])
