"""What the first filled cells of a text column look like: numbers, dates or words."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coterie._tables._model import ISO_DATE
from coterie._tables._spelling import as_strings, bare_numbers, is_missing_word, matches, trimmed

SAMPLED_ROWS = 100_000
# Digits as people dress them: grouped, signed, bracketed, with a currency or a percent sign.
_DRESSED_NUMBER = (
    r"[-+−(<>]?\p{Sc}?[\s\p{Zs}]?[-+−]?[\d.,'’\s\p{Zs}]*\d([eE][-+]?\d+)?[\s\p{Zs}]?[-%)\p{Sc}]?"  # noqa: RUF001
)
_WITH_UNIT = r"[-+]?[\d.,]*\d ?[\pL°][\pL²³/.]{0,7}"
_DOTTED_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?(?i:[ap]m))?( ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?))?"
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
        r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}",
        r"\d{1,2}/\d{1,2}/\d\d|\d\d[-.]\d\d[-.]\d\d",
        rf"\d{{1,2}}\.?[- ]?{_MONTH}[- ]?(\d\d){{1,2}}",
        rf"{_MONTH} \d{{1,2}},? \d{{4}}",
        r"(19|20)\d\d-(0[1-9]|1[0-2])",
    ]
)
_DATE = rf"({_DAY})(,?[T ]{_TIME})?"
# Marks that stand in for a number are no evidence that a column is text.
_PLACEHOLDER = r"[-–—?.*]+|#.*[!?]"  # noqa: RUF001
_COMMA_NUMBER = r"[-+−]?\d*,\d+([eE][-+]?\d+)?"  # noqa: RUF001
_GROUPED = r"[-+−]?[1-9]\d{0,2}(%s\d{3})+"  # noqa: RUF001


class Census(NamedTuple):
    n_filled: int
    n_numeric: int
    n_distinct: int = 0  # Not counted among bare numbers.
    word: str | None = None  # One that is no number.
    n_dates: int = 0
    n_iso_dates: int = 0
    has_decimal_comma: bool = False  # One that cannot be a thousands mark.
    has_point: bool = False
    n_with_units: int = 0

    @property
    def is_numeric(self) -> bool:
        return 2 * self.n_numeric >= self.n_filled > 0


def grouped_by(mark: str) -> str:
    """The pattern of a whole number in which `mark` may part the thousands."""
    return _GROUPED % f"[{mark}]"


def take_census(pieces: Iterable[Any], na: tuple[str, ...], *, marks_matter: bool) -> Census:
    """`marks_matter` asks for `has_point` among bare numbers too."""
    n_bare, has_point, others = 0, False, []
    n_wanted = SAMPLED_ROWS
    for piece in pieces:
        cells = as_strings(piece).drop_null()[:n_wanted]
        numbers = None if na else bare_numbers(cells)
        if numbers is not None and (numbers == numbers).all():
            n_bare += len(cells)
            has_point = has_point or (marks_matter and _any(pc.match_substring(cells, ".")))
        else:
            cells = trimmed(piece, na).drop_null()
            stands_in = pc.or_(is_missing_word(cells), matches(cells, _PLACEHOLDER))
            cells = cells.filter(pc.invert(stands_in))[:n_wanted]
            others.append(cells)
        n_wanted -= len(cells)
        if not n_wanted:
            break
    if not others:
        return Census(n_bare, n_bare, has_point=has_point)
    cells = pa.chunked_array(others).combine_chunks()
    is_date = matches(cells, _DATE)
    is_number = pc.and_not(matches(cells, _DRESSED_NUMBER), matches(cells, _DOTTED_DATE))
    is_number = pc.and_not(is_number, is_date)
    return Census(
        n_filled=n_bare + len(cells),
        n_numeric=n_bare + is_number.true_count,
        n_distinct=len(cells.unique()),
        word=pc.min(cells.filter(pc.invert(is_number))).as_py(),
        n_with_units=matches(cells, _WITH_UNIT).true_count,
        n_dates=is_date.true_count,
        n_iso_dates=matches(cells.filter(is_date), ISO_DATE).true_count,
        has_decimal_comma=marks_matter
        and _any(pc.and_not(matches(cells, _COMMA_NUMBER), matches(cells, grouped_by(",")))),
        has_point=has_point or _any(pc.match_substring(cells, ".")),
    )


def _any(flags: Any) -> bool:
    return bool(flags.true_count)
