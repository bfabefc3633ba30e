"""The reachability plot of OPTICS."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from coterie.plot._style import add_legend, axes_or_new, cluster_colors, cluster_titles


def reachability(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted OPTICS's reachability for each row in its order. Clusters are the valleys.

    They have the colors that `clusters` gives them. A row that none reaches runs off the top.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [20], [21], [22]])
    >>> reachability(model, ax=Figure().subplots()).get_ylabel()
    'reachability'
    """
    if not hasattr(model, "reachability_"):
        raise TypeError(f"This {type(model).__name__} has no reachability; pass a fitted OPTICS")
    heights = model.reachability_[model.ordering_]
    top = 1.05 * (heights[np.isfinite(heights)].max(initial=0) or 1)
    names, codes = np.unique(model.labels_[model.ordering_], return_inverse=True)
    colors, ax = cluster_colors(names), axes_or_new(ax)
    starts = np.flatnonzero(np.diff(codes, prepend=-1, append=-1))
    for first, end in itertools.pairwise(starts):
        steps = np.r_[heights[first:end], 0].clip(max=top)
        ax.fill_between(
            np.arange(first, end + 1), steps, step="post", color=colors[codes[first]], linewidth=0.4
        )
    ax.set(
        xlim=(0, len(heights)),
        ylim=(0, top),
        xlabel="rows, in the order of OPTICS",
        ylabel="reachability",
    )
    add_legend(ax, cluster_titles(names), colors)
    return ax
