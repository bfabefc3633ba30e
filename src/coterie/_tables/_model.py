"""Estimators, and how a table's columns become their input. The command line saves this."""

import functools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import Doubles, Indices, Labels, Table
from coterie._tables._dates import as_iso, day_comes_first
from coterie.core._blockwise import spans_of
from coterie.core._data import column_names, read_column, require_memory
from coterie.core._metric import takes_sparse

# The label of a row that has a missing cell, or whose group has no model. Noise is -1.
UNLABELLED = np.iinfo(np.int32).min

# In a column of numbers these can mean nothing else. Among text, NA may be Namibia.
MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "#na", "nan", "null", "none", "<na>", "?"})
ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
SECONDS_PER_DAY = 86_400

Levels = NDArray[np.str_]


class Column(NamedTuple):
    """A feature or a key. `levels` is None for numbers; `item` is a place within a list."""

    name: str
    place: int
    levels: Levels | None = None
    item: int | None = None


@dataclass
class TableRecord:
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
    # For the quantile scale: each group's values at evenly spaced ranks, by rank and column.
    knots: Doubles | None = None
    # For the columns of durations and times of day: the seconds that 1 stood for in training.
    ticks: dict[str, float] = field(default_factory=dict)

    def predict(self, table: Mapping[str, Any]) -> Any:
        """Labels for a data frame, or a dict of columns, masked where a row cannot have one."""
        found = _columns_of(table, [*self.columns, *self.by])
        columns = [
            _as_numbers(name, found[name], levels, self.na)
            for name, levels in zip(self.columns, self.levels, strict=True)
        ]
        raw, groups = np.column_stack(columns), None
        if self.by:
            keys = zip(
                *(np.char.strip(np.asarray(found[name], str)).tolist() for name in self.by),
                strict=True,
            )
            groups = self.groups_of(list(keys))
        for notice in self.notices(self.count_strange(raw), count_strangers(groups)):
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

    def count_strange(self, raw: Table) -> Indices:
        """New texts, and numbers outside the training range by more than half its width."""
        margins = (self.high - self.low) / 2
        low, high = self.low - margins, self.high + margins
        if is_sparse(raw):
            strange = (raw.data < low[raw.indices]) | (raw.data > high[raw.indices])
            return np.bincount(raw.indices[strange], minlength=raw.shape[1])
        for at, levels in enumerate(self.levels):
            if levels is not None:
                low[at], high[at] = 0, len(levels) - 1
        return np.count_nonzero((raw < low) | (raw > high), axis=0)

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

    def label(self, raw: Table, groups: Indices | None) -> Labels:
        labels = np.full(raw.shape[0], UNLABELLED, np.int32)
        for rows, estimator, X in self.inputs(raw, groups):
            labels[rows] = estimator.predict(X)
        return labels

    def inputs(self, raw: Table, groups: Indices | None) -> Iterator[tuple[Indices, Any, Table]]:
        """For each group: the rows that can have a label, its estimator, and what that takes."""
        if is_sparse(raw) and (self.center.any() or self.one_hot or self.knots is not None):
            raw = raw.toarray()
        usable = np.ones(raw.shape[0], bool) if groups is None else groups >= 0
        if self.fill is None and not self.takes_missing and not is_sparse(raw):
            usable &= ~np.isnan(raw).any(axis=1)
        if not len(rows := np.flatnonzero(usable)):
            return
        parts = [rows]
        if groups is not None:
            rows = rows[np.argsort(groups[rows], kind="stable")]
            parts = np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)
        for part in parts:
            group = 0 if groups is None else int(groups[part[0]])
            X = raw[part].astype(np.float32 if self.single else np.float64, copy=False)
            self.normalize(X, group)
            estimator = self.estimators[group]
            yield part, estimator, self.encode(X, estimator)

    def normalize(self, X: Table, groups: Indices | int) -> None:
        """Fill in and scale raw rows, in place."""
        is_scaled = self.center.any() or (self.scale != 1).any()
        if is_sparse(X):  # Such rows have no missing cells, and are never moved.
            owners = groups if isinstance(groups, int) else np.repeat(groups, np.diff(X.indptr))
            X.data /= self.scale[owners, X.indices]
            return
        for span in spans_of(*X.shape, in_cache=True):
            block, own = X[span], groups if isinstance(groups, int) else groups[span]
            if self.fill is not None:
                np.copyto(block, self.fill, where=np.isnan(block), casting="same_kind")
            if is_scaled:
                moved = block - self.center[own]
                np.divide(moved, self.scale[own], out=block, casting="same_kind")
            if self.knots is not None:
                for group, rows in (
                    [(own, slice(None))] if isinstance(own, int) else enumerate(rows_by_group(own))
                ):
                    block[rows] = self._ranked(block[rows], self.knots[group])

    def _ranked(self, X: Table, knots: Doubles) -> Table:
        """Equal values get the middle of their ranks."""
        ranks = np.linspace(0, 1, len(knots))
        for at in self._numeric():
            cells, own = X[:, at].astype(np.float64), knots[:, at]
            X[:, at] = (
                np.interp(cells, own, ranks) + np.interp(-cells, -own[::-1], ranks[::-1])
            ) / 2
        return X

    def in_own_units(self, X: Table, group: int) -> Doubles:
        """Dense normalized rows as the table had them."""
        raw = X * self.scale[group] + self.center[group]
        if self.knots is not None:
            ranks = np.linspace(0, 1, self.knots.shape[1])
            for at in self._numeric():
                raw[:, at] = np.interp(raw[:, at], ranks, self.knots[group, :, at])
        return raw

    def _numeric(self) -> list[int]:
        return [at for at, levels in enumerate(self.levels) if levels is None]

    def for_groups(
        self, by: list[str], keys: list[tuple[str, ...]], estimators: Mapping[int, Any]
    ) -> "TableRecord":
        """This, less the groups that have no estimator."""
        solved = list(estimators)
        return replace(
            self,
            by=by,
            keys=[keys[group] for group in solved],
            center=self.center[solved],
            scale=self.scale[solved],
            knots=None if self.knots is None else self.knots[solved],
            estimators=list(estimators.values()),
        )

    def encode(self, X: Table, estimator: Any) -> Table:
        """Normalized rows as the estimator takes them."""
        if is_sparse(X) and not _takes_sparse(estimator):
            what = f"A dense copy of the rows, for {type(estimator).__name__},"
            require_memory(8 * X.shape[0] * X.shape[1], what, "use a method that takes sparse rows")
            return X.toarray()
        return self.spread_levels(X) if self.one_hot else X

    def spread_levels(self, X: Table) -> Table:
        """Each text column as a column of 0 and 1 for each of its levels."""
        if all(levels is None for levels in self.levels):
            return X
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


