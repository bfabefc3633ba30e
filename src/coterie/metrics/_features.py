"""The features that describe clusters: what kind each is, and which of them say the same thing."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from coterie._common import Doubles, Flags, Indices, Labels

# A mean nearer than this many standard deviations to the overall one sets no cluster apart.
LEAST_EFFECT = 0.1
# A column in which more than this share of the cells is missing has gaps.
_MOST_UNMENTIONED_GAPS = 0.1
_CLEAR_EFFECT = 0.4
_LEAST_CORRELATION = 0.95
# A list of numbers that is longer than this is an embedding, whose items mean nothing alone.
_LONGEST_PLAIN_LIST = 32
_LEVEL = re.compile(r"(.*?[^<>!=])=(.+)", re.DOTALL)
_ITEM = re.compile(r"\[\d+\]$")


class Feature(NamedTuple):
    """A column of numbers, or one level of a categorical column.

    The mean of a "share" is the fraction of the rows that have the level, or that have a 1. A
    "date" counts days since 1970. A "coordinate" is an item of an embedding.
    """

    column: str
    level: str | None
    kind: Literal["number", "share", "date", "coordinate"]
    overall: float
    deviation: float
    # The index of the first feature that says the same thing, which is usually its own index.
    twin: int
    # Whether so many cells are missing that a reader must be told. Means leave those rows out.
    has_gaps: bool = False


def features_of(names: Sequence[str], overall: Doubles, variances: Doubles) -> list[Feature]:
    """Return the features with these names, means and variances. Each is its own twin."""
    # Among whole numbers, only 0 and 1 give the variance p (1 - p).
    with np.errstate(over="ignore"):
        are_shares = np.isclose(variances, overall * (1 - overall), rtol=1e-5, atol=0)
    are_items = [bool(_ITEM.search(name)) for name in names]
    has_embedding, features = sum(are_items) > _LONGEST_PLAIN_LIST, []
    for index, name in enumerate(names):
        feature = Feature(
            name, None, "number", float(overall[index]), float(variances[index]) ** 0.5, index
        )
        if has_embedding and are_items[index]:
            feature = feature._replace(kind="coordinate")
        elif are_shares[index]:
            column, level = found.groups() if (found := _LEVEL.fullmatch(name)) else (name, None)
            feature = feature._replace(column=column, level=level, kind="share")
        features.append(feature)
    return features


def with_twins_and_gaps(
    features: Sequence[Feature], compared: Indices, values: Doubles, codes: Labels | Indices
) -> list[Feature]:
    """Return the features with `twin` and `has_gaps` filled in.

    `values` has some rows of the `compared` features, and `codes` has the clusters of those rows.
    Twins are almost perfectly correlated. Numbers must be so within the clusters too, because any
    two numbers are correlated if two distant clusters differ in both.
    """
    are_shares = np.array([features[index].kind == "share" for index in compared], bool)
    overall = np.array([features[index].overall for index in compared])
    gaps = np.nan_to_num(values - overall)
    sums = np.zeros((codes.max() + 1, len(compared)))
    np.add.at(sums, codes, gaps)
    within = gaps - sums[codes] / np.bincount(codes)[codes, None]
    are_same = _correlated(gaps - gaps.mean(axis=0)) & (are_shares[:, None] == are_shares)
    are_same &= are_shares | _correlated(within)
    found, is_free = list(features), np.ones(len(compared), bool)
    for index in compared[np.isnan(values).mean(axis=0) > _MOST_UNMENTIONED_GAPS].tolist():
        found[index] = found[index]._replace(has_gaps=True)
    for at, first in enumerate(compared.tolist()):
        if is_free[at]:
            for index in compared[are_same[at] & is_free].tolist():
                found[index] = found[index]._replace(twin=first)
            is_free &= ~are_same[at]
            is_free[at] = False
    return found


def _correlated(gaps: Doubles) -> Flags:
    lengths = np.linalg.norm(gaps, axis=0)
    directions = gaps / np.where(lengths > 0, lengths, 1)
    return np.asarray(np.abs(directions.T @ directions) >= _LEAST_CORRELATION)


def effects_of(means: Doubles, features: Sequence[Feature]) -> Doubles:
    """Return how many standard deviations each cluster's means are from the overall ones."""
    overall = np.array([feature.overall for feature in features])
    deviations = np.array([feature.deviation for feature in features])
    varies = deviations > 4 * np.finfo(np.float64).eps * np.abs(overall)
    return np.divide(means - overall, deviations, np.zeros(means.shape), where=varies)


def distinctive(
    features: Sequence[Feature], effects: Doubles, count: int, least: float = LEAST_EFFECT
) -> list[list[int]]:
    """Return, for each cluster, up to `count` features that set it apart, the strongest first.

    A cluster gets one feature of a column, and none of the other columns that say the same thing.
    """
    covered: dict[int, set[str]] = {}
    for feature in features:
        covered.setdefault(feature.twin, set()).add(feature.column)
    can_describe = np.array([feature.kind != "coordinate" for feature in features], bool)

    def choose(own: Doubles) -> list[int]:
        # Of two levels that are each other's opposite, the one that the cluster has comes first.
        ranked = np.lexsort((own < 0, -np.abs(own).round(6)))
        chosen, said = list[int](), set[str]()
        for index in ranked[(can_describe & (np.abs(own) >= least))[ranked]].tolist():
            if len(chosen) == count:
                break
            if features[index].column not in said:
                chosen.append(index)
                said |= covered[features[index].twin]
        return chosen

    return [choose(own) for own in effects]


def widest_spread(features: Sequence[Feature], effects: Doubles) -> list[int]:
    """Return the number in which clusters lie farthest on both sides of the mean, if there is one.

    It describes a cluster that has no trait, because that cluster lies between the others.
    """
    known = np.nan_to_num(effects)
    spreads = np.minimum(known.max(axis=0, initial=0), -known.min(axis=0, initial=0))
    spreads *= [feature.kind in ("number", "date") for feature in features]
    return [int(spreads.argmax())] if (spreads >= _CLEAR_EFFECT).any() else []
