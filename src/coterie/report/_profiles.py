"""The table of clusters against columns, in which each fact appears once."""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Indices
from coterie.metrics._features import Feature, distinctive, effects_of
from coterie.metrics._sentences import YES, formatted, sentence

_MOST_LEVELS = 6
# The shading of a cell has a step at each of these numbers of standard deviations.
_SHADES = (0.1, 0.4, 0.9)
_FEW_COLUMNS, _NOTABLE_EFFECT = 2, 0.2


class Averages(NamedTuple):
    features: list[Feature]
    means: Doubles  # By cluster and feature. NaN if it is unknown or withheld.


class ProfileLine(NamedTuple):
    level: str | None
    twins: list[str]  # The other columns that would repeat this line.
    overall: str
    # For each cluster, its figure and its shade: from -3, far below the overall one, to 3.
    cells: list[tuple[str, int]]


class ProfileColumn(NamedTuple):
    name: str
    lines: list[ProfileLine]
    has_gaps: bool
    n_unlisted: int  # Levels that differ less between the clusters.


def _shown_features(features: list[Feature]) -> dict[str, list[int]]:
    """Return, by column, the features that vary and that repeat no other."""
    sets: dict[int, list[int]] = {}
    for index, feature in enumerate(features):
        if feature.kind != "coordinate" and feature.deviation > 1e-12 * abs(feature.overall):
            sets.setdefault(feature.twin, []).append(index)
    shown: dict[str, list[int]] = {}
    for twins in sets.values():
        column = features[twins[0]].column
        own = (index for index in twins if features[index].column == column)
        shown.setdefault(column, []).append(min(own, key=lambda at: _display_rank(features[at])))
    for column, indices in shown.items():
        # If a third level went to another column, "no" adds little to "yes".
        yes = [index for index in indices if str(features[index].level).lower() in YES]
        shown[column] = yes if yes and len(indices) == 2 else indices
    return shown


def _display_rank(feature: Feature) -> tuple[bool, bool, float]:
    """Return a key that is least for the level to show: "yes", or else the rarer, never "no"."""
    level = str(feature.level).lower()
    return level not in YES, level in ("no", "none", "other", "(other)"), feature.overall


def profile_table(
    averages: Averages, sizes: Indices, clusters: Indices, n_lines: int | None = None
) -> list[ProfileColumn]:
    """Return the figures of some `clusters`, first in the columns that differ most.

    If `n_lines` is given, the columns share that many lines, and each has at least one.
    """
    features, means = averages
    effects = np.nan_to_num(effects_of(means, features))
    # The square root lets a small cluster's columns rank high too.
    strengths = np.sqrt(sizes) @ np.minimum(np.abs(effects), 2 * _SHADES[-1]) ** 2
    shades = (np.sign(effects) * np.digitize(np.abs(effects), _SHADES)).astype(int)
    twin_columns: dict[int, list[str]] = {}
    for feature in features:
        twin_columns.setdefault(feature.twin, []).append(feature.column)

    def line(index: int) -> ProfileLine:
        feature = features[index]
        twins = [own for own in dict.fromkeys(twin_columns[feature.twin]) if own != feature.column]
        cells = [(_cell(feature, means.item(c, index)), shades.item(c, index)) for c in clusters]
        return ProfileLine(feature.level, twins, _cell(feature, feature.overall), cells)

    table, shown = [], _shown_features(features)
    most_levels = max(1, n_lines // len(shown)) if n_lines and shown else _MOST_LEVELS
    for name in sorted(shown, key=lambda name: -strengths[shown[name]].max()):
        indices = sorted(sorted(shown[name], key=lambda at: -strengths[at])[:most_levels])
        table.append(
            ProfileColumn(
                name,
                [*map(line, indices)],
                features[indices[0]].has_gaps,
                len(shown[name]) - len(indices),
            )
        )
    return table


def _cell(feature: Feature, mean: float) -> str:
    return formatted(feature, mean).replace("under ", "<").replace("over ", ">")


def outcome_sentences(averages: Averages) -> list[list[str]]:
    """Return, for each cluster, sentences on the columns that were not clustered.

    One or two such columns are probably outcomes, so every cluster gets them. Of more, a cluster
    gets those in which it stands out.
    """
    features, means = averages
    shown = _shown_features(features)
    indices = [index for own in shown.values() for index in own]
    effects = np.full(means.shape, np.nan)
    effects[:, indices] = effects_of(means, features)[:, indices]
    chosen = distinctive(
        features, effects, _FEW_COLUMNS, 0 if len(shown) <= _FEW_COLUMNS else _NOTABLE_EFFECT
    )
    return [
        [sentence(features[at], means.item(c, at)) for at in own] for c, own in enumerate(chosen)
    ]
