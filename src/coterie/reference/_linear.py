"""Linear classifiers, each by the plainest method that reaches its optimum."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, LinearFit, Progress, Seed, Table
from coterie.reference._svm import smo


def _with_constant(X: Table, value: float) -> Doubles:
    X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)
    return np.column_stack([X, np.full(len(X), value)])


def _newton(
    derivatives: Callable[[Doubles], tuple[float, Doubles, Doubles]],
    size: int,
    tol: float,
    max_iter: int,
) -> tuple[Doubles, int, bool]:
    w = np.zeros(size)
    for iteration in range(1, max_iter + 1):
        value, gradient, hessian = derivatives(w)
        scale = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        step = -np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale)[0] / scale
        promised = -gradient @ step
        while derivatives(w + step)[0] > value * (1 + 1e-14):
            step /= 2
        w = w + step
        if promised <= tol * value:
            return w, iteration, True
    return w, max_iter, False


def _proximal_newton(
    derivatives: Callable[[Doubles], tuple[float, Doubles, Doubles]],
    lasso: Doubles,
    tol: float,
    max_iter: int,
) -> tuple[Doubles, int, bool]:
    """Run `_newton` with the added term lasso . |w|, and coordinate descent for each step."""
    w = np.zeros(len(lasso))
    for iteration in range(1, max_iter + 1):
        (value, gradient, hessian), goal = derivatives(w), w.copy()
        for j in np.tile(np.flatnonzero(hessian.diagonal()), 200):
            free = goal[j] * hessian[j, j] - gradient[j] - hessian[j] @ (goal - w)
            goal[j] = np.sign(free) * max(abs(free) - lasso[j], 0) / hessian[j, j]
        promised = gradient @ (w - goal) + lasso @ (abs(w) - abs(goal))
        value += float(lasso @ abs(w))
        while derivatives(goal)[0] + lasso @ abs(goal) > value * (1 + 1e-14):
            goal = (w + goal) / 2
        w = goal
        if promised <= tol * value:
            return w, iteration, True
    return w, max_iter, False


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
    """Run Newton's method on the softmax. Of two classes, the first keeps the score 0."""
    constant = fit_intercept * (intercept_scaling or 1)
    A, y = _with_constant(X, constant), np.asarray(y, int)
    weights = np.ones(len(A)) if sample_weight is None else np.asarray(sample_weight)
    truth = np.eye(y.max() + 1)[y]
    k = 1 if y.max() == 1 else y.max() + 1
    ridge = np.tile(np.append(np.ones(A.shape[1] - 1), intercept_scaling is not None), k) / C
    ridge, lasso = (1 - l1_ratio) * ridge, l1_ratio * ridge

    def derivatives(w: Doubles) -> tuple[float, Doubles, Doubles]:
        z = np.zeros_like(truth)
        z[:, -k:] = A @ w.reshape(k, -1).T
        log_p = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
        p = np.exp(log_p)[:, -k:]
        spread = weights[:, None, None] * p[:, :, None] * (np.eye(k) - p[:, None])
        hessian = np.einsum("nab,ni,nj->aibj", spread, A, A).reshape(len(w), -1)
        gradient = ((p - truth[:, -k:]).T * weights @ A).ravel()
        value = ridge @ w**2 / 2 - weights @ (truth * log_p).sum(axis=1)
        return value, gradient + ridge * w, hessian + np.diag(ridge)

    if lasso.any():
        w, n_iter, converged = _proximal_newton(derivatives, lasso, tol, max_iter)
    else:
        w, n_iter, converged = _newton(derivatives, len(ridge), tol, max_iter)
    model = w.reshape(k, -1)
    if k > 1:  # Of the models that predict alike, take the one whose classes add up to 0.
        model = model - model.mean(axis=0) * (lasso[: A.shape[1]] == 0)
    return LinearFit(model[:, :-1], model[:, -1] * constant, n_iter, converged)


def _squared_hinge(
    A: Doubles, costs: Doubles, tol: float, max_iter: int, ridge: int = 1
) -> tuple[Doubles, int, bool]:
    def derivatives(w: Doubles) -> tuple[float, Doubles, Doubles]:
        slack = np.maximum(0, 1 - A @ w)
        hessian = ridge * np.eye(len(w)) + 2 * (A.T * costs * (slack > 0)) @ A
        return ridge * w @ w / 2 + costs @ slack**2, ridge * w - 2 * (costs * slack) @ A, hessian

    if not ridge:
        return _proximal_newton(derivatives, np.ones(A.shape[1]), tol, max_iter)
    return _newton(derivatives, A.shape[1], tol, max_iter)


def _hinge(A: Doubles, costs: Doubles, tol: float, max_iter: int) -> tuple[Doubles, int, bool]:
    w, alpha = np.zeros(A.shape[1]), np.zeros(len(A))
    for iteration in range(1, max_iter + 1):
        for i, a in enumerate(A):
            moved = np.clip(alpha[i] + (1 - a @ w) / max(a @ a, 1e-300), 0, costs[i])
            w, alpha[i] = w + (moved - alpha[i]) * a, moved
        if w @ w + costs @ np.maximum(0, 1 - A @ w) - alpha.sum() <= tol * alpha.sum():
            return w, iteration, True
    return w, max_iter, False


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
    """Fit each class against the rest. `solver` matters only where it changes the objective."""
    A, y = _with_constant(X, intercept_scaling), np.asarray(y, int)
    costs = C * (np.ones(len(A)) if sample_weight is None else np.asarray(sample_weight))
    factors = np.ones(len(A)) if class_weight is None else np.asarray(class_weight)[y]
    fits = []
    for c in [1] if y.max() == 1 else range(y.max() + 1):
        own = costs * np.where((y == c) | (y.max() == 1), factors, 1)
        if solver == "admm":
            dual = smo(A[:, :-1], y == c, kernel="linear", sample_weight=own, tol=tol)
            w = np.append(dual.dual_coef @ A[:, :-1], dual.intercept / intercept_scaling)
            fits.append((w, dual.n_iter, dual.converged))
        else:
            solve = _hinge if loss == "hinge" else partial(_squared_hinge, ridge=penalty == "l2")
            fits.append(solve(A * np.where(y == c, 1, -1)[:, None], own, tol, max_iter))
    model, n_iter, converged = map(np.array, zip(*fits, strict=True))
    return LinearFit(
        model[:, :-1], model[:, -1] * intercept_scaling, n_iter.max(), bool(converged.all())
    )


def perceptron(X: Table, y: ArrayLike, *, max_iter: int = 1000) -> LinearFit:
    """Add each row that is on the wrong side, with its sign."""
    A = _with_constant(X, 1) * np.where(y, 1, -1)[:, None]
    w, n_iter, clean = np.zeros(A.shape[1]), 0, False
    while not clean and n_iter < max_iter:
        n_iter, clean = n_iter + 1, True
        for a in A:
            if a @ w <= 0:
                w, clean = w + a, False
    return LinearFit(w[None, :-1], w[-1:], n_iter, clean)
