"""A search for the best k-means centers, so that the seed hardly matters.

It fits from many random starts, and then from crosses of two fits, as in a genetic algorithm
(Fränti 2000). Breathing moves refine the best. A large table is searched on a weighted sample.

Different segments can have almost the same inertia, and no search tells them apart every time. So
its draws are fixed, and the estimator's seed adds one start, which wins if it is as good.
"""

import warnings
from typing import Any

import numpy as np

from coterie import core
from coterie._common import Doubles, Floats, Table
from coterie._tables._needs import copy_with
from coterie._tables._schema import is_sparse
from coterie.cluster._clusterers import draw_seed
from coterie.core._blockwise import spans_of

# Work is counted in coordinates of pairs of a row and a center, for each iteration, before bounds
# skip any. So one seed gives the same result on a slow and on a fast machine.
WORK = 2e10
USUAL_ITERATIONS = 100
_LEAST_COUNTED_FEATURES = 8
_POPULATION = 20
# The search ends when so many fits have the lowest inertia, or so many crosses have not lowered it.
_ENOUGH_AGREEING, _MOST_IDLE_CROSSES = 4, 30
_SAME_INERTIA, _TOLERANCE = 1e-7, 1e-6
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 20_000, 100


def work_of(n_rows: int, n_centers: float, n_features: float) -> float:
    """Return the work of one iteration."""
    return n_rows * n_centers * max(n_features, _LEAST_COUNTED_FEATURES)


def best_centers(kmeans: Any, X: Table, weights: Doubles | None) -> Floats | None:
    """Return the best centers of a search, or None if the search would cost too much."""
    n, k = X.shape[0], kmeans.n_clusters
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k)
    size = size if n > 2 * size else n
    n_iterations = WORK / work_of(size, k, X.nnz / n if is_sparse(X) else X.shape[1])
    if not 1 < k < n or (n_iterations < USUAL_ITERATIONS and n < 10 * size):
        return None
    kmeans = copy_with(kmeans, n_init=1, verbose=0, tol=min(kmeans.tol, _TOLERANCE))
    with warnings.catch_warnings(action="ignore"):  # The fit repeats warnings that matter.
        if size < n:
            X, weights = _weighted_sample(kmeans, X, weights, size)
        own = copy_with(kmeans).fit(X, sample_weight=weights)
        inertia, centers = _Search(kmeans, X, weights).run(n_iterations)
    return centers if inertia < own.inertia_ * (1 - _SAME_INERTIA) else own.cluster_centers_


class _Search:
    def __init__(self, kmeans: Any, X: Table, weights: Doubles | None) -> None:
        self.kmeans, self.X, self.weights = kmeans, X, weights
        self.rng, self.n_iterations, self.n_agreeing = np.random.default_rng(0), 0, 0
        self.population: list[tuple[float, Floats]] = []  # Inertias and centers, the best first.

    def run(self, most_iterations: float) -> tuple[float, Floats]:
        def goes_on(share: float) -> bool:
            has_work_left = self.n_iterations < share * most_iterations
            return bool(has_work_left and self.n_agreeing < _ENOUGH_AGREEING)

        for _ in range(_POPULATION):
            if goes_on(0.4):
                self._try()
        n_idle = 0
        while goes_on(0.8) and n_idle < _MOST_IDLE_CROSSES and len(self.population) > 1:
            n_idle = 0 if self._try(init=self._cross()) else n_idle + 1
        if goes_on(0.85):
            self._try(init=self.population[0][1], refine=True)
        return self.population[0]

    def _fit(self, X: Table, weights: Doubles | None, **changes: Any) -> Any:
        model = copy_with(self.kmeans, random_state=draw_seed(self.rng), **changes)
        return model.fit(X, sample_weight=weights)

    def _try(self, **changes: Any) -> bool:
        """Add a fit to the population, unless it is there. Return whether it is the new best."""
        fit = self._fit(self.X, self.weights, **changes)
        self.n_iterations += fit.n_iter_
        inertias = np.array([inertia for inertia, _ in self.population])
        is_same = np.isclose(inertias, fit.inertia_, _SAME_INERTIA, 0)
        if is_same.any():
            # A cross of the best fit often returns to it, which is no independent evidence.
            self.n_agreeing += bool(is_same[0] and not changes)
            return False
        rank = int(inertias.searchsorted(fit.inertia_))
        self.population.insert(rank, (fit.inertia_, fit.cluster_centers_))
        del self.population[_POPULATION:]
        self.n_agreeing = self.n_agreeing if rank else 1
        return rank == 0

    def _cross(self) -> Floats:
        """Return k centers for the centers of two fits, each weighted by the rows nearest to it."""
        parents = self.rng.choice(len(self.population), 2, replace=False)
        both = np.vstack([self.population[at][1] for at in parents])
        if len(both) > self.X.shape[0]:
            return both[: len(both) // 2]
        fine = self._fit(self.X, self.weights, n_clusters=len(both), init=both, max_iter=1)
        self.n_iterations += 4
        sizes = np.bincount(fine.labels_, self.weights, len(both)).astype(np.float64)
        return np.asarray(self._fit(fine.cluster_centers_, sizes, n_init=3).cluster_centers_)


def _weighted_sample(
    kmeans: Any, X: Table, weights: Doubles | None, size: int
) -> tuple[Table, Doubles]:
    """Return a sample that stands for all rows, and its weights.

    A row is drawn more often the farther it is from rough centers, and then weighs less (Bachem,
    Lucic and Krause 2018). So a small distant cluster is in the sample. The draws are fixed, so
    that every seed searches the same sample.
    """
    rng, n = np.random.default_rng(0), X.shape[0]
    uniform = X[np.sort(rng.choice(n, size // 4, replace=False))]
    rough = copy_with(kmeans, random_state=0, max_iter=3, refine=False).fit(uniform)
    mean_cost = max(rough.inertia_ / uniform.shape[0], np.finfo(float).tiny)
    mean_weight, chosen, chances = 1 if weights is None else weights.mean(), [], []
    for span in spans_of(*X.shape):
        if kmeans.metric == "haversine":
            costs = rough.transform(X[span]).min(axis=1) ** 2
        else:
            centers = rough.cluster_centers_
            costs = core.nearest_center(
                X[span], centers, metric=kmeans.metric, n_jobs=kmeans.n_jobs
            )[1]
        with np.errstate(over="ignore"):
            chance = np.minimum(1 + costs / mean_cost, n) * (size / n / 2)
        chance = np.minimum(chance if weights is None else chance * weights[span] / mean_weight, 1)
        drawn = np.flatnonzero(rng.random(len(chance)) < chance)
        chosen.append(span.start + drawn)
        chances.append(chance[drawn])
    rows = np.concatenate(chosen)
    sample = X[rows] if is_sparse(X) else np.asarray(X[rows])
    return sample, (1 if weights is None else weights[rows]) / np.concatenate(chances)
