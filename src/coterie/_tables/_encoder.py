"""The one encoder: it applies a schema to raw rows, in training and in prediction alike."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Flags, Floats, Indices, Table
from coterie._tables._holes import anchors_for, complete_from
from coterie._tables._needs import n_jobs_of, takes_sparse_rows
from coterie._tables._schema import Schema, is_sparse, rows_by_group
from coterie.core._blockwise import spans_of
from coterie.core._data import require_memory, scratch_array

# Among many levels, a rare one says little of a cluster, and may name a person.
_FEW_LEVELS, _LEAST_DESCRIBED_SHARE = 20, 0.01


def has_enough_cells(X: Table, needs: str) -> Flags:
    """Return which raw rows can have a label."""
    if needs == "none" or is_sparse(X) or not (missing := np.isnan(X)).any():
        return np.ones(X.shape[0], bool)
    return np.asarray(~(missing.any(axis=1) if needs == "all" else missing.all(axis=1)))


def scale_rows(schema: Schema, X: Table, groups: Indices | int) -> None:
    """Fill in and scale raw rows, in place."""
    is_scaled = schema.center.any() or (schema.scale != 1).any()
    if is_sparse(X):  # Such rows have no missing cells, and are never moved.
        owners = groups if isinstance(groups, int) else np.repeat(groups, np.diff(X.indptr))
        X.data /= schema.scale[owners, X.indices]
        return
    tails = () if schema.knees is None else np.flatnonzero(schema.knees.any(axis=0))
    for span in spans_of(*X.shape, in_cache=True):
        block, own = X[span], groups if isinstance(groups, int) else groups[span]
        if schema.fill is not None:
            np.copyto(block, schema.fill, where=np.isnan(block), casting="same_kind")
        if is_scaled:
            np.divide(block - schema.center[own], schema.scale[own], out=block, casting="same_kind")
        if schema.knees is not None and len(tails):
            block[:, tails] = _with_curved_tails(
                np.arcsinh, block[:, tails], schema.knees[own][..., tails]
            )
        if schema.knots is not None:
            parts = [(own, slice(None))] if isinstance(own, int) else enumerate(rows_by_group(own))
            for group, rows in parts:
                block[rows] = _ranked(schema, block[rows], schema.knots[group])


def _with_curved_tails(curve: Any, z: Floats, knees: Doubles) -> Doubles:
    """Apply a curve to the tails of the columns. A column whose knee is 0 stays linear."""
    has_tail = knees > 0
    return np.where(has_tail, knees * curve(z * has_tail / np.where(has_tail, knees, 1)), z)


def _ranked(schema: Schema, X: Floats, knots: Doubles) -> Floats:
    """Replace numbers by their ranks from 0 to 1. Equal values get the middle of their ranks."""
    ranks = np.linspace(0, 1, len(knots))
    for at in schema.numeric():
        cells, own = X[:, at].astype(np.float64), knots[:, at]
        X[:, at] = (np.interp(cells, own, ranks) + np.interp(-cells, -own[::-1], ranks[::-1])) / 2
    return X


def in_own_units(schema: Schema, X: Floats, group: int) -> Doubles:
    """Return dense scaled rows as the table had them."""
    straight = X if schema.knees is None else _with_curved_tails(np.sinh, X, schema.knees[group])
    raw = straight * schema.scale[group] + schema.center[group]
    if schema.knots is not None:
        ranks = np.linspace(0, 1, schema.knots.shape[1])
        for at in schema.numeric():
            raw[:, at] = np.interp(raw[:, at], ranks, schema.knots[group, :, at])
    return raw


def one_hot(schema: Schema, X: Floats, scratch: Path | None = None) -> Floats:
    """Return scaled rows with a feature for each level.

    A missing category has no level. If anchors are to complete the row, its features are NaN.
    """
    if not schema.one_hot:
        return X
    widths, categories, numbers = schema.widths(), schema.categorical(), schema.numeric()
    starts = np.cumsum(widths) - widths
    features = scratch_array((len(X), int(widths.sum())), X.dtype, scratch)
    for span in spans_of(*features.shape):
        block, out = X[span], features[span]
        out[:, starts[numbers]] = block[:, numbers]
        for at in categories:
            own, codes = out[:, starts[at] : starts[at] + widths[at]], block[:, at, None]
            weight = 1 if schema.level_weights is None else schema.level_weights[at]
            np.multiply(codes == np.arange(widths[at]), weight, out=own)
            if schema.anchors is not None:
                own[np.isnan(codes[:, 0])] = np.nan
    return features


def as_input(X: Table, estimator: Any) -> Table:
    """Return the features in a form that the estimator takes."""
    if not is_sparse(X) or takes_sparse_rows(estimator):
        return X
    what = f"A dense copy of the rows, for {type(estimator).__name__},"
    require_memory(8 * X.shape[0] * X.shape[1], what, "use a method that takes sparse rows")
    return X.toarray()


def encode(
    schema: Schema, estimators: list[Any], raw: Table, groups: Indices | None, needs: str
) -> Iterator[tuple[Indices, int, Table]]:
    """Yield, for each group, its rows that can have a label, its index, and their features."""
    if is_sparse(raw) and (schema.center.any() or schema.one_hot or schema.knots is not None):
        raw = raw.toarray()
    usable = has_enough_cells(raw, needs) & (groups is None or groups >= 0)
    if not len(rows := np.flatnonzero(usable)):
        return
    parts = [rows]
    if groups is not None:
        rows = rows[np.argsort(groups[rows], kind="stable")]
        parts = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
    # One-hot features may be many times as large as the raw rows.
    width = int(schema.widths().sum())
    for part in parts:
        group = 0 if groups is None else int(groups[part[0]])
        for span in spans_of(len(part), width) if schema.one_hot else [slice(None)]:
            X = raw[part[span]].astype(np.float32 if schema.single else np.float64, copy=False)
            scale_rows(schema, X, group)
            X = one_hot(schema, X)
            if schema.anchors is not None and not is_sparse(X) and np.isnan(X).any():
                complete_from(
                    anchors_for(schema, estimators[group], group), X, n_jobs_of(estimators[group])
                )
            yield part[span], group, as_input(X, estimators[group])


def decode_centers(schema: Schema, centers: Floats) -> NDArray[Any]:
    """Return the centers in the table's own units, each with its commonest level of a category."""
    widths = schema.widths()
    starts = np.cumsum(widths) - widths
    scaled = centers[:, starts]
    for at in schema.categorical() if schema.one_hot else ():
        shares = centers[:, starts[at] : starts[at] + widths[at]]
        scaled[:, at] = np.where(shares.max(axis=1) > 0, shares.argmax(axis=1), np.nan)
    raw = in_own_units(schema, scaled, 0)
    table = raw.astype(object) if schema.categorical() else raw
    for at in schema.categorical():
        codes = np.nan_to_num(raw[:, at], nan=-1).astype(np.intp)
        table[:, at] = np.array([*schema.level_names(at), None], object)[codes]
    return table


