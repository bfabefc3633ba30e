"""DBSCAN."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Flags,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_outputs,
    as_weights,
    thread_count,
)
from coterie.core._join import (
    Join,
    Scope,
    approximate_graph,
    first_copies,
    join_with,
    rows_to_search,
)
from coterie.core._metric import Metric, Pairs, make_pairs, metric_rows
from coterie.core._neighbors import suits_tree

NOISE = -1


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
    """Return each row's DBSCAN cluster, or -1 for noise, and whether it is a core row.

    A row is core if the rows at most `eps` from it, itself included, weigh `min_samples` or more.
    Clusters are numbered by their first core row; a border row joins the first that reaches it.
    `out` is a pair of int64 and bool arrays to hold the results.

    Examples
    --------
    >>> dbscan([[0], [1], [2], [9]], eps=1, min_samples=3)
    (array([ 0,  0,  0, -1]), array([False,  True, False, False]))
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads)
    pairs = make_pairs(rows, None, metric, metric_params, n_threads)
    return run_dbscan(pairs, eps, min_samples, sample_weight, algorithm, n_threads, progress, out)


def run_dbscan(
    pairs: Pairs,
    eps: float,
    min_samples: int,
    sample_weight: ArrayLike | None,
    algorithm: str,
    n_threads: int,
    progress: Progress = None,
    out: Buffers = None,
    *,
    recall: float = 1.0,
    random_state: Seed = None,
) -> tuple[Indices, Flags]:
    if not isinstance(eps, Real) or not 0 < eps < math.inf:
        raise ValueError(f"eps must be a positive, finite distance, not {eps!r}")
    n = pairs.shape[0]
    weights = as_weights(sample_weight, n, allow_negative=True)
    join = join_with(eps, recall, random_state, n_threads)
    if recall < 1 and (found := _on_approximate_graph(pairs, join, min_samples, weights, progress)):
        return found
    labels, is_core = as_outputs(out, [((n,), np.int64), ((n,), np.bool_)], (*pairs.rows, weights))
    extension.dbscan(
        pairs,
        eps,
        as_count(min_samples, "min_samples"),
        weights,
        suits_tree(pairs, algorithm),
        labels,
        is_core,
        n_threads,
        progress,
    )
    return labels, is_core


def _on_approximate_graph(
    pairs: Pairs, join: Join, min_samples: int, weights: Doubles | None, progress: Progress
) -> tuple[Indices, Flags] | None:
    """Cluster the graph of the pairs that the join finds. Return None if it makes no graph."""
    if not join.may_approximate(Scope.whole(pairs)):
        return None
    n, firsts = pairs.shape[0], first_copies(pairs, pairs.rows, join.n_threads)
    graph = approximate_graph(
        pairs, rows_to_search(pairs.rows, firsts, join.radius), join, progress
    )
    if graph is None:
        return None
    # The first copy of a row has the weight of all. The others have none, and no neighbors.
    totals = np.zeros(n, np.longdouble)
    np.add.at(totals, firsts, 1 if weights is None else weights)
    table = Rows(graph.distances, (n, n), join.radius, graph.indptr, graph.indices)
    edges = Pairs(Metric("precomputed", "precomputed"), table, table)
    labels, is_core = run_dbscan(
        edges, join.radius, min_samples, totals.astype(np.float64), "brute", join.n_threads
    )
    return labels[firsts], is_core[firsts]
