"""The clustering that a fitted model gives a table, in the form that a fit would return."""

from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from coterie import _tables as tables
from coterie import core
from coterie._common import Indices, Labels, Table
from coterie._tables._needs import level_count
from coterie._tables._schema import parts_of

# The least adjusted Rand index between a fit's labels and its predictions for the same rows, and
# between the labels of rows and those of their nearest neighbors.
_SAME_ROWS, _SAME_ORDER = 0.5, 0.05
# The order is checked on a sample, and only if enough of it lies outside the largest cluster.
_MOST_CHECKED_ROWS, _FEWEST_CHECKED_ROWS = 5000, 50


def read_as_fitted(model: Any, source: Any, target: Any = None) -> Any:
    """Return a dataset of the columns that the model chose when it was fitted."""
    dataset = tables.read_dataset(model, source, target=target, like=model._schema, is_fitted=True)
    reasons = getattr(model, "left_out_", {})
    dataset.left_out = [
        (name, reasons.get(name, "not in the model")) for name, _ in dataset.left_out
    ]
    return dataset


def clustering_of(model: Any, fitted_labels: Labels | None, dataset: Any) -> Any:
    """Return a `Clustering`. `fitted_labels` are those of the model's fit, if it kept them."""
    features = tables.learn_features(model, dataset, model._schema)
    labels = _labels(model, fitted_labels, dataset, features)
    finer = np.full((len(labels), level_count(model.estimator) - 1), tables.UNLABELED, np.int32)
    status, topics = {}, {}
    known = model._schema.groups_of(dataset.schema.keys).tolist()
    for group, (at, rows) in enumerate(zip(known, parts_of(dataset.groups), strict=True)):
        status[group] = "ok" if at >= 0 else "not in the model"
        if at < 0 or (text := model._schema.text) is None:
            continue
        X, estimator = features.X[rows], model.estimators_[at]
        if finer.size:
            is_fit = np.array_equal(estimator.levels_[:, 0], labels[rows])
            finer[rows] = (estimator.levels_ if is_fit else estimator.predict_levels(X))[:, 1:]
        in_source, levels = np.flatnonzero(dataset.kept)[rows], np.c_[labels[rows], finer[rows]]
        # The topics keep the names that the model's outputs have.
        topics[group] = [
            own._replace(names=[*map(names.get, own.labels.tolist(), own.names)])
            for own, names in zip(
                tables.describe_topics(dataset.source, text, in_source, X, levels),
                model._names[at],
                strict=True,
            )
        ]
    return tables.Clustering(features, labels, status, None, None, finer, topics)


def _labels(model: Any, fitted: Labels | None, dataset: Any, features: Any) -> Labels:
    """Return the labels of the fit if the dataset has its rows, and otherwise predict them."""
    old, new = model._schema, features.schema
    has_same_ranges = np.isinf(old.low).all() or np.allclose(
        [old.low, old.high], [new.low, new.high], equal_nan=True
    )
    if fitted is not None and len(fitted) == len(dataset.kept) and has_same_ranges:
        fitted = fitted[dataset.kept].astype(np.int32)
    else:
        fitted = None
    if hasattr(model, "predict"):
        predicted = tables.NewRows(model, dataset.source).labels()[dataset.kept]
        return fitted if fitted is not None and _agree(fitted, predicted, _SAME_ROWS) else predicted
    if fitted is None or not _labels_match_rows(fitted, features.X, dataset.groups):
        raise ValueError(
            f"{type(model.estimator).__name__} cannot label new rows; pass the table of its fit, "
            "in the same order"
        )
    return fitted


def _agree(labels: Labels, others: Labels, least: float) -> bool:
    return bool(adjusted_rand_score(np.maximum(labels, -1), np.maximum(others, -1)) >= least)


def _labels_match_rows(labels: Labels, X: Table, groups: Indices | None) -> bool:
    """Return whether neighbors share their labels more than they would in shuffled rows."""
    rows = np.flatnonzero((labels >= 0) & (groups is None or groups == 0))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_CHECKED_ROWS])
    sizes = np.sort(np.unique(labels[rows], return_counts=True)[1])
    if sizes[sizes > 1][:-1].sum() < _FEWEST_CHECKED_ROWS:
        return True
    X = X[rows] if tables.is_sparse(X) else np.nan_to_num(X[rows])
    return _agree(labels[rows], labels[rows[core.knn(X, X, 2)[0][:, 1]]], _SAME_ORDER)
