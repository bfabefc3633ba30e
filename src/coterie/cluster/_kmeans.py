"""k-means and its seeding, with scikit-learn's interface."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from coterie import core
from coterie._estimator import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Interval,
    StrOptions,
    atomic_fit,
    validate_params,
)
from coterie._progress import part_of, progress_bar
from coterie._random import as_generator
from coterie._types import Doubles, Floats, Indices, KMeansResult, Labels, Progress, Seed, Table
from coterie.core._kmeans import (
    as_centers,
    assign,
    check_cluster_count,
    kmeans_rows,
    pulling_weights,
)
from coterie.core._resources import thread_count
from coterie.core._rows import Rows, as_rows, as_weights

# What n_init="auto" gives to starts that are drawn with less care than k-means++ takes.
_AUTO_STARTS = 10
# Two starts that end in one partition differ in inertia by rounding alone; the first is kept.
_SAME_INERTIA = 1e-12


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """k-means by exact Lloyd iterations.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The first centers. A callable gets `(X, n_clusters, random_state=...)` and returns them.
    n_init : int or "auto", default="auto"
        Starts to try; the lowest inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centers' squared shifts add up to at most this share of the features' mean
        variance.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState, Generator or None
    copy_x : bool, default=True
        Has no effect: `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: the shape of the problem selects the bounds.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: only a row's direction counts, and centers have unit length.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Equal to `predict(X)`.
    inertia_ : float
        The weighted sum of squared distances to the centers, or of cosine distances.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting a data frame.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.cluster_centers_
    array([[9., 1.],
           [0., 1.]])
    >>> model.predict([[1, 1], [7, 3]])
    array([1, 0], dtype=int32)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), COUNT],
        "max_iter": [COUNT],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse. `y` is ignored."""
        rows = kmeans_rows(self._read(X, reset=True), self.metric, self._n_threads())
        check_cluster_count(self.n_clusters, rows)
        weights = as_weights(sample_weight, rows.shape[0])
        with progress_bar(self.verbose, type(self).__name__) as progress:
            best = self._best_start(rows, weights, progress)
        if best.n_occupied < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({best.n_occupied}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X. Ask for fewer "
                "clusters",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.cluster_centers_, self.labels_ = best.centers, best.labels
        self.inertia_, self.n_iter_ = best.inertia, best.n_iter
        return self

    def predict(self, X: Table) -> Labels:
        """The nearest center of each row. Ties go to the lower index."""
        n_threads = self._n_threads()
        rows = kmeans_rows(self._read(X, reset=False), self.metric, n_threads)
        return assign(rows, as_centers(self.cluster_centers_, rows, n_threads), n_threads)

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: Table) -> Floats:
        """The distance from each row to each center."""
        rows = self._read(X, reset=False)
        return core.distance_matrix(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )

    def fit_transform(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, and return the distance from each row to each center."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of `X` about the fitted centers."""
        rows = self._read(X, reset=False)
        weights = as_weights(sample_weight, rows.shape[0])
        _, costs = core.nearest_center(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )
        return -float((costs if weights is None else costs * weights).sum())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _best_start(self, rows: Rows, weights: Doubles | None, progress: Progress) -> KMeansResult:
        n_starts, best = self._count_starts(), None
        # Seeding a generator takes as long as a small fit.
        rng = None if self._has_fixed_start() else as_generator(self.random_state)
        for start in range(n_starts):
            stage = part_of(progress, start / n_starts, (start + 1) / n_starts)
            centers = self._first_centers(rows, weights, rng, part_of(stage, 0, 0.2))
            fit = core.kmeans(
                rows,
                centers,
                sample_weight=weights,
                metric=self.metric,
                max_iter=self.max_iter,
                tol=self.tol,
                n_jobs=self.n_jobs,
                progress=part_of(stage, 0.2, 1),
            )
            if best is None or fit.inertia < best.inertia * (1 - _SAME_INERTIA):
                best = fit
        assert best is not None
        return best

    def _has_fixed_start(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    def _count_starts(self) -> int:
        if isinstance(self.n_init, str):
            careless = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
            return _AUTO_STARTS if careless else 1
        if self._has_fixed_start() and self.n_init != 1:
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}. Set n_init=1",
                RuntimeWarning,
                stacklevel=5,
            )
            return 1
        return self.n_init

    def _first_centers(
        self, rows: Rows, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> Table:
        if isinstance(self.init, str):
            pulling = pulling_weights(rows, weights)
            if pulling is not None and not pulling.any():
                raise ValueError(
                    "Every weighted row of X is zero, so none has a direction; use "
                    "metric='euclidean'"
                )
            if self.init == "random":
                return rows.take(_random_rows(rows.shape[0], self.n_clusters, pulling, rng))
            return rows.take(
                core.kmeans_seeds(
                    rows,
                    self.n_clusters,
                    sample_weight=weights,
                    metric=self.metric,
                    random_state=rng,
                    n_jobs=self.n_jobs,
                    progress=progress,
                )
            )
        given = (
            self.init(rows.matrix(), self.n_clusters, random_state=rng)
            if callable(self.init)
            else self.init
        )
        centers = as_rows(
            given.toarray() if hasattr(given, "toarray") else given, "init", self._n_threads()
        )
        for found, wanted, what in [
            (centers.shape[0], self.n_clusters, "clusters"),
            (centers.shape[1], rows.shape[1], "features of the data"),
        ]:
            if found != wanted:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number "
                    "of "
                    f"{what} {wanted}. Give init the shape {(self.n_clusters, rows.shape[1])}"
                )
        return centers


def _random_rows(n_rows: int, count: int, weights: Doubles | None, rng: Seed) -> Indices:
    """Distinct rows drawn by weight; repeated only if too few have any."""
    chances = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    n_distinct = min(count, int(np.count_nonzero(chances)))
    return np.resize(as_generator(rng).choice(n_rows, n_distinct, replace=False, p=chances), count)


@validate_params(
    {
        "n_clusters": [COUNT],
        "random_state": RANDOM_STATE,
        "n_local_trials": [COUNT, None],
        "n_jobs": N_JOBS,
    },
    prefer_skip_nested_validation=True,
)
def kmeans_plusplus(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Indices]:
    """First centers by greedy k-means++, and the numbers of the rows that they are.

    Each center is the best of `n_local_trials` draws, by default 2 + log(n_clusters); 1 gives the
    original method. `x_squared_norms` is accepted and not needed.

    Examples
    --------
    >>> centers, indices = kmeans_plusplus([[0], [1], [50], [51]], 2, random_state=0)
    >>> centers.ravel(), indices
    (array([50.,  1.]), array([2, 1]))
    """
    rows = as_rows(X, "X", thread_count(n_jobs))
    if x_squared_norms is not None and (length := np.size(x_squared_norms)) != rows.shape[0]:
        raise ValueError(
            f"The length of x_squared_norms {length} should be equal to the length of n_samples "
            f"{rows.shape[0]}. It is not needed, so leave it out"
        )
    indices = core.kmeans_seeds(
        rows,
        n_clusters,
        sample_weight=sample_weight,
        n_local_trials=n_local_trials,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    return rows.take(indices), indices
