"""What the clusterers that keep a center for each cluster share."""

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
from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Fill,
    Interval,
    Shapes,
    StackedGroups,
    StrOptions,
    require,
)
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    KMeansResult,
    Labels,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
    random_rows,
)
from coterie.core._batch import Batch, CenterJobs, LabeledPoints, center_jobs
from coterie.core._data import Rows
from coterie.core._kmeans import checked_start, drawing_weights, is_better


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

    def _widen_centers(self, X: Table) -> Self:
        """Keep float32 centers only for the containers that scikit-learn reads as float32.

        After `to_sklearn`, scikit-learn's `predict` needs the centers to have the dtype in which it
        reads the rows.
        """
        types = X.dtypes if hasattr(X, "iloc") else [getattr(X, "dtype", None)]
        if not all(isinstance(each, np.dtype) and each.isnative for each in types):
            self.cluster_centers_ = self.cluster_centers_.astype(np.float64, copy=False)
        return self

    def _warn_if_fewer(self, n_occupied: int, n_clusters: int, stacklevel: int) -> None:
        if n_occupied < n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_occupied}) found smaller than n_clusters "
                f"({n_clusters}). Possibly due to duplicate points in X. Ask for fewer clusters",
                ConvergenceWarning,
                stacklevel=stacklevel + 1,
            )

    @staticmethod
    def _center_filler(groups: StackedGroups, jobs: CenterJobs) -> Fill:
        centers, inertia, n_iter = jobs.results(groups.batch)

        def fill(model: Any, number: int) -> None:
            model.cluster_centers_ = centers[number].copy()
            model.labels_ = groups.batch.labels[groups.span(number)].copy()
            model.inertia_, model.n_iter_ = float(inertia[number]), int(n_iter[number])

        return fill

    def _labeled_centers(self, kind: str) -> LabeledPoints:
        return LabeledPoints(kind, self.cluster_centers_, np.arange(len(self.cluster_centers_)))

    def _check_state(self, state: Shapes) -> None:
        k = len(state.array("cluster_centers_", "floats", "kd"))
        require(k, "there are no centers")
        if state.has("labels_"):
            state.indices("labels_", "n", 0, k)


class StartedClusterer(CenterClusterer):
    """A clusterer that runs from `n_init` sets of initial centers, and keeps the lowest inertia."""

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    random_state: Seed
    metric = "euclidean"
    # The number of starts that n_init="auto" means for init="random" or a callable.
    _auto_starts = 10
    # Whether each start is run to its end, so that more starts give a steadier inertia.
    _starts_decide = True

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
                if is_better(fit, best):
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

    def _is_seeded(self) -> bool:
        return isinstance(self.init, str) and self.init == "k-means++"

    def _center_jobs(self, batch: Batch) -> CenterJobs:
        n_init = self._count_starts()
        return center_jobs(
            batch, self.n_clusters, n_init, self.max_iter, self.tol, self.random_state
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
            pulling = drawing_weights(rows, weights)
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
        return checked_start(given, (self.n_clusters, n_features), self._n_threads())
