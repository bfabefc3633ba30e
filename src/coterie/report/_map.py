"""The picture of a clustering."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from coterie import _tables as tables
from coterie import plot
from coterie._common import replacing
from coterie.plot._clusters import as_map
from coterie.report._sample import DescribedRows, chosen_rows

# More columns than two may need UMAP, which takes seconds for this many rows.
_MOST_FLATTENED_ROWS = 20_000


def map_of(sample: DescribedRows) -> Figure:
    """Draw two columns in their own units, or flatten more of them as they were scaled."""
    if sample.raw.shape[1] > 2:
        rows = chosen_rows(sample.labels, sample.counts, _MOST_FLATTENED_ROWS)
        sample = sample._replace(
            raw=sample.raw[rows], measured=sample.measured[rows], labels=sample.labels[rows]
        )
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
    if points.shape[1] <= 2:  # A row that lacks a coordinate is not drawn.
        has_place = ~np.isnan(points).any(axis=1)
        points, labels = points[has_place], labels[has_place]
    plot.clusters(points, labels, feature_names=names if is_named else None, ax=ax)
    if on_sphere:
        as_map(ax, np.radians(points[:, 1]))
    return figure


def draw(sample: DescribedRows, path: Path) -> None:
    with replacing(path) as draft:
        map_of(sample).savefig(draft, dpi=150)
