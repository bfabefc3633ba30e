"""`coterie predict`: a saved model's labels for new rows, a block at a time."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie._common import Floats, Indices, progress_bar
from coterie._tables._cells import Cells, sparse_column
from coterie._tables._columns import choose_columns
from coterie._tables._features import count_missing, group_keys, missing_by_name
from coterie._tables._model import (
    Column,
    Levels,
    TableModel,
    count_strangers,
    places_among,
    respelled,
)
from coterie._tables._writing import Output, check_output, write_labelled
from coterie.cli import _options as options
from coterie.cli._describing import count_labels
from coterie.cli._report import Report, unlabelled_notices
from coterie.cli._running import MISTAKES, Job, plan, run_jobs, shows_progress
from coterie.core._data import scratch_array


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
    given["na"] += tuple(getattr(loaded, "na", ()))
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
    if not names and (rows := cells.table.sparse) is not None:
        first = 0 if (rows.indices == 0).any() else 1
        if rows.shape[1] > first + d:
            raise ValueError(
                f"the model has {d} features, and the file has the index {rows.shape[1] - 1}; give "
                "it the features of the training rows"
            )
        names = [sparse_column(first + j).name for j in range(d)]
        cells.table.notices.append(f"the model has no column names, so its first is index {first}")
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
    features = list(zip(model.columns, model.levels, strict=True))
    numbers = iter(cells.find_numbers([name for name, levels in features if levels is None]))
    columns = [
        next(numbers) if levels is None else cells.as_text(name, table.place_of(name, "the model"))
        for name, levels in features
    ]
    recodings = {
        at: _recoding(column.levels, levels)
        for at, (column, levels) in enumerate(zip(columns, model.levels, strict=True))
        if column.levels is not None and levels is not None
    }
    by = [cells.as_text(name, table.place_of(name, "the model")) for name in model.by]
    labels = scratch_array((table.n_rows,), np.int32, scratch)
    n_missing = np.zeros(len(columns) + len(by), np.int64)
    n_strange, n_strangers = np.zeros(len(columns), np.int64), 0
    with progress_bar(shows_progress(), "predicting") as progress:
        for block in cells.blocks(columns, by):
            for at, places in recodings.items():
                block.X[:, at] = places[np.nan_to_num(block.X[:, at], nan=-1).astype(np.intp)]
            n_missing += count_missing(block)
            n_strange += model.count_strange(block.X)
            groups = _groups_of(model, block.keys, by) if by else None
            n_strangers += count_strangers(groups)
            labels[block.span] = model.label(block.X, groups)
            if progress:
                progress(block.span.stop / table.n_rows)
    table.notices += model.notices(n_strange, n_strangers)
    write_labelled(table, labels, output, scratch)
    counts: dict[Any, int] = count_labels(labels)
    n_unlabelled = table.n_rows - sum(counts.values())
    table.notices += unlabelled_notices(
        n_unlabelled,
        table.n_rows,
        missing_by_name([*columns, *by], n_missing),
        "get no label",
        "fill those cells in, or fit the model with --impute or with --exclude for such columns",
    )
    return {
        "rows": table.n_rows,
        "columns": model.columns,
        "missing": missing_by_name(columns, n_missing[: len(columns)]),
        "unlabelled": n_unlabelled,
        "counts": counts
        if model.classes is None
        else {model.classes.item(at): count for at, count in counts.items()},
        "output": str(output.path),
    }


def _recoding(own: Levels, known: Levels) -> Floats:
    """The place among the model's levels of each of the file's, and then NaN for a missing cell."""
    return places_among(np.array([*respelled(own.tolist(), known.tolist()), ""]), known, "")


def _groups_of(model: TableModel, codes: Floats, by: list[Column]) -> Indices:
    groups, keyed = np.full(len(codes), -1), ~np.isnan(codes).any(axis=1)
    if keyed.any():
        keys, places = group_keys(codes[keyed].astype(np.int64), by)
        groups[keyed] = model.groups_of(keys)[places]
    return groups
