"""`coterie train`: a classifier for one column of a table, and how good it is."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import progress_bar
from coterie._io import Source
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._help import CommandWithHeadings, heading
from coterie.cli._options import COUNT, parameter
from coterie.cli._preparing import (
    build_estimator,
    given_parameters,
    read_dataset,
    shared_parameters,
    table_model,
)
from coterie.cli._running import Job, check_picture, plan, run_jobs, shows_progress
from coterie.cli._scores import check_classes, explanation_of
from coterie.report._facts import Report, preparation_facts, scores_of

# The parameters by which the candidates of one method differ.
_TUNED = ("C", "ccp_alpha")


@click.command(cls=CommandWithHeadings)
@click.argument("file", type=options.SOURCE)
@click.option("--target", required=True, metavar="COLUMN", help="The column of classes to predict.")
@click.option(
    "--method",
    cls=methods.MethodOption,
    classifying=True,
    described="auto, which picks logistic, forest or svm by cross-validation",
)
@click.option("--save-model", type=options.TARGET, help="For `coterie predict`.")
@click.option("--report", type=options.TARGET, help="An .html page of scores and importances.")
@options.folds
@heading("Parameters of the methods")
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

    \b
    coterie train customers.csv --target churn --save-model model.npz
    coterie train customers.csv --target churn --method tree

    FILE is in any format that `cluster` reads. Numbers and categories are used, and identifiers
    are left out. A tree is pruned by cross-validation, unless a flag limits its size.
    """
    known, has_parameters = (
        methods.known_methods(classifying=True),
        given_parameters(given) - {"class_weight"},
    )
    if given["method"] == "auto" and has_parameters:
        raise click.UsageError(
            f"--method auto sets the parameters itself; to set {min(has_parameters)}, name a method"
        )
    given["method"] = given["method"] or ("tree" if has_parameters else "auto")
    # Under "auto" a forest stands for all the candidates, since they read the same columns.
    estimator = build_estimator(known, given if given["method"] != "auto" else _as_forest(given))
    jobs = plan(
        [file],
        {"--save-model": (given["save_model"], ".npz"), "--report": (given["report"], ".html")},
    )
    if given["report"]:
        check_picture(jobs[0].targets["--report"], "--report", (".html", ".htm"))
    run_jobs(jobs, partial(_train_on, estimator=estimator, given=given), given)


def _as_forest(given: dict[str, Any]) -> dict[str, Any]:
    shared_parameters(given)
    return given | {
        "method": "forest",
        "settings": [*given["settings"], "categorical_features=None"],
    }


def _train_on(job: Job, source: Source, estimator: Any, given: dict[str, Any]) -> Report:
    dataset = read_dataset(
        model := table_model(estimator, given), source, given, target=given["target"]
    )
    check_classes(given["target"], dataset)
    if isinstance(weights := getattr(estimator, "class_weight", None), dict):
        model.estimator = tables.copy_with(
            estimator, class_weight=_by_class(weights, dataset, given["target"])
        )
    is_auto, n_rows = given["method"] == "auto", len(dataset.y)
    if is_auto:
        shared = shared_parameters(given) | {"class_weight": model.estimator.class_weight}
        candidates = tables.automatic_candidates(model, n_rows, shared)
    else:
        candidates = tables.candidates_for(model, given_parameters(given))
    with progress_bar(shows_progress(), "cross-validation") as progress:
        found = tables.cross_validate(
            candidates, dataset, given["folds"], given["seed"], permutes=True, progress=progress
        )
    if not found.importances and len(dataset.columns) > tables.MOST_PERMUTED_COLUMNS:
        source.notify(
            f"importances are measured for up to {tables.MOST_PERMUTED_COLUMNS:,} columns"
        )
    model = tables.choose_candidate(candidates, dataset, np.arange(n_rows), given["seed"])
    path = job.targets.get("--save-model")
    model = tables.with_probabilities(model) if is_auto and path else model
    report = preparation_facts(dataset, tables.fit_classifier(model, dataset), given)
    if len(candidates) > 1:
        report |= _choice_facts(model.estimator, len(candidates))
    report |= scores_of(found) | explanation_of(model) | {"unused": source.n_rows - n_rows}
    if path:
        coterie.save(model, path)
        report["model"] = str(path)
    if page := job.targets.get("--report"):
        from coterie.report._classifier_page import write_page

        report |= {"report": str(page), "page": partial(write_page, page, given["target"], found)}
    return report


def _choice_facts(estimator: Any, n_candidates: int) -> Report:
    is_forest = hasattr(estimator, "n_estimators")
    tuned = (
        f"{name}={getattr(estimator, name)}"
        for name in _TUNED
        if hasattr(estimator, name) and not is_forest
    )
    return {
        "method": "forest" if is_forest else estimator._method,
        "chosen": f"{type(estimator).__name__}({', '.join(tuned)}), the best of {n_candidates} "
        "candidates in cross-validation",
    }


def _by_class(weights: dict[str, Any], dataset: Any, target: str) -> dict[Any, Any]:
    """Return the weights by class. JSON's keys are text, and the classes may not be."""
    classes = {str(name): name for name in np.unique(dataset.y).tolist()}
    given = dict(zip(tables.respelled(list(weights), list(classes)), weights.values(), strict=True))
    if unknown := given.keys() - classes.keys():
        raise ValueError(f"class_weight names {min(unknown)!r}, which is not in {target!r}")
    return {name: given.get(text, 1) for text, name in classes.items()}
