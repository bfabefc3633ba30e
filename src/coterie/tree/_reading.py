"""What text, Graphviz and Matplotlib show of a CART or C4.5 tree."""

import colorsys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coterie._common import C45Tree, Doubles


def one_line(text: object) -> str:
    """Return the text with line breaks and other control characters shown as escapes."""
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
        table_names: Any = getattr(model, "_table_names", None) or (None, {})
        names, self.level_names = table_names
        names = (
            getattr(model, "feature_names_in_", names) if feature_names is None else feature_names
        )
        if names is not None and len(names) != d:
            raise ValueError(f"feature_names must contain {d} elements, got {len(names)}")
        self.features = [
            one_line(name) for name in (map(unnamed.format, range(d)) if names is None else names)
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

    def levels(self, feature: int) -> list[str]:
        own = self.model.categories_[feature]
        if names := self.level_names.get(feature):
            own = [names[int(code)] for code in own]
        return [one_line(f"{level:.15g}" if isinstance(level, float) else level) for level in own]

    def branches(self, node: int) -> list[tuple[str, int]]:
        """Return a (condition, child) pair for each branch of the node."""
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
            levels = self.levels(int(tree.feature[node]))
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
        """Return the weight of each class, or the value of a regression tree."""
        if self.is_c45:
            return self.tree.value[node]
        scale = self.tree.weighted_n_node_samples[node] if hasattr(self.model, "classes_") else 1
        return self.tree.value[node].squeeze() * scale

    def winner(self, node: int, parent: int) -> int:
        return int(self.weights(node if self.weights(node).any() else parent).argmax())

    def height(self, node: int) -> int:
        """Return the number of levels from this node down, its own included."""
        level, count = [node], 0
        while level:
            level, count = (
                [child for above in level for _, child in self.branches(above)],
                count + 1,
            )
        return count

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int, str]]:
        """Yield each node, its parent, its depth and the condition that led there, in preorder."""
        waiting = [(0, 0, 0, "")]
        while waiting:
            node, _, depth, _ = step = waiting.pop()
            yield step
            if max_depth is None or depth <= max_depth:
                waiting += [
                    (child, node, depth + 1, condition)
                    for condition, child in reversed(self.branches(node))
                ]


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
        facts.append(("class", one_line(reading.classes[reading.winner(node, parent)])))
    return facts


def node_lines(
    reading: Reading,
    node: int,
    parent: int,
    label: str,
    impurity: bool,
    node_ids: bool,
    proportion: bool,
) -> list[str]:
    """Return a node's text under scikit-learn's options."""
    if label not in ("all", "root", "none"):
        raise ValueError(f"label is 'all', 'root' or 'none', not {label!r}")
    facts = node_facts(reading, node, parent, impurity and not reading.is_c45, proportion)
    titled = label == "all" or (label == "root" and node == 0)
    feature = [reading.features[reading.tree.feature[node]]] if reading.branches(node) else []
    return (
        [f"#{node}"] * node_ids
        + feature
        + [f"{title} = {value}" if titled else value for title, value in facts]
    )


def class_colors(reading: Reading, given: Sequence[Any] | None) -> list[Any] | None:
    """Convert Matplotlib's color specifications to red, green and blue."""
    if given is None:
        return None
    from matplotlib.colors import to_rgb

    if len(given) != (count := 1 if reading.classes is None else len(reading.classes)):
        raise ValueError(f"fill_colors has {len(given)} elements but tree has {count} classes")
    return [*map(to_rgb, given)]


def node_color(reading: Reading, node: int, parent: int, colors: list[Any] | None = None) -> str:
    """Return a node's color.

    The hue shows its class. The color is stronger the further that class leads the next one, or in
    a regression tree the higher the node's value is.
    """
    if reading.classes is None:
        first = reading.tree.value[:, 0, 0]
        winner, count, strength = 0, 1, (first[node] - first.min()) / (np.ptp(first) or 1)
    else:
        *_, second, top = np.sort(np.r_[0, np.ravel(reading.weights(node))])
        winner, count = reading.winner(node, parent), len(reading.classes)
        strength = (top - second) / (reading.weights(node).sum() or 1)
    full = colors[winner] if colors else colorsys.hsv_to_rgb((0.08 + winner / count) % 1, 0.6, 1)
    return "#" + "".join(f"{round(255 * (1 - strength * (1 - part))):02x}" for part in full)
