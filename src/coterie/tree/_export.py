"""CART and C4.5 trees as text, and in Graphviz's language."""

import colorsys
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coterie._types import C45Tree, Doubles


def _one_line(text: object) -> str:
    """Line breaks and other control characters in a name are shown as escapes."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


class Reading:
    """One view of both kinds of tree, with the user's names."""

    def __init__(
        self,
        model: Any,
        feature_names: Sequence[str] | None,
        class_names: Any,
        decimals: int,
        unnamed: str,
    ) -> None:
        check_is_fitted(model)
        if not hasattr(model, "tree_"):
            raise TypeError(f"{type(model).__name__} is not a tree; MARS has summary()")
        self.model, self.tree, self.decimals = model, model.tree_, decimals
        d = model.n_features_in_
        names = (
            getattr(model, "feature_names_in_", None) if feature_names is None else feature_names
        )
        if names is not None and len(names) != d:
            raise ValueError(f"feature_names must contain {d} elements, got {len(names)}")
        self.features = [
            _one_line(name) for name in (map(unnamed.format, range(d)) if names is None else names)
        ]
        self.is_c45 = isinstance(self.tree, C45Tree)
        self.classes = (
            getattr(model, "classes_", None) if getattr(model, "n_outputs_", 1) == 1 else None
        )
        if self.classes is not None and class_names is not None and class_names is not True:
            if len(class_names) != len(self.classes):
                raise ValueError(
                    "`class_names` should contain as many items as `classes_`: "
                    f"{len(self.classes)}, not {len(class_names)}"
                )
            self.classes = class_names

    def number(self, value: float) -> str:
        return f"{value:.{self.decimals}f}"

    def branches(self, node: int) -> list[tuple[str, int]]:
        """Each child, after the condition on the node's feature that leads to it."""
        tree, threshold = self.tree, self.tree.threshold[node]
        if self.is_c45:
            children = list(
                range(tree.first_child[node], tree.first_child[node] + tree.n_children[node])
            )
        else:
            children = (
                []
                if tree.children_left[node] < 0
                else [tree.children_left[node], tree.children_right[node]]
            )
        if not children:
            return []
        if threshold == np.inf:
            conditions = ["is present", "is missing"]
        elif not np.isnan(threshold):
            conditions = [f"<= {self.number(threshold)}", f">  {self.number(threshold)}"]
        else:
            levels = [
                _one_line(f"{level:.15g}" if isinstance(level, float) else level)
                for level in self.model.categories_[tree.feature[node]]
            ]
            if self.is_c45:
                conditions = [f"= {level}" for level in levels]
            else:
                listed = ", ".join(levels[int(code)] for code in tree.levels_of(node))
                wording = (
                    (f"not in {{{listed}}}", f"in {{{listed}}}")
                    if listed
                    else ("is present", "is missing")
                )
                conditions = [wording[int(child) == tree.lighter_child(node)] for child in children]
        return list(zip(conditions, children, strict=True))

    def weights(self, node: int) -> Doubles:
        """The weight of each class, or the value of a regression tree."""
        if self.is_c45:
            return self.tree.value[node]
        scale = self.tree.weighted_n_node_samples[node] if hasattr(self.model, "classes_") else 1
        return self.tree.value[node].squeeze() * scale

    def winner(self, node: int, parent: int) -> int:
        return int(self.weights(node if self.weights(node).any() else parent).argmax())

    def height(self, node: int) -> int:
        """The levels from this node down, its own included."""
        level, count = [node], 0
        while level:
            level, count = (
                [child for above in level for _, child in self.branches(above)],
                count + 1,
            )
        return count

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int, str]]:
        """Node, parent, depth and the condition that led there, in preorder."""
        waiting = [(0, 0, 0, "")]
        while waiting:
            node, _, depth, _ = step = waiting.pop()
            yield step
            if max_depth is None or depth <= max_depth:
                waiting += [
                    (child, node, depth + 1, condition)
                    for condition, child in reversed(self.branches(node))
                ]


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
    """A fitted CART or C4.5 tree as indented rules. Names default to those of the fit.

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
            label = _one_line(reading.classes[reading.winner(node, parent)])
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
) -> str | None:
    """A fitted CART or C4.5 tree in Graphviz's DOT language: returned, or written to `out_file`.

    The options are scikit-learn's. A node shows its feature, and its edges the conditions.

    Examples
    --------
    >>> from coterie import DecisionTreeClassifier
    >>> export_graphviz(DecisionTreeClassifier().fit([[1], [3]], [0, 1])).splitlines()[0]
    'digraph Tree {'
    """
    if label not in ("all", "root", "none"):
        raise ValueError(f"label is 'all', 'root' or 'none', not {label!r}")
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
    leaves = []
    for node, parent, depth, condition in reading.walk(max_depth):
        is_cut = max_depth is not None and depth > max_depth
        facts = node_facts(reading, node, parent, impurity and not reading.is_c45, proportion)
        titled = label == "all" or (label == "root" and node == 0)
        text = [f"#{node}"] * node_ids + [
            f"{title} = {value}" if titled else value for title, value in facts
        ]
        if reading.branches(node):
            text.insert(node_ids, reading.features[reading.tree.feature[node]])
        else:
            leaves.append(str(node))
        fill = f', fillcolor="{node_color(reading, node, parent)}"' if filled else ""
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
    """Graphviz expands backslashes and HTML entities in a quoted label."""
    return (
        '"'
        + "\\n".join(
            line.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"') for line in lines
        )
        + '"'
    )


def node_facts(
    reading: Reading, node: int, parent: int, impurity: bool, proportion: bool
) -> list[tuple[str, str]]:
    tree, weights = reading.tree, reading.weights(node)
    size, whole = (
        (weights.sum(), tree.value[0].sum()) if reading.is_c45 else tree.n_node_samples[[node, 0]]
    )
    if proportion and hasattr(reading.model, "classes_") and weights.any():
        weights = weights / weights.sum(axis=-1, keepdims=True)
    facts = [(reading.model.criterion, reading.number(tree.impurity[node]))] if impurity else []
    facts.append(
        (
            "samples",
            f"{100 * size / whole:.1f}%"
            if proportion
            else f"{round(float(size), reading.decimals):.15g}",
        )
    )
    facts.append(("value", str(np.round(weights, reading.decimals).tolist())))
    if reading.classes is not None:
        facts.append(("class", _one_line(reading.classes[reading.winner(node, parent)])))
    return facts


def node_color(reading: Reading, node: int, parent: int) -> str:
    """A hue for each class, stronger with its lead; or stronger with a regression's value."""
    if reading.classes is None:
        first = reading.tree.value[:, 0, 0]
        hue, strength = 0.08, (first[node] - first.min()) / (np.ptp(first) or 1)
    else:
        *_, second, top = np.sort(np.r_[0, np.ravel(reading.weights(node))])
        hue, strength = (
            0.08 + reading.winner(node, parent) / len(reading.classes),
            (top - second) / (reading.weights(node).sum() or 1),
        )
    return "#" + "".join(
        f"{round(255 * part):02x}" for part in colorsys.hsv_to_rgb(hue % 1, 0.6 * strength, 1)
    )
