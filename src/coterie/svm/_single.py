"""Kernel machines with one decision function: regression and the one-class SVM."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, RegressorMixin

from coterie._base import (
    NOT_NEGATIVE,
    POSITIVE,
    POSITIVE_OR_INF,
    Shapes,
    atomic_fit,
    one_target,
    row_weights,
)
from coterie._common import Doubles, Indices, KernelLike, Table, progress_bar
from coterie.core._kernels import count_points
from coterie.core._svm import fit_one_class, fit_regression, row_costs
from coterie.svm._machine import NU, KernelMachine, refuse_negative_weights


class KernelRegressor(RegressorMixin, KernelMachine):
    """What `SVR` and `NuSVR` share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelMachine._parameter_constraints,
        "C": [POSITIVE],
    }
    # The parameter that sets the width of the tube.
    _tube: ClassVar[str]
    C: float

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Fit, and set `support_`, `support_vectors_`, `dual_coef_` and `intercept_`."""
        points = self._training_points(X)
        n = count_points(points)
        refuse_negative_weights(sample_weight)
        targets, costs = one_target(y, n, self), row_costs(self.C, row_weights(sample_weight, n))
        tube = {self._tube: getattr(self, self._tube)}
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = fit_regression(
                self._terms(), points, targets, costs, self._solver(progress), **tube
            )
        self._store(X, points, fit, [len(fit.support)])
        return self

    def predict(self, X: Table) -> Doubles:
        """Return the fitted function at each row."""
        return self._decisions(X)[:, 0]


class SVR(KernelRegressor):
    """Support vector regression: errors up to `epsilon` are free, and the rest cost `C` per unit.

    It has scikit-learn's attributes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of error beyond `epsilon`. `inf` allows no such error.
    epsilon : float, default=0.1
        The largest error that costs nothing, in the units of `y`.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, max_iter, n_jobs, verbose
        As in `SVC`.

    Examples
    --------
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(3)
    array([21.])
    """

    _libsvm_type, _tube = "epsilon_svr", "epsilon"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelRegressor._parameter_constraints,
        "C": [POSITIVE_OR_INF],
        "epsilon": [NOT_NEGATIVE],
    }

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = 0,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(
            kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        )
        self.C = C
        self.epsilon = epsilon


class NuSVR(KernelRegressor):
    """`SVR` that chooses its own `epsilon`, so that at most the share `nu` of the rows exceed it.

    Parameters
    ----------
    nu : float, default=0.5
        At most this fraction of the rows have an error above the fitted epsilon, and at least this
        fraction are support vectors.
    C : float, default=1.0
        The cost of each unit of error beyond epsilon. It must be finite.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, max_iter, n_jobs, verbose
        As in `SVC`.

    Examples
    --------
    >>> model = NuSVR(kernel="linear", C=100).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(3)
    array([21.])
    """

    _libsvm_type, _tube = "nu_svr", "nu"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelRegressor._parameter_constraints,
        "nu": NU,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: int = 0,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(
            kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu
        self.C = C


class OneClassSVM(OutlierMixin, KernelMachine):
    """A boundary around the rows that leaves at most the fraction `nu` of them outside.

    It has scikit-learn's attributes.

    Parameters
    ----------
    nu : float, default=0.5
        The largest fraction of the rows' weight that may lie outside. It must be below 1.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, max_iter, n_jobs, verbose
        As in `SVC`.

    Examples
    --------
    >>> model = OneClassSVM(nu=0.1, gamma=0.01).fit([[0], [1], [2], [3], [4]])
    >>> model.predict([[2], [30]]).tolist()
    [1, -1]
    """

    _libsvm_type = "one_class"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelMachine._parameter_constraints,
        "nu": NU,
    }

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = 0,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(
            kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu

    @atomic_fit
    def fit(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Set `support_`, `support_vectors_`, `dual_coef_`, `intercept_` and `offset_`."""
        points = self._training_points(X)
        refuse_negative_weights(sample_weight)
        weights = row_weights(sample_weight, count_points(points))
        with progress_bar(self.verbose, "OneClassSVM") as progress:
            fit = fit_one_class(self._terms(), points, weights, self.nu, self._solver(progress))
        self._store(X, points, fit, [len(fit.support)])
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Table) -> Doubles:
        """Return each row's decision value, which is positive inside the boundary."""
        return self._decisions(X)[:, 0]

    def score_samples(self, X: Table) -> Doubles:
        """Return `decision_function` without the intercept. It is higher where rows are denser."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Table) -> Indices:
        """Return 1 inside the boundary, including the rows on the margin, and -1 for an outlier."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.array("offset_", "doubles", "1")
