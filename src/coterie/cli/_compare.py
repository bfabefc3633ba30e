"""`coterie compare`: its flags, which methods suit a file, and running them in turn."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from coterie._common import Indices, progress_bar
from coterie._tables._adapting import metric_traits, takes_mixed_tables
from coterie._tables._cells import Cells
from coterie._tables._features import read_features
from coterie._tables._model import Column, is_sparse
from coterie._tables._preparing import Prepared
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._describing import check_picture
from coterie.cli._isolating import Trial, run_isolated
from coterie.cli._preparing import build_estimator, prepare_file, settle_count
from coterie.cli._report import Report
from coterie.cli._running import Job, plan, run_jobs, shows_progress
from coterie.cli._trials import scored_rows, try_classifier, try_clusterer
from coterie.cli._validating import check_classes, classes_of

# Whether a method is worth trying unasked on n rows of d features, which are dense or not.
Suits = dict[str, Callable[[int, int, bool], bool]]
_CLUSTERERS: Suits = {
    "kmeans": lambda n, d, dense: True,
    "mixture": lambda n, d, dense: dense and d <= min(100, n / 10),
    "kmedoids": lambda n, d, dense: n <= 20_000,
    "agglomerative": lambda n, d, dense: dense and n <= 50_000,
    "spectral": lambda n, d, dense: 30 <= n <= 50_000,
    "hdbscan": lambda n, d, dense: dense and d <= 50 and n >= 10 and (n <= 100_000 or d <= 8),
    "leiden": lambda n, d, dense: 30 <= n <= 1_000_000,
}
_CLASSIFIERS: Suits = {
    "logistic": lambda n, d, dense: True,
    "linear-svm": lambda n, d, dense: True,
    "tree": lambda n, d, dense: True,
    "forest": lambda n, d, dense: n <= 1_000_000,
    "knn": lambda n, d, dense: n >= 10 and (n <= 200_000 or d <= 8),
    "svm": lambda n, d, dense: n <= 50_000,
}
# These do not cluster the same columns as the others, so their scores would not compare.
_UNLIKE = ("biclusters", "prototypes")


@click.command()
@click.argument("file", type=options.SOURCE)
@click.option(
    "--method",
    "chosen",
    multiple=True,
    metavar="A,B",
    help="Any of `cluster` or `train`. Repeatable. [default: those that suit the file's size, of "
    f"{', '.join(_CLUSTERERS)}; or with --target, of {', '.join(_CLASSIFIERS)}]",
)
@options.counting
@click.option("--truth", metavar="COLUMN", help="Known groups, to score the clusters against.")
@click.option("--target", metavar="COLUMN", help="Compare classifiers of this column instead.")
@options.folds
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="For each method.",
)
@click.option("--report", type=options.TARGET, help="An .html page, with pictures side by side.")
@options.fitting
@options.reading
def compare(file: Path, **given: Any) -> None:
    """Try several methods on FILE, and print one table of how they did.

    Each runs in a process of its own. -k is auto unless given, and --set goes to every method that
    has the parameter. The exit status is 1 only if no method could be fitted.
    """
    classifying = given["target"] is not None
    if classifying and (given["truth"] is not None or given["k"] or given["criterion"]):
        raise click.UsageError("--target compares classifiers; leave out --truth, -k, --criterion")
    if math.isnan(given["time_limit"]):
        raise click.UsageError("--time-limit takes a number of seconds")
    if given["impute"] == "method":
        raise click.UsageError("few methods take missing cells; use --impute mean or median")
    known = methods.known_methods(classifying=classifying)
    given["chosen"] = [name.strip() for names in given["chosen"] for name in names.split(",")]
    if unknown := set(given["chosen"]) - (offered := known.keys() - set(_UNLIKE)):
        raise click.UsageError(
            f"--method {min(unknown)!r} is not one of {', '.join(sorted(offered))}"
            + "; classifiers need --target" * (not classifying)
        )
    names = given["chosen"] or (_CLASSIFIERS if classifying else _CLUSTERERS)
    templates = {name: _template(known, name, given) for name in names}
    for setting in given["settings"]:
        if not any(setting.partition("=")[0] in own.get_params() for own in templates.values()):
            raise click.UsageError(
                f"--set {setting!r} suits no method here: {', '.join(templates)}"
            )
    if given["k"] and not any(map(methods.count_name, templates.values())):
        raise click.UsageError("these methods find the number of clusters; leave out -k")
    jobs = plan([file], {"--report": (given["report"], ".html")})
    if given["report"]:
        check_picture(jobs[0].targets["--report"], "--report", (".html", ".htm"))
    run_jobs(jobs, partial(_compare_on, templates=templates, given=given), given)


def _template(known: dict[str, Any], name: str, given: dict[str, Any]) -> Any:
    parameters = known[name]().get_params()
    settings = [each for each in given["settings"] if each.partition("=")[0] in parameters]
    template = build_estimator(
        known, own := given | {"method": name, "flags": {}, "settings": settings}
    )
    given["seed"] = own["seed"]
    if given["target"] is None and (
        takes_mixed_tables(template) or metric_traits(template).on_sphere
    ):
        raise click.UsageError("all methods get the same columns; use `cluster` for that metric")
    return template.set_params(verbose=0)


def _compare_on(
    job: Job, cells: Cells, scratch: Path, templates: dict[str, Any], given: dict[str, Any]
) -> Report:
    plan_trials = _clustering_trials if given["target"] is None else _classifying_trials
    report, trials, subject = plan_trials(cells, scratch, templates, given | {"method": None})
    rows, drawn = [], {}
    with progress_bar(shows_progress(), "comparing") as progress:
        for name, make_trial in trials.items():
            found = run_isolated(make_trial(), given["time_limit"])
            cells.table.notices += [f"{name}: {notice}" for notice in found.pop("notices", [])]
            if "drawn" in found:
                drawn[name] = found.pop("drawn")
            rows.append({"method": name} | found)
            if progress:
                progress(len(rows) / len(trials))
    del report["method"]
    report |= {"methods": rows}
    if page := job.targets.get("--report"):
        from coterie.cli._comparison_page import confusions, maps, write_page

        pictures = (maps if given["target"] is None else confusions)(subject, drawn)
        report |= {"report": str(page), "page": partial(write_page, page, pictures)}
    return report


# The report's first facts, a maker of each method's trial, and what the pictures need.
_Plan = tuple[Report, dict[str, Callable[[], Trial]], Any]


def _suited(templates: dict[str, Any], suits: Suits, X: Any, given: dict[str, Any]) -> list[str]:
    n, d = X.shape
    return [name for name in templates if given["chosen"] or suits[name](n, d, not is_sparse(X))]


def _clustering_trials(
    cells: Cells, scratch: Path, templates: dict[str, Any], given: dict[str, Any]
) -> _Plan:
    name, plain = given["truth"], methods.known_methods(classifying=False)["kmeans"]()
    keys = [] if name is None else [cells.as_text(name, cells.table.place_of(name, "--truth"))]
    wishes = given | {"exclude": [*given["exclude"], *(key.name for key in keys)]}
    prepared, report = prepare_file(cells, plain, [], "", wishes, scratch)
    truth = _truth(cells, prepared, keys, scratch) if keys else None
    record, X = prepared.scaled(prepared.features.X)
    report["unused"] = cells.table.n_rows - X.shape[0]

    def trial(name: str) -> Trial:
        template = templates[name]
        is_cut = getattr(template, "distance_threshold", None) is not None
        choosing = None
        if methods.count_name(template) and not is_cut:
            choosing = settle_count(template, given | {"k": given["k"] or "auto"})
        return partial(try_clusterer, template, X, truth, choosing, given["seed"])

    names = _suited(templates, _CLUSTERERS, X, given)
    shown = X[scored_rows(X.shape[0], given["seed"])], record
    return report, {name: partial(trial, name) for name in names}, shown


def _truth(cells: Cells, prepared: Prepared, keys: list[Column], scratch: Path) -> Indices:
    """Each used row's group, or -1. A row without one is clustered like any other."""
    if any(column.place == keys[0].place for column in prepared.columns):
        raise ValueError(f"{keys[0].name!r} is the --truth, so leave it out of --columns")
    known = read_features(cells, prepared.columns, keys, bool(prepared.impute), scratch, None)
    truth = np.full(cells.table.n_rows, -1)
    truth[known.kept] = known.keys[:, 0]
    return truth[prepared.features.kept]


def _classifying_trials(
    cells: Cells, scratch: Path, templates: dict[str, Any], given: dict[str, Any]
) -> _Plan:
    target = cells.as_text(given["target"], cells.table.place_of(given["target"], "--target"))
    classes = classes_of(cells, target)
    # Each reads the file as `train` would: trees take text, and need no scale.
    read = partial(
        prepare_file, cells, keys=[target], role="target", options=given, scratch=scratch
    )
    first, report = read(template=next(iter(templates.values())))
    check_classes(target, first.features.keys[:, 0])
    report["unused"] = cells.table.n_rows - first.features.X.shape[0]

    def trial(name: str) -> Trial:
        prepared, _ = read(template=templates[name])
        shape = prepared.features.X.shape
        if (shape, prepared.scale) != (first.features.X.shape, first.scale):
            used = ", ".join(column.name for column in prepared.columns)
            cells.table.notices.append(
                f"{name} uses {shape[0]:,} rows, the scale {prepared.scale}, and the columns {used}"
            )
        return partial(try_classifier, prepared, classes, given["folds"], given["seed"])

    names = _suited(templates, _CLASSIFIERS, first.features.X, given)
    return report, {name: partial(trial, name) for name in names}, classes
