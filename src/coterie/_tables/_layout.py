"""A text file's delimiter, its header, and any title above that."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable

from coterie._tables._delimited import WHITESPACE, Layout, remedy_for_tabs, rows_of
from coterie._tables._model import MISSING_WORDS
from coterie._tables._table import FileFormat

_DELIMITERS = ",;\t|"
_LINE_END = re.compile(r"\r\n?|\n")

Row = list[str]


def find_layout(lines: list[str], form: FileFormat, title: str) -> Layout:
    """`lines` are the first ones below any that --skip-rows has passed over."""
    if not any(line.strip(_DELIMITERS + ' "\r\n') for line in lines):
        raise ValueError(f"{title} has no rows of data")
    delimiter = form.delimiter or _find_delimiter(lines, form)
    all_rows = rows_of("".join(lines), delimiter)
    places = [place for place, row in enumerate(all_rows) if _n_filled(row)]
    if not places:
        raise ValueError(f"{title} has no rows of data")
    rows = [all_rows[place] for place in places]
    # A missing mark says nothing about whether its row holds names or data.
    known = [_without_marks(row, form.na) for row in rows]
    n_titles = _count_titles(rows, known, delimiter, title) if form.skip_rows is None else 0
    names = [cell.strip() for cell in rows[n_titles]]
    first, below = known[n_titles], known[n_titles + 1 :]
    shown = repr((" " if delimiter == WHITESPACE else delimiter).join(names)[:60])
    n_skipped = form.skip_rows or n_titles
    notices = [f"skipped {n_skipped} line(s) above {shown}"] if n_skipped else []
    above = all_rows[: places[n_titles] + 1]
    if _is_data(rows[n_titles], first, below):
        notices.append(f"the first row, {shown}, is read as data, not as a header")
        names, above = [f"x{at}" for at in range(len(names))], above[:-1]
    elif _may_be_data(first, below):
        notices.append(f"{shown} is read as the header; if it is data, put names above it")
    n_lines = sum(1 + len(_LINE_END.findall(" ".join(row))) for row in above)
    return Layout(delimiter, n_lines, names, _usual_width(rows)[0], notices)


def _without_marks(row: Row, na: Collection[str]) -> Row:
    cells = (cell.strip() for cell in row)
    return ["" if cell in na or cell.lower() in MISSING_WORDS else cell for cell in cells]


def _filled_rows(lines: Iterable[str], delimiter: str) -> list[Row]:
    return [row for row in rows_of("".join(lines), delimiter) if _n_filled(row)] or [[""]]


def _n_filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """Return the most common number of cells in a row, and how many rows have it."""
    return Counter(map(len, rows)).most_common(1)[0]


def _has_numbers(rows: list[Row]) -> bool:
    """Whether most rows hold a number."""
    return 2 * sum(any(map(_is_number, row)) for row in rows) >= len(rows)


def _find_delimiter(lines: list[str], form: FileFormat) -> str:
    rows = {delimiter: _filled_rows(lines, delimiter) for delimiter in _DELIMITERS}

    def merit(delimiter: str) -> tuple[bool, int, bool]:
        width, n_alike = _usual_width(rows[delimiter])
        # Decimal commas split the rows too, but not the header, and seldom all rows alike.
        return width > 1, n_alike, delimiter != ","

    best = max(_DELIMITERS, key=merit)
    splits = merit(best)[0] and best != form.decimal
    # Some files part their numbers by spaces, and have one tab before a name.
    may_be_spaced = not splits or (best == "\t" and not _has_numbers(rows[best]))
    if may_be_spaced and not form.thousands.isspace() and _is_spaced(lines, rows[best], splits):
        return WHITESPACE
    if splits:
        return best
    # One column of numbers with decimal commas has no comma in any other row.
    is_one_column = (
        form.decimal == ","
        and all("," not in line or _is_number(line) for line in lines)
        and "," not in lines[0]
    )
    return ";" if is_one_column else ","


def _is_spaced(lines: list[str], other_rows: list[Row], other_splits: bool) -> bool:
    """Whether runs of spaces part the rows alike, and set numbers free."""
    rows = _filled_rows(lines, WHITESPACE)
    width, n_alike = _usual_width(rows)
    n_to_beat = _usual_width(other_rows)[1] if other_splits else len(rows) / 2
    return width > 1 and n_alike >= n_to_beat and _has_numbers(rows)


def _count_titles(rows: list[Row], known: list[Row], delimiter: str, title: str) -> int:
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
        above, first, below = rows[count - 1], known[count], known[count + 1 :]
        holding = "a space" if delimiter == WHITESPACE else repr(delimiter)
        # R writes no name above its row names.
        lacks_one = _n_filled(above) == used - 1 > 1 and _may_be_data(first, below)
        if lacks_one or _is_data(rows[count], first, below):
            raise ValueError(
                f"{title} has {_n_filled(above)} name(s) above rows of {width} cells; name every "
                f"column, quote cells that hold {holding}{remedy_for_tabs(delimiter)}, set "
                "--decimal, or pass over a title with --skip-rows"
            )
    return count


def _may_be_data(row: Row, below: list[Row]) -> bool:
    """Whether it has numbers wherever the rows below do, and no even series, such as of years."""
    columns = itertools.zip_longest(*below, fillvalue="")
    cells = [
        cell
        for cell, column in zip(row, columns, strict=False)
        if cell.strip() and 2 * sum(map(_is_number, column)) > _n_filled(column)
    ]
    if not cells or not all(map(_is_number, cells)):
        return False
    if not all(cell.strip().isdecimal() for cell in cells):
        return True
    steps = [float(later) - float(cell) for cell, later in itertools.pairwise(cells)]
    return not (len(set(steps)) == 1 and steps[0] > 0 and (len(steps) > 1 or steps[0] == 1))


def _is_data(written: Row, row: Row, below: list[Row]) -> bool:
    """Whether it is all numbers, or its text comes again in the same column.

    `row` is the `written` one without its missing marks.
    """
    filled = [cell for cell in row if cell]
    if all(map(_is_number, filled)):
        if len(filled) < _n_filled(written):  # The mark may be a name: Na is sodium.
            return _may_be_data(row, below) or "?" in map(str.strip, written)
        # pandas numbers the columns of a frame that has no names.
        return filled != list(map(str, range(len(filled))))
    return _may_be_data(row, below) and any(
        cell == own != "" and not _is_number(cell)
        for other in below
        for cell, own in zip(row, other, strict=False)
    )
