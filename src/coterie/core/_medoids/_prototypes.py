"""k-prototypes (Huang 1998): means for the numbers of a mixed table, modes for its categories."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Flags,
    Floats,
    Indices,
    KMeansResult,
    Labels,
    Progress,
    Seed,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    LARGEST_VALUE,
    Rows,
    as_rows,
    as_weights,
    check_range,
    refuse_sparse,
    thread_count,
)
from coterie.core._kmeans import alternate, check_start
from coterie.core._medoids._subsets import spread_rows
from coterie.core._metric import Metric, Pairs, check_same_width, present_magnitude


class MixedRows:
    """A mixed table as doubles, with NaN for a missing value. Categories are coded from 0."""

    def __init__(self, values: Floats, is_category: Flags, gamma: float, n_threads: int) -> None:
        self.rows, self.is_category, self.n_threads = _rows_of(values), is_category, n_threads
        check_range(self.rows.magnitude)
        self.metric = Metric("mismatch", "mismatch", scales=np.where(is_category, gamma, -1.0))

    @functools.cached_property
    def _n_levels(self) -> Indices:
        highest = np.fmax.reduce(self.rows.values, initial=0)
        return np.where(self.is_category, highest + 1, 0).astype(np.int64)

    def pairs_with(self, centers: Doubles) -> Pairs:
        return Pairs(self.metric, _rows_of(centers), self.rows)

    def nearest(self, centers: Doubles) -> tuple[Labels, Doubles]:
        n = self.rows.shape[0]
        found = np.empty(n, np.int32), np.empty(n), np.empty(n)
        extension.two_nearest_centers(self.pairs_with(centers), *found, self.n_threads)
        return found[:2]

    def prototypes(self, labels: Labels, centers: Doubles, weights: Doubles | None) -> Doubles:
        """Return the new centers.

        A center keeps its value in a column where all its rows are missing.
        """
        found = centers.copy()
        extension.cluster_prototypes(
            self.rows, weights, labels, self._n_levels, found, self.n_threads
        )
        return found

    def spread_centers(self, k: int, weights: Doubles | None, random_state: Seed) -> Floats:
        """Seed by greedy k-means++.

        Missing values are filled first, because a center with any would be near every row.
        """
        (n, d), values = self.rows.shape, self.rows.values
        if (missing := np.isnan(values)).any():
            overall = self.prototypes(np.zeros(n, np.int32), np.zeros((1, d)), weights)
            values = np.where(missing, overall, values)
        pairs = Pairs(self.metric, self.rows, _rows_of(values))
        return values[spread_rows(pairs, k, random_state, self.n_threads, weights=weights)]

    def descend(
        self, centers: Floats, weights: Doubles | None, max_iter: int, progress: Progress
    ) -> KMeansResult:
        check_start(start := _rows_of(centers), self.rows, max_iter, 0.0)
        return alternate(
            self.rows,
            start,
            weights,
            lambda current, _: self.nearest(current),
            lambda labels, current: self.prototypes(labels, current, weights),
            max_iter,
            0.0,
            self.n_threads,
            progress,
        )


def _rows_of(values: Floats) -> Rows:
    return Rows(
        np.ascontiguousarray(values), (len(values), values.shape[1]), present_magnitude(values)
    )


def kprototypes(
    X: Table,
    centers: Table,
    *,
    categorical: ArrayLike = (),
    gamma: float = 1.0,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Minimize squared differences plus `gamma` per unequal category, starting from `centers`.

    The `categorical` columns hold whole numbers from 0 to n_samples - 1. NaN cells add nothing.

    Examples
    --------
    >>> kprototypes([[0, 1], [2, 1], [9, 0]], [[0, 0], [9, 0]], categorical=[1]).centers
    array([[1., 1.],
           [9., 0.]])
    """
    n_threads = thread_count(n_jobs)
    for table in X, centers:
        refuse_sparse(table, "k-prototypes")
    rows, start = as_rows(X, "X", n_threads, allow_nan=True), as_rows(centers, "centers", n_threads)
    check_same_width(rows, start, "centers")
    (n, d), values = rows.shape, rows.values.astype(np.float64, copy=False)
    if not np.isin(categorical, np.arange(d)).all():
        raise ValueError(f"categorical must list columns from 0 to {d - 1}, not {categorical!r}")
    if not 0 <= gamma <= LARGEST_VALUE:
        raise ValueError(f"gamma must lie between 0 and {LARGEST_VALUE:g}, not {gamma}")
    is_category = np.isin(np.arange(d), categorical)
    codes = np.nan_to_num(values[:, is_category])
    if ((codes < 0) | (codes >= n) | (codes % 1 != 0)).any():
        raise ValueError(f"A category must be a whole number from 0 to {n - 1}; number them so")
    table = MixedRows(values, is_category, gamma, n_threads)
    weights = as_weights(sample_weight, n)
    return table.descend(start.values.astype(np.float64), weights, max_iter, progress)
