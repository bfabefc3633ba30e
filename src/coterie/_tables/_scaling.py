"""Learning how to fill in and scale a table's columns."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Floats, Indices, Table
from coterie._tables._model import Column, TableRecord, is_sparse, rows_by_group
from coterie.core._blockwise import spans_of

SCALES = ("standard", "range", "robust", "quantile", "none")
# The quantile scale keeps so many values of a column: in a whole table, and in each of its groups.
_KNOTS, _KNOTS_IN_A_GROUP = 1000, 100


def _strips(X: Floats) -> Iterator[Doubles]:
    """Transposed copies, since NumPy is slow to reduce short rows."""
    return (X[span].T.astype(np.float64, order="C") for span in spans_of(*X.shape, in_cache=True))


def _extremes(X: Table) -> tuple[Doubles, Doubles]:
    """0 for a column that has no value."""
    if is_sparse(X):
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    low, high = np.full((2, X.shape[1]), np.nan)
    for strip in _strips(X):
        low, high = np.fmin(low, np.fmin.reduce(strip, 1)), np.fmax(high, np.fmax.reduce(strip, 1))
    return np.nan_to_num(low), np.nan_to_num(high)


def _moments(X: Floats, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    """Means and deviations of the cells that are there.

    They are taken on the scale of 0 to 1, where nothing overflows or cancels, and a constant column
    is exactly 0.
    """
    width = np.where(high > low, high - low, 1)
    counts, sums, squares = np.zeros((3, X.shape[1]))
    for strip in _strips(X):
        strip -= low[:, None]
        strip /= width[:, None]
        counts += strip.shape[1]
        if np.isnan(own := strip.sum(axis=1)).any():
            counts -= np.isnan(strip).sum(axis=1)
            own = np.nan_to_num(strip, copy=False).sum(axis=1)
        sums += own
        squares += np.einsum("ij,ij->i", strip, strip)
    means = sums / np.maximum(counts, 1)
    variances = np.maximum(squares / np.maximum(counts, 1) - means**2, 0)
    return low + width * means, width * np.sqrt(variances)


def _sparse_deviations(X: Table) -> Doubles:
    (n, d), means = X.shape, X.mean(axis=0)
    n_zeros = n - np.bincount(X.indices, minlength=d)
    squares = np.bincount(X.indices, (X.data - means[X.indices]) ** 2, d) + n_zeros * means**2
    return np.sqrt(squares / n)


def _quantiles(X: Floats, shares: ArrayLike) -> Doubles:
    """Of the cells that are there, by share and column. 0 for a column that has none."""
    found = np.zeros((np.size(shares), X.shape[1]))
    for at, cells in enumerate(X.T):
        if len(present := np.sort(cells[~np.isnan(cells)]).astype(np.float64)):
            places = np.multiply(shares, len(present) - 1)
            found[:, at] = np.interp(places, np.arange(len(present)), present)
    return found


def _scaling(X: Table, scale: str, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    if is_sparse(X):  # Moving a column would fill in its zeros.
        center = np.zeros_like(low)
        spread = _sparse_deviations(X) * (high > low) if scale == "standard" else high - low
    elif scale == "robust":
        lower, center, upper = _quantiles(X, [0.25, 0.5, 0.75])
        spread = upper - lower
    else:
        center, spread = _moments(X, low, high) if scale == "standard" else (low, high - low)
    return center, np.where(spread > 0, spread, 1)


def _fill(
    X: Floats, columns: Sequence[Column], impute: str, low: Doubles, high: Doubles
) -> Doubles:
    """For text, the most frequent level."""
    fill = _moments(X, low, high)[0]
    for at, column in enumerate(columns):
        if column.levels is not None or impute == "median":
            present = X[:, at][~np.isnan(X[:, at])]
            if len(present):
                fill[at] = (
                    np.median(present)
                    if column.levels is None
                    else np.bincount(present.astype(int)).argmax()
                )
    return fill


def learn_scaling(
    X: Table,
    columns: Sequence[Column],
    scale: str,
    impute: str | None,
    takes_text: bool,
    groups: Indices | None = None,
) -> TableRecord:
    """A model with no estimator yet. Each group is scaled as if it were a table of its own."""
    low, high = _extremes(X)
    is_text = np.array([column.levels is not None for column in columns])
    n_groups = 1 if groups is None else int(groups.max()) + 1
    center, spread = np.zeros((n_groups, len(columns))), np.ones((n_groups, len(columns)))
    knots = None
    if scale in ("robust", "quantile") and is_sparse(X):
        raise ValueError(f"the {scale} scale would fill in the zeros of sparse rows; use another")
    if scale == "degrees":
        spread *= 180 / np.pi
    elif scale == "quantile":
        parts = [X] if groups is None else (X[rows] for rows in rows_by_group(groups))
        shares = np.linspace(0, 1, _KNOTS if groups is None else _KNOTS_IN_A_GROUP)
        knots = np.array([_quantiles(part, shares) for part in parts])
    elif scale != "none" and groups is None:
        center[0], spread[0] = _scaling(X, scale, low, high)
    elif scale != "none" and groups is not None:
        for group, rows in enumerate(rows_by_group(groups)):
            center[group], spread[group] = _scaling(X[rows], scale, *_extremes(X[rows]))
    center[:, is_text], spread[:, is_text] = 0, 1
    fills = impute in ("mean", "median") and not is_sparse(X)
    return TableRecord(
        [column.name for column in columns],
        [column.levels for column in columns],
        low,
        high,
        center,
        spread,
        fill=_fill(X, columns, str(impute), low, high) if fills else None,
        takes_missing=impute == "method",
        one_hot=bool(is_text.any()) and not takes_text,
        single=X.dtype == np.float32,
        knots=knots,
    )
