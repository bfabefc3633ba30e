"""What the first non-empty cells of a text column look like: numbers, dates or words."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._io import as_strings, bare_numbers, is_missing_word, matches, trimmed
from coterie._tables._dates import DATE_PATTERN
from coterie._tables._numbers import FORMATTED_NUMBER, UNIT, grouped_by, shows_decimal

SAMPLED_ROWS = 100_000
_WITH_MEASURE = r"[-+]?[\d.,]*\d ?[\pL°][\pL²³/.]{0,7}"
# Such as a version or a network address. Groups of three digits are thousands.
_DOTTED = r"\d+(\.\d+){2,}"
# Marks that stand in for a number are no evidence that a column is text.
_PLACEHOLDER = r"[-–—?.*]+|#.*[!?]"  # noqa: RUF001
_ADDRESS = r"[^@\s]+@[^@\s]+\.\pL+|(?i:https?://|www\.)\S+|\d{1,3}(\.\d{1,3}){3}|[-+( \d)]{11,}"
_ACCOUNT = r"[A-Z]{2}\d\d[A-Z\d ]{11,}"
_SENTENCE = r"(?s)(\S+\s+){4,}\S+|.{60,}"


class Census(NamedTuple):
    """Counts of cells. Bare numbers count only in the first two."""

    n_values: int
    n_numbers: int
    n_distinct: int = 0
    n_dates: int = 0
    n_measures: int = 0  # Numbers with a unit that we do not read, such as 20 kg.
    n_addresses: int = 0  # Of e-mail, web pages, networks, telephones or bank accounts.
    n_sentences: int = 0
    example: str = ""  # A cell that is not a number.
    units: tuple[str, ...] = ()  # Currencies and percent signs, the commonest first.
    decimals: str = ""  # Those of "." and "," that some number shows to be its decimal mark.
    has_commas: bool = False
    mixes_shares: bool = False  # Whether fractions such as 0.58 stand beside percentages.

    @property
    def is_numeric(self) -> bool:
        return 2 * self.n_numbers >= self.n_values > 0

    def is_mostly(self, count: int) -> bool:
        return 2 * count > self.n_values


def take_census(pieces: Iterable[Any], na: tuple[str, ...], *, thorough: bool = False) -> Census:
    """Count the kinds of cells. Plain numbers are examined further only if it is `thorough`."""
    n_bare, others, n_wanted = 0, list[Any](), SAMPLED_ROWS
    for piece in pieces:
        cells = as_strings(piece).drop_null()[:n_wanted]
        numbers = None if na or thorough or others else bare_numbers(cells)
        if numbers is not None and not np.isnan(numbers).any():
            n_bare += len(cells)
        else:
            cells = trimmed(piece, na).drop_null()
            stands_in = pc.or_(is_missing_word(cells), matches(cells, _PLACEHOLDER))
            cells = cells.filter(pc.invert(stands_in))[:n_wanted]
            others.append(cells)
        n_wanted -= len(cells)
        if not n_wanted:
            break
    if not others:
        return Census(n_bare, n_bare)
    texts, counts = pa.chunked_array(others).value_counts().flatten()

    def count(flags: Any) -> int:
        return int(pc.sum(counts.filter(flags), min_count=0).as_py())

    is_date = matches(texts, DATE_PATTERN)
    is_dotted = pc.and_not(matches(texts, _DOTTED), matches(texts, grouped_by(".")))
    is_number = pc.and_not(matches(texts, FORMATTED_NUMBER), pc.or_(is_date, is_dotted))
    census = Census(
        n_bare + pc.sum(counts, min_count=0).as_py(), n_bare + count(is_number), len(texts)
    )
    if census.is_numeric:
        return _with_marks(census, texts.filter(is_number))
    return census._replace(
        n_dates=count(is_date),
        n_measures=count(matches(texts, _WITH_MEASURE)),
        n_addresses=count(matches(texts, f"{_ADDRESS}|{_ACCOUNT}")),
        n_sentences=count(matches(texts, _SENTENCE)),
        example=pc.min(texts.filter(pc.invert(is_number))).as_py() or "",
    )


def _with_marks(census: Census, numbers: Any) -> Census:
    found = pc.struct_field(pc.extract_regex(numbers, f"(?P<unit>{UNIT})"), 0)
    units, counts = found.drop_null().value_counts().flatten()
    digits = pc.replace_substring_regex(numbers, rf"({UNIT})|[eE].*|[^\d.,]", "")
    without_unit = digits.filter(found.is_null())
    n_fractions = matches(without_unit, r"0?[.,]\d+").true_count
    return census._replace(
        units=tuple(units.take(pc.array_sort_indices(counts, "descending")).to_pylist()),
        decimals="".join(mark for mark in ".," if shows_decimal(digits, mark)),
        has_commas=bool(pc.match_substring(digits, ",").true_count),
        mixes_shares="%" in units.to_pylist()
        and 0 < n_fractions == len(without_unit) - matches(without_unit, "[01]").true_count,
    )
