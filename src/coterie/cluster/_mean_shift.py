"""Mean shift, with scikit-learn's interface."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from coterie._base import COUNT, N_JOBS, POSITIVE, WHOLE, Estimator, Shapes, atomic_fit, require
from coterie._common import Indices, Table, progress_bar
from coterie.core._data import Rows
from coterie.core._density import NOISE, binned_seeds, mean_shift, nearest_modes, usual_bandwidth


class MeanShift(ClusterMixin, Estimator):
    """Mean shift: move seeds to the mean of nearby rows, and make a cluster of each mode.

    Parameters
    ----------
    bandwidth : float, optional
        The radius within which rows count as nearby. By default, the mean radius that holds 30% of
        the rows, which takes quadratic time.
    seeds : array of shape (n_seeds, n_features), optional
        By default, all rows.
    bin_seeding : bool, default=False
        Use as seeds the points of a grid with a spacing of `bandwidth`, where they have rows
        nearby.
    min_bin_freq : int, default=1
        The number of rows that such a point needs.
    cluster_all : bool, default=True
        If False, a row beyond the bandwidth of every center gets -1, in `predict` too.
    n_jobs, verbose
        As in `DBSCAN`.
    max_iter : int, default=300

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        Those with the most rows around them come first.
    labels_, n_iter_, n_features_in_

    Examples
    --------
    >>> model = MeanShift(bandwidth=3).fit([[0], [1], [2], [10], [11]])
    >>> model.cluster_centers_.ravel(), model.labels_
    (array([ 1. , 10.5]), array([0, 0, 0, 1, 1]))
    """

    _method = "meanshift"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "bandwidth": [POSITIVE, None],
        "seeds": ["array-like", None],
        "bin_seeding": ["boolean"],
        "min_bin_freq": [COUNT],
        "cluster_all": ["boolean"],
        "n_jobs": N_JOBS,
        "max_iter": [WHOLE],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: ArrayLike | None = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the dense rows of `X`. `y` is ignored."""
        rows, n_threads = self._read(X, reset=True, accept_sparse=False), self._n_threads()
        bandwidth = self.bandwidth or usual_bandwidth(rows, n_threads)
        with progress_bar(self.verbose, "MeanShift") as progress:
            modes, self.n_iter_ = mean_shift(
                rows,
                bandwidth,
                self._seeds(rows, bandwidth),
                max_iter=self.max_iter,
                n_jobs=n_threads,
                progress=progress,
            )
        self.cluster_centers_ = modes.astype(rows.dtype)
        self._bandwidth = float(bandwidth)
        self.labels_ = self._label(rows)
        return self

    def _label(self, rows: Rows) -> Indices:
        labels, distances = nearest_modes(rows, self.cluster_centers_, self._n_threads())
        return labels if self.cluster_all else np.where(distances <= self._bandwidth, labels, NOISE)

    def _seeds(self, rows: Rows, bandwidth: float) -> ArrayLike | None:
        if self.seeds is not None or not self.bin_seeding or not bandwidth:
            return self.seeds
        seeds = binned_seeds(rows, bandwidth, self.min_bin_freq, self._n_threads())
        if not len(seeds):
            raise ValueError(f"No bin holds min_bin_freq={self.min_bin_freq} rows; lower that")
        if len(seeds) < rows.shape[0]:
            return seeds
        warnings.warn(
            f"Binning data failed with provided bin_size={bandwidth:f}, using data points as "
            f"seeds. Each row has a bin of its own; raise bandwidth",
            stacklevel=4,
        )
        return None

    def predict(self, X: Table) -> Indices:
        """Return each row's nearest center, or -1 beyond the bandwidth unless `cluster_all`."""
        return self._label(self._read(X, reset=False, accept_sparse=False))

    def _check_state(self, state: Shapes) -> None:
        state.array("cluster_centers_", "floats", "kd")
        require(isinstance(self._bandwidth, float) and self._bandwidth >= 0, "no valid bandwidth")
