"""`coterie predict`: a saved model's labels for new rows, a block at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from coterie._common import Doubles, Labels, Table, progress_bar
from coterie._tables._applying import NewRows
from coterie._tables._cells import Cells
from coterie._tables._model import UNLABELLED
from coterie._tables._notices import unlabelled_notices
from coterie._tables._writing import Output, check_output, write_labelled
from coterie.cli import _options as options
from coterie.cli._describing import count_labels
from coterie.cli._loading import as_record, load_labeller
from coterie.cli._report import Report
from coterie.cli._running import Job, plan, run_jobs, shows_progress
from coterie.core._data import scratch_array

# The first method that a model has gives --scores its values, and their column's name.
_SCORES = {
    "predict_proba": "probability",
    "membership_vectors": "probability",
    "transform": "distance",
    "decision_function": "score",
}


@click.command()
@click.argument("model", type=options.MODEL)
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@options.writing
@click.option(
    "--scores",
    is_flag=True,
    help="Also add the label's probability, or the distance to its center, or else its score.",
)
@options.reading
def predict(model: Path, files: tuple[Path, ...], **given: Any) -> None:
    """Apply a MODEL from `cluster`, `train` or `coterie.save` to each FILE.

    The output has the same rows with a `cluster` or a `prediction` column added. Columns are
    matched by name, and scaled as they were in training.
    """
    loaded = load_labeller(model, given["jobs"])
    given["na"] += tuple(getattr(loaded, "na", ()))
    jobs = plan(files, {"-o": (given["output"], None)}, also_read=[model])
    run_jobs(jobs, partial(_predict_file, loaded=loaded, given=given), given)


def _predict_file(
    job: Job, cells: Cells, scratch: Path, loaded: Any, given: dict[str, Any]
) -> Report:
    table, model = cells.table, as_record(loaded, cells)
    name = given["label_column"] or ("cluster" if model.classes is None else "prediction")
    output = Output(job.targets["-o"], name, given["keep_formulas"], model.classes)
    if method := given["scores"] and _scoring_method(model.estimators[0]):
        prefix = f"{name}_" if given["label_column"] else ""
        scores = scratch_array((table.n_rows,), np.float64, scratch)
        scores.fill(np.nan)
        output = output._replace(score_name=prefix + _SCORES[method], scores=scores)
    check_output(output, table)
    new, labels = NewRows(model, cells), scratch_array((table.n_rows,), np.int32, scratch)
    labels.fill(UNLABELLED)
    with progress_bar(shows_progress(), "predicting") as progress:
        for rows, estimator, X in new.inputs(progress):
            labels[rows] = estimator.predict(X)
            if method:
                scores[rows] = _own_scores(estimator, method, X, labels[rows])
    write_labelled(table, labels, output, scratch)
    counts: dict[Any, int] = count_labels(labels)
    n_unlabelled = table.n_rows - sum(counts.values())
    table.notices += unlabelled_notices(
        n_unlabelled,
        table.n_rows,
        new.missing(with_keys=True),
        "get no label",
        "fill those cells in, or fit the model with --impute or with --exclude for such columns",
    )
    return {
        "rows": table.n_rows,
        "columns": model.columns,
        "missing": new.missing(with_keys=False),
        "unlabelled": n_unlabelled,
        "counts": counts
        if model.classes is None
        else {model.classes.item(at): count for at, count in counts.items()},
        "output": str(output.path),
    }


def _scoring_method(estimator: Any) -> str:
    for method in _SCORES:
        if hasattr(estimator, method):
            return method
    raise ValueError(
        f"{type(estimator).__name__} has no probability or distance; leave out --scores"
    )


def _own_scores(estimator: Any, method: str, X: Table, labels: Labels) -> Doubles:
    """Each row's score for the label that it got. Noise has none."""
    table = np.asarray(getattr(estimator, method)(X), np.float64)
    if table.ndim == 1:  # The signed distance from the boundary between two classes.
        return np.abs(table)
    if not table.size:
        return np.full(len(labels), np.nan)
    places = estimator.classes_.searchsorted(labels) if hasattr(estimator, "classes_") else labels
    return np.where(labels >= 0, table[np.arange(len(labels)), np.maximum(places, 0)], np.nan)
