"""From a table's cells to the features that an estimator is fitted to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, Progress, Table
from coterie._tables._adapting import (
    are_places,
    default_scale,
    fresh_copy,
    metric_traits,
    takes_mixed_tables,
)
from coterie._tables._cells import Cells
from coterie._tables._columns import choose_columns, named_places
from coterie._tables._features import Features, read_features
from coterie._tables._model import Column, TableRecord, is_sparse
from coterie._tables._notices import unlabelled_notices
from coterie._tables._scaling import learn_scaling


class Wishes(NamedTuple):
    """What a user asks of the columns. A scale of None is the estimator's default."""

    columns: Sequence[str]
    exclude: Sequence[str]
    scale: str | None
    impute: str | None
    weights: str | None = None


class Prepared(NamedTuple):
    estimator: Any
    columns: list[Column]
    left_out: list[tuple[str, str]]
    features: Features
    weights: Doubles | None
    scale: str
    impute: str | None
    ticks: dict[str, float]

    def scaled(self, X: Table, groups: Indices | None = None) -> tuple[TableRecord, Table]:
        """Normalize some of the rows in place. Returns how, and what the estimator takes."""
        takes_text = takes_mixed_tables(self.estimator)
        record = learn_scaling(X, self.columns, self.scale, self.impute, takes_text, groups)
        record.ticks = self.ticks
        record.normalize(X, 0 if groups is None else groups)
        return record, record.encode(X, self.estimator)


def key_columns(cells: Cells, by: Sequence[str]) -> list[Column]:
    table = cells.table
    return [cells.as_text(table.names[place], place) for place in named_places(table, by, "--by")]


def prepare(
    cells: Cells,
    template: Any,
    keys: Sequence[Column],
    role: str,
    wishes: Wishes,
    scratch: Path | None,
    progress: Progress = None,
) -> Prepared:
    """`keys` are the columns that have the `role` of groups or of the target."""
    table, roles = cells.table, {key.place: role for key in keys}
    if wishes.weights is not None:
        weighing = Column(wishes.weights, table.place_of(wishes.weights, "--weights"))
        roles[weighing.place] = "weights"
    columns, left_out = choose_columns(
        cells, wishes.columns, wishes.exclude, roles, takes_mixed_tables(template)
    )
    if metric_traits(template).on_sphere and are_places([column.name for column in columns[::-1]]):
        columns.reverse()
    features = read_features(cells, columns, keys, bool(wishes.impute), scratch, progress)
    remedy = "--exclude such columns, or --impute mean or median"
    table.notices += unlabelled_notices(
        table.n_rows - features.X.shape[0],
        table.n_rows,
        features.n_missing,
        "are not used" if role == "target" else "get no label",
        "fill those cells in, or drop the rows" if wishes.impute else remedy,
    )
    # Arrays, embeddings and sparse rows have been scaled already, if they are to be.
    is_array = table.array is not None or all(column.item is not None for column in columns)
    scale = default_scale(template, is_array)
    scale = scale if scale == "degrees" else wishes.scale or scale
    if scale == "degrees":
        _check_places(columns, features)
    weights = None if wishes.weights is None else _read_weights(cells, weighing, features)
    estimator = fresh_copy(template, columns)
    ticks = {column.name: tick for column in columns if (tick := cells.tick_of(column))}
    return Prepared(estimator, columns, left_out, features, weights, scale, wishes.impute, ticks)


def _read_weights(cells: Cells, column: Column, features: Features) -> Doubles:
    kind = cells.kinds[column.place]
    is_numeric = kind == "number" or (kind == "text" and cells.census(column.place).is_numeric)
    if cells.table.sparse is not None or not is_numeric:
        raise ValueError(f"column {column.name!r} cannot be weights; name a column of numbers")
    cells.refuse_ambiguous_points(column)
    weights = np.concatenate([block.X[:, 0] for block in cells.blocks([column])], dtype=np.float64)
    if (unsound := ~(weights >= 0) & features.kept).any():
        raise ValueError(
            f"column {column.name!r} has a missing or negative weight in row "
            f"{unsound.argmax() + 1}; give each row a weight of 0 or more"
        )
    return weights[features.kept]


def _check_places(columns: list[Column], features: Features) -> None:
    """The estimator's own message would speak of radians."""
    remedy = "name the latitude and the longitude with --columns"
    if (
        is_sparse(features.X)
        or len(columns) != 2
        or any(column.levels is not None for column in columns)
    ):
        raise ValueError(f"--metric haversine takes two columns of numbers; {remedy}")
    for column, values, limit in zip(columns, features.X.T, (90, 360), strict=True):
        if (outside := np.abs(values) > limit).any():
            raise ValueError(
                f"column {column.name!r} holds {values[outside.argmax()]:g}, which is beyond "
                f"{limit} degrees; {remedy}, in that order"
            )
