"""HDBSCAN's condensed tree."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from coterie._common import Doubles
from coterie.plot._style import NOISE_COLOR, axes_or_new, palette

# Steps in the outline of one cluster.
_MOST_STEPS = 200
_MOST_NUMBERED = 30
# The room between two clusters that split from one, as a share of their parent's width.
_GAP = 0.1


def condensed_tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted HDBSCAN's clusters as they shrink and split, with density rising downward.

    A cluster is as wide as the rows that it still holds. The chosen ones have the colors that
    `clusters` gives their labels.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import HDBSCAN
    >>> model = HDBSCAN(3).fit([[0], [1], [2], [30], [31], [32], [99]])
    >>> [text.get_text() for text in condensed_tree(model, ax=Figure().subplots()).texts]
    ['0', '1']
    """
    if not hasattr(model, "dbscan_clustering"):
        raise TypeError(f"A {type(model).__name__} has no condensed tree; pass a fitted HDBSCAN")
    tree, weights = model._tree_of_labels(), model._weights()
    parents, levels = tree.parents, np.r_[tree.densities, tree.births]
    # Duplicates never separate, so their clusters run to the picture's edge.
    bottom = 1.05 * (levels[np.isfinite(levels)].max() or 1)
    middles, colors = _middles(parents, tree.sizes), np.tile(NOISE_COLOR, (len(parents), 1))
    colors[tree.chosen] = palette(len(tree.chosen))
    for cluster in np.setdiff1d(np.arange(1, len(parents)), tree.chosen):
        colors[cluster] = colors[parents[cluster]]
    order = np.lexsort((tree.densities, tree.last_clusters))
    members = np.split(order, np.cumsum(np.bincount(tree.last_clusters, minlength=len(parents))))
    outlines = []
    for cluster, rows in enumerate(members[:-1]):
        gone = np.r_[0, np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])]
        heights = np.r_[tree.births[cluster], tree.densities[rows], tree.deaths[cluster]].clip(
            max=bottom
        )
        steps = np.unique(np.linspace(0, len(rows), _MOST_STEPS).round().astype(int))
        y = np.r_[heights[steps], heights[-1]].repeat(2)[1:-1]
        half = (tree.sizes[cluster] - gone[steps]).repeat(2) / 2
        outlines.append(np.c_[middles[cluster] + np.r_[half, -half[::-1]], np.r_[y, y[::-1]]])
    ax = axes_or_new(ax)
    ax.add_collection(
        PolyCollection(outlines, facecolors=colors, edgecolors=colors, linewidths=0.6)
    )
    ends = np.c_[middles[parents], tree.births, middles, tree.births][1:].reshape(-1, 2, 2)
    ax.add_collection(LineCollection(list(ends), colors="0.3", linewidths=0.6))
    for label, cluster in enumerate(
        tree.chosen[: _MOST_NUMBERED * (len(tree.chosen) <= _MOST_NUMBERED)]
    ):
        backing = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8}
        ax.text(
            middles[cluster], tree.births[cluster], str(label), ha="center", va="top", bbox=backing
        )
    ax.autoscale_view()
    ax.set(
        ylim=(bottom, 0),
        xticks=[],
        ylabel="density (1 / distance)",
        xlabel="width: rows in the cluster",
    )
    return ax


def _middles(parents: Any, sizes: Doubles) -> Doubles:
    """Return each cluster's x position. Children stand side by side under their parent."""
    rooms, used = sizes * (1 + _GAP), np.zeros(len(sizes))
    for cluster in range(len(sizes) - 1, -1, -1):
        rooms[cluster] = max(rooms[cluster], used[cluster])
        if cluster:
            used[parents[cluster]] += rooms[cluster]
    middles, lefts = np.zeros(len(sizes)), -used / 2
    for cluster in range(1, len(sizes)):
        parent = parents[cluster]
        middles[cluster] = middles[parent] + lefts[parent] + rooms[cluster] / 2
        lefts[parent] += rooms[cluster]
    return middles
