"""Clusters of dense grid cells."""

import numpy as np

from coterie._common import (
    Doubles,
    Flags,
    GridClusters,
    Intervals,
    Labels,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    LARGEST_VALUE,
    Rows,
    as_count,
    as_rows,
    refuse_sparse,
    thread_count,
)
from coterie.core._density._dbscan import NOISE, dbscan

MAX_INTERVALS = extension.OUTSIDE_GRID
# The bulk of a feature excludes this fraction of a sample on either side. A value is far if it lies
# more than `_FAR_WIDTHS` times the bulk's width beyond it.
_TAIL = 0.02
_FAR_WIDTHS = 1
_SAMPLED_ROWS = 4096


def grid_clusters(
    X: Table,
    n_intervals: int,
    min_samples: int,
    *,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> GridClusters:
    """Find clusters of touching grid cells that hold at least `min_samples` rows each.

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
    refuse_sparse(rows, "a grid")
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


def far_rows(rows: Rows, low: Doubles, high: Doubles) -> Flags:
    """Return whether each row lies far outside the bulk in some feature, given their ranges."""
    n = rows.shape[0]
    sample = rows.take(np.random.default_rng(0).choice(n, min(n, _SAMPLED_ROWS), replace=False))
    first, last = np.quantile(sample.astype(np.float64), [_TAIL, 1 - _TAIL], axis=0)
    margins = np.where(last > first, _FAR_WIDTHS * (last - first), np.inf)
    is_far = np.zeros(n, bool)
    for j in np.flatnonzero((low < first - margins) | (high > last + margins)):
        column = rows.values[:, j]
        is_far |= (column < first[j] - margins[j]) | (column > last[j] + margins[j])
    return is_far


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
    """Return the index of the first row in each row's cell."""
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
    dense = dense[(intervals[dense] != extension.OUTSIDE_GRID).all(axis=1)]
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
