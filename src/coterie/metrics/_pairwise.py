"""Pairwise distances, with scikit-learn's interface."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coterie import core
from coterie._common import Floats, Indices, MetricLike, MetricParams, Table, progress_bar
from coterie.core._data import as_rows, thread_count
from coterie.core._metric import metric_rows


def pairwise_distances(
    X: Table,
    Y: Table | None = None,
    metric: MetricLike = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    out: Floats | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> Floats:
    """Return distances from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, n_features)
    Y : the same, of shape (m, n_features), optional
        Without it, `X` is compared with itself in half the work, and the result is exactly
        symmetric with a zero diagonal.
    metric : str or callable, default="euclidean"
        Native: euclidean, sqeuclidean, manhattan, chebyshev, minkowski, cosine, correlation,
        seuclidean, mahalanobis, canberra, braycurtis, hamming, haversine and precomputed; gower for
        tables of numbers, categories and missing cells; jaccard, dice, rogerstanimoto, russellrao,
        sokalsneath and yule for booleans; and packed_hamming and packed_jaccard for the bytes that
        `numpy.packbits` writes.
        A function of two rows, or another name that SciPy knows, runs slowly on one thread.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    ensure_all_finite : bool or "allow-nan", default=True
        Whether NaN and infinity are refused. Data that holds them takes the slow path.
    out : C-ordered float32 or float64 array of shape (n, m), optional
        Receives the result. It may be a memory map.
    verbose : int, default=0
        Show a progress bar.
    **kwds
        The metric's parameters, such as `p`, `w`, `V` or `VI`.

    Returns
    -------
    array of shape (n, m)
        float32 if both inputs are, else float64.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [1, 1]], [[3, 4]], metric="manhattan")
    array([[7.],
           [5.]])
    """
    if callable(metric) and _holds_objects(X):
        X, Y, metric = _by_position(X, Y, metric)
    if ensure_all_finite not in (True, False, "allow-nan"):
        raise ValueError(
            f"ensure_all_finite must be True, False or 'allow-nan', not {ensure_all_finite!r}"
        )
    n_threads = thread_count(n_jobs)
    read = partial(
        metric_rows,
        metric=metric,
        params=kwds,
        n_threads=n_threads,
        allow_nan=ensure_all_finite in (False, "allow-nan"),
        allow_inf=not ensure_all_finite,
    )
    rows = read(X, "X")
    columns = None if Y is None or Y is X else read(Y, "Y", categories=rows.categories)
    with progress_bar(verbose, "pairwise_distances") as progress:
        return core.distance_matrix(
            rows,
            columns,
            metric=metric,
            metric_params=kwds,
            out=out,
            n_jobs=n_jobs,
            progress=progress,
        )


def _holds_objects(X: Table) -> bool:
    """Return whether the samples are things other than rows of numbers, such as strings."""
    if hasattr(X, "shape"):
        return len(X.shape) == 1
    return any(isinstance(sample, str | bytes | set | frozenset | dict) for sample in X)


def _by_position(
    X: Table, Y: Table | None, metric: Callable[..., float]
) -> tuple[Table, Table | None, MetricLike]:
    """Return the same problem on one-column rows that hold the samples' positions."""
    samples = [*X] if Y is None or Y is X else [*X, *Y]
    first, second = np.split(np.arange(len(samples))[:, None], [len(X)])

    def between(a: Floats, b: Floats, **params: Any) -> float:
        return metric(samples[int(a[0])], samples[int(b[0])], **params)

    return first, None if Y is None or Y is X else second, between


def pairwise_distances_argmin_min(
    X: Table,
    Y: Table,
    *,
    axis: int = 1,
    metric: MetricLike = "euclidean",
    metric_kwargs: MetricParams = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> tuple[Indices, Floats]:
    """Return each row of `X`'s nearest row of `Y` and the distance to it, in no extra memory.

    Ties go to the lower index. `axis=0` swaps the roles of `X` and `Y`. The metrics are those of
    `pairwise_distances`, with their parameters in `metric_kwargs`.

    Examples
    --------
    >>> pairwise_distances_argmin_min([[0, 0], [9, 9]], [[9, 8], [3, 4]])
    (array([1, 0]), array([5., 1.]))
    """
    if axis not in (0, 1):
        raise ValueError(
            f"axis must be 1 (search Y for each row of X) or 0 (the reverse), not {axis!r}"
        )
    n_threads = thread_count(n_jobs)
    queries = metric_rows(X, "X", metric, metric_kwargs, n_threads)
    searched = metric_rows(Y, "Y", metric, metric_kwargs, n_threads, queries.categories)
    dtype = np.result_type(queries.dtype, searched.dtype)
    if axis == 0 and metric == "precomputed":
        queries, searched = as_rows(queries.matrix().T, "X", n_threads), queries
    elif axis == 0:
        queries, searched = searched, queries
    with progress_bar(verbose, "pairwise_distances_argmin_min") as progress:
        nearest, distances = core.nearest_row(
            queries,
            searched,
            metric=metric,
            metric_params=metric_kwargs,
            n_jobs=n_jobs,
            progress=progress,
        )
    # float32 stays float32, unless that would turn a distance into infinity.
    return nearest, distances.astype(dtype, copy=False) if distances.max() <= np.finfo(
        dtype
    ).max else distances


def pairwise_distances_argmin(
    X: Table,
    Y: Table,
    *,
    axis: int = 1,
    metric: MetricLike = "euclidean",
    metric_kwargs: MetricParams = None,
    n_jobs: int | None = None,
) -> Indices:
    """Return the first result of `pairwise_distances_argmin_min`.

    >>> pairwise_distances_argmin([[0, 0], [9, 9]], [[9, 8], [3, 4]])
    array([1, 0])
    """
    return pairwise_distances_argmin_min(
        X, Y, axis=axis, metric=metric, metric_kwargs=metric_kwargs, n_jobs=n_jobs
    )[0]
