"""The map of topics. Its names are text on top of the picture, so they can be in any script."""

import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from coterie import _tables as tables
from coterie import core
from coterie._common import Doubles, Labels, Table
from coterie.manifold._flat_map import flat_map
from coterie.metrics._sentences import shortened
from coterie.plot._clusters import draw_points
from coterie.plot._style import cluster_colors
from coterie.report._rendering import Picture, picture
from coterie.report._sample import chosen_rows

_MOST_ROWS = 20_000
_INCHES = (10.6, 7.6)
# A few far islands would squeeze the rest, so this share of the points is moved in on each side.
_OUTLYING, _MARGIN = 0.005, 0.04
_MOST_TERMS, _LONGEST_TERM = 2, 22
# The size of a character of a name, as shares of the map's width and height. See style.css.
_CHARACTER = np.array([0.0078, 0.021])
# A name that would cover another is moved by these multiples of half of its own size.
_SHIFTS = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (0, 2), (0, -2)])
_MOST_COMPARED = 500


class Pin(NamedTuple):
    """A topic's name on the map. Its position is a share of the width, and one of the height."""

    label: int
    lines: list[str]  # There are none if only the number fits.
    left: float
    top: float


def topic_map(
    X: Table, labels: Labels, names: Mapping[int, str], estimator: Any
) -> tuple[Picture, list[Pin]]:
    """Draw the rows, and place the names. Where there is no room for all, the first ones win."""
    rows = chosen_rows(labels, tables.count_labels(labels), _MOST_ROWS)
    flat = flat_map(
        np.nan_to_num(X[rows]),
        metric="cosine" if getattr(estimator, "metric", None) == "cosine" else "euclidean",
        n_jobs=getattr(estimator, "n_jobs", None),
    )
    distinct, codes = np.unique(np.maximum(labels[rows], -1), return_inverse=True)
    points = _in_unit_square(flat.points)
    ax = (figure := Figure(figsize=_INCHES)).add_axes((0, 0, 1, 1))
    colors = 0.25 + 0.75 * cluster_colors(distinct)  # They are paler, to let the names stand out.
    draw_points(ax, points, codes.astype(np.int32), colors, distinct[codes] == -1)
    for markers in ax.collections:
        markers.set_sizes(3 * markers.get_sizes())  # type: ignore[attr-defined]
    ax.set(xlim=(0, 1), ylim=(1, 0))
    ax.set_axis_off()
    centers = {label: _densest(points[distinct[codes] == label]) for label in names}
    return picture(figure, "The texts, colored by topic"), _pins(centers, names)


def _in_unit_square(points: Doubles) -> Doubles:
    low, high = np.quantile(points, [_OUTLYING, 1 - _OUTLYING], axis=0)
    shares = (points - low) / np.where(high > low, high - low, 1)
    inside = shares.clip(0, 1)
    return np.asarray(
        2 * _MARGIN + (1 - 4 * _MARGIN) * inside + _MARGIN * np.tanh((shares - inside) / _MARGIN)
    )


def _densest(points: Doubles) -> Doubles:
    """Return where the points are densest. The mean of several islands is in none of them."""
    if len(points := points[:: 1 + len(points) // _MOST_COMPARED]) < 2:
        return np.asarray(points[0])
    _, distances = core.knn(points, None, max(1, len(points) // 3), n_jobs=1)
    return np.asarray(points[distances.mean(axis=1).argmin()])


def _pins(centers: Mapping[int, Doubles], names: Mapping[int, str]) -> list[Pin]:
    pins, taken = [], np.empty((0, 2, 2))  # The center and half the size of each box.
    for label, center in centers.items():
        terms = [shortened(term, _LONGEST_TERM) for term in names[label].split(", ")[:_MOST_TERMS]]
        for lines in terms, terms[:1], []:
            widths = [*map(_width, [f"{label} {''.join(lines[:1])}", *lines[1:]])]
            half = _CHARACTER * (max(widths) + 1, len(widths) + 0.2) / 2
            places = (center + _SHIFTS * half).clip(half, 1 - half)
            overlaps = (np.abs(places[:, None] - taken[:, 0]) < half + taken[:, 1]).all(axis=2)
            if len(free := places[~overlaps.any(axis=1)]):
                pins.append(Pin(label, lines, *free[0].tolist()))
                taken = np.concatenate([taken, [[free[0], half]]])
                break
    return pins


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(own) in "WF" else 1 for own in text)
