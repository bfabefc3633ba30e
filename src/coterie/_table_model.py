"""What the command line saves: estimators, and how a table's columns become their input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._blockwise._blocks import spans_of
from coterie._types import Doubles, Floats, Indices, Labels

# The label of a row that has a missing cell, or whose group has no model. Noise is -1.
UNLABELLED = np.iinfo(np.int32).min

Levels = NDArray[np.str_]


@dataclass
class TableModel:
    """Raw rows have a number for each column: for text, its place among the column's `levels`.

    A text that is not among them gets the next place. `center` and `scale` have a row for each
    group, and a table without groups is one group.
    """

    columns: list[str]
    levels: list[Levels | None]
    low: Doubles
    high: Doubles
    center: Doubles
    scale: Doubles
    fill: Doubles | None = None  # What stands in for a missing cell.
    takes_missing: bool = False
    one_hot: bool = False
    single: bool = False  # Whether the estimators saw float32.
    by: list[str] = field(default_factory=list)
    keys: list[tuple[str, ...]] = field(default_factory=lambda: [()])
    estimators: list[Any] = field(default_factory=list)
    classes: NDArray[Any] | None = None  # A classifier predicts places among these.

    def predict(self, table: Mapping[str, Any]) -> Any:
        """Labels for a data frame, or a dict of columns, masked where a row cannot have one."""
        if absent := [name for name in (*self.columns, *self.by) if name not in table]:
            raise ValueError(
                f"The table has no column {absent[0]!r}, which the model needs; add it"
            )
        columns = [
            _as_numbers(table[name], levels)
            for name, levels in zip(self.columns, self.levels, strict=True)
        ]
        raw, groups = np.column_stack(columns), None
        if self.by:
            keys = zip(
                *(np.char.strip(np.asarray(table[name], str)).tolist() for name in self.by),
                strict=True,
            )
            groups = self.groups_of(list(keys))
        codes = self.label(raw, groups)
        blank = codes == UNLABELLED
        return np.ma.array(
            codes if self.classes is None else self.classes[np.where(blank, 0, codes)], mask=blank
        )

    def groups_of(self, keys: list[tuple[str, ...]]) -> Indices:
        """-1 for a key that has no estimator."""
        places = {key: place for place, key in enumerate(self.keys)}
        return np.array([places.get(key, -1) for key in keys], np.int64)

    def label(self, raw: Floats, groups: Indices | None) -> Labels:
        usable = np.ones(len(raw), bool) if groups is None else groups >= 0
        if self.fill is None and not self.takes_missing:
            usable &= ~np.isnan(raw).any(axis=1)
        labels, rows = np.full(len(raw), UNLABELLED, np.int32), np.flatnonzero(usable)
        if not len(rows):
            return labels
        parts = [rows]
        if groups is not None:
            rows = rows[np.argsort(groups[rows], kind="stable")]
            parts = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
        for part in parts:
            group = 0 if groups is None else int(groups[part[0]])
            X: Floats = raw[part].astype(np.float32 if self.single else np.float64, copy=False)
            self.normalize(X, group)
            labels[part] = self.estimators[group].predict(self.encode(X))
        return labels

    def normalize(self, X: Floats, groups: Indices | int) -> None:
        """Fill in and scale raw rows, in place."""
        is_scaled = self.center.any() or (self.scale != 1).any()
        for span in spans_of(*X.shape, in_cache=True):
            block, own = X[span], groups if isinstance(groups, int) else groups[span]
            if self.fill is not None:
                np.copyto(block, self.fill, where=np.isnan(block), casting="same_kind")
            if is_scaled:
                moved = block - self.center[own]
                np.divide(moved, self.scale[own], out=block, casting="same_kind")

    def encode(self, X: Floats) -> Floats:
        """Normalized rows as the estimators take them."""
        return self.spread_levels(X) if self.one_hot else X

    def spread_levels(self, X: Floats) -> Floats:
        """Each text column as a column of 0 and 1 for each of its levels."""
        parts = [
            column if levels is None else column == np.arange(len(levels))
            for column, levels in zip(X.T[:, :, None], self.levels, strict=True)
        ]
        return np.hstack(parts, dtype=X.dtype)

    def spread_names(self) -> list[str]:
        return [
            title
            for name, levels in zip(self.columns, self.levels, strict=True)
            for title in ([name] if levels is None else [f"{name}={level}" for level in levels])
        ]


def _as_numbers(column: Any, levels: Levels | None) -> Doubles:
    if levels is None:
        return np.asarray(column, np.float64)
    cells = np.asarray(column, object)
    missing = column.isna() if hasattr(column, "isna") else np.equal(cells, np.array(None))
    return places_among(np.where(missing, "", np.char.strip(cells.astype(str))), levels, "")


def places_among(text: Levels, levels: Levels, missing: str) -> Doubles:
    places = np.where(np.isin(text, levels), np.searchsorted(levels, text), len(levels))
    return np.where(text == missing, np.nan, places)
