"""An estimator that was fitted to an array or a frame of numbers, as a `TableModel` for a file."""

import copy
from typing import Any

import numpy as np

from coterie._io import Source
from coterie._tables._cells import Cells
from coterie._tables._columns import ColumnOptions, choose_columns, sparse_column
from coterie._tables._model import TableModel
from coterie._tables._needs import copy_with, takes_holes
from coterie._tables._schema import Schema


def as_table_model(fitted: Any, source: Source) -> TableModel:
    """Return a model that neither scales nor fills cells. A `TableModel` stays as it is."""
    if isinstance(fitted, TableModel):
        return fitted
    estimator, d = copy.copy(fitted), getattr(fitted, "n_features_in_", 0)
    categories = getattr(estimator, "categories_", None) or ()
    if not d or any(own is not None and own.dtype.kind == "U" and len(own) for own in categories):
        raise ValueError(
            "the model was fitted to text in Python; apply it there, or fit it in a TableModel"
        )
    names = list(vars(estimator).pop("feature_names_in_", ())) or _unnamed_columns(source, d)
    model = TableModel(copy_with(estimator), columns=names, scale="none")
    model.estimators_, model._names = [estimator], None
    model._schema = Schema(
        names,
        [None] * d,
        low=np.full(d, -np.inf),
        high=np.full(d, np.inf),
        center=np.zeros((1, d)),
        scale=np.ones((1, d)),
        needs="any" if takes_holes(estimator) else "all",
    )
    model._rebuild()
    return model


def _unnamed_columns(source: Source, d: int) -> list[str]:
    if (rows := source.sparse) is not None:
        first = 0 if (rows.indices == 0).any() else 1
        if rows.shape[1] > first + d:
            raise ValueError(
                f"the model has {d} features, and the file has the index {rows.shape[1] - 1}; give "
                "it the features of the training rows"
            )
        source.notify(f"the model has no column names, so its first is index {first}")
        return [sparse_column(first + j).name for j in range(d)]
    columns = choose_columns(Cells(source), ColumnOptions(numeric_only="text"), {}).columns
    if len(columns) != d:
        raise ValueError(
            f"the model has {d} unnamed features, and there are {len(columns)} numeric columns; "
            "fit it to a data frame"
        )
    source.notify("the model has no column names, so it takes the numeric columns in order")
    return [column.name for column in columns]
