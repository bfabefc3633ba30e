"""Mean shift under the flat kernel."""

import math
from numbers import Real

import numpy as np

from coterie._common import Doubles, Flags, Floats, Indices, Progress, Table
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    center_rows,
    dense_rows,
    distinct_rows,
    interruptibly,
    steps_of,
    thread_count,
)
from coterie.core._metric import Pairs, make_pairs
from coterie.core._neighbors import (
    build_tree,
    core_distances,
    find_nearest,
    find_within,
    suits_tree,
    tree_for,
)

# A seed has converged once its step is at most this fraction of the bandwidth.
_LAST_STEP = 1e-3
# The default bandwidth is the mean radius that holds this share of the rows.
_USUAL_SHARE = 0.3
# Sorting more values than this may keep Ctrl-C waiting.
_LONG_SORT = 1 << 18


def _pairs(queries: Rows, rows: Rows | None, n_threads: int) -> Pairs:
    return make_pairs(queries, rows, "euclidean", None, n_threads)


def usual_bandwidth(rows: Rows, n_threads: int) -> float:
    pairs, count = _pairs(rows, None, n_threads), int(_USUAL_SHARE * rows.shape[0])
    return float(core_distances(pairs, tree_for(pairs, "auto", n_threads), count, n_threads).mean())


def binned_seeds(rows: Rows, side: float, fewest: int, n_threads: int) -> Doubles:
    """Return a seed for each grid point that is the nearest to at least `fewest` rows.

    Above four features, a point can be more than `side` away from all those rows, and would find
    none of them. The first of the rows then takes its place.
    """
    cells = np.empty(rows.shape)
    is_near = np.empty(len(cells), bool)
    for step in steps_of(len(cells)):
        cells[step] = np.round(rows.values[step] / np.float64(side))
        is_near[step] = np.linalg.norm(rows.values[step] - cells[step] * side, axis=1) <= side
    firsts, bins, counts = distinct_rows(center_rows(cells), n_threads)
    finds_rows = np.bincount(bins[is_near], minlength=len(firsts)) > 0
    seeds = np.where(finds_rows[:, None], cells[firsts] * side, rows.values[firsts])
    return seeds[counts >= fewest]


def mean_shift(
    X: Table,
    bandwidth: float,
    seeds: Table | None = None,
    *,
    max_iter: int = 300,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Doubles, int]:
    """Return the modes that the seeds converge to, densest first, and the most steps taken.

    A mode within `bandwidth` of a denser one is dropped. Ties go to the larger coordinates.

    >>> mean_shift([[0], [1], [2], [10], [11]], 3)[0]
    array([[ 1. ],
           [10.5]])
    """
    n_threads, max_iter = thread_count(n_jobs), as_count(max_iter, "max_iter", 0)
    rows = dense_rows(X, "mean shift", n_threads)
    if not isinstance(bandwidth, Real) or not 0 <= bandwidth < math.inf:
        raise ValueError(f"bandwidth must be a finite distance of at least 0, not {bandwidth!r}")
    moving = (rows if seeds is None else dense_rows(seeds, "mean shift", n_threads)).values
    pairs = _pairs(center_rows(moving.astype(np.float64)), rows, n_threads)
    tree = (
        build_tree(pairs.columns, n_threads) if suits_tree(pairs, "auto", 8 * len(moving)) else None
    )
    n_seeds, arrived, n_iter = len(moving), [], -1
    while len(moving):
        n_iter += 1
        moving = _distinct(moving.astype(np.float64, copy=False), n_threads)
        counts, means = np.empty(len(moving), np.int64), np.empty(moving.shape)
        extension.means_within(
            _pairs(center_rows(moving), rows, n_threads), tree, bandwidth, counts, means, n_threads
        )
        is_last = (np.linalg.norm(means - moving, axis=1) <= _LAST_STEP * bandwidth) | (
            n_iter == max_iter
        )
        arrived.append(np.column_stack([counts, means])[is_last & (counts > 0)])
        moving = means[~is_last & (counts > 0)]
        if progress:
            progress(1 - len(moving) / n_seeds)
    modes = np.vstack(arrived)
    if not len(modes):
        raise ValueError(
            f"No point was within bandwidth={bandwidth:f} of any seed. Try other seeds, or a "
            "larger bandwidth"
        )
    modes = _distinct(modes, n_threads)
    order = interruptibly(lambda: np.lexsort(modes.T[::-1]), is_long=modes.size > _LONG_SORT)
    modes = modes[order[::-1], 1:]
    return modes[_stand_apart(modes, bandwidth, n_threads)], n_iter


def _distinct(points: Doubles, n_threads: int) -> Doubles:
    return points[distinct_rows(center_rows(points), n_threads)[0]]


def _stand_apart(modes: Doubles, bandwidth: float, n_threads: int) -> Flags:
    """Return whether each mode is kept: it lies beyond `bandwidth` of all earlier kept modes."""
    kept = np.ones(len(modes), bool)
    if len(modes) == 1:
        return kept
    pairs = _pairs(center_rows(modes), None, n_threads)
    tree = tree_for(pairs, "auto", n_threads)
    for mode in np.flatnonzero(core_distances(pairs, tree, 2, n_threads) <= bandwidth):
        if kept[mode]:
            own = pairs._replace(rows=center_rows(modes[mode : mode + 1]), same=False)
            near = find_within(own, tree, bandwidth, n_threads).indices
            kept[near[near > mode]] = False
    return kept


def nearest_modes(rows: Rows, modes: Floats, n_threads: int) -> tuple[Indices, Doubles]:
    pairs = _pairs(rows, center_rows(np.ascontiguousarray(modes, np.float64)), n_threads)
    nearest, distances = find_nearest(pairs, tree_for(pairs, "auto", n_threads), 1, n_threads)
    return nearest[:, 0], distances[:, 0]
