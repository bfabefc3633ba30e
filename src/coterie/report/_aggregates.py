"""The columns that were not clustered, as averages and shares that give away no row.

Identifiers, names, dates and free text are left out, by the rules that choose a model's columns and
by stricter ones here. A figure is withheld if it rests on few rows or mostly on one. The overall
figure leaves those rows out too, or they could be found by subtraction.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from coterie._common import Doubles, Indices, Labels
from coterie._tables._cells import Cells, Column
from coterie._tables._columns import ColumnOptions, choose_columns
from coterie._tables._identifiers import is_named_code
from coterie.metrics._features import Feature, with_twins_and_gaps
from coterie.metrics._sentences import YES, as_words
from coterie.report._profiles import Averages

FEWEST_ROWS = 10
_MOST_COLUMNS, _MOST_LEVELS, _MOST_COMPARED_ROWS = 100, 30, 5000
_LONGEST_LEVEL, _MOST_WORDS = 40, 4
# If all the rows of a cluster have one number, and it is larger than this, it may identify them.
_LARGEST_COMMON_NUMBER = 100
_ABOUT_PEOPLE = re.compile(
    r"name\b|\b(names|address|e-?mail|login|handle|contact|owner|manager|agent|rep|assignee|author|"
    r"doctor|physician|teacher|salesperson|seller|reviewer|driver|by|who|"
    r"user|customer|client|employee|patient|person|member|student|account|"
    r"comments?|notes?|remarks?|password|token|secret)$"
)
# In such a column, a value with capitals is a term such as "Fully Paid", and names nobody.
_ABOUT_KINDS = re.compile(
    r"\b(category|channel|churn|city|class|contract|country|department|flag|level|method|outcome|"
    r"plan|product|reason|region|result|role|segment|stage|state|status|tier|type)$"
)
# Such as "Ada Lovelace", "Lovelace, Ada" or "A. Lovelace".
_FULL_NAME = re.compile(r"[^\W\d_][\w.'\u2019-]*(,? [^\W\d_][\w.'\u2019-]*){1,2}")


class OtherColumns:
    """The numbers and categories that a dataset left out, and that a page may sum up."""

    def __init__(self, dataset: Any, quoted: Collection[int]) -> None:
        source = replace(dataset.source, notices=[])  # Nobody asked about these columns.
        self._cells, self._kept = Cells(source), dataset.kept
        taken = {own.position for own in dataset.columns}
        taken |= {source.index_of(name) for name in dataset.schema.by}
        candidates = [
            index
            for index, kind in enumerate(self._cells.kinds)
            if index not in taken and kind in ("number", "text", "boolean")
        ]
        self._columns = [
            column
            for index in (candidates[:_MOST_COLUMNS] if source.sparse is None else ())
            if (column := self._examined(index)) and (index in quoted or not _may_name(column))
        ]

    def _examined(self, index: int) -> Column | None:
        """Return the column as a classifier would read it, or None if that would not use it."""
        others = dict.fromkeys(set(range(len(self._cells.kinds))) - {index}, "")
        options = ColumnOptions(keep_totals=True, most_levels=_MOST_LEVELS, classifies=True)
        try:
            (column,) = choose_columns(self._cells, options, others).columns
        except ValueError:
            return None
        return None if index in self._cells.may_identify else column

    def averages(self, members: Any, labels: Labels, clusters: Indices) -> Averages:
        """Sum up the dataset's rows `members`, which have these labels. `clusters` is sorted."""
        # Noise and the rows with no label count in the overall figures, as one more group.
        codes = np.where(labels >= 0, clusters.searchsorted(labels), len(clusters))
        compared = np.random.default_rng(0).permutation(len(codes))[:_MOST_COMPARED_ROWS]
        features, means, samples = list[Feature](), [], []
        for column, level, values in self._features(members):
            if found := _summed_up(values, codes, len(clusters) + 1):
                is_share, own, overall, deviation = found
                kind: Any = "share" if is_share else "number"
                features.append(Feature(column, level, kind, overall, deviation, len(features)))
                means.append(own[:-1])
                samples.append(values[compared])
        if not features:
            return Averages([], np.empty((len(clusters), 0)))
        used = np.unique(codes[compared], return_inverse=True)[1]
        features = with_twins_and_gaps(
            features, np.arange(len(features)), np.transpose(samples), used
        )
        return Averages(features, np.transpose(means))

    def _features(self, members: Any) -> Iterator[tuple[str, str | None, Doubles]]:
        """Yield a column's name, a level or None, and the values, with NaN where one is missing."""
        for column in self._columns:
            try:
                parts = [block.X[:, 0] for block in self._cells.blocks([column])]
            except ValueError:  # An unreadable cell may be why the column was excluded.
                continue
            values = np.concatenate(parts, dtype=np.float64)[self._kept][members]
            if column.levels is None:
                yield column.name, None, values
                continue
            for code, level in enumerate(column.levels.tolist()):
                if np.count_nonzero(has_level := values == code) >= FEWEST_ROWS:
                    yield column.name, level, np.where(np.isnan(values), np.nan, has_level)


def _may_name(column: Column) -> bool:
    """Return whether a category's levels may be names, codes or sentences."""
    if column.levels is None:
        return False
    levels, words = column.levels.tolist(), as_words(column.name).lower()
    if all(len(own) == 1 or own.lower() in (*YES, "no", "false") for own in levels):
        return False
    if _ABOUT_PEOPLE.search(words) or is_named_code(column.name):
        return True
    is_odd = (
        len(own) > _LONGEST_LEVEL or len(own.split()) > _MOST_WORDS or re.search(r"@|\d{5}", own)
        for own in levels
    )
    n_names = sum(bool(_FULL_NAME.fullmatch(own)) and own.istitle() for own in levels)
    return any(is_odd) or (2 * n_names > len(levels) and not _ABOUT_KINDS.search(words))


def _summed_up(
    values: Doubles, codes: Indices, n_groups: int
) -> tuple[bool, Doubles, float, float] | None:
    """Return whether the values are 0 and 1, their means by group, and their mean and deviation.

    A mean that is withheld is NaN. Return None if the rest of the values say nothing.
    """
    present = ~np.isnan(values)
    values, codes = values[present], codes[present]
    counts = np.bincount(codes, minlength=n_groups)
    means = np.bincount(codes, values, n_groups) / np.maximum(counts, 1)
    is_shown, is_share = counts >= FEWEST_ROWS, bool(np.isin(values, (0, 1)).all())
    if not is_share:
        largest = np.zeros(n_groups)
        np.maximum.at(largest, codes, np.abs(values))
        totals = np.bincount(codes, np.abs(values), n_groups)
        is_uniform = np.isclose(largest * counts, totals, rtol=1e-12)
        is_shown &= (2 * largest <= totals) & ~(is_uniform & (largest > _LARGEST_COMMON_NUMBER))
    shown = values[is_shown[codes]]
    if not is_shown[:-1].any() or shown.min() == shown.max():
        return None
    return is_share, np.where(is_shown, means, np.nan), float(shown.mean()), float(shown.std())
