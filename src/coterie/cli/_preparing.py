"""The steps that `cluster` and `train` share, from flags to features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coterie._common import progress_bar
from coterie._tables._adapting import default_scale, fresh_copy, metric_traits, takes_mixed_tables
from coterie._tables._cells import Cells
from coterie._tables._columns import choose_columns
from coterie._tables._features import Features, read_features
from coterie._tables._model import Column, is_sparse
from coterie.cli import _methods as methods
from coterie.cli._report import Report, unlabelled_notices
from coterie.cli._running import shows_progress


class Prepared(NamedTuple):
    estimator: Any
    columns: list[Column]
    features: Features
    scale: str
    report: Report


def build_estimator(known: Mapping[str, Any], options: dict[str, Any]) -> Any:
    """Also settles the seed."""
    if options["seed"] is None:
        options["seed"] = int(np.random.default_rng().integers(2**31))
    shared = {
        "random_state": options["seed"],
        "n_jobs": options["jobs"],
        "verbose": int(shows_progress()),
    }
    estimator = methods.build(
        known, options["method"], options["flags"], options["settings"], shared
    )
    methods.check_imputing(estimator, options["impute"])
    if metric_traits(estimator).takes_categories:  # Mixed tables usually have holes.
        options["impute"] = options["impute"] or "method"
    return estimator


def prepare(
    cells: Cells,
    template: Any,
    keys: Sequence[Column],
    role: str,
    options: Mapping[str, Any],
    scratch: Path,
) -> Prepared:
    """`keys` are the columns that have the `role` of groups or of the target."""
    table, roles = cells.table, {key.place: role for key in keys}
    columns, left_out = choose_columns(
        cells, options["columns"], options["exclude"], roles, takes_mixed_tables(template)
    )
    if options["save_model"]:
        for place in {column.place for column in columns}:
            table.place_of(table.names[place], "the model")
    with progress_bar(shows_progress(), "reading") as progress:
        features = read_features(cells, columns, keys, bool(options["impute"]), scratch, progress)
    remedy = "--exclude such columns, or --impute mean or median"
    table.notices += unlabelled_notices(
        table.n_rows - features.X.shape[0],
        table.n_rows,
        features.n_missing,
        "are not used" if role == "target" else "get no label",
        "fill those cells in, or drop the rows" if options["impute"] else remedy,
    )
    # Arrays, embeddings and sparse rows have been scaled already, if they are to be.
    is_array = table.array is not None or all(column.item is not None for column in columns)
    scale = default_scale(template, is_array)
    scale = scale if scale == "degrees" else options["scale"] or scale
    if scale == "degrees":
        _check_places(columns, features)
    report = {
        "rows": table.n_rows,
        "columns": [column.name or "unnamed" for column in columns],
        "left_out": [{"column": name, "why": why} for name, why in left_out],
        "missing": features.n_missing,
        "impute": options["impute"],
        "scale": scale,
        "method": options["method"],
        "seed": options["seed"],
    }
    return Prepared(fresh_copy(template, columns), columns, features, scale, report)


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
