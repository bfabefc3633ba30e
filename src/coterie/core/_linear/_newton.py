"""Newton's method on the sum of ridge * model^2 / 2, lasso * |model| and the rows' cost * loss."""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Labels, Progress
from coterie._native import extension
from coterie.core._data import require_memory
from coterie.core._linear._design import Design

# Up to this many values, classes are fitted in parallel. That saves synchronizing the threads after
# each short pass, but takes one class's working memory per thread.
_SHORT_PASS = 1 << 21


class Objective(NamedTuple):
    design: Design
    # Any loss but "softmax" fits each row of the model alone, one class against the rest.
    loss: str
    labels: Labels
    costs: Doubles  # For each row, or for each class and row.
    ridge: Doubles  # For each feature and the intercept.
    fit_intercept: bool
    lasso: Doubles | None = None  # It has the shape of `ridge`.


def minimize(
    goal: Objective, model: Doubles, tol: float, max_iter: int, progress: Progress
) -> tuple[Doubles, int, bool]:
    """Update `model` in place. Return it, the number of steps, and whether they converged."""
    rows, n_threads, origin, _ = goal.design
    n, d = rows.shape
    n_machines, n_outputs = (1, len(model)) if goal.loss == "softmax" else (len(model), 1)
    side_by_side = n_machines > 1 and rows.values.size + n + d <= _SHORT_PASS
    n_bytes = 8 * n * max(n_outputs, 3) + 128 * n_outputs * (d + 1)
    require_memory(
        n_bytes * (min(n_machines, n_threads) if side_by_side else 1),
        "Newton's method",
        "use fewer classes or features",
    )
    n_iter, converged = np.zeros(n_machines, np.int64), np.zeros(n_machines, np.int32)
    extension.newton_descent(
        goal.loss,
        rows,
        origin,
        goal.labels,
        goal.costs,
        goal.ridge,
        goal.lasso,
        goal.fit_intercept,
        tol,
        max_iter,
        model,
        n_iter,
        converged,
        side_by_side,
        n_threads,
        progress,
    )
    return model, int(n_iter.max()), bool(converged.all())
