"""Cheng and Church's biclustering: find one bicluster in C, mask it with noise, and repeat."""

import math

import numpy as np

from coterie._common import Biclusters, Floats, Progress, Seed, Table, as_generator
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_rows,
    check_range,
    refuse_sparse,
    require_memory,
    thread_count,
)

_DEFAULT_SHARE = 0.1
_TIE = 1e-9
# Rounding alone can leave residues of this share of the cells' range.
_ROUNDING = 2.0**-46
# A score below this share of the cells' variance is as good as 0.
_NEGLIGIBLE = 1e-12


def cheng_church(
    X: Table,
    n_clusters: int,
    *,
    delta: float | None = None,
    alpha: float = 1.2,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Biclusters:
    """Find biclusters with a mean squared residue of at most `delta`.

    By default `delta` is a tenth of the residue of `X`. Missing cells (NaN) are first filled with
    uniform noise.

    Examples
    --------
    >>> cheng_church([[9, 0, 5], [1, 2, 3], [2, 3, 4]], 1, delta=0).rows
    array([[False,  True,  True]])
    """
    n_threads, k = thread_count(n_jobs), as_count(n_clusters, "n_clusters")
    if not (delta is None or 0 <= delta < math.inf) or not alpha >= 1:
        raise ValueError(f"delta must be at least 0 and alpha at least 1, not {delta} and {alpha}")
    table, rng = as_rows(X, "X", n_threads, allow_nan=True), as_generator(random_state)
    refuse_sparse(table, "Cheng and Church's method")
    (n, d), cells = table.shape, table.values
    require_memory(24 * n * d + k * (n + d), "The working copies of X", "pass fewer rows")
    low, high = float(np.fmin.reduce(cells, None)), float(np.fmax.reduce(cells, None))
    if math.isnan(low):
        raise ValueError("Every cell of X is missing; check the step that produced it")
    check_range(abs(low), abs(high))
    if (missing := np.isnan(cells)).any():
        cells = cells.copy()
        cells[missing] = rng.uniform(low, high, missing.sum())
    origin = (low + high) / 2
    variance, residue = _spreads(cells, origin)
    delta = _DEFAULT_SHARE * residue if delta is None else float(delta)
    limit = max(delta * (1 + _TIE), (_ROUNDING * (high - low)) ** 2)
    found = Biclusters(np.empty((k, n), bool), np.empty((k, d), bool), np.empty(k), delta)
    masked, original = Rows(cells.copy(), (n, d)), Rows(cells, (n, d))
    for c, (rows, columns) in enumerate(zip(found.rows, found.columns, strict=True)):
        found.residues[c] = extension.find_bicluster(
            masked, original, origin, limit, _NEGLIGIBLE * variance, alpha, rows, columns, n_threads
        )
        masked.values[np.ix_(rows, columns)] = rng.uniform(low, high, (rows.sum(), columns.sum()))
        if progress:
            progress((c + 1) / k)
    return found


def _spreads(cells: Floats, origin: float) -> tuple[float, float]:
    """Return the variance of all cells, and their mean squared residue."""
    left = np.subtract(cells, origin, dtype=np.float64)
    left -= left.mean()
    variance = np.einsum("ij,ij", left, left) / left.size
    left -= left.mean(axis=0)
    left -= left.mean(axis=1, keepdims=True)
    return float(variance), float(np.einsum("ij,ij", left, left) / left.size)
