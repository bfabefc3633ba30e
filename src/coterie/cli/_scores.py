"""A classifier's cross-validation, and what it has learned, as entries of a report."""

from typing import Any

import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Option, TableError
from coterie.report._facts import Report

# More classes than this, with two rows or fewer in each, are measurements or names.
_MOST_SMALL_CLASSES = 20
_DEEPEST_RULE = 10


def check_classes(name: str, dataset: Any) -> None:
    n_rows, n_classes = len(dataset.y), len(np.unique(dataset.y))
    if n_classes < 2 or n_classes > max(_MOST_SMALL_CLASSES, n_rows / 2):
        raise TableError(
            f"column {name!r} has {n_classes:,} different value(s) in {n_rows:,} usable "
            "rows; give ",
            Option("target"),
            " a column of at least two classes that repeat",
        )


def explanation_of(model: Any) -> Report:
    """Return a tree's rules or a linear model's coefficients, in the table's names and units."""
    (estimator,), schema = model.estimators_, model._schema
    if schema.text is not None:  # The features of an embedding mean nothing to a reader.
        return {}
    if hasattr(estimator, "tree_") and schema.scaling == "none":
        # A threshold should show at least three digits of its column's range.
        narrowest = np.min((schema.high - schema.low)[schema.high > schema.low], initial=1)
        decimals = max(2, 2 - int(np.floor(np.log10(narrowest))))
        return {"rules": coterie.export_text(estimator, max_depth=_DEEPEST_RULE, decimals=decimals)}
    # A kernel SVM's coefficients, if it has any, belong to pairs of classes. Ranks have no unit.
    is_by_pairs = hasattr(estimator, "kernel") and len(estimator.classes_) > 2
    if not hasattr(estimator, "coef_") or is_by_pairs or schema.knots is not None:
        return {}
    weights = estimator.coef_.toarray() if tables.is_sparse(estimator.coef_) else estimator.coef_
    weights, offsets = tables.in_column_units(schema, weights, estimator.intercept_)
    classes = estimator.classes_.tolist()[-len(weights) :]
    names = schema.feature_names()
    return {
        "coefficients": {
            name: dict(zip(names, own.tolist(), strict=True))
            for name, own in zip(classes, weights, strict=True)
        },
        "intercepts": dict(zip(classes, offsets.tolist(), strict=True)),
    }
