"""Dendrograms and decision trees."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from coterie.core._data import as_count
from coterie.plot._style import axes_or_new, plain_text
from coterie.tree._reading import Reading, node_color, node_facts

_MOST_LEAVES = 40
# Inches for a leaf and for a level of a decision tree, and the points of text that fit in them.
_LEAF_WIDTH, _LEVEL_HEIGHT, _FONT_SIZE = 1.3, 1.2, 9
_LARGEST_FIGURE = 40
_EDGE_CHARACTERS, _EDGE_LINES = 16, 3


def dendrogram(
    model: Any, n_clusters: int | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """SciPy's dendrogram of a linkage matrix, a fitted model's `linkage_matrix_`, or an HDBSCAN.

    The branches of `n_clusters` clusters are colored, by default as many as the model has. Only the
    last 40 nodes are drawn, with their sizes in brackets, unless `options`, which go to
    `scipy.cluster.hierarchy.dendrogram`, say otherwise.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import linkage
    >>> ax = dendrogram(linkage([[0], [9], [1]]), 2, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_xticklabels()]
    ['1', '0', '2']
    """
    if hasattr(model, "dbscan_clustering"):
        check_is_fitted(model)
        # Its clusters are no one cut of the tree, so none is colored unless asked for.
        model = model._fit.linkage_matrix.copy()
        finite = np.isfinite(model[:, 2])
        model[~finite, 2] = 2 * model[finite, 2].max(initial=0.5)
        n_clusters = len(model) + 1 if n_clusters is None else n_clusters
    if hasattr(model, "fit") and not hasattr(model, "linkage_matrix_"):
        raise TypeError(
            f"This {type(model).__name__} has no linkage_matrix_; pass a fitted "
            "AgglomerativeClustering, DivisiveClustering or HDBSCAN, or the result of linkage"
        )
    Z = np.asarray(getattr(model, "linkage_matrix_", model), np.float64)
    hierarchy.is_valid_linkage(Z, throw=True, name="Z")
    count = getattr(model, "n_clusters_", 1) if n_clusters is None else n_clusters
    heights, count = np.append(np.sort(Z[:, 2]), 0), min(as_count(count, "n_clusters"), len(Z) + 1)
    defaults = {
        "truncate_mode": "lastp",
        "p": _MOST_LEAVES,
        "color_threshold": heights[len(Z) + 1 - count] if count <= len(Z) else 0,
        "above_threshold_color": "0.4",
        "leaf_rotation": 0 if options.get("orientation") in ("left", "right") else 90,
        "leaf_font_size": 7,
    }
    ax = axes_or_new(ax)
    hierarchy.dendrogram(Z, ax=ax, **defaults | options)
    return ax


def tree(
    model: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 3,
    precision: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """A fitted CART or C4.5 tree, down to `max_depth` levels below the root.

    A node shows its feature, and its edges the conditions. One whose children are left out ends in
    "...". Names default to those of the fit.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import DecisionTreeClassifier
    >>> ax = tree(DecisionTreeClassifier().fit([[1], [3]], ["no", "yes"]), ax=Figure().subplots())
    >>> [text.get_text().split("\\n")[0] for text in ax.texts]
    ['x0', '<= 2.00', 'no', '> 2.00', 'yes']
    """
    reading = Reading(model, feature_names, class_names, precision, "x{}")
    steps = list(
        reading.walk(None if max_depth is None else as_count(max_depth, "max_depth", 0) - 1)
    )
    places, n_leaves = _lay_out(steps)
    n_levels = 1 + max(depth for _, _, depth, _ in steps)
    wanted = np.array([_LEAF_WIDTH * n_leaves, _LEVEL_HEIGHT * n_levels])
    ax = axes_or_new(ax, tuple(wanted.clip(3, _LARGEST_FIGURE)))
    room = np.array(ax.get_window_extent().size) / ax.figure.dpi
    text: dict[str, Any] = {"ha": "center", "va": "center"}
    text["fontsize"] = _FONT_SIZE * min(1, 1.25 * (room / wanted).min())
    parents = {parent for _, parent, depth, _ in steps if depth}
    crowded = {parent for _, parent, _, condition in steps if len(condition) > _EDGE_CHARACTERS / 2}
    for node, parent, depth, condition in steps:
        x, above = places[node], places[parent]
        if depth:
            # Halfway down, straight edges are only half a leaf apart. A bent one has more room.
            is_bent = parent in crowded
            bend = x if is_bent else (x + above) / 2
            ax.plot(
                [above, bend, x],
                [depth - 1, depth - (0.7 if is_bent else 0.5), depth],
                color="0.6",
                linewidth=1,
            )
            backing = {"color": "white", "pad": 0.5}
            ax.text(bend, depth - 0.5, plain_text(_wrapped(condition)), bbox=backing, **text)
        facts = dict(node_facts(reading, node, parent, impurity=False, proportion=False))
        lines = [facts.get("class", facts["value"]), f"n = {facts['samples']}"]
        if node in parents:
            lines[0] = reading.features[reading.tree.feature[node]]
        elif reading.branches(node):
            lines.append("...")
        box = {"boxstyle": "round", "fc": node_color(reading, node, parent), "ec": "0.4"}
        ax.text(x, depth, plain_text("\n".join(lines)), bbox=box, **text)
    ax.set(xlim=(-0.5, n_leaves - 0.5), ylim=(n_levels - 0.6, -0.4))
    ax.set_axis_off()
    return ax


def _wrapped(condition: str) -> str:
    """No wider than a leaf. A long list of categories is cut short."""
    return textwrap.fill(
        " ".join(condition.split()), _EDGE_CHARACTERS, max_lines=_EDGE_LINES, placeholder=" ..."
    )


def _lay_out(steps: list[tuple[int, int, int, str]]) -> tuple[dict[int, float], int]:
    """Leaves one apart and each parent midway between its outer children; and the leaf count."""
    children: dict[int, list[int]] = {node: [] for node, *_ in steps}
    for node, parent, *_ in steps[1:]:
        children[parent].append(node)
    leaves = [node for node, below in children.items() if not below]
    places = {node: float(place) for place, node in enumerate(leaves)}
    for node, below in reversed(children.items()):
        if below:
            places[node] = (places[below[0]] + places[below[-1]]) / 2
    return places, len(leaves)
