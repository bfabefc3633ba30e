"""k-medoids under any metric."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Flags,
    Floats,
    Indices,
    KMedoidsResult,
    Labels,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
)
from coterie._native import extension
from coterie.core._data import (
    LARGEST_VALUE,
    Rows,
    as_count,
    as_dense,
    as_rows,
    as_weights,
    available_memory,
    distinct_rows,
    refuse_sparse_distances,
    thread_count,
)
from coterie.core._distances import TABULATED, tabulated
from coterie.core._kmeans import weighted_total
from coterie.core._medoids._subsets import SAME_COST, spread_rows
from coterie.core._metric import Pairs, check_precomputed, make_pairs, metric_rows
from coterie.core._neighbors import find_nearest

METHODS = ("fasterpam", "pam", "alternate", "clara")
INITS = ("k-medoids++", "random", "build")
# CLARA's samples for each start, and their size for k clusters (Schubert and Rousseeuw 2021).
_CLARA_SAMPLES = 5
_CLARA_ROWS, _CLARA_ROWS_PER_CLUSTER = 80, 4
# A table of this size is always worth keeping.
_SMALL_TABLE = 32 << 20
# Up to this width, the plain metrics are computed as fast as a large table is filled and read.
_CHEAP_FEATURES = 16
# Distances stored as float32 may differ from their mirror images by rounding.
_ASYMMETRY = 1e-4
_ENTRIES_PER_BLOCK = 1 << 19


class _Run(NamedTuple):
    medoids: Indices
    cost: float
    n_iter: int
    converged: bool


def kmedoids(
    X: Table,
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    method: str = "fasterpam",
    init: str | ArrayLike = "k-medoids++",
    n_init: int = 1,
    max_iter: int = 300,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMedoidsResult:
    """Find the medoids with the least sum of distances to all rows, by local search.

    `coterie.KMedoids` describes the parameters.

    Examples
    --------
    >>> fit = kmedoids([[0], [1], [3], [20], [21], [25]], 2, method="pam", init="build")
    >>> fit.medoids, fit.inertia
    (array([1, 4]), 8.0)
    """
    n_threads = thread_count(n_jobs)
    if metric == "precomputed":
        pairs = table_pairs(X)
    else:
        rows = metric_rows(X, "X", metric, metric_params, n_threads)
        pairs = make_pairs(rows, None, metric, metric_params, n_threads)
    return fit_medoids(
        pairs,
        n_clusters,
        method,
        init,
        n_init,
        max_iter,
        sample_weight,
        random_state,
        n_threads,
        progress,
    )


def table_pairs(X: Table) -> Pairs:
    """Wrap a precomputed matrix without checking its entries, which would cost a pass of PAM."""
    refuse_sparse_distances(X)
    values = X.to_numpy() if hasattr(X, "to_numpy") else X
    if isinstance(values, np.ndarray) and values.flags.fnc and values.shape == values.shape[::-1]:
        values = values.T  # The same table, as it is symmetric.
    table = as_dense(values, "X")
    if table.shape[0] != table.shape[1]:
        as_rows(table.values, "X", 1)
        raise ValueError(
            f"Precomputed metric requires a square matrix, and X has the shape {table.shape}; pass "
            "a table of distances, or name the metric to compute"
        )
    return Pairs(TABULATED, table, table)


def fit_medoids(
    pairs: Pairs,
    k: int,
    method: str,
    init: str | ArrayLike,
    n_init: int,
    max_iter: int,
    sample_weight: ArrayLike | None,
    random_state: Seed,
    n_threads: int,
    progress: Progress,
) -> KMedoidsResult:
    n, rng, is_table = pairs.shape[0], as_generator(random_state), pairs.metric is TABULATED
    n_init, max_iter = as_count(n_init, "n_init"), as_count(max_iter, "max_iter", 0)
    if n < as_count(k, "n_clusters"):
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}. Ask for fewer clusters")
    if method not in METHODS:
        raise ValueError(f"method is {method!r}; use one of {', '.join(METHODS)}")
    start = _checked_init(init, n, k)
    if is_table and (method in ("alternate", "clara") or max_iter == 0):
        # Only a pass of swaps would read, and so check, them all.
        _check_entries(pairs.rows, n_threads)
    barred, weights = _incomplete_rows(pairs, k), as_weights(sample_weight, n)
    if weights is not None and not weights.all():
        weightless = weights == 0 if barred is None else barred | (weights == 0)
        barred = weightless if np.count_nonzero(~weightless) >= k else barred
    if method == "clara":
        best = _clara(pairs, k, start, barred, weights, n_init, max_iter, rng, n_threads, progress)
    else:
        drawn = isinstance(start, str) and start != "build"
        best, count = None, n_init if drawn else 1
        brief = count == 1 and method != "pam" and (drawn or not isinstance(start, str))
        searched = tabulated(pairs, n_threads) if _wants_table(pairs, method, brief) else pairs
        for turn in range(count):
            stage = part_of(progress, turn / count, (turn + 1) / count)
            run = _search(
                searched, k, method, start, barred, weights, max_iter, rng, n_threads, stage
            )
            best = _better(best, run)
    assert best is not None
    labels, distances = _nearest_medoid(pairs, best.medoids, n_threads, is_final=True)
    return KMedoidsResult(
        best.medoids, labels, max(0.0, weighted_total(distances, weights)), *best[2:]
    )


def _nearest_medoid(
    pairs: Pairs, medoids: Indices, n_threads: int, *, is_final: bool = False
) -> tuple[Labels, Doubles]:
    if pairs.metric.kind != "precomputed":
        return nearest_of(Pairs(pairs.metric, pairs.rows, pairs.columns.subset(medoids)), n_threads)
    n = pairs.shape[0]
    labels, distances = np.zeros(n, np.int32), np.full(n, np.inf)
    step = max(1, _ENTRIES_PER_BLOCK // n)
    for first in range(0, len(medoids), step):
        some = medoids[first : first + step].astype(np.int32)
        columns = np.empty((len(some), n))
        extension.medoid_columns(pairs, some, columns, n_threads)
        for label, column in enumerate(columns, first):
            if is_final:
                _check_symmetry(medoids[label], pairs.rows.values[medoids[label]], column)
            labels[column < distances] = label
            np.minimum(distances, column, out=distances)
    return labels, distances


def nearest_of(pairs: Pairs, n_threads: int) -> tuple[Labels, Doubles]:
    labels, distances = find_nearest(pairs, None, 1, n_threads)
    return labels[:, 0].astype(np.int32), distances[:, 0]


def _checked_init(init: str | ArrayLike, n: int, k: int) -> str | Indices:
    if isinstance(init, str):
        if init not in INITS:
            raise ValueError(f"init is {init!r}; use one of {', '.join(INITS)}, or row numbers")
        return init
    rows = np.asarray(init)
    if not (
        rows.dtype.kind in "iu"
        and rows.shape == np.unique(rows).shape == (k,)
        and 0 <= rows.min() <= rows.max() < n
    ):
        raise ValueError(f"init must be {k} distinct row numbers from 0 to {n - 1}, not {rows}")
    return rows.astype(np.int64)


def _incomplete_rows(pairs: Pairs, k: int) -> Flags | None:
    """Return the rows that may not be medoids because of missing values, or None.

    A row is compared only where it has values. So one with missing values looks close to
    everything, and as a medoid it would hide the columns that it lacks.
    """
    if not pairs.metric.traits.takes_holes:
        return None
    values, weights = pairs.rows.values, pairs.metric.weights
    missing = np.isnan(values)
    counts = ~missing.all(axis=0) & (True if weights is None else weights > 0)
    n_missing = missing[:, counts].sum(axis=1)
    if not n_missing.any():
        return None
    for most in np.unique(n_missing).tolist():
        cells = values[np.ix_(n_missing <= most, counts)]
        if len(distinct_rows(Rows(cells, cells.shape), 1).firsts) >= k:
            break
    if most:
        warnings.warn(
            f"X has fewer than {k} different rows with no missing cell, so a medoid may lack up to "
            f"{most} cell(s), and its cluster then ignores those columns; drop or impute the "
            "columns with the most missing values",
            stacklevel=5,
        )
    return n_missing > most


def _check_entries(table: Rows, n_threads: int) -> None:
    checked = as_rows(table.values, "X", n_threads)
    check_precomputed(checked, "X")
    if checked.magnitude > LARGEST_VALUE:
        raise ValueError(
            f"X has a distance of {checked.magnitude:.3g}, and sums of such would overflow; keep "
            f"them below {LARGEST_VALUE:g}"
        )


def _check_symmetry(medoid: int, row: Floats, column: Doubles) -> None:
    """Raise if a medoid's row (read by the search) differs from its column (used for labels)."""
    if (lopsided := np.abs(row - column) > _ASYMMETRY * np.maximum(row, np.median(row))).any():
        other = lopsided.argmax()
        raise ValueError(
            f"X[{medoid}, {other}] is {row[other]:g} but X[{other}, {medoid}] is "
            f"{column[other]:g}; k-medoids needs symmetric distances, such as (X + X.T) / 2"
        )


