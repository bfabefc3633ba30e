"""Arrow cells as text, and plain text as numbers."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coterie._common import Doubles, Flags

# In a column of numbers these can mean nothing else. Among text, NA may be Namibia.
MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "#na", "nan", "null", "none", "<na>", "?"})
_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# A failed cast costs a message for every bad cell, so a few cells try it first.
_CELLS_TRIED_FIRST = 16


def matches(cells: Any, pattern: str) -> Any:
    """Return which cells the pattern matches in full."""
    return pc.match_substring_regex(cells, f"^({pattern})$")


def as_flags(flags: Any) -> Flags:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def stored_cells(cells: Any) -> Any:
    """Return the values behind a dictionary or an extension type."""
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def as_strings(cells: Any) -> Any:
    """Return a column of any type as it is written to a text file."""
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
    """Return a column as text without surrounding spaces, and null where a cell is missing."""
    text = pc.utf8_trim(as_strings(cells), " \t\u00a0\0")
    return pc.if_else(pc.is_in(text, pa.array([*na, ""])), None, text)


def is_missing_word(text: Any) -> Any:
    return pc.is_in(pc.ascii_lower(text), pa.array(sorted(MISSING_WORDS)))


def bare_numbers(cells: Any) -> Doubles | None:
    """Return the numbers if every cell is null or a plain number, and otherwise None."""
    try:
        cells[:_CELLS_TRIED_FIRST].cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def plain_numbers(cells: Any) -> Doubles:
    """Return the plain numbers, with NaN for any other cell."""
    if (values := bare_numbers(cells)) is None:
        readable = pc.if_else(matches(cells, _PLAIN_NUMBER), cells, None)
        values = readable.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values
