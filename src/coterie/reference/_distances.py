"""Each metric's formula, in float64."""

from typing import Any

import numpy as np

from coterie._common import (
    Buffer,
    Buffers,
    Doubles,
    Floats,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Table,
)


def dense(X: Table) -> Doubles:
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)


def result_type(*tables: Table) -> type[np.floating[Any]]:
    single = all(getattr(X, "dtype", None) == np.float32 for X in tables)
    return np.float32 if single else np.float64


def written(out: Buffers, *results: Any) -> Any:
    """Return the results, copied into `out` if it is given."""
    if out is None:
        return results
    arrays = tuple(np.asarray(each) for each in out)
    for array, result in zip(arrays, results, strict=True):
        array[...] = result
    return arrays


def total(terms: Any) -> Doubles:
    """Sum over the features in order. The rounding is part of what defines a tie."""
    return np.cumsum(terms, axis=-1, dtype=np.float64)[..., -1]


def _ratio(top: Doubles, bottom: Doubles) -> Doubles:
    with np.errstate(divide="ignore"):
        return np.divide(top, bottom, out=np.zeros_like(top), where=top != 0)


def _cosine(x: Doubles, y: Doubles) -> Doubles:
    x_scale, y_scale = (
        _ratio(1.0 * total(v * v).astype(bool), np.sqrt(total(v * v))) for v in (x, y)
    )
    distance = np.minimum(1 - total(x * y) * (x_scale * y_scale), 2)
    # Small angles cancel in that form; half the squared chord is the same number.
    chord = total((x * x_scale[..., None] - y * y_scale[..., None]) ** 2)
    return np.where(distance < 1e-4, chord / 2, distance)


def _haversine(x: Doubles, y: Doubles) -> Doubles:
    north, east = np.moveaxis(np.sin((x - y) / 2) ** 2, -1, 0)
    return 2 * np.arcsin(
        np.sqrt(np.minimum(north + np.cos(x[..., 0]) * np.cos(y[..., 0]) * east, 1))
    )


def _boolean(X: Any, Y: Any, metric: str) -> Doubles:
    """Count the features that are set in both rows, in only one of them, and in neither."""
    both, only_x, only_y, neither = (1.0 * x @ y.T for x in (X, ~X) for y in (Y, ~Y))
    unequal, n = only_x + only_y, X.shape[1]
    top, bottom = {
        "jaccard": (unequal, unequal + both),
        "dice": (unequal, unequal + 2 * both),
        "rogerstanimoto": (2 * unequal, n + unequal),
        "russellrao": (n - both, n),
        "sokalsneath": (2 * unequal, 2 * unequal + both),
        "yule": (2 * only_x * only_y, both * neither + only_x * only_y),
    }[metric]
    return _ratio(top, bottom)


def _table(X: Doubles, Y: Doubles, metric: MetricLike, params: dict[str, Any]) -> Doubles:
    if callable(metric):
        return np.array([[metric(x, y, **params) for y in Y] for x in X], np.float64)
    if metric == "precomputed":
        return X.copy()
    x, y = X[:, None], Y[None]
    gap, w, p = np.abs(x - y), np.asarray(params.get("w", 1.0)), params.get("p", 2)
    if metric == "minkowski":
        metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p, metric)
    match metric:
        case "sqeuclidean":
            return total(gap**2 * w)
        case "euclidean" | "l2":
            return np.sqrt(total(gap**2 * w))
        case "manhattan" | "cityblock" | "l1":
            return total(gap * w)
        case "chebyshev":
            return gap.max(axis=-1)
        case "minkowski":
            return total(gap**p * w) ** (1 / p)
        case "cosine":
            return _cosine(x, y)
        case "correlation":
            return _cosine(x - x.mean(axis=-1, keepdims=True), y - y.mean(axis=-1, keepdims=True))
        case "seuclidean":
            variances = np.asarray(params["V"]) if "V" in params else X.var(axis=0, ddof=1)
            return np.sqrt(total(gap**2 * (1 / variances)))
        case "mahalanobis":
            VI = (
                params["VI"]
                if "VI" in params
                else np.linalg.inv(np.atleast_2d(params.get("V", np.cov(X.T))))
            )
            return np.sqrt(total((x - y) @ VI * (x - y)))
        case "canberra":
            return total(_ratio(gap, np.abs(x) + np.abs(y)))
        case "braycurtis":
            return _ratio(total(gap), total(np.abs(x + y)))
        case "hamming":
            return total(x != y) / X.shape[1]
        case "jaccard" | "dice" | "rogerstanimoto" | "russellrao" | "sokalsneath" | "yule":
            return _boolean(X != 0, Y != 0, metric)
        case "packed_hamming" | "packed_jaccard":
            A, B = (dense(np.unpackbits(side.astype(np.uint8), axis=1)) for side in (X, Y))
            return _table(A, B, metric.removeprefix("packed_"), params)
        case "haversine":
            return _haversine(x, y)
    from scipy.spatial.distance import cdist

    return cdist(X, Y, metric, **params)


def _gower(X: Table, Y: Table, params: dict[str, Any]) -> Doubles:
    """Return Gower's distances. None and NaN are missing; text and `categorical` are categories."""
    cells, n = np.vstack([np.asarray(X, object), np.asarray(Y, object)]), len(X)
    terms, shared = [], []
    for j, column in enumerate(cells.T):
        present = np.array([cell is not None and cell == cell for cell in column])
        named = j in params.get("categorical", ()) or any(isinstance(cell, str) for cell in column)
        term = 1.0 * (column[:n, None] != column[n:])
        if not named and present.any():
            x = np.where(present, column, np.nan).astype(np.float64)
            span = params["ranges"][j] if "ranges" in params else np.ptp(x[present])
            term = np.minimum(np.abs(x[:n, None] - x[n:]) * (1 / span), 1) if span else term
        shared.append((present[:n, None] & present[n:]) * params.get("w", [1] * len(cells.T))[j])
        terms.append(np.where(shared[-1], term, 0) * shared[-1])
    top, bottom = total(np.dstack(terms)), total(np.dstack(shared))
    return np.where(bottom > 0, _ratio(top, bottom), 1)


def exact_table(X: Table, Y: Table | None, metric: MetricLike, params: MetricParams) -> Doubles:
    """Return the float64 distances by which every decision is made."""
    other, given = X if Y is None else Y, dict(params or {})
    table = (
        _gower(X, other, given)
        if metric == "gower"
        else _table(dense(X), dense(other), metric, given)
    )
    if Y is None and metric != "precomputed":
        np.fill_diagonal(table, 0)
    return table


def distance_matrix(
    X: Table,
    Y: Table | None = None,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    out: Buffer | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """Return distances from each row of `X` to each row of `Y`, or of `X` itself."""
    table = exact_table(X, None if Y is X else Y, metric, metric_params)
    if out is None:
        return table if metric == "gower" else table.astype(result_type(X, X if Y is None else Y))
    return written((out,), table)[0]


def nearest_row(
    X: Table,
    Y: Table,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Indices, Doubles]:
    """Return for each row of `X`, the nearest row of `Y` and the distance to it."""
    table = exact_table(X, Y, metric, metric_params)
    return table.argmin(axis=1), table.min(axis=1)
