"""What the mixtures share: the best of several starts, and predictions."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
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
from coterie.core._data import Rows, as_count, as_weights, check_range, serial_blas
from coterie.core._mixture import (
    COVARIANCE_TYPES,
    check_mixture_size,
    covariance_shape,
    likeliest_components,
    log_densities_at,
    share_rows,
)


class MixtureEstimator(DensityMixin, Estimator):
    _reads_compact = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [COUNT],
        "covariance_type": [StrOptions(set(COVARIANCE_TYPES))],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [COUNT],
        "init_params": [StrOptions({"kmeans", "k-means++", "random", "random_from_data"})],
        "random_state": RANDOM_STATE,
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [COUNT],
        "n_jobs": N_JOBS,
    }
    n_components: int
    covariance_type: str
    max_iter: int
    n_init: int
    random_state: Seed
    warm_start: bool
    verbose: int

    def _mixture(self) -> Any:
        """Return the parameters that the E step reads."""
        raise NotImplementedError

    def _first_mixture(self, draw: Callable[..., Mixture], magnitude: float, rng: Seed) -> Any:
        raise NotImplementedError

    def _resumes(self) -> bool:
        return self.warm_start and hasattr(self, "converged_")

    def _fit_best_start(
        self,
        shape: tuple[int, int],
        magnitude: float,
        draw: Callable[..., Any],
        ascend: Callable[[Any, float, Progress], MixtureResult],
    ) -> Self:
        (n, d), k, resumed = shape, self.n_components, self._resumes()
        if n < 2:
            raise ValueError(
                f"Found array with 1 sample(s) (shape={shape}) while a minimum of 2 is "
                f"required by {type(self).__name__}: one row has no variance"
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
        """Return each row's most probable component. Ties go to the lower index."""
        return likeliest_components(self._rows(X), self._mixture(), self._n_threads())

    def predict_proba(self, X: Table) -> Floats:
        """Return the probability of each component for each row, in the type of `X`."""
        return share_rows(self._rows(X), self._mixture(), None, self._n_threads())[0]

    def score_samples(self, X: Table) -> Doubles:
        """Return the logarithm of the density at each row."""
        return log_densities_at(self._rows(X), self._mixture(), self._n_threads())

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-density of the rows."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return log_likelihood / total

    def sample(self, n_samples: int = 1) -> tuple[Doubles, Indices]:
        """Draw rows from the mixture. Return them and their components, sorted by component."""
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

    def _publish(self, fit: MixtureResult) -> Self:
        weights, means, factors, kind, covariances = fit.mixture[:5]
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
        """Return the weighted sum of the log-likelihoods, and the total weight of the rows."""
        densities = self.score_samples(X)
        weights = as_weights(sample_weight, len(densities))
        if weights is None:
            return float(densities.sum()), len(densities)
        return float((densities * weights).sum()), float(weights.sum())

    def _check_state(self, state: Shapes) -> None:
        state.array("weights_", "floats", "k")
        k, d = state.array("means_", "floats", "kd").shape
        shape = covariance_shape(self.covariance_type, k, d)
        for name in ("precisions_cholesky_", "covariances_"):
            found = state.array(name, "floats", "*" * len(shape)).shape
            require(found == shape, f"{name} has the size {found}, not {shape}")
        self._mixture()
