"""The linear support vector machine."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from coterie._base import (
    CLASS_WEIGHT,
    N_JOBS,
    POSITIVE,
    RANDOM_STATE,
    WHOLE,
    ClassWeight,
    LinearClassifier,
    StrOptions,
    atomic_fit,
    class_factors,
    read_classes,
    warn_unconverged,
    weighted_classes,
)
from coterie._common import Seed, Table, progress_bar
from coterie.core._linear import linear_svm


class LinearSVC(LinearClassifier):
    """A linear SVM for each class against the rest, with scikit-learn's parameters and objective.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" gives exact zeros. It needs the squared hinge, and `dual` must not be True.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        True runs dual coordinate descent, and False a threaded Newton method, which needs the
        squared hinge. "auto" takes Newton's method for the squared hinge if the penalty is "l1" or
        there are at least as many rows as features.
    tol : float, default=1e-4
        The solver's stopping tolerance.
    C : float, default=1.0
        The weight of the loss against the penalty. Smaller values regularize more.
    multi_class : "ovr"
        scikit-learn's "crammer_singer" is refused.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The intercept is penalized as the weight of a constant feature of this value.
    class_weight : dict or "balanced", optional
        A factor on `C` for each class. "balanced" gives all classes the same total weight.
    max_iter : int, default=1000
    solver : {"auto", "admm"}, default="auto"
        "admm" needs `loss="hinge"` and an intercept, which it leaves unpenalized, as
        `SVC(kernel="linear")` does.
    random_state : int, RandomState, Generator or None
        Orders the rows in dual coordinate descent.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> model = LinearSVC().fit([[-1], [1]], ["left", "right"])
    >>> model.coef_.round(3), model.predict([[0.2]]).tolist()
    (array([[0.8]]), ['right'])
    """

    _method = "linear-svm"
    _comparison = (2, lambda n, d, dense: True)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [POSITIVE],
        "C": [POSITIVE],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "max_iter": [WHOLE],
        "solver": [StrOptions({"auto", "admm"})],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
        solver: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.solver = solver
        self.n_jobs = n_jobs

    def _solver(self) -> str:
        if self.multi_class != "ovr":
            raise ValueError(
                f"multi_class={self.multi_class!r} is not supported; use multi_class='ovr', or "
                "scikit-learn's LinearSVC"
            )
        if self.solver == "admm" or self.dual == "auto":
            return self.solver
        if not self.dual and self.loss == "hinge" and self.penalty == "l2":
            raise ValueError(
                "Unsupported set of arguments: loss='hinge' is not supported when dual=False; "
                "use dual='auto'"
            )
        return "dual" if self.dual else "newton"

    @atomic_fit
    def fit(self, X: Table, y: Table, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and set `coef_`, `intercept_`, `classes_` and `n_iter_`."""
        method = self._solver()
        rows = self._read(X, reset=True)
        self.classes_, labels, weights = read_classes(y, sample_weight, rows.shape[0], self)
        factors = class_factors(self.class_weight, self.classes_, labels, weights)
        if sample_weight is not None or self.class_weight is not None:
            weighted_classes(labels, weights * factors[labels])
        with progress_bar(self.verbose, "LinearSVC") as progress:
            fit = linear_svm(
                rows,
                labels,
                self.C,
                loss=self.loss,
                penalty=self.penalty,
                solver=method,
                sample_weight=weights,
                class_weight=factors,
                intercept_scaling=self.intercept_scaling if self.fit_intercept else 0,
                tol=self.tol,
                max_iter=self.max_iter,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        if not fit.converged:
            warn_unconverged(
                "Liblinear failed to converge, increase the number of iterations from "
                f"{fit.n_iter}",
                "Raise max_iter",
            )
        self.coef_, self.n_iter_ = fit.coef, fit.n_iter
        self.intercept_ = fit.intercept if self.fit_intercept else 0.0
        return self
