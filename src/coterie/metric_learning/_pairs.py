"""Pairs of row numbers: drawn from classes, or given and checked."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Indices, Labels


def draw_pairs(labels: Labels, count: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Draw up to `count` distinct pairs within classes, and as many between them, uniformly."""
    order = np.argsort(labels, kind="stable")
    indices, class_ends = np.arange(len(order)), np.bincount(labels).cumsum()[labels[order]]
    # With rows sorted by class, the later rows of the same class form one range, and so do the
    # later rows of other classes.
    within = _draw_from_ranges(indices + 1, class_ends, count, rng)
    between = _draw_from_ranges(class_ends, np.full(len(order), len(order)), count, rng)
    return order[within], order[between]


def _draw_from_ranges(
    firsts: Indices, ends: Indices, count: int, rng: np.random.Generator
) -> Indices:
    totals = (ends - firsts).cumsum()
    drawn = rng.choice(totals[-1], min(count, totals[-1]), replace=False)
    rows = np.searchsorted(totals, drawn, "right")
    return np.column_stack([rows, ends[rows] - (totals[rows] - drawn)])


def check_pairs(similar: ArrayLike, dissimilar: ArrayLike, n_rows: int) -> tuple[Indices, Indices]:
    near, far = _as_pairs(similar, "similar", n_rows), _as_pairs(dissimilar, "dissimilar", n_rows)
    if (with_itself := far[:, 0] == far[:, 1]).any():
        raise ValueError(
            f"Row {far[with_itself.argmax(), 0]} is listed as dissimilar to itself; drop that pair"
        )
    near_keys, far_keys = (np.sort(pairs) @ [n_rows, 1] for pairs in (near, far))
    if (in_both := np.isin(far_keys, near_keys)).any():
        first, second = far[in_both.argmax()]
        raise ValueError(
            f"Rows {first} and {second} are listed as both similar and dissimilar; drop one of the "
            "two pairs"
        )
    return near, far


def _as_pairs(given: ArrayLike, name: str, n_rows: int) -> Indices:
    pairs = np.asarray(given)
    if pairs.shape[1:] != (2,) or not len(pairs) or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must list at least one pair of row numbers, such as [(0, 5), (2, 3)]; got "
            f"{pairs.dtype} of the shape {pairs.shape}"
        )
    if (outside := (pairs < 0) | (pairs >= n_rows)).any():
        raise ValueError(f"{name} names row {pairs[outside][0]}; those of X are 0 to {n_rows - 1}")
    return pairs.astype(np.int64)
