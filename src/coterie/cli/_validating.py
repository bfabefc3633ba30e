"""How well a classifier does on rows that it was not shown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie._common import Indices, Progress, Table
from coterie._tables._adapting import copy_with
from coterie._tables._cells import Cells
from coterie._tables._model import Column, TableRecord
from coterie._tables._preparing import Prepared
from coterie.cli._report import Report

# More classes than this, with two rows or fewer in each, are measurements or names.
_MOST_SMALL_CLASSES = 20


def classes_of(cells: Cells, target: Column) -> NDArray[Any]:
    """Text, unless the file itself gives the column another type."""
    levels = np.asarray(target.levels)
    if cells.kinds[target.place] == "boolean":
        return levels == "true"
    if cells.kinds[target.place] == "number":
        is_whole = "int" in str(cells.table.types[target.place]).partition("indices")[0]
        return levels.astype(np.int64 if is_whole and cells.table.array is None else np.float64)
    return levels


def check_classes(target: Column, y: Indices) -> None:
    n_classes = np.count_nonzero(np.bincount(y))
    if n_classes < 2 or n_classes > max(_MOST_SMALL_CLASSES, len(y) / 2):
        raise ValueError(
            f"column {target.name!r} has {n_classes:,} different value(s) in {len(y):,} usable "
            "rows; give --target a column of at least two classes that repeat"
        )


def cross_validate(
    prepared: Prepared, classes: NDArray[Any], n_folds: int, seed: int, progress: Progress = None
) -> tuple[Report, Indices]:
    """The scores, and each row's prediction when it was held out."""
    X, y = prepared.features.X, prepared.features.keys[:, 0]
    counts, n_folds = np.bincount(y, minlength=len(classes)), min(n_folds, len(y))
    # Dealing out the rows, class by class, gives each fold its share of each.
    order = np.random.default_rng(seed).permutation(len(y))
    folds = np.empty(len(y), np.int64)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % n_folds
    scores, predicted = [], np.empty(len(y), np.int64)
    for fold in range(n_folds):
        held = folds == fold
        model = fit_record(prepared, X[~held], y[~held], verbose=0)
        predicted[held] = model.label(X[held], None)
        scores.append(np.mean(predicted[held] == y[held]))
        if progress:
            progress((fold + 1) / n_folds)
    report = _by_class(classes, y, predicted) | {
        "counts": dict(zip(classes.tolist(), counts.tolist(), strict=True)),
        "accuracy": {
            "mean": np.mean(scores),
            "deviation": np.std(scores),
            "folds": n_folds,
            "baseline": counts.max() / len(y),
        },
    }
    return report, predicted


def _by_class(classes: NDArray[Any], y: Indices, predicted: Indices) -> Report:
    """From each row's prediction when it was held out. A class never predicted has no precision."""
    n_true, n_said, n_right = (
        np.bincount(own, minlength=len(classes)) for own in (y, predicted, y[y == predicted])
    )
    with np.errstate(invalid="ignore"):
        precision, recall = n_right / n_said, n_right / n_true
    return {
        "balanced_accuracy": np.nanmean(recall),
        "classes": {
            classes.item(at): {"precision": precision[at], "recall": recall[at]}
            for at in np.flatnonzero(n_true).tolist()
        },
    }


def fit_record(prepared: Prepared, X: Table, y: Indices, verbose: int) -> TableRecord:
    """It changes `X`. Scaling is learned anew, so that held-out rows have no part in it."""
    model, encoded = prepared.scaled(X)
    model.estimators = [copy_with(prepared.estimator, verbose=verbose).fit(encoded, y)]
    return model
