"""Breathing k-means (Fritzke 2020): add centers where the error is, remove the least useful."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, KMeansResult, Progress, Seed, Table, as_generator
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_rows,
    as_unit_rows,
    as_weights,
    center_rows,
    require_memory,
    thread_count,
)
from coterie.core._kmeans._lloyd import (
    as_centers,
    assign,
    check_start,
    kmeans,
    kmeans_rows,
    pulling_weights,
    run_lloyd,
)
from coterie.core._kmeans._means import two_nearest

# The number of centers added and removed in the first cycle (a breath). Each failed cycle lowers it
# by one.
_DEPTH = 5
# A breath has failed unless it lowers the inertia by this share.
_LEAST_GAIN = 1e-4
# How far a new center starts from its parent, in units of a typical row's distance to its center.
_JITTER = 0.01


def refined_kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Run `kmeans`, then breathing moves for as long as they lower the inertia.

    `max_iter` and `tol` hold for each run of Lloyd's algorithm, and `n_iter` counts them all. With
    one feature the result is the optimum, by dynamic programming, whatever the start.

    Examples
    --------
    >>> X, start = [[0], [1], [10], [11], [20], [21]], [[0], [1], [15]]
    >>> kmeans(X, start).inertia, refined_kmeans(X, start, random_state=0).inertia
    (101.0, 1.5)
    """
    n_threads, rng = thread_count(n_jobs), as_generator(random_state)
    rows = kmeans_rows(X, metric, n_threads)
    weights = as_weights(sample_weight, rows.shape[0])
    if rows.shape[1] == 1 and rows.row_scale is None:
        start = as_centers(centers, rows, n_threads)
        check_start(start, rows, max_iter, tol)
        optimum = _optimal_centers(rows, weights, start.shape[0], n_threads)
        return run_lloyd(rows, center_rows(optimum), weights, max_iter, tol, n_threads)
    best = fit = kmeans(
        rows,
        centers,
        sample_weight=weights,
        metric=metric,
        max_iter=max_iter,
        tol=tol,
        n_jobs=n_jobs,
    )
    pull, (n, d), k = pulling_weights(rows, weights), rows.shape, len(fit.centers)
    n_iter, depth = fit.n_iter, min(_DEPTH, k, n - k) if k > 1 else 0

    def descend(start: Doubles) -> KMeansResult:
        nonlocal n_iter
        run = run_lloyd(rows, center_rows(start), weights, max_iter, tol, n_threads)
        n_iter += run.n_iter
        return run

    def by_cluster(labels: np.ndarray, costs: Doubles, count: int) -> Doubles:
        return np.asarray(np.bincount(labels, costs if pull is None else costs * pull, count))

    while depth > 0 and best.inertia > 0:
        squared = np.empty(n)
        labels = assign(rows, as_centers(fit.centers, rows, n_threads), n_threads, squared)
        errors = by_cluster(labels, squared, k)
        parents = np.argsort(-errors, kind="stable")[:depth]
        reach = _JITTER * math.sqrt(errors.sum() / (n if pull is None else pull.sum()))
        children = fit.centers[parents] + reach * (rng.random((depth, d)) - 0.5)
        grown = descend(np.vstack([fit.centers, children])).centers.astype(np.float64)

        compared = center_rows(grown)
        if rows.row_scale is not None:
            compared = as_unit_rows(compared, n_threads)
        labels, first, second = two_nearest("sqeuclidean", rows, compared, n_threads)
        victims = _least_useful(compared, by_cluster(labels, second - first, k + depth), depth)
        fit = descend(np.delete(grown, victims, axis=0))

        if not fit.inertia < best.inertia * (1 - _LEAST_GAIN):
            depth -= 1
        if fit.inertia < best.inertia:
            best = fit
        if progress:
            progress(1 - depth / _DEPTH)
    return best._replace(n_iter=n_iter)


def check_optimum_fits(n_cells: int) -> None:
    """Raise unless the dynamic program fits in memory. It has a cell per row and cluster count."""
    require_memory(
        4 * n_cells, "The optimum in one feature", "lower n_clusters, or leave out refine"
    )


def _optimal_centers(rows: Rows, weights: Doubles | None, k: int, n_threads: int) -> Doubles:
    check_optimum_fits(k * rows.shape[0])
    dense = as_rows(rows.matrix().toarray(), "X", n_threads) if rows.is_sparse else rows.wide()
    centers = np.empty((k, 1))
    extension.optimal_centers(dense, weights, centers, n_threads)
    return centers


def _least_useful(centers: Rows, utilities: Doubles, count: int) -> list[int]:
    """Return the `count` least useful centers.

    Each of two close centers is dispensable only while the other stays, so one is spared.
    """
    victims, spared = list[int](), set[int]()
    for center in np.argsort(utilities, kind="stable"):
        if center in spared:
            continue
        victims.append(int(center))
        if len(victims) == count:
            break
        gaps = ((centers.values - centers.values[center]) ** 2).sum(axis=1)
        gaps[center] = np.inf
        spared.add(int(gaps.argmin()))
    return victims
