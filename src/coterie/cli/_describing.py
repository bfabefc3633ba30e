"""A clustering in the table's own units: its summary, and its picture."""

import importlib.util
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import coterie
from coterie._common import Indices, Labels, Table, replacing
from coterie._tables._adapting import metric_traits, takes_mixed_tables
from coterie._tables._model import UNLABELLED, TableRecord, is_sparse
from coterie.core._blockwise import spans_of
from coterie.core._metric import traits_of

_MOST_DESCRIBED_CELLS = 1 << 21
_MOST_MEASURED_ROWS = 5000
_LEAST_OF_A_CLUSTER = 20
_MOST_DESCRIBED_LEVELS = 1000


class Sample(NamedTuple):
    """Rows as the table has them and as they were clustered, and every label's full count."""

    raw: Table
    names: list[str]
    measured: Table
    labels: Labels
    counts: dict[int, int]
    rows: Indices  # Among the rows that were clustered.
    estimator: Any
    summary: Any = None


def count_labels(labels: Labels) -> dict[int, int]:
    """In blocks, since NumPy would widen all the labels at once."""
    counts: dict[int, int] = {}
    for span in spans_of(len(labels), 1):
        own = labels[span][labels[span] != UNLABELLED]
        found = np.bincount(own - (least := int(own.min(initial=0))))
        for place in np.flatnonzero(found).tolist():
            counts[place + least] = counts.get(place + least, 0) + int(found[place])
    return dict(sorted(counts.items()))


def _chosen_rows(labels: Labels, counts: dict[int, int], most: int) -> Indices:
    """A random sample, and the first rows of every cluster that it all but misses."""
    if len(labels) <= most:
        return np.arange(len(labels))
    chosen = [np.random.default_rng(0).integers(len(labels), size=most)]
    drawn = count_labels(labels[chosen[0]])
    rare = [label for label in counts if drawn.get(label, 0) < _LEAST_OF_A_CLUSTER]
    if rare:
        chosen += [
            span.start + np.flatnonzero(np.isin(labels[span], rare))
            for span in spans_of(len(labels), 1)
        ]
    return np.unique(np.concatenate(chosen))


def sample_of(
    model: TableRecord, estimator: Any, X: Table, labels: Labels, group: int = 0
) -> Sample:
    """`X` has been normalized."""
    counts = count_labels(labels)
    rows = _chosen_rows(
        labels, counts, max(_MOST_MEASURED_ROWS, _MOST_DESCRIBED_CELLS // X.shape[1])
    )
    if is_sparse(X):
        raw = X[rows].multiply(model.scale[group]).tocsr()
        measured = model.encode(X[rows], estimator)
        return _summed_up(
            Sample(raw, model.columns, measured, labels[rows], counts, rows, estimator)
        )
    scaled = np.asarray(X[rows])
    shown = [
        at
        for at, levels in enumerate(model.levels)
        if levels is None or len(levels) <= _MOST_DESCRIBED_LEVELS
    ]
    brief = replace(
        model,
        columns=[model.columns[at] for at in shown],
        levels=[model.levels[at] for at in shown],
    )
    raw = model.in_own_units(scaled, group)[:, shown]
    sample = Sample(
        brief.spread_levels(raw),
        brief.spread_names(),
        model.encode(scaled, estimator),
        labels[rows],
        counts,
        rows,
        estimator,
    )
    return _summed_up(sample)


def _summed_up(sample: Sample) -> Sample:
    from coterie.cluster._clusterers import metric_of

    estimator = sample.estimator
    metric = (params := metric_of(estimator)).pop("metric")
    if getattr(estimator, "linkage", None) == "bregman":
        metric, params = "euclidean", {}
    elif (
        not (traits_of(metric).takes_holes or is_sparse(sample.measured))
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

    if is_sparse(sample.raw):
        dense = sample.measured.toarray() if is_sparse(sample.measured) else sample.measured
        sample = sample._replace(raw=sample.raw.toarray(), measured=dense)
    points, names, is_mixed = sample.raw, sample.names, takes_mixed_tables(sample.estimator)
    if points.shape[1] > 2 and is_mixed:  # Gower's distance divides each column by its range.
        widths = np.fmax.reduce(points) - np.fmin.reduce(points)
        points = points / np.where(widths > 0, widths, 1)
    elif points.shape[1] > 2:
        points = sample.measured
    figure = Figure(figsize=(8, 6), layout="constrained")
    ax, on_sphere = figure.subplots(), metric_traits(sample.estimator).on_sphere
    if on_sphere:
        points, names = points[:, ::-1], names[::-1]
    labels, is_named = np.maximum(sample.labels, -1), len(names) == points.shape[1]
    plot.clusters(points, labels, feature_names=names if is_named else None, ax=ax)
    if on_sphere:
        as_map(ax, np.radians(points[:, 1]))
    return figure


def draw(sample: Sample, path: Path) -> None:
    with replacing(path) as draft:
        map_of(sample).savefig(draft, dpi=150)
