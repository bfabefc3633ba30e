"""The pages for Python callers."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from coterie import _tables as tables
from coterie._common import Labels, Table
from coterie.report._applying import clustering_of, read_as_fitted
from coterie.report._facts import Report, missing_packages, preparation_facts, scores_of
from coterie.report._sample import describe_groups, sample_of

_N_FOLDS = 5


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
    if not (is_classifier(model) or hasattr(model, "fit_predict")):
        raise TypeError(f"model must be a clusterer or a classifier, not {model!r}")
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
            _write_clusters(path, fitted, getattr(model, "labels_", None), source, names, title)
        else:
            column = target if isinstance(target, str) else reader._target(target, source.n_rows)
            name = target if isinstance(target, str) else getattr(target, "name", None) or "class"
            _write_classifier(path, fitted, source, column, str(name), title)


def _facts(model: Any, dataset: Any, features: Any, title: str) -> Report:
    estimator = model.estimators_[0]
    method = getattr(estimator, "_method", None) or type(estimator).__name__
    report = preparation_facts(dataset, features, {"method": method, "seed": None})
    del report["seed"]
    notices = (own.worded(str, lambda _: "\u2026") for own in dataset.source.notices)
    return report | {"title": title, "notices": [*dict.fromkeys(notices)]}


def _write_classifier(
    path: Path, model: Any, source: Any, target: Any, name: str, title: str | None
) -> None:
    from coterie.report._classifier_page import write_page

    if model.by is not None:
        raise ValueError("A page judges one classifier, and `by` fits many; pass one group's model")
    unfitted = tables.copy_with(model)
    if isinstance(target, str) and target in model.columns_:
        raise ValueError(f"The model reads {name!r}, its own target; fit it without that column")
    dataset = read_as_fitted(model, source, target)
    validation = tables.cross_validate([unfitted], dataset, _N_FOLDS, 0, permutes=True)
    features = tables.learn_features(unfitted, dataset)
    report = _facts(model, dataset, features, title or f"Predicting {name}")
    write_page(path, name, validation, report | scores_of(validation))


def _write_clusters(
    path: Path,
    model: Any,
    labels: Labels | None,
    source: Any,
    quote: Sequence[str],
    title: str | None,
) -> None:
    from coterie.report._clusters_page import write_page

    quoted = tables.named_indices(source, quote, "quote")
    dataset = read_as_fitted(model, source)
    fit, text = clustering_of(model, labels, dataset), model._schema.text
    report = _facts(
        model, dataset, fit.features, title or (f"Topics of {text}" if text else "Clusters")
    )
    report["unlabelled"] = source.n_rows - sum(tables.count_labels(fit.labels).values())
    if model._schema.by:
        own, samples = describe_groups(model, dataset, fit)
        report |= own
    else:
        (estimator,) = model.estimators_
        samples = {"": sample_of(dataset, fit, estimator, slice(None))}
        if hasattr(estimator, "reason_"):
            report |= {"reason": estimator.reason_, "candidates": estimator.candidates_}
    write_page(path, dataset, fit, samples, quoted, report)