def _wants_table(pairs: Pairs, method: str, brief: bool) -> bool:
    """Return whether to store all distances. A `brief` search takes a few passes, not k or more."""
    n_bytes, rows = 8 * pairs.shape[0] ** 2, pairs.rows
    if pairs.metric.kind == "precomputed":
        return False
    if n_bytes <= _SMALL_TABLE:
        return True
    cheap = (
        pairs.metric.is_norm and not rows.is_sparse and rows.shape[1] <= _CHEAP_FEATURES and brief
    )
    return method != "alternate" and not cheap and 2 * n_bytes <= available_memory()


def _better(best: _Run | None, run: _Run) -> _Run:
    return run if best is None or run.cost < best.cost - abs(best.cost) * SAME_COST else best


def _allowed(barred: Flags | None, n: int) -> Indices:
    return np.arange(n) if barred is None else np.flatnonzero(~barred)


def _search(
    pairs: Pairs,
    k: int,
    method: str,
    start: str | Indices,
    barred: Flags | None,
    weights: Doubles | None,
    max_iter: int,
    rng: Any,
    n_threads: int,
    progress: Progress,
) -> _Run:
    build = isinstance(start, str) and start == "build"
    allowed = _allowed(barred, pairs.shape[0])
    if not isinstance(start, str):
        first = start
    elif start == "random":
        first = allowed[rng.choice(len(allowed), k, replace=False)]
    elif build:
        first = np.zeros(k, np.int64)
    else:
        first = spread_rows(pairs, k, rng, n_threads, barred, weights)
    medoids = first.astype(np.int32)
    cost, n_iter, converged, suspect = extension.kmedoids(
        pairs, method, build, max_iter, barred, weights, medoids, n_threads, progress
    )
    if suspect:
        _check_entries(pairs.rows, n_threads)
    # A table's entries have been checked, and may have been rounded to just below 0.
    total = pairs.shape[0] if weights is None else weights.sum()
    least = -1e-6 * total if pairs.metric.kind == "precomputed" else 0
    if suspect or not least <= cost < math.inf:
        raise ValueError("The metric gives infinite or negative distances; use another metric")
    return _Run(medoids.astype(np.int64), cost, n_iter, converged)


