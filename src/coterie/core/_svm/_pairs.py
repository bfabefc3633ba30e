"""Kernel classifiers: a machine for each pair of classes."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Indices,
    KernelLike,
    KernelParams,
    Labels,
    Progress,
    SmoResult,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    as_weights,
    require_memory,
    thread_count,
)
from coterie.core._kernels import (
    Gram,
    Points,
    Terms,
    as_points,
    count_points,
    explained_overflow,
    terms_of,
)
from coterie.core._linear import as_class_numbers, check_positive
from coterie.core._svm._solver import (
    CONVERGED,
    ENDING,
    INSEPARABLE,
    N_FIGURES,
    Machines,
    Solver,
    centered_gram,
    intercept_about_zero,
    row_costs,
    settings_for,
)


def fit_machines(
    terms: Terms,
    points: Points,
    labels: Labels,
    costs: Doubles,
    solver: Solver,
    nu: float = 0,
) -> Machines:
    """Fit an SVM for each pair of classes that have a positive cost.

    With `nu`, costs are weights.
    """
    kept = np.flatnonzero(costs > 0)
    order = kept[np.argsort(labels[kept], kind="stable")].astype(np.int32)
    counts = np.bincount(labels[kept])
    starts = np.concatenate([[0], np.cumsum(counts[counts > 0])])
    k, n = len(starts) - 1, len(order)
    if k < 2:
        raise ValueError(f"The weights leave {k} class with a positive weight; two are needed")
    if nu:
        _check_feasible(nu, np.add.reduceat(costs[order], starts[:-1]))
    settings = settings_for(solver, n)
    require_memory(
        8 * k * n + 24 * k * k + int(settings.cache_bytes),
        f"An SVM for each pair of {k:,} classes, with its cache,",
        "lower cache_size, or use LinearSVC",
    )
    gram, origin = centered_gram(terms, points, costs, solver.n_threads)
    coefficients, outcomes = np.zeros((k - 1, n)), np.zeros((k * (k - 1) // 2, N_FIGURES))
    with explained_overflow():
        extension.fit_pairs(
            gram,
            settings,
            nu,
            starts,
            order,
            costs[order],
            coefficients,
            outcomes,
            solver.n_threads,
            solver.progress,
        )
    if (outcomes[:, ENDING] == INSEPARABLE).any():
        raise ValueError(
            "The classes are not separable with this kernel (no margin above 1e-6 of the data's "
            "scale), so C=inf has no solution; use a finite C, or a more flexible kernel"
        )
    if nu and not (np.isfinite(coefficients).all() and np.isfinite(outcomes[:, 0]).all()):
        raise ValueError(
            "The dual coefficients or intercepts are not finite, since this nu leaves no margin; "
            "raise nu, or use a more flexible kernel"
        )
    used = coefficients.any(axis=0)
    return Machines(
        order[used], np.ascontiguousarray(coefficients[:, used]), origin, *outcomes.T.copy()
    )


def _check_feasible(nu: float, class_weights: Doubles) -> None:
    most = 2 * class_weights.min() / (class_weights.min() + class_weights.max())
    if nu > most:
        raise ValueError(
            f"specified nu is infeasible: the class with the least weight allows at most "
            f"nu={most:.4g}; lower nu, use class_weight='balanced', or use SVC"
        )


def pair_decisions(
    gram: Gram, starts: Indices, coefficients: Doubles, intercepts: Doubles, n_threads: int
) -> Doubles:
    """Return each query's decision for each pair.

    `gram` has a row for each support vector and a column for each query.
    """
    require_memory(
        8 * gram.shape[1] * len(intercepts), "The table of decisions", "pass the rows in batches"
    )
    decisions = np.empty((gram.shape[1], len(intercepts)))
    with explained_overflow():
        extension.decide_pairs(
            gram, starts, coefficients, intercepts, decisions, None, None, n_threads
        )
    return decisions


def class_votes(
    gram: Gram, starts: Indices, coefficients: Doubles, intercepts: Doubles, n_threads: int
) -> tuple[Doubles, Doubles]:
    """Return each query's votes for each class, and the sum of the decisions in its favor."""
    require_memory(
        16 * gram.shape[1] * len(starts), "The table of votes", "pass the rows in batches"
    )
    votes, confidences = np.zeros((2, gram.shape[1], len(starts) - 1))
    with explained_overflow():
        extension.decide_pairs(
            gram, starts, coefficients, intercepts, None, votes, confidences, n_threads
        )
    return votes, confidences


def smo(
    X: Table,
    y: ArrayLike,
    C: float = 1.0,
    *,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    cache_size: float = 200,
    shrinking: bool = True,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SmoResult:
    """Solve the dual of a two-class SVM until the KKT conditions hold within `tol` on all rows.

    `y` holds 0 and 1. `kernel` is a name with its `kernel_params`, or an object from
    `coterie.kernels`. `cache_size` is in MiB, and `C=inf` asks for a hard margin.

    >>> fit = smo([[0.0], [2.0], [5.0]], [0, 1, 1], C=10, kernel="linear")
    >>> fit.dual_coef.round(6), round(fit.intercept, 6)
    (array([-0.5,  0.5,  0. ]), -1.0)
    """
    terms, n_threads = terms_of(kernel, kernel_params), thread_count(n_jobs)
    points = as_points(X, "X", terms, n_threads)
    n = count_points(points)
    labels, n_classes = as_class_numbers(y, n)
    if n_classes > 2:
        raise ValueError(f"y has {n_classes} classes; pass two, or use SVC")
    check_positive(C, "C", allow_inf=True)
    weights = as_weights(sample_weight, n)
    costs = row_costs(C, np.ones(n) if weights is None else weights)
    solver = Solver(tol, max_iter, cache_size, shrinking, n_threads, progress)
    fit = fit_machines(terms, points, 1 - labels, costs, solver)
    dual_coef = np.zeros(n)
    dual_coef[fit.support] = fit.coefficients[0]
    intercept = intercept_about_zero(fit, points, dual_coef, n_threads)
    figures = intercept, fit.squared_norms[0], fit.primal[0], fit.dual[0]
    b, squared_norm, primal, dual = map(float, figures)
    return SmoResult(
        dual_coef,
        b,
        squared_norm,
        primal,
        dual,
        int(fit.n_iter[0]),
        bool(fit.endings[0] == CONVERGED),
    )
