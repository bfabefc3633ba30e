"""Hopkins' test for clustering tendency."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, expit, logsumexp

from coterie import core
from coterie._common import Doubles, Indices, Seed, Table, native_seed, progress_bar
from coterie.core._data import as_count, dense_rows, require_memory, thread_count
from coterie.core._linalg import centered, principal_axes, product

_AUTO_REPEATS = 99
# In more dimensions, or with another reference or rank, a p-value from the Beta distribution
# rejects far too often.
_MOST_BETA_DIMENSIONS = 2
# It also rejects too often in a box whose short side is less than this many times the rows' mean
# spacing.
_LEAST_BETA_WIDTH = 10

Sampler = Callable[[np.random.Generator, int], Doubles]


class HopkinsResult(NamedTuple):
    """The statistic and its p-value: two numbers, or two arrays with an entry for each rank."""

    statistic: Any
    pvalue: Any


def hopkins(
    X: Table,
    *,
    sample_size: int | None = None,
    reference: str = "uniform",
    rank: int | Sequence[int] = 1,
    n_repeats: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> HopkinsResult:
    """Test whether the rows are more clustered than a reference distribution.

    The statistic is sum(u**d) / (sum(u**d) + sum(w**d)). Each u is the distance from a point drawn
    from the reference to its nearest row, and each w is the distance from a sampled row to its
    nearest other row. The statistic is near 0.5 without structure, near 1 for clusters and near 0
    for a grid. Directions in which the data does not vary do not count in the dimension d.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    sample_size : int, optional
        The number of reference points, and of sampled rows; by default a tenth of the rows.
    reference : {"uniform", "normal"}, default="uniform"
        Uniform in the bounding box, against which even one round blob counts as clustered, or the
        normal distribution with the data's mean and covariance.
    rank : int or list of int, default=1
        Which neighbor to measure the distances to; 1 is the nearest.
    n_repeats : int, optional
        The number of data sets to simulate for the p-value. With 0 it comes from the Beta
        distribution. The default is 0 where that distribution holds (uniform, rank 1, at most 2
        dimensions, a box that is not thin), and otherwise 99.
    random_state, n_jobs, verbose
        As for `KMeans`.

    Returns
    -------
    statistic, pvalue
        `pvalue` is the chance of so high a statistic under the reference. Both are arrays if
        `rank` is a list.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [20]], 100, axis=0)
    >>> result = hopkins(X, random_state=0)
    >>> result.statistic > 0.9, result.pvalue < 0.001
    (True, True)
    """
    if reference not in ("uniform", "normal"):
        raise ValueError(f"reference must be 'uniform' or 'normal', not {reference!r}")
    n_threads = thread_count(n_jobs)
    values = dense_rows(X, "hopkins", n_threads).values
    n, ranks = len(values), np.array([as_count(each, "rank") for each in np.ravel(rank)])
    m = math.ceil(n / 10) if sample_size is None else as_count(sample_size, "sample_size")
    if not len(ranks) or ranks.max() >= n or m > n:
        raise ValueError(
            f"X has {n} rows, so rank must be from 1 to {n - 1} and sample_size at most {n}; "
            f"got {rank} and {m}"
        )
    require_memory(32 * values.size, "The reference data", "test a sample of the rows")
    points, draw = _fit_reference(values, reference, n_threads)
    if n_repeats is None:
        holds = reference == "uniform" and ranks.max() == 1 and _edges_are_negligible(points)
        n_repeats = 0 if holds else _AUTO_REPEATS
    n_repeats = as_count(n_repeats, "n_repeats", 0)
    rng = np.random.default_rng(native_seed(random_state))
    odds, n_higher = _log_odds(points, draw(rng, m), ranks, rng, n_jobs), np.zeros(len(ranks))
    with progress_bar(verbose, "hopkins") as progress:
        for repeat in range(n_repeats):
            # The reference is fitted anew, so that these are treated just as the data was.
            simulated, redraw = _fit_reference(draw(rng, n), reference, n_threads)
            n_higher += _log_odds(simulated, redraw(rng, m), ranks, rng, n_jobs) >= odds
            if progress:
                progress((repeat + 1) / n_repeats)
    pvalue = (
        (n_higher + 1) / (n_repeats + 1)
        if n_repeats
        else betainc(m * ranks, m * ranks, expit(-odds))
    )
    if np.ndim(rank):
        return HopkinsResult(expit(odds), pvalue)
    return HopkinsResult(float(expit(odds[0])), float(pvalue[0]))


def _edges_are_negligible(points: Doubles) -> bool:
    (n, d), sides = points.shape, np.ptp(points, axis=0)
    return d <= _MOST_BETA_DIMENSIONS and n * sides.min() >= _LEAST_BETA_WIDTH**d * sides.max()


def _fit_reference(values: Table, reference: str, n_threads: int) -> tuple[Doubles, Sampler]:
    """Return the rows along the directions in which they vary, and a sampler of similar rows."""
    points = centered(values)
    points = points.compress(np.ptp(points, axis=0) > 0, axis=1)
    if not points.size:
        raise ValueError("All rows of X are equal, so there is no region to draw points from")
    if reference == "uniform":
        low, high = points.min(axis=0), points.max(axis=0)
        return points, lambda rng, count: rng.uniform(low, high, (count, len(low)))
    deviations, axes = principal_axes(points)
    return product(points, axes.T, n_threads), lambda rng, count: rng.normal(
        0, deviations, (count, len(axes))
    )


def _log_odds(
    points: Doubles, probes: Doubles, ranks: Indices, rng: np.random.Generator, n_jobs: int | None
) -> Doubles:
    """Return log(H / (1 - H)) for each rank. The powers themselves would overflow."""
    m, d = probes.shape
    queries = np.vstack([probes, points[rng.choice(len(points), m, replace=False)]])
    distances = core.knn(points, queries, int(ranks.max()) + 1, n_jobs=n_jobs)[1]
    with np.errstate(divide="ignore"):
        powers = d * np.log(distances)
    # A row is its own nearest neighbor.
    return logsumexp(powers[:m, ranks - 1], axis=0) - logsumexp(powers[m:, ranks], axis=0)
