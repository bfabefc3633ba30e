"""The tree of topics, with their words and typical documents."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from coterie import _tables as tables
from coterie.metrics._sentences import shortened
from coterie.report._typical import quoted_rows

_LONGEST_DOCUMENT = 400
_MOST_SUBTOPICS, _MOST_TOPICS = 30, 2000
# Texts that were copied from web pages often keep their line breaks in this form.
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)


class Document(NamedTuple):
    row: int  # Counted from 1.
    text: str
    cells: dict[str, str]  # Those of the quoted columns.


class Topic(NamedTuple):
    label: int
    name: str
    size: int
    words: list[str]
    documents: list[Document]
    subtopics: list["Topic"]  # The largest come first.
    n_unlisted: int  # Smaller subtopics, for which there is no room.


def topic_tree(
    dataset: Any, levels: Sequence[Any], labels: Sequence[int], quoted: Sequence[int]
) -> dict[int, Topic]:
    """Return the topics of the first level that have these labels, with their subtopics.

    `levels` has the `Topics` of each level. Levels are left out once the page would grow too large.
    """
    n_levels = np.searchsorted(np.cumsum([len(own.labels) for own in levels]), _MOST_TOPICS)
    levels = levels[: max(1, int(n_levels))]
    documents = _documents(dataset, levels, quoted)

    def topic(depth: int, at: int) -> Topic:
        own, children = levels[depth], np.empty(0, np.intp)
        # A topic that was not split has one subtopic, which is the same as the topic itself.
        finer, parent = depth, at
        while len(children) < 2 and finer + 1 < len(levels):
            children = np.flatnonzero(levels[finer + 1].parents == levels[finer].labels[parent])
            finer, parent = finer + 1, children[0]
        ranked = children[np.argsort(-levels[finer].sizes[children], kind="stable")]
        listed = ranked[:_MOST_SUBTOPICS].tolist() if len(children) > 1 else []
        return Topic(
            own.labels.item(at),
            own.names[at],
            own.sizes.item(at),
            own.words[at],
            [documents[row] for row in own.typical_rows[at].tolist()],
            [topic(finer, child) for child in listed],
            max(0, len(children) - _MOST_SUBTOPICS),
        )

    return {label: topic(0, int(levels[0].labels.searchsorted(label))) for label in labels}


def _documents(dataset: Any, levels: Sequence[Any], quoted: Sequence[int]) -> dict[int, Document]:
    source, name = dataset.source, dataset.schema.text
    rows = np.unique([row for own in levels for rows in own.typical_rows for row in rows])
    rows, others = rows.astype(np.int64), [at for at in quoted if at != source.index_of(name)]
    names, cells = quoted_rows(dataset, rows, others)
    return {
        row: Document(
            row + 1,
            shortened(_LINE_BREAK.sub(" ", text), _LONGEST_DOCUMENT),
            dict(zip(names, cells[row], strict=True)),
        )
        for row, text in zip(rows.tolist(), tables.read_texts(source, name, rows), strict=True)
    }
