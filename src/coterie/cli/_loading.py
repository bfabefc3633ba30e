"""Saved models, from the command line or from Python, as what labels a file's rows."""

import copy
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie._tables._cells import Cells, sparse_column
from coterie._tables._columns import choose_columns
from coterie._tables._model import TableRecord
from coterie.cli._running import MISTAKES


def load_labeller(path: Path, n_jobs: int | None) -> Any:
    """A `TableRecord`, or an estimator that Python saved."""
    try:
        loaded = coterie.load(path)
    except MISTAKES as error:
        raise click.ClickException(str(error)) from None
    is_from_python, loaded = hasattr(loaded, "_record"), getattr(loaded, "_record", loaded)
    for estimator in loaded.estimators if isinstance(loaded, TableRecord) else [loaded]:
        if (
            not (hasattr(estimator, "predict") and hasattr(estimator, "fit"))
            or estimator.__sklearn_tags__().estimator_type == "regressor"
            or isinstance(getattr(estimator, "classes_", None), list)
        ):
            raise click.ClickException(
                f"{path} holds a {type(estimator).__name__} that gives no single label; apply it "
                "in Python"
            )
        estimator.n_jobs, estimator.verbose = n_jobs, 0
        if is_from_python and loaded.classes is not None:
            estimator.classes_ = loaded.classes.searchsorted(estimator.classes_)
    return loaded


def as_record(loaded: Any, cells: Cells) -> TableRecord:
    return loaded if isinstance(loaded, TableRecord) else _as_table_model(loaded, cells)


def _as_table_model(estimator: Any, cells: Cells) -> TableRecord:
    """For an estimator that Python saved, and which has neither scaling nor ranges."""
    estimator, d = _own_copy(estimator), getattr(estimator, "n_features_in_", 0)
    if not d or any(
        levels is not None and levels.dtype.kind == "U" and len(levels)
        for levels in getattr(estimator, "categories_", None) or ()
    ):
        raise ValueError(
            "the model was fitted to text in Python; apply it there, or fit it with this command"
        )
    names = list(vars(estimator).pop("feature_names_in_", ()))
    if not names and (rows := cells.table.sparse) is not None:
        first = 0 if (rows.indices == 0).any() else 1
        if rows.shape[1] > first + d:
            raise ValueError(
                f"the model has {d} features, and the file has the index {rows.shape[1] - 1}; give "
                "it the features of the training rows"
            )
        names = [sparse_column(first + j).name for j in range(d)]
        cells.table.notices.append(f"the model has no column names, so its first is index {first}")
    if not names:
        names = [column.name for column in choose_columns(cells, (), (), {}, False).columns]
        if len(names) != d:
            raise ValueError(
                f"the model has {d} unnamed features, and there are {len(names)} numeric columns; "
                "fit it to a data frame"
            )
        cells.table.notices.append(
            "the model has no column names, so it takes the numeric columns in order"
        )
    model = TableRecord(
        names,
        [None] * d,
        np.full(d, -np.inf),
        np.full(d, np.inf),
        np.zeros((1, d)),
        np.ones((1, d)),
        estimators=[estimator],
    )
    if hasattr(estimator, "classes_"):
        model.classes, estimator.classes_ = estimator.classes_, np.arange(len(estimator.classes_))
    return model


def _own_copy(estimator: Any) -> Any:
    """The methods of a renumbered model belong to that very object."""
    from coterie._base import is_renumbered, renumbered

    if is_renumbered(estimator):
        return renumbered(estimator, estimator._numbering.numbers)
    return copy.copy(estimator)
