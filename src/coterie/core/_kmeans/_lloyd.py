"""Nearest centers, Lloyd's algorithm and its seeding."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    Buffers,
    Doubles,
    Indices,
    KMeansResult,
    Labels,
    LloydStep,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie._native import extension
from coterie.core._data import (
    OutputType,
    Rows,
    as_count,
    as_outputs,
    as_rows,
    as_unit_rows,
    as_weights,
    check_range,
    check_tol,
    require_memory,
    thread_count,
)
from coterie.core._metric import check_same_width

# The number of doubles that a fit keeps per center coordinate: copies, sums and their errors.
_WORDS_PER_COORDINATE = 6
# A search of up to this many pairs of coordinates runs on one thread with only C's own checks. If C
# refuses the input, the usual route says why.
_SMALL_SEARCH = 1 << 16
_PLAIN_N_JOBS = (None, -1, 1)


def nearest_center(
    X: Table,
    centers: Table,
    *,
    metric: str = "euclidean",
    out: Buffers = None,
    n_jobs: int | None = None,
) -> tuple[Labels, Doubles]:
    """Return each row's nearest center and the squared distance. Ties go to the lower index.

    With `metric="cosine"` the second result is the cosine distance. `out` is a pair of int32 and
    float64 arrays to hold the results.

    Examples
    --------
    >>> nearest_center([[0, 1], [9, 9]], [[0, 0], [9, 7]])
    (array([0, 1], dtype=int32), array([1., 4.]))
    """
    if metric == "euclidean" and n_jobs in _PLAIN_N_JOBS and _are_small(X, centers):
        labels, costs = _labels_and_costs(out, len(X), (X, centers))
        if extension.try_nearest_center(X, centers.astype(np.float64, copy=False), labels, costs):
            return labels, costs
    n_threads = thread_count(n_jobs)
    rows = kmeans_rows(X, metric, n_threads)
    given = as_centers(centers, rows, n_threads)
    labels, costs = _labels_and_costs(out, rows.shape[0], (rows.values, given.values))
    assign(rows, given, n_threads, costs, labels)
    return labels, costs_in_metric(costs, rows)


def _are_small(X: Table, centers: Table) -> bool:
    """Return whether these are plain float arrays on which the search takes microseconds."""
    return (
        type(X) is type(centers) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind == centers.dtype.kind == "f"
        and X.itemsize > 2
        and 0 < len(X) * centers.size <= _SMALL_SEARCH
    )


def _labels_and_costs(out: Buffers, n: int, inputs: tuple[Table, ...]) -> list[NDArray[Any]]:
    return as_outputs(out, [((n,), np.int32), ((n,), np.float64)], inputs)


def lloyd_step(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    out: Buffers = None,
    n_jobs: int | None = None,
) -> LloydStep:
    """Assign a block of rows to `centers`, and return sums that add up across blocks.

    The next centers are `sums / weights[:, None]`. With `metric="cosine"` the sums are of unit
    rows, and the next centers are their directions. `out` holds the labels, sums and weights.

    Examples
    --------
    >>> step = lloyd_step([[0.0], [2.0], [10.0]], [[0.0], [9.0]])
    >>> step.sums / step.weights[:, None]
    array([[ 1.],
           [10.]])
    """
    n_threads = thread_count(n_jobs)
    rows = kmeans_rows(X, metric, n_threads)
    start = as_centers(centers, rows, n_threads)
    weights = as_weights(sample_weight, rows.shape[0], allow_all_zero=True)
    labels, sums, totals = as_outputs(
        out,
        [(rows.shape[:1], np.int32), (start.shape, np.float64), (start.shape[:1], np.float64)],
        (rows.values, start.values, weights),
    )
    inertia = sum_clusters(rows, start, weights, labels, (sums, totals, None, None), n_threads)
    return LloydStep(labels, sums, totals, inertia)


def sum_clusters(
    rows: Rows,
    centers: Rows,
    weights: Doubles | None,
    labels: Labels,
    totals: tuple[Doubles | None, ...],
    n_threads: int,
) -> float:
    """Fill `labels` and `totals`, whose fields are those of `ClusterTotals`. Return the inertia."""
    pulling, magnitude = pulling_weights(rows, weights), _magnitude(rows, centers)
    inertia = extension.lloyd_step(
        rows, pulling, _doubles(centers), magnitude, labels, totals, n_threads
    )
    label_zero_rows(rows, labels)
    return inertia_in_metric(inertia, rows, weights)


def kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Run Lloyd's algorithm from the given centers.

    It stops when the centers' squared shifts add up to at most `tol` times the features' mean
    variance. The centers come back in the type of `X`, and the labels and inertia belong to them.
    `out` is a pair of arrays, of that type and of int32, to hold the centers and the labels.

    Examples
    --------
    >>> fit = kmeans([[0.0], [2.0], [10.0]], [[0.0], [1.0]])
    >>> fit.centers.ravel(), fit.labels, fit.inertia
    (array([ 1., 10.]), array([0, 0, 1], dtype=int32), 2.0)
    """
    n_threads = thread_count(n_jobs)
    rows = kmeans_rows(X, metric, n_threads)
    start = as_centers(centers, rows, n_threads)
    check_start(start, rows, max_iter, tol)
    weights = as_weights(sample_weight, rows.shape[0])
    if out is None:
        return run_lloyd(rows, start, weights, max_iter, tol, n_threads, progress)
    layouts: list[OutputType] = [(start.shape, rows.dtype), (rows.shape[:1], np.int32)]
    means, labels = as_outputs(out, layouts, (rows.values, start.values, weights))
    fit = run_lloyd(rows, start, weights, max_iter, tol, n_threads, progress, labels=labels)
    means[...] = fit.centers
    return fit._replace(centers=means)


