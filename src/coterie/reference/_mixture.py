"""EM for Gaussian mixtures, with the whole table of responsibilities."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Floats,
    Mixture,
    MixtureResult,
    MixtureStep,
    Progress,
    Table,
)
from coterie.reference._distances import dense, result_type, written
from coterie.reference._kmeans import _weights


def _parts(mixture: Any) -> Mixture:
    given = Mixture(*mixture)
    return Mixture(dense(given[0]), dense(given[1]), dense(given[2]), given.covariance_type)


def responsibilities(
    X: Table,
    mixture: Mixture | tuple[ArrayLike, ...],
    *,
    out: Buffers = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Doubles]:
    """Return the probability of each component for each row, and each row's log-density."""
    weights, means, factors, kind, _ = _parts(mixture)
    k, d = means.shape
    U = (
        factors * np.ones((k, 1, 1))
        if kind in ("full", "tied")
        else factors.reshape(k, -1, 1) * np.eye(d)
    )
    whitened = (dense(X) - means[:, None]) @ U
    constants = np.log(weights) + np.log(U.diagonal(0, 1, 2)).sum(1) - d / 2 * np.log(2 * np.pi)
    scores = constants - (whitened**2).sum(axis=2).T / 2
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    log_densities = scores.max(axis=1) + np.log(shares.sum(axis=1))
    table = shares / shares.sum(axis=1, keepdims=True)
    return written(out, table.astype(result_type(X)), log_densities)


def _moments(X: Doubles, table: Floats, anchors: Doubles, kind: str) -> tuple[Doubles, ...]:
    gaps = X - anchors[:, None]
    weighted = gaps * table.T[:, :, None]
    squares = weighted.transpose(0, 2, 1) @ gaps
    kept = squares if kind in ("full", "tied") else squares.diagonal(0, 1, 2)
    return dense(table.sum(axis=0)), weighted.sum(axis=1), kept


def mixture_step(
    X: Table,
    mixture: Mixture | tuple[ArrayLike, ...],
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> MixtureStep:
    """Return each component's weighted moments about its mean, and the log-likelihood."""
    X, model = dense(X), _parts(mixture)
    (table, log_densities), weights = responsibilities(X, model), _weights(X, sample_weight)
    totals, sums, squares = _moments(
        X, table * weights[:, None], model.means, model.covariance_type
    )
    return MixtureStep(totals, sums, squares, float(log_densities @ weights))


def mixture_update(
    mixture: Mixture | tuple[ArrayLike, ...],
    step: MixtureStep | tuple[ArrayLike, ...],
    *,
    reg_covar: float = 1e-6,
    n_jobs: int | None = None,
) -> Mixture:
    """Return the mixture of highest likelihood for these moments."""
    _, means, _, kind, _ = _parts(mixture)
    totals, sums, squares = (dense(part) for part in step[:3])
    weights, shifts = totals / totals.sum(), sums / totals[:, None]
    if kind in ("diag", "spherical"):
        variances = squares / totals[:, None] - shifts**2 + reg_covar
        variances = variances if kind == "diag" else variances.mean(axis=1)
        return Mixture(weights, means + shifts, variances**-0.5, kind, variances)
    covariances = squares / totals[:, None, None] - shifts[:, :, None] * shifts[:, None]
    if kind == "tied":
        covariances = np.tensordot(weights, covariances, 1)
    covariances += reg_covar * np.eye(means.shape[1])
    factors = np.triu(np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(-1, -2))
    return Mixture(weights, means + shifts, dense(factors), kind, covariances)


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
    """Run EM from the given mixture, with covariances taken about the new means."""
    X, model, bounds, converged = dense(X), _parts(mixture), [lower_bound], False
    weights = _weights(X, sample_weight)
    while len(bounds) <= max_iter and not converged:
        table, log_densities = responsibilities(X, model)
        table = table * weights[:, None]
        means = dense(table.T @ X / table.sum(axis=0)[:, None])
        step = _moments(X, table, means, model.covariance_type)
        model = mixture_update(model._replace(means=means), step, reg_covar=reg_covar)
        bounds.append(float(np.average(log_densities, weights=weights)))
        converged = abs(bounds[-1] - bounds[-2]) < tol
    return MixtureResult(model, np.array(bounds[1:]), converged)
