"""Linear SVMs and logistic regression."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Labels, LinearFit, Progress, Seed, Table, native_seed, part_of
from coterie._native import extension
from coterie.core._data import (
    as_count,
    as_rows,
    as_weights,
    check_range,
    require_memory,
    thread_count,
)
from coterie.core._linear._admm import Admm
from coterie.core._linear._design import Design, as_class_numbers, check_positive
from coterie.core._linear._newton import Objective, minimize

_SOLVERS = {"hinge": ("auto", "dual", "admm"), "squared_hinge": ("auto", "dual", "newton")}
# A class whose score leads by this much has probability 1, since exp(-750) is 0 in float64.
_CERTAIN_LEAD = 750


def _read(X: Table, sample_weight: ArrayLike | None, n_jobs: int | None) -> tuple[Design, Doubles]:
    n_threads = thread_count(n_jobs)
    rows = as_rows(X, "X", n_threads, compact=True)
    check_range(rows.magnitude, 1)
    weights = as_weights(sample_weight, rows.shape[0])
    return Design(rows, n_threads), np.ones(rows.shape[0]) if weights is None else weights


def _result(design: Design, model: Doubles, n_iter: int, converged: bool) -> LinearFit:
    if not np.isfinite(model).all():
        raise ValueError("The coefficients overflow; rescale X, or lower C or the weights")
    return LinearFit(*design.split(model), int(n_iter), bool(converged))


def logistic_regression(
    X: Table,
    y: ArrayLike,
    C: float = 1.0,
    *,
    l1_ratio: float = 0.0,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = True,
    intercept_scaling: float | None = None,
    start: LinearFit | None = None,
    tol: float = 1e-4,
    max_iter: int = 100,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LinearFit:
    """Minimize |coef|^2 / 2 + C times the weighted log-loss, for classes numbered from 0.

    The fraction `l1_ratio` of the penalty is the sum of |coef| instead. With more than two classes
    the model is multinomial. The intercept is free unless `intercept_scaling` is given, which makes
    it the penalized weight of a feature of that value.

    >>> logistic_regression([[-1.0], [1.0]], [0, 1]).coef.round(3)
    array([[0.675]])
    """
    design, weights = _read(X, sample_weight, n_jobs)
    n, d = design.rows.shape
    labels, n_classes = as_class_numbers(y, n)
    check_positive(C, "C", allow_inf=True)
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, not {l1_ratio!r}")
    units = np.append(np.ones(d), 0 if intercept_scaling is None else 1 / intercept_scaling)
    ridge = (1 - l1_ratio) / C * units**2
    lasso = l1_ratio / C * units if l1_ratio / C else None
    if fit_intercept and intercept_scaling is None:
        design = design.centered(weights)
    model = np.zeros((1 if n_classes == 2 else n_classes, d + 1))
    if start is not None:
        if np.shape(start.coef) != (len(model), d):
            raise ValueError(
                f"The starting coefficients have the shape {np.shape(start.coef)}, and this "
                f"problem needs {(len(model), d)}; fit afresh"
            )
        model[:, :d], model[:, d] = start.coef, start.intercept * fit_intercept
        if design.offset is not None:
            model[:, d] += (start.coef * design.offset).sum(axis=1)
        if len(model) > 1 and lasso is None:
            model -= model.mean(axis=0)
    loss = "logistic" if n_classes == 2 else "softmax"
    goal = Objective(design, loss, labels, weights, ridge, fit_intercept, lasso)
    max_iter, far = as_count(max_iter, "max_iter", 0), design.far_rows()
    if far.any() and np.bincount(labels, weights * ~far, n_classes).all():
        # An outlying row on its own class's side has no loss. The optimum without it is then the
        # optimum of all rows, so Newton's method, which such a row slows down, can leave it out.
        fit = minimize(goal._replace(costs=weights * ~far), model.copy(), tol, max_iter, progress)
        outliers = design._replace(rows=design.rows.subset(np.flatnonzero(far)))
        if fit[2] and _have_no_loss(outliers.scores(fit[0]), labels[far]):
            return _logistic_result(goal, *fit)
    return _logistic_result(goal, *minimize(goal, model, tol, max_iter, progress))


def _logistic_result(goal: Objective, model: Doubles, n_iter: int, converged: bool) -> LinearFit:
    fit = _result(goal.design, model, n_iter, converged)
    if goal.lasso is None or len(model) == 1 or goal.lasso[-1]:
        return fit
    # Adding one number to all intercepts changes nothing, so take those that add up to 0.
    return fit._replace(intercept=fit.intercept - fit.intercept.mean())


def _have_no_loss(scores: Doubles, labels: Labels) -> bool:
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    leads = scores[np.arange(len(scores)), labels, None] - scores
    return bool(((leads < _CERTAIN_LEAD).sum(axis=1) == 1).all())


def linear_svm(
    X: Table,
    y: ArrayLike,
    C: float = 1.0,
    *,
    loss: str = "squared_hinge",
    penalty: str = "l2",
    solver: str = "auto",
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    intercept_scaling: float = 1.0,
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LinearFit:
    """Minimize |coef|^2 / 2 + C times the weighted loss, for each class against the rest.

    Under `penalty="l1"` the sum of |coef| replaces the first term. Classes are numbered from 0. The
    intercept is the penalized weight of a feature of value `intercept_scaling`, and 0 leaves it
    out; under "admm" it is free. With more than two classes, `class_weight[c]` applies only in
    class c's own machine.

    >>> linear_svm([[-1.0], [1.0]], [0, 1]).coef.round(3)
    array([[0.8]])
    """
    design, weights = _read(X, sample_weight, n_jobs)
    n, d = design.rows.shape
    labels, n_classes = as_class_numbers(y, n)
    check_positive(C, "C")
    max_iter = as_count(max_iter, "max_iter", 0)
    if penalty != "l2" and (penalty != "l1" or loss == "hinge" or solver == "dual"):
        raise ValueError(
            f"Unsupported set of arguments: The combination of penalty={penalty!r} and "
            f"loss={loss!r} is not supported when dual={solver == 'dual'}; 'l1' needs "
            "loss='squared_hinge' and dual='auto'"
        )
    if solver not in _SOLVERS.get(loss, ()):
        raise ValueError(
            f"solver={solver!r} with loss={loss!r} is not supported; 'admm' needs loss='hinge', "
            "'newton' needs loss='squared_hinge', and 'auto' and 'dual' take either"
        )
    if solver == "admm" and not intercept_scaling:
        raise ValueError("solver='admm' always fits an intercept; use solver='auto' to go without")
    if solver == "auto":
        solver = "newton" if loss == "squared_hinge" and (n >= d or penalty == "l1") else "dual"
    classes = np.array([1]) if n_classes == 2 else np.arange(n_classes)
    require_memory(8 * len(classes) * (d + 1), "The table of coefficients", "use fewer features")
    costs = C * weights
    if (factors := as_weights(class_weight, n_classes)) is not None and (factors != 1).any():
        own = True if n_classes == 2 else labels == classes[:, None]
        costs = costs * np.where(own, factors[labels], 1)
    model = np.zeros((len(classes), d + 1))
    if solver == "newton":
        ridge = np.append(np.ones(d), 1 / (intercept_scaling or 1) ** 2)
        goal = Objective(design, loss, labels, costs, ridge, intercept_scaling != 0)
        if penalty == "l1":
            goal = goal._replace(ridge=np.zeros(d + 1), lasso=np.sqrt(ridge))
        return _result(design, *minimize(goal, model, tol, max_iter, progress))

    n_iter, converged = np.zeros(len(classes), np.int64), np.zeros(len(classes), np.int32)
    if solver == "dual":
        extension.dual_descent(
            design.rows,
            labels,
            costs,
            loss != "hinge",
            intercept_scaling,
            tol,
            max_iter,
            native_seed(random_state),
            model,
            n_iter,
            converged,
            design.n_threads,
            progress,
        )
        return _result(design, model, n_iter.max(), bool(converged.all()))

    admm = Admm(design, (weights > 0).astype(float))
    for m, positive in enumerate(classes):
        part = part_of(progress, m / len(classes), (m + 1) / len(classes))
        signs, own_costs = (
            2.0 * (labels == positive) - 1,
            costs if costs.ndim == 1 else costs[m],
        )
        model[m], n_iter[m], converged[m] = admm.solve(signs, own_costs, tol, max_iter, part)
    return _result(admm.design, model, n_iter.max(), bool(converged.all()))
