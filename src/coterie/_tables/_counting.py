"""Choosing the number of clusters of a table, or of each of its groups."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, Option, Table, TableError
from coterie._tables._needs import copy_with, count_name
from coterie._tables._schema import is_sparse
from coterie.cluster._choose import weighted_choice

# Comparing counts takes a fit for each.
FEWEST_ROWS_FOR_CHOOSING, MOST_ROWS_FOR_CHOOSING = 3, 20_000
# One start is too noisy for scores that are compared across k.
_STARTS = 10


class Counting(NamedTuple):
    """How to choose k. What is None is left to `choose_k`."""

    most: int | None
    criterion: str | None
    seed: int


def criterion_for(estimator: Any, counting: Counting) -> str:
    return counting.criterion or ("bic" if hasattr(estimator, "bic") else "separation")


def counts_for(counting: Counting, n_rows: int) -> Indices | None:
    """Return None for a range that widens as needed."""
    return None if counting.most is None else np.arange(1, min(counting.most + 1, n_rows))


def choose_count(
    estimator: Any, X: Table, weights: Doubles | None, counting: Counting
) -> tuple[Any, Any]:
    """Return an unfitted copy for the best k, and the `Choice` that has the scores."""
    if (n := X.shape[0]) < FEWEST_ROWS_FOR_CHOOSING:
        raise TableError(
            f"choosing k needs at least 3 rows, not {n}; give ", Option("k"), " a number"
        )
    if n > MOST_ROWS_FOR_CHOOSING:
        rows = np.sort(np.random.default_rng(0).choice(n, MOST_ROWS_FOR_CHOOSING, replace=False))
        X, weights = (
            X[rows] if is_sparse(X) else np.asarray(X[rows]),
            None if weights is None else weights[rows],
        )
    trial = copy_with(estimator, verbose=0)
    if getattr(trial, "_starts_decide", False) and trial.n_init == "auto":
        trial.n_init = _STARTS
    counts, criterion = counts_for(counting, X.shape[0]), criterion_for(estimator, counting)
    with warnings.catch_warnings(action="ignore"):  # The final fit repeats warnings that matter.
        choice = weighted_choice(
            X,
            weights,
            counts,
            criterion,
            trial,
            counting.seed,
            estimator.verbose,
        )
    return copy_with(estimator, **{str(count_name(estimator)): choice.best_k}), choice
