"""Neighborhood components analysis."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from coterie._base import COUNT, StrOptions, atomic_fit
from coterie._common import Doubles, LearnedMetric, Seed, Table, as_generator, progress_bar
from coterie.core._data import as_rows, require_memory, serial_blas
from coterie.core._linalg import principal_axes, product, scatter
from coterie.core._metric_learning import NcaProblem
from coterie.metric_learning._base import MetricLearner

# The initial map assumes that at least this fraction of the variance lies within classes. With
# less, other classes would be too far away to give a gradient.
_LEAST_WITHIN = 1e-2
# The number of vectors, each the size of `components_`, that L-BFGS-B keeps.
_SOLVER_VECTORS = 32
_ITERATION_LIMIT = 1  # SciPy's status.


class NCA(MetricLearner):
    """Neighborhood components analysis: a linear map under which neighbors share their class.

    Each row picks another with a probability proportional to exp(-squared distance), and L-BFGS
    maximizes the expected number that pick their own class. An iteration takes quadratic time and
    linear memory. Scale the features first: far neighbors give no gradient.

    Parameters
    ----------
    n_components : int, optional
        By default as many as there are features.
    init : {"auto", "pca", "lda", "identity", "random"} or array, default="auto"
        The first map. "auto" is "lda" for fewer components than classes, else "pca" for fewer
        than features, else "identity".
    max_iter : int, default=100
    tol : float, default=1e-5
        SciPy's tolerance for the objective's relative change and for the gradient.
    random_state, n_jobs, verbose
        As for `KMeans`. Only `init="random"` uses random numbers.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    objective_ : float
        The mean probability that a training row picks its own class.
    n_iter_, converged_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = NCA().fit([[0, 0], [0, 2], [1, 2], [1, 0]], ["a", "a", "b", "b"])
    >>> round(model.objective_, 2)
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MetricLearner._parameter_constraints,
        "n_components": [COUNT, None],
        "init": [StrOptions({"auto", "pca", "lda", "identity", "random"}), "array-like"],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        init: str | ArrayLike = "auto",
        max_iter: int = 100,
        tol: float = 1e-5,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: Table) -> Self:
        """Learn from the dense rows `X` and their classes."""
        rows = self._rows(X, reset=True)
        problem = NcaProblem(rows, self._classes(y, rows.shape[0]), self._n_threads())
        start, iterations = self._start(problem), itertools.count(1)

        def loss(flat: Doubles) -> tuple[float, Doubles]:
            objective, gradient = problem.evaluate(flat.reshape(start.shape))
            return -objective, -gradient.ravel()

        with progress_bar(self.verbose, "NCA") as progress, serial_blas():
            found = minimize(
                loss,
                start.ravel(),
                method="L-BFGS-B",
                jac=True,
                tol=self.tol,
                callback=progress and (lambda _: progress(next(iterations) / self.max_iter)),
                options={"maxiter": self.max_iter},
            )
        self.objective_ = -float(found.fun) / rows.shape[0]
        converged = bool(found.status != _ITERATION_LIMIT)
        self._publish(LearnedMetric(found.x.reshape(start.shape), int(found.nit), converged))
        return self

    def _start(self, problem: NcaProblem) -> Doubles:
        n, d = problem.points.shape
        if not isinstance(self.init, str):
            given = as_rows(self.init, "init", 1).values.astype(np.float64)
            if given.shape != (self.n_components or len(given), d):
                raise ValueError(
                    f"init has the shape {given.shape}; give n_components rows of {d} features"
                )
            return given
        count, init = self.n_components or d, self.init
        if count > d:
            raise ValueError(f"n_components={count} is above the {d} features of X; lower it")
        n_bytes = 8 * count * (_SOLVER_VECTORS * d + 12 * n)
        require_memory(n_bytes, f"Learning {count:,} components", "lower n_components")
        if init == "auto":
            init = "lda" if count <= problem.labels.max() else "pca" if count < d else "identity"
        if init == "random":
            return as_generator(self.random_state).standard_normal((count, d))
        # The identity also fills the directions in which the data does not vary.
        start = np.eye(count, d)
        if init != "identity" and problem.points.any():
            axes = _discriminants(problem) if init == "lda" else principal_axes(problem.points)[1]
            start[: len(axes)] = axes[:count]
        return start


def _discriminants(problem: NcaProblem) -> Doubles:
    """Return Fisher's directions, the best first, scaled to a variance of 1 within classes."""
    labels, n_threads = problem.labels, problem.n_threads
    deviations, axes = principal_axes(problem.points)
    whitening = axes / deviations[:, None]
    white = product(problem.points, whitening.T, n_threads)
    means = (
        np.transpose([np.bincount(labels, column) for column in white.T])
        / np.bincount(labels)[:, None]
    )
    with serial_blas():
        within, directions = np.linalg.eigh(scatter(white - means[labels], n_threads) / len(white))
    scaled = directions / np.sqrt(np.maximum(within, _LEAST_WITHIN))
    return product(scaled.T, whitening, n_threads)
