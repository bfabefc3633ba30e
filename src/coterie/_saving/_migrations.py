"""Upgrading files of format 1. No other module knows what an older file holds.

Each step gets an estimator with the file's parameters and attributes, before they are checked, and
changes it in place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from coterie._base import Shapes, as_fitted
from coterie._saving._archive import Arrays
from coterie._saving._decoding import Decoder
from coterie._tables import Schema, TableModel, copy_with


def _upgrade_forest(model: Any) -> None:
    """Release 0.2.0 did not record which data its trees drew from."""
    model._checksum, model._n_older_trees = None, 0


def _upgrade_hdbscan(model: Any) -> None:
    """Release 0.1.0 took no weights, and did not record the rule that selected its clusters.

    Release 0.2.0 did not record which row each row of weight 0 was attached to.
    """
    model._attached = np.empty((0, 2), np.int64)
    vars(model).setdefault("_sample_weight", None)
    vars(model).setdefault("_rule", tuple(model._rule_of_parameters()))


def _upgrade_leiden(model: Any) -> None:
    """Release 0.2.0 kept every copy of a repeated row, and gave each a vote. It had one level."""
    model._firsts = model._counts = None
    model.levels_, model.resolution_ = np.reshape(model.labels_, (-1, 1)), float(model.resolution)


def _upgrade_logistic(model: Any) -> None:
    """Release 0.1.0 had no L1 penalty, and so did not record which solver "auto" stood for."""
    vars(model).setdefault("solver_", "lbfgs" if model.solver == "auto" else model.solver)


def _upgrade_mean_shift(model: Any) -> None:
    """A bandwidth that the fit chose was not recorded. Such a model gives every row a center."""
    model._bandwidth = float(model.bandwidth or "inf")


class _TableRecord(NamedTuple):
    """What format 1 calls a "TableModel": the command line's model, also inside the estimator."""

    schema: Schema
    estimators: list[Any]
    classes: Any  # The command line's classifiers predict indices into these.


def _table_record(fields: dict[str, Any]) -> _TableRecord:
    """Convert the fields of a format 1 "TableModel".

    Such a model labels only complete rows, unless it imputes missing values or accepts them.
    """
    takes_holes = fields.pop("takes_missing") or fields["fill"] is not None
    estimators, classes = fields.pop("estimators"), fields.pop("classes")
    schema = Schema(**fields, needs="none" if takes_holes else "all", keep_totals=True)
    is_scaled = schema.center.any() or (schema.scale != 1).any()
    # The file does not say which kind of linear scaling was used.
    schema.scaling = "quantile" if schema.knots is not None else "standard" if is_scaled else "none"
    return _TableRecord(schema, estimators, classes)


def _upgrade_table_model(model: Any) -> None:
    model._schema, model.estimators_, _ = vars(model).pop("_record")
    model._names = None


def _from_command_line(record: _TableRecord) -> TableModel:
    schema, estimators, classes = record
    for estimator in estimators if classes is not None else ():
        codes = Shapes(estimator, {}).indices("classes_", "*", 0, len(classes))
        estimator.classes_ = classes[codes]
        if isinstance(weights := getattr(estimator, "class_weight", None), dict):
            estimator.class_weight = {classes.item(code): own for code, own in weights.items()}
    template = copy_with(as_fitted(estimators[0]))
    model = TableModel(template, columns=schema.columns, by=schema.by or None, scale=schema.scaling)
    model._schema, model.estimators_, model._names = schema, estimators, None
    names = [*schema.columns, *schema.by]
    model.__dict__.update(
        left_out_={}, n_features_in_=len(names), feature_names_in_=np.array(names, object)
    )
    model._check_saved()
    model._rebuild()
    return model


_STEPS: dict[str, Callable[[Any], None]] = {
    "ExtraTreesClassifier": _upgrade_forest,
    "ExtraTreesRegressor": _upgrade_forest,
    "HDBSCAN": _upgrade_hdbscan,
    "Leiden": _upgrade_leiden,
    "LogisticRegression": _upgrade_logistic,
    "MeanShift": _upgrade_mean_shift,
    "RandomForestClassifier": _upgrade_forest,
    "RandomForestRegressor": _upgrade_forest,
    "TableModel": _upgrade_table_model,
}


class _Format1Decoder(Decoder):
    def _upgrade(self, model: Any) -> None:
        if step := _STEPS.get(type(model).__name__):
            step(model)

    def _record(self, kind: str, fields: dict[str, Any]) -> Any:
        return _table_record(fields) if kind == "TableModel" else super()._record(kind, fields)


def decode_format_1(description: Any, arrays: Arrays) -> Any:
    model = _Format1Decoder(arrays).decode(description)
    return _from_command_line(model) if isinstance(model, _TableRecord) else model
