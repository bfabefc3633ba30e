"""A clustering in the table's own units: its summary, and its picture."""

import importlib.util
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import coterie
from coterie._common import Indices, Labels, Table, replacing
from coterie._tables._model import UNLABELLED, TableModel, is_sparse
from coterie.core._blockwise import spans_of
from coterie.core._metric import traits_of

_MOST_DESCRIBED_CELLS = 1 << 21
_MOST_MEASURED_ROWS = 5000
_LEAST_OF_A_CLUSTER = 20
_MOST_DESCRIBED_LEVELS = 1000
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class Sample(NamedTuple):
    """Rows as the table has them and as they were clustered, and every label's full count."""

    raw: Table
    names: list[str]
    measured: Table
    labels: Labels
    counts: dict[int, int]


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
    model: TableModel, estimator: Any, X: Table, labels: Labels, group: int = 0
) -> Sample:
    """`X` has been normalized."""
    counts = count_labels(labels)
    rows = _chosen_rows(
        labels, counts, max(_MOST_MEASURED_ROWS, _MOST_DESCRIBED_CELLS // X.shape[1])
    )
    if is_sparse(X):
        raw = X[rows].multiply(model.scale[group]).tocsr()
        return Sample(raw, model.columns, model.encode(X[rows], estimator), labels[rows], counts)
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
    raw = (scaled * model.scale[group] + model.center[group])[:, shown]
    return Sample(
        brief.spread_levels(raw),
        brief.spread_names(),
        model.encode(scaled, estimator),
        labels[rows],
        counts,
    )


def summary_of(sample: Sample, estimator: Any) -> Any:
    metric, params = (
        getattr(estimator, "metric", "euclidean"),
        getattr(estimator, "metric_params", None) or {},
    )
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
    return summary._replace(sizes=sizes, n_noise=sum(sample.counts.values()) - int(sizes.sum()))


def check_picture(path: Path) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise click.UsageError("--plot needs Matplotlib: install coterie with its [plot] extra")
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise click.UsageError(f"end the name {path} in one of {', '.join(PICTURE_SUFFIXES)}")


def draw(sample: Sample, path: Path, is_gower: bool) -> None:
    """Two columns are drawn in their own units, and more by their scaled principal axes."""
    from matplotlib.figure import Figure

    from coterie import plot

    if is_sparse(sample.raw):
        dense = sample.measured.toarray() if is_sparse(sample.measured) else sample.measured
        sample = sample._replace(raw=sample.raw.toarray(), measured=dense)
    points = sample.raw
    if points.shape[1] > 2 and is_gower:  # That metric divides each column by its range.
        widths = np.fmax.reduce(points) - np.fmin.reduce(points)
        points = points / np.where(widths > 0, widths, 1)
    elif points.shape[1] > 2:
        points = sample.measured
    whole = ~np.isnan(points).any(axis=1)
    figure = Figure(figsize=(8, 6), layout="constrained")
    plot.clusters(
        points[whole],
        np.maximum(sample.labels[whole], -1),
        feature_names=sample.names,
        ax=figure.subplots(),
    )
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)
