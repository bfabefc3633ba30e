"""New rows, read as a fitted model knows them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from coterie._common import Floats, Indices, Labels, Progress, Table
from coterie._tables._cells import Cells
from coterie._tables._features import count_missing, group_keys, missing_by_name
from coterie._tables._model import (
    UNLABELLED,
    Column,
    Levels,
    TableRecord,
    count_strangers,
    places_among,
    respelled,
)


class NewRows:
    """Columns are matched by name. A pass over the rows adds its notices to the table's."""

    def __init__(self, model: TableRecord, cells: Cells) -> None:
        self.model, self.cells, table = model, cells, cells.table
        features = list(zip(model.columns, model.levels, strict=True))
        numbers = iter(cells.find_numbers([name for name, levels in features if levels is None]))
        self.columns = [
            next(numbers)
            if levels is None
            else cells.as_text(name, table.place_of(name, "the model"))
            for name, levels in features
        ]
        self.by = [cells.as_text(name, table.place_of(name, "the model")) for name in model.by]
        self.n_missing = np.zeros(len(self.columns) + len(self.by), np.int64)

    def inputs(self, progress: Progress = None) -> Iterator[tuple[Indices, Any, Table]]:
        """In parts: the rows that can have a label, their estimator, and what that takes."""
        model, table = self.model, self.cells.table
        recodings = {
            at: _recoding(column.levels, levels)
            for at, (column, levels) in enumerate(zip(self.columns, model.levels, strict=True))
            if column.levels is not None and levels is not None
        }
        factors = {
            at: tick / model.ticks[column.name]
            for at, column in enumerate(self.columns)
            if column.name in model.ticks and (tick := self.cells.tick_of(column))
        }
        n_strange, n_strangers = np.zeros(len(self.columns), np.int64), 0
        for block in self.cells.blocks(self.columns, self.by):
            for at, places in recodings.items():
                block.X[:, at] = places[np.nan_to_num(block.X[:, at], nan=-1).astype(np.intp)]
            for at, factor in factors.items():
                block.X[:, at] *= factor
            self.n_missing += count_missing(block)
            n_strange += model.count_strange(block.X)
            groups = _groups_of(model, block.keys, self.by) if self.by else None
            n_strangers += count_strangers(groups)
            for rows, estimator, X in model.inputs(block.X, groups):
                yield block.span.start + rows, estimator, X
            if progress:
                progress(block.span.stop / table.n_rows)
        table.notices += model.notices(n_strange, n_strangers)

    def labels(self) -> Labels:
        """Those of a clusterer."""
        labels = np.full(self.cells.table.n_rows, UNLABELLED, np.int32)
        for rows, estimator, X in self.inputs():
            labels[rows] = estimator.predict(X)
        return labels

    def missing(self, *, with_keys: bool) -> dict[str, int]:
        columns = [*self.columns, *self.by * with_keys]
        return missing_by_name(columns, self.n_missing[: len(columns)])


def _recoding(own: Levels, known: Levels) -> Floats:
    """The place among the model's levels of each of the file's, and then NaN for a missing cell."""
    return places_among(np.array([*respelled(own.tolist(), known.tolist()), ""]), known, "")


def _groups_of(model: TableRecord, codes: Floats, by: list[Column]) -> Indices:
    groups, keyed = np.full(len(codes), -1), ~np.isnan(codes).any(axis=1)
    if keyed.any():
        keys, places = group_keys(codes[keyed].astype(np.int64), by)
        groups[keyed] = model.groups_of(keys)[places]
    return groups
