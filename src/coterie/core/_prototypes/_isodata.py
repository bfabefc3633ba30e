"""ISODATA (Ball and Hall 1965): k-means that discards, splits and merges clusters."""

import hashlib
import math

import numpy as np

from coterie._common import Doubles, Indices, IsodataResult, Labels, Progress, Table
from coterie._native import extension
from coterie.core._data import Rows, as_count, center_rows, dense_rows, thread_count
from coterie.core._kmeans import as_centers, assign, check_start, cluster_means, cluster_variances
from coterie.core._metric import Metric, pair_up

# The default `max_std`, in units of the first clusters' spread.
_SPLIT_SPREADS = 1.5
# The default `merge_distance`, in units of `max_std`. The halves of a Gaussian lie 1.6 of its
# deviations apart, so those of a cluster that was wide enough to split are not merged again.
_MERGE_DEVIATIONS = 1.4
# By default a cluster is too small below this fraction of the average size.
_SMALLEST_SHARE = 0.05
_GAPS_PER_BLOCK = 1 << 20


def isodata(
    X: Table,
    centers: Table,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int | None = None,
    max_std: float | None = None,
    merge_distance: float | None = None,
    max_merges: int = 2,
    max_iter: int = 100,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> IsodataResult:
    """Run ISODATA from the given centers, aiming at `n_clusters` (by default, their number).

    `coterie.ISODATA` describes the other parameters.

    Examples
    --------
    >>> isodata([[0], [1], [20], [21]], [[9]], n_clusters=2, max_std=2).centers
    array([[ 0.5],
           [20.5]])
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "ISODATA", n_threads)
    start = as_centers(centers, rows, n_threads)
    check_start(start, rows, max_iter, 0)
    n, max_merges = rows.shape[0], as_count(max_merges, "max_merges", 0)
    target = start.shape[0] if n_clusters is None else as_count(n_clusters, "n_clusters")
    if min_cluster_size is None:
        min_cluster_size = max(1, int(_SMALLEST_SHARE * n / target))
    if n < as_count(min_cluster_size, "min_cluster_size"):
        raise ValueError(
            f"n_samples={n} should be >= min_cluster_size={min_cluster_size}; lower it"
        )
    for name, limit in ("max_std", max_std), ("merge_distance", merge_distance):
        if limit is not None and not limit >= 0:
            raise ValueError(f"{name} must be at least 0, or None for a default, not {limit!r}")

    current, seen, settling = start.values.astype(np.float64), set(), False
    for n_iter in range(1, max_iter + 1):
        previous = current
        current, labels, sizes = _assign_and_discard(rows, current, min_cluster_size, n_threads)
        current = cluster_means(rows, None, labels, current, n_threads)
        if max_std is None:
            widest = cluster_variances(rows, None, labels, current, n_threads).max(axis=1)
            spread = math.sqrt((widest * sizes).sum() / n)
            max_std = _SPLIT_SPREADS * spread * min(1, len(current) / target)
        if merge_distance is None:
            merge_distance = _MERGE_DEVIATIONS * max_std
        # The same centers at the same parity would cycle for ever, so stop splitting and merging.
        state = hashlib.sha256(current.tobytes()).digest(), n_iter % 2
        settling = settling or state in seen
        seen.add(state)
        if n_iter == max_iter or (settling and np.array_equal(current, previous)):
            break
        if progress:
            progress(n_iter / max_iter)
        if settling:
            continue
        k, too_few = len(current), 2 * len(current) <= target
        if too_few or (n_iter % 2 and k < 2 * target):
            variances = cluster_variances(rows, None, labels, current, n_threads)
            radii = np.sqrt(variances.sum(axis=1))
            loose = (radii > (radii * sizes).sum() / n) & (sizes > 2 * (min_cluster_size + 1))
            current = _split(current, np.sqrt(variances), max_std, loose | too_few)
        if len(current) == k:
            current = _merge(current, sizes, merge_distance, max_merges, n_threads)

    squared, rounded = np.empty(n), current.astype(rows.dtype).astype(np.float64)
    current, labels, _ = _assign_and_discard(rows, rounded, min_cluster_size, n_threads, squared)
    assert max_std is not None
    assert merge_distance is not None
    limits = min_cluster_size, float(max_std), float(merge_distance)
    return IsodataResult(current.astype(rows.dtype), labels, float(squared.sum()), n_iter, *limits)


def _assign_and_discard(
    rows: Rows, centers: Doubles, least: int, n_threads: int, squared: Doubles | None = None
) -> tuple[Doubles, Labels, Indices]:
    """Keep the centers with at least `least` rows, or else the largest. Add labels and sizes."""
    while True:
        labels = assign(rows, center_rows(centers), n_threads, squared)
        sizes = np.bincount(labels, minlength=len(centers))
        if sizes.min() >= least:
            return centers, labels, sizes
        centers = centers[sizes >= least] if sizes.max() >= least else centers[[sizes.argmax()]]


def _split(centers: Doubles, deviations: Doubles, max_std: float, allowed: np.ndarray) -> Doubles:
    """Split each wide cluster into two, half a deviation either way along its widest feature."""
    wide = np.flatnonzero(allowed & (deviations.max(axis=1) > max_std))
    features = deviations[wide].argmax(axis=1)
    steps = np.zeros(centers.shape)
    steps[wide, features] = deviations[wide, features] / 2
    return np.vstack([centers - steps, (centers + steps)[wide]])


def _merge(centers: Doubles, sizes: Indices, within: float, most: int, n_threads: int) -> Doubles:
    """Join up to `most` disjoint pairs of close centers, nearest first. Ties: the lowest pair."""
    k, close = len(centers), list[tuple[float, int, int]]()
    step = max(1, _GAPS_PER_BLOCK // k)
    for first in range(0, k, step):
        band = center_rows(centers[first : first + step])
        gaps = np.empty((band.shape[0], k))
        pairs = pair_up(Metric("euclidean", "euclidean"), band, center_rows(centers))
        extension.distance_matrix(pairs, gaps, True, n_threads, None)
        a, b = np.nonzero(np.triu(gaps < within, first + 1))
        # A merge rules out fewer than 2 k pairs, so later ones than these are never reached.
        nearest = np.argsort(gaps[a, b], kind="stable")[: 2 * k * most]
        close += zip(gaps[a, b][nearest], a[nearest] + first, b[nearest], strict=True)
    merged, used, dropped = centers.copy(), set[int](), list[int]()
    for _, i, j in sorted(close):
        if len(dropped) < most and not used & {i, j}:
            merged[i] += (centers[j] - centers[i]) * (sizes[j] / (sizes[i] + sizes[j]))
            used |= {i, j}
            dropped.append(j)
    return np.delete(merged, dropped, axis=0)
