"""A text file's delimiter and header. DuckDB's own guess takes a padded title for the header."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

# DuckDB drops the cells beyond the columns that it is given; these show rows that are too long.
SPARE_COLUMNS = 8
_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_CHARACTERS_PER_READ = 1 << 20
# DuckDB's limit for a line.
_LONGEST_CELL = 2_000_000

Row = list[str]


class Layout(NamedTuple):
    delimiter: str
    n_above: int  # Rows above the data, not counting empty ones.
    names: list[str]
    notices: list[str]


def find_layout(sample: str, skip_rows: int | None, decimal: str | None, title: str) -> Layout:
    csv.field_size_limit(_LONGEST_CELL)
    lines = io.StringIO(sample, newline="").readlines()[: (skip_rows or 0) + _SAMPLE_ROWS]
    if not any(line.strip(_DELIMITERS + ' "\r\n') for line in lines[skip_rows:]):
        raise ValueError(f"{title} has no rows of data")
    delimiter = _find_delimiter(lines[skip_rows:], decimal)
    rows = list(_filled_rows(lines, delimiter))
    n_above = (
        _count_titles(rows, delimiter, title)
        if skip_rows is None
        else len(list(_filled_rows(lines[:skip_rows], delimiter)))
    )
    if n_above >= len(rows):
        raise ValueError(f"{title} has no rows of data")
    first, below = [cell.strip() for cell in rows[n_above]], rows[n_above + 1 :]
    shown = repr(delimiter.join(first)[:60])
    notices = [f"skipped {n_above} line(s) above {shown}"] if n_above else []
    if _is_data(first, below):
        notices.append(f"the first row, {shown}, is read as data, not as a header")
        return Layout(delimiter, n_above, [f"x{at}" for at in range(len(first))], notices)
    if _may_be_data(first, below):
        notices.append(f"{shown} is read as the header; if it is data, put names above it")
    return Layout(delimiter, n_above + 1, first, notices)


def check_rows(file: TextIO, layout: Layout, title: str) -> None:
    """Refuses what DuckDB would lose in silence.

    Only its lenient mode takes mixed line ends. In that mode a stray quote swallows text, and cells
    beyond the spare columns are dropped.
    """
    gap = layout.delimiter * (SPARE_COLUMNS + 1)
    pieces = iter(lambda: file.read(_CHARACTERS_PER_READ) + file.readline(), "")
    if not any('"' in text or gap in text.replace(" ", "") for text in pieces):
        return
    file.seek(0)
    lines = itertools.chain([file.readline().removeprefix("\ufeff")], file)
    for _ in itertools.islice(_filled_rows(lines, layout.delimiter), layout.n_above):
        pass
    n_rows, width = 0, len(layout.names)
    try:
        for n_rows, row in enumerate(_filled_rows(lines, layout.delimiter, strict=True), 1):
            if len(row) > width and (cell := next(filter(str.strip, row[width:]), None)):
                raise long_row_error(n_rows, cell.strip(), layout, title)
    except csv.Error:
        raise ValueError(
            f"row {n_rows + 1} of {title} has a cell that starts with a quote and does not end "
            'with it; write a cell such as "Big" Joe as """Big"" Joe"'
        ) from None


def long_row_error(row: int, cell: str, layout: Layout, title: str) -> ValueError:
    return ValueError(
        f"row {row} of {title} has the cell {cell!r} beyond the header's {len(layout.names)} "
        f"columns; put quotes around cells that hold {layout.delimiter!r}, or set --skip-rows"
    )


def _filled_rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Row]:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return (row for row in rows if any(map(str.strip, row)))


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """And the number of rows that have it."""
    return Counter(map(len, rows)).most_common(1)[0]


def _find_delimiter(lines: list[str], decimal: str | None) -> str:
    def merit(delimiter: str) -> tuple[bool, int, bool]:
        width, n_alike = _usual_width(_filled_rows(lines, delimiter))
        # Decimal commas split the rows too, but not the header, and seldom all rows alike.
        return width > 1, n_alike, delimiter != ","

    best = max(_DELIMITERS, key=merit)
    if merit(best)[0] and best != decimal:
        return best
    # One column of numbers with decimal commas has no comma in any other row.
    is_one_column = (
        decimal == ","
        and all("," not in line or _is_number(line) for line in lines)
        and "," not in lines[0]
    )
    return ";" if is_one_column else ","


def _count_titles(rows: list[Row], delimiter: str, title: str) -> int:
    width = _usual_width(rows)[0]
    fullest = min(width, max(map(_n_filled, rows)))
    # Rows may end in a delimiter that the header lacks.
    used = min(width, max(at + 1 for row in rows for at, cell in enumerate(row) if cell.strip()))

    def is_title(row: Row) -> bool:
        """A header may leave some columns unnamed, as pandas does the first, but not most."""
        alone = _n_filled(row) == 1 < fullest and bool(row[0].strip())
        return alone or len(row) < used or 2 * _n_filled(row) < fullest

    count = next((place for place, row in enumerate(rows) if not is_title(row)), 0)
    if count:
        above, first, below = rows[count - 1], rows[count], rows[count + 1 :]
        # R writes no name above its row names.
        lacks_one = _n_filled(above) == used - 1 > 1 and _may_be_data(first, below)
        if lacks_one or _is_data(first, below):
            raise ValueError(
                f"{title} has {_n_filled(above)} name(s) above rows of {width} cells; name every "
                f"column, quote cells that hold {delimiter!r}, set --decimal, or pass over a title "
                "with --skip-rows"
            )
    return count


def _may_be_data(row: Row, below: list[Row]) -> bool:
    """Whether it has numbers wherever the rows below do, and no even series, such as of years."""
    columns = itertools.zip_longest(*below, fillvalue="")
    cells = [
        cell
        for cell, column in zip(row, columns, strict=False)
        if cell.strip() and 2 * sum(map(_is_number, column)) > _n_filled(list(column))
    ]
    if not cells or not all(map(_is_number, cells)):
        return False
    if not all(cell.strip().isdecimal() for cell in cells):
        return True
    steps = [float(later) - float(cell) for cell, later in itertools.pairwise(cells)]
    return not (len(set(steps)) == 1 and steps[0] > 0 and (len(steps) > 1 or steps[0] == 1))


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether it is all numbers, or its text comes again in the same column."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if all(map(_is_number, filled)):
        # pandas numbers the columns of a frame that has no names.
        return filled != list(map(str, range(len(filled))))
    return _may_be_data(row, below) and any(
        cell.strip() == own.strip() != "" and not _is_number(cell)
        for other in below
        for cell, own in zip(row, other, strict=False)
    )
