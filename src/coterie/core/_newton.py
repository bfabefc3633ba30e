"""Truncated Newton: minimise the sum of ridge * model^2 / 2 and of each row's cost times its loss.

Steps come from preconditioned conjugate gradients, and every product with X is one native pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coterie._types import Doubles, Labels, Progress
from coterie.core._design import Design
from coterie.core._resources import require_memory, serial_blas

# Up to this width the preconditioner is a sample's Hessian, which undoes correlated features too.
_WIDEST_GRAM = 256
_SAMPLE_PER_FEATURE = 64
_LEAST_SAMPLE = 2048
# A step's residual, as a share of the gradient. Small problems can afford exact steps.
_ROUGH_STEP, _EXACT_STEP, _SMALL_PROBLEM = 0.1, 1e-6, 50_000
_MOST_PRODUCTS = 1000
# What a fresh Hessian is taken to save in the step that it is made for.
_PRODUCTS_AHEAD = 4
_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 1e-14


class Objective(NamedTuple):
    design: Design
    loss: str
    labels: Labels
    costs: Doubles
    ridge: Doubles  # For each feature and the intercept.
    fit_intercept: bool


class _Point(NamedTuple):
    model: Doubles
    value: float
    gradient: Doubles
    diagonal: Doubles


def _evaluate(goal: Objective, model: Doubles, table: Doubles) -> _Point:
    diagonal = np.empty_like(model)
    loss, sums = goal.design.run(goal.loss, model, table, goal.labels, goal.costs, diagonal)
    pull = goal.ridge * model
    return _Point(model, loss + np.vdot(pull, model) / 2, sums + pull, diagonal + goal.ridge)


def _inverse(hessian: Doubles) -> Doubles:
    """Nearly singular directions are damped, since only rounding would move them."""
    scale = 1 / np.sqrt(np.where(hessian.diagonal() > 1e-290, hessian.diagonal(), 1))
    scales = np.outer(scale, scale)
    return np.linalg.inv(hessian * scales + 1e-13 * np.eye(len(scale))) * scales


def _has_only_diagonal(goal: Objective) -> bool:
    n, d = goal.design.rows.shape
    return d > _WIDEST_GRAM or 8 * goal.design.rows.values.size < n * d


def _by_diagonal(goal: Objective, point: _Point) -> Callable[[Doubles], Doubles]:
    factors = 1 / np.where(point.diagonal > 1e-290, point.diagonal, 1)
    factors[:, -1] *= goal.fit_intercept
    return lambda residual: residual * factors


def _by_hessian(goal: Objective, point: _Point, table: Doubles) -> Callable[[Doubles], Doubles]:
    k, d = len(point.model), goal.design.rows.shape[1]
    size = d + goal.fit_intercept
    inverses = np.zeros((k, d + 1, d + 1))
    for c in range(k):
        curvature = table[:, 0] if k == 1 else goal.costs * table[:, c] * (1 - table[:, c])
        chosen, weights = _sample(curvature, _sample_size(k, d))
        hessian = goal.design.gram(chosen, weights) + np.diag(goal.ridge)
        # A rare feature can be missing from the sample.
        missed = np.flatnonzero(point.diagonal[c] > 2 * hessian.diagonal())
        hessian[missed, missed] = point.diagonal[c, missed]
        inverses[c, :size, :size] = _inverse(hessian[:size, :size])
    return lambda residual: np.matmul(inverses, residual[:, :, None])[:, :, 0]


def _sample_size(k: int, d: int) -> int:
    return max(_LEAST_SAMPLE, _SAMPLE_PER_FEATURE * d // k)


class _Preconditioner:
    """A sample's Hessian is inverted anew once products without it have cost as much."""

    def __init__(self, goal: Objective, k: int) -> None:
        n, d = goal.design.rows.shape
        # In nanoseconds, roughly. Only the ratio matters.
        product = 20_000 + n * k * (4 + d / 4)
        inverting = k * (50_000 + min(n, _sample_size(k, d)) * d * (4 + d / 32) + d**3 / 4)
        self.price = np.inf if _has_only_diagonal(goal) else inverting / product
        self.goal, self.spent, self.is_fresh = goal, 0.0, False
        self.kept: Callable[[Doubles], Doubles] | None = None

    def at(self, point: _Point, table: Doubles) -> Callable[[Doubles], Doubles]:
        self.is_fresh = self.spent + _PRODUCTS_AHEAD >= self.price
        if self.is_fresh:
            self.kept, self.spent = _by_hessian(self.goal, point, table), 0.0
        return self.kept or _by_diagonal(self.goal, point)