def rows_by_group(groups: Indices) -> list[Indices]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def count_strangers(groups: Indices | None) -> int:
    return 0 if groups is None else int((groups < 0).sum())


def is_sparse(X: Table) -> bool:
    return hasattr(X, "tocsr")


def _takes_sparse(estimator: Any) -> bool:
    return bool(estimator.__sklearn_tags__().input_tags.sparse) and takes_sparse(
        getattr(estimator, "metric", "euclidean"), getattr(estimator, "metric_params", None)
    )


def split_item(name: str) -> tuple[str, int | None]:
    """The feature vector[3] is the item 3 of the lists in the column vector."""
    found = re.fullmatch(r"(.*)\[(\d+)\]", name, re.DOTALL)
    return (found[1], int(found[2])) if found else (name, None)


def days_of_text(text: str) -> float:
    """Days since the start of 1970, or NaN unless the text is a date in the form of ISO 8601."""
    if not re.fullmatch(ISO_DATE, text):
        return np.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY


def _columns_of(table: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """The columns, and the items of lists, that have these names."""
    own, wanted, found = set(column_names(table) or table), set(names), {}

    @functools.cache
    def items_of(parent: str) -> Doubles:
        lists = list(table[parent])
        length = next((len(each) for each in lists if np.ndim(each)), 0)
        if f"{parent}[{length - 1}]" not in wanted or f"{parent}[{length}]" in wanted:
            raise ValueError(f"Column {parent!r} has lists of {length}; make them as in training")
        return np.array([each if np.ndim(each) else [np.nan] * length for each in lists], float)

    for name in names:
        parent, item = split_item(name)
        if name in own:
            found[name] = table[name]
        elif item is not None and parent in own:
            found[name] = items_of(parent)[:, item]
        else:
            raise ValueError(f"The table has no column {name!r}, which the model needs; add it")
    return found


def _as_numbers(name: str, column: Any, levels: Levels | None, na: list[str]) -> Doubles:
    found = read_column(column if hasattr(column, "__array__") else np.array(column, object))
    values, cells = np.full(len(found.present), np.nan), found.cells
    if levels is None and cells.dtype.kind == "M":
        values[found.present] = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        return values
    if levels is None and not na and (found.holds_numbers or cells.dtype.kind == "m"):
        values[found.present] = cells.astype(np.float64)
        return values
    text = np.char.strip(cells.astype(str))
    kept = ~np.isin(respelled(text.tolist(), na), [*na, ""])
    rows = np.flatnonzero(found.present)[kept]
    if levels is not None:
        spelled = np.array(respelled(text[kept].tolist(), levels.tolist()), str)
        values[rows] = places_among(spelled, levels, "")
    elif cells.dtype.kind in "biufm":
        values[rows] = cells[kept].astype(np.float64)
    else:
        is_day_first = day_comes_first(text[kept].tolist(), name)
        values[rows] = [_as_number(cell, is_day_first) for cell in cells[kept]]
    return values


def _as_number(cell: Any, is_day_first: bool) -> float:
    text = str(cell).strip()
    if text.lower() in MISSING_WORDS:
        return np.nan
    days = days_of_text(as_iso(text, is_day_first))
    # A period counts its own unit, as it does in a Parquet file.
    return (
        float(getattr(cell, "ordinal", cell))
        if np.isnan(days) or hasattr(cell, "ordinal")
        else days
    )


def _meaning(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower()
    if not np.isnan(days := days_of_text(text)):
        return "day", days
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
