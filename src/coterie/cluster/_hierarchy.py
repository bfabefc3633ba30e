"""Linkage matrices and their cuts, with SciPy's interface."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._common import (
    DivergenceLike,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Table,
    progress_bar,
)
from coterie.core._data import require_memory
from coterie.core._hierarchy import (
    as_linkage,
    is_condensed,
    measured_by,
    number_by_first_row,
    top_nodes,
)


def linkage(
    y: Table,
    method: str = "single",
    metric: MetricLike | DivergenceLike = "euclidean",
    optimal_ordering: bool = False,
    *,
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Doubles:
    """Cluster agglomeratively, and return SciPy's linkage matrix.

    Parameters
    ----------
    y : rows, or a condensed vector of distances
    method : str, default="single"
        single, complete, average, weighted, ward, centroid, median or bregman. From rows, only
        complete, average and weighted keep a table of distances.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`; ward, centroid and median take only euclidean. For
        bregman, a divergence of `BregmanKMeans`. It is not used with a condensed vector.
    optimal_ordering : bool, default=False
        Pass the result through SciPy's `optimal_leaf_ordering`, which is slow, needs the table and
        cannot be interrupted by Ctrl-C.
    metric_params : dict, optional
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    array of shape (n - 1, 4)
        Row i holds the two nodes that merge into node n + i, the height of the merge, and the size
        of the new node. Nodes below n are rows.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    if metric != "precomputed":
        _warn_if_square_table(y)
    with progress_bar(verbose, "linkage") as progress:
        Z = core.linkage(
            y, method, metric=metric, metric_params=metric_params, n_jobs=n_jobs, progress=progress
        )
    if not optimal_ordering:
        return Z
    from scipy.cluster.hierarchy import optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    if not is_condensed(y):
        by, params = measured_by(method, metric), None if method == "bregman" else metric_params
        y = squareform(
            core.distance_matrix(y, metric=by, metric_params=params, n_jobs=n_jobs), checks=False
        )
    return optimal_leaf_ordering(Z, y)


def diana(
    X: Table,
    metric: MetricLike = "euclidean",
    *,
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Doubles:
    """Cluster divisively (DIANA), and return SciPy's linkage matrix with diameters as heights.

    `X` is rows under any metric of `pairwise_distances`, or a condensed vector. From rows, no table
    of distances is kept.

    Examples
    --------
    >>> diana([[0], [1], [5], [7]])[:, 2]
    array([1., 2., 7.])
    """
    if metric != "precomputed":
        _warn_if_square_table(X)
    with progress_bar(verbose, "diana") as progress:
        return core.diana(
            X, metric=metric, metric_params=metric_params, n_jobs=n_jobs, progress=progress
        )


def cut_tree(
    Z: ArrayLike, n_clusters: ArrayLike | None = None, height: ArrayLike | None = None
) -> Indices:
    """Cut a linkage matrix into flat clusters, with one column of labels per cut, as in SciPy.

    `n_clusters` gives exactly that many, even where heights tie. `height` keeps the merges that lie
    wholly below it. Either may be a list; with neither, every cut is returned. Clusters are
    numbered by their first row, and each cut takes linear time.

    Examples
    --------
    >>> cut_tree(linkage([[0], [1], [5], [7]]), n_clusters=[2, 3]).T
    array([[0, 0, 1, 1],
           [0, 0, 1, 2]])
    """
    merges = as_linkage(Z)
    n = len(merges) + 1
    if n_clusters is not None and height is not None:
        raise ValueError("At least one of either height or n_clusters must be None")
    if height is not None:
        cuts = [(n - 1, float(level)) for level in np.ravel(height)]
        if np.isnan(np.ravel(height)).any():
            raise ValueError("height is NaN; give the level at which to cut")
    else:
        counts = np.arange(n, 0, -1) if n_clusters is None else np.ravel(n_clusters)
        if counts.dtype.kind not in "iu" or not ((counts >= 1) & (counts <= n)).all():
            raise ValueError(f"n_clusters must be whole numbers from 1 to {n}, not {n_clusters!r}")
        cuts = [(n - int(count), np.inf) for count in counts]
    require_memory(
        8 * n * len(cuts), f"A result of {len(cuts):,} cuts", "give n_clusters or height"
    )
    labels = np.empty((len(cuts), n), np.int64)
    for column, cut in zip(labels, cuts, strict=True):
        column[:] = number_by_first_row(top_nodes(merges, *cut))
    return labels.T


def _warn_if_square_table(y: Table) -> None:
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1] or hasattr(y, "tocsr"):
        return
    table = np.asarray(y)
    if (
        table.dtype.kind in "iuf"
        and np.allclose(table.diagonal(), 0)
        and table.min() >= 0
        and np.allclose(table[:99], table.T[:99])
    ):
        from scipy.cluster.hierarchy import ClusterWarning

        warnings.warn(
            "The symmetric non-negative hollow observation matrix looks suspiciously like an "
            "uncondensed distance matrix; if it is one, pass metric='precomputed'",
            ClusterWarning,
            stacklevel=3,
        )
