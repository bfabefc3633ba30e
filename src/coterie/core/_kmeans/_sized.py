"""k-means whose clusters have a minimum and a maximum size (Bradley et al. 2000)."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, KMeansResult, Labels, Progress, Table
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_rows,
    as_sparse,
    as_weights,
    center_rows,
    require_memory,
    thread_count,
)
from coterie.core._kmeans._alternate import alternate
from coterie.core._kmeans._lloyd import as_centers, check_start, directions, kmeans_rows
from coterie.core._kmeans._means import cluster_means
from coterie.core._metric import Metric, pair_up

_SQUARED = Metric("sqeuclidean", "sqeuclidean")
# The assignment keeps the cheapest moves between each two clusters.
_BYTES_PER_PAIR = 80


def check_sizes(n: int, k: int, min_size: int | None, max_size: int | None) -> tuple[int, int]:
    """Return the size limits. Raise if n rows in k clusters cannot satisfy them."""
    least = 0 if min_size is None else as_count(min_size, "min_size", 0)
    most = n if max_size is None else as_count(max_size, "max_size")
    if max_size is not None and least > most:
        raise ValueError(f"min_size={least} is above max_size={most}; swap or change them")
    if least * k > n:
        raise ValueError(
            f"{k} clusters of min_size={least} need {least * k:,} rows, and there are only "
            f"n_samples={n}; lower min_size to {n // k}, or ask for fewer clusters"
        )
    if most * k < n:
        raise ValueError(
            f"{k} clusters of max_size={most} hold {most * k:,} rows, and there are {n:,}; raise "
            f"max_size to {-(-n // k)}, or ask for more clusters"
        )
    require_memory(_BYTES_PER_PAIR * k * k, f"Limiting the sizes of {k:,} clusters", "use fewer")
    return least, min(most, n)


def sized_kmeans(
    X: Table,
    centers: Table,
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Run `kmeans`, with each assignment the cheapest that keeps the sizes (in rows) in bounds.

    Examples
    --------
    >>> sized_kmeans([[0], [1], [2], [9]], [[0], [9]], min_size=2).labels
    array([0, 0, 1, 1], dtype=int32)
    """
    n_threads = thread_count(n_jobs)
    given = kmeans_rows(X, metric, n_threads)
    start = as_centers(centers, given, n_threads)
    check_start(start, given, max_iter, tol)
    n, k, is_cosine = given.shape[0], start.shape[0], given.row_scale is not None
    limits, weights = check_sizes(n, k, min_size, max_size), as_weights(sample_weight, n)
    rows, prices = _unit_copy(given, n_threads) if is_cosine else given.wide(), np.zeros(k)
    if is_cosine:
        start = center_rows(directions(start.values.astype(np.float64)))

    def assign(current: Doubles, _: bool) -> tuple[Labels, Doubles]:
        points = center_rows(current)
        pairs = pair_up(_SQUARED, as_sparse(points) if rows.is_sparse else points, rows)
        labels, costs = np.empty(n, np.int32), np.empty(n)
        extension.assign_within_sizes(pairs, weights, *limits, prices, labels, costs, n_threads)
        return labels, costs if given.row_scale is None else np.where(given.row_scale, costs / 2, 1)

    def update(labels: Labels, current: Doubles) -> Doubles:
        means = cluster_means(rows, weights, labels, current, n_threads)
        return (
            directions(np.where(means.any(axis=1, keepdims=True), means, current))
            if is_cosine
            else means
        )

    fit = alternate(rows, start, weights, assign, update, max_iter, tol, n_threads, progress)
    return fit._replace(centers=fit.centers.astype(given.dtype, copy=False))


def _unit_copy(rows: Rows, n_threads: int) -> Rows:
    assert rows.row_scale is not None
    matrix, scales = rows.wide().matrix(), rows.row_scale[:, None]
    return as_rows(matrix.multiply(scales) if rows.is_sparse else matrix * scales, "X", n_threads)
