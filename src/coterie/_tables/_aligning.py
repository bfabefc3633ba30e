"""Renumbering a table's clusters to match those of a previous model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coterie._base import cluster_count, is_renumbered, renumbered, translated
from coterie._common import Indices, Labels
from coterie._tables._schema import parts_of
from coterie.cluster._align import matched_numbers


def numbers_taken(previous: Any, by: list[str], keys: list[tuple[str, ...]]) -> list[int]:
    """Return, for each group, how many cluster numbers the previous model has used."""
    if not hasattr(previous, "_schema"):
        return [cluster_count(previous)] * len(keys)
    counts = [*map(cluster_count, previous.estimators_)]
    if not by or previous._schema.by != by:
        return [max(counts)] * len(keys)
    return np.array([*counts, 0])[previous._schema.groups_of(keys)].tolist()


def align_groups(
    estimators: Mapping[int, Any],
    labels: Labels,
    groups: Indices | None,
    reference: Labels,
    taken: list[int],
) -> dict[int, Any]:
    """Renumber `labels` in place, and return the groups' estimators with the same numbers."""
    parts = parts_of(groups)
    aligned = {}
    for group, estimator in estimators.items():
        rows = parts[group] if group < len(parts) else slice(0)
        k = 0 if estimator is None else cluster_count(estimator)
        numbers = matched_numbers(labels[rows], reference[rows], k, taken[group])
        labels[rows] = translated(labels[rows], numbers)
        aligned[group] = None if estimator is None else renumbered(estimator, numbers)
    return aligned


def carried_over(labels: Labels, before: Any, after: Any) -> Labels:
    """Translate labels from one numbering of a fit to another."""
    if is_renumbered(before):
        own = np.zeros(before._numbering.numbers.max(initial=-1) + 1, np.int64)
        own[before._numbering.numbers] = np.arange(len(before._numbering.numbers))
        labels = translated(labels, own)
    return translated(labels, after._numbering.numbers)


def renumbered_names(levels: list[dict[int, str]], before: Any, after: Any) -> list[dict[int, str]]:
    """Translate the labels of named clusters likewise. Finer levels keep their numbers."""
    labels = carried_over(np.array([*levels[0]], np.int32), before, after).tolist()
    return [dict(sorted(zip(labels, levels[0].values(), strict=True))), *levels[1:]]
