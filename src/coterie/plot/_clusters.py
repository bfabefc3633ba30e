"""Rows in the plane, colored by cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from coterie._common import Doubles, Labels, Table
from coterie._tables import are_places
from coterie.core._data import Rows, as_rows, column_names, column_types, kind_of_type
from coterie.core._metric import mixed_rows, traits_of
from coterie.core._validity import as_partition
from coterie.manifold._flat_map import FlatMap, flat_map
from coterie.plot._style import (
    add_legend,
    axes_or_new,
    cluster_colors,
    cluster_titles,
    feature_titles,
    plain_text,
)

# Above this many rows, markers are slow to draw and hide each other, so pixels take over.
_MOST_MARKERS = 20_000
_PIXELS = 400
# UMAP draws a sample of this size, which takes seconds. The search of sparse rows is quadratic.
_MOST_MAPPED, _MOST_MAPPED_IF_SPARSE = 200_000, 50_000
_ELLIPSE_DEVIATIONS = 2
_MOST_NUMBERED = 150
_MOST_LEVELS = 30
# Near a pole a map would grow too narrow to read.
_LEAST_COSINE = 0.2


def clusters(
    X: Table,
    labels: ArrayLike | None = None,
    *,
    model: Any = None,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows in two dimensions, with a color for each cluster and noise (-1) in gray.

    More than two features are projected on their first two principal axes. Where those would hide
    most of the variance of 100 rows or more, `UMAP` draws the map, from a random 200,000 rows at
    most (50,000 if sparse). A single feature is drawn against the row number.

    Above 20,000 rows the points are an image, in which each pixel has the mean color of its rows.
    Latitude and longitude, known by their names or by the model's
    metric, are drawn with longitude across. With too many clusters for a legend, their numbers
    stand on the plot.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
        It may have categories and missing cells. Dates are left out.
    labels : array of shape (n_samples,), optional
        By default what `model` predicts, if it has centers; or its `labels_`, for which `X` must be
        the rows that it was fitted to; or else one cluster.
    model : fitted estimator, optional
        Its `cluster_centers_` are marked; a mixture gets ellipses at two standard deviations,
        except on a UMAP. That map follows the model's metric if it is cosine or correlation.
    feature_names : list of str, optional
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = clusters([[0, 0], [1, 1], [9, 9]], [0, 0, -1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['noise', '0']
    """
    rows, is_mixed = _numbers_of(X)
    n, d = rows.shape
    if labels is None and model is not None:
        labels = _labels_by(model, X, rows)
    names, codes, _ = as_partition(np.zeros(n, int) if labels is None else labels, n)
    titles = (
        []
        if is_mixed
        else feature_titles(X, d, rows.names if feature_names is None else feature_names)
    )
    metric = getattr(model, "metric", None)
    flat = flat_map(
        rows,
        metric=metric if metric in ("cosine", "correlation") else "euclidean",
        most_rows=_MOST_MAPPED_IF_SPARSE if rows.is_sparse else _MOST_MAPPED,
        keep_features=not is_mixed,
    )
    on_sphere = d == 2 and traits_of(metric).on_sphere
    if flat.method != "features":
        titles = [*flat.axis_names]
    elif on_sphere or are_places(titles):
        flat = flat._replace(points=flat.points[:, ::-1], axes=flat.axes[::-1])
        titles = ["longitude", "latitude"] if titles == ["x0", "x1"] else titles[::-1]
    elif d == 1:
        titles = [*titles, "row"]
    points, codes, colors, ax = (
        flat.points,
        codes[flat.rows],
        cluster_colors(names),
        axes_or_new(ax),
    )
    draw_points(ax, points, codes, colors, names[codes] == -1)
    if labels is not None:
        add_legend(ax, cluster_titles(names), colors)
        if ax.get_legend() is None:
            _number_clusters(ax, points, codes, names)
    if model is not None and not is_mixed and not hasattr(model, "columns_"):
        _draw_model(ax, model, flat)
    if on_sphere:
        as_map(ax, points[:, 1])
    ax.set(xlabel=titles[0], ylabel=titles[1])
    return ax


def as_map(ax: Axes, latitudes: Doubles) -> None:
    """Make a step east as long as one north, at the middle of these latitudes in radians."""
    ax.set_aspect(1 / max(np.cos(np.nanmedian(latitudes)), _LEAST_COSINE), adjustable="datalim")


def _numbers_of(X: Table) -> tuple[Rows, bool]:
    """Return the rows to draw, and whether they come from a mixed table.

    A mixed table gets a column of 0 and 1 for each category, and numbers divided by their range, as
    under Gower's distance. A missing cell is drawn at its column's mean.
    """
    is_numeric = all(kind_of_type(own) in ("number", "boolean") for own in column_types(X))
    if hasattr(X, "tocsr") or (
        is_numeric and (column_types(X) or np.asarray(X).dtype.kind not in "OU")
    ):
        rows = as_rows(X, "X", 1, allow_nan=not hasattr(X, "tocsr"))
    else:
        typed = list(zip(column_names(X) or (), column_types(X), strict=True))
        timeless = [name for name, own in typed if kind_of_type(own) != "time"]
        if len(timeless) < len(typed):
            X = X[timeless] if hasattr(X, "iloc") else X.select(timeless)
        rows = mixed_rows(X, "X", None)
    values, is_mixed = rows.values, any(levels is not None for levels in rows.categories or ())
    if is_mixed:
        assert rows.categories is not None
        parts = map(_spread_column, values.T, rows.categories)
        values = np.hstack(list(parts))
    if (missing := np.isnan(values)).any():
        values = np.where(missing, np.ma.array(values, mask=missing).mean(axis=0).filled(0), values)
    if values is not rows.values:
        rows = as_rows(values, "X", 1)._replace(names=rows.names)
    return rows, is_mixed


