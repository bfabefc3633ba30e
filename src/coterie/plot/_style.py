"""What the pictures share: axes, colors and legends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from coterie._common import Doubles, Table

NOISE_COLOR = (0.75, 0.75, 0.75)
GUIDE_LINE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}
_MOST_LEGEND_ENTRIES = 12
_GRAY_IN_TAB10 = 7


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # Only here, so that a caller's own figure needs no backend.

    return plt.subplots(figsize=size, layout="constrained")[1]


def palette(count: int) -> Doubles:
    """Return RGB colors, none of them gray. Past the first nine, hues step by the golden angle."""
    first = np.delete(colormaps["tab10"](np.arange(10))[:, :3], _GRAY_IN_TAB10, axis=0)
    steps = np.arange(count)
    hsv = np.c_[steps * 0.618034 % 1, 0.5 + 0.4 * (steps % 2), 0.95 - 0.15 * (steps % 3)]
    return np.vstack([first, hsv_to_rgb(hsv)])[:count]


def cluster_colors(names: NDArray[Any]) -> Doubles:
    """Return a color for each distinct label; gray for -1."""
    colors, is_cluster = np.tile(NOISE_COLOR, (len(names), 1)), names != -1
    colors[is_cluster] = palette(int(is_cluster.sum()))
    return colors


def cluster_titles(names: NDArray[Any]) -> list[str]:
    return ["noise" if name == -1 else plain_text(name) for name in names]


def plain_text(value: object) -> str:
    """Escape dollar signs, because Matplotlib reads the text between two as a formula."""
    return str(value).replace("$", r"\$")


def feature_titles(X: Table, d: int, given: Sequence[str] | None) -> list[str]:
    names = getattr(X, "column_names", getattr(X, "columns", None)) if given is None else given
    if names is not None and len(names) != d:
        raise ValueError(f"feature_names has {len(names)} names; give one for each of {d} columns")
    return [f"x{j}" for j in range(d)] if names is None else list(map(plain_text, names))


def add_legend(ax: Axes, titles: list[str], colors: Doubles) -> None:
    """Add a legend beside the axes, where it hides no point, unless it would be too long."""
    if len(titles) <= _MOST_LEGEND_ENTRIES:
        dots = [Line2D([], [], color=color, marker="o", linestyle="") for color in colors]
        ax.legend(
            dots, titles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0
        )
