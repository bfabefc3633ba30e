"""Delimited text as Arrow columns of strings. PyArrow alone decides what a cell is.

PyArrow wants equally long rows, and lets an unclosed quote swallow the rest of a file. So the text
goes to it in blocks whose quotes are known to close, and rows of each length are parsed together.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from coterie._common import Indices
from coterie._tables._table import is_blank, map_in_order, without_blank_rows

# The delimiter of columns that are parted by runs of spaces and tabs.
WHITESPACE = "whitespace"
# A quote that is still open after this many bytes is taken never to close.
_LONGEST_ROW = 1 << 26
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*"'
_WORD_OR_LINE_END = re.compile(_QUOTED + rb"[^ \t\r\n]*|[^ \t\r\n]+|\r\n|[\r\n]")


class Layout(NamedTuple):
    delimiter: str
    n_lines_above: int  # Above the data, with the header.
    names: list[str]
    usual_width: int  # Rows may end in a delimiter that the header lacks.
    notices: list[str]


class _Block(NamedTuple):
    """Parsed rows, or else the place of the first bad one and a sentence's end that says why."""

    batch: Any = None
    bad_row: int = 0
    fault: str | None = None


_STRAY_QUOTE = _Block(
    fault="has a cell that starts with a quote and does not end with it; write a cell such as "
    '"Big" Joe as """Big"" Joe"'
)


def rows_of(text: str, delimiter: str) -> list[list[str]]:
    """The cells of each row of a short text. An empty line is a row of one empty cell."""
    rows: dict[int, list[str]] = {}
    for places, batch in _parse_by_width(text.encode(), delimiter, 1):
        columns = (column.to_pylist() for column in batch.columns)
        for place, cells in zip(places.tolist(), zip(*columns, strict=True), strict=True):
            rows[place] = [cell or "" for cell in cells]
    return [rows[place] for place in sorted(rows)]


def read_batches(pieces: Iterable[bytes], layout: Layout, title: str) -> Iterator[Any]:
    """Record batches without blank rows, from pieces of text that each end at a line's end."""
    n_rows = 0
    parse = functools.partial(_parse_block, layout=layout)
    for block in map_in_order(parse, _whole_rows(pieces, layout.delimiter)):
        if block.fault:
            raise ValueError(f"row {n_rows + block.bad_row + 1} of {title} {block.fault}")
        n_rows += block.batch.num_rows
        yield block.batch


def remedy_for_tabs(delimiter: str) -> str:
    return ", give --delimiter whitespace if tabs are doubled" if delimiter == "\t" else ""


def _whole_rows(pieces: Iterable[bytes], delimiter: str) -> Iterator[bytes | None]:
    """Blocks of rows in which every quote closes, and then None if one does not."""
    marks = rb" \t" if delimiter == WHITESPACE else re.escape(delimiter.encode())
    padding = b"" if delimiter in (WHITESPACE, " ") else b" *+"
    cell = rb'%b(?>%b%b|(?!")[^%b\r\n]*+)' % (padding, _QUOTED, padding, marks)
    rows = re.compile(rb"(?>%b(?:[%b]%b)*[\r\n])*" % (cell, marks, cell))
    rest = b""
    for piece in pieces:
        block = rest + piece
        closed = rows.match(block) if b'"' in block else None
        end = closed.end() if closed else len(block)
        if end:
            yield block[:end]
        rest = block[end:]
        if len(rest) > _LONGEST_ROW:
            break
    if rest:
        yield None


def _with_single_tabs(block: bytes) -> bytes:
    """Runs of spaces and tabs as one tab, and as nothing at the ends of a line."""
    if b'"' not in block:
        return b"".join(b"\t".join(line.split()) + b"\n" for line in block.splitlines())
    lines: list[list[bytes]] = [[]]
    for word in _WORD_OR_LINE_END.findall(block):
        if word.isspace():
            lines.append([])
        else:
            lines[-1].append(word)
    return b"\n".join(map(b"\t".join, lines))


