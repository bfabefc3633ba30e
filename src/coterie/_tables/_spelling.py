"""Cells as text, and text as numbers or days."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._common import Doubles, Flags
from coterie._tables._dates import as_iso
from coterie._tables._model import MISSING_WORDS, SECONDS_PER_DAY, days_of_text

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# A failed cast costs a message for every bad cell, so a few cells try it first.
_CELLS_TRIED_FIRST = 16


class Marks(NamedTuple):
    """How a column's numbers are written."""

    decimal: str = "."
    thousands: str = ""
    na: tuple[str, ...] = ()


def matches(cells: Any, pattern: str) -> Any:
    """Which cells the pattern matches in full."""
    return pc.match_substring_regex(cells, f"^({pattern})$")


def as_flags(flags: Any) -> Flags:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def stored_cells(cells: Any) -> Any:
    """The values behind a dictionary or an extension type."""
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def as_strings(cells: Any) -> Any:
    """Any column as it goes into a text file."""
    if cells.type == pa.uuid():
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    cells = stored_cells(cells)
    kind = cells.type
    if pa.types.is_floating(kind):
        text = (cells.cast(pa.float32()) if kind == pa.float16() else cells).cast(pa.string())
        # A point keeps the column one of floats for the next reader.
        return pc.if_else(
            matches(text, r"-?\d+"), pc.binary_join_element_wise(text, "0", "."), text
        )
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+($|[^\d])", r"\1")
    if pa.types.is_nested(kind):
        return _spelled_out(cells, lambda cell: json.dumps(cell, ensure_ascii=False, default=str))
    if "binary" in str(kind):
        return _spelled_out(cells, lambda cell: cell.decode("utf-8", "backslashreplace"))
    return cells.cast(pa.string())


def _spelled_out(cells: Any, spell: Any) -> Any:
    texts = [None if cell is None else spell(cell) for cell in cells.to_pylist()]
    return pa.array(texts, pa.string())


def trimmed(cells: Any, na: tuple[str, ...]) -> Any:
    """A column as text without spaces around it, and null where a cell is missing."""
    text = pc.utf8_trim(as_strings(cells), " \t\u00a0")
    return pc.if_else(pc.is_in(text, pa.array([*na, ""])), None, text)


def is_missing_word(text: Any) -> Any:
    return pc.is_in(pc.ascii_lower(text), pa.array(sorted(MISSING_WORDS)))


def bare_numbers(cells: Any) -> Doubles | None:
    """The numbers, if every cell is null or a number with nothing around it."""
    try:
        cells[:_CELLS_TRIED_FIRST].cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(cells: Any, marks: Marks) -> tuple[Doubles, Flags]:
    """NaN where a cell is missing or cannot be read, and which cells cannot."""
    text = trimmed(cells, marks.na)
    text = plain = pc.if_else(is_missing_word(text), None, text)
    if marks.thousands:
        # A separator that is not followed by three digits, or India's two, is no such thing.
        mark = "".join(rf"\x{{{ord(character):x}}}" for character in marks.thousands)
        grouped = matches(text, rf"\D?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}([.,]\d*)?")
        plain = pc.if_else(grouped, pc.replace_substring(text, marks.thousands, ""), text)
    if marks.decimal == ",":  # Under a decimal comma, a point is unreadable.
        plain = pc.replace_substring(pc.replace_substring(plain, ".", "?"), ",", ".")
    if (values := bare_numbers(plain)) is None:
        plain = pc.replace_substring(plain, "\u2212", "-")
        readable = pc.if_else(pc.match_substring_regex(plain, _PLAIN_NUMBER), plain, None)
        values = readable.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, np.isnan(values) & as_flags(text.is_valid())


def as_days(cells: Any) -> Doubles:
    """Dates and timestamps as days since the start of 1970."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return ticks / (SECONDS_PER_DAY * _TICKS_PER_SECOND[cells.type.unit])


def parse_days(cells: Any, marks: Marks, is_day_first: bool) -> tuple[Doubles, Flags]:
    """As `parse_numbers`, for dates. One with no time zone is in UTC."""
    text = trimmed(cells, marks.na)
    encoded = pc.if_else(is_missing_word(text), None, text).dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    days = np.array([*map(days_of_text, texts), np.nan])
    for at in np.flatnonzero(np.isnan(days[:-1])).tolist():
        days[at] = days_of_text(as_iso(texts[at], is_day_first))
    values = days[encoded.indices.fill_null(-1).to_numpy()]
    return values, np.isnan(values) & as_flags(encoded.is_valid())
