"""Cutting space into boxes that hold about as many rows each."""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Flags, Floats, Indices


class Cut(NamedTuple):
    """Rows below the threshold go left. A side is another cut, or a box's number."""

    feature: int
    threshold: float
    left: "Cut | int"
    right: "Cut | int"


def cut_space(sample: Doubles, n_boxes: int, halo: float, first: int = 0) -> Cut | int:
    """Cut space into boxes numbered from `first`. A region no wider than its halo is not cut."""
    if n_boxes == 1 or len(sample) < 2:
        return first
    low, high = np.quantile(sample, [0.1, 0.9], axis=0)
    feature, n_left = int((high - low).argmax()), n_boxes // 2
    if high[feature] - low[feature] <= halo:
        return first
    threshold = float(np.quantile(sample[:, feature], n_left / n_boxes))
    below = sample[:, feature] < threshold
    left = cut_space(sample[below], n_left, halo, first)
    return Cut(
        feature, threshold, left, cut_space(sample[~below], n_boxes - n_left, halo, first + n_left)
    )


def rows_by_box(points: Floats, space: Cut | int, halo: float) -> dict[int, tuple[Indices, Flags]]:
    """Return, by box, the rows within `halo` of it in every coordinate and which lie inside."""
    found = {}
    waiting = [(space, np.arange(len(points)), np.ones(len(points), bool))]
    while waiting:
        node, rows, inside = waiting.pop()
        if not isinstance(node, Cut):
            found[node] = (rows, inside)
            continue
        gaps = points[rows, node.feature].astype(np.float64) - node.threshold
        for side, near, own in (
            (node.left, gaps <= halo, gaps < 0),
            (node.right, gaps >= -halo, gaps >= 0),
        ):
            if near.any():
                waiting.append((side, rows[near], (inside & own)[near]))
    return found
