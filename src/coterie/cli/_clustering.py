"""What `coterie cluster` does with one file: have a model fitted, write the labels, and report."""

from functools import partial
from typing import Any

import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Labels, Option
from coterie._io import AddedColumn, Output, Source, check_output, write_table
from coterie.cli._label_columns import label_columns, label_headers
from coterie.cli._preparing import read_dataset
from coterie.cli._running import Job
from coterie.core._data import scratch_array
from coterie.report._facts import Report, preparation_facts
from coterie.report._sample import DescribedRows, describe_groups, sample_of

# The mean radius, as the International Union of Geodesy and Geophysics defines it.
EARTH_RADIUS_KM = 6371.0088


def cluster_file(
    job: Job, source: Source, template: Any, plan: Any, given: dict[str, Any]
) -> Report:
    model, name = tables.copy_with(template), given["label_column"] or "cluster"
    n_levels = given["flags"].get("n_levels") or 1
    if output := "-o" in job.targets and Output(job.targets["-o"], given["keep_formulas"]):
        headers = label_headers(name, n_levels, model.text is not None)
        check_output(output, source, headers, are_numbers=True)
    quoted = tables.named_indices(source, given["quote"], "quote")
    like = given["like"] and tables.as_table_model(given["like"], source)
    # A plain estimator has no preparation to take over.
    schema = like._schema if like is given["like"] and like else None
    compact = getattr(model.estimator, "_is_for_millions", False) and not (like or given["by"])
    dataset = read_dataset(
        model, source, given, weights=given["weights"], like=schema, compact=compact
    )
    fit = tables.fit_clusterer(model, dataset, plan, like)
    report = preparation_facts(dataset, fit.features, given)
    for column in dataset.dates:
        source.notify(f"column {column!r} is shown as days since 1970-01-01")
    describe = describe_groups if given["by"] else _describe_whole
    own, samples = describe(model, dataset, fit)
    report |= own | _radius_facts(model.estimator, source, given)
    report["unlabelled"] = source.n_rows - sum(tables.count_labels(fit.labels).values())
    if like:
        report["kept"] = _share_kept(fit, like, source)
    if picture := job.targets.get("--plot"):
        from coterie.report._map import draw

        draw(samples[""], picture)
        report["plot"] = str(picture)
    if page := job.targets.get("--report"):
        from coterie.report._clusters_page import write_page

        write = partial(write_page, page, dataset, fit, samples, quoted)
        report |= {"report": str(page), "page": write}
    if output:
        write_table(source, _added_columns(name, n_levels, model, dataset, fit), output)
        report["output"] = str(output.path)
    if (path := job.targets.get("--save-model")) and model.estimators_:
        for estimator in model.estimators_:
            _drop_labels(estimator)
        coterie.save(model, path)
        report["model"] = str(path)
    return report


def _added_columns(
    name: str, n_levels: int, model: Any, dataset: Any, fit: Any
) -> list[AddedColumn]:
    groups = dataset.groups
    if groups is not None:  # A group that failed has no labels, so any index serves for its rows.
        groups = np.maximum(model._schema.groups_of(dataset.schema.keys), 0)[groups]
        groups = _for_all_rows(groups, dataset, 0)
    levels = [fit.labels, *fit.finer_levels.T[: n_levels - 1]]
    levels = [_for_all_rows(labels, dataset, tables.UNLABELED) for labels in levels]
    return [*label_columns(name, model, levels, groups)]


def _for_all_rows(values: Labels, dataset: Any, absent: int) -> Labels:
    """Return the values of the dataset's rows in their places among all rows of the file."""
    if len(values) == len(dataset.kept):
        return values
    spread = scratch_array(dataset.kept.shape, np.int32, dataset.source.scratch)
    spread.fill(absent)
    spread[dataset.kept] = values
    return spread


def _drop_labels(estimator: Any) -> None:
    """Remove the labels of a model with centers. It needs none, and they grow with the file."""
    if hasattr(estimator, "cluster_centers_") and not hasattr(estimator, "medoid_indices_"):
        vars(estimator).pop("labels_", None)
        if numbering := vars(estimator).get("_numbering"):
            numbering.originals.pop("labels_", None)


def _share_kept(fit: Any, like: Any, source: Source) -> float:
    if any(map(tables.limits_sizes, like.estimators_)):
        source.notify(
            "the old model gives each row its nearest center, with no limits on sizes; so the "
            "share that is kept can be below 100% even on the old rows"
        )
    compared = (fit.labels != tables.UNLABELED) & (fit.earlier_labels != tables.UNLABELED)
    return float(np.mean((fit.labels == fit.earlier_labels)[compared])) if compared.any() else 0.0


def _radius_facts(estimator: Any, source: Source, given: dict[str, Any]) -> Report:
    if not tables.metric_traits(estimator).on_sphere or not getattr(estimator, "eps", None):
        return {}
    km = estimator.eps * EARTH_RADIUS_KM
    if not given["eps_has_unit"]:
        source.notify(
            Option("eps", estimator.eps),
            f" is in radians, so it is {km:,.6g} km; for a length, write 100m or 2km",
        )
    return {"eps": {"radians": estimator.eps, "km": km}}


def _describe_whole(model: Any, dataset: Any, fit: Any) -> tuple[Report, dict[str, DescribedRows]]:
    """Return the report's entries, and the sample that they describe under the title ""."""
    (estimator,), source = model.estimators_, dataset.source
    sample = sample_of(dataset, fit, estimator, slice(None))
    report = {"clusters": sum(label >= 0 for label in sample.counts), "summary": sample.summary}
    if choice := fit.choice:
        scores = dict(zip(choice.k_values.tolist(), choice.scores.tolist(), strict=True))
        report |= {"k_scores": scores, "criterion": choice.criterion}
        if choice.best_k == choice.k_values[-1] < dataset.X.shape[0] - 1:
            source.notify("the best k is the largest tried; give a larger ", Option("max_k"))
    if hasattr(estimator, "reason_"):
        report |= {"reason": estimator.reason_, "candidates": estimator.candidates_}
    was_open = fit.choice or getattr(model.estimator, "n_clusters", 1) is None
    if was_open and report["clusters"] == 1 and not hasattr(estimator, "distance_threshold"):
        source.notify(
            "found no structure, so all rows are one cluster; -k N will still divide them"
        )
    if 2 * sample.summary.n_noise > len(fit.labels):
        source.notify(
            "most rows are noise; raise --eps, or lower --min-samples or --min-cluster-size"
        )
    if len(sample.labels) < len(fit.labels):
        source.notify(
            f"the summary's means, and any picture, are those of {len(sample.labels):,} "
            "sampled rows"
        )
    for name, own in (("inertia", "inertia_"), ("iterations", "n_iter_")):
        if hasattr(estimator, own):
            report[name] = getattr(estimator, own)
    return report, {"": sample}
