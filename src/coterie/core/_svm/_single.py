"""Kernel machines with one decision function: regression and the one-class SVM."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, KernelLike, KernelParams, Table
from coterie._native import extension
from coterie.core._data import as_rows, as_weights, check_range, check_tol, thread_count
from coterie.core._kernels import (
    Gram,
    Points,
    Terms,
    as_points,
    bind,
    count_points,
    explained_overflow,
    terms_of,
)
from coterie.core._linear import check_positive
from coterie.core._svm._solver import (
    INSEPARABLE,
    N_FIGURES,
    Machines,
    Solver,
    centered_gram,
    densified,
    intercept_about_zero,
    row_costs,
    settings_for,
)


def _solve(
    gram: Gram, targets: Doubles, bounds: Doubles, side_total: float, solver: Solver
) -> Machines:
    """Solve the problem of csrc/svm/smo.h. `targets` and `bounds` have a column for each side."""
    kept = np.flatnonzero(bounds[:, 0]).astype(np.int32)
    n_sides = bounds.shape[1]
    rows, keeps_sides = kept.repeat(n_sides), n_sides == 2 and side_total > 0
    beta, outcome = np.empty(len(rows)), np.empty(N_FIGURES)
    problem = rows, targets[kept], bounds[kept], side_total, keeps_sides
    settings = settings_for(solver, len(rows))
    with explained_overflow():
        extension.fit_machine(
            gram, settings, *problem, beta, outcome, solver.n_threads, solver.progress
        )
    coefficients = beta.reshape(-1, n_sides).sum(axis=1)
    used = coefficients != 0
    return Machines(kept[used], coefficients[None, used], None, *outcome[:, None])


def fit_regression(
    terms: Terms,
    points: Points,
    y: Doubles,
    costs: Doubles,
    solver: Solver,
    *,
    epsilon: float = 0,
    nu: float = 0,
) -> Machines:
    """Fit a regression in which errors within a tube are free. `epsilon` or `nu` sets its width."""
    check_range(float(np.abs(y).max()))
    if not costs.any():
        raise ValueError("C times the weights is 0 in every row; raise them")
    gram, origin = centered_gram(terms, points, costs, solver.n_threads)
    # Shifting y does not change the dual, and a large offset would cost the gradient its precision.
    level = np.median(y[costs > 0])
    targets = (y - level)[:, None] + [-epsilon, epsilon]
    # Without bounds, the solver detects an infeasible problem by assuming targets of size 1.
    unit = (float(np.abs(targets).max()) or 1) if np.isinf(costs).any() else 1
    side_total = nu * costs.sum() / 2 if nu else 0
    fit = _solve(
        gram,
        targets / unit,
        costs[:, None] * [1, -1],
        side_total,
        solver._replace(tol=solver.tol / unit),
    )
    if fit.endings[0] == INSEPARABLE:
        raise ValueError("No function of this kernel lies within epsilon of y; use a finite C")
    return fit._replace(
        origin=origin,
        coefficients=unit * fit.coefficients,
        intercepts=unit * fit.intercepts + level,
    )


def fit_one_class(
    terms: Terms, points: Points, weights: Doubles, nu: float, solver: Solver
) -> Machines:
    """Fit a one-class SVM, which leaves at most the fraction `nu` of the weight outside."""
    if nu == 1:
        raise ValueError(
            "The dual coefficients or intercepts are not finite at nu=1, where every row is an "
            "outlier; lower nu"
        )
    gram = bind(terms, densified(terms, points), None, solver.n_threads)
    total = nu * weights.sum()
    # The scores are proportional to this total, so a small one would meet `tol` at the start.
    check_positive(solver.tol, "tol")
    solver = solver._replace(tol=max(solver.tol * min(total, 1), np.finfo(np.float64).tiny))
    return _solve(gram, np.zeros((len(weights), 1)), weights[:, None], total, solver)


def single_machine(
    X: Table,
    y: ArrayLike | None = None,
    C: float = 1.0,
    *,
    epsilon: float = 0.0,
    nu: float = 0.0,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Doubles, float]:
    """Return the dual coefficients and intercept of a regression on `y`, or of a one-class SVM."""
    terms, n_threads = terms_of(kernel, kernel_params), thread_count(n_jobs)
    points = as_points(X, "X", terms, n_threads)
    n = count_points(points)
    check_positive(C, "C")
    check_tol(epsilon)
    if not 0 <= nu <= 1 or (y is None and not nu):
        raise ValueError(f"nu must lie between 0 and 1, not {nu!r}")
    weights = as_weights(1 if sample_weight is None else sample_weight, n)
    assert weights is not None
    solver = Solver(tol, max_iter, 200, True, n_threads, None)
    if y is None:
        fit = fit_one_class(terms, points, weights, nu, solver)
    else:
        targets = as_rows(np.reshape(y, (n, 1)), "y", 1).values[:, 0].astype(np.float64)
        fit = fit_regression(
            terms, points, targets, row_costs(C, weights), solver, epsilon=epsilon, nu=nu
        )
    dual_coef = np.zeros(n)
    dual_coef[fit.support] = fit.coefficients[0]
    return dual_coef, intercept_about_zero(fit, points, dual_coef, n_threads)
