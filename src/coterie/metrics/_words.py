"""The words and short phrases of texts, in any script."""

import functools
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from coterie.metrics._function_words import FUNCTION_CHARACTERS, FUNCTION_WORDS, NEGATIONS

# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words. Their terms are short
# runs of characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3400-\u9fff\uf900-\ufaff"
# Japanese writes its particles and endings in hiragana, and its loan words in katakana.
_HIRAGANA, _KATAKANA = "\u3040-\u309f", "\u30a1-\u30fa\u30fc"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_IS_LATIN = re.compile("[a-zA-Z\u00aa-\u024f\u1e00-\u1eff]").match
_MARKUP_OR_ADDRESS = re.compile(
    r"</?[a-z][^<>]{0,300}>|\x1b\[[\d;]*m|(?:https?://|www\.)\S+|[\w.+-]{0,64}@[\w.-]+"
)
# A longer token, or one with many digits, is a code or a number that may identify someone.
_LONGEST_WORD = 40
_HAS_MANY_DIGITS = re.compile(r"(\D*\d){5}").match
# The French "l'eau" and the English "dog's" count as "eau" and "dog".
_CLITIC = re.compile(r"^(?:[cdjlmnst]|qu|[a-z]{1,3}ll|un)'(?=\w{3})|'(?:s|m|d|ll|re|ve)$")
_MOST_JUDGED_TEXTS, _MOST_JUDGED_CHARACTERS = 2000, 500
# The function words of a language are removed if it has this share of the texts.
_LEAST_SHARE_OF_A_LANGUAGE = 0.01


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for a token, and for a character with its combining marks."""
    # Python's \w leaves out combining marks, which are the vowels of Hindi and Thai.
    marks = "".join(
        each for each in map(chr, range(0x3000)) if unicodedata.category(each)[0] == "M"
    )
    letter = rf"[^\W_{_UNSPACED}{_HIRAGANA}{_KATAKANA}]"
    word = rf"{letter}(?:{letter}|[{marks}]|['-](?={letter}))*"
    unspaced = rf"(?:(?![{FUNCTION_CHARACTERS}])[{_UNSPACED}])+"
    return re.compile(rf"({word}|[{_KATAKANA}]+|{unspaced})|\S"), re.compile(f".[{marks}]*")


def tokens_of(text: str) -> list[str]:
    """Return the words in lower case, with an empty string for each punctuation mark."""
    plain = unicodedata.normalize("NFKC", html.unescape(text)).lower().replace("\u2019", "'")
    tokens = _patterns()[0].findall(_MARKUP_OR_ADDRESS.sub(".", plain))
    return [_CLITIC.sub("", token) if "'" in token else token for token in tokens]


def _excerpts(texts: Sequence[str]) -> list[str]:
    step = 1 + len(texts) // _MOST_JUDGED_TEXTS
    return [text[:_MOST_JUDGED_CHARACTERS] for text in texts[::step]]


def share_in_other_scripts(texts: Sequence[str]) -> float:
    """Return the share of the texts in which most letters are not Latin."""
    letters = ([*filter(str.isalpha, text)] for text in _excerpts(texts))
    return float(np.mean([2 * sum(map(bool, map(_IS_LATIN, own))) < len(own) for own in letters]))


def language_shares(texts: Sequence[str]) -> dict[str, float]:
    """Return the share of the texts that function words show to be in each known language."""
    sample, votes = _excerpts(texts), Counter[str]()
    for text in sample:
        words = set(tokens_of(text))
        language = max(FUNCTION_WORDS, key=lambda name: len(words & FUNCTION_WORDS[name]))
        votes[language] += len(words & FUNCTION_WORDS[language]) >= 2
    return {language: count / len(sample) for language, count in votes.items()}


def function_words_of(texts: Sequence[str]) -> frozenset[str]:
    """Return the function words of English, and of the other languages that occur in the texts."""
    shares = language_shares(texts)
    others = (name for name, share in shares.items() if share >= _LEAST_SHARE_OF_A_LANGUAGE)
    return FUNCTION_WORDS["English"].union(*map(FUNCTION_WORDS.__getitem__, others))


def terms_of(text: str, skipped: Collection[str], longest: int) -> Iterator[str]:
    """Yield each word that is not skipped, and each phrase of up to `longest` adjacent ones.

    In a script without spaces, a term has from 2 to `longest` + 1 characters.
    """
    run: list[str] = []
    for token in tokens_of(text):
        if token in NEGATIONS:
            run = [token]
        elif _IS_UNSPACED(token):
            run, characters = [], parts_of_term(token)
            for length in range(2, longest + 2):
                for first in range(len(characters) - length + 1):
                    yield "".join(characters[first : first + length])
        elif token in skipped or not _is_word(token):
            run = []
        else:
            run.append(token)
            for length in range(1, min(longest, len(run)) + 1):
                yield " ".join(run[-length:])


def _is_word(token: str) -> bool:
    if not 1 < len(token) <= _LONGEST_WORD:
        return False
    return token.isalpha() or (token[0].isalpha() and not _HAS_MANY_DIGITS(token))


def parts_of_term(term: str) -> list[str]:
    """Return the words of a term or, in a script without spaces, its characters."""
    return _patterns()[1].findall(term) if _IS_UNSPACED(term) else term.split()


def count_terms(documents: Iterable[Iterable[str]]) -> tuple[Any, list[str]]:
    """Return a CSR array of how often each term occurs in each document, and the terms."""
    from scipy.sparse import csr_array

    numbers, indices, starts = dict[str, int](), list[int](), [0]
    for terms in documents:
        indices += [numbers.setdefault(term, len(numbers)) for term in terms]
        starts.append(len(indices))
    arrays = np.ones(len(indices), np.float32), np.array(indices, np.int64), np.array(starts)
    counts = csr_array(arrays, shape=(len(starts) - 1, len(numbers)))
    counts.sum_duplicates()
    return counts, list(numbers)
