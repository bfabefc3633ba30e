"""Kernel support vector machines."""

from typing import NamedTuple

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
    Terms,
    sole_factor,
    terms_of,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_weights,
    available_memory,
    check_range,
    require_memory,
    thread_count,
)
from coterie.core._kernels import Gram, Points, as_points, bind, count_points, explained_overflow
from coterie.core._linear import Design, as_class_numbers, check_positive

CONVERGED, CAPPED, IMPRECISE, INSEPARABLE = range(4)
# The cap on steps when none is given. Scaled data needs a few for each row.
_LEAST_CAP, _CAP_PER_ROW = 30_000_000, 1000
# Rows within this many of their own spreads of the origin lose at most two digits to it.
_NEAR, _SPREAD_SAMPLE_CELLS = 10, 1 << 16
# `cache_size` is only a bound, so above this it yields to the memory that is free.
_MODEST_CACHE = 64 << 20


class Machines(NamedTuple):
    """One machine for each pair of classes, in the order and layout of csrc/svm/svm.h.

    With an `origin`, they were fitted to the rows less that.
    """

    support: Labels
    coefficients: Doubles
    origin: Doubles | None
    intercepts: Doubles
    squared_norms: Doubles
    primal: Doubles
    dual: Doubles
    n_iter: Doubles
    endings: Doubles


def is_linear(terms: Terms) -> bool:
    factor = sole_factor(terms)
    return factor is not None and factor.kind == "linear"


def shifted(rows: Rows, origin: Doubles) -> Rows:
    require_memory(8 * rows.values.size, "A centred copy of X", "use LinearSVC")
    return Rows(rows.values - origin, rows.shape, rows.magnitude)


def _linear_origin(rows: Rows, costs: Doubles, n_threads: int) -> Doubles | None:
    """The dual is the same about any origin, but products of far rows lose their digits.

    None spares near rows the copy, unless a hard margin has to be told from none at all.
    """
    check_range(rows.magnitude)
    origin = Design(rows, n_threads).centered((costs > 0).astype(float)).origin
    if origin is None or costs.max() == np.inf:
        return origin
    kept = np.flatnonzero(costs)
    step = 1 + len(kept) * rows.shape[1] // _SPREAD_SAMPLE_CELLS
    squared_spread = np.median(np.square(rows.take(kept[::step]) - origin).sum(axis=1))
    return origin if np.square(origin).sum() > _NEAR**2 * squared_spread else None


def row_costs(C: float, weights: Doubles) -> Doubles:
    """A row of weight 0 costs nothing, even under a hard margin."""
    with np.errstate(over="ignore"):
        costs = np.where(weights > 0, C, 0) * weights
    if np.inf > C and costs.max() == np.inf:
        raise ValueError(
            "C times the weights overflows; lower them, or use C=inf for a hard margin"
        )
    return costs


def fit_machines(
    terms: Terms,
    points: Points,
    labels: Labels,
    costs: Doubles,
    *,
    tol: float,
    max_iter: int | None,
    cache_size: float,
    shrinking: bool,
    n_threads: int,
    progress: Progress,
) -> Machines:
    """Classes with no positive cost are left out of the pairs."""
    kept = np.flatnonzero(costs > 0)
    order = kept[np.argsort(labels[kept], kind="stable")].astype(np.int32)
    counts = np.bincount(labels[kept])
    starts = np.concatenate([[0], np.cumsum(counts[counts > 0])])
    k, n = len(starts) - 1, len(order)
    if k < 2:
        raise ValueError(f"The weights leave {k} class with a positive weight; two are needed")
    cache_bytes = min(cache_size * 2**20, 8.0 * n * n * n_threads)
    if cache_bytes > _MODEST_CACHE:
        cache_bytes = min(cache_bytes, available_memory() / 2)
    require_memory(
        8 * k * n + 24 * k * k + int(cache_bytes),
        f"An SVM for each pair of {k:,} classes, with its cache,",
        "lower cache_size, or use LinearSVC",
    )
    origin = None
    if is_linear(terms) and isinstance(points, Rows):
        origin = _linear_origin(points, costs, n_threads)
        points = points if origin is None else shifted(points, origin)
    gram = bind(terms, points, None, n_threads)
    cap = (
        max(_LEAST_CAP, _CAP_PER_ROW * n) if max_iter is None else as_count(max_iter, "max_iter", 0)
    )
    coefficients, outcomes = np.zeros((k - 1, n)), np.zeros((k * (k - 1) // 2, 6))
    with explained_overflow():
        extension.fit_pairs(
            gram,
            starts,
            order,
            costs[order],
            tol,
            cap,
            cache_bytes,
            shrinking,
            coefficients,
            outcomes,
            n_threads,
            progress,
        )
    if (outcomes[:, -1] == INSEPARABLE).any():
        raise ValueError(
            "The classes are not separable with this kernel (no margin above 1e-6 of the data's "
            "scale), so C=inf has no solution; use a finite C, or a more flexible kernel"
        )
    used = coefficients.any(axis=0)
    return Machines(
        order[used], np.ascontiguousarray(coefficients[:, used]), origin, *outcomes.T.copy()
    )


def pair_decisions(
    gram: Gram, starts: Indices, coefficients: Doubles, intercepts: Doubles, n_threads: int
) -> Doubles:
    """Each query's decision for each pair. `gram` runs from the support vectors to the queries."""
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
    """Each query's votes for each class, and the sum of the decisions in its favour."""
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
    check_positive(tol, "tol")
    check_positive(cache_size, "cache_size")
    weights = as_weights(sample_weight, n)
    costs = row_costs(C, np.ones(n) if weights is None else weights)
    fit = fit_machines(
        terms,
        points,
        1 - labels,
        costs,
        tol=tol,
        max_iter=max_iter,
        cache_size=cache_size,
        shrinking=shrinking,
        n_threads=n_threads,
        progress=progress,
    )
    dual_coef, intercept = np.zeros(n), fit.intercepts[0]
    dual_coef[fit.support] = fit.coefficients[0]
    if fit.origin is not None and isinstance(points, Rows):
        weights = Design(points, n_threads, fit.origin).combine(dual_coef)[:-1]
        intercept -= (weights * fit.origin).sum()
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
