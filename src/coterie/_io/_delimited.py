"""Delimited text as Arrow columns of strings.

PyArrow wants equally long rows, and lets an unclosed quote swallow the rest of a file. So the text
goes to it in blocks whose quotes are known to close, and rows of each length are parsed together.
"""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from coterie._common import Indices, Message, Option, Quote, TableError
from coterie._io._source import MAX_COLUMNS, is_blank, map_in_order, without_blank_rows

# The delimiter of columns that are separated by runs of spaces and tabs.
WHITESPACE = "whitespace"
# No line may be longer, and a quote that is still open after so many bytes is taken never to close.
MAX_LINE_LENGTH = 1 << 26
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*"'
_WORD_OR_LINE_END = re.compile(_QUOTED + rb"[^ \t\r\n]*|[^ \t\r\n]+|\r\n|[\r\n]")


class Layout(NamedTuple):
    delimiter: str
    n_lines_above: int  # The rows above the data, including the header.
    names: list[str]
    usual_width: int  # Rows may end in a delimiter that the header lacks.
    has_row_names: bool = False
    has_header: bool = True


class _Block(NamedTuple):
    """Parsed rows, or else the index of the first bad row and a phrase for its fault."""

    batch: Any = None
    bad_row: int = 0
    fault: Message | None = None


_STRAY_QUOTE = _Block(
    fault=Message(
        "has a cell that starts with a quote and does not end with it; write a cell such as "
        '"Big" Joe as """Big"" Joe"'
    )
)


def rows_of(text: str, delimiter: str) -> list[list[str]]:
    """Return the cells of each row of a short text. An empty line is a row of one empty cell."""
    if delimiter == WHITESPACE:
        text, delimiter = _with_single_tabs(text.encode()).decode(), "\t"
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = io.StringIO(text, newline="")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    return [row or [""] for row in rows]


def read_batches(pieces: Iterable[bytes], layout: Layout, title: str) -> Iterator[Any]:
    """Yield record batches without blank rows. Each piece of text must end with a whole line."""
    n_rows = 0
    parse = functools.partial(_parse_block, layout=layout)
    for block in map_in_order(parse, _whole_rows(pieces, layout.delimiter)):
        if block.fault:
            raise TableError(f"row {n_rows + block.bad_row + 1} of {title} ", block.fault)
        n_rows += block.batch.num_rows
        yield block.batch


def remedy_for_extra_cells(delimiter: str) -> Message:
    holding = "a space" if delimiter == WHITESPACE else repr(delimiter)
    for_tabs = Message(", give ", Option("delimiter", WHITESPACE), " if tabs are doubled")
    return Message(
        f"put quotes around cells that hold {holding}",
        for_tabs if delimiter == "\t" else "",
        ", or pass over a title with ",
        Option("skip_rows"),
    )


def _whole_rows(pieces: Iterable[bytes], delimiter: str) -> Iterator[bytes | None]:
    """Yield blocks of rows in which every quote closes, and then None if one does not."""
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
        if len(rest) > MAX_LINE_LENGTH:
            break
    if rest:
        yield None


def _with_single_tabs(block: bytes) -> bytes:
    """Replace each run of spaces and tabs by one tab, and remove those at the ends of a line."""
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
    """Remove spaces before an opening quote, which PyArrow would take for part of the cell."""
    if delimiter == " " or b'"' not in block or b' "' not in block:
        return block
    start_of_cell = rb"(?<![^%b\r\n])" % re.escape(delimiter.encode())
    return re.sub(rb"%b *(%b)" % (start_of_cell, _QUOTED), rb"\1", block)


def _parse(block: bytes, delimiter: str, width: int, other_rows: list[Any]) -> Any:
    """Return the rows that have `width` cells, and add the others to `other_rows`."""

    def set_aside(row: Any) -> str:
        other_rows.append(row)
        return "skip"

    names = [str(index) for index in range(width)]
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
            quoted_strings_can_be_null=width > 1,
        ),
    )
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