def _without_padded_quotes(block: bytes, delimiter: str) -> bytes:
    """After a space, PyArrow would take an opening quote for part of the cell."""
    if delimiter == " " or b'"' not in block or b' "' not in block:
        return block
    start_of_cell = rb"(?<![^%b\r\n])" % re.escape(delimiter.encode())
    return re.sub(rb"%b *(%b)" % (start_of_cell, _QUOTED), rb"\1", block)


def _parse(block: bytes, delimiter: str, width: int, other_rows: list[Any]) -> Any:
    """The rows that have `width` cells. The others are added to `other_rows`."""

    def set_aside(row: Any) -> str:
        other_rows.append(row)
        return "skip"

    names = [str(place) for place in range(width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def _parse_by_width(block: bytes, delimiter: str, usual_width: int) -> list[tuple[Indices, Any]]:
    """For each number of cells that occurs, the places of such rows and their batch."""
    if delimiter == WHITESPACE:
        block, delimiter = _with_single_tabs(block), "\t"
    else:
        block = _without_padded_quotes(block, delimiter)
    others: list[Any] = []
    usual = _parse(block, delimiter, usual_width, others)
    is_usual = np.ones(usual.num_rows + len(others), bool)
    by_width: dict[int, list[Any]] = {}
    for row in others:
        by_width.setdefault(row.actual_columns, []).append(row)
    groups = []
    for width, rows in by_width.items():
        places = np.array([row.number - 1 for row in rows])
        is_usual[places] = False
        text = "".join(row.text + "\n" for row in rows)
        groups.append((places, _parse(text.encode(), delimiter, width, [])))
    return [(np.flatnonzero(is_usual), usual), *groups]


def _parse_block(block: bytes | None, layout: Layout) -> _Block:
    if block is None:
        return _STRAY_QUOTE
    width = len(layout.names)
    groups = _parse_by_width(block, layout.delimiter, layout.usual_width)
    parts = [_resized(batch, width) for _, batch in groups]
    batch = parts[0]
    if len(parts) > 1:
        order = np.concatenate([places for places, _ in groups]).argsort()
        batch = pa.concat_batches(parts).take(order)
    if faults := [fault for group in groups for fault in _misfits(*group, layout)]:
        place, fault = min(faults, key=lambda each: each[0])
        return _Block(None, without_blank_rows(batch[:place]).num_rows, fault)
    return _Block(without_blank_rows(batch))


def _resized(batch: Any, width: int) -> Any:
    if batch.num_columns == width:
        return batch
    padding = [pa.nulls(batch.num_rows, pa.string())] * (width - batch.num_columns)
    names = [str(place) for place in range(width)]
    return pa.RecordBatch.from_arrays(batch.columns[:width] + padding, names)


def _misfits(places: Indices, batch: Any, layout: Layout) -> Iterator[tuple[int, str]]:
    """Rows with a filled cell beyond the header, and rows that do not show which cell they lack."""
    width, delimiter = len(layout.names), layout.delimiter
    holding = "a space" if delimiter == WHITESPACE else repr(delimiter)
    for place in range(width, batch.num_columns):
        cells = batch.column(place)
        if (row := pc.index(is_blank(cells), False).as_py()) >= 0:
            yield (
                int(places[row]),
                f"has the cell {cells[row].as_py().strip()!r} beyond the header's {width} columns; "
                f"put quotes around cells that hold {holding}{remedy_for_tabs(delimiter)}, or set "
                "--skip-rows",
            )
    if delimiter == WHITESPACE and batch.num_columns < width:
        row = pc.index(is_blank(batch.column(0)), False).as_py()
        if row >= 0:
            yield (
                int(places[row]),
                f"has {batch.num_columns} of {width} cells, and spaces do not show which are "
                "missing; write NA for each",
            )
