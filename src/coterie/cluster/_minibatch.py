"""Mini-batch k-means (Sculley 2010), with scikit-learn's interface."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._estimator import COUNT, Interval, atomic_fit
from coterie._progress import progress_bar
from coterie._random import as_generator, native_seed
from coterie._types import (
    Doubles,
    Floats,
    Indices,
    Labels,
    Seed,
    Table,
)
from coterie.cluster._centers import StartedClusterer
from coterie.cluster._kmeans import MeansClusterer
from coterie.core._alternate import (
    _refill,
    center_rows,
    mean_variance,
    weighted_total,
)
from coterie.core._kmeans import as_centers, check_cluster_count
from coterie.core._rows import Rows, as_weights

# Starved centers are looked for after this many rows for each center.
_ROWS_BETWEEN_REVIEWS = 10


class MiniBatchKMeans(MeansClusterer):
    """k-means on random batches of rows, or on a stream of them through `partial_fit`.

    Each center is the running mean of all the rows that it has been given.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, n_jobs
        As for `KMeans`.
    max_iter : int, default=100
        Passes over the data.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether to label all rows at the end. Without it `inertia_` is an estimate.
    tol : float, default=0
        As for `KMeans`, on the shifts of one batch.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not lower the smoothed inertia.
    init_size : int, optional
        Rows drawn to choose the first centers from; by default three batches.
    n_init : int or "auto", default="auto"
        Sets of first centers to compare; only the best is run. "auto" is 3 for "random" or a
        callable, else 1.
    reassignment_ratio : float, default=0.01
        A center with less than this share of the fullest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As for `KMeans`. After `partial_fit`, labels and inertia are those of the last batch.
    n_iter_ : int
        Passes begun.
    n_steps_ : int
        Batches taken.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> for batch in [[1], [9]], [[3], [13]]:
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_
    array([[ 2.],
           [11.]])
    """

    _auto_starts = 3
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "batch_size": [COUNT],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [COUNT, None],
        "reassignment_ratio": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse, drawing batches by weight. `y` is ignored."""
        rows, rng = self._read(X, reset=True), as_generator(self.random_state)
        n, n_threads = rows.shape[0], self._n_threads()
        weights = as_weights(sample_weight, n)
        init_size = self._begin(rows)
        held_out = _draw_rows(n, init_size, weights, rng)
        starts = [self._start(rows, weights, init_size, rng) for _ in range(self._count_starts())]
        judges = rows.subset(held_out), None if weights is None else weights[held_out]
        self._centers = min(starts, key=lambda centers: self._label(*judges, centers)[1])

        size = min(self.batch_size, n)
        n_steps = self.max_iter * n // size
        cumulative = None if weights is None else np.cumsum(weights)
        limit = self.tol * _variance(rows, weights, n_threads) if self.tol else -1.0
        rate, smoothed, lowest, n_stalled = min(2 * size / (n + 1), 1), 0.0, math.inf, 0
        with progress_bar(self.verbose, type(self).__name__) as progress:
            while self.n_steps_ < n_steps:
                draws = rng.random(size)
                if cumulative is None:
                    drawn = (draws * n).astype(np.int64)
                else:
                    drawn = cumulative.searchsorted(draws * cumulative[-1], "right")
                before = self._centers
                cost = self._step(rows.subset(drawn), None, lambda: rng, n_threads) / size
                # The first batch measures the start, not the descent.
                smoothed = cost if self.n_steps_ <= 2 else smoothed * (1 - rate) + cost * rate
                if self.n_steps_ == 1:
                    continue
                n_stalled = 0 if smoothed < lowest else n_stalled + 1
                lowest = min(lowest, smoothed)
                if self.max_no_improvement is not None and n_stalled >= self.max_no_improvement:
                    break
                if self.tol and ((self._centers - before) ** 2).sum() <= limit:
                    break
                if progress:
                    progress(self.n_steps_ / n_steps)
        self.n_iter_ = math.ceil(self.n_steps_ * size / n)
        self.inertia_ = smoothed * (n if cumulative is None else float(cumulative[-1]))
        self._seed = _private_seed(rng)
        if self._count_empty(*judges):  # A sample is enough to show that none is.
            self._fill_empty_clusters(rows, weights)
        return self._finish(rows, weights, rows.dtype)

    @atomic_fit
    def partial_fit(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one step on the batch `X`. The first batch needs a row for each cluster."""
        first = not hasattr(self, "cluster_centers_")
        rows = self._read(X, reset=first)
        weights = as_weights(sample_weight, rows.shape[0])
        if first:
            rng = as_generator(self.random_state)
            self._centers = self._start(rows, weights, self._begin(rows), rng)
            self._seed, dtype = _private_seed(rng), rows.dtype
        else:
            dtype = self.cluster_centers_.dtype
            if len(self.cluster_centers_) != self.n_clusters:
                raise ValueError("n_clusters has changed since the first batch; start a new model")
            if not np.array_equal(self._centers.astype(dtype), self.cluster_centers_):
                self._centers = self.cluster_centers_.astype(np.float64)  # Set by the user.
            if rows.magnitude > float(np.finfo(dtype).max):
                raise ValueError("X overflows the float32 of the first batch; start with float64")
        stream = [self._seed, self.n_steps_]
        self._step(rows, weights, lambda: np.random.default_rng(stream), self._n_threads())
        return self._finish(rows, weights, dtype)

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def _begin(self, rows: Rows) -> int:
        """Reset the running state, and return the number of rows to start from."""
        check_cluster_count(self.n_clusters, rows)
        self._counts, self._n_unreviewed, self.n_steps_ = np.zeros(self.n_clusters), 0, 0
        self._batch_size = min(self.batch_size, rows.shape[0])
        size = self.init_size or 3 * self._batch_size
        if size < self.n_clusters and self.init_size:
            warnings.warn(
                f"init_size={size} should be larger than n_clusters={self.n_clusters}. Setting it "
                "to min(3*n_clusters, n_samples)",
                RuntimeWarning,
                stacklevel=4,
            )
        return min(size if size >= self.n_clusters else 3 * self.n_clusters, rows.shape[0])

    def _start(self, rows: Rows, weights: Doubles | None, size: int, rng: Any) -> Doubles:
        if size < rows.shape[0]:
            drawn = _draw_rows(rows.shape[0], size, weights, rng)
            rows, weights = rows.subset(drawn), None if weights is None else weights[drawn]
        centers = as_centers(self._first_centers(rows, weights, rng, None), rows, self._n_threads())
        if centers.magnitude > float(np.finfo(rows.dtype).max):
            raise ValueError("The centers overflow the float32 of X; start them within the data")
        return centers.values.astype(np.float64)

    def _step(
        self, batch: Rows, weights: Doubles | None, generator: Callable[[], Any], n_threads: int
    ) -> float:
        """Fold a batch into the running means, and return its inertia before that."""
        self._n_unreviewed += self._batch_size
        review = (
            not self._counts.all() or self._n_unreviewed >= _ROWS_BETWEEN_REVIEWS * self.n_clusters
        )
        step = core.lloyd_step(
            batch, center_rows(self._centers), sample_weight=weights, n_jobs=n_threads
        )
        counts = self._counts + step.weights
        pull = step.sums - step.weights[:, None] * self._centers
        centers = self._centers + pull / np.where(counts > 0, counts, 1)[:, None]
        if review:
            self._n_unreviewed = 0
            starved = counts < min(self.reassignment_ratio, 1) * counts.max()
            usable = np.arange(batch.shape[0]) if weights is None else np.flatnonzero(weights)
            if 2 * starved.sum() > len(usable):
                starved[np.argsort(counts, kind="stable")[len(usable) // 2 :]] = False
            if starved.any():
                drawn = generator().choice(len(usable), starved.sum(), replace=False)
                centers[starved] = batch.take(usable[drawn])
                counts[starved] = counts[~starved].min()  # Or they would starve again at once.
        self._centers, self._counts = centers, counts
        self.n_steps_ += 1
        return step.inertia

    def _count_empty(self, rows: Rows, weights: Doubles | None) -> int:
        labels = self._label(rows, weights, self._centers.astype(rows.dtype))[0]
        return int((np.bincount(labels, weights, self.n_clusters) == 0).sum())

    def _fill_empty_clusters(self, rows: Rows, weights: Doubles | None) -> None:
        """Move their centers to the costliest rows. Such a center keeps its row from then on."""
        counted = np.ones(rows.shape[0], bool) if weights is None else weights > 0
        for _ in range(self.n_clusters):
            centers = self._centers.astype(rows.dtype)
            labels, costs = core.nearest_center(rows, centers, n_jobs=self.n_jobs)
            sizes, before = np.bincount(labels[counted], minlength=self.n_clusters), labels.copy()
            if sizes.all() or not _refill(labels, sizes, costs * counted):
                return
            moved = np.flatnonzero(labels != before)
            self._centers[labels[moved]] = rows.take(moved)
            self._counts[labels[moved]] = self._counts.min()

    def _label(self, rows: Rows, weights: Doubles | None, centers: Floats) -> tuple[Labels, float]:
        labels, costs = core.nearest_center(rows, centers, n_jobs=self.n_jobs)
        return labels, weighted_total(costs, weights)

    def _finish(self, rows: Rows, weights: Doubles | None, dtype: np.dtype[Any]) -> Self:
        # The running means stay float64: in float32, late steps would be too small to count.
        self.cluster_centers_ = self._centers.astype(dtype)
        if self.compute_labels:
            self.labels_, self.inertia_ = self._label(rows, weights, self.cluster_centers_)
        elif hasattr(self, "labels_"):
            del self.labels_
        return self


def _draw_rows(n: int, size: int, weights: Doubles | None, rng: Any) -> Indices:
    """Rows drawn evenly, with replacement; again among those with weight, if none had any."""
    draw = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
    drawn = draw(0, n, size)
    if weights is None or weights[drawn].any():
        return drawn
    return rng.choice(np.flatnonzero(weights), size)


def _private_seed(rng: Seed) -> int:
    """Later batches draw from this and their number, so no generator is part of the model."""
    return native_seed(rng) >> 1


def _variance(rows: Rows, weights: Doubles | None, n_threads: int) -> float:
    if not rows.is_sparse:
        return mean_variance(rows, weights, n_threads)
    one_cluster = core.kmeans(
        rows, np.zeros((1, rows.shape[1])), sample_weight=weights, tol=0, n_jobs=n_threads
    )
    total = rows.shape[0] if weights is None else weights.sum()
    return one_cluster.inertia / total / rows.shape[1]
