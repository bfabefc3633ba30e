"""Gaussian mixtures, with scikit-learn's interface."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import (
    BatchMixin,
    Fill,
    StackedGroups,
    atomic_fit,
)
from coterie._common import (
    Mixture,
    MixtureResult,
    Progress,
    Seed,
    Table,
)
from coterie.core._batch import solve_mixtures
from coterie.core._blockwise import (
    ArrayBlocks,
    Blocks,
    expectation_maximization,
    first_mixture,
    must_stream,
)
from coterie.core._data import as_weights
from coterie.core._mixture import (
    as_mixture,
    as_parameter,
)
from coterie.mixture._base import MixtureEstimator
from coterie.mixture._starts import checked_precisions, checked_weights, drawn_mixture

# In a batch, each group has room for the lower bound of every iteration that it might take.
_MOST_BATCH_ITERATIONS = 10_000


class GaussianMixture(BatchMixin, MixtureEstimator):
    """A mixture of Gaussians, fitted by expectation-maximization.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a diagonal for each, or one variance each.
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less.
    reg_covar : float, default=1e-6
        Added to every variance, so that a component on equal rows keeps a density.
    max_iter : int, default=100
    n_init : int, default=1
        The number of initializations. The fit with the highest likelihood is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from k-means clusters, k-means++ seeds, random responsibilities or random rows.
    weights_init, means_init, precisions_init : arrays, optional
        Replace those parts of the start. Their shapes are those of the attributes.
    random_state : int, RandomState, Generator or None
    warm_start : bool, default=False
        Let `fit` continue from the last fit.
    verbose : int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Has no effect: the progress bar updates by time.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The result does not depend on it.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : arrays
        Of shape (k, d, d), (d, d), (k, d) or (k,), by `covariance_type`. Parameters are always
        float64: float32 would lose `reg_covar`.
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_ : float, list of float
        The mean log-likelihood at the start of the last iteration, and at the start of each one.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [20], [22]])
    >>> model.means_.ravel(), model.predict([[5], [15]])
    (array([21.,  1.]), array([1, 0]))
    """

    _method = "mixture"
    _comparison = (2, lambda n, d, dense: dense and d <= min(100, n / 10))
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureEstimator._parameter_constraints,
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the dense rows of `X`. A row of weight 2 counts as two. `y` is ignored.

        A memory map that leaves too little memory for the fit is read in blocks.
        """
        if must_stream(X):
            return self._fit_blocks(ArrayBlocks(X, sample_weight, self._n_threads()), X)
        rows = self._rows(X, reset=not self._resumes())
        weights, n_threads = as_weights(sample_weight, rows.shape[0]), self._n_threads()

        def ascend(first: Mixture, reached: float, progress: Progress) -> MixtureResult:
            return core.gaussian_mixture(
                rows,
                first,
                sample_weight=weights,
                max_iter=self.max_iter,
                tol=self.tol,
                reg_covar=self.reg_covar,
                lower_bound=reached,
                n_jobs=n_threads,
                progress=progress,
            )

        return self._fit_best_start(
            rows.shape, rows.magnitude, partial(drawn_mixture, rows, weights), ascend
        )

    def _fit_blocks(self, blocks: Blocks, X: Table) -> Self:
        self._read_columns(X, reset=not self._resumes())

        def ascend(first: Mixture, reached: float, progress: Progress) -> MixtureResult:
            return expectation_maximization(
                blocks,
                first,
                self.max_iter,
                self.tol,
                self.reg_covar,
                reached,
                self._n_threads(),
                progress,
            )

        shape = (blocks.survey.n_rows, blocks.n_features)
        return self._fit_best_start(
            shape, blocks.survey.magnitude, partial(first_mixture, blocks), ascend
        )

    def aic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion on `X`; lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def bic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion on `X`; lower is better."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return -2 * log_likelihood + self._n_parameters() * math.log(total)

    def _mixture(self) -> Mixture:
        given = Mixture(self.weights_, self.means_, self.precisions_cholesky_, self.covariance_type)
        return as_mixture(given, self.n_features_in_, scan_once=True)

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        given = self.weights_init, self.means_init, self.precisions_init
        is_seeded = self.init_params == "kmeans" and all(part is None for part in given)
        return is_seeded and not is_weighted and 0 < self.max_iter <= _MOST_BATCH_ITERATIONS

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        (weights, means, factors, kind, covariances), history, n_iter = solve_mixtures(
            groups.batch,
            self.n_components,
            self.covariance_type,
            self.n_init,
            self.max_iter,
            self.tol,
            self.reg_covar,
            self.random_state,
            self._n_threads(),
            progress,
        )

        def fill(model: GaussianMixture, at: int) -> None:
            assert covariances is not None
            own = Mixture(
                weights[at], means[at], np.array(factors[at]), kind, np.array(covariances[at])
            )
            converged = not groups.batch.outcomes[at]
            model._publish(MixtureResult(own, history[at, : n_iter[at]], converged))

        return fill

    def _batch_model(self) -> Mixture:
        return self._mixture()

    def _first_mixture(self, draw: Callable[..., Mixture], magnitude: float, rng: Seed) -> Mixture:
        k, d, kind = self.n_components, self.n_features_in_, self.covariance_type
        given: dict[str, Any] = {}
        if self.weights_init is not None:
            given["weights"] = checked_weights(self.weights_init, k)
        if self.means_init is not None:
            given["means"] = as_parameter(self.means_init, "means", (k, d))
        if self.precisions_init is not None:
            factors, covariances = checked_precisions(self.precisions_init, kind, k, d)
            given |= {"precisions_cholesky": factors, "covariances": covariances}
        if len(given) == 4:
            return Mixture(covariance_type=kind, **given)
        # If `precisions_init` will replace the initial covariances, a large ridge keeps them from
        # being refused as singular.
        ridge = self.reg_covar if self.precisions_init is None else 1 + magnitude**2
        return draw(self.init_params, k, kind, ridge, rng, self._n_threads())._replace(**given)

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return spreads[self.covariance_type] + k * d + k - 1
