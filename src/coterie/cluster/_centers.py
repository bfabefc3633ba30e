"""What the clusterers that keep a center for each cluster share."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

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
)
from coterie._progress import part_of, progress_bar
from coterie._random import as_generator, random_rows
from coterie._types import Doubles, Floats, Indices, KMeansResult, Labels, Progress, Seed, Table
from coterie.core._kmeans import (
    pulling_weights,
)
from coterie.core._rows import Rows, as_rows

# Two starts that end in one partition differ in inertia by rounding alone; the first is kept.
_SAME_INERTIA = 1e-12


class CenterClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """A clusterer whose `transform` has a column for each center."""

    cluster_centers_: Floats
    labels_: Labels

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _warn_if_fewer(self, n_occupied: int, n_clusters: int, stacklevel: int) -> None:
        if n_occupied < n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_occupied}) found smaller than n_clusters "
                f"({n_clusters}). Possibly due to duplicate points in X. Ask for fewer clusters",
                ConvergenceWarning,
                stacklevel=stacklevel + 1,
            )


class StartedClusterer(CenterClusterer):
    """One that descends from `n_init` sets of first centers, and keeps the lowest inertia."""

    n_clusters: int
    init: Any
    n_init: int | str
    verbose: int
    random_state: Seed
    metric = "euclidean"
    # What n_init="auto" gives to starts that are drawn with less care than k-means++ takes.
    _auto_starts = 10

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), COUNT],
        "max_iter": [COUNT],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, and return the distance from each row to each center."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _descend(
        self, rows: Rows, centers: Table, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> KMeansResult:
        raise NotImplementedError

    def _fit_best_start(self, rows: Rows, weights: Doubles | None) -> Self:
        def run(rng: Seed, stage: Progress) -> KMeansResult:
            centers = self._first_centers(rows, weights, rng, part_of(stage, 0, 0.2))
            return self._descend(rows, centers, weights, rng, part_of(stage, 0.2, 1))

        return self._publish(self._best_start(run))

    def _best_start(self, run: Callable[[Seed, Progress], KMeansResult]) -> KMeansResult:
        n_starts, best = self._count_starts(), None
        # Seeding a generator takes as long as a small fit.
        rng = as_generator(self.random_state) if self._draws() else None
        with progress_bar(self.verbose, type(self).__name__) as progress:
            for start in range(n_starts):
                fit = run(rng, part_of(progress, start / n_starts, (start + 1) / n_starts))
                if best is None or fit.inertia < best.inertia * (1 - _SAME_INERTIA):
                    best = fit
        assert best is not None
        self._warn_if_fewer(best.n_occupied, self.n_clusters, stacklevel=5)
        return best

    def _publish(self, fit: KMeansResult) -> Self:
        self.cluster_centers_, self.labels_ = fit.centers, fit.labels
        self.inertia_, self.n_iter_ = fit.inertia, fit.n_iter
        return self

    def _draws(self) -> bool:
        return not self._has_fixed_start()

    def _spread_centers(
        self, rows: Rows, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> Table:
        return rows.take(self._seeds(rows, weights, rng, progress))

    def _seeds(self, rows: Rows, weights: Doubles | None, rng: Seed, progress: Progress) -> Indices:
        return core.kmeans_seeds(
            rows,
            self.n_clusters,
            sample_weight=weights,
            metric=self.metric,
            random_state=rng,
            n_jobs=self.n_jobs,
            progress=progress,
        )

    def _has_fixed_start(self) -> bool:
        return not (isinstance(self.init, str) or callable(self.init))

    def _count_starts(self) -> int:
        if isinstance(self.n_init, str):
            careless = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
            return self._auto_starts if careless else 1
        if self._has_fixed_start() and self.n_init != 1:
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}. Set n_init=1",
                RuntimeWarning,
                stacklevel=6,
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
                return rows.take(random_rows(rows.shape[0], self.n_clusters, pulling, rng))
            return self._spread_centers(rows, weights, rng, progress)
        given = (
            self.init(rows.matrix(), self.n_clusters, random_state=rng)
            if callable(self.init)
            else self.init
        )
        return self._checked_start(given, rows.shape[1])

    def _checked_start(self, given: Table, n_features: int) -> Rows:
        dense = given.toarray() if hasattr(given, "toarray") else given
        centers, shape = as_rows(dense, "init", self._n_threads()), (self.n_clusters, n_features)
        for found, wanted, what in zip(
            centers.shape, shape, ("clusters", "features of the data"), strict=True
        ):
            if found != wanted:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number "
                    f"of {what} {wanted}. Give init the shape {shape}"
                )
        return centers
