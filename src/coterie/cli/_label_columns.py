"""The columns that `cluster` and `predict` add for clusters: labels, and the names of topics."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from coterie import _tables as tables
from coterie._common import Indices, Labels
from coterie._io import AddedColumn


def label_headers(name: str, n_levels: int, has_names: bool) -> list[str]:
    """Return the new columns' names, such as cluster, cluster_name, cluster_2, cluster_2_name."""
    levels = [name, *(f"{name}_{level}" for level in range(2, n_levels + 1))]
    return [own + suffix for own in levels for suffix in ("", "_name")[: 1 + has_names]]


def label_columns(
    name: str, model: Any, levels: Sequence[Labels], groups: Indices | None
) -> Iterator[AddedColumn]:
    """Yield the new columns.

    `levels` has each level's labels of all rows, and `groups` has each row's index in `groups_`.
    """
    has_names = model._names is not None
    headers = iter(label_headers(name, len(levels), has_names))
    for level, labels in enumerate(levels):
        yield AddedColumn(next(headers), labels, labels == tables.UNLABELED)
        if has_names:
            names = [own[level] for own in model._names]
            yield _name_column(next(headers), names, labels, groups)


def _name_column(
    header: str, names: list[dict[int, str]], labels: Labels, groups: Indices | None
) -> AddedColumn:
    """Return each row's name. Noise has none, nor has a cluster that was empty in training."""
    texts, indices = [""], np.zeros(len(labels), np.int32)
    for own, rows in zip(names, tables.parts_of(groups), strict=False):
        # The last entry serves the negative labels.
        table = np.zeros(max(labels[rows].max(initial=0), *own, 0) + 2, np.int32)
        table[[*own]] = len(texts) + np.arange(len(own))
        indices[rows] = table[np.maximum(labels[rows], -1)]
        texts += own.values()
    return AddedColumn(header, indices, indices == 0, np.array(texts, object))
