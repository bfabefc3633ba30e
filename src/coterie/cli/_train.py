"""`coterie train`: a classifier for one column of a table, and how good it is."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie._common import progress_bar
from coterie._tables._adapting import copy_with
from coterie._tables._cells import Cells
from coterie._tables._model import Column, respelled, split_item
from coterie._tables._preparing import Prepared
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._options import COUNT, parameter
from coterie.cli._preparing import build_estimator, prepare_file
from coterie.cli._report import Report
from coterie.cli._running import Job, plan, run_jobs, shows_progress
from coterie.cli._validating import check_classes, classes_of, cross_validate, fit_record

_MOST_NAMED_COLUMNS = 40


@click.command()
@click.argument("file", type=options.SOURCE)
@click.option("--target", required=True, metavar="COLUMN", help="The column of classes to predict.")
@click.option("--method", cls=methods.MethodOption, classifying=True, default="tree")
@click.option("--save-model", type=options.TARGET, help="For `coterie predict`.")
@options.folds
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
    classes = classes_of(cells, target)
    if isinstance(weights := getattr(template, "class_weight", None), dict):
        template = copy_with(template, class_weight=_by_place(weights, target))
    prepared, report = prepare_file(cells, template, [target], "target", given, scratch)
    X, y = prepared.features.X, prepared.features.keys[:, 0]
    check_classes(target, y)
    with progress_bar(shows_progress(), "cross-validation") as progress:
        scores, _ = cross_validate(prepared, classes, given["folds"], given["seed"], progress)
    cells.table.notices += _text_notices(prepared)
    report |= scores | {"unused": cells.table.n_rows - len(y)}
    if path := job.targets.get("--save-model"):
        model = fit_record(prepared, X, y, verbose=template.verbose)
        model.classes, model.na = classes, list(given["na"])
        coterie.save(model, path)
        report["model"] = str(path)
    return report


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


def _by_place(weights: dict[str, Any], target: Column) -> dict[int, Any]:
    """The estimators know a class by its place."""
    names = np.asarray(target.levels).tolist()
    given = dict(zip(respelled(list(weights), names), weights.values(), strict=True))
    if unknown := given.keys() - set(names):
        raise ValueError(f"class_weight names {min(unknown)!r}, which is not in {target.name!r}")
    return {place: given.get(name, 1) for place, name in enumerate(names)}