def described(schema: Schema, X: Floats, group: int) -> tuple[Doubles, list[str]]:
    """Return scaled rows in the table's units, with a column of 0 and 1 for each usual level."""
    raw, parts, names = in_own_units(schema, X, group), [], []
    if not schema.categorical():
        return raw, schema.columns
    for at, name in enumerate(schema.columns):
        if not (levels := schema.level_names(at)):
            parts.append(raw[:, at, None])
            names.append(name)
            continue
        codes = raw[:, at, None]
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(levels))
        is_shown = (counts >= _LEAST_DESCRIBED_SHARE * len(X)) | (len(levels) <= _FEW_LEVELS)
        is_shown[counts.argmax()] = True
        parts.append(np.where(np.isnan(codes), np.nan, codes == np.flatnonzero(is_shown)))
        names += [f"{name}={levels[code]}" for code in np.flatnonzero(is_shown)]
    return np.hstack(parts), names


def in_column_units(schema: Schema, weights: Doubles, offsets: Doubles) -> tuple[Doubles, Doubles]:
    """Return the coefficients and intercepts of an ungrouped linear model for unscaled columns."""
    center, scale = (np.repeat(own[0], schema.widths()) for own in (schema.center, schema.scale))
    return weights / scale, offsets - (weights / scale) @ center
