"""An estimator's fitted metric, and the search for new rows' neighbors among its stored rows."""

import warnings
from numbers import Real
from typing import Any

from coterie._common import Doubles, Indices, MetricLike, MetricParams
from coterie.core._data import Rows, as_rows
from coterie.core._metric import (
    MINKOWSKI_KINDS,
    Metric,
    Pairs,
    make_pairs,
    pair_up,
    present_magnitude,
)
from coterie.core._neighbors import find_nearest, tree_for


def effective_metric(
    metric: MetricLike, p: float | None, params: MetricParams
) -> tuple[MetricLike, dict[str, Any]]:
    """Return the metric and its parameters, with an estimator's separate `p` merged in."""
    merged = dict(params or {})
    if hasattr(metric, "pairwise"):
        return _named(metric)
    if "p" in merged and p is not None:
        warnings.warn(
            "Parameter p is found in metric_params. The corresponding parameter from __init__ is "
            "ignored. Set p=None",
            SyntaxWarning,
            stacklevel=5,
        )
    if metric == "pyfunc" and "func" in merged:
        return merged.pop("func"), merged
    if metric not in ("minkowski", "p"):
        return metric, merged
    p = merged.pop("p", 2 if p is None else p)
    if isinstance(p, Real) and 0 < float(p) < 1:
        warnings.warn(
            "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. Continuing the "
            "execution with `algorithm='brute'`.",
            stacklevel=5,
        )
    if p in MINKOWSKI_KINDS and merged.get("w") is None:
        merged.pop("w", None)
        return MINKOWSKI_KINDS[p], merged
    return "minkowski", {"p": p, "w": None, **merged}


def _named(metric: Any) -> tuple[MetricLike, dict[str, Any]]:
    """Return the name and parameters of a scikit-learn metric object, so that we compute it."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *own = metric.__getstate__()
    if name == "pyfunc":
        return own[0], own[1]
    parameters: dict[str, dict[str, Any]] = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, parameters.get(name, {})


def training_pairs(rows: Rows, metric: MetricLike, params: MetricParams, n_threads: int) -> Pairs:
    if metric == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be square. Input is a {rows.shape[0]}x{rows.shape[1]} "
            "matrix. Pass the distances between the rows, or name the metric to compute"
        )
    return make_pairs(rows, None, metric, params, n_threads)


def stored_rows(metric: Metric, stored: Any, n_threads: int) -> Rows:
    """Check the training rows that an estimator has kept."""
    rows = as_rows(
        stored,
        "X",
        n_threads,
        allow_nan=metric.may_hold_nan,
        allow_inf=metric.kind == "callback",
        compact=True,
    )
    if metric.is_mixed:  # The magnitude must come from the values that are not NaN.
        return rows._replace(magnitude=present_magnitude(rows.values))
    return rows


def pairs_with_stored(
    metric: Metric, rows: Rows, stored: Any, indices: Indices | None, n_threads: int
) -> Pairs:
    """Pair new rows with the `stored` ones: the training rows at `indices`, or all of them."""
    queries = metric.prepare(rows, "X", n_threads)
    if metric.kind != "precomputed":
        known = stored_rows(metric, stored, n_threads)
        return pair_up(metric, queries, metric.prepare(known, "X", n_threads))
    if indices is not None:
        queries = as_rows(queries.matrix()[:, indices], "X", n_threads, allow_inf=True)
    return pair_up(metric, queries, None)


def nearest_stored(
    metric: Metric, rows: Rows, stored: Any, indices: Indices | None, n_threads: int
) -> tuple[Indices, Doubles]:
    """Return each new row's nearest stored row and the distance, or -1 and infinity if none."""
    pairs = pairs_with_stored(metric, rows, stored, indices, n_threads)
    nearest, distances = find_nearest(
        pairs, tree_for(pairs, "auto", n_threads), 1, n_threads, allow_fewer=True
    )
    return nearest[:, 0], distances[:, 0]
