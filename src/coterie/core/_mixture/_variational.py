"""Variational inference for a Gaussian mixture (Bishop 2006, section 10.2; Blei and Jordan 2006).

Its E step is that of EM, with other constants in place of the weights. Only the update differs.
"""

import math
from typing import Any

import numpy as np

from coterie._common import (
    Doubles,
    Mixture,
    MixtureResult,
    MixtureStep,
    Posterior,
    Priors,
    Progress,
)
from coterie.core._data import Rows, serial_blas
from coterie.core._mixture._em import gather_moments, has_converged, refuse_collapse

# This is added to each count, so that an empty component keeps a little of the ridge even if the
# prior's covariance is 0.
_LEAST_COUNT = 2e-15


def _is_square(kind: str) -> bool:
    return kind in ("full", "tied")


def _each(values: Doubles, like: Doubles) -> Doubles:
    """Reshape one value per component so that it broadcasts against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _squared(vectors: Doubles, kind: str) -> Doubles:
    return vectors[:, :, None] * vectors[:, None] if _is_square(kind) else vectors**2


def concentrations(priors: Priors, counts: Doubles) -> Any:
    """Return the posterior concentrations: for a process, each stick's two beta parameters."""
    if not priors.is_process:
        return priors.concentration + counts
    return 1 + counts, priors.concentration + np.append(counts[:0:-1].cumsum()[::-1], 0)


def degrees_of_freedom(priors: Priors, counts: Doubles, kind: str) -> Any:
    return priors.degrees_of_freedom + (counts.mean() if kind == "tied" else counts)


def _half_degrees(priors: Priors, counts: Doubles, kind: str) -> Doubles:
    """Return the arguments of the multivariate gamma function, for each component."""
    degrees = np.broadcast_to(degrees_of_freedom(priors, counts, kind), len(counts))
    return (degrees[:, None] - np.arange(len(priors.mean))) / 2


def _weights(priors: Priors, counts: Doubles) -> tuple[Doubles, Doubles]:
    """Return the expected weights, and their expected logarithms."""
    from scipy.special import digamma

    found = concentrations(priors, counts)
    if not priors.is_process:
        return found / found.sum(), digamma(found) - digamma(found.sum())
    taken, left = found
    whole = taken + left
    weights = taken / whole * np.append(1, (left / whole)[:-1].cumprod())
    logs = (
        digamma(taken)
        - digamma(whole)
        + np.append(0, (digamma(left) - digamma(whole))[:-1].cumsum())
    )
    return weights / weights.sum(), logs


def component_constants(priors: Priors, counts: Doubles, kind: str) -> Doubles:
    """Return what the E step adds to each Gaussian's log-density: Bishop's equation 10.46."""
    from scipy.special import digamma

    d, degrees = len(priors.mean), degrees_of_freedom(priors, counts, kind)
    spread = d * np.log(2 / degrees) + digamma(_half_degrees(priors, counts, kind)).sum(axis=1)
    return _weights(priors, counts)[1] + (spread - d / (priors.mean_precision + counts)) / 2


def _factors(covariances: Doubles, kind: str) -> Doubles:
    if not _is_square(kind):
        refuse_collapse(not (covariances > 0).all())
        return covariances**-0.5
    try:
        return np.triu(np.linalg.inv(np.linalg.cholesky(covariances, upper=True)))
    except np.linalg.LinAlgError:
        refuse_collapse(True)
        raise


def _posterior(
    priors: Priors, kind: str, counts: Doubles, centers: Doubles, scatters: Doubles
) -> Posterior:
    """Return the posterior from each component's weight, mean and scatter (matrix or diagonal)."""
    precisions = priors.mean_precision + counts
    offsets = centers - priors.mean
    spreads = scatters + _each(priors.mean_precision * counts / precisions, scatters) * _squared(
        offsets, kind
    )
    spreads = (
        spreads.mean(axis=0)
        if kind == "tied"
        else spreads.mean(axis=1)
        if kind == "spherical"
        else spreads
    )
    degrees = degrees_of_freedom(priors, counts, kind)
    covariances = (priors.covariance + spreads) / (
        degrees if kind == "tied" else _each(degrees, spreads)
    )
    weights, log_weights = _weights(priors, counts)[0], component_constants(priors, counts, kind)
    means = centers - offsets * (priors.mean_precision / precisions)[:, None]
    return Posterior(
        weights, means, _factors(covariances, kind), kind, covariances, counts, log_weights
    )


