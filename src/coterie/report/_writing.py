"""The pages for Python callers."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from coterie import _tables as tables
from coterie import core
from coterie._common import Indices, Labels, Table
from coterie.report._facts import Report, missing_packages, preparation_facts, scores_of
from coterie.report._sample import describe_groups, sample_of

_N_FOLDS = 5
# The least adjusted Rand index between a fit's labels and its predictions for the same rows, and
# between the labels of rows and those of their nearest neighbors.
_SAME_ROWS, _SAME_ORDER = 0.5, 0.05
# The order is checked on a sample, and only if enough of it lies outside the largest cluster.
_MOST_CHECKED_ROWS, _FEWEST_CHECKED_ROWS = 5000, 50


def write_report(
    model: Any,
    table: Table,
    path: str | os.PathLike[str],
    *,
    target: str | ArrayLike | None = None,
    quote: str | Sequence[str] = (),
    title: str | None = None,
) -> None:
    """Write one HTML page that explains a model to a colleague.

    For a clusterer, the page describes each cluster, and says how stable it is. For a classifier,
    it has scores, ROC curves, the confusion matrix and importances, all from cross-validation on
    the table. The model is not changed. The page loads nothing, and runs no script. This
    function needs the extras `cli` and `plot`.

    Parameters
    ----------
    model : fitted TableModel, or another fitted clusterer or classifier of numbers
    table : data frame, dict of columns or array
        The rows of the fit, in the same order, or any rows if the model has `predict`. Columns that
        the model does not use are shown only as averages and shares.
    path : str or path
    target : str or array of shape (n_samples,), optional
        The true classes, or the name of their column. A classifier needs it.
    quote : str or list of str, optional
        Columns whose cells may be quoted in typical rows, beside those that were clustered.
    title : str, optional

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from coterie import KMeans, TableModel
    >>> table = {"age": [21, 25, 60, 64] * 10, "churn": ["yes", "no", "no", "no"] * 10}
    >>> model = TableModel(KMeans(2, random_state=0), exclude=["churn"]).fit(table)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(model, table, path := pathlib.Path(folder, "segments.html"))
    ...     "for 50%, against 25% overall" in path.read_text("utf-8")
    True
    """
    if missing := missing_packages("jinja2", "matplotlib", "pyarrow"):
        raise ImportError(
            f"write_report needs {missing}; install it with: pip install 'coterie[cli,plot]'"
        )
    check_is_fitted(model)
    if is_classifier(model) and target is None:
        raise ValueError(
            "A classifier is judged on the true classes; pass them or their column as target"
        )
    if not is_classifier(model) and target is not None:
        raise ValueError(
            "target is for a classifier; a clusterer's page sums up all unused columns of the table"
        )
    if not (path := Path(path)).parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist; create it first")
    # An unfitted copy reads the table, because reading an array records its width.
    reader = tables.TableModel(model)
    with warnings.catch_warnings(action="ignore"), reader._reading(table, reset=True) as source:
        fitted = tables.as_table_model(model, source)
        if target is None:
            names = [quote] if isinstance(quote, str) else quote
            _write_clusters(path, fitted, model, source, names, title or "Clusters")
        else:
            column = target if isinstance(target, str) else reader._target(target, source.n_rows)
            _write_classifier(path, fitted, source, column, title)


def _facts(model: Any, dataset: Any, features: Any, title: str) -> Report:
    estimator = model.estimators_[0]
    method = getattr(estimator, "_method", None) or type(estimator).__name__
    report = preparation_facts(dataset, features, {"method": method, "seed": None})
    del report["seed"]
    notices = (own.worded(str, lambda _: "\u2026") for own in dataset.source.notices)
    return report | {"title": title, "notices": [*dict.fromkeys(notices)]}


def _write_classifier(path: Path, model: Any, source: Any, target: Any, title: str | None) -> None:
    from coterie.report._classifier_page import write_page

    if model.by is not None:
        raise ValueError("A page judges one classifier, and `by` fits many; pass one group's model")
    name, unfitted = target if isinstance(target, str) else "the class", _unfitted(model)
    if name in model.columns_:
        raise ValueError(f"The model reads {name!r}, its own target; fit it without that column")
    dataset = tables.read_dataset(unfitted, source, target=target, like=model._schema)
    validation = tables.cross_validate([unfitted], dataset, _N_FOLDS, 0, permutes=True)
    features = tables.learn_features(unfitted, dataset)
    report = _facts(model, dataset, features, title or f"Predicting {name}")
    write_page(path, name, validation, report | scores_of(validation))


def _unfitted(model: Any) -> Any:
    """Return a copy that takes its columns from a schema, and does not choose them again."""
    return tables.copy_with(model, columns=None, include=None, exclude=None, numeric_only=False)


def _write_clusters(
    path: Path, model: Any, original: Any, source: Any, quote: Sequence[str], title: str
) -> None:
    from coterie.report._clusters_page import write_page

    quoted, schema = tables.named_indices(source, quote, "quote"), model._schema
    dataset = tables.read_dataset(_unfitted(model), source, like=schema)
    dataset.left_out = [
        (
            name,
            model.left_out_.get(name, "not in the model")
            if model is original
            else "not in the model",
        )
        for name, _ in dataset.left_out
    ]
    features = tables.learn_features(model, dataset, schema)
    labels = _labels(model, getattr(original, "labels_", None), dataset, features)
    status = dict.fromkeys(range(len(dataset.schema.keys)), "ok")
    fit = tables.Clustering(features, labels, status, None, None)
    report, estimator = _facts(model, dataset, features, title), model.estimators_[0]
    if schema.by:
        own, samples = describe_groups(model, dataset, fit)
        report |= own
    else:
        samples = {"": sample_of(dataset, fit, estimator, slice(None))}
        if hasattr(estimator, "reason_"):
            report |= {"reason": estimator.reason_, "candidates": estimator.candidates_}
    write_page(path, dataset, fit, samples, quoted, report)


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
    if fitted is None or not _suit_rows(fitted, features.X, dataset.groups):
        raise ValueError(
            f"{type(model.estimator).__name__} cannot label new rows; pass the table of its fit, "
            "in the same order"
        )
    return fitted


def _agree(labels: Labels, others: Labels, least: float) -> bool:
    from sklearn.metrics import adjusted_rand_score

    return bool(adjusted_rand_score(np.maximum(labels, -1), np.maximum(others, -1)) >= least)


def _suit_rows(labels: Labels, X: Table, groups: Indices | None) -> bool:
    """Return whether neighbors share their labels more than they would in shuffled rows."""
    rows = np.flatnonzero((labels >= 0) & (groups is None or groups == 0))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_CHECKED_ROWS])
    sizes = np.sort(np.unique(labels[rows], return_counts=True)[1])
    if sizes[sizes > 1][:-1].sum() < _FEWEST_CHECKED_ROWS:
        return True
    X = X[rows] if tables.is_sparse(X) else np.nan_to_num(X[rows])
    return _agree(labels[rows], labels[rows[core.knn(X, X, 2)[0][:, 1]]], _SAME_ORDER)
