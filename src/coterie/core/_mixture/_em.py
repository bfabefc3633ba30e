"""Gaussian mixtures: responsibilities, sufficient statistics and EM."""

import math
import weakref

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Floats,
    Indices,
    Labels,
    Mixture,
    MixtureResult,
    MixtureStep,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_array,
    as_count,
    as_outputs,
    as_weights,
    dense_rows,
    require_memory,
    thread_count,
)

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
# The history of lower bounds grows by this many at a time, however large `max_iter` is.
_ITERATIONS_PER_CALL = 10_000
# The Cholesky factors whose entries have all been checked, by their id.
_scanned: weakref.WeakValueDictionary[int, Doubles] = weakref.WeakValueDictionary()


def responsibilities(
    X: Table,
    mixture: Mixture | tuple[ArrayLike, ...],
    *,
    out: Buffers = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Doubles]:
    """Return the probability of each component for each row, and each row's log-density.

    `mixture` is a tuple (weights, means, precisions_cholesky, covariance_type), in the shapes of
    `GaussianMixture`'s attributes; the last is "full" if left out. `out` holds the results.

    Examples
    --------
    >>> responsibilities([[1.0]], ([0.75, 0.25], [[0], [2]], [1, 1], "spherical"))[0]
    array([[0.75, 0.25]])
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "a mixture", n_threads, compact=True)
    return share_rows(rows, as_mixture(mixture, rows.shape[1]), out, n_threads)


def share_rows(rows: Rows, model: Mixture, out: Buffers, n_threads: int) -> tuple[Floats, Doubles]:
    """Compute `responsibilities` for rows and a model that have been checked."""
    n, k = rows.shape[0], len(model.weights)
    if out is None:
        require_memory(
            n * k * rows.dtype.itemsize,
            f"A table of {n:,} x {k:,} probabilities",
            "pass fewer rows",
        )
    table, log_densities = as_outputs(
        out, [((n, k), rows.dtype), ((n,), np.float64)], (rows.values, *model)
    )
    extension.score_rows(rows, model, None, log_densities, table, n_threads)
    return table, log_densities


def likeliest_components(rows: Rows, model: Mixture, n_threads: int) -> Indices:
    labels = np.empty(rows.shape[0], np.int64)
    extension.score_rows(rows, model, labels, None, None, n_threads)
    return labels


def log_densities_at(rows: Rows, model: Mixture, n_threads: int) -> Doubles:
    densities = np.empty(rows.shape[0])
    extension.score_rows(rows, model, None, densities, None, n_threads)
    return densities


def mixture_step(
    X: Table,
    mixture: Mixture | tuple[ArrayLike, ...],
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> MixtureStep:
    """Run the E step on a block of rows. The statistics add up across blocks, for `mixture_update`.

    Examples
    --------
    >>> step = mixture_step([[1.0], [5.0]], ([1], [[2]], [1], "spherical"))
    >>> step.weights, step.sums, step.squares
    (array([2.]), array([[2.]]), array([[10.]]))
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "a mixture", n_threads, compact=True)
    weights = as_weights(sample_weight, rows.shape[0], allow_all_zero=True)
    return gather_moments(rows, weights, as_mixture(mixture, rows.shape[1]), None, n_threads)


def mixture_update(
    mixture: Mixture | tuple[ArrayLike, ...],
    step: MixtureStep | tuple[ArrayLike, ...],
    *,
    reg_covar: float = 1e-6,
    n_jobs: int | None = None,
) -> Mixture:
    """Run the M step: return the next mixture, from the summed statistics of this one.

    Examples
    --------
    >>> start = [1], [[2]], [1], "spherical"
    >>> steps = [mixture_step(block, start) for block in ([[1.0]], [[5.0]])]
    >>> fitted = mixture_update(start, tuple(map(sum, zip(*steps))), reg_covar=0)
    >>> fitted.means, fitted.covariances
    (array([[3.]]), array([4.]))
    """
    given = as_mixture(mixture, None)
    _check_non_negative(reg_covar=reg_covar)
    template = _empty_step(given)
    weights, sums, squares = (
        as_parameter(step[at], name, np.shape(template[at]))
        for at, name in enumerate(MixtureStep._fields[:3])
    )
    if weights.min() < 0 or not weights.any():
        raise ValueError("The step's weights must be at least 0, and not all 0; add up more rows")
    return maximized(
        given, MixtureStep(weights, sums, squares, 0.0), reg_covar, thread_count(n_jobs)
    )


