"""The regions of the plane that a classifier gives to each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from coterie._common import Table
from coterie.core._data import as_count, as_rows
from coterie.core._validity import as_partition
from coterie.plot._clusters import draw_points
from coterie.plot._style import add_legend, axes_or_new, feature_titles, palette, plain_text

_TINT = 0.2


def decision_boundary(
    model: Any,
    X: Table,
    y: ArrayLike | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Draw what a fitted model or pipeline predicts around rows of two features.

    A two-class SVM also gets its margins, dashed, and an `SVC` rings around its support vectors,
    for which `X` must be the rows that it was fitted to.

    Parameters
    ----------
    model : fitted estimator with `predict`
    X : array or data frame of shape (n_samples, 2)
    y : array of shape (n_samples,), optional
        The classes that color the rows; by default the predicted ones.
    feature_names : list of str, optional
    resolution : int, default=300
        Predictions along each axis.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import SVC
    >>> X, y = [[0, 0], [1, 1], [3, 3], [4, 4]], [0, 0, 1, 1]
    >>> ax = decision_boundary(SVC(kernel="linear").fit(X, y), X, y, ax=Figure().subplots())
    >>> ax.collections[-1].get_offsets().tolist()
    [[1.0, 1.0], [3.0, 3.0]]
    """
    rows, resolution = as_rows(X, "X", 1), as_count(resolution, "resolution", 2)
    if rows.shape[1] != 2:
        raise ValueError(
            f"X has {rows.shape[1]} features, and a boundary is drawn in 2; fit the model to two "
            "columns, or to two principal components"
        )
    points, titles = (
        rows.take(np.arange(rows.shape[0])).astype(np.float64),
        feature_titles(X, 2, feature_names),
    )
    margins = np.where(np.ptp(points, axis=0) > 0, 0.08 * np.ptp(points, axis=0), 1)
    xs, ys = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, resolution).T
    grid: Table = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    if hasattr(model, "feature_names_in_") and hasattr(X, "columns"):
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))
    given = as_partition(model.predict(X) if y is None else y, len(points), "y")
    names, codes, _ = as_partition(np.r_[given.names, model.predict(grid)], None)
    colors, ax = palette(len(names)), axes_or_new(ax)
    regions = colors[codes[len(given.names) :]].reshape(resolution, resolution, 3)
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(1 - _TINT * (1 - regions), extent=extent, origin="lower", aspect="auto")
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    # A model of outliers has no classes, and tells two kinds of row apart.
    if hasattr(model, "decision_function") and len(getattr(model, "classes_", (-1, 1))) == 2:
        levels = [-1, 0, 1] if _has_margins(last) else [0]
        values = model.decision_function(grid).reshape(resolution, resolution)
        styles = ["--" if level else "-" for level in levels]
        ax.contour(xs, ys, values, levels, colors="0.2", linewidths=1, linestyles=styles)
    draw_points(ax, points, codes[given.codes], colors, behind=False)
    if hasattr(last, "shape_fit_") and last.shape_fit_[0] == len(points):
        ringed = points[last.support_]
        ax.scatter(ringed[:, 0], ringed[:, 1], s=60, facecolors="none", edgecolors="0.2", lw=0.7)
    add_legend(ax, list(map(plain_text, names)), colors)
    ax.set(xlabel=titles[0], ylabel=titles[1], xlim=extent[:2], ylim=extent[2:])
    return ax


def _has_margins(model: Any) -> bool:
    """Return whether this is a classifier with support vectors or a hinge loss, of any library."""
    has_hinge_loss = getattr(model, "loss", None) in ("hinge", "squared_hinge")
    return hasattr(model, "classes_") and (has_hinge_loss or hasattr(model, "support_vectors_"))
