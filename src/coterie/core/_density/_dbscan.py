"""DBSCAN."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Flags,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    as_count,
    as_outputs,
    as_weights,
    thread_count,
)
from coterie.core._metric import Pairs, make_pairs, metric_rows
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
) -> tuple[Indices, Flags]:
    if not isinstance(eps, Real) or not 0 < eps < math.inf:
        raise ValueError(f"eps must be a positive, finite distance, not {eps!r}")
    n = pairs.shape[0]
    weights = as_weights(sample_weight, n, allow_negative=True)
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
