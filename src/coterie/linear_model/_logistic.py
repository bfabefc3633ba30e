"""Logistic regression."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie._base import (
    CLASS_WEIGHT,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    POSITIVE_OR_INF,
    RANDOM_STATE,
    WHOLE,
    ClassWeight,
    Interval,
    LinearClassifier,
    StrOptions,
    atomic_fit,
    class_factors,
    read_classes,
    warn_unconverged,
    weighted_classes,
)
from coterie._common import Doubles, LinearFit, Seed, Table, progress_bar
from coterie.core._linear import logistic_regression

# Programs filter warnings by their text, so each solver name gets scikit-learn's wording.
_UNCONVERGED = {
    "lbfgs": "lbfgs failed to converge after {} iteration(s)",
    "liblinear": "Liblinear failed to converge, increase the number of iterations from {}",
    "newton-cg": "newton-cg failed to converge in {} steps. Increase the number of iterations",
    "newton-cholesky": "Newton solver did not converge after {} iterations",
    "sag": "The max_iter was reached which means the coef_ did not converge in {} steps",
}
_UNCONVERGED["saga"] = _UNCONVERGED["sag"]
_UNCONVERGED["newton-cd"] = _UNCONVERGED["newton-cd-gram"] = _UNCONVERGED["newton-cholesky"]
# scikit-learn's default for a parameter that it is dropping. Here it means our own default.
_UNSET = StrOptions({"deprecated"})


class LogisticRegression(LinearClassifier):
    """Penalized logistic regression, binary or multinomial, by Newton's method.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        "l1" means `l1_ratio=1`, and None drops the penalty. Otherwise `l1_ratio` decides.
    C : float, default=1.0
        The weight of the loss against the penalty. `inf` drops the penalty.
    alpha : float, default=1.0
        1 / C. Set only one of the two.
    l1_ratio : float or None, default=0.0
        The fraction of the penalty that is L1, which gives exact zeros.
    tol : float, default=1e-4
        The fit ends after a step that was predicted to lower the objective by less than this
        fraction.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With "liblinear", the intercept is penalized as the weight of a constant feature of this
        value. Other solvers leave it unpenalized.
    class_weight : dict or "balanced", optional
        Factors on the rows' weights. "balanced" gives all classes the same total weight.
    solver : str, default="lbfgs"
        Any of scikit-learn's names. All run the same method, but "liblinear" penalizes the
        intercept and takes only two classes.
    max_iter : int, default=100
    warm_start : bool, default=False
        Start from the coefficients of the last fit.
    dual, random_state
        Have no effect.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [3]]).round(2)
    array([[0.5 , 0.5 ],
           [0.19, 0.81]])
    """

    _method = "logistic"
    _comparison = (1, lambda n, d, dense: True)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), _UNSET, None],
        "alpha": [NOT_NEGATIVE],
        "C": [POSITIVE_OR_INF, _UNSET],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean", _UNSET],
        "tol": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE, _UNSET],
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": [StrOptions({*_UNCONVERGED, "auto"})],
        "max_iter": [WHOLE],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _given(self, name: str) -> float:
        value = getattr(self, name)
        return 1.0 if isinstance(value, str) else value

    def _penalty(self) -> tuple[float, float]:
        """Return c, and the share of the penalty that is L1."""
        C = self._given("C")
        if self.alpha != 1:
            if C != 1:
                raise ValueError("You must set either 'alpha' or 'C', but not both; alpha is 1 / C")
            C = 1 / self.alpha if self.alpha else np.inf
        if self.penalty is None and C not in (1, np.inf):
            warnings.warn(
                "Setting penalty=None will ignore the C; leave one of them out", stacklevel=4
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.penalty == "l1" and 0 < (self.l1_ratio or 0) < 1:
            warnings.warn(
                f"Inconsistent values: penalty=l1 with l1_ratio={self.l1_ratio}, which is then "
                "ignored; leave penalty out",
                stacklevel=4,
            )
        return C if self.penalty else np.inf, 1 if self.penalty == "l1" else self.l1_ratio or 0

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and set `coef_`, `intercept_`, `classes_` and `n_iter_`."""
        C, l1_ratio = self._penalty()
        rows = self._read(X, reset=True)
        self.classes_, labels, weights = read_classes(y, sample_weight, rows.shape[0], self)
        if self.solver == "liblinear" and len(self.classes_) > 2:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification; use another "
                "solver, or OneVsRestClassifier"
            )
        if sample_weight is not None or self.class_weight is not None:
            factors = class_factors(self.class_weight, self.classes_, labels, weights)
            weights = weights * factors[labels]
            weighted_classes(labels, weights)
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            start = LinearFit(self._model()[:, :-1], self._model()[:, -1], 0, False)
        with progress_bar(self.verbose, "LogisticRegression") as progress:
            fit = logistic_regression(
                rows,
                labels,
                C,
                l1_ratio=l1_ratio,
                sample_weight=weights,
                fit_intercept=self.fit_intercept,
                intercept_scaling=self._given("intercept_scaling")
                if self.solver == "liblinear"
                else None,
                start=start,
                tol=self.tol,
                max_iter=self.max_iter,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self.solver_ = self.solver
        if self.solver == "auto":  # The name that scikit-learn would choose.
            with_lasso = "newton-cd-gram" if rows.shape[0] >= rows.shape[1] else "newton-cd"
            self.solver_ = with_lasso if l1_ratio and np.inf > C else "lbfgs"
        if not fit.converged:
            warn_unconverged(_UNCONVERGED[self.solver_].format(fit.n_iter), "Raise max_iter")
        # scikit-learn's liblinear has only float64.
        dtype = np.float64 if self.solver == "liblinear" else rows.dtype
        self.coef_, self.intercept_ = fit.coef.astype(dtype), fit.intercept.astype(dtype)
        self.n_iter_ = np.array([fit.n_iter], np.int32)
        return self

    def predict_log_proba(self, X: Table) -> Doubles:
        """Return the logarithm of each class's probability."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return -np.logaddexp(0, np.column_stack([scores, -scores]))
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def predict_proba(self, X: Table) -> Doubles:
        """Return each class's probability, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))
