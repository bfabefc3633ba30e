"""Clustering by density, one row or one cluster at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Flags,
    GridClusters,
    Indices,
    MetricLike,
    MetricParams,
    OpticsResult,
    Progress,
    Table,
)
from coterie.reference._distances import dense, written
from coterie.reference._neighbors import reachable_table


def _grow(near: Flags, is_core: Flags) -> Indices:
    labels = np.full(len(near), -1)
    for seed in np.flatnonzero(is_core):
        if labels[seed] >= 0:
            continue
        labels[seed], frontier = labels.max() + 1, [seed]
        while frontier:
            reached = np.flatnonzero(near[frontier.pop()] & (labels < 0))
            labels[reached] = labels[seed]
            frontier.extend(reached[is_core[reached]])
    return labels


def dbscan(
    X: Table,
    eps: float,
    min_samples: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Flags]:
    """Return each row's cluster, or -1 for noise, and whether it is a core row."""
    table = reachable_table(X, None, metric, metric_params)
    np.fill_diagonal(table, np.nan_to_num(table.diagonal()))
    near = table <= eps
    weights = np.ones(len(near)) * (1 if sample_weight is None else np.asarray(sample_weight))
    is_core = np.array([math.fsum(weights[row]) >= min_samples for row in near])
    return written(out, _grow(near, is_core), is_core)


def grid_clusters(
    X: Table,
    n_intervals: int,
    min_samples: int,
    *,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> GridClusters:
    """Find clusters of touching grid cells that hold at least `min_samples` rows each."""
    X = dense(X)
    widths = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1)
    intervals = np.minimum((X - X.min(axis=0)) * n_intervals / widths, n_intervals - 1).astype(int)
    apart = np.abs(intervals[:, None] - intervals).max(axis=2)
    is_dense = (apart == 0).sum(axis=1) >= min_samples
    labels = _grow((apart <= 1) & is_dense, is_dense)
    firsts = np.unique((apart == 0).argmax(axis=1)[is_dense])
    return GridClusters(labels, intervals[firsts].astype(np.uint16), labels[firsts])


def optics(
    X: Table,
    min_samples: int,
    max_eps: float = math.inf,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
) -> OpticsResult:
    """Visit the remaining row of least reachability, and update that of the others from it."""
    table = reachable_table(X, None, metric, metric_params)
    table = np.where(table <= max_eps, table, np.inf)
    np.fill_diagonal(table, 0)
    cores, waiting = np.sort(table)[:, min_samples - 1], list(range(len(table)))
    reaches, predecessors, order = np.full(len(table), np.inf), np.full(len(table), -1), []
    while waiting:
        order.append(row := waiting.pop(int(reaches[waiting].argmin())))
        offers = np.maximum(table[row], cores[row])
        lowered = np.array(waiting, int)[offers[waiting] < reaches[waiting]]
        reaches[lowered], predecessors[lowered] = offers[lowered], row
    return OpticsResult(np.array(order), cores, reaches, predecessors)


def mean_shift(
    X: Table,
    bandwidth: float,
    seeds: Table | None = None,
    *,
    max_iter: int = 300,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Doubles, int]:
    """Move each seed to the mean of the rows within `bandwidth`, until it stops moving."""
    X, modes, most_steps = np.asarray(X, np.float64), [], 0
    for point in X if seeds is None else np.asarray(seeds, np.float64):
        for step in range(max_iter + 1):
            near, most_steps = (
                X[reachable_table(X, [point], "euclidean", None)[0] <= bandwidth],
                max(most_steps, step),
            )
            if not len(near):
                break
            before, point = point, near[0] + (near - near[0]).cumsum(axis=0)[-1] / len(near)
            if np.linalg.norm(point - before) <= 1e-3 * bandwidth or step == max_iter:
                modes.append((len(near), *point))
                break
    kept: list[Doubles] = []
    for mode in np.array(sorted(modes, reverse=True))[:, 1:]:
        if not kept or reachable_table(kept, [mode], "euclidean", None).min() > bandwidth:
            kept.append(mode)
    return np.array(kept), most_steps
