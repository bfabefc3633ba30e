"""Bayesian Gaussian mixtures, with scikit-learn's interface."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie._base import POSITIVE, Shapes, StrOptions, atomic_fit
from coterie._common import (
    Doubles,
    Indices,
    Mixture,
    MixtureResult,
    Posterior,
    Priors,
    Progress,
    Seed,
    Table,
)
from coterie.core._data import Rows
from coterie.core._kmeans import overall_mean
from coterie.core._mixture import (
    as_mixture,
    as_parameter,
    concentrations,
    degrees_of_freedom,
    empty_mixture,
    first_posterior,
    moments_by_shares,
    variational_mixture,
)
from coterie.mixture._base import MixtureEstimator
from coterie.mixture._starts import checked_precisions, drawn_mixture

# The initial covariances are never inverted, so they may be singular. A temporary ridge of this
# fraction of the prior gets them past the check.
_PASSING_RIDGE = 1e-6


class BayesianGaussianMixture(MixtureEstimator):
    """A mixture with priors, in which the components that the rows do not need lose their weight.

    Parameters
    ----------
    n_components : int, default=1
        The largest number of components that it may use.
    tol : float, default=1e-3
        Stop when the lower bound, a sum over all rows, changes by less.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, optional
        Lower values leave fewer components. By default 1 / n_components.
    mean_precision_prior, mean_prior : float and array, optional
        Each mean is pulled toward `mean_prior` with the weight of `mean_precision_prior` rows. By
        default 1, and the mean of X.
    degrees_of_freedom_prior, covariance_prior : float and array, optional
        The same for the covariances. By default n_features, and the covariance of X.
    covariance_type, reg_covar, max_iter, n_init, init_params, random_state, warm_start, verbose
        As in `GaussianMixture`, and so are `verbose_interval` and `n_jobs`.

    Attributes
    ----------
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The parameters of the posterior. The model also has the attributes of `GaussianMixture`, and
        each prior with a trailing underscore.

    Examples
    --------
    >>> X = [[x / 10 + 50 * (x % 2)] for x in range(100)]
    >>> model = BayesianGaussianMixture(n_components=5, max_iter=500, random_state=0).fit(X)
    >>> int((model.weights_ > 0.1).sum())
    2
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureEstimator._parameter_constraints,
        "weight_concentration_prior_type": [
            StrOptions({"dirichlet_process", "dirichlet_distribution"})
        ],
        "weight_concentration_prior": [POSITIVE, None],
        "mean_precision_prior": [POSITIVE, None],
        "mean_prior": ["array-like", None],
        "degrees_of_freedom_prior": [POSITIVE, None],
        "covariance_prior": ["array-like", POSITIVE, None],
    }

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Fit the dense rows of `X`. `y` is ignored."""
        rows = self._rows(X, reset=not self._resumes())
        self._set_priors(rows)

        def draw(method: str, *rest: Any) -> tuple[Mixture, int]:
            on_points = method in ("k-means++", "random_from_data")
            return drawn_mixture(
                rows, None, method, *rest
            ), self.n_components if on_points else rows.shape[0]

        def ascend(first: Posterior, reached: float, progress: Progress) -> MixtureResult:
            limits = self.max_iter, self.tol, self.reg_covar
            return variational_mixture(
                rows, self._priors(), first, *limits, reached, self._n_threads(), progress
            )

        return self._fit_best_start(rows.shape, rows.magnitude, draw, ascend)

    def fit_predict(self, X: Table, y: object = None) -> Indices:  # type: ignore[override]
        """Fit, and return each row's most probable component."""
        return self.fit(X).predict(X)

    def _set_priors(self, rows: Rows) -> None:
        d, kind = rows.shape[1], self.covariance_type
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = self.degrees_of_freedom_prior or d
        if self.degrees_of_freedom_prior_ <= d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got "
                f"{self.degrees_of_freedom_prior_:.3f}."
            )
        mean, covariance = self._moments_of(rows)
        self.mean_prior_ = (
            mean if self.mean_prior is None else as_parameter(self.mean_prior, "means", (d,))
        )
        if self.covariance_prior is not None:
            shape = np.shape(covariance)
            covariance = as_parameter(self.covariance_prior, f"{kind} covariance_prior", shape)
            if shape:
                checked_precisions(covariance[None] if kind != "tied" else covariance, kind, 1, d)
        self.covariance_prior_ = covariance

    def _moments_of(self, rows: Rows) -> tuple[Doubles, Doubles]:
        kind, n_threads = self.covariance_type, self._n_threads()
        about = empty_mixture(kind, overall_mean(rows, None, n_threads))
        step = moments_by_shares(
            rows, None, about, lambda part: np.ones((part.shape[0], 1)), n_threads
        )
        covariance = step.squares[0] / max(1, rows.shape[0] - 1)
        return about.means[0], covariance.mean() if kind == "spherical" else covariance

    def _priors(self) -> Priors:
        return Priors(
            self.weight_concentration_prior_type == "dirichlet_process",
            self.weight_concentration_prior_,
            self.mean_precision_prior_,
            self.mean_prior_,
            self.degrees_of_freedom_prior_,
            self.covariance_prior_,
        )

    def _first_mixture(self, draw: Callable[..., Any], magnitude: float, rng: Seed) -> Posterior:
        extra = _PASSING_RIDGE * float(np.max(self.covariance_prior_))
        start, total = draw(
            self.init_params,
            self.n_components,
            self.covariance_type,
            self.reg_covar + extra,
            rng,
            self._n_threads(),
        )
        return first_posterior(self._priors(), start, total, extra)

    def _mixture(self) -> Posterior:
        given = Mixture(self.weights_, self.means_, self.precisions_cholesky_, self.covariance_type)
        checked = as_mixture(given, self.n_features_in_, scan_once=True)
        return Posterior(*checked[:4], self.covariances_, self._counts, self._log_weights)

    def _publish(self, fit: MixtureResult) -> Self:
        self._counts, self._log_weights = fit.mixture.counts, fit.mixture.log_weights
        self.weight_concentration_ = concentrations(self._priors(), self._counts)
        self.mean_precision_ = self.mean_precision_prior_ + self._counts
        self.degrees_of_freedom_ = degrees_of_freedom(
            self._priors(), self._counts, self.covariance_type
        )
        return super()._publish(fit)

    def _check_state(self, state: Shapes) -> None:
        state.array("_counts", "doubles", "k")
        state.array("_log_weights", "doubles", "k")
        super()._check_state(state)
