"""All that a `TableModel` has learned about a table's columns. It needs no PyArrow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from coterie._base import Shapes, require
from coterie._common import Doubles, Floats, Indices, Table
from coterie._tables._embedders import Embedder
from coterie._tables._spelling import respelled

Levels = NDArray[np.str_]
# The name of the level that the rare values of a category share.
OTHER = "(other)"


@dataclass
class Schema:
    """How to read a table's cells, and how to turn them into features.

    A raw row has a number for each column, and NaN for a missing cell. For a category that is the
    index of its level, and any other value gets the next index. Scaling has a row for each group,
    and a table without groups is one group.
    """

    # Reading.
    columns: list[str]
    levels: list[Levels | None]
    pooled: list[str] = field(default_factory=list)  # The categories that have the level OTHER.
    day_first: dict[str, bool] = field(default_factory=dict)  # For dates such as 01/02/2024.
    # For the columns of durations and times of day: the seconds that 1 stood for in training.
    ticks: dict[str, float] = field(default_factory=dict)
    # For numbers that were text: their decimal mark, thousands separator, and currency or %.
    marks: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    # The columns whose cells were not plain numbers or levels: dates, or text that needed more
    # than a lookup. Other libraries' steps cannot read those.
    decoded: list[str] = field(default_factory=list)
    na: list[str] = field(default_factory=list)  # Cells that meant a missing value in training.
    keep_totals: bool = False
    single: bool = False  # Whether the estimators saw float32.
    text: str | None = None  # The column of documents, whose words name the clusters.
    # What turns the documents into the columns text[0], text[1] and so on. It is None if the table
    # has its own features.
    embedder: Embedder | None = None
    by: list[str] = field(default_factory=list)
    keys: list[tuple[str, ...]] = field(default_factory=lambda: [()])
    # The range of each column in training.
    low: Doubles = field(default_factory=lambda: np.empty(0))
    high: Doubles = field(default_factory=lambda: np.empty(0))

    # Scaling: z = (value - center) / scale.
    scaling: str = "none"  # The name of the method.
    center: Doubles = field(default_factory=lambda: np.empty((0, 0)))
    scale: Doubles = field(default_factory=lambda: np.empty((0, 0)))
    # Where a knee is not 0, the column has a long tail, and z becomes knee * asinh(z / knee).
    knees: Doubles | None = None
    # For the quantile scale: the values at evenly spaced ranks, by group, rank and column.
    knots: Doubles | None = None
    one_hot: bool = False
    level_weights: Doubles | None = None  # By column: what stands for 1 in its one-hot features.

    # Missing cells.
    needs: Literal["all", "any", "none"] = "all"  # Which of its cells a row needs to get a label.
    fill: Doubles | None = None  # By column: the raw value for a missing cell, or NaN for none.
    # By group: rows of features, the nearest of which completes a row with missing cells. None
    # stands for the centers of the group's estimator.
    anchors: list[Floats | None] | None = None

    def categorical(self) -> list[int]:
        return [at for at, levels in enumerate(self.levels) if levels is not None]

    def numeric(self) -> list[int]:
        return [at for at, levels in enumerate(self.levels) if levels is None]

    def embedded(self) -> slice:
        """Return the columns that the embedder fills, which are the first."""
        return slice(self.embedder.width if self.embedder else 0)

    def inputs(self) -> list[str]:
        """Return the columns as a user knows them, with one name for a whole embedding."""
        if self.text is None:
            return self.columns
        return [*dict.fromkeys(split_item(name)[0] for name in self.columns)]

    def level_names(self, index: int) -> list[str]:
        levels = self.levels[index]
        return (
            []
            if levels is None
            else levels.tolist() + [OTHER] * (self.columns[index] in self.pooled)
        )

    def widths(self) -> Indices:
        """Return the number of features that each column becomes."""
        widths = np.ones(len(self.columns), np.int64)
        for index in self.categorical() if self.one_hot else ():
            widths[index] = len(self.level_names(index))
        return widths

    def feature_names(self) -> list[str]:
        if not self.one_hot:
            return self.columns
        return [
            feature
            for index, name in enumerate(self.columns)
            for feature in [f"{name}={level}" for level in self.level_names(index)] or [name]
        ]

    def groups_of(self, keys: Sequence[tuple[str, ...]]) -> Indices:
        """Return the index of each key among the schema's, or -1."""
        if not self.by:
            return np.zeros(len(keys), np.int64)
        indices = {key: index for index, key in enumerate(self.keys)}
        known = [sorted(set(cells)) for cells in zip(*self.keys, strict=True)]
        columns = map(respelled, zip(*keys, strict=True), known)
        return np.array([indices.get(key, -1) for key in zip(*columns, strict=True)], np.int64)

    def of_groups(self, groups: list[int]) -> "Schema":
        """Return a copy that has only these groups."""
        return replace(
            self,
            keys=[self.keys[group] for group in groups],
            center=self.center[groups],
            scale=self.scale[groups],
            knees=None if self.knees is None else self.knees[groups],
            knots=None if self.knots is None else self.knots[groups],
            anchors=None if self.anchors is None else [self.anchors[group] for group in groups],
        )

    def check(self) -> None:
        """Raise unless this is safe to use: a file may hold anything."""
        state = Shapes(self, {"d": len(self.columns), "g": len(self.keys)})
        names = [*self.columns, *self.by, *self.na, *(cell for key in self.keys for cell in key)]
        require(self.columns and all(isinstance(name, str) for name in names), "a name is not text")
        require(all(len(key) == len(self.by) for key in self.keys), "a key has the wrong length")
        require(self.text is None or isinstance(self.text, str), "a name is not text")
        if self.embedder is not None:
            require(isinstance(self.embedder, Embedder), "the embedder is of an unknown kind")
            self.embedder.check()
            items = [f"{self.text}[{item}]" for item in range(self.embedder.width)]
            require(items and items == self.columns[self.embedded()], "the embedder does not fit")
        require(len(self.levels) == len(self.columns), "a column has no levels")
        for index in self.categorical():
            levels = state.check("levels", self.levels[index], "any", "*")
            require(levels.dtype.kind == "U" and len(levels), "levels is not text")
        for name in ("low", "high"):
            state.array(name, "doubles", "d", finite=False)
        state.array("center", "doubles", "gd")
        require(state.array("scale", "doubles", "gd").all(), "a scale is 0")
        require(all(0 < tick <= 1 for tick in self.ticks.values()), "a tick is out of range")
        require(isinstance(self.day_first, dict), "day_first is no dict")
        are_marks = (
            own[0] in (".", ",") and [*map(type, own)] == [str] * 3 for own in self.marks.values()
        )
        require(all(are_marks), "marks are unsound")
        require(self.needs in ("all", "any", "none"), "needs is unknown")
        for name, shape in {
            "knees": "gd",
            "knots": "g*d",
            "level_weights": "d",
            "fill": "d",
        }.items():
            if state.has(name):
                require(
                    state.array(name, "doubles", shape, finite=name != "fill").size,
                    f"{name} is empty",
                )
        state.lengths["f"] = int(self.widths().sum())
        require(
            self.anchors is None or len(self.anchors) == len(self.keys), "anchors lacks a group"
        )
        for own in self.anchors or ():
            require(own is None or len(state.check("anchors", own, "floats", "*f")), "no anchors")


def rows_by_group(groups: Indices) -> list[Indices]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def parts_of(groups: Indices | None) -> list[Any]:
    """Return an index for the rows of each group. Without groups, that is one slice."""
    return [slice(None)] if groups is None else rows_by_group(groups)


def is_sparse(X: Table) -> bool:
    return hasattr(X, "tocsr")


def split_item(name: str) -> tuple[str, int | None]:
    """Return ("vector", 3) for the feature "vector[3]", and (name, None) for a plain name."""
    found = re.fullmatch(r"(.*)\[(\d+)\]", name, re.DOTALL)
    return (found[1], int(found[2])) if found else (name, None)
