"""CART and C4.5 trees as text, and in Graphviz's language."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from coterie.tree._reading import Reading, class_colors, node_color, node_lines, one_line


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a fitted CART or C4.5 tree as indented rules. Names default to those of the fit.

    Examples
    --------
    >>> from coterie import DecisionTreeClassifier
    >>> print(export_text(DecisionTreeClassifier().fit([[1], [3]], ["no", "yes"])), end="")
    |--- feature_0 <= 2.00
    |   |--- class: no
    |--- feature_0 >  2.00
    |   |--- class: yes
    """
    reading, lines = Reading(decision_tree, feature_names, class_names, decimals, "feature_{}"), []

    def write(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n")

    for node, parent, depth, condition in reading.walk(max_depth):
        if depth:
            write(depth - 1, f"{reading.features[reading.tree.feature[parent]]} {condition}")
        if reading.branches(node):
            if max_depth is not None and depth > max_depth:
                write(depth, f"truncated branch of depth {reading.height(node)}")
            continue
        numbers = f"[{', '.join(map(reading.number, np.ravel(reading.weights(node))))}]"
        if reading.classes is None:
            write(depth, f"value: {numbers}")
        else:
            label = one_line(reading.classes[reading.winner(node, parent)])
            write(depth, f"{f'weights: {numbers} ' if show_weights else ''}class: {label}")
    return "".join(lines)


def export_graphviz(
    decision_tree: Any,
    out_file: str | os.PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
) -> str | None:
    """Return a fitted CART or C4.5 tree in Graphviz's DOT language, or write it to `out_file`.

    The options are scikit-learn's. A node shows its feature, and its edges the conditions.

    Examples
    --------
    >>> from coterie import DecisionTreeClassifier
    >>> export_graphviz(DecisionTreeClassifier().fit([[1], [3]], [0, 1])).splitlines()[0]
    'digraph Tree {'
    """
    reading = Reading(
        decision_tree,
        feature_names,
        class_names or None if isinstance(class_names, bool) else class_names,
        precision,
        "x[{}]",
    )
    style = ", ".join(name for name, wanted in [("filled", filled), ("rounded", rounded)] if wanted)
    font = f"fontname={_quoted([fontname])}"
    lines = [
        "digraph Tree {",
        f'node [shape=box, style="{style}", {font}] ;',
        f"edge [{font}] ;",
        f"rankdir={'LR' if rotate else 'TB'} ;",
    ]
    leaves, colors = [], class_colors(reading, fill_colors)
    for node, parent, depth, condition in reading.walk(max_depth):
        is_cut = max_depth is not None and depth > max_depth
        text = node_lines(reading, node, parent, label, impurity, node_ids, proportion)
        if not reading.branches(node):
            leaves.append(str(node))
        fill = f', fillcolor="{node_color(reading, node, parent, colors)}"' if filled else ""
        lines.append(f"{node} [label={_quoted(['(...)'] if is_cut else text)}{fill}] ;")
        if depth:
            shown = "> " + condition[3:] if condition.startswith(">  ") else condition
            shown = "\u2264" + shown[2:] if special_characters and shown.startswith("<=") else shown
            lines.append(f"{parent} -> {node} [label={_quoted([' ' + shown])}] ;")
    if leaves_parallel:
        lines.append(f"{{rank=same ; {'; '.join(leaves)}}} ;")
    source = "\n".join([*lines, "}"])
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def _quoted(lines: list[str]) -> str:
    """Quote a label, escaping the backslashes and HTML entities that Graphviz would expand."""
    return (
        '"'
        + "\\n".join(
            line.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"') for line in lines
        )
        + '"'
    )
