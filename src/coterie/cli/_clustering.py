"""What `coterie cluster` does with one file: fit, write the labels, and report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import coterie
from coterie._common import Labels
from coterie._tables._adapting import metric_traits, takes_mixed_tables
from coterie._tables._cells import Cells
from coterie._tables._columns import named_places
from coterie._tables._features import group_keys
from coterie._tables._model import UNLABELLED, Column, TableModel
from coterie._tables._scaling import learn_scaling, rows_by_group
from coterie._tables._writing import Output, check_output, write_labelled
from coterie.cli._describing import count_labels, draw, sample_of, summary_of
from coterie.cli._fitting import Choosing, choose_count, fit_by_group, fit_whole, start_from_sample
from coterie.cli._preparing import Prepared, prepare
from coterie.cli._report import MOST_GROUPS_SHOWN, Report
from coterie.cli._running import Job
from coterie.core._blockwise import must_stream
from coterie.core._data import scratch_array

# The mean radius, as the International Union of Geodesy and Geophysics defines it.
EARTH_RADIUS_KM = 6371.0088


def cluster_file(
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
    if metric_traits(template).on_sphere and hasattr(template, "eps"):
        km = template.eps * EARTH_RADIUS_KM
        report["eps"] = {"radians": template.eps, "km": km}
        if not given["eps_has_unit"]:
            table.notices.append(
                f"--eps {template.eps:g} is in radians, so it is {km:,.6g} km; for a length, write "
                "100m or 2km"
            )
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
    if isinstance(given["k"], int) and given["k"] > X.shape[0]:
        raise ValueError(f"-k {given['k']} is more than the {X.shape[0]} usable rows; lower it")
    model = learn_scaling(
        X, prepared.columns, prepared.scale, given["impute"], takes_mixed_tables(estimator)
    )
    model.normalize(X, 0)
    encoded = model.encode(X, estimator)
    if choosing:
        estimator, report = choose_count(estimator, encoded, choosing)
    if not any(setting.startswith("init=") for setting in given["settings"]):
        estimator = start_from_sample(estimator, encoded)
    if must_stream(encoded) and hasattr(estimator, "_fit_blocks") and not given["scheduler"]:
        notices.append("the rows do not fit in memory, so each iteration reads them from disk")
    estimator, labels = fit_whole(estimator, encoded, given["scheduler"])
    model.estimators = [_without_labels(estimator)]
    sample = sample_of(model, estimator, X, labels)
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
        draw(sample, picture, takes_mixed_tables(estimator))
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
        takes_mixed_tables(estimator),
        groups,
    )
    model.normalize(X, groups)
    fits = fit_by_group(
        estimator,
        model.encode(X, estimator),
        groups,
        choosing,
        given["scheduler"],
        bool(given["save_model"]),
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
            entry["summary"] = summary_of(
                sample_of(model, estimator, X[rows], labels, group), estimator
            )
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
