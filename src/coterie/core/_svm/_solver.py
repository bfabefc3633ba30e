"""What all kernel machines share: the solver's settings and result, and centering of the rows."""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Labels, Progress
from coterie.core._data import (
    Rows,
    as_count,
    available_memory,
    check_range,
    require_memory,
)
from coterie.core._kernels import Gram, Points, Terms, bind, factors_of, sole_factor
from coterie.core._linear import Design, check_positive

CONVERGED, CAPPED, IMPRECISE, INSEPARABLE = range(4)
N_FIGURES, ENDING = 7, 5  # The length of an `smo_outcome`, and the index of its ending.
# The cap on steps when none is given. Scaled data needs a few for each row.
_LEAST_CAP, _CAP_PER_ROW = 30_000_000, 1000
# Rows whose mean is within _NEAR times their spread of 0 lose at most two digits, so they are not
# centered.
_NEAR, _SPREAD_SAMPLE_CELLS = 10, 1 << 16
# `cache_size` is only a bound, so a cache above this size shrinks to fit the free memory.
_MODEST_CACHE = 64 << 20
_SMALL_TABLE = 1 << 13


class Machines(NamedTuple):
    """One machine, or one for each pair of classes in the order and layout of csrc/svm/svm.h.

    With an `origin`, they were fitted to the rows minus that origin.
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
    half_widths: Doubles


def is_linear(terms: Terms) -> bool:
    factor = sole_factor(terms)
    return factor is not None and factor.kind == "linear"


def shifted(rows: Rows, origin: Doubles) -> Rows:
    require_memory(8 * rows.values.size, "A centered copy of X", "use LinearSVC")
    return Rows(rows.values - origin, rows.shape, rows.magnitude)


def _linear_origin(rows: Rows, costs: Doubles, n_threads: int) -> Doubles | None:
    """Return an origin for a linear kernel, as products of rows with a large offset lose precision.

    The dual problem does not depend on the origin. Rows near zero get None, which saves a copy. A
    hard margin always gets an origin, because it takes full precision to tell a tiny margin from
    none.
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
    """Return C times the weights. A row of weight 0 costs nothing, even under a hard margin."""
    with np.errstate(over="ignore"):
        costs = np.where(weights > 0, C, 0) * weights
    if np.inf > C and costs.max() == np.inf:
        raise ValueError(
            "C times the weights overflows; lower them, or use C=inf for a hard margin"
        )
    return costs


class Solver(NamedTuple):
    """The solver's settings. `cache_size` is in MiB."""

    tol: float
    max_iter: int | None
    cache_size: float
    shrinking: bool
    n_threads: int
    progress: Progress


class _Settings(NamedTuple):
    tol: float
    cache_bytes: float
    max_iter: int
    shrinking: bool


def settings_for(solver: Solver, n_points: int) -> _Settings:
    check_positive(solver.tol, "tol")
    check_positive(solver.cache_size, "cache_size")
    cache_bytes = min(solver.cache_size * 2**20, 8.0 * n_points**2 * solver.n_threads)
    if cache_bytes > _MODEST_CACHE:
        cache_bytes = min(cache_bytes, available_memory() / 2)
    if solver.max_iter is None:
        cap = max(_LEAST_CAP, _CAP_PER_ROW * n_points)
    else:
        cap = as_count(solver.max_iter, "max_iter", 0)
    return _Settings(solver.tol, cache_bytes, cap, solver.shrinking)


def densified(terms: Terms, points: Points) -> Points:
    """Make a small sparse table dense, which is faster and gives exactly the dense fit's result."""
    if any(factor.kind == "precomputed" for factor in factors_of(terms)):
        return points
    if (
        isinstance(points, Rows)
        and points.is_sparse
        and points.shape[0] * points.shape[1] <= _SMALL_TABLE
    ):
        return Rows(points.take(slice(None)), points.shape, points.magnitude)  # type: ignore[arg-type]
    return points


def centered_gram(
    terms: Terms, points: Points, costs: Doubles, n_threads: int
) -> tuple[Gram, Doubles | None]:
    """Return the lazy kernel matrix, and the origin that was subtracted from the rows, if any.

    Centering is valid only for a dual problem whose coefficients add up to 0.
    """
    was_sparse = getattr(points, "is_sparse", False)
    origin, points = None, densified(terms, points)
    if is_linear(terms) and isinstance(points, Rows):
        origin = None if was_sparse else _linear_origin(points, costs, n_threads)
        points = points if origin is None else shifted(points, origin)
    return bind(terms, points, None, n_threads), origin


def intercept_about_zero(
    fit: Machines, points: Points, dual_coef: Doubles, n_threads: int
) -> float:
    """Return the intercept of a single machine, for the uncentered rows."""
    if fit.origin is None or not isinstance(points, Rows):
        return float(fit.intercepts[0])
    weights = Design(points, n_threads, fit.origin).combine(dual_coef)[:-1]
    return float(fit.intercepts[0] - (weights * fit.origin).sum())
