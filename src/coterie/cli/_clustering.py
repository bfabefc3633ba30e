"""What `coterie cluster` does with one file: fit, write the labels, and report."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import coterie
from coterie._common import Indices, Labels
from coterie._tables._adapting import metric_traits
from coterie._tables._applying import NewRows
from coterie._tables._cells import Cells
from coterie._tables._features import group_keys
from coterie._tables._model import UNLABELLED, Column, TableRecord, rows_by_group
from coterie._tables._notices import extreme_notices
from coterie._tables._preparing import Prepared, key_columns
from coterie._tables._writing import Output, check_output, write_labelled
from coterie.cli._describing import Sample, count_labels, draw, sample_of
from coterie.cli._fitting import Choosing, choose_count, fit_by_group, fit_whole, start_from_sample
from coterie.cli._loading import as_record
from coterie.cli._preparing import prepare_file
from coterie.cli._report import MOST_GROUPS_SHOWN, Report, key_of
from coterie.cli._running import Job
from coterie.core._blockwise import must_stream
from coterie.core._data import scratch_array

# The mean radius, as the International Union of Geodesy and Geophysics defines it.
EARTH_RADIUS_KM = 6371.0088


class _Previous(NamedTuple):
    """The model of --like, and its labels for the rows that are used."""

    model: TableRecord
    labels: Labels

    def align(
        self,
        estimators: Any,
        labels: Labels,
        groups: Indices | None,
        by: list[str],
        keys: list[tuple[str, ...]],
    ) -> dict[int, Any]:
        from coterie._tables._aligning import align_groups, numbers_taken

        return align_groups(
            estimators, labels, groups, self.labels, numbers_taken(self.model, by, keys)
        )


class _Clustering(NamedTuple):
    model: TableRecord
    labels: Labels
    report: Report
    # What is described: the whole table under the title "", or its first groups.
    samples: dict[str, Sample]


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
    by = key_columns(cells, given["by"])
    prepared, report = prepare_file(cells, template, by, "groups", given, scratch)
    kept, previous = prepared.features.kept, None
    table.notices += [
        f"column {column.name!r} is shown as days since 1970-01-01"
        for column in prepared.columns
        if column.levels is None and column.item is None and cells.holds_dates(column.place)
    ]
    if given["like"]:
        old = as_record(given["like"], cells)
        if any(
            getattr(own, "min_size", None) or getattr(own, "max_size", None)
            for own in old.estimators
        ):
            table.notices.append(
                "the old model gives each row its nearest center, with no limits on sizes; so the "
                "share that is kept can be below 100% even on the old rows"
            )
        previous = _Previous(old, NewRows(old, cells).labels()[kept])
    if by:
        model, found, own, samples = _cluster_groups(prepared, by, choosing, previous, given)
    else:
        model, found, own, samples = _cluster_whole(
            prepared, choosing, previous, given, table.notices
        )
    labels, report = found, report | own
    if previous:
        compared = (found != UNLABELLED) & (previous.labels != UNLABELLED)
        report["kept"] = (
            float(np.mean((found == previous.labels)[compared])) if compared.any() else 0.0
        )
    if picture := job.targets.get("--plot"):
        draw(samples[""], picture)
        report["plot"] = str(picture)
    if page := job.targets.get("--report"):
        from coterie.cli._page import typical_rows, write_page

        typical = typical_rows(table, kept, samples)
        report |= {"report": str(page), "page": partial(write_page, page, samples, typical)}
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
    return report


def _without_labels(estimator: Any) -> Any:
    """Centers are all that such a model needs, while its labels grow with the file."""
    if hasattr(estimator, "cluster_centers_") and not hasattr(estimator, "medoid_indices_"):
        vars(estimator).pop("labels_", None)
    return estimator


def _cluster_whole(
    prepared: Prepared,
    choosing: Choosing | None,
    previous: _Previous | None,
    given: dict[str, Any],
    notices: list[str],
) -> _Clustering:
    estimator, X, weights, report = (
        prepared.estimator,
        prepared.features.X,
        prepared.weights,
        dict[str, Any](),
    )
    if isinstance(given["k"], int) and given["k"] > X.shape[0]:
        raise ValueError(f"-k {given['k']} is more than the {X.shape[0]} usable rows; lower it")
    model, encoded = prepared.scaled(X)
    if choosing:
        estimator, report = choose_count(estimator, encoded, weights, choosing)
    if weights is None and not any(setting.startswith("init=") for setting in given["settings"]):
        estimator = start_from_sample(estimator, encoded)
    if must_stream(encoded) and hasattr(estimator, "_fit_blocks") and not given["scheduler"]:
        notices.append("the rows do not fit in memory, so each iteration reads them from disk")
    estimator, labels = fit_whole(estimator, encoded, weights, given["scheduler"])
    estimator = _without_labels(estimator)
    if previous:
        labels = labels.copy()  # They may be the estimator's own.
        estimator = previous.align({0: estimator}, labels, None, [], [()])[0]
    model.estimators = [estimator]
    sample = sample_of(model, estimator, X, labels)
    report |= {"clusters": sum(label >= 0 for label in sample.counts), "summary": sample.summary}
    if not report["clusters"]:
        notices.append(
            "every row is noise; raise --eps, or lower --min-samples or --min-cluster-size"
        )
    notices += extreme_notices(model, X[sample.rows], sample.labels, sample.counts)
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
    return _Clustering(model, labels, report, {"": sample})


def _cluster_groups(
    prepared: Prepared,
    by: list[Column],
    choosing: Choosing | None,
    previous: _Previous | None,
    given: dict[str, Any],
) -> _Clustering:
    estimator, X, is_saved = prepared.estimator, prepared.features.X, bool(given["save_model"])
    keys, groups = group_keys(prepared.features.keys, by)
    model, encoded = prepared.scaled(X, groups)
    fits = fit_by_group(
        estimator, encoded, groups, prepared.weights, choosing, given["scheduler"], is_saved
    )
    fitted = {
        group: _without_labels(fits.models[group]) if is_saved else None for group in fits.models
    }
    names, entries, samples = [column.name for column in by], [], {}
    if previous:
        fitted = previous.align(fitted, fits.labels, groups, names, keys)
    for group, rows in enumerate(rows_by_group(groups)):
        labels = fits.labels[rows]
        entry = {
            "key": dict(zip(names, keys[group], strict=True)),
            "rows": len(rows),
            "status": fits.status[group],
            "counts": count_labels(labels),
        }
        if group in fitted and group < MOST_GROUPS_SHOWN:
            sample = sample_of(model, estimator, X[rows], labels, group)
            samples[key_of(entry)] = sample._replace(rows=rows[sample.rows])
            entry["summary"] = sample.summary
        entries.append(entry)
    failed = [entry for group, entry in enumerate(entries) if group not in fitted]
    report = {"groups": entries, "failed_groups": failed}
    return _Clustering(model.for_groups(names, keys, fitted), fits.labels, report, samples)
