"""The clusters of a table's documents as topics: their names, words and typical documents."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Indices, Labels, Table
from coterie._io import Source
from coterie._tables._documents import documents_of
from coterie._tables._needs import copy_with, is_default
from coterie._tables._schema import rows_by_group
from coterie.core._data import as_rows, distinct_rows
from coterie.metrics._topics import name_topics, sample_for_naming

_N_TYPICAL, _MOST_COMPARED = 3, 2000
_FEWEST_NEIGHBORS, _TEXTS_PER_NEIGHBOR = 4, 10
_SMALLEST_TOPIC, _TEXTS_PER_SMALLEST_TOPIC = 10, 40


class Topics(NamedTuple):
    """The topics of one level, in the order of their labels."""

    labels: Indices
    sizes: Indices
    names: list[str]
    words: list[list[str]]  # The most distinctive come first.
    parents: Indices  # The labels in the level before, or -1 in the first level.
    typical_rows: list[Indices]  # Rows of the source, with different texts.

    def names_by_label(self) -> dict[int, str]:
        return dict(zip(self.labels.tolist(), self.names, strict=True))


def suited_to_texts(
    estimator: Any, X: Table, groups: Indices | None, given: Collection[str]
) -> Any:
    """Return a method for topics, with its defaults adjusted to the number of distinct texts.

    A few texts get fewer neighbors, since each would otherwise be linked to most of the others.
    Tiny clusters are merged, since their names would only quote single texts. `given` are the
    parameters that the user is known to have set.
    """
    if not getattr(estimator, "_topic_defaults", None) or np.isnan(X.min()):
        return estimator
    n = len(distinct_rows(as_rows(X, "X", 1), 1).firsts)
    if groups is not None:
        n = min(n, int(np.median(np.bincount(groups))))
    least: int | None = min(_SMALLEST_TOPIC, n // _TEXTS_PER_SMALLEST_TOPIC)
    if k := estimator.n_clusters:  # The limit must not put that count out of reach.
        least = n // (10 * k) if groups is None else None
    suited = {
        "n_neighbors": min(max(_FEWEST_NEIGHBORS, n // _TEXTS_PER_NEIGHBOR), estimator.n_neighbors),
        "min_cluster_size": least if least and least > 1 else None,
    }
    is_open = (name for name in suited if name not in given and is_default(estimator, name))
    return copy_with(estimator, **{name: suited[name] for name in is_open})


def describe_topics(
    source: Source, name: str, rows: Indices, X: Table, levels: Indices | Labels
) -> list[Topics]:
    """Describe each level of the topics of the documents in the column `name`.

    `X` and `levels` have a row for each of the source's `rows`. A negative label is no topic.
    """
    documents = documents_of(source, source.index_of(name))
    levels = np.maximum(levels.reshape(len(rows), -1), -1)
    # Noise is named like a topic, so that its words count as the background of the others.
    distinct = [np.unique(own, return_index=True, return_inverse=True) for own in levels.T]
    codes = np.column_stack([inverse for _, _, inverse in distinct])
    sample = sample_for_naming(codes[:, -1])
    named, found = name_topics(documents.texts(rows[sample]), codes[sample]), []
    for level, ((labels, firsts, inverse), own) in enumerate(zip(distinct, named, strict=True)):
        kept = slice(int(labels[0] < 0), None)
        typical = [
            rows[_typical(X, members, documents.codes[rows[members]])]
            for members in rows_by_group(inverse)[kept]
        ]
        parents = levels[firsts, level - 1] if level else np.full(len(labels), -1)
        sizes = np.bincount(inverse)[kept]
        found.append(
            Topics(labels[kept], sizes, own.names[kept], own.words[kept], parents[kept], typical)
        )
    return found


def _typical(X: Table, members: Indices, texts: Indices) -> Indices:
    """Return the members nearest to their mean, one for each text. `texts` has -1 for none."""
    step = 1 + len(members) // _MOST_COMPARED
    members, texts = members[::step], texts[::step]
    rows = np.nan_to_num(X[members])
    order = np.argsort(np.square(rows - rows.mean(axis=0)).sum(axis=1), kind="stable")
    order = order[texts[order] >= 0]
    return members[order[np.sort(np.unique(texts[order], return_index=True)[1])[:_N_TYPICAL]]]
