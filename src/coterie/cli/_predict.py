"""`coterie predict`: a saved model's labels for new rows, a block at a time."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie._blockwise._blocks import spans_of
from coterie._blockwise._scratch import scratch_array
from coterie._progress import progress_bar
from coterie._table_model import TableModel
from coterie._types import Floats, Indices
from coterie.cli import _options as options
from coterie.cli._cells import Cells, Column
from coterie.cli._columns import choose_columns
from coterie.cli._describing import count_labels
from coterie.cli._features import group_keys, stacked
from coterie.cli._report import Report
from coterie.cli._running import MISTAKES, Job, plan, run_jobs, shows_progress
from coterie.cli._writing import Output, check_output, write_labelled


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@options.writing
@options.reading
def predict(model: Path, files: tuple[Path, ...], **given: Any) -> None:
    """Apply a MODEL from `cluster`, `train` or `coterie.save` to each FILE.

    The output has the same rows with a `cluster` or a `prediction` column added. Columns are
    matched by name, and scaled as they were in training.
    """
    try:
        loaded = coterie.load(model)
    except MISTAKES as error:
        raise click.ClickException(str(error)) from None
    for estimator in loaded.estimators if isinstance(loaded, TableModel) else [loaded]:
        if (
            not hasattr(estimator, "predict")
            or estimator.__sklearn_tags__().estimator_type == "regressor"
            or isinstance(getattr(estimator, "classes_", None), list)
        ):
            raise click.ClickException(
                f"{model} holds a {type(estimator).__name__} that gives no single label; apply it "
                "in Python"
            )
        estimator.n_jobs, estimator.verbose = given["jobs"], 0
    jobs = plan(files, {"-o": (given["output"], None)}, also_read=[model])
    run_jobs(jobs, partial(_predict_file, loaded=loaded, given=given), given)


def _as_table_model(estimator: Any, cells: Cells) -> TableModel:
    """For an estimator that Python saved, and which has neither scaling nor ranges."""
    estimator, d = copy.copy(estimator), getattr(estimator, "n_features_in_", 0)
    if not d or any(
        levels is not None and levels.dtype.kind == "U" and len(levels)
        for levels in getattr(estimator, "categories_", None) or ()
    ):
        raise ValueError(
            "the model was fitted to text in Python; apply it there, or fit it with this command"
        )
    names = list(vars(estimator).pop("feature_names_in_", ()))
    if not names:
        names = [column.name for column in choose_columns(cells, (), (), {}, False).columns]
        if len(names) != d:
            raise ValueError(
                f"the model has {d} unnamed features, and there are {len(names)} numeric columns; "
                "fit it to a data frame"
            )
        cells.table.notices.append(
            "the model has no column names, so it takes the numeric columns in order"
        )
    model = TableModel(
        names,
        [None] * d,
        np.full(d, -np.inf),
        np.full(d, np.inf),
        np.zeros((1, d)),
        np.ones((1, d)),
        estimators=[estimator],
    )
    if hasattr(estimator, "classes_"):
        model.classes, estimator.classes_ = estimator.classes_, np.arange(len(estimator.classes_))
    return model


def _predict_file(
    job: Job, cells: Cells, scratch: Path, loaded: Any, given: dict[str, Any]
) -> Report:
    table, model = (
        cells.table,
        loaded if isinstance(loaded, TableModel) else _as_table_model(loaded, cells),
    )
    name = given["label_column"] or ("cluster" if model.classes is None else "prediction")
    output = Output(job.targets["-o"], name, given["keep_formulas"], model.classes)
    check_output(output, table)
    columns = [
        Column(name, table.place_of(name, "the model"), levels)
        for name, levels in zip(model.columns, model.levels, strict=True)
    ]
    by = [cells.as_text(name, table.place_of(name, "the model")) for name in model.by]
    for column in columns:
        if column.levels is None:
            cells.refuse_ambiguous_points(column)
    d, labels = len(columns), scratch_array((table.n_rows,), np.int32, scratch)
    n_missing, n_strange, n_strangers = np.zeros(d, np.int64), np.zeros(d, np.int64), 0
    with progress_bar(shows_progress(), "predicting") as progress:
        for span, values in cells.blocks([*columns, *by]):
            n_missing += [np.isnan(column).sum() for column in values[:d]]
            n_strange += [_count_strange(model, at, values[at]) for at in range(d)]
            for part in spans_of(len(values[0]), d):
                block = stacked(
                    [column[part] for column in values],
                    np.empty((part.stop - part.start, len(values))),
                )
                groups = _groups_of(model, block[:, d:], by) if by else None
                n_strangers += 0 if groups is None else int((groups < 0).sum())
                labels[span][part] = model.label(block[:, :d], groups)
            if progress:
                progress(span.stop / table.n_rows)
    table.notices += [
        _describe_strange(model, at, count) for at, count in enumerate(n_strange.tolist()) if count
    ]
    if n_strangers:
        table.notices.append(
            f"{n_strangers:,} row(s) are of no group that the model knows, and have no label"
        )
    write_labelled(table, labels, output, scratch)
    counts: dict[Any, int] = count_labels(labels)
    return {
        "rows": table.n_rows,
        "columns": model.columns,
        "missing": {
            name: int(count) for name, count in zip(model.columns, n_missing, strict=True) if count
        },
        "unlabelled": table.n_rows - sum(counts.values()),
        "counts": counts
        if model.classes is None
        else {model.classes.item(at): count for at, count in counts.items()},
        "output": str(output.path),
    }


def _groups_of(model: TableModel, codes: Floats, by: list[Column]) -> Indices:
    groups, keyed = np.full(len(codes), -1), ~np.isnan(codes).any(axis=1)
    if keyed.any():
        keys, places = group_keys(codes[keyed].astype(np.int64), by)
        groups[keyed] = model.groups_of(keys)[places]
    return groups


def _count_strange(model: TableModel, at: int, values: Floats) -> int:
    """New texts, and numbers that lie outside the training range by more than half its width."""
    if (levels := model.levels[at]) is not None:
        return int((values == len(levels)).sum())
    margin = (model.high[at] - model.low[at]) / 2
    return int(((values < model.low[at] - margin) | (values > model.high[at] + margin)).sum())


def _describe_strange(model: TableModel, at: int, count: int) -> str:
    if model.levels[at] is not None:
        return f"{count:,} cell(s) of {model.columns[at]!r} hold a text that training never saw"
    return (
        f"{count:,} value(s) of {model.columns[at]!r} lie far outside the training range, "
        f"{model.low[at]:.6g} to {model.high[at]:.6g}; check their unit"
    )
