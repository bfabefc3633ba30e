"""A classifier's cross-validation, and what it has learned, as entries of a report."""

from typing import Any

import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Option, TableError
from coterie.cli._report import Report

# More classes than this, with two rows or fewer in each, are measurements or names.
_MOST_SMALL_CLASSES = 20
_MOST_CONFUSED_CLASSES = 1000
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


def scores_of(found: Any) -> Report:
    """`found` is a `Validation`. A class that was never predicted has no precision."""
    classes, truth, predicted = found.classes.tolist(), found.truth, found.predicted
    k = len(classes)
    n_true, n_said, n_right = (
        np.bincount(own, minlength=k) for own in (truth, predicted, truth[truth == predicted])
    )
    with np.errstate(invalid="ignore"):
        precision, recall = n_right / n_said, n_right / n_true
    report = {
        "counts": dict(zip(classes, n_true.tolist(), strict=True)),
        "accuracy": {
            "mean": np.mean(found.accuracies),
            "deviation": np.std(found.accuracies),
            "folds": len(found.accuracies),
            "baseline": n_true.max() / len(truth),
        },
        "balanced_accuracy": recall.mean(),
        "roc_auc": None if np.isnan(found.roc_auc) else found.roc_auc,
        "classes": {
            name: {"precision": precision[at], "recall": recall[at]}
            for at, name in enumerate(classes)
        },
        "importances": found.importances,
    }
    if k <= _MOST_CONFUSED_CLASSES:
        report["confusion"] = np.bincount(truth * k + predicted, minlength=k * k).reshape(k, k)
    return report


def explanation_of(model: Any) -> Report:
    """Return a tree's rules or a linear model's coefficients, in the table's names and units."""
    (estimator,), schema = model.estimators_, model._schema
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
