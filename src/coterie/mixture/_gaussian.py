"""Gaussian mixtures, with scikit-learn's interface."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from coterie import core
from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    atomic_fit,
    require,
)
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    Mixture,
    MixtureResult,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
)
from coterie.core._blockwise import (
    ArrayBlocks,
    Blocks,
    expectation_maximization,
    first_mixture,
    must_stream,
)
from coterie.core._data import Rows, as_count, as_weights, check_range, serial_blas
from coterie.core._mixture import (
    COVARIANCE_TYPES,
    as_mixture,
    as_parameter,
    check_mixture_size,
    covariance_shape,
    likeliest_components,
    log_densities_at,
    share_rows,
)
from coterie.mixture._starts import checked_precisions, checked_weights, drawn_mixture


class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by expectation-maximisation.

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
        Starts to try; the highest likelihood wins.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from k-means clusters, spread rows, random responsibilities or random rows.
    weights_init, means_init, precisions_init : arrays, optional
        Replace those parts of the start. Their shapes are those of the attributes.
    random_state : int, RandomState, Generator or None
    warm_start : bool, default=False
        Let `fit` go on from the last fit.
    verbose : int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Has no effect: the bar moves by the clock.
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
        The mean log-likelihood that the last iteration started from, and that each did.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [20], [22]])
    >>> model.means_.ravel(), model.predict([[5], [15]])
    (array([21.,  1.]), array([1, 0]))
    """

    _method = "mixture"
    _reads_compact = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [COUNT],
        "covariance_type": [StrOptions(set(COVARIANCE_TYPES))],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [COUNT],
        "init_params": [StrOptions({"kmeans", "k-means++", "random", "random_from_data"})],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "random_state": RANDOM_STATE,
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [COUNT],
        "n_jobs": N_JOBS,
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

    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "converged_")

    def _fit_best_start(
        self,
        shape: tuple[int, int],
        magnitude: float,
        draw: Callable[..., Mixture],
        ascend: Callable[[Mixture, float, Progress], MixtureResult],
    ) -> Self:
        (n, d), k, resumed = shape, self.n_components, self._resumes()
        if n < 2:
            raise ValueError(
                f"Found array with 1 sample(s) (shape={shape}) while a minimum of 2 is "
                "required by GaussianMixture: one row has no variance"
            )
        if n < k:
            raise ValueError(
                f"Expected n_samples >= n_components but got n_components = {k}, n_samples = {n}. "
                "Ask for fewer components"
            )
        if resumed and len(self.weights_) != k:
            raise ValueError("n_components has changed since the last fit; set warm_start=False")
        check_mixture_size(self.covariance_type, (k, d), self._n_threads())
        rng = as_generator(self.random_state)
        n_starts, best = 1 if resumed else self.n_init, None
        reached = self.lower_bound_ if resumed else -math.inf
        with progress_bar(self.verbose, type(self).__name__) as progress:
            for start in range(n_starts):
                first = self._mixture() if resumed else self._first_mixture(draw, magnitude, rng)
                stage = part_of(progress, start / n_starts, (start + 1) / n_starts)
                fit = (
                    ascend(first, reached, stage)
                    if self.max_iter
                    else MixtureResult(first, np.empty(0), False)
                )
                if (
                    best is None
                    or not self.max_iter
                    or fit.lower_bounds[-1] > best.lower_bounds[-1]
                ):
                    best = fit
        assert best is not None
        if self.max_iter and not best.converged:
            warnings.warn(
                "Best performing initialization did not converge. Raise max_iter or tol, or try "
                "another start",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self._publish(best)

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Fit, and return each row's most probable component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Table) -> Indices:
        """Each row's most probable component. Ties go to the lower index."""
        return likeliest_components(self._rows(X), self._mixture(), self._n_threads())

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each component for each row, in the type of `X`."""
        return share_rows(self._rows(X), self._mixture(), None, self._n_threads())[0]

    def score_samples(self, X: Table) -> Doubles:
        """The logarithm of the density at each row."""
        return log_densities_at(self._rows(X), self._mixture(), self._n_threads())

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density of the rows."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return log_likelihood / total

    def aic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on `X`; lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def bic(self, X: Table, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on `X`; lower is better."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return -2 * log_likelihood + self._n_parameters() * math.log(total)

    def sample(self, n_samples: int = 1) -> tuple[Doubles, Indices]:
        """Rows drawn from the mixture, and their components, in rising order of those."""
        check_is_fitted(self)
        rng, (k, d) = as_generator(self.random_state), self.means_.shape
        counts = rng.multinomial(
            as_count(n_samples, "Invalid value for 'n_samples': it"), self.weights_
        )
        blocks = []
        with serial_blas():
            for c, (mean, count) in enumerate(zip(self.means_, counts, strict=True)):
                spread = (
                    self.covariances_ if self.covariance_type == "tied" else self.covariances_[c]
                )
                if spread.ndim == 2:
                    blocks.append(
                        rng.multivariate_normal(mean, spread, count, check_valid="ignore")
                    )
                else:
                    blocks.append(mean + rng.standard_normal((count, d)) * np.sqrt(spread))
        return np.vstack(blocks), np.repeat(np.arange(k), counts)

    def _rows(self, X: Table, *, reset: bool = False) -> Rows:
        rows = self._read(X, reset=reset, accept_sparse=False)
        check_range(rows.magnitude, 0 if reset else 1)
        return rows

    def _mixture(self) -> Mixture:
        given = Mixture(self.weights_, self.means_, self.precisions_cholesky_, self.covariance_type)
        return as_mixture(given, self.n_features_in_, scan_once=True)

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
        # Drawn covariances that will be replaced must not be the ones to collapse.
        ridge = self.reg_covar if self.precisions_init is None else 1 + magnitude**2
        return draw(self.init_params, k, kind, ridge, rng, self._n_threads())._replace(**given)

    def _publish(self, fit: MixtureResult) -> Self:
        weights, means, factors, kind, covariances = fit.mixture
        self.weights_: Doubles = weights.copy()
        self.means_: Doubles = means.copy()
        self.precisions_cholesky_ = factors
        if covariances is not None:  # None only where a warm start took no step.
            self.covariances_ = covariances
        with serial_blas():
            square = kind in ("full", "tied")
            self.precisions_ = factors @ factors.swapaxes(-1, -2) if square else factors**2
        self.lower_bounds_: list[float] = fit.lower_bounds.tolist()
        self.lower_bound_: float = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self.converged_, self.n_iter_ = fit.converged, len(self.lower_bounds_)
        return self

    def _log_likelihood(self, X: Table, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """With the total weight that it is over."""
        densities = self.score_samples(X)
        weights = as_weights(sample_weight, len(densities))
        if weights is None:
            return float(densities.sum()), len(densities)
        return float((densities * weights).sum()), float(weights.sum())

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return spreads[self.covariance_type] + k * d + k - 1

    def _check_state(self, state: Shapes) -> None:
        state.array("weights_", "floats", "k")
        k, d = state.array("means_", "floats", "kd").shape
        shape = covariance_shape(self.covariance_type, k, d)
        for name in ("precisions_cholesky_", "covariances_"):
            found = state.array(name, "floats", "*" * len(shape)).shape
            require(found == shape, f"{name} has the size {found}, not {shape}")
        self._mixture()