def _spread_column(cells: Doubles, levels: Any) -> Doubles:
    if levels is None:
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        return (cells[:, None] - low) / (high - low if high > low else 1)
    codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    # Two unequal categories then lie 1 apart.
    return np.where(np.isnan(cells)[:, None], np.nan, (cells[:, None] == commonest) / np.sqrt(2))


def _number_clusters(ax: Axes, points: Doubles, codes: Labels, names: NDArray[Any]) -> None:
    """Write the largest clusters' names at their medians, where a legend would be too long."""
    sizes = np.bincount(codes)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    outline = [withStroke(linewidth=2, foreground="white")]
    for code in np.argsort(-sizes, kind="stable")[:_MOST_NUMBERED]:
        if names[code] != -1 and sizes[code]:
            x, y = np.median(points[members[code]], axis=0)
            ax.text(
                x,
                y,
                plain_text(names[code]),
                ha="center",
                va="center",
                fontsize=8,
                path_effects=outline,
                zorder=4,
            )


def _labels_by(model: Any, X: Table, rows: Rows) -> ArrayLike:
    check_is_fitted(model)
    has_centers = getattr(model, "cluster_centers_", None) is not None
    is_other_length = len(getattr(model, "labels_", ())) != rows.shape[0]
    if hasattr(model, "predict") and (has_centers or is_other_length):
        return model.predict(X)
    return model.labels_


def draw_points(
    ax: Axes, points: Doubles, codes: Labels, colors: Doubles, behind: ArrayLike
) -> None:
    """Draw markers, or an image if there are many. The rows in `behind` are drawn first."""
    if len(points) <= _MOST_MARKERS:
        order = np.argsort(np.broadcast_to(np.logical_not(behind), len(points)), kind="stable")
        size = np.clip(10_000 / len(points), 2, 25)
        ax.scatter(points[order, 0], points[order, 1], s=size, c=colors[codes[order]], linewidths=0)
        return
    pixels, extent = np.zeros(len(points), np.intp), []
    for column, stride in zip(points.T, (1, _PIXELS), strict=True):
        margin = 0.03 * np.ptp(column) or max(1, 1e-6 * abs(column[0]))
        low, high = column.min() - margin, column.max() + margin
        positions = ((column - low) * (_PIXELS / (high - low))).astype(np.intp)
        pixels += stride * np.minimum(positions, _PIXELS - 1)
        extent += [low, high]
    counts = np.bincount(pixels, minlength=_PIXELS**2)
    sums = [np.bincount(pixels, channel[codes], _PIXELS**2) for channel in colors.T]
    # A lone row stays visible, and the denser pixels are darker.
    opacity = (counts > 0) * (0.5 + 0.5 * np.log1p(counts) / np.log1p(counts.max()))
    image = np.c_[np.transpose(sums / np.maximum(counts, 1)), opacity].clip(0, 1)
    ax.imshow(
        image.reshape(_PIXELS, _PIXELS, 4),
        extent=(extent[0], extent[1], extent[2], extent[3]),
        origin="lower",
        aspect="auto",
        zorder=1,
    )


def _draw_model(ax: Axes, model: Any, flat: FlatMap) -> None:
    origin, axes = flat.origin, flat.axes
    centers = getattr(model, "means_", getattr(model, "cluster_centers_", None))
    if centers is None:
        return
    centers = centers.toarray() if hasattr(centers, "toarray") else np.asarray(centers)
    if centers.shape[1] != len(origin):
        raise ValueError(
            f"The model has {centers.shape[1]} features and X has {len(origin)}; pass the table "
            "that it was fitted to"
        )
    is_used = np.isfinite(centers).all(axis=1)  # Renumbering can leave a number with no center.
    positions = flat.place(centers[is_used])
    if len(axes) == 1:
        for position in positions[:, 0]:
            ax.axvline(position, color="black", linewidth=1)
        return
    if not ax.texts:  # The clusters' numbers stand about where the marks would.
        ax.scatter(positions[:, 0], positions[:, 1], marker="x", color="black", s=30, zorder=3)
    if flat.method == "umap" or not hasattr(model, "covariances_"):
        return
    kind = model.covariance_type
    for component, position in zip(np.flatnonzero(is_used), positions, strict=True):
        spread = model.covariances_ if kind == "tied" else model.covariances_[component]
        weighted = axes @ spread if kind in ("full", "tied") else axes * spread
        variances, directions = np.linalg.eigh(weighted @ axes.T)
        width, height = 2 * _ELLIPSE_DEVIATIONS * np.sqrt(variances.clip(0))
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        ax.add_patch(Ellipse(position, width, height, angle=angle, fill=False, zorder=3))
    ax.autoscale_view()
