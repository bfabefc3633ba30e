"""Clustering by the dense cells of a grid."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from coterie._base import COUNT, N_JOBS, Estimator, Shapes, StrOptions, atomic_fit, require
from coterie._common import Indices, Labels, Table, part_of, progress_bar
from coterie.core._data import Rows, as_count, center_rows, distinct_rows
from coterie.core._density import (
    MAX_INTERVALS,
    NOISE,
    far_rows,
    find_intervals,
    first_equal_rows,
    grid_bounds,
    join_dense_cells,
)

# In the automatic grid, the median row's cell holds factor * n ** exponent rows. That grows with n,
# so that both the detail and the reliability of the counts improve.
_FILL_EXPONENT = 1 / 3
_FILL_FACTOR = 0.45
# An automatic dense cell holds this share of what a typical row's cell does.
_DENSE_SHARE = 0.5


class GridClustering(ClusterMixin, Estimator):
    """Clusters of touching dense cells of a regular grid, in time linear in the rows.

    Parameters
    ----------
    n_intervals : int, sequence of int or "auto", default="auto"
        The number of equal intervals into which each feature's range is cut. A sequence fits
        several resolutions, and `labels_` is the first one's. "auto" is the finest grid in which
        the median row's cell still holds 0.45 times the cube root of `n_samples`, and at least 3.
        That grid leaves out far outliers, which are noise.
    min_samples : int or "auto", default="auto"
        The number of rows that make a cell dense. "auto" is half of what the median row's cell
        holds.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters are numbered by their first row. Rows in cells that are not dense are noise, -1.
    n_clusters_ : int
        The number of clusters in `labels_`.
    resolution_labels_ : array of shape (n_resolutions, n_samples)
    n_intervals_, min_samples_ : arrays of shape (n_resolutions,)
    cells_ : list of arrays of shape (n_dense_cells, n_features)
        For each resolution, each dense cell's intervals.
    cell_labels_ : list of arrays of shape (n_dense_cells,)
    data_min_, data_max_ : arrays of shape (n_features,)
        The corners of the grid.
    n_features_in_ : int

    Examples
    --------
    >>> model = GridClustering(5, 2).fit([[0], [1], [2], [3], [5], [9], [10]])
    >>> model.labels_, model.predict([[8.5], [11]])
    (array([ 0,  0,  0,  0, -1,  1,  1]), array([ 1, -1]))
    """

    _method = "grid"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_intervals": [StrOptions({"auto"}), COUNT, "array-like"],
        "min_samples": [StrOptions({"auto"}), COUNT],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_intervals: int | Sequence[int] | str = "auto",
        min_samples: int | str = "auto",
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_intervals = n_intervals
        self.min_samples = min_samples
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the rows of `X` at each resolution. `y` is ignored."""
        rows, n_threads = self._read(X, reset=True, accept_sparse=False), self._n_threads()
        self.data_min_, self.data_max_ = grid_bounds(rows)
        if isinstance(self.n_intervals, str):
            self._leave_out_far_rows(rows)
            wanted = [self._choose_intervals(rows)]
        else:
            wanted = np.ravel(self.n_intervals).tolist()
        if not wanted:
            raise ValueError("n_intervals is empty; give at least one resolution")
        self.n_intervals_ = np.array([as_count(count, "n_intervals") for count in wanted])
        fits, thresholds = [], []
        with progress_bar(self.verbose, type(self).__name__) as progress:
            for index, n_intervals in enumerate(wanted):
                intervals = find_intervals(
                    rows, self.data_min_, self.data_max_, n_intervals, n_threads
                )
                firsts = first_equal_rows(intervals, n_threads)
                thresholds.append(
                    math.ceil(_DENSE_SHARE * _typical_fill(firsts))
                    if isinstance(self.min_samples, str)
                    else self.min_samples
                )
                stage = part_of(progress, index / len(wanted), (index + 1) / len(wanted))
                fits.append(join_dense_cells(intervals, firsts, thresholds[-1], n_threads, stage))
        self.min_samples_ = np.array(thresholds)
        self.resolution_labels_ = np.stack([fit.labels for fit in fits])
        self.labels_ = self.resolution_labels_[0]
        self.n_clusters_ = int(fits[0].cell_labels.max(initial=NOISE)) + 1
        self.cells_ = [fit.cells for fit in fits]
        self.cell_labels_ = [fit.cell_labels for fit in fits]
        return self

    def predict(self, X: Table, n_intervals: int | None = None) -> Indices:
        """Return the cluster of each row's cell; -1 if that is not dense, or is off the grid.

        `n_intervals` picks one of the fitted resolutions, by default the first.
        """
        rows, n_threads = self._read(X, reset=False, accept_sparse=False), self._n_threads()
        fitted = self.n_intervals_.tolist()
        if n_intervals is not None and n_intervals not in fitted:
            raise ValueError(f"n_intervals={n_intervals!r} was not fitted; use one of {fitted}")
        index = 0 if n_intervals is None else fitted.index(n_intervals)
        cells = self.cells_[index]
        intervals = find_intervals(rows, self.data_min_, self.data_max_, fitted[index], n_threads)
        firsts = first_equal_rows(np.vstack([cells, intervals]), n_threads)[len(cells) :]
        return np.append(self.cell_labels_[index], NOISE)[np.minimum(firsts, len(cells))]

    def _leave_out_far_rows(self, rows: Rows) -> None:
        """Shrink the grid to the bulk of the rows, and to any far ones that fill a cell."""
        is_far = far_rows(rows, self.data_min_, self.data_max_)
        if not is_far.any() or is_far.all():
            return
        low, high = self.data_min_, self.data_max_ = grid_bounds(
            rows.subset(np.flatnonzero(~is_far))
        )
        sides = np.where(high > low, high - low, 1) / self._choose_intervals(rows)
        far = rows.values[is_far]
        _, cells, counts = distinct_rows(center_rows((far - low) // sides), self._n_threads())
        fewest = self.min_samples
        is_dense = counts >= (_wanted_fill(len(is_far)) if isinstance(fewest, str) else fewest)
        corners = np.vstack([low, high, far[is_dense[cells]]])
        self.data_min_, self.data_max_ = corners.min(axis=0), corners.max(axis=0)

    def _choose_intervals(self, rows: Rows) -> int:
        """Find the finest grid that is full enough, by log-scale bisection to a few percent."""
        n_threads, n = self._n_threads(), rows.shape[0]
        wanted = _wanted_fill(n)
        # With two intervals all cells touch. Groups of equal rows stay full at any resolution.
        coarse, fine = 3, min(MAX_INTERVALS, max(4, n // 3))
        while fine > max(coarse + 1, 1.05 * coarse):
            middle = max(coarse + 1, int(math.sqrt(coarse * fine)))
            intervals = find_intervals(rows, self.data_min_, self.data_max_, middle, n_threads)
            if _typical_fill(first_equal_rows(intervals, n_threads)) >= wanted:
                coarse = middle
            else:
                fine = middle
        return coarse

    def _check_state(self, state: Shapes) -> None:
        low, high = (state.array(name, "doubles", "d") for name in ("data_min_", "data_max_"))
        require((low <= high).all(), "data_min_ is above data_max_")
        n_grids = len(state.indices("n_intervals_", "r", 1, MAX_INTERVALS + 1))
        require(
            0 < n_grids == len(self.cells_) == len(self.cell_labels_), "a resolution has no cells"
        )
        for cells, labels in zip(self.cells_, self.cell_labels_, strict=True):
            own = Shapes(self, {"d": state.lengths["d"]})
            own.check("cells_", cells, "shorts", "cd")
            own.check("cell_labels_", labels, "integers", "c")


def _wanted_fill(n: int) -> float:
    return float(max(3, _FILL_FACTOR * n**_FILL_EXPONENT))


def _typical_fill(firsts: Labels) -> int:
    """Return how many rows the median row's cell holds."""
    cells_by_fill = np.bincount(np.bincount(firsts))
    rows_by_fill = np.cumsum(cells_by_fill * np.arange(len(cells_by_fill)))
    return int(np.searchsorted(rows_by_fill, len(firsts) / 2))
