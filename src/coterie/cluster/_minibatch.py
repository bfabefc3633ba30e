"""Mini-batch k-means (Sculley 2010), with scikit-learn's interface."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import COUNT, Interval, Shapes, StrOptions, atomic_fit
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    Labels,
    RunningMeans,
    Seed,
    Table,
    as_generator,
    native_seed,
    progress_bar,
)
from coterie.cluster._centers import StartedClusterer
from coterie.cluster._kmeans import MeansClusterer
from coterie.core._data import Rows, as_weights
from coterie.core._kmeans import (
    as_centers,
    check_cluster_count,
    directions,
    drawing_weights,
    first_means,
    fold_batch,
    kmeans_rows,
    weighted_total,
)


class MiniBatchKMeans(MeansClusterer):
    """k-means on random batches of rows, or on a stream of them through `partial_fit`.

    Each center is the running mean of all the rows that it has been given.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, metric, n_jobs
        As for `KMeans`.
    max_iter : int, default=100
        The maximum number of passes over the data.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether to label all rows at the end. Without it `inertia_` is an estimate.
    tol : float, default=0
        As for `KMeans`, on the shifts of one batch.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not lower the smoothed inertia.
    init_size : int, optional
        The number of rows from which the initial centers are chosen; by default three batches.
    n_init : int or "auto", default="auto"
        The number of initializations to compare; only the best is run. "auto" is 3 for "random" or
        a callable, else 1.
    reassignment_ratio : float, default=0.01
        A center with less than this fraction of the heaviest center's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As for `KMeans`. After `partial_fit`, labels and inertia are those of the last batch.
    n_iter_ : int
        The number of passes over the data that were started.
    n_steps_ : int
        The number of batches processed.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> for batch in [[1], [9]], [[3], [13]]:
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_
    array([[ 2.],
           [11.]])
    """

    _method = "minibatch"
    _auto_starts = 3
    _starts_decide = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "metric": [StrOptions({"euclidean", "cosine"})],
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
        metric: str = "euclidean",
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
        self.metric = metric

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse, drawing batches by weight. `y` is ignored."""
        rows = kmeans_rows(self._read(X, reset=True), self.metric, self._n_threads())
        n, rng = rows.shape[0], as_generator(self.random_state)
        weights = as_weights(sample_weight, n)
        init_size = self._begin(rows)
        held_out = _draw_rows(n, init_size, weights, rng)
        starts = [self._start(rows, weights, init_size, rng) for _ in range(self._count_starts())]
        judges = rows.subset(held_out), None if weights is None else weights[held_out]
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = core.minibatch_kmeans(
                rows,
                min(starts, key=lambda start: self._label(*judges, start)[1]),
                sample_weight=weights,
                batch_size=self.batch_size,
                max_iter=self.max_iter,
                tol=self.tol,
                max_no_improvement=self.max_no_improvement,
                reassignment_ratio=self.reassignment_ratio,
                random_state=rng,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self.n_iter_ = math.ceil(fit.means.n_steps * self._batch_size / n)
        self.inertia_, self._seed = fit.inertia, _private_seed(rng)
        return self._finish(fit.means, rows, weights, rows.dtype)._widen_centers(X)

    @atomic_fit
    def partial_fit(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one step on the batch `X`. The first batch needs a row for each cluster."""
        first = not hasattr(self, "cluster_centers_")
        rows = kmeans_rows(self._read(X, reset=first), self.metric, self._n_threads())
        weights = as_weights(sample_weight, rows.shape[0])
        if first:
            rng = as_generator(self.random_state)
            means = first_means(self._start(rows, weights, self._begin(rows), rng), rows)
            self._seed, dtype = _private_seed(rng), rows.dtype
        else:
            dtype = self.cluster_centers_.dtype
            if len(self.cluster_centers_) != self.n_clusters:
                raise ValueError("n_clusters has changed since the first batch; start a new model")
            if not np.array_equal(self._published(dtype), self.cluster_centers_):
                # The user has changed the centers.
                self._centers = self.cluster_centers_.astype(np.float64)
            if rows.magnitude > float(np.finfo(dtype).max):
                raise ValueError("X overflows the float32 of the first batch; start with float64")
            means = RunningMeans(self._centers, self._counts, self._n_unreviewed, self.n_steps_)
        generator = partial(np.random.default_rng, [self._seed, means.n_steps])
        means, _ = fold_batch(
            means,
            rows,
            weights,
            self._batch_size,
            self.reassignment_ratio,
            generator,
            self._n_threads(),
        )
        self._finish(means, rows, weights, dtype)
        return self._widen_centers(X) if first else self

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def _begin(self, rows: Rows) -> int:
        """Set the batch size, and return the number of rows to choose initial centers from."""
        check_cluster_count(self.n_clusters, rows)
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

    def _start(self, rows: Rows, weights: Doubles | None, size: int, rng: Any) -> Rows:
        if size < rows.shape[0]:
            drawn = _draw_rows(rows.shape[0], size, drawing_weights(rows, weights), rng)
            rows, weights = rows.subset(drawn), None if weights is None else weights[drawn]
        centers = as_centers(self._first_centers(rows, weights, rng, None), rows, self._n_threads())
        if centers.magnitude > float(np.finfo(rows.dtype).max):
            raise ValueError("The centers overflow the float32 of X; start them within the data")
        return centers

    def _label(self, rows: Rows, weights: Doubles | None, centers: Table) -> tuple[Labels, float]:
        labels, costs = core.nearest_center(rows, centers, metric=self.metric, n_jobs=self.n_jobs)
        return labels, weighted_total(costs, weights)

    def _published(self, dtype: np.dtype[Any]) -> Floats:
        # The running means stay float64: in float32, late steps would be too small to count.
        return (directions(self._centers) if self.metric == "cosine" else self._centers).astype(
            dtype
        )

    def _finish(
        self, means: RunningMeans, rows: Rows, weights: Doubles | None, dtype: np.dtype[Any]
    ) -> Self:
        self._centers, self._counts, self._n_unreviewed, self.n_steps_ = means
        self.cluster_centers_ = self._published(dtype)
        if self.compute_labels:
            self.labels_, self.inertia_ = self._label(rows, weights, self.cluster_centers_)
        elif hasattr(self, "labels_"):
            del self.labels_
        return self

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.array("_centers", "doubles", "kd")
        state.array("_counts", "doubles", "k")
        for name in ("_seed", "_batch_size", "_n_unreviewed", "n_steps_"):
            state.count(name)


def _draw_rows(n: int, size: int, weights: Doubles | None, rng: Any) -> Indices:
    """Draw rows uniformly with replacement. If none has weight, redraw among those that do."""
    draw = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
    drawn = draw(0, n, size)
    if weights is None or weights[drawn].any():
        return drawn
    return rng.choice(np.flatnonzero(weights), size)


def _private_seed(rng: Seed) -> int:
    """Return a seed for later batches, so that the model need not store a generator."""
    return native_seed(rng) >> 1
