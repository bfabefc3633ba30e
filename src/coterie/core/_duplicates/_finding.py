"""Near-duplicates within one table, and between two."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    part_of,
)
from coterie.core._data import as_array, thread_count
from coterie.core._duplicates._distinct import first_copies, rows_to_search
from coterie.core._duplicates._sweep import Sweep
from coterie.core._join import Join, NearPairs, between, check_radius
from coterie.core._metric import Pairs, make_pairs, metric_rows
from coterie.core._neighbors import check_recall, find_nearest, suits_tree, tree_for

# If this share of all pairs is within the radius, a search for the nearest row beats listing them.
_CROWDED = 1 / 256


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
    """Return, for each row, the row that is kept in its place. See `coterie.find_duplicates`.

    Examples
    --------
    >>> find_duplicates([[0], [1], [2], [3]], 1)
    array([0, 0, 2, 2])
    """
    check_recall(recall)
    join = Join(check_radius(radius), thread_count(n_jobs))
    rows = metric_rows(X, "X", metric, metric_params, join.n_threads)
    if against is not None:
        if priority is not None:
            raise ValueError(
                "priority says which rows to keep, and with against no row is kept or dropped; "
                "leave one of them out"
            )
        others = metric_rows(
            against, "against", metric, metric_params, join.n_threads, rows.categories
        )
        pairs = make_pairs(rows, others, metric, metric_params, join.n_threads, learn_from=others)
        return _nearest_within(pairs, join, progress)
    order = order_by(priority, rows.shape[0])
    pairs = make_pairs(rows, None, metric, metric_params, join.n_threads)
    firsts = first_copies(pairs, pairs.rows, join)
    if order is None:
        return _by_neighbors(pairs, firsts, join, progress)
    sweep = Sweep(order, firsts)
    return sweep.run(pairs, rows_to_search(pairs.rows, sweep.stand_ins, radius), join, progress)


def order_by(priority: ArrayLike | str | None, n: int) -> Indices | None:
    """Return the order in which rows are taken, or None if that depends on their neighbors."""
    if priority is None:
        return np.arange(n)
    if isinstance(priority, str) and priority == "neighbors":
        return None
    scores = np.asarray(priority if isinstance(priority, str) else as_array(priority))
    if scores.shape != (n,) or scores.dtype.kind not in "biufmM":
        given = repr(priority) if scores.ndim == 0 else f"{scores.dtype} of shape {scores.shape}"
        raise ValueError(
            f"priority must be 'neighbors', or a number or a date for each of the {n:,} rows, not "
            f"{given}"
        )
    if (missing := np.isnan(scores)).any():
        raise ValueError(
            f"priority is missing in row {missing.argmax()}; give such rows a low score, so that "
            "they are taken last"
        )
    # Negating the scores would overflow, or fail for dates.
    return n - 1 - np.argsort(scores[::-1], kind="stable")[::-1]


def order_by_counts(counts: Indices) -> Indices:
    """Return the rows from most neighbors to fewest. As in RDKit, the later row wins a tie."""
    return np.argsort(counts, kind="stable")[::-1]


def _by_neighbors(pairs: Pairs, firsts: Indices, join: Join, progress: Progress) -> Indices:
    n = len(firsts)
    rows = rows_to_search(pairs.rows, firsts, join.radius)
    if len(rows) < 2:
        return Sweep(np.arange(n)[::-1], firsts).finish()
    distinct = pairs if len(rows) == n else pairs.among(rows)
    counts = np.bincount(firsts, minlength=n)
    copies = counts[rows]
    found = join.all_at_once(distinct, progress)
    if found is not None:
        found = found if pairs.same else _undirected(found, n)
        for own, others in (found.rows, found.columns), (found.columns, found.rows):
            np.add.at(counts, rows[own], copies[others])
    else:
        for batch in join.in_batches(between(distinct, None, None), part_of(progress, 0, 0.8)):
            batch = batch.where(batch.rows != batch.columns)
            np.add.at(counts, rows[batch.rows], copies[batch.columns])
    sweep = Sweep(order_by_counts(counts[firsts]), firsts)
    if found is None:
        return sweep.run(pairs, np.sort(sweep.stand_ins[rows]), join, part_of(progress, 0.8, 1))
    sweep.settle_listed(sweep.stand_ins[rows], found)
    return sweep.finish()


def _undirected(found: NearPairs, n: int) -> NearPairs:
    """Return each pair of a precomputed table once, at the lesser of its two distances."""
    found = found.where(np.argsort(found.distances))
    found = found.where(found.rows != found.columns)
    keys = np.minimum(found.rows, found.columns).astype(np.int64) * n
    return found.where(np.unique(keys + np.maximum(found.rows, found.columns), True)[1])


def _nearest_within(pairs: Pairs, join: Join, progress: Progress) -> Indices:
    """Return each row's nearest column within the radius, or -1."""
    n, m = pairs.shape
    nearest = np.full(n, -1)
    if pairs.metric.kind == "precomputed":
        for found in join.in_batches(pairs, progress):
            found = nearest_of(found)
            nearest[found.rows] = found.columns
        return nearest
    firsts = first_copies(pairs, pairs.rows, join)
    rows = rows_to_search(pairs.rows, firsts, join.radius)
    columns = rows_to_search(pairs.columns, first_copies(pairs, pairs.columns, join), join.radius)
    if not len(rows) or not len(columns):
        return nearest
    pairs = between(pairs, None if len(rows) == n else rows, None if len(columns) == m else columns)
    if suits_tree(pairs, "auto", len(rows), searching=True) or join.share_within(pairs) > _CROWDED:
        tree = tree_for(pairs, "auto", join.n_threads)
        best, distances = find_nearest(pairs, tree, 1, join.n_threads, progress, allow_fewer=True)
        is_near = (distances <= join.radius) & (best >= 0)
        nearest[rows] = np.where(is_near, columns[best], -1).ravel()
    else:
        for found in map(nearest_of, join.in_batches(pairs, progress)):
            nearest[rows[found.rows]] = columns[found.columns]
    return nearest[firsts]


def nearest_of(found: NearPairs) -> NearPairs:
    """Return only the nearest pair of each row. Ties go to the lowest column."""
    found = found.where(np.lexsort((found.columns, found.distances, found.rows)))
    return found.where(np.diff(found.rows, prepend=-1) != 0)
