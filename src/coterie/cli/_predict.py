"""`coterie predict`: a saved model's labels for new rows, a block at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from coterie import _tables as tables
from coterie._common import Doubles, Table, progress_bar
from coterie._io import AddedColumn, Output, Source, check_output, write_table
from coterie.cli import _options as options
from coterie.cli._help import CommandWithHeadings
from coterie.cli._label_columns import label_columns, label_headers
from coterie.cli._loading import load_labeler
from coterie.cli._running import Job, plan, run_jobs, shows_progress
from coterie.core._data import scratch_array
from coterie.report._facts import Report

# The first method that a model has gives --scores its values, and their column's name.
_SCORES = {
    "predict_proba": "probability",
    "membership_vectors": "probability",
    "transform": "distance",
    "decision_function": "score",
}


@click.command(cls=CommandWithHeadings)
@click.argument("model", type=options.MODEL)
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@options.writing(required=True)
@click.option(
    "--scores",
    is_flag=True,
    help="Also add the label's probability, or the distance to its center, or else its score.",
)
@click.option("--probabilities", is_flag=True, help="Also add probability_CLASS for each class.")
@click.option(
    "--n-levels",
    type=options.COUNT,
    default=1,
    help="For a Leiden model: also add its finer clusters, as cluster_2 and so on.",
)
@click.option("--text", metavar="COLUMN", help="The documents, if their column has another name.")
@click.option(
    "--embedder", metavar="FOLDER", help="A copy of the model's embedder, if it has moved."
)
@options.reading
def predict(model: Path, files: tuple[Path, ...], **given: Any) -> None:
    """Apply a MODEL from `cluster`, `train` or `coterie.save` to each FILE.

    The output has the same rows with a `cluster` or a `prediction` column added. Columns are
    matched by name, and scaled as they were in training. A model of topics embeds the texts as it
    did in training, and adds `cluster_name` too.
    """
    loaded = load_labeler(model, given["jobs"])
    if given["probabilities"] and not hasattr(loaded, "predict_proba"):
        raise click.UsageError(
            "this model gives no probabilities; use --scores, or train one with --method auto, "
            "logistic or forest, or with --method svm --set probability=true"
        )
    if given["n_levels"] > (most := tables.level_count(getattr(loaded, "estimator", loaded))):
        raise click.UsageError(f"this model has {most} level(s); lower --n-levels")
    jobs = plan(files, {"-o": (given["output"], None)}, also_read=[model])
    run_jobs(jobs, partial(_predict_file, loaded=loaded, given=given), given)


def _predict_file(job: Job, source: Source, loaded: Any, given: dict[str, Any]) -> Report:
    model, output = (
        tables.as_table_model(loaded, source),
        Output(job.targets["-o"], given["keep_formulas"]),
    )
    model._schema = tables.with_documents(model._schema, given["text"], given["embedder"])
    classes, n_levels = getattr(model, "classes_", None), given["n_levels"]
    name = given["label_column"] or ("cluster" if classes is None else "prediction")
    prefix = f"{name}_" if given["label_column"] else ""
    method = _scoring_method(model.estimators_[0]) if given["scores"] else None
    names = [prefix + _SCORES[method]] if method else []
    first_class = len(names)
    if given["probabilities"]:
        names += [f"{prefix}probability_{own}" for own in _outcomes(model)]
    headers = label_headers(name, n_levels, hasattr(model, "cluster_names_"))
    check_output(
        output, source, [*headers, *names], classes is None or classes.dtype.kind in "biuf"
    )

    levels = scratch_array((n_levels, source.n_rows), np.int32, source.scratch)
    labels, groups = levels[0], np.zeros(source.n_rows, np.int64) if model._schema.by else None
    scores = scratch_array((len(names), source.n_rows), np.float64, source.scratch)
    levels.fill(tables.UNLABELED)
    scores.fill(np.nan)
    new = tables.NewRows(model, source)
    with progress_bar(shows_progress(), "predicting") as progress:
        for rows, group, X in new.parts(progress):
            estimator = model.estimators_[group]
            found = estimator.predict(X)
            labels[rows] = found if classes is None else classes.searchsorted(found)
            if n_levels > 1:
                levels[1:, rows] = estimator.predict_levels(X).T[1:n_levels]
            if groups is not None:
                groups[rows] = group
            if method:
                scores[0, rows] = _own_scores(estimator, method, X, found)
            if given["probabilities"]:
                table = np.asarray(estimator.predict_proba(X)).T
                own = (
                    np.arange(len(table))
                    if classes is None
                    else classes.searchsorted(estimator.classes_)
                )
                scores[first_class:, rows] = 0
                scores[np.ix_(first_class + own, rows)] = table

    if classes is None:
        added = [*label_columns(name, model, [*levels], groups)]
    else:
        added = [AddedColumn(name, labels, labels == tables.UNLABELED, classes)]
    write_table(source, [*added, *map(AddedColumn, names, scores)], output)
    counts: dict[Any, int] = tables.count_labels(labels)
    n_unlabeled = source.n_rows - sum(counts.values())
    new.notify_unlabeled(n_unlabeled)
    return {
        "rows": source.n_rows,
        "columns": model._schema.inputs(),
        "missing": new.missing(with_keys=False),
        "unlabelled": n_unlabeled,
        "counts": counts if classes is None else {classes.item(at): n for at, n in counts.items()},
        "output": str(output.path),
    }


def _outcomes(model: Any) -> list[Any]:
    """Return the classes, or the numbers of a mixture's components."""
    from coterie._base import cluster_count

    if hasattr(model, "classes_"):
        return list(model.classes_.tolist())
    return [*range(max(map(cluster_count, model.estimators_)))]


def _scoring_method(estimator: Any) -> str:
    for method in _SCORES:
        if hasattr(estimator, method):
            return method
    raise ValueError(
        f"{type(estimator).__name__} has no probability or distance; leave out --scores"
    )


def _own_scores(estimator: Any, method: str, X: Table, labels: NDArray[Any]) -> Doubles:
    """Return each row's score for the label that it got. Noise has none."""
    table = np.asarray(getattr(estimator, method)(X), np.float64)
    if table.ndim == 1:  # The signed distance from the boundary between two classes.
        return np.abs(table)
    if not table.size:
        return np.full(len(labels), np.nan)
    if hasattr(estimator, "classes_"):
        order = estimator.classes_.argsort()
        labels = order[estimator.classes_.searchsorted(labels, sorter=order)]
    return np.where(labels >= 0, table[np.arange(len(labels)), np.maximum(labels, 0)], np.nan)
