"""`coterie compare`: its flags, which methods suit a file, and running them in turn."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from coterie import _tables as tables
from coterie._common import Option, progress_bar
from coterie._io import Source
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._help import CommandWithHeadings
from coterie.cli._isolating import Trial, run_isolated
from coterie.cli._preparing import (
    build_estimator,
    given_parameters,
    read_dataset,
    settle_count,
    table_model,
)
from coterie.cli._recommending import command_for, rank_classifiers, rank_clusterers
from coterie.cli._running import Job, check_picture, plan, run_jobs, shows_progress
from coterie.cli._scores import check_classes
from coterie.cli._trials import scored_rows, try_classifier, try_clusterer
from coterie.report._facts import Report, preparation_facts


@click.command(cls=CommandWithHeadings)
@click.argument("file", type=options.SOURCE)
@click.option(
    "--method",
    "chosen",
    multiple=True,
    metavar="A,B",
    help="Any of `cluster` or `train`. Repeatable. [default: the common methods that suit the "
    "file's size]",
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
    """Try several methods on FILE, rank them, and recommend one.

    Each runs in a process of its own. -k is auto unless given, and --set goes to every method that
    has the parameter. The exit status is 1 only if no method could be fitted.
    """
    classifying = given["target"] is not None
    counting = given["k"] or given["max_k"] or given["criterion"]
    if classifying and (given["truth"] is not None or counting):
        raise click.UsageError(
            "--target compares classifiers; leave out --truth, -k, --max-k and --criterion"
        )
    if math.isnan(given["time_limit"]):
        raise click.UsageError("--time-limit takes a number of seconds")
    if given["impute"] == "method":
        raise click.UsageError("few methods take missing cells; use --impute auto, mean or median")
    known = methods.known_methods(classifying=classifying)
    given["chosen"] = [name.strip() for names in given["chosen"] for name in names.split(",")]
    offered = {name for name, kind in known.items() if classifying or _takes_shared_columns(kind())}
    if unknown := set(given["chosen"]) - offered:
        raise click.UsageError(
            f"--method {min(unknown)!r} is not one of {', '.join(sorted(offered))}"
            + "; classifiers need --target" * (not classifying)
        )
    names = given["chosen"] or methods.compared_by_default(known)
    templates = {name: _template(known, name, given) for name in names}
    for setting in given["settings"]:
        if not any(setting.partition("=")[0] in own.get_params() for own in templates.values()):
            raise click.UsageError(
                f"--set {setting!r} suits no method here: {', '.join(templates)}"
            )
    if given["k"] and not any(map(tables.count_name, templates.values())):
        raise click.UsageError("these methods find the number of clusters; leave out -k")
    jobs = plan([file], {"--report": (given["report"], ".html")})
    if given["report"]:
        check_picture(jobs[0].targets["--report"], "--report", (".html", ".htm"))
    run_jobs(jobs, partial(_compare_on, templates=templates, given=given), given)


def _takes_shared_columns(clusterer: Any) -> bool:
    """Return whether it clusters the same features as the others, so that their scores compare."""
    return not (tables.finds_biclusters(clusterer) or tables.takes_categories(clusterer))


def _template(known: dict[str, Any], name: str, given: dict[str, Any]) -> Any:
    parameters = known[name]().get_params()
    settings = [each for each in given["settings"] if each.partition("=")[0] in parameters]
    template = build_estimator(
        known, own := given | {"method": name, "flags": {}, "settings": settings}
    )
    given["seed"] = own["seed"]
    if given["target"] is None and (
        tables.takes_categories(template) or tables.metric_traits(template).on_sphere
    ):
        raise click.UsageError("all methods get the same columns; use `cluster` for that metric")
    return template.set_params(verbose=0)


def _compare_on(
    job: Job, source: Source, templates: dict[str, Any], given: dict[str, Any]
) -> Report:
    plan_trials = _clustering_trials if given["target"] is None else _classifying_trials
    report, trials, subject = plan_trials(source, templates, given | {"method": None})
    rows, drawn = [], {}
    with progress_bar(shows_progress(), "comparing") as progress:
        for name, make_trial in trials.items():
            found = run_isolated(make_trial(), given["time_limit"])
            for notice in found.pop("notices", []):
                source.notify(f"{name}: {notice}")
            if "drawn" in found:
                drawn[name] = found.pop("drawn")
            rows.append({"method": name} | found)
            if progress:
                progress(len(rows) / len(trials))
    del report["method"]
    if given["target"] is None:
        ranked = _within_max_k(rows, drawn, given["max_k"], source)
        best = rank_clusterers(rows, ranked, subject[0], given)
    else:
        best = rank_classifiers(rows)
    if best:
        best["command"] = command_for(rows[0], templates[best["method"]], job.source, given)
    drawn = {row["method"]: drawn[row["method"]] for row in rows if row["method"] in drawn}
    report |= {"methods": rows, "recommended": best}
    if page := job.targets.get("--report"):
        from coterie.report._comparison_page import write_classifiers, write_clusterers

        if given["target"] is None:
            report["page"] = partial(write_clusterers, page, subject, drawn)
        else:
            report["page"] = partial(write_classifiers, page, drawn)
        report["report"] = str(page)
    return report


def _within_max_k(
    rows: list[Report], labels: dict[str, Any], max_k: int | None, source: Source
) -> dict[str, Any]:
    """Return the labels of the methods that kept to --max-k, and name those that did not."""
    kept = dict(labels)
    for row in rows:
        if max_k and row.get("clusters", 0) > max_k:
            del kept[row["method"]]
            found = f"{row['method']} is not ranked, since its {row['clusters']:,} clusters exceed "
            source.notify(found, Option("max_k"))
    return kept


# The report's first facts, a maker of each method's trial, and what the pictures need.
_Plan = tuple[Report, dict[str, Callable[[], Trial]], Any]


def _suited(templates: dict[str, Any], X: Any, given: dict[str, Any]) -> list[str]:
    n, d = X.shape
    return [
        name
        for name in templates
        if given["chosen"] or templates[name]._comparison[1](n, d, not tables.is_sparse(X))
    ]


def _clustering_trials(source: Source, templates: dict[str, Any], given: dict[str, Any]) -> _Plan:
    """Plan the trials. All get the features of k-means, or of a method with a given length."""
    name, truth, parameters = given["truth"], None, given_parameters(given)
    if name is not None:
        truth = tables.read_groups(source, name, Option("truth"))
        if source.index_of(name) in tables.named_indices(
            source, [*given["columns"], *given["include"]], "columns"
        ):
            raise ValueError(f"{name!r} is the --truth, so leave it out of --columns and --include")
    own_lengths = (own for own in templates.values() if tables.has_own_length(own, parameters))
    plain = next(own_lengths, methods.known_methods(classifying=False)["kmeans"]())
    model = table_model(plain, given | {"exclude": [*given["exclude"], *filter(None, [name])]})
    dataset = read_dataset(model, source, given)
    features = tables.learn_features(model, dataset)
    X, truth = features.X, None if truth is None else truth[dataset.kept]
    report = preparation_facts(dataset, features, given) | {"unused": source.n_rows - X.shape[0]}

    def trial(name: str) -> Trial:
        template = templates[name]
        if given["text"] is not None:
            template = tables.suited_to_texts(template, X, None, parameters)
        is_cut = getattr(template, "distance_threshold", None) is not None
        counting = None
        finds_count = hasattr(template, "resolution") and not isinstance(given["k"], int)
        if tables.count_name(template) and not (is_cut or finds_count):
            counting = settle_count(template, given | {"k": given["k"] or "auto"})
        return partial(
            try_clusterer, template, X, truth, tables.Plan(parameters, counting), given["seed"]
        )

    names = _suited(templates, X, given)
    shown = X[scored_rows(X.shape[0], given["seed"])], features.schema.feature_names()
    return report, {name: partial(trial, name) for name in names}, shown


def _classifying_trials(source: Source, templates: dict[str, Any], given: dict[str, Any]) -> _Plan:
    """Plan the trials. Each method reads the file as `train` would."""
    models = {name: table_model(template, given) for name, template in templates.items()}
    read = partial(read_dataset, source=source, options=given, target=given["target"])
    first = read(model := next(iter(models.values())))
    check_classes(given["target"], first)
    report = preparation_facts(first, tables.learn_features(model, first), given)
    report["unused"] = source.n_rows - len(first.y)

    def trial(name: str) -> Trial:
        dataset = read(models[name])
        if dataset.X.shape != first.X.shape:
            used = ", ".join(dataset.schema.columns)
            source.notify(f"{name} uses {len(dataset.y):,} rows, and the columns {used}")
        candidates = tables.candidates_for(models[name], given_parameters(given))
        return partial(
            try_classifier, candidates, dataset.detached(), given["folds"], given["seed"]
        )

    names = _suited(templates, first.X, given)
    return report, {name: partial(trial, name) for name in names}, None