def _parse_by_width(block: bytes, layout: Layout) -> list[tuple[Indices, Any]]:
    """Return, for each number of cells that occurs, the indices of such rows and their batch."""
    delimiter, n_names = layout.delimiter, len(layout.names)
    if delimiter == WHITESPACE:
        block, delimiter = _with_single_tabs(block), "\t"
    else:
        block = _without_padded_quotes(block, delimiter)
    others: list[Any] = []
    usual = _parse(block, delimiter, layout.usual_width, others)
    is_usual = np.ones(usual.num_rows + len(others), bool)
    by_width: dict[int, dict[int, str]] = {}
    for row in others:
        # Empty cells beyond the header would each cost a column.
        n_dropped = min(
            len(row.text) - len(row.text.rstrip(delimiter)), row.actual_columns - n_names
        )
        text = row.text[: len(row.text) - max(n_dropped, 0)]
        by_width.setdefault(row.actual_columns - max(n_dropped, 0), {})[row.number - 1] = text
    if (widest := max(by_width, default=0)) > MAX_COLUMNS:
        raise TableError(
            f"a row has {widest:,} cells, where the header has {n_names:,} and the limit is "
            f"{MAX_COLUMNS:,}; check that the lines of the file are whole"
        )
    groups = []
    for width, rows in by_width.items():
        is_usual[indices := np.array([*rows])] = False
        text = "".join(row + "\n" for row in rows.values())
        groups.append((indices, _parse(text.encode(), delimiter, width, [])))
    return [(np.flatnonzero(is_usual), usual), *groups]


def _parse_block(block: bytes | None, layout: Layout) -> _Block:
    if block is None:
        return _STRAY_QUOTE
    groups = _parse_by_width(block, layout)
    parts = [_resized(batch, len(layout.names)) for _, batch in groups]
    batch = parts[0]
    if len(parts) > 1:
        order = np.concatenate([indices for indices, _ in groups]).argsort()
        (batch,) = pa.Table.from_batches(parts).take(order).combine_chunks().to_batches()
    if faults := [fault for group in groups for fault in _misfits(*group, layout)]:
        row, fault = min(faults, key=lambda each: each[0])
        return _Block(None, without_blank_rows(batch[:row]).num_rows, fault)
    if len(layout.names) == 1:  # A missing cell is written as "" there, and is not a blank line.
        cells = batch.column(0)
        return _Block(batch.filter(pc.or_kleene(pc.invert(is_blank(cells)), pc.equal(cells, ""))))
    return _Block(without_blank_rows(batch))


def _resized(batch: Any, width: int) -> Any:
    if batch.num_columns == width:
        return batch
    padding = [pa.nulls(batch.num_rows, pa.string())] * (width - batch.num_columns)
    names = [str(index) for index in range(width)]
    return pa.RecordBatch.from_arrays(batch.columns[:width] + padding, names)


def _misfits(indices: Indices, batch: Any, layout: Layout) -> Iterator[tuple[int, Message]]:
    """Yield the rows with too many cells, and the short rows whose missing cells are ambiguous."""
    width, delimiter = len(layout.names), layout.delimiter
    for cells in batch.columns[width:] if batch.num_columns > width else ():
        if (row := pc.index(is_blank(cells), False).as_py()) >= 0:
            cell, remedy = Quote(cells[row].as_py().strip()), remedy_for_extra_cells(delimiter)
            beyond = f" beyond the header's {width} columns; "
            if width == 1 and delimiter != "\t":
                remedy = Message(
                    remedy, "; if each line is a text, give ", Option("delimiter", "tab")
                )
            yield int(indices[row]), Message("has the cell ", cell, beyond, remedy)
    if delimiter == WHITESPACE and batch.num_columns < width:
        row = pc.index(is_blank(batch.column(0)), False).as_py()
        if row >= 0:
            fault = Message(
                f"has {batch.num_columns} of {width} cells, and spaces do not show which are "
                "missing; write NA for each"
            )
            yield int(indices[row]), fault
