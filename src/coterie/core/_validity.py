"""The distances behind the indices that judge a clustering."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    ClusterDistances,
    Doubles,
    Indices,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    center_rows,
    encode_values,
    require_memory,
    starts_of,
    thread_count,
)
from coterie.core._kmeans import cluster_means
from coterie.core._metric import Pairs, make_pairs, metric_rows

# Between these sizes of float32 values, no distance between them leaves float32's range.
_FLOAT_RANGE = 1e-15, 1e15


class Partition(NamedTuple):
    """The distinct labels in order, each row's rank among them, and how many rows have each."""

    names: NDArray[Any]
    codes: Labels
    sizes: Indices


def as_partition(labels: ArrayLike, n_rows: int | None, name: str = "labels") -> Partition:
    given = np.asarray(labels)
    if given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.ndim != 1 or not len(given):
        raise ValueError(f"{name} has the shape {given.shape}; give one label for each row")
    if n_rows is not None and len(given) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} rows and "
            f"{len(given)} {name}; give one label for each row"
        )
    if isinstance(labels, np.ma.MaskedArray) and (mask := np.ma.getmaskarray(labels)).any():
        raise ValueError(
            f"Input {name} has masked values (first in row {mask.argmax()}); drop those rows"
        )
    if given.dtype.kind == "i" and int(given.max()) - (low := int(given.min())) < len(given):
        offsets = given.astype(np.intp) - low  # Counting avoids a sort.
        counts = np.bincount(offsets)
        used, ranks = np.flatnonzero(counts), (np.cumsum(counts > 0) - 1).astype(np.int32)
        return Partition((used + low).astype(given.dtype), ranks[offsets], counts[used])
    try:
        if (missing := given != given).any():
            raise ValueError(
                f"Input {name} contains NaN (first in row {missing.argmax()}); drop those rows"
            )
        names, codes = encode_values(given)
        sizes = np.bincount(codes)
    except TypeError:
        raise ValueError(
            f"{name} has missing values, or both text and numbers; give labels of one kind"
        ) from None
    return Partition(names, codes.astype(np.int32), sizes)


def check_label_count(clusters: Partition) -> None:
    if not 1 < len(clusters.sizes) < len(clusters.codes):
        raise ValueError(
            f"Number of labels is {len(clusters.sizes)}. Valid values are 2 to n_samples - 1 "
            "(inclusive): the score compares distances within clusters with those between them"
        )


def cluster_distances(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    extremes: bool = False,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> ClusterDistances:
    """Return each row's mean distance to its own and the nearest other cluster, in linear memory.

    `extremes` asks for `farthest` and `closest` too, and for float64 distances throughout. With
    one cluster, `between` and `closest` are infinite and `neighbors` is -1.

    Examples
    --------
    >>> cluster_distances([[0], [2], [9]], [0, 0, 1])[:2]
    (array([2., 2., 0.]), array([9., 7., 8.]))
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    clusters = as_partition(labels, rows.shape[0])
    pairs = _all_pairs(rows, metric, metric_params, n_threads)
    n, order = rows.shape[0], np.argsort(clusters.codes, kind="stable").astype(np.int32)
    farthest, closest = np.empty((2, n)) if extremes else (None, None)
    found = ClusterDistances(np.empty(n), np.empty(n), np.empty(n, np.int32), farthest, closest)
    as_floats = (
        pairs.rows.dtype == np.float32
        and pairs.metric.has_float_kernel
        and _FLOAT_RANGE[0] < pairs.magnitude < _FLOAT_RANGE[1]
    )
    starts = np.concatenate([[0], clusters.sizes.cumsum()])
    extension.cluster_distances(
        pairs, as_floats, order, clusters.codes[order], starts, found, n_threads, progress
    )
    for values in found:
        if values is not None:
            values[order] = values.copy()
    if not np.isfinite(found.within + (found.between if len(starts) > 2 else 0)).all():
        raise ValueError("Some distances are infinite or NaN; drop those rows or change the metric")
    return found


def density_distances(
    X: Table,
    labels: ArrayLike,
    *,
    dimension: float | None = None,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles, Doubles]:
    """Return each cluster's size, and DBCV's sparseness and separation, in linear memory.

    Rows with a negative label, and clusters of one row, are left out. `dimension` is by default the
    number of features.

    Examples
    --------
    >>> density_distances([[0], [2], [9], [10], [50]], [0, 0, 1, 1, -1])
    (array([2, 2]), array([2., 1.]), array([9., 9.]))
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    if dimension is None and metric == "precomputed":
        raise ValueError("DBCV needs the dimension of the data; with precomputed distances, give d")
    power = rows.shape[1] if dimension is None else dimension
    if not isinstance(power, Real) or not 1e-3 <= power <= 1e9:
        raise ValueError(f"d must be the dimension of the data, a positive number, not {power!r}")
    clusters = as_partition(labels, rows.shape[0])
    counts = clusters.sizes > 1
    if clusters.names.dtype.kind in "if":
        counts &= clusters.names >= 0
    if counts.sum() < 2:
        raise ValueError(
            f"Number of clusters is {counts.sum()}, not counting noise and lone rows. DBCV "
            "compares each cluster with its nearest other, so it needs at least 2"
        )
    order = np.argsort(clusters.codes, kind="stable").astype(np.int32)
    order, sizes = order[counts[clusters.codes[order]]], clusters.sizes[counts]
    sparseness, separations = np.empty((2, len(sizes)))
    extension.density_distances(
        _all_pairs(rows, metric, metric_params, n_threads),
        order,
        np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        starts_of(sizes),
        power,
        sparseness,
        separations,
        n_threads,
        progress,
    )
    if not np.isfinite(sparseness + separations).all():
        raise ValueError("Some distances are infinite or NaN; drop those rows or change the metric")
    return sizes, sparseness, separations


def _all_pairs(rows: Rows, metric: MetricLike, params: MetricParams, n_threads: int) -> Pairs:
    if metric == "precomputed" and rows.is_sparse:
        n_bytes = rows.shape[0] * rows.shape[1] * rows.dtype.itemsize
        require_memory(n_bytes, "A dense copy of the distances", "pass the rows themselves")
        rows = Rows(rows.matrix().toarray(), rows.shape, rows.magnitude)
    pairs = make_pairs(rows, None, metric, params, n_threads)
    if metric == "precomputed" and rows.values.diagonal().max() > 100 * np.finfo(rows.dtype).eps:
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. Use "
            "np.fill_diagonal(X, 0)."
        )
    return pairs


def silhouettes(found: ClusterDistances, clusters: Partition) -> Doubles:
    """Return each row's silhouette: 0 if it is alone in its cluster, or both distances are 0."""
    larger = np.maximum(found.within, found.between)
    defined = (clusters.sizes[clusters.codes] > 1) & (larger > 0) & np.isfinite(larger)
    return np.divide(found.between - found.within, larger, np.zeros(len(larger)), where=defined)


def centers_and_errors(rows: Rows, clusters: Partition, n_threads: int) -> tuple[Doubles, Doubles]:
    """Return each cluster's mean, and each dense row's squared distance to its own."""
    zeros = np.zeros((len(clusters.sizes), rows.shape[1]))
    centers = cluster_means(rows, None, clusters.codes, zeros, n_threads)
    errors = np.empty(rows.shape[0])
    extension.center_errors(rows, center_rows(centers), clusters.codes, errors, n_threads)
    return centers, errors
