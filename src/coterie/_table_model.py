"""What the command line saves: estimators, and how a table's columns become their input."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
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
    na: list[str] = field(default_factory=list)  # Cells that meant a missing value in training.

    def predict(self, table: Mapping[str, Any]) -> Any:
        """Labels for a data frame, or a dict of columns, masked where a row cannot have one."""
        if absent := [name for name in (*self.columns, *self.by) if name not in table]:
            raise ValueError(
                f"The table has no column {absent[0]!r}, which the model needs; add it"
            )
        columns = [
            _as_numbers(table[name], levels, self.na)
            for name, levels in zip(self.columns, self.levels, strict=True)
        ]
        raw, groups = np.column_stack(columns), None
        if self.by:
            keys = zip(
                *(np.char.strip(np.asarray(table[name], str)).tolist() for name in self.by),
                strict=True,
            )
            groups = self.groups_of(list(keys))
        for notice in self.notices(self.count_strange(columns), count_strangers(groups)):
            warnings.warn(notice, stacklevel=2)
        codes = self.label(raw, groups)
        blank = codes == UNLABELLED
        return np.ma.array(
            codes if self.classes is None else self.classes[np.where(blank, 0, codes)], mask=blank
        )

    def groups_of(self, keys: list[tuple[str, ...]]) -> Indices:
        """-1 for a key that has no estimator."""
        places = {key: place for place, key in enumerate(self.keys)}
        known = [sorted(set(cells)) for cells in zip(*self.keys, strict=True)]
        columns = map(respelled, zip(*keys, strict=True), known)
        return np.array([places.get(key, -1) for key in zip(*columns, strict=True)], np.int64)

    def count_strange(self, columns: Sequence[Floats]) -> Indices:
        """New texts, and numbers outside the training range by more than half its width."""
        margins = (self.high - self.low) / 2
        limits = zip(self.low - margins, self.high + margins, strict=True)
        return np.array(
            [
                np.sum((own < low) | (own > high) if levels is None else own == len(levels))
                for own, levels, (low, high) in zip(columns, self.levels, limits, strict=True)
            ]
        )

    def notices(self, n_strange: Indices, n_strangers: int) -> list[str]:
        """On the strange cells of each column, and the rows of no known group."""
        found = [
            f"{n_strange[at]:,} value(s) of {self.columns[at]!r} lie far outside the training "
            f"range, {self.low[at]:.6g} to {self.high[at]:.6g}; check their unit"
            if self.levels[at] is None
            else f"{n_strange[at]:,} cell(s) of {self.columns[at]!r} hold a text that training "
            "never saw"
            for at in np.flatnonzero(n_strange)
        ]
        if n_strangers:
            found.append(
                f"{n_strangers:,} row(s) are of no group that the model knows, and have no label"
            )
        return found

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


def count_strangers(groups: Indices | None) -> int:
    return 0 if groups is None else int((groups < 0).sum())


def _as_numbers(column: Any, levels: Levels | None, na: list[str]) -> Doubles:
    if levels is None and not na:
        return np.asarray(column, np.float64)
    cells = np.asarray(column, object)
    text = np.char.strip(cells.astype(str))
    # Only NaN differs from itself.
    missing = column.isna() if hasattr(column, "isna") else [c is None or c != c for c in cells]
    missing = np.asarray(missing, bool) | np.isin(respelled(text.tolist(), na), [*na, ""])
    if levels is None:
        return np.where(missing, np.nan, cells).astype(np.float64)
    return places_among(
        np.where(missing, "", respelled(text.tolist(), levels.tolist())), levels, ""
    )


def _meaning(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def respelled(texts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each text as the one known text that means the same, if any: true for True, 7 for 7.0.

    Parquet, pandas and spreadsheets each spell these values in their own way.
    """
    spellings: dict[object, list[str]] = {}
    for text in known:
        spellings.setdefault(_meaning(text), []).append(text)
    alike = {text: spellings.get(_meaning(text), []) for text in set(texts)}
    return [alike[text][0] if len(alike[text]) == 1 else text for text in texts]


def places_among(text: Levels, levels: Levels, missing: str) -> Doubles:
    places = np.where(np.isin(text, levels), np.searchsorted(levels, text), len(levels))
    return np.where(text == missing, np.nan, places)
