"""The gap statistic of Tibshirani, Walther and Hastie (2001)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._common import Doubles, Floats, Indices, Seed, Table, progress_bar
from coterie.cluster._clusterers import as_k_values, clustered_rows, copy_for, draw_seed
from coterie.cluster._kmeans import KMeans
from coterie.core._data import as_count, dense_rows, require_memory, thread_count
from coterie.core._linalg import centered, principal_axes, product
from coterie.core._validity import as_partition, centers_and_errors

# The number of values and labels in one batch. Larger batches keep more threads busy, but take more
# memory.
_BATCH_VALUES = 1 << 22


class GapResult(NamedTuple):
    """The chosen count, and arrays with an entry for each of `k_values`."""

    best_k: int
    gap: Doubles
    standard_error: Doubles
    log_dispersion: Doubles
    k_values: Indices


def gap_statistic(
    X: Table,
    k_values: ArrayLike | None = None,
    n_references: int = 100,
    reference: str = "pca",
    rule: str = "tibshirani",
    random_state: Seed = None,
    *,
    clusterer: Any = None,
    n_init: int = 10,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> GapResult:
    """Choose k by how much tighter the clusters are than those of data with no structure.

    The dispersion W is the sum of squared distances from rows to their cluster's mean. The gap is
    the mean of log W over the reference sets, minus log W of the data. Unlike other criteria it can
    answer 1. It is infinite where every row lies on its cluster's mean.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    k_values : list of int, optional
        The counts to try, each below n_samples; by default 1 to 10.
    n_references : int, default=100
    reference : {"pca", "box"}, default="pca"
        Reference sets are uniform in the data's bounding box along its principal axes, or along
        its features.
    rule : {"tibshirani", "max"}, default="tibshirani"
        The smallest k whose gap is within one standard error of the next k's or above it (the
        largest k if there is none), or the k with the greatest gap.
    random_state : int, RandomState, Generator or None
    clusterer : estimator or callable, optional
        In place of k-means: an estimator with `n_clusters` or `n_components`, or a function from k
        to an estimator.
    n_init : int, default=10
        The number of initializations of each k-means fit. It does not apply to a `clusterer`.
    n_jobs, verbose
        As for `KMeans`.

    Returns
    -------
    best_k, gap, standard_error, log_dispersion, k_values
        A named tuple. `k_values` is sorted, and the other arrays follow it.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(90, 2)) + np.tile(9 * np.eye(3, 2), (30, 1))
    >>> gap_statistic(X, range(1, 7), n_references=20, random_state=0).best_k
    3
    """
    if reference not in ("pca", "box"):
        raise ValueError(f"reference must be 'pca' or 'box', not {reference!r}")
    if rule not in ("tibshirani", "max"):
        raise ValueError(f"rule must be 'tibshirani' or 'max', not {rule!r}")
    n_threads, n_references = thread_count(n_jobs), as_count(n_references, "n_references", 2)
    values = dense_rows(X, "gap_statistic", n_threads).values
    ks, seed = as_k_values(k_values, len(values)), draw_seed(random_state)
    require_memory(32 * values.size, "The reference data", "pass a sample of the rows")
    draw = _reference_sampler(values, reference, np.random.default_rng(seed), n_threads)
    n_init, n_sets = as_count(n_init, "n_init"), n_references + 1
    together = _BATCH_VALUES // (values.size + len(values) * len(ks)) if clusterer is None else 0
    clusterer = KMeans(n_init=n_init) if clusterer is None else clusterer
    dispersions = np.empty((n_sets, len(ks)))
    with progress_bar(verbose, "gap_statistic") as progress:
        for first in range(0, n_sets, max(together, 1)):
            end = min(first + max(together, 1), n_sets)
            tables = [draw() if number else values for number in range(first, end)]
            if together:
                dispersions[first:end] = _in_batch(tables, ks, n_init, seed, n_threads)
            else:
                models = (copy_for(clusterer, int(k), seed, n_jobs) for k in ks)
                dispersions[first] = [_dispersion(model, tables[0], n_threads) for model in models]
            if progress:
                progress(end / n_sets)
    return _choose(dispersions, ks, rule)


def _reference_sampler(
    values: Floats, reference: str, rng: np.random.Generator, n_threads: int
) -> Callable[[], Floats]:
    low, high = values.min(axis=0), values.max(axis=0)
    if (low == high).all():
        raise ValueError("All rows of X are equal, so they form one cluster and no gap is defined")
    shape, dtype = values.shape, values.dtype
    if reference == "box":
        return lambda: rng.uniform(low, high, shape).astype(dtype, copy=False)
    moved = centered(values)
    mean, axes = values[0] - moved[0], principal_axes(moved)[1]
    turned = product(moved, axes.T, n_threads)
    least, most = turned.min(axis=0), turned.max(axis=0)

    def draw() -> Floats:
        points = product(rng.uniform(least, most, (shape[0], len(axes))), axes, n_threads)
        return (points + mean).astype(dtype, copy=False)

    return draw


def _in_batch(tables: list[Floats], ks: Indices, n_init: int, seed: int, n_threads: int) -> Doubles:
    problems = [table for table in tables for _ in ks]
    fits = core.kmeans_batch(
        problems, np.tile(ks, len(tables)), n_init=n_init, random_state=seed, n_jobs=n_threads
    )
    return fits.inertia.reshape(len(tables), len(ks))


def _dispersion(model: Any, table: Floats, n_threads: int) -> float:
    labels = np.asarray(model.fit_predict(table))
    if not len(kept := clustered_rows(labels)):
        raise ValueError(
            "The clusterer calls all the rows of X, or of a reference set, noise, so there is no "
            "gap; use another criterion"
        )
    clusters = as_partition(labels[kept], len(kept))
    rows = dense_rows(table if len(kept) == len(table) else table[kept], "gap_statistic", n_threads)
    return float(centers_and_errors(rows, clusters, n_threads)[1].sum())


def _choose(dispersions: Doubles, ks: Indices, rule: str) -> GapResult:
    """Compute the gaps and choose k. The first row of `dispersions` is the data's."""
    if not (usable := (dispersions[1:] > 0).all(axis=0)).all():
        raise ValueError(
            f"The reference sets have no dispersion at k={ks[usable.argmin()]}, because the values "
            "of X differ only in their last digits; subtract their mean, or pass float64"
        )
    with np.errstate(divide="ignore"):
        logs = np.log(dispersions)
    gap = logs[1:].mean(axis=0) - logs[0]
    error = logs[1:].std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(logs[1:]))
    suffices = np.append(gap[:-1] >= (gap - error)[1:], True)
    best = gap.argmax() if rule == "max" else suffices.argmax()
    return GapResult(int(ks[best]), gap, error, logs[0], ks)