def kmeans_seeds(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    n_local_trials: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Indices:
    """Return the rows that greedy k-means++ picks as first centers.

    Each is the best of `n_local_trials` draws, by default 2 + log(n_clusters). With
    `metric="manhattan"`, as for `KMedians`, rows are drawn by that distance and not by a square.

    Examples
    --------
    >>> kmeans_seeds([[0], [1], [50], [51]], 2, random_state=0)
    array([2, 1])
    """
    n_threads = thread_count(n_jobs)
    manhattan = metric == "manhattan"
    rows = kmeans_rows(X, "euclidean" if manhattan else metric, n_threads)
    check_cluster_count(n_clusters, rows)
    check_range(rows.magnitude)
    weights = pulling_weights(rows, as_weights(sample_weight, rows.shape[0]))
    n_trials, uniforms = seeding_draws(n_clusters, random_state, n_local_trials)
    chosen = np.empty(n_clusters, np.int32)
    extension.kmeans_plusplus(
        rows, weights, manhattan, n_trials, uniforms, chosen, n_threads, progress
    )
    return chosen.astype(np.int64)


def seeding_draws(
    n_clusters: int, random_state: Seed, n_trials: int | None = None, n_starts: int = 1
) -> tuple[int, Doubles]:
    """Return the trials for each seed of greedy k-means++, and the uniform numbers that it reads.

    They are drawn in scikit-learn's order, so that one seed starts both libraries from the same
    rows. Fewer clusters read a prefix of them, which is what they would have drawn alone.
    """
    if n_trials is None:
        n_trials = 2 + int(math.log(n_clusters))  # This is `default_trials` in csrc/batch/batch.h.
    n_trials = as_count(n_trials, "n_local_trials")
    count = n_starts * (1 + (int(n_clusters) - 1) * n_trials)
    require_memory(8 * count, f"Seeding {n_starts:,} starts", "lower n_init or n_local_trials")
    return n_trials, as_generator(random_state).random(count)


def kmeans_rows(X: Table, metric: str, n_threads: int) -> Rows:
    """Check the rows. Under the cosine metric, they are read as unit vectors from then on."""
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f"k-means has the metrics 'euclidean' and 'cosine', not {metric!r}")
    rows = as_rows(X, "X", n_threads, compact=True)
    return as_unit_rows(rows, n_threads) if metric == "cosine" else rows


def check_cluster_count(n_clusters: int, rows: Rows) -> None:
    n, d = rows.shape
    if n < as_count(n_clusters, "n_clusters"):
        raise ValueError(
            f"n_samples={n} should be >= n_clusters={n_clusters}. Ask for fewer clusters"
        )
    require_memory(
        8 * _WORDS_PER_COORDINATE * int(n_clusters) * d,
        f"Fitting {n_clusters:,} dense centers of {d:,} features",
        "use fewer clusters or fewer features",
    )


