"""Learning how to fill in and scale a table's columns."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Floats, Indices, Option, Table, TableError
from coterie._tables._auto_scaling import auto_scaling
from coterie._tables._schema import Schema, is_sparse, parts_of
from coterie.core._blockwise import spans_of

# The quantile scale keeps so many values of a column: in a whole table, and in each of its groups.
_KNOTS, _KNOTS_IN_A_GROUP = 1000, 100
# The standard deviation of a typical scaled column: a uniform one, or a normal one for "robust".
_TYPICAL_DEVIATIONS = {"auto": 1, "standard": 1, "robust": 0.74, "range": 0.29, "quantile": 0.29}


def _strips(X: Floats) -> Iterator[Doubles]:
    """Yield transposed copies, since NumPy is slow to reduce short rows."""
    return (X[span].T.astype(np.float64, order="C") for span in spans_of(*X.shape, in_cache=True))


def extremes(X: Table) -> tuple[Doubles, Doubles]:
    """Return each column's least and greatest value, or 0 if it has none."""
    if is_sparse(X):
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    low, high = np.full((2, X.shape[1]), np.nan)
    for strip in _strips(X):
        low, high = np.fmin(low, np.fmin.reduce(strip, 1)), np.fmax(high, np.fmax.reduce(strip, 1))
    return np.nan_to_num(low), np.nan_to_num(high)


def _moments(X: Floats, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    """Return the means and standard deviations of the cells that are there.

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
    """Return each column's quantiles, ignoring missing cells. An empty column gets 0."""
    found = np.zeros((np.size(shares), X.shape[1]))
    for at, cells in enumerate(X.T):
        if len(present := np.sort(cells[~np.isnan(cells)]).astype(np.float64)):
            positions = np.multiply(shares, len(present) - 1)
            found[:, at] = np.interp(positions, np.arange(len(present)), present)
    return found


def _linear_scaling(X: Table, method: str, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    if is_sparse(X):  # Moving a column would fill in its zeros.
        spread = _sparse_deviations(X) * (high > low) if method == "standard" else high - low
        return np.zeros_like(low), spread
    if method == "robust":
        lower, center, upper = _quantiles(X, [0.25, 0.5, 0.75])
        return center, upper - lower
    return (low, high - low) if method == "range" else _moments(X, low, high)


def learn_scaling(
    schema: Schema, X: Table, groups: Indices | None, *, tames_tails: bool
) -> tuple[Schema, dict[str, list[str]]]:
    """Return the schema with ranges and scales, and the columns that "auto" treats specially.

    Each group is scaled as if it were a table of its own.
    """
    method, parts, (low, high) = schema.scaling, parts_of(groups), extremes(X)
    center, knees = np.zeros((2, len(parts), X.shape[1]))
    scale, knots, special = np.ones_like(center), None, dict[str, list[str]]()
    if method in ("robust", "quantile") and is_sparse(X):
        raise TableError(
            Option("scale", method), " would fill in the zeros of sparse rows; use another"
        )
    if method == "degrees":
        scale *= 180 / np.pi
    elif method == "quantile":
        shares = np.linspace(0, 1, _KNOTS if groups is None else _KNOTS_IN_A_GROUP)
        knots = np.array([_quantiles(X[rows], shares) for rows in parts])
    elif method != "none":
        for group, rows in enumerate(parts):
            own = X[rows]
            ends = (low, high) if groups is None else extremes(own)
            center[group], scale[group] = _linear_scaling(own, method, *ends)
            if method == "auto":
                found = auto_scaling(schema, own, *ends, center[group], scale[group], tames_tails)
                center[group], scale[group], knees[group], special = found
    categories = schema.categorical()
    center[:, categories], scale[:, categories] = 0, 1
    scale[scale <= 0] = 1
    learned = replace(schema, low=low, high=high, center=center, scale=scale, knots=knots)
    learned.knees = knees if knees.any() else None
    return learned, special if groups is None else {}


def level_weights(schema: Schema) -> Doubles | None:
    """Return the weights with which a category varies as much as one scaled numeric column.

    That holds when its levels are equally common. A rare level is thus not inflated.
    """
    if not schema.one_hot or schema.scaling not in _TYPICAL_DEVIATIONS:
        return None
    n_levels = np.maximum(schema.widths(), 2)
    return np.asarray(_TYPICAL_DEVIATIONS[schema.scaling] / np.sqrt(1 - 1 / n_levels))


def learn_fill(schema: Schema, X: Floats, impute: str) -> Doubles:
    """Return each column's mean or median. A category gets its commonest level only on request."""
    fill = _moments(X, *extremes(X))[0] if impute == "mean" else _quantiles(X, [0.5])[0]
    for at in schema.categorical():
        codes = X[:, at][~np.isnan(X[:, at])].astype(np.intp)
        fill[at] = np.nan if impute == "auto" else np.bincount(codes, minlength=1).argmax()
    return fill
