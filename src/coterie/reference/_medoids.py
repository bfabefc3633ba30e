"""k-medoids, in which every move is evaluated by summing the whole cost again."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Indices,
    KMedoidsResult,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie.reference._distances import exact_table

# Costs that differ by less than this share differ by rounding, and count as tied.
_SAME_COST = 2.0**-40


def _cost(D: Doubles, medoids: Any) -> float:
    return float(D[medoids].min(axis=0).sum())


def _first_least(costs: ArrayLike, scale: float) -> int:
    return int(np.argmax(np.asarray(costs) <= np.min(costs) + scale * _SAME_COST))


def _candidates(X: Table, metric: MetricLike, params: MetricParams, k: int, n: int) -> list[int]:
    """Return the most complete rows that include k distinct ones. Empty columns do not count."""
    if metric != "gower":
        return list(range(n))
    cells = np.asarray(X, object)
    missing = (cells != cells) | np.equal(cells, np.array(None))
    counts = ~missing.all(axis=0) & (np.asarray((params or {}).get("w", 1)) > 0)
    rows, n_missing = (
        np.where(missing, np.array(None), cells)[:, counts],
        missing[:, counts].sum(axis=1),
    )
    enough = (
        most for most in np.unique(n_missing) if len({*map(tuple, rows[n_missing <= most])}) >= k
    )
    return np.flatnonzero(n_missing <= next(enough, n_missing.max())).tolist()


def _start(D: Doubles, rows: list[int], k: int, init: Any, rng: Any, weights: Doubles) -> list[int]:
    if not isinstance(init, str):
        return list(init)
    if init == "random":
        return [rows[at] for at in rng.choice(len(rows), k, replace=False)]
    medoids, mass = [], np.cumsum(weights[rows])
    if init != "build":
        medoids = [rows[np.searchsorted(mass, rng.random() * mass[-1], "right")]]
    while len(medoids) < k:
        others = [row for row in rows if row not in medoids]
        if init == "build":
            costs = [_cost(D, [*medoids, row]) for row in others]
            medoids.append(
                others[_first_least(costs, _cost(D, medoids) if medoids else min(costs))]
            )
        elif (mass := np.cumsum(D[medoids].min(axis=0)[others]))[-1] > 0:
            drawn = np.searchsorted(mass, rng.random(2 + int(math.log(k))) * mass[-1], "right")
            costs = [_cost(D, [*medoids, others[at]]) for at in drawn]
            medoids.append(others[drawn[_first_least(costs, min(costs))]])
        else:
            medoids.append(others[0])
    return medoids


def _best_swap(D: Doubles, medoids: list[int], row: int) -> list[int]:
    swaps = [[*medoids[:m], row, *medoids[m + 1 :]] for m in range(len(medoids))]
    return swaps[_first_least([_cost(D, swap) for swap in swaps], _cost(D, medoids))]


def _helps(D: Doubles, medoids: list[int], swap: list[int]) -> bool:
    return _cost(D, swap) < _cost(D, medoids) * (1 - _SAME_COST)


def _one_pass(D: Doubles, rows: list[int], medoids: list[int], method: str) -> list[int]:
    total, others = _cost(D, medoids), [row for row in rows if row not in medoids]
    if method == "fasterpam":
        for row in rows:
            if row not in medoids and _helps(D, medoids, swap := _best_swap(D, medoids, row)):
                medoids = swap
        return medoids
    if method == "pam":
        swaps = [_best_swap(D, medoids, row) for row in others] or [medoids]
        swap = swaps[_first_least([_cost(D, swap) for swap in swaps], total)]
        return swap if _helps(D, medoids, swap) else medoids
    labels, picked = D[medoids].argmin(axis=0), []
    for c, medoid in enumerate(medoids):
        choices = [medoid, *(row for row in others if labels[row] == c)]
        picked.append(choices[_first_least(D[choices][:, labels == c].sum(axis=1), total)])
    return picked


def _search(
    D: Doubles, rows: list[int], medoids: list[int], method: str, max_iter: int
) -> tuple[Indices, int, bool]:
    for n_iter in range(1, max_iter + 1):
        before, medoids = medoids, _one_pass(D, rows, medoids, method)
        if medoids == before:
            return np.array(medoids), n_iter, True
    return np.array(medoids), max_iter, False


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
    """Return the best of `n_init` local searches; for CLARA, of five times as many on samples."""
    D, rng, k = exact_table(X, None, metric, metric_params), as_generator(random_state), n_clusters
    best, kept = None, [] if isinstance(init, str) else np.asarray(init).tolist()
    rows = _candidates(X, metric, metric_params, k, len(D))
    weights = np.ones(len(D)) if sample_weight is None else np.asarray(sample_weight, float)
    if np.count_nonzero(weights[rows]) >= k:
        rows = [row for row in rows if weights[row]]
    distances, D = D, D * weights  # From here on, a column holds the costs of its row.
    for _ in range(5 * n_init if method == "clara" else n_init):
        if method == "clara":
            size = min(len(rows), 80 + 4 * k)
            drawn = np.array(rows)[rng.choice(len(rows), size, replace=False)]
            sample = np.array(kept + [row for row in drawn if row not in kept])[:size]
            among, own = D[np.ix_(sample, sample)], list(range(size))
            start = _start(
                among, own, k, init if isinstance(init, str) else range(k), rng, weights[sample]
            )
            indices, n_iter, converged = _search(among, own, start, "fasterpam", max_iter)
            medoids = sample[indices]
        else:
            start = _start(D, rows, k, init, rng, weights)
            medoids, n_iter, converged = _search(D, rows, start, method, max_iter)
        if best is None or _cost(D, medoids) < best.inertia * (1 - _SAME_COST):
            labels = distances[:, medoids].argmin(axis=1).astype(np.int32)
            best = KMedoidsResult(medoids, labels, _cost(D, medoids), n_iter, converged)
            kept = medoids.tolist()
    assert best is not None
    return best
