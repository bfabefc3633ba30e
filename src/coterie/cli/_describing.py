"""A clustering in the table's own units: its summary, and its picture."""

import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Indices, Labels, Table, replacing
from coterie.core._blockwise import spans_of
from coterie.core._metric import traits_of

_MOST_DESCRIBED_CELLS = 1 << 21
_MOST_MEASURED_ROWS = 5000
_LEAST_OF_A_CLUSTER = 20


class Sample(NamedTuple):
    """Rows as the table has them and as they were clustered, and every label's full count."""

    raw: Table
    names: list[str]
    measured: Table
    labels: Labels
    counts: dict[int, int]
    estimator: Any
    summary: Any = None


def _chosen_rows(labels: Labels, counts: dict[int, int], most: int) -> Indices:
    """A random sample, and the first rows of every cluster that it all but misses."""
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


def sample_of(dataset: Any, fit: Any, estimator: Any, members: Any, group: int = 0) -> Sample:
    """Describe some rows of a fitted dataset: a slice of all, or the indices of a group's."""
    schema, features, labels = fit.features.schema, fit.features.X, fit.labels[members]
    counts, most = tables.count_labels(labels), _MOST_DESCRIBED_CELLS // features.shape[1]
    rows = _chosen_rows(labels, counts, max(_MOST_MEASURED_ROWS, most))
    rows = rows if isinstance(members, slice) else members[rows]
    if tables.is_sparse(dataset.X):
        raw, names = dataset.X[rows].multiply(schema.scale[group]).tocsr(), schema.columns
    else:
        raw, names = tables.described(schema, np.asarray(dataset.X[rows]), group)
    measured = features[rows] if tables.is_sparse(features) else np.asarray(features[rows])
    sample = _summed_up(Sample(raw, names, measured, fit.labels[rows], counts, estimator))
    # The summary counts its typical rows within the sample, and a reader within the file.
    in_file = rows if len(fit.labels) == len(dataset.kept) else np.flatnonzero(dataset.kept)[rows]
    typical = [in_file[own] for own in sample.summary.typical_rows]
    return sample._replace(summary=sample.summary._replace(typical_rows=typical))


def _summed_up(sample: Sample) -> Sample:
    from coterie.cluster._clusterers import metric_of

    estimator = sample.estimator
    metric = (params := metric_of(estimator)).pop("metric")
    if getattr(estimator, "linkage", None) == "bregman":
        metric, params = "euclidean", {}
    elif (
        not (traits_of(metric).takes_holes or tables.is_sparse(sample.measured))
        and np.isnan(sample.measured).any()
    ):
        metric, params = "nan_euclidean", {}
    summary = coterie.cluster_summary(
        sample.raw,
        np.maximum(sample.labels, -1),
        feature_names=sample.names,
        measured=sample.measured,
        metric=metric,
        sample_size=_MOST_MEASURED_ROWS,
        n_jobs=estimator.n_jobs,
        **params,
    )
    sizes = np.array([sample.counts[label] for label in summary.labels.tolist()], np.int64)
    n_noise = sum(sample.counts.values()) - int(sizes.sum())
    return sample._replace(summary=summary._replace(sizes=sizes, n_noise=n_noise))


def check_picture(path: Path, flag: str, suffixes: tuple[str, ...]) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise click.UsageError(f"{flag} needs Matplotlib: install coterie with its [plot] extra")
    if path.suffix.lower() not in suffixes:
        raise click.UsageError(f"end the name {path} in one of {', '.join(suffixes)}")


def map_of(sample: Sample) -> Any:
    """A figure: two columns in their own units, or more by their scaled principal axes."""
    from matplotlib.figure import Figure

    from coterie import plot
    from coterie.plot._clusters import as_map

    if tables.is_sparse(sample.raw):
        dense = sample.measured.toarray() if tables.is_sparse(sample.measured) else sample.measured
        sample = sample._replace(raw=sample.raw.toarray(), measured=dense)
    points, names, is_mixed = sample.raw, sample.names, tables.takes_categories(sample.estimator)
    if points.shape[1] > 2 and is_mixed:  # Gower's distance divides each column by its range.
        widths = np.fmax.reduce(points) - np.fmin.reduce(points)
        points = points / np.where(widths > 0, widths, 1)
    elif points.shape[1] > 2:
        points = sample.measured
    figure = Figure(figsize=(8, 6), layout="constrained")
    ax, on_sphere = figure.subplots(), tables.metric_traits(sample.estimator).on_sphere
    if on_sphere:
        points, names = points[:, ::-1], names[::-1]
    labels, is_named = np.maximum(sample.labels, -1), len(names) == points.shape[1]
    if points.shape[1] <= 2:  # A row that lacks a coordinate has no place.
        has_place = ~np.isnan(points).any(axis=1)
        points, labels = points[has_place], labels[has_place]
    plot.clusters(points, labels, feature_names=names if is_named else None, ax=ax)
    if on_sphere:
        as_map(ax, np.radians(points[:, 1]))
    return figure


def draw(sample: Sample, path: Path) -> None:
    with replacing(path) as draft:
        map_of(sample).savefig(draft, dpi=150)
