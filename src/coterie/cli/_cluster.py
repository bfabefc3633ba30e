"""`coterie cluster`: a label for each row of a table."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import coterie
from coterie._blockwise._blocks import must_stream
from coterie._blockwise._scratch import scratch_array
from coterie._table_model import UNLABELLED, TableModel
from coterie._types import Labels
from coterie.cli import _methods as methods
from coterie.cli import _options as options
from coterie.cli._cells import Cells, Column
from coterie.cli._columns import named_places
from coterie.cli._describing import check_picture, count_labels, draw, sample_of, summary_of
from coterie.cli._features import group_keys
from coterie.cli._fitting import (
    DISTRIBUTED,
    Choosing,
    choose_count,
    fit_by_group,
    fit_whole,
    start_from_sample,
)
from coterie.cli._options import COUNT, parameter
from coterie.cli._preparing import Prepared, build_estimator, prepare
from coterie.cli._report import MOST_GROUPS_SHOWN, Report
from coterie.cli._running import Job, plan, run_jobs
from coterie.cli._scaling import learn_scaling, rows_by_group
from coterie.cli._writing import Output, check_output, write_labelled

_CRITERIA = ["silhouette", "gap", "calinski_harabasz", "davies_bouldin", "bic"]
# One start is too noisy for scores that are compared across k.
_STARTS_WHEN_CHOOSING = 10


def _count_or_auto(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or not int(text):
        raise click.BadParameter(f"give a whole number from 1, or auto, not {text!r}")
    return int(text)


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.SOURCE, metavar="FILE...")
@options.writing
@click.option(
    "--method",
    type=click.Choice(list(methods.CLUSTERERS)),
    default="kmeans",
    metavar="NAME",
    help=f"{', '.join(methods.CLUSTERERS)}. [default: kmeans]",
)
@click.option(
    "-k",
    callback=_count_or_auto,
    metavar="N|auto",
    help="The number of clusters, for the methods that take one.",
)
@click.option(
    "--max-k",
    type=click.IntRange(2),
    default=10,
    show_default=True,
    help="The most that -k auto tries.",
)
@click.option(
    "--criterion",
    type=click.Choice(_CRITERIA),
    metavar="NAME",
    help=f"For -k auto: {', '.join(_CRITERIA)}. [default: bic for a mixture, else silhouette]",
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Cluster each group of rows by itself. Repeatable.",
)
@click.option(
    "--save-model", type=options.TARGET, help="For `coterie predict`. For several files, a folder."
)
@click.option(
    "--plot", type=options.TARGET, help="A .png, .svg or .pdf picture. For several files, a folder."
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Fit on a running Dask cluster: kmeans, mixture, dbscan, or any method with --by.",
)
@parameter(
    "--metric",
    str,
    "Such as manhattan, cosine, haversine (in degrees), or gower, which takes text.",
)
@parameter("--eps", float, "dbscan: the reach of a neighborhood, after scaling. [default: 0.5]")
@parameter("--min-samples", COUNT, "dbscan, hdbscan, grid: the rows that make a place dense.")
@parameter("--min-cluster-size", COUNT, "hdbscan, isodata.")
@parameter("--n-intervals", COUNT, "grid: cells along each column.")
@parameter(
    "--linkage", str, "agglomerative, consensus: ward, average, complete, single and others."
)
@parameter(
    "--distance-threshold", float, "agglomerative, divisive: cut the tree here, in place of -k."
)
@parameter("--covariance-type", str, "mixture: full, tied, diag or spherical.")
@parameter("--divergence", str, "bregman: sqeuclidean, mahalanobis, kl or itakura-saito.")
@parameter("--delta", float, "biclusters: the largest mean squared residue.")
@parameter("--refine", bool, "kmeans: search on for a lower inertia.")
@parameter("--n-init", COUNT, "Starts to try.")
@parameter("--max-iter", COUNT, "The most iterations.")
@options.fitting
@options.reading
def cluster(files: tuple[Path, ...], **given: Any) -> None:
    """Cluster the rows of each FILE: CSV, TSV, Parquet, .npy, or - for standard input.

    The output has the same rows, in order, with a `cluster` column added: -1 for noise, and empty
    for a row with a missing cell. Text columns and identifiers are left out unless --columns names
    them. The exit status is 1 if any file or group could not be clustered.
    """
    template = build_estimator(methods.CLUSTERERS, given)
    choosing = _settle_count(template, given)
    _check_combination(template, given)
    jobs = plan(
        files,
        {
            "-o": (given["output"], None),
            "--save-model": (given["save_model"], ".npz"),
            "--plot": (given["plot"], ".png"),
        },
    )
    if given["plot"]:
        check_picture(jobs[0].targets["--plot"])
    run_jobs(jobs, partial(_cluster_file, template=template, choosing=choosing, given=given), given)


def _settle_count(template: Any, given: dict[str, Any]) -> Choosing | None:
    k, method, name = given["k"], given["method"], methods.count_name(template)
    is_cut = getattr(template, "distance_threshold", None) is not None
    if name is None or is_cut:
        if k is not None:
            cause = "--distance-threshold" if is_cut else f"--method {method}"
            raise click.UsageError(f"{cause} finds the number of clusters itself; leave out -k")
    elif k is None and getattr(template, name) is not None:
        raise click.UsageError(f"--method {method} needs -k: a number of clusters, or auto")
    elif k == "auto":
        if method in ("kmeans", "kmedians", "bregman") and template.n_init == "auto":
            template.n_init = _STARTS_WHEN_CHOOSING
        return Choosing(
            given["max_k"],
            given["criterion"] or ("bic" if method == "mixture" else "silhouette"),
            given["seed"],
        )
    else:
        template.set_params(**{name: k})
    if given["criterion"]:
        raise click.UsageError("--criterion is for -k auto")
    return None


def _check_combination(template: Any, given: dict[str, Any]) -> None:
    method, by, is_auto = given["method"], given["by"], given["k"] == "auto"
    for clash, message in [
        (
            given["save_model"] and not hasattr(template, "predict"),
            f"--method {method} cannot label new rows; leave out --save-model",
        ),
        (
            method == "biclusters" and (by or is_auto),
            "--method biclusters takes neither --by nor -k auto",
        ),
        (
            given["criterion"] == "bic" and method != "mixture",
            "--criterion bic is for --method mixture",
        ),
        (
            given["criterion"] not in (None, "silhouette") and methods.takes_mixed_tables(template),
            "only --criterion silhouette can measure by --metric gower",
        ),
        (given["plot"] and by, "--plot draws one clustering, and --by makes many; leave one out"),
        (
            given["scheduler"] and not by and method not in DISTRIBUTED,
            f"--scheduler runs {', '.join(DISTRIBUTED)}, or any method with --by; not {method}",
        ),
        (given["scheduler"] and by and is_auto, "--scheduler with --by needs a number for -k"),
    ]:
        if clash:
            raise click.UsageError(message)


def _cluster_file(
    job: Job,
    cells: Cells,
    scratch: Path,
    template: Any,
    choosing: Choosing | None,
    given: dict[str, Any],
) -> Report:
    table = cells.table
    output = Output(job.targets["-o"], given["label_column"] or "cluster", given["keep_formulas"])
    check_output(output, table)
    by = [
        cells.as_text(table.names[place], place)
        for place in named_places(table, given["by"], "--by")
    ]
    prepared = prepare(cells, template, by, "groups", given, scratch)
    if by:
        model, found, report = _cluster_groups(prepared, by, choosing, given)
    else:
        model, found, report = _cluster_whole(
            prepared, choosing, given, job.targets.get("--plot"), table.notices
        )
    labels, kept = found, prepared.features.kept
    if len(found) < len(kept):
        labels = scratch_array(kept.shape, np.int32, scratch)
        labels.fill(UNLABELLED)
        labels[kept] = found
    write_labelled(table, labels, output, scratch)
    report |= {
        "unlabelled": len(labels) - sum(count_labels(labels).values()),
        "output": str(output.path),
    }
    if "--save-model" in job.targets and model.estimators:
        model.na = list(given["na"])
        coterie.save(model, job.targets["--save-model"])
        report["model"] = str(job.targets["--save-model"])
    return prepared.report | report


def _without_labels(estimator: Any) -> Any:
    """Centers are all that such a model needs, while its labels grow with the file."""
    if hasattr(estimator, "cluster_centers_") and not hasattr(estimator, "medoid_indices_"):
        vars(estimator).pop("labels_", None)
    return estimator


def _cluster_whole(
    prepared: Prepared,
    choosing: Choosing | None,
    given: dict[str, Any],
    picture: Path | None,
    notices: list[str],
) -> tuple[TableModel, Labels, Report]:
    estimator, X, report = prepared.estimator, prepared.features.X, dict[str, Any]()
    if isinstance(given["k"], int) and given["k"] > len(X):
        raise ValueError(f"-k {given['k']} is more than the {len(X)} usable rows; lower it")
    model = learn_scaling(
        X, prepared.columns, prepared.scale, given["impute"], methods.takes_mixed_tables(estimator)
    )
    model.normalize(X, 0)
    encoded = model.encode(X)
    if choosing:
        estimator, report = choose_count(estimator, encoded, choosing)
    if not any(setting.startswith("init=") for setting in given["settings"]):
        estimator = start_from_sample(estimator, encoded)
    if must_stream(encoded) and hasattr(estimator, "_fit_blocks") and not given["scheduler"]:
        notices.append("the rows do not fit in memory, so each iteration reads them from disk")
    estimator, labels = fit_whole(estimator, encoded, given["scheduler"])
    model.estimators = [_without_labels(estimator)]
    sample = sample_of(model, X, labels)
    report |= {
        "clusters": sum(label >= 0 for label in sample.counts),
        "summary": summary_of(sample, estimator),
    }
    if not report["clusters"]:
        notices.append(
            "every row is noise; raise --eps, or lower --min-samples or --min-cluster-size"
        )
    if len(sample.labels) < len(labels):
        notices.append(
            f"the summary's means, and any picture, are those of {len(sample.labels):,} sampled "
            "rows"
        )
    report |= {
        name: getattr(estimator, own)
        for name, own in (("inertia", "inertia_"), ("iterations", "n_iter_"))
        if hasattr(estimator, own)
    }
    if picture:
        draw(sample, picture, methods.takes_mixed_tables(estimator))
        report["plot"] = str(picture)
    return model, labels, report


def _cluster_groups(
    prepared: Prepared, by: list[Column], choosing: Choosing | None, given: dict[str, Any]
) -> tuple[TableModel, Labels, Report]:
    estimator, X = prepared.estimator, prepared.features.X
    keys, groups = group_keys(prepared.features.keys, by)
    model = learn_scaling(
        X,
        prepared.columns,
        prepared.scale,
        given["impute"],
        methods.takes_mixed_tables(estimator),
        groups,
    )
    model.normalize(X, groups)
    fits = fit_by_group(
        estimator, model.encode(X), groups, choosing, given["scheduler"], bool(given["save_model"])
    )
    names, entries = [column.name for column in by], []
    for group, rows in enumerate(rows_by_group(groups)):
        labels = fits.labels[rows]
        entry = {
            "key": dict(zip(names, keys[group], strict=True)),
            "rows": len(rows),
            "status": fits.status[group],
            "counts": count_labels(labels),
        }
        if group in fits.models and group < MOST_GROUPS_SHOWN:
            entry["summary"] = summary_of(sample_of(model, X[rows], labels, group), estimator)
        entries.append(entry)
    solved = list(fits.models)
    model = replace(
        model,
        by=names,
        keys=[keys[group] for group in solved],
        center=model.center[solved],
        scale=model.scale[solved],
        estimators=[_without_labels(fits.models[group]) for group in solved if given["save_model"]],
    )
    failed = [entry for group, entry in enumerate(entries) if group not in fits.models]
    return model, fits.labels, {"groups": entries, "failed_groups": failed}
