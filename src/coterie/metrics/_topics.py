"""Naming clusters of texts by their most distinctive words and phrases.

A term scores p log(p / q) in a topic, where p is the share of the topic's texts that have it and q
is the share of the other texts. Ties go to the term that was seen first.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coterie._common import Doubles, Indices
from coterie.metrics._words import count_terms, function_words_of, parts_of_term, terms_of

_TERMS_IN_A_NAME, _MOST_WORDS, _LONGEST_PHRASE = 3, 10, 3
_MOST_CANDIDATES = 200
# Each count is lowered by this, because a few texts may share a word by chance.
_DISCOUNT = 0.45
# A text that mentions a term only once is less likely to be about it.
_WEIGHT_OF_ONE_MENTION = 0.6
# A phrase stands in for a word if it is in this share of the topic's texts that have the word.
_LEAST_SHARE_OF_A_PHRASE = 0.5
# Larger samples and longer excerpts cost time, and hardly change a name.
_MOST_TEXTS, _LEAST_OF_A_TOPIC = 100_000, 100
_MOST_CHARACTERS, _SHORTEST_EXCERPT = 20_000_000, 500
_STEM_LENGTH = 5
_ENDING = re.compile("(?<=...)(ies?|e?s|ing|ed|[aeiouyаеиоуыья])$")  # noqa: RUF001
_IS_SHORT_ANSWER = re.compile(r"[^\d@\x00-\x1f]{1,16}|\d\d?").fullmatch
_NO_WORDS = "(miscellaneous)"
# A spreadsheet or a CSV reader would take such a name for a boolean, a missing value or a date.
_LOOKS_TYPED = re.compile(r"true|false|null|none|nan?|inf(inity)?|[a-z]{3,9}-?\d+").fullmatch


class TopicNames(NamedTuple):
    """The names of one level's topics, and their distinctive terms, with the best first."""

    names: list[str]
    words: list[list[str]]


def sample_for_naming(topics: Indices) -> Indices:
    """Return the rows to read, which include some of every topic, however small."""
    if len(topics) <= _MOST_TEXTS:
        return np.arange(len(topics))
    chances = np.maximum(_MOST_TEXTS / len(topics), _LEAST_OF_A_TOPIC / np.bincount(topics)[topics])
    return np.flatnonzero(np.random.default_rng(0).random(len(topics)) < chances)


def name_topics(texts: Sequence[str], levels: Indices) -> list[TopicNames]:
    """Name the topics of each level. `levels` has a row for each text, and a column for each level.

    The topics of a level are numbered from 0, and each lies within one topic of the level before.
    """
    most = max(_SHORTEST_EXCERPT, _MOST_CHARACTERS // len(texts))
    copies = Counter(zip((text[:most] for text in texts), map(tuple, levels.tolist()), strict=True))
    distinct, levels = [text for text, _ in copies], np.array([own for _, own in copies])
    # A text that is repeated counts for more, but does not drown out the rest of its topic.
    weights = np.sqrt(np.fromiter(copies.values(), np.float64))
    skipped = function_words_of(distinct)
    counts, terms = count_terms(_terms(text, skipped) for text in distinct)
    counts.data = np.where(counts.data > 1, 1, _WEIGHT_OF_ONE_MENTION)
    found, parents = [], np.zeros(len(distinct), np.int64)
    for topics in levels.T:
        words = _distinctive_terms(counts, terms, weights, topics, parents)
        found.append(TopicNames(_unique_names(words), words))
        parents = topics
    return found


def _terms(text: str, skipped: frozenset[str]) -> list[str]:
    """Return a text's terms. A short answer with none, such as "N/A" or "no", is quoted whole."""
    terms, whole = [*terms_of(text, skipped, _LONGEST_PHRASE)], " ".join(text.lower().split())
    return [f"\u201c{whole}\u201d"] if not terms and _IS_SHORT_ANSWER(whole) else terms


def _totals(has_term: Any, weights: Doubles, groups: Indices) -> tuple[Any, Doubles]:
    """Return the weight of each group's texts that have each term, and of all its texts."""
    members = scipy.sparse.csr_array((weights, (groups, np.arange(len(groups)))))
    totals = members @ has_term
    totals.sort_indices()
    return totals, members.sum(axis=1)


def _row(table: Any, row: int) -> tuple[Indices, Doubles]:
    span = slice(table.indptr[row], table.indptr[row + 1])
    return table.indices[span], table.data[span]


def _distinctive_terms(
    has_term: Any, terms: list[str], weights: Doubles, topics: Indices, parents: Indices
) -> list[list[str]]:
    """Return each topic's terms. A subtopic's siblings weigh as much as all other texts."""
    by_topic, sizes = _totals(has_term, weights, topics)
    by_parent, parent_sizes = _totals(has_term, weights, parents)
    overall, total, words = by_topic.sum(axis=0), weights.sum(), []
    for topic, parent in enumerate(parents[np.unique(topics, return_index=True)[1]]):
        (indices, counts), size = _row(by_topic, topic), sizes[topic]
        # A word of a single text does not describe a topic. It is a last resort at the first level.
        if (is_shared := counts > 1).any() or len(parent_sizes) > 1:
            indices, counts = indices[is_shared], counts[is_shared]
        parent_indices, parent_counts = _row(by_parent, parent)
        in_siblings = parent_counts[parent_indices.searchsorted(indices)] - counts
        elsewhere = (overall[indices] - counts) / max(total - size, 1)
        elsewhere += in_siblings / max(parent_sizes[parent] - size, 1)
        shares = (counts - _DISCOUNT) / size
        scores = shares * np.log(shares / (elsewhere / 2 + 0.5 / total))
        best = np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]
        best = best[: np.count_nonzero(scores > 0) or _TERMS_IN_A_NAME]
        words.append(_without_repeats({terms[indices[at]]: counts[at] for at in best}))
    return words


def _stems(term: str) -> set[str]:
    """Return rough stems, which are enough to keep "dog" and "dogs" out of one name."""
    words = (word for part in parts_of_term(term) for word in part.split("-"))
    return {_ENDING.sub("", word)[:_STEM_LENGTH] for word in words}


def _without_repeats(counts: dict[str, float]) -> list[str]:
    """Return the first terms that share no word. A term's usual phrase takes its place."""
    stems, chosen, shown = {term: _stems(term) for term in counts}, list[str](), set[str]()
    for term, count in counts.items():
        if stems[term] & shown:
            continue
        phrases = (
            other
            for other in counts
            if term in other
            and stems[term] <= stems[other]
            and counts[other] >= _LEAST_SHARE_OF_A_PHRASE * count
            and not stems[other] & shown
        )
        chosen.append(max(phrases, key=lambda phrase: len(parts_of_term(phrase))))
        shown |= stems[chosen[-1]]
        if len(chosen) == _MOST_WORDS:
            break
    return chosen


def _unique_names(words: list[list[str]]) -> list[str]:
    """Join each topic's first terms. A name that is taken gets more terms, or else a number."""
    names, n_uses = [], Counter[str]()
    for own in words:
        lengths = range(_TERMS_IN_A_NAME, _TERMS_IN_A_NAME + 3)
        options = [", ".join(own[:length]) or _NO_WORDS for length in lengths]
        name = next((option for option in options if option not in n_uses), options[0])
        n_uses[name] += 1
        if n_uses[name] > 1:
            name = f"{name} ({n_uses[name]})"
        names.append(f"({name})" if _LOOKS_TYPED(name) else name)
    return names
