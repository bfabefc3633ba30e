"""Metrics learned from similar and dissimilar pairs."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import COUNT, Interval, atomic_fit
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    LearnedMetric,
    Progress,
    Seed,
    Table,
    native_seed,
    progress_bar,
)
from coterie.core._data import require_memory
from coterie.metric_learning._base import MetricLearner
from coterie.metric_learning._pairs import check_pairs, draw_pairs

# ITML's default bounds are these percentiles of the distances in a sample of this many pairs.
_PERCENTILES = 5, 95
_SAMPLED_PAIRS = 5000


def _differences(values: Floats, pairs: Indices) -> Doubles:
    require_memory(40 * len(pairs) * values.shape[1], "The pairs' differences", "use fewer pairs")
    return np.subtract(values[pairs[:, 0]], values[pairs[:, 1]], dtype=np.float64)


class PairLearner(MetricLearner):
    """A learner from given pairs, or from pairs that it draws from classes."""

    n_pairs: int
    random_state: Seed
    verbose: int

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MetricLearner._parameter_constraints,
        "n_pairs": [COUNT],
    }

    @atomic_fit
    def fit(
        self,
        X: Table,
        y: Table = None,
        *,
        similar: ArrayLike | None = None,
        dissimilar: ArrayLike | None = None,
    ) -> Self:
        """Learn from the classes `y`, or from two lists of pairs of row numbers.

        Where pairs are given, `y` is ignored, so a pipeline can still pass it to its later steps.
        """
        values = self._rows(X, reset=True).values
        rng = np.random.default_rng(native_seed(self.random_state))
        if similar is None and dissimilar is None:
            pairs = draw_pairs(self._classes(y, len(values)), self.n_pairs, rng)
        elif similar is None or dissimilar is None:
            raise ValueError("One kind of pair alone sets no scale; give similar and dissimilar")
        else:
            pairs = check_pairs(similar, dissimilar, len(values))
        near, far = (_differences(values, each) for each in pairs)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            self._publish(self._learn(values, near, far, rng, progress))
        return self

    def _learn(
        self,
        values: Floats,
        near: Doubles,
        far: Doubles,
        rng: np.random.Generator,
        progress: Progress,
    ) -> LearnedMetric:
        raise NotImplementedError


class MMC(PairLearner):
    """The Mahalanobis metric for clustering of Xing, Ng, Jordan and Russell (2002).

    It maximizes the mean distance of dissimilar pairs while the mean squared distance of similar
    pairs is 1. The answer does not depend on the features' units, and often has a low rank.

    Parameters
    ----------
    n_pairs : int, default=2000
        The maximum number of pairs of each kind to draw from classes.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Stop once the objective is provably within this share of its maximum.
    random_state, n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    components_ : array of shape (n_features, n_features)
        Orthogonal rows, the longest first.
    n_iter_, converged_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = [[0, 0], [1, 9], [5, 9], [6, 0]]
    >>> model = MMC().fit(X, similar=[(0, 1), (2, 3)], dissimilar=[(0, 3), (1, 2)])
    >>> model.transform(X)[:, 0].round(2)
    array([0., 1., 5., 6.])
    """

    def __init__(
        self,
        *,
        n_pairs: int = 2000,
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(
        self,
        values: Floats,
        near: Doubles,
        far: Doubles,
        rng: np.random.Generator,
        progress: Progress,
    ) -> LearnedMetric:
        return core.mmc(
            near, far, max_iter=self.max_iter, tol=self.tol, n_jobs=self.n_jobs, progress=progress
        )


class ITML(PairLearner):
    """Information-theoretic metric learning, of Davis, Kulis, Jain, Sra and Dhillon (2007).

    It finds the metric nearest to the Euclidean under which similar pairs are close and dissimilar
    ones far. Scale the features first, since the Euclidean metric is where it starts.

    Parameters
    ----------
    gamma : float, default=1.0
        The penalty for violating a bound. Higher values trust the pairs more, and take longer.
    bounds : (float, float), optional
        The distances that similar pairs should be within and dissimilar ones beyond; by default
        the 5th and 95th percentiles of those between unequal rows.
    n_pairs : int, default=2000
        The maximum number of pairs of each kind to draw from classes.
    max_iter : int, default=1000
    tol : float, default=1e-3
        Stop once a sweep over the pairs changes their multipliers by this share of their sum.
    random_state, n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    components_ : array of shape (n_features, n_features)
        Orthogonal rows, the longest first.
    bounds_ : array of shape (2,)
    n_iter_, converged_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = ITML(random_state=0).fit([[0, 0], [0, 9], [1, 9], [1, 0]], ["a", "a", "b", "b"])
    >>> abs(model.components_).argmax(axis=1)
    array([0, 1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PairLearner._parameter_constraints,
        "gamma": [Interval(Real, 0, None, closed="neither")],
        "bounds": ["array-like", None],
    }

    def __init__(
        self,
        *,
        gamma: float = 1.0,
        bounds: ArrayLike | None = None,
        n_pairs: int = 2000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.gamma = gamma
        self.bounds = bounds
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(
        self,
        values: Floats,
        near: Doubles,
        far: Doubles,
        rng: np.random.Generator,
        progress: Progress,
    ) -> LearnedMetric:
        if self.bounds is None:
            sample = _differences(values, rng.integers(len(values), size=(_SAMPLED_PAIRS, 2)))
            distances = np.linalg.norm(sample if sample.any() else far, axis=1)
            # With no unequal rows there is nothing to learn, which `core.itml` will say.
            self.bounds_ = np.percentile(
                distances[distances > 0] if distances.any() else 1.0, _PERCENTILES
            )
        else:
            self.bounds_ = np.array(self.bounds, np.float64, ndmin=1)
        return core.itml(
            near,
            far,
            tuple(self.bounds_.tolist()),
            gamma=self.gamma,
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=self.n_jobs,
            progress=progress,
        )
