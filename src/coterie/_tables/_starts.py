"""Where a clusterer starts: so that the seed hardly matters, or where an earlier model ended."""

from collections.abc import Collection
from typing import Any

import numpy as np

from coterie._base import Estimator, as_fitted
from coterie._common import Doubles, Floats, Labels, Table
from coterie._tables._holes import centers_of
from coterie._tables._needs import copy_with, count_name, is_default, limits_sizes
from coterie._tables._schema import is_sparse, rows_by_group
from coterie._tables._search import USUAL_ITERATIONS, WORK, best_centers, work_of
from coterie.cluster import KMeans

# Methods other than k-means get a number of starts beforehand.
_MOST_STARTS = 10


def with_more_starts(estimator: Any, X: Table, given: Collection[str]) -> Any:
    """Return a copy with as many starts as the budget allows, unless the user set their number."""
    if not _leaves_starts_open(estimator, given) or not (name := count_name(estimator)):
        return estimator
    (n_rows, n_features), size = X.shape, getattr(estimator, name) or 1
    if hasattr(estimator, "covariance_type"):
        size *= n_features
    elif hasattr(estimator, "metric_params"):  # Any row may become a center.
        size = n_rows
    work = USUAL_ITERATIONS * work_of(n_rows, size, n_features)
    n_starts = int(min(WORK // work, _MOST_STARTS))
    is_more = n_starts > (1 if estimator.n_init == "auto" else estimator.n_init)
    return copy_with(estimator, n_init=n_starts) if is_more else estimator


def _leaves_starts_open(estimator: Any, given: Collection[str]) -> bool:
    if not isinstance(estimator, Estimator) or not hasattr(estimator, "n_init"):
        return False
    names = {"n_init", "init", "means_init"} & estimator.get_params(deep=False).keys()
    return all(name not in given and is_default(estimator, name) for name in names)


def well_started(estimator: Any, X: Table, weights: Doubles | None, given: Collection[str]) -> Any:
    """Return a copy whose result hardly depends on its seed.

    k-means gets the best centers of a search. That start is the same whether the rows are then in
    memory, on disk or on a cluster.
    """
    is_plain = type(estimator) is KMeans and not limits_sizes(estimator) and not estimator.refine
    if not is_plain or not _leaves_starts_open(estimator, given):
        return with_more_starts(estimator, X, given)
    centers = best_centers(estimator, X, weights)
    return estimator if centers is None else copy_with(estimator, init=centers, n_init=1)


def started_like(estimator: Any, old: Any | None, X: Table, old_labels: Labels) -> Any | None:
    """Return a copy that starts where an earlier model ended, or None if it cannot.

    `old` is that model's estimator if it saw the same features. Otherwise the start is the mean of
    the rows to which it gives each label.
    """
    k, centers = getattr(estimator, count_name(estimator) or "", None), None
    if old is not None:
        centers = centers_of(old := as_fitted(old))
    if centers is None and not is_sparse(X):
        clusters = rows_by_group(np.maximum(old_labels, -1) + 1)[1:]
        centers = np.array([X[rows].mean(axis=0) for rows in clusters if len(rows)])
    if centers is None or len(centers) != k or not (start := _start_at(estimator, old, centers, X)):
        return None
    return copy_with(estimator, **start, **({"n_init": 1} if hasattr(estimator, "n_init") else {}))


def _start_at(estimator: Any, old: Any, centers: Floats, X: Table) -> dict[str, Any]:
    """Return the parameters that make it start at these centers."""
    if hasattr(estimator, "means_init"):
        is_alike = getattr(old, "covariance_type", None) == estimator.covariance_type
        shapes = (
            {"weights_init": old.weights_, "precisions_init": old.precisions_} if is_alike else {}
        )
        return {"means_init": centers, **shapes}
    if "array-like" not in estimator._parameter_constraints.get("init", ()):
        return {}
    if not hasattr(estimator, "metric_params"):
        return {"init": centers}
    # Medoids start at rows.
    if type(old) is not type(estimator):
        return {}
    rows = np.unique(np.nanargmin(old.transform(X), axis=0))
    return {"init": rows} if len(rows) == len(centers) else {}
