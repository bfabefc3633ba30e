"""Near-duplicates within one table, and between two."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    part_of,
)
from coterie.core._data import as_array, column_names, thread_count
from coterie.core._duplicates._sweep import Sweep
from coterie.core._join import (
    Join,
    NearPairs,
    Scope,
    concatenated,
    first_copies,
    join_with,
    rows_to_search,
    share_within,
)
from coterie.core._metric import Pairs, check_same_width, make_pairs, metric_rows
from coterie.core._neighbors import find_nearest, suits_tree, tree_for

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
    join = join_with(radius, recall, random_state, thread_count(n_jobs))
    rows = metric_rows(X, "X", metric, metric_params, join.n_threads)
    if against is not None:
        refuse_priority(priority)
        refuse_reordered_columns(X, against)
        others = metric_rows(
            against, "against", metric, metric_params, join.n_threads, rows.categories
        )
        if metric != "precomputed":
            check_same_width(rows, others, "against")
        pairs = make_pairs(rows, others, metric, metric_params, join.n_threads, learn_from=others)
        return columns_by_row(nearest_within(pairs, join, progress), rows.shape[0])
    order = order_by(priority, rows.shape[0])
    pairs = make_pairs(rows, None, metric, metric_params, join.n_threads)
    firsts = first_copies(pairs, pairs.rows, join.n_threads)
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
    if scores.dtype == object and scores.ndim == 1:
        scores = _ranks_of(scores)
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


def _ranks_of(cells: NDArray[Any]) -> NDArray[Any]:
    """Rank dates or numbers that are Python objects, such as times with a zone. Missing is NaN.

    Cells that hold no date or number at all are returned as they are.
    """
    present = np.array(
        [isinstance(cell, date | Real | Decimal) and cell == cell for cell in cells], bool
    )
    if not present.any():
        return cells
    ranks = np.full(len(cells), np.nan)
    ranks[present] = np.unique(cells[present], return_inverse=True)[1]
    return ranks


def refuse_reordered_columns(X: Table, against: Table) -> None:
    """Columns are compared by position, so two orders of the same names would hide every match."""
    names, others = column_names(X), column_names(against)
    if names and others and names != others and set(names) == set(others):
        raise ValueError(
            "X and against have the same columns in different orders; select those of against in "
            "the order of X, as in against[X.columns]"
        )


def refuse_priority(priority: object) -> None:
    if priority is not None:
        raise ValueError(
            "priority says which rows to keep, and with against no row is kept or dropped; "
            "leave one of them out"
        )


def _sweep_by_neighbors(firsts: Indices, directed: Iterable[NearPairs]) -> Sweep:
    """Start a sweep from most neighbors to fewest. As in RDKit, the later row wins a tie.

    `directed` holds both directions of each near pair of first copies.
    """
    copies = np.bincount(firsts, minlength=len(firsts))
    counts = copies.copy()
    for found in directed:
        np.add.at(counts, found.rows, copies[found.columns] * (found.rows != found.columns))
    return Sweep(np.argsort(counts[firsts], kind="stable")[::-1], firsts)


def _by_neighbors(pairs: Pairs, firsts: Indices, join: Join, progress: Progress) -> Indices:
    rows = rows_to_search(pairs.rows, firsts, join.radius)
    if (found := join.all_at_once(Scope(pairs, rows, rows), progress)) is None:
        batches = join.in_batches(Scope.between(pairs, rows, rows), part_of(progress, 0, 0.8))
        sweep = _sweep_by_neighbors(firsts, batches)
        return sweep.run(pairs, np.sort(sweep.stand_ins[rows]), join, part_of(progress, 0.8, 1))
    return settle_by_neighbors(found if pairs.same else _undirected(found, len(firsts)), firsts)


def settle_by_neighbors(found: NearPairs, firsts: Indices) -> Indices:
    """Return each row's kept row, given every near pair of first copies once."""
    sweep = _sweep_by_neighbors(firsts, [found, found.swapped()])
    sweep.settle_listed(found.renumbered(sweep.stand_ins, sweep.stand_ins))
    return sweep.finish()


def _undirected(found: NearPairs, n: int) -> NearPairs:
    """Return each pair of a precomputed table once, at the lesser of its two distances."""
    found = found.where(np.argsort(found.distances))
    keys = np.minimum(found.rows, found.columns).astype(np.int64) * n
    return found.where(np.unique(keys + np.maximum(found.rows, found.columns), True)[1])


def nearest_within(pairs: Pairs, join: Join, progress: Progress = None) -> NearPairs:
    """Return the pair of each row with its nearest column, if that is within the radius."""
    if pairs.metric.kind == "precomputed":
        return nearest_of(concatenated(join.in_batches(Scope.whole(pairs), progress)))
    radius, n_threads = join.radius, join.n_threads
    firsts, others = (first_copies(pairs, own, n_threads) for own in (pairs.rows, pairs.columns))
    rows = rows_to_search(pairs.rows, firsts, radius)
    scope = Scope(pairs, rows, rows_to_search(pairs.columns, others, radius))
    if scope.n_pairs and (
        suits_tree(pairs, "auto", len(rows), searching=True)
        or share_within(scope, radius, n_threads) > _CROWDED
    ):
        own = scope.copied()
        tree = tree_for(own, "auto", n_threads)
        best, distances = find_nearest(own, tree, 1, n_threads, progress, allow_fewer=True)
        near = np.flatnonzero((distances <= radius) & (best >= 0)).astype(np.int32)
        found = NearPairs(near, best[near, 0], distances[near, 0]).renumbered(*scope[1:])
    else:
        found = concatenated(map(nearest_of, join.in_batches(scope, progress)))
    return with_copies(found, firsts)


def with_copies(found: NearPairs, firsts: Indices) -> NearPairs:
    """Given at most one pair for each first copy, return it for all copies."""
    pair_of_row = np.full(len(firsts), -1)
    pair_of_row[found.rows] = np.arange(len(found.rows))
    rows = np.flatnonzero(pair_of_row[firsts] >= 0)
    return found.where(pair_of_row[firsts[rows]])._replace(rows=rows.astype(np.int32))


def columns_by_row(found: NearPairs, n: int) -> Indices:
    """Given at most one pair for each of n rows, return each row's column, or -1."""
    columns = np.full(n, -1)
    columns[found.rows] = found.columns
    return columns


def nearest_of(found: NearPairs) -> NearPairs:
    """Return only the nearest pair of each row. Ties go to the lowest column."""
    found = found.where(np.lexsort((found.columns, found.distances, found.rows)))
    return found.where(np.diff(found.rows, prepend=-1) != 0)