def _clara(
    pairs: Pairs,
    k: int,
    start: str | Indices,
    barred: Flags | None,
    weights: Doubles | None,
    n_init: int,
    max_iter: int,
    rng: Any,
    n_threads: int,
    progress: Progress,
) -> _Run | None:
    """Run FasterPAM on samples, each of which includes the best medoids so far on all rows."""
    allowed, best = _allowed(barred, pairs.shape[0]), None
    size = min(len(allowed), _CLARA_ROWS + _CLARA_ROWS_PER_CLUSTER * k)
    kept = np.empty(0, np.int64) if isinstance(start, str) else start
    for turn in range(count := _CLARA_SAMPLES * n_init):
        drawn = allowed[rng.choice(len(allowed), size, replace=False)]
        sample = np.concatenate([kept, drawn[~np.isin(drawn, kept)]])[:size]
        if pairs.metric.kind == "precomputed":
            rows = Rows(pairs.rows.values[np.ix_(sample, sample)], (size, size))
        else:
            rows = pairs.rows.subset(sample)
        among = Pairs(pairs.metric, rows, rows, pairs.same)
        among = tabulated(among, n_threads) if _wants_table(among, "fasterpam", True) else among
        own = start if isinstance(start, str) else np.arange(k)
        pull = None if weights is None else weights[sample]
        run = _search(among, k, "fasterpam", own, None, pull, max_iter, rng, n_threads, None)
        cost = weighted_total(_nearest_medoid(pairs, sample[run.medoids], n_threads)[1], weights)
        best = _better(best, run._replace(medoids=sample[run.medoids], cost=cost))
        kept = best.medoids
        if progress:
            progress((turn + 1) / count)
    return best
