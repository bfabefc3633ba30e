"""CART and C4.5 trees as pictures. Matplotlib is imported only to draw one."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coterie.core._data import as_count
from coterie.tree._reading import Reading, class_colors, node_color, node_lines

# The width of a leaf and the height of a level in inches, and a font size that fits them.
_LEAF_WIDTH, _LEVEL_HEIGHT, _FONT_SIZE = 1.3, 1.2, 9
_LARGEST_FIGURE = 40
_EDGE_CHARACTERS, _EDGE_LINES = 16, 3


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
) -> list[Any]:
    """Draw a fitted tree on `ax` or the current axes, and return each node's box.

    The options are scikit-learn's. A node shows its feature, and its edges the conditions.

    >>> from matplotlib.figure import Figure
    >>> from coterie import DecisionTreeClassifier
    >>> len(plot_tree(DecisionTreeClassifier().fit([[1], [3]], [0, 1]), ax=Figure().subplots()))
    3
    """
    reading = Reading(
        decision_tree,
        feature_names,
        class_names or None if isinstance(class_names, bool) else class_names,
        precision,
        "x[{}]",
    )
    colors = class_colors(reading, fill_colors)

    def box(node: int, parent: int, _: bool) -> tuple[list[str], str]:
        lines = node_lines(reading, node, parent, label, impurity, node_ids, proportion)
        return lines, node_color(reading, node, parent, colors) if filled else "white"

    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.gca()
    return draw_tree(reading, max_depth, box, ax, fontsize, rounded=rounded)[1]


def _plain(text: str) -> str:
    """Escape dollar signs, because Matplotlib reads the text between two as a formula."""
    return text.replace("$", r"\$")


def draw_tree(
    reading: Reading,
    max_depth: int | None,
    box: Callable[[int, int, bool], tuple[list[str], str]],
    ax: Any,
    fontsize: float | None = None,
    *,
    rounded: bool = True,
) -> tuple[Any, list[Any]]:
    """Draw the tree, and return the axes and the boxes.

    `box` returns a node's lines and color, given the node, its parent, and whether its children are
    shown.
    """
    steps = list(
        reading.walk(None if max_depth is None else as_count(max_depth, "max_depth", 0) - 1)
    )
    positions, n_leaves = _lay_out(steps)
    n_levels = 1 + max(depth for _, _, depth, _ in steps)
    parents = {parent for _, parent, depth, _ in steps if depth}
    boxes = {node: box(node, parent, node in parents) for node, parent, _, _ in steps}
    for node, (lines, _) in boxes.items():
        lines += ["..."] * bool(node not in parents and reading.branches(node))
    longest = max(len(line) for lines, _ in boxes.values() for line in lines)
    tallest = max(len(lines) for lines, _ in boxes.values())
    width = _LEAF_WIDTH * max(1, longest / _EDGE_CHARACTERS)
    wanted = np.array([width * n_leaves, _LEVEL_HEIGHT * max(1, tallest / 3) * n_levels])
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=tuple(wanted.clip(3, _LARGEST_FIGURE)), layout="constrained")[1]
    room = np.array(ax.get_window_extent().size) / ax.figure.dpi
    text: dict[str, Any] = {"ha": "center", "va": "center"}
    text["fontsize"] = fontsize or _FONT_SIZE * min(1, 1.25 * (room / wanted).min())
    drawn = []
    crowded = {parent for _, parent, _, condition in steps if len(condition) > _EDGE_CHARACTERS / 2}
    for node, parent, depth, condition in steps:
        x, above = positions[node], positions[parent]
        if depth:
            # Straight edges are only half a leaf apart at their labels. Bent edges leave more room.
            is_bent = parent in crowded
            bend = x if is_bent else (x + above) / 2
            ax.plot(
                [above, bend, x],
                [depth - 1, depth - (0.7 if is_bent else 0.5), depth],
                color="0.6",
                linewidth=1,
            )
            backing = {"color": "white", "pad": 0.5}
            ax.text(bend, depth - 0.5, _plain(_wrapped(condition)), bbox=backing, **text)
        lines, color = boxes[node]
        frame = {"boxstyle": "round" if rounded else "square", "fc": color, "ec": "0.4"}
        drawn.append(ax.annotate(_plain("\n".join(lines)), (x, depth), bbox=frame, **text))
    ax.set(xlim=(-0.5, n_leaves - 0.5), ylim=(n_levels - 0.6, -0.4))
    ax.set_axis_off()
    return ax, drawn


def _wrapped(condition: str) -> str:
    """Wrap a condition to the width of a leaf. A long list of categories is cut short."""
    return textwrap.fill(
        " ".join(condition.split()), _EDGE_CHARACTERS, max_lines=_EDGE_LINES, placeholder=" ..."
    )


def _lay_out(steps: list[tuple[int, int, int, str]]) -> tuple[dict[int, float], int]:
    """Return each node's x position, and the number of leaves.

    Leaves are one unit apart, and a parent lies midway between its outer children.
    """
    children: dict[int, list[int]] = {node: [] for node, *_ in steps}
    for node, parent, *_ in steps[1:]:
        children[parent].append(node)
    leaves = [node for node, below in children.items() if not below]
    positions = {node: float(index) for index, node in enumerate(leaves)}
    for node, below in reversed(children.items()):
        if below:
            positions[node] = (positions[below[0]] + positions[below[-1]]) / 2
    return positions, len(leaves)
