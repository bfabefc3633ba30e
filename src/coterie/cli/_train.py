"""`coterie train`: a classifier for one column of a table, and how good it is."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import coterie
from coterie._common import Indices, Table, progress_bar
from coterie._tables._adapting import copy_with
from coterie._tables._cells import Cells
from coterie._tables._model import Column, TableRecord, respelled, split_item
from coterie._tables._preparing import Prepared
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._options import COUNT, parameter
from coterie.cli._preparing import build_estimator, prepare_file
from coterie.cli._report import Report
from coterie.cli._running import Job, plan, run_jobs, shows_progress

# More classes than this, with two rows or fewer in each, are measurements or names.
_MOST_SMALL_CLASSES = 20
_MOST_NAMED_COLUMNS = 40


@click.command()
@click.argument("file", type=options.SOURCE)
@click.option("--target", required=True, metavar="COLUMN", help="The column of classes to predict.")
@click.option("--method", cls=methods.MethodOption, classifying=True, default="tree")
@click.option("--save-model", type=options.TARGET, help="For `coterie predict`.")
@click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="Of the cross-validation."
)
@parameter("--max-depth", COUNT, "tree, forest.")
@parameter("--n-estimators", COUNT, "forest: the number of trees. [default: 100]")
@parameter("--min-samples-leaf", COUNT, "tree, forest, c45.")
@parameter("--max-degree", COUNT, "mars: the most columns in a term.")
@parameter("--n-neighbors", COUNT, "knn. [default: 5]")
@parameter("--metric", str, "knn: such as manhattan, cosine, or gower, which takes text.")
@parameter("--kernel", str, "svm: rbf, linear, poly, sigmoid or laplacian.")
@parameter("--gamma", float, "svm: the kernel's inverse width.")
@parameter("-C", float, "svm, linear-svm, logistic: the cost of an error. [default: 1]")
@parameter("--class-weight", click.Choice(["balanced"]), "Let each class weigh the same.")
@parameter("--max-iter", COUNT, "The most iterations.")
@options.fitting
@options.reading
def train(file: Path, **given: Any) -> None:
    """Fit a classifier to FILE, and print how well it does in cross-validation.

    FILE is in any format that `cluster` reads. Trees use text columns too.
    Identifiers are left out unless --columns names them.
    """
    template = build_estimator(methods.known_methods(classifying=True), given)
    jobs = plan([file], {"--save-model": (given["save_model"], ".npz")})
    run_jobs(jobs, partial(_train_on, template=template, given=given), given)


def _train_on(
    job: Job, cells: Cells, scratch: Path, template: Any, given: dict[str, Any]
) -> Report:
    target = cells.as_text(given["target"], cells.table.place_of(given["target"], "--target"))
    classes = _classes_of(cells, target)
    if isinstance(weights := getattr(template, "class_weight", None), dict):
        template = copy_with(template, class_weight=_by_place(weights, target))
    prepared, report = prepare_file(cells, template, [target], "target", given, scratch)
    X, y = prepared.features.X, prepared.features.keys[:, 0]
    counts = np.bincount(y, minlength=len(classes))
    n_classes, n_folds = np.count_nonzero(counts), min(given["folds"], len(y))
    if n_classes < 2 or n_classes > max(_MOST_SMALL_CLASSES, len(y) / 2):
        raise ValueError(
            f"column {target.name!r} has {n_classes:,} different value(s) in {len(y):,} usable "
            "rows; give --target a column of at least two classes that repeat"
        )
    # Dealing out the rows, class by class, gives each fold its share of each.
    order = np.random.default_rng(given["seed"]).permutation(len(y))
    folds = np.empty(len(y), np.int64)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % n_folds
    scores, predicted = [], np.empty(len(y), np.int64)
    with progress_bar(shows_progress(), "cross-validation") as progress:
        for fold in range(n_folds):
            held = folds == fold
            model = _fit(prepared, X[~held], y[~held], verbose=0)
            predicted[held] = model.label(X[held], None)
            scores.append(np.mean(predicted[held] == y[held]))
            if progress:
                progress((fold + 1) / n_folds)
    cells.table.notices += _text_notices(prepared)
    report |= _by_class(classes, y, predicted) | {
        "unused": cells.table.n_rows - len(y),
        "counts": dict(zip(classes.tolist(), counts.tolist(), strict=True)),
        "accuracy": {
            "mean": np.mean(scores),
            "deviation": np.std(scores),
            "folds": n_folds,
            "baseline": counts.max() / len(y),
        },
    }
    if path := job.targets.get("--save-model"):
        model = _fit(prepared, X, y, verbose=template.verbose)
        model.classes, model.na = classes, list(given["na"])
        coterie.save(model, path)
        report["model"] = str(path)
    return report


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


def _text_notices(prepared: Prepared) -> list[str]:
    """Text is often what predicts best, so it is not left out quietly."""
    text = [name for name, why in prepared.left_out if why.partition(",")[0] == "text"]
    if not text:
        return []
    used = dict.fromkeys(
        column.name if column.item is None else split_item(column.name)[0]
        for column in prepared.columns
    )
    names = [*used, *text]
    flags = " ".join(f"--columns {shlex.quote(name)}" for name in names)
    if not any("," in name for name in names):
        flags = f"--columns {shlex.quote(','.join(names))}"
    if len(names) > _MOST_NAMED_COLUMNS:
        flags = "--columns, naming them beside the others"
    return [f"the text in {', '.join(map(repr, text))} is not used; bring it in with {flags}"]


def _classes_of(cells: Cells, target: Column) -> NDArray[Any]:
    """Text, unless the file itself gives the column another type."""
    levels = np.asarray(target.levels)
    if cells.kinds[target.place] == "boolean":
        return levels == "true"
    if cells.kinds[target.place] == "number":
        is_whole = "int" in str(cells.table.types[target.place]).partition("indices")[0]
        return levels.astype(np.int64 if is_whole and cells.table.array is None else np.float64)
    return levels


def _by_place(weights: dict[str, Any], target: Column) -> dict[int, Any]:
    """The estimators know a class by its place."""
    names = np.asarray(target.levels).tolist()
    given = dict(zip(respelled(list(weights), names), weights.values(), strict=True))
    if unknown := given.keys() - set(names):
        raise ValueError(f"class_weight names {min(unknown)!r}, which is not in {target.name!r}")
    return {place: given.get(name, 1) for place, name in enumerate(names)}


def _fit(prepared: Prepared, X: Table, y: Indices, verbose: int) -> TableRecord:
    """It changes `X`. Scaling is learned anew, so that held-out rows have no part in it."""
    model, encoded = prepared.scaled(X)
    model.estimators = [copy_with(prepared.estimator, verbose=verbose).fit(encoded, y)]
    return model
