"""Dendrograms and decision trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from coterie.core._data import as_count
from coterie.plot._style import axes_or_new
from coterie.tree._drawing import draw_tree
from coterie.tree._reading import Reading, node_color, node_facts

_MOST_LEAVES = 40


def dendrogram(
    model: Any, n_clusters: int | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw SciPy's dendrogram of a linkage matrix, a model's `linkage_matrix_`, or an HDBSCAN.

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
        # Its clusters are not a single cut of the tree, so none is colored unless asked for.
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
    """Draw a fitted CART or C4.5 tree, down to `max_depth` levels below the root.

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

    def box(node: int, parent: int, is_open: bool) -> tuple[list[str], str]:
        facts = dict(node_facts(reading, node, parent, impurity=False, proportion=False))
        title = (
            reading.features[reading.tree.feature[node]]
            if is_open
            else facts.get("class", facts["value"])
        )
        return [title, f"n = {facts['samples']}"], node_color(reading, node, parent)

    return draw_tree(reading, max_depth, box, ax)[0]
