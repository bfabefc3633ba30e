"""A clustering in the table's own units: a sample of its rows, and their summary."""

from typing import Any, NamedTuple

import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Indices, Labels, Table
from coterie.core._blockwise import spans_of
from coterie.core._metric import traits_of
from coterie.report._facts import MOST_GROUPS_SHOWN, Report, key_of

_MOST_DESCRIBED_CELLS = 1 << 21
_MOST_MEASURED_ROWS = 5000
_LEAST_OF_A_CLUSTER = 20


class DescribedRows(NamedTuple):
    """Rows as the table has them and as they were clustered, and every label's full count."""

    raw: Table
    names: list[str]
    measured: Table
    labels: Labels
    counts: dict[int, int]
    estimator: Any
    group: int
    members: Any  # The dataset's rows that these stand for, as a slice or as indices.
    summary: Any = None


def chosen_rows(labels: Labels, counts: dict[int, int], most: int) -> Indices:
    """Return a random sample, and the first rows of each cluster that has too few in it."""
    if len(labels) <= most:
        return np.arange(len(labels))
    chosen = [np.random.default_rng(0).integers(len(labels), size=most)]
    drawn = tables.count_labels(labels[chosen[0]])
    rare = [label for label in counts if drawn.get(label, 0) < _LEAST_OF_A_CLUSTER]
    if rare:
        chosen += [
            span.start + np.flatnonzero(np.isin(labels[span], rare))
            for span in spans_of(len(labels), 1)
        ]
    return np.unique(np.concatenate(chosen))


def sample_of(
    dataset: Any, fit: Any, estimator: Any, members: Any, group: int = 0
) -> DescribedRows:
    """Describe some rows of a fitted dataset: a slice of all, or the indices of a group's."""
    schema, features, labels = fit.features.schema, fit.features.X, fit.labels[members]
    counts, most = tables.count_labels(labels), _MOST_DESCRIBED_CELLS // features.shape[1]
    rows = chosen_rows(labels, counts, max(_MOST_MEASURED_ROWS, most))
    rows = rows if isinstance(members, slice) else members[rows]
    if tables.is_sparse(dataset.X):
        raw, names = dataset.X[rows].multiply(schema.scale[group]).tocsr(), schema.columns
    else:
        raw, names = tables.described(schema, np.asarray(dataset.X[rows]), group)
    measured = features[rows] if tables.is_sparse(features) else np.asarray(features[rows])
    sample = _summed_up(
        DescribedRows(raw, names, measured, fit.labels[rows], counts, estimator, group, members)
    )
    # The summary counts its typical rows within the sample, and a reader within the file.
    in_file = rows if len(fit.labels) == len(dataset.kept) else np.flatnonzero(dataset.kept)[rows]
    typical = [in_file[own] for own in sample.summary.typical_rows]
    described = [
        own._replace(kind="date") if own.column in dataset.dates else own
        for own in sample.summary.features
    ]
    summary = sample.summary._replace(typical_rows=typical, features=described)
    if levels := fit.topics.get(group):
        summary = summary._replace(names=levels[0].names, words=levels[0].words)
    return sample._replace(summary=summary)


def metric_for(sample: DescribedRows) -> tuple[Any, dict[str, Any]]:
    """Return the metric by which the rows are compared, and its parameters."""
    from coterie.cluster._clusterers import metric_of

    metric = (params := metric_of(sample.estimator)).pop("metric")
    if getattr(sample.estimator, "linkage", None) == "bregman":
        return "euclidean", {}
    takes_holes = traits_of(metric).takes_holes or tables.is_sparse(sample.measured)
    if not takes_holes and np.isnan(sample.measured).any():
        return "nan_euclidean", {}
    return metric, params


def _summed_up(sample: DescribedRows) -> DescribedRows:
    metric, params = metric_for(sample)
    summary = coterie.cluster_summary(
        sample.raw,
        np.maximum(sample.labels, -1),
        feature_names=sample.names,
        measured=sample.measured,
        metric=metric,
        sample_size=_MOST_MEASURED_ROWS,
        n_jobs=getattr(sample.estimator, "n_jobs", None),
        **params,
    )
    sizes = np.array([sample.counts[label] for label in summary.labels.tolist()], np.int64)
    n_noise = sum(sample.counts.values()) - int(sizes.sum())
    return sample._replace(summary=summary._replace(sizes=sizes, n_noise=n_noise))


def describe_groups(model: Any, dataset: Any, fit: Any) -> tuple[Report, dict[str, DescribedRows]]:
    """Return the report's entries, and samples of the first groups by title."""
    schema, entries, failed, samples = dataset.schema, [], [], {}
    solved = set(model.groups_)
    for group, rows in enumerate(tables.rows_by_group(dataset.groups)):
        entry = {
            "key": dict(zip(schema.by, schema.keys[group], strict=True)),
            "rows": len(rows),
            "status": fit.status[group],
            "counts": tables.count_labels(fit.labels[rows]),
        }
        entries.append(entry)
        if schema.keys[group] not in solved:
            failed.append(entry)
        elif group < MOST_GROUPS_SHOWN:
            sample = samples[key_of(entry)] = sample_of(
                dataset, fit, fit.features.estimator, rows, group
            )
            entry["summary"] = sample.summary
    return {"groups": entries, "failed_groups": failed}, samples
