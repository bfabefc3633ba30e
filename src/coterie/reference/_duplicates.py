"""Near-duplicates from the whole table of distances."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Indices, MetricLike, MetricParams, Progress, Seed, Table
from coterie.reference._neighbors import reachable_table


def find_duplicates(
    X: Table,
    radius: float,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    recall: float = 1.0,
    priority: ArrayLike | str | None = None,
    against: Table | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Indices:
    """Return, for each row, the nearest row within `radius` that was kept before it, or itself."""
    if against is not None:
        table = reachable_table(against, X, metric, metric_params)
        nearest = np.argsort(table, axis=1, kind="stable")[:, 0]
        return np.where((table <= radius).any(axis=1), nearest, -1)
    table = reachable_table(X, None, metric, metric_params)
    table = np.fmin(table, table.T)
    np.fill_diagonal(table, np.nan)
    n, near = len(table), table <= radius
    if isinstance(priority, str):
        order = sorted(range(n), key=lambda row: (near[row].sum(), row), reverse=True)
    else:
        scores = np.zeros(n) if priority is None else np.asarray(priority)
        order = sorted(range(n), key=lambda row: scores[row], reverse=True)
    nearest, is_kept = np.arange(n), np.zeros(n, bool)
    for row in order:
        candidates = np.flatnonzero(near[row] & is_kept)
        if len(candidates):
            nearest[row] = candidates[table[row, candidates].argmin()]
        else:
            is_kept[row] = True
    return nearest