def _sample(curvature: Doubles, size: int) -> tuple[np.ndarray, Doubles]:
    """Rows at even steps of the summed curvature, and the weights that they stand for."""
    if len(curvature) <= size:
        return np.arange(len(curvature)), curvature
    running = np.cumsum(curvature)
    step = running[-1] / size
    return np.searchsorted(running, (np.arange(size) + 0.5) * step), np.full(size, step)


def _most_left(goal: Objective, point: _Point, residual: Doubles) -> float:
    """What solving on could still take off the objective, since the ridge bounds the curvature."""
    if not goal.ridge[0]:
        return np.inf
    least = np.where(goal.ridge > 0, goal.ridge, np.maximum(point.diagonal, 1e-290))
    size = goal.design.rows.shape[1] + goal.fit_intercept
    return float((residual**2 / least)[:, :size].sum() / 2)


def _newton_step(
    goal: Objective, point: _Point, table: Doubles, little: float, helper: _Preconditioner
) -> Doubles:
    """A step that promises only `little` ends the fit, so it must not have overlooked more."""
    solve = helper.at(point, table)

    def precondition(residual: Doubles) -> Doubles:
        # A shift of all classes together leaves the softmax alone, and its optimum is 0.
        if len(residual) == 1:
            return solve(residual)
        solved = solve(residual - residual.mean(axis=0))
        return solved - solved.mean(axis=0)

    small = goal.design.rows.values.size <= _SMALL_PROBLEM
    step, residual = np.zeros_like(point.model), -point.gradient
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    rough, exact, doubted = size * _ROUGH_STEP**2, size * _EXACT_STEP**2, False
    for _ in range(_MOST_PRODUCTS):
        helper.spent += 1
        if helper.spent > 2 * helper.price and not helper.is_fresh:
            return _newton_step(goal, point, table, little, helper)
        product = goal.design.run("curvature", direction, table, None, goal.costs)[1]
        product += goal.ridge * direction
        curvature = np.vdot(direction, product)
        if not curvature > 0:
            return step if step.any() else direction
        step += size / curvature * direction
        residual -= size / curvature * product
        solved = precondition(residual)
        size, earlier = np.vdot(residual, solved), size
        if not size > exact:
            break
        if size <= rough and not small:
            # Under any other than a fresh Hessian, one steep direction of correlated or uncentred
            # features fills the residual, and hides all the others.
            promised = -float(np.vdot(point.gradient, step))
            doubted = doubted or (promised <= little and not helper.is_fresh)
            if not doubted or _most_left(goal, point, residual) <= max(little, promised):
                break
        direction = solved + size / earlier * direction
    return step


def minimize(
    goal: Objective, start: Doubles, tol: float, max_iter: int, progress: Progress
) -> tuple[Doubles, int, bool]:
    """The model, the steps taken, and whether the last promised under `tol` of the objective."""
    n, k = goal.design.rows.shape[0], len(start)
    require_memory(8 * k * n + 128 * start.size, "Newton's method", "use fewer classes or features")
    table, helper = np.empty((n, k)), _Preconditioner(goal, k)
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        point = _evaluate(goal, start, table)
        if not np.isfinite(point.value + point.diagonal.sum()):
            raise ValueError("The objective overflows; rescale X, or lower C or the weights")
        # Without a penalty, separable classes have no optimum, and the objective falls to 0.
        negligible = (
            0
            if goal.ridge.any()
            else max(tol**2, _ROUNDING) * goal.costs.min(where=goal.costs > 0, initial=np.inf)
        )
        for iteration in range(1, max_iter + 1):
            step = _newton_step(goal, point, table, max(tol, _ROUNDING) * point.value, helper)
            promised, length = -np.vdot(point.gradient, step), 1.0
            if abs(promised) <= _ROUNDING * point.value:
                return point.model + step, iteration, True
            while True:
                trial = _evaluate(goal, point.model + length * step, table)
                if trial.value <= point.value - _SUFFICIENT_DECREASE * length * promised:
                    break
                length /= 2
                if not length * promised > _ROUNDING * point.value:
                    return point.model, iteration, bool(abs(promised) <= tol * point.value)
            point = trial
            if promised <= tol * point.value or point.value <= negligible:
                return point.model, iteration, True
            if progress is not None:
                progress(iteration / max_iter)
    return point.model, max_iter, False
