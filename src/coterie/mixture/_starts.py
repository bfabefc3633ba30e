"""The mixture that EM starts from."""

from functools import partial
from typing import Any

import numpy as np

from coterie import core
from coterie._common import Doubles, Mixture, random_rows
from coterie.core._data import Rows, serial_blas
from coterie.core._kmeans import overall_mean
from coterie.core._mixture import (
    as_parameter,
    covariance_shape,
    empty_mixture,
    maximized,
    mixture_from_labels,
    mixture_on_points,
    moments_by_shares,
    random_shares,
)


def drawn_mixture(
    rows: Rows,
    weights: Doubles | None,
    method: str,
    k: int,
    kind: str,
    reg_covar: float,
    rng: Any,
    n_threads: int,
) -> Mixture:
    """Draw an initial mixture.

    Random numbers are used in scikit-learn's order, so that a seed gives the same start in both
    libraries.
    """
    n = rows.shape[0]
    if method == "random":
        about = empty_mixture(kind, overall_mean(rows, weights, n_threads).repeat(k, axis=0))
        step = moments_by_shares(
            rows, weights, about, partial(random_shares, k=k, rng=rng), n_threads
        )
        return maximized(about, step, reg_covar, n_threads)
    if method != "random_from_data":
        seeds = core.kmeans_seeds(
            rows, k, sample_weight=weights, random_state=rng, n_jobs=n_threads
        )
    elif weights is None:
        seeds = rng.choice(n, k, replace=False)
    else:
        seeds = random_rows(n, k, weights, rng)
    if method == "kmeans":
        fit = core.kmeans(rows, rows.take(seeds), sample_weight=weights, n_jobs=n_threads)
        model = empty_mixture(kind, fit.centers)
        return mixture_from_labels(rows, weights, fit.labels, model, reg_covar, n_threads)
    return mixture_on_points(rows.take(seeds), kind, reg_covar)


def checked_weights(given: Any, k: int) -> Doubles:
    weights = as_parameter(given, "weights", (k,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], but got max value "
            f"{weights.max():.5f}, min value {weights.min():.5f}"
        )
    if abs(1 - weights.sum()) > (1e-6 if np.asarray(given).dtype == np.float32 else 1e-8):
        raise ValueError(
            "The parameter 'weights' should be normalized, but got sum(weights) = "
            f"{weights.sum():.5f}; divide them by their sum"
        )
    return weights


def checked_precisions(given: Any, kind: str, k: int, d: int) -> tuple[Doubles, Doubles]:
    """Check precisions.

    Return the upper triangular U with U U' the precision, and the covariance.
    """
    precisions = as_parameter(given, f"{kind} precision", covariance_shape(kind, k, d))
    if kind in ("diag", "spherical"):
        if precisions.min() <= 0:
            raise ValueError(f"'{kind} precision' should be positive: it is an inverse variance")
        return np.sqrt(precisions), 1 / precisions
    fault = ValueError(
        f"'{kind} precision' should be symmetric, positive-definite: it is an inverse covariance"
    )
    if not np.allclose(precisions, precisions.swapaxes(-1, -2)):
        raise fault
    try:
        with serial_blas():
            # Reversing rows and columns turns Cholesky's lower factor into an upper one.
            factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]
            return np.array(factors, np.float64), np.array(np.linalg.inv(precisions), np.float64)
    except np.linalg.LinAlgError:
        raise fault from None