def check_start(start: Rows, rows: Rows, max_iter: int, tol: float) -> None:
    check_cluster_count(start.shape[0], rows)
    if rows.row_scale is None:
        check_range(rows.magnitude, start.magnitude)
    as_count(max_iter, "max_iter")
    check_tol(tol)
    if start.magnitude > float(np.finfo(rows.dtype).max):
        raise ValueError("The centers overflow the float32 of X; start them within the data")


def pulling_weights(rows: Rows, weights: Doubles | None) -> Doubles | None:
    """Return the weights, with 0 for zero rows under the cosine metric: they have no direction."""
    if rows.row_scale is None or rows.row_scale.all():
        return weights
    return np.where(rows.row_scale == 0, 0.0, 1.0 if weights is None else weights)


def points_of(rows: Rows, indices: ArrayLike) -> Doubles:
    """Return some rows as k-means reads them: under the cosine metric, as unit vectors."""
    points = rows.take(indices).astype(np.float64)
    return points if rows.row_scale is None else points * rows.row_scale[np.asarray(indices), None]


def directions(centers: Doubles) -> Doubles:
    return centers / np.sqrt(np.square(centers).sum(axis=1, keepdims=True))


def assign(
    rows: Rows,
    centers: Rows,
    n_threads: int,
    squared: Doubles | None = None,
    labels: Labels | None = None,
) -> Labels:
    if labels is None:
        labels = np.empty(rows.shape[0], np.int32)
    extension.nearest_center(
        rows, _doubles(centers), _magnitude(rows, centers), labels, squared, n_threads
    )
    label_zero_rows(rows, labels)
    return labels


def run_lloyd(
    rows: Rows,
    start: Rows,
    weights: Doubles | None,
    max_iter: int,
    tol: float,
    n_threads: int,
    progress: Progress = None,
    labels: Labels | None = None,
) -> KMeansResult:
    centers = start.values.astype(np.float64)
    if labels is None:
        labels = np.empty(rows.shape[0], np.int32)
    inertia, n_iter, n_occupied = extension.lloyd(
        rows,
        pulling_weights(rows, weights),
        centers,
        _magnitude(rows, start),
        as_count(max_iter, "max_iter"),
        tol,
        labels,
        n_threads,
        progress,
    )
    label_zero_rows(rows, labels)
    return KMeansResult(
        centers.astype(rows.dtype, copy=False),
        labels,
        inertia_in_metric(inertia, rows, weights),
        n_iter,
        n_occupied,
    )


def as_centers(centers: Table, rows: Rows, n_threads: int) -> Rows:
    checked = as_rows(
        centers.toarray() if hasattr(centers, "toarray") else centers, "centers", n_threads
    )
    check_same_width(rows, checked, "centers")
    if rows.row_scale is not None:
        scales = as_unit_rows(checked, n_threads).row_scale
        if scales is not None and not scales.all():
            raise ValueError(
                f"Center {scales.argmin()} is zero, so it has no cosine with any row; give it a "
                "direction"
            )
    return checked


def _doubles(centers: Rows) -> Doubles:
    return centers.values.astype(np.float64, copy=False)


def _magnitude(rows: Rows, centers: Rows) -> float:
    return 1.0 if rows.row_scale is not None else check_range(rows.magnitude, centers.magnitude)


def label_zero_rows(rows: Rows, labels: Labels) -> None:
    """Give zero rows the label 0, because they tie at cosine distance 1 from every center."""
    if rows.row_scale is not None:
        labels[rows.row_scale == 0] = 0


def costs_in_metric(squared: Doubles, rows: Rows) -> Doubles:
    """Convert each row's squared distance to the metric, in place."""
    if rows.row_scale is not None:
        squared /= 2
        squared[rows.row_scale == 0] = 1
    return squared


def inertia_in_metric(inertia: float, rows: Rows, weights: Doubles | None) -> float:
    """Convert the inertia to the metric.

    For unit vectors, cosine distance is half the squared one.
    """
    if rows.row_scale is None:
        return inertia
    is_zero_row = rows.row_scale == 0
    return inertia / 2 + float(is_zero_row.sum() if weights is None else weights[is_zero_row].sum())
