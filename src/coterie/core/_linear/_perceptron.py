"""Rosenblatt's perceptron for two classes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Labels, LinearFit, Table
from coterie._native import extension
from coterie.core._data import Rows, as_count, as_rows
from coterie.core._linear._design import as_class_numbers


def epochs(
    rows: Rows,
    signs: Labels,
    steps: Doubles,
    order: Labels,
    model: Doubles,
    *,
    seed: int | None,
    fit_intercept: bool,
    l2_step: float = 0.0,
    l1_step: float = 0.0,
) -> Iterator[tuple[float, int]]:
    """Train `model` in place without end, and yield each epoch's mean loss and its mistakes.

    `order` lists the rows to train on, and is shuffled for each epoch unless `seed` is None.
    """
    l1_applied = np.zeros_like(model) if l1_step else None
    while True:
        loss, n_mistakes = extension.perceptron_epoch(
            rows, signs, steps, order, seed, fit_intercept, l2_step, l1_step, model, l1_applied
        )
        if not np.isfinite(model).all():
            raise ValueError("The coefficients overflow; rescale X, or lower eta0 or the weights")
        seed = None if seed is None else (seed + 1) % 2**64
        yield loss / len(order), n_mistakes


def perceptron(X: Table, y: ArrayLike, *, max_iter: int = 1000) -> LinearFit:
    """Visit the rows in order until none is on the wrong side. `y` holds 0 and 1.

    >>> perceptron([[-1.0], [1.0]], [0, 1])
    LinearFit(coef=array([[2.]]), intercept=array([0.]), n_iter=2, converged=True)
    """
    rows = as_rows(X, "X", 1)
    n, d = rows.shape
    labels, n_classes = as_class_numbers(y, n)
    if n_classes > 2:
        raise ValueError(f"y has {n_classes} classes; pass y == c for each class c")
    max_iter, model = as_count(max_iter, "max_iter"), np.zeros(d + 1)
    order = np.arange(n, dtype=np.int32)
    training = epochs(rows, 2 * labels - 1, np.ones(n), order, model, seed=None, fit_intercept=True)
    n_iter, n_mistakes = 0, n
    while n_mistakes and n_iter < max_iter:
        n_iter, n_mistakes = n_iter + 1, next(training)[1]
    return LinearFit(model[None, :d], model[d:], n_iter, n_mistakes == 0)