def first_posterior(priors: Priors, start: Mixture, total: float, extra_ridge: float) -> Posterior:
    """Return the first posterior, from the maximum-likelihood mixture of rows that weigh `total`.

    `extra_ridge` is subtracted from that mixture's covariances.
    """
    assert start.covariances is not None
    kind, (k, d), counts = (
        start.covariance_type,
        start.means.shape,
        start.weights * total + _LEAST_COUNT,
    )
    spreads = start.covariances[:, None] if kind == "spherical" else start.covariances
    unit = np.eye(d) if _is_square(kind) else np.ones(d)
    spreads = np.broadcast_to(spreads - extra_ridge * unit, (k, *unit.shape))
    with serial_blas():
        return _posterior(priors, kind, counts, start.means, _each(counts, spreads) * spreads)


def _updated(priors: Priors, model: Posterior, step: MixtureStep, reg_covar: float) -> Posterior:
    kind, d = model.covariance_type, model.means.shape[1]
    counts = _each(step.weights + _LEAST_COUNT, step.squares)
    shifts = step.sums / np.maximum(step.weights, 1e-300)[:, None]
    ridge = reg_covar * (np.eye(d) if _is_square(kind) else 1)
    scatters = (
        step.squares + counts * ridge - _each(step.weights, step.squares) * _squared(shifts, kind)
    )
    return _posterior(priors, kind, step.weights, model.means + shifts, scatters)


def _log_determinants(model: Posterior) -> Doubles:
    """Return the log-determinant of each component's Cholesky factor."""
    factors, (k, d) = model.precisions_cholesky, model.means.shape
    diagonals = (
        factors.diagonal(0, -2, -1) if _is_square(model.covariance_type) else factors.reshape(k, -1)
    )
    return np.log(np.broadcast_to(diagonals, (k, d))).sum(axis=1)


def _entropy(model: Posterior, step: MixtureStep) -> float:
    """Return the responsibilities' entropy: the log-likelihood minus the expected joint one."""
    factors, (k, d) = model.precisions_cholesky, model.means.shape
    if _is_square(model.covariance_type):
        distances = (step.squares @ factors * factors).sum()
    else:
        distances = (step.squares * factors.reshape(k, -1) ** 2).sum()
    constants = model.log_weights + _log_determinants(model) - d / 2 * math.log(2 * math.pi)
    return float(step.log_likelihood - (step.weights * constants).sum() + distances / 2)


def _log_normalizers(priors: Priors, model: Posterior) -> float:
    """Return the rest of the lower bound, without the terms that no iteration changes."""
    from scipy.special import betaln, gammaln

    counts, kind, d = model.counts, model.covariance_type, len(priors.mean)
    degrees, found = degrees_of_freedom(priors, counts, kind), concentrations(priors, counts)
    wishart = (degrees * (_log_determinants(model) + d / 2 * np.log(2 / degrees))).sum()
    wishart += gammaln(_half_degrees(priors, counts, kind)).sum()
    weights = (
        betaln(*found).sum() if priors.is_process else gammaln(found).sum() - gammaln(found.sum())
    )
    return float(wishart + weights - d / 2 * np.log(priors.mean_precision + counts).sum())


def variational_mixture(
    rows: Rows,
    priors: Priors,
    model: Posterior,
    max_iter: int,
    tol: float,
    reg_covar: float,
    bound: float,
    n_threads: int,
    progress: Progress,
) -> MixtureResult:
    """Iterate until the lower bound, which is `bound` at first, changes by less than `tol`."""
    bounds, converged = [bound], False
    with serial_blas():
        while len(bounds) <= max_iter and not converged:
            step = gather_moments(rows, None, model, None, n_threads)  # type: ignore[arg-type]
            entropy, model = _entropy(model, step), _updated(priors, model, step, reg_covar)
            bounds.append(entropy + _log_normalizers(priors, model))
            converged = has_converged(bounds[-2], bounds[-1], tol)
            if progress:
                progress((len(bounds) - 1) / max_iter)
    return MixtureResult(model, np.array(bounds[1:]), converged)