def gaussian_mixture(
    X: Table,
    mixture: Mixture | tuple[ArrayLike, ...],
    *,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
    reg_covar: float = 1e-6,
    lower_bound: float = -math.inf,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> MixtureResult:
    """Run EM from the given mixture, until the mean log-likelihood changes by less than `tol`.

    The first iteration is compared with `lower_bound`, which lets an earlier fit go on.

    Examples
    --------
    >>> start = [0.5, 0.5], [[0], [9]], [1, 1], "spherical"
    >>> gaussian_mixture([[0], [2], [20], [22]], start).mixture.means.round(6)
    array([[ 1.],
           [21.]])
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "a mixture", n_threads, compact=True)
    weights = as_weights(sample_weight, rows.shape[0])
    start, max_iter = as_mixture(mixture, rows.shape[1]), as_count(max_iter, "max_iter")
    _check_non_negative(tol=tol, reg_covar=reg_covar)
    check_mixture_size(start.covariance_type, start.means.shape, n_threads)
    model = empty_mixture(start.covariance_type, start.means)
    model.weights[:], model.precisions_cholesky[:] = start.weights, start.precisions_cholesky
    bounds, converged = np.empty(0), False
    while len(bounds) < max_iter and not converged:
        history = np.empty(min(max_iter - len(bounds), _ITERATIONS_PER_CALL))
        n_iter, converged, collapsed = extension.expectation_maximization(
            rows, weights, model, tol, reg_covar, lower_bound, history, n_threads, progress
        )
        refuse_collapse(collapsed)
        bounds, lower_bound = np.append(bounds, history[:n_iter]), history[n_iter - 1]
    return MixtureResult(model, bounds, converged)


def covariance_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    if covariance_type not in COVARIANCE_TYPES:
        raise ValueError(
            f"covariance_type is {covariance_type!r}; use one of {', '.join(COVARIANCE_TYPES)}"
        )
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def check_mixture_size(covariance_type: str, shape: tuple[int, ...], n_threads: int) -> None:
    k, d = shape
    if covariance_type in ("full", "tied"):
        require_memory(
            8 * k * d * d * (n_threads + 7),
            f"Fitting {k:,} covariance matrices of {d:,} features",
            "use covariance_type='diag', fewer features or fewer threads",
        )


def _as_shaped(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Doubles:
    array = np.require(as_array(value), np.float64, ["C", "A"])
    if array.shape != shape:
        raise ValueError(
            f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}"
        )
    return array


def as_parameter(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Doubles:
    array = _as_shaped(value, name, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"The parameter '{name}' contains NaN or infinity; give finite numbers")
    return array


def as_mixture(
    given: Mixture | tuple[ArrayLike, ...], n_features: int | None, *, scan_once: bool = False
) -> Mixture:
    """Check a mixture's parameters, and return them as a `Mixture`.

    Reading every entry of the factors takes longer than scoring a row. With `scan_once`, an array
    that has passed before has only its shape and two diagonals checked. C is safe with any values.
    """
    parts = Mixture(*given)
    k, kind = max(1, as_array(parts.weights).size), parts.covariance_type
    d = n_features or max(1, as_array(parts.means).size // k)
    weights = as_parameter(parts.weights, "weights", (k,))
    means = as_parameter(parts.means, "means", (k, d))
    is_known = scan_once and id(parts.precisions_cholesky) in _scanned
    factors = (_as_shaped if is_known else as_parameter)(
        parts.precisions_cholesky, "precisions_cholesky", covariance_shape(kind, k, d)
    )
    if weights.min() < 0 or not weights.any():
        raise ValueError(f"The weights of a mixture must be at least 0, and not all 0: {weights}")
    square = kind in ("full", "tied")
    diagonal = factors.diagonal(0, -2, -1) if square else factors
    has_lower = (
        square and (factors.diagonal(-1, -2, -1) if is_known else np.tril(factors, -1)).any()
    )
    if not diagonal.min() > 0 or has_lower:
        raise ValueError(
            "precisions_cholesky must be upper triangular with a positive diagonal; for a "
            "covariance C it is inv(cholesky(C)).T"
        )
    if scan_once and square and not is_known:
        _scanned[id(factors)] = factors
    return Mixture(weights, means, factors, kind)


def empty_mixture(covariance_type: str, means: Floats) -> Mixture:
    """Return arrays for C to fill, with a copy of these means. Leading axes stack mixtures."""
    *stack, k, d = means.shape
    shape = (*stack, *covariance_shape(covariance_type, k, d))
    own = np.array(means, np.float64, order="C")
    return Mixture(np.zeros((*stack, k)), own, np.zeros(shape), covariance_type, np.zeros(shape))


def gather_moments(
    rows: Rows, weights: Doubles | None, model: Mixture, table: Doubles | None, n_threads: int
) -> MixtureStep:
    """Return moments about the model's means, under its responsibilities or those of `table`."""
    check_mixture_size(model.covariance_type, model.means.shape, n_threads)
    step = _empty_step(model)
    total = extension.gather_moments(rows, weights, model, table, step, n_threads)
    return step._replace(log_likelihood=total)


def mixture_from_labels(
    rows: Rows,
    weights: Doubles | None,
    labels: Labels,
    model: Mixture,
    reg_covar: float,
    n_threads: int,
) -> Mixture:
    """Fill and return `model`, whose means must lie near those of the labeled clusters."""
    refuse_collapse(
        extension.mixture_from_labels(rows, weights, labels, reg_covar, model, n_threads)
    )
    return model


def maximized(about: Mixture, step: MixtureStep, reg_covar: float, n_threads: int) -> Mixture:
    """Return the likeliest mixture, given moments about the means of `about`."""
    model = empty_mixture(about.covariance_type, about.means)
    refuse_collapse(extension.maximize(step, reg_covar, model, n_threads))
    return model


def safer_means(model: Mixture, step: MixtureStep, reg_covar: float) -> Doubles | None:
    """Return the new means if they moved so far that the moments must be recomputed, else None."""
    means = np.empty(model.means.shape)
    return means if extension.find_safer_means(step, reg_covar, model, means) else None


def has_converged(earlier: float, bound: float, tol: float) -> bool:
    return extension.has_converged(earlier, bound, tol)


def refuse_collapse(collapsed: bool) -> None:
    if collapsed:
        raise ValueError(
            "Fitting the mixture model failed because some components have ill-defined empirical "
            "covariance: their rows are too few, equal, or lie in a plane. Raise reg_covar, ask "
            "for fewer components, or rescale the data"
        )


def _empty_step(model: Mixture) -> MixtureStep:
    k, d = model.means.shape
    shape = (k, d, d) if model.covariance_type in ("full", "tied") else (k, d)
    return MixtureStep(np.empty(k), np.empty((k, d)), np.empty(shape), 0.0)


def _check_non_negative(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be finite and at least 0, not {value!r}")
