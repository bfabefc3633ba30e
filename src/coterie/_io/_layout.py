"""A text file's delimiter, its header, and the lines around the header that hold no data."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable

from coterie._common import Message, Option, Quote, TableError
from coterie._io._delimited import WHITESPACE, Layout, remedy_for_extra_cells, rows_of
from coterie._io._header import (
    Row,
    count_subheaders,
    count_values,
    is_data,
    is_number,
    may_be_data,
    without_marks,
)
from coterie._io._source import FileFormat, check_width

_DELIMITERS = ",;\t|"
_LINE_END = re.compile(r"\r\n?|\n")
_MOST_SAMPLED_LINES = 400
_MOST_QUOTED = 60


def find_layout(lines: list[str], form: FileFormat, title: str) -> tuple[Layout, list[Message]]:
    """Return the layout and its notices. `lines` are the first lines that are not skipped."""
    n_comments = _count_comments(lines, form)
    lines = lines[n_comments:][:_MOST_SAMPLED_LINES]
    delimiter = form.delimiter or _find_delimiter(lines, form)
    all_rows = rows_of("".join(lines), delimiter)
    indices = [index for index, row in enumerate(all_rows) if count_values(row)]
    if not indices:
        raise ValueError(f"{title} has no rows of data")
    rows = [all_rows[index] for index in indices]
    used = _used_width(rows)
    check_width(used, title)
    # A missing mark says nothing about whether its row holds names or data.
    known = [without_marks(row, form.na) for row in rows]
    n_titles = _count_titles(rows, used) if form.skip_rows is None else 0
    has_row_names = False
    if form.skip_rows is not None:
        has_row_names = len(rows[0]) == used - 1 and _are_row_names(rows[1:], lines)
    elif n_titles and _lacks_names(rows, known, n_titles, used):
        n_titles -= 1
        has_row_names = len(rows[n_titles]) == used - 1 and _are_row_names(
            rows[n_titles + 1 :], lines
        )
        if not has_row_names and not _lacks_only_the_last_name(rows[n_titles], used):
            raise TableError(
                f"{title} has {count_values(rows[n_titles])} name(s) above rows of {used} cells; "
                "name every column, set ",
                Option("decimal"),
                ", ",
                remedy_for_extra_cells(delimiter),
            )
    header, first, below = rows[n_titles], known[n_titles], known[n_titles + 1 :]
    names = [""] * has_row_names + [cell.strip() for cell in header]
    check_width(len(names), title)

    def quoted(row: Row) -> Quote:
        return Quote((" " if delimiter == WHITESPACE else delimiter).join(row)[:_MOST_QUOTED])

    n_skipped, n_header_rows = (form.skip_rows or 0) + n_comments + n_titles, form.header_rows
    notices = [Message(f"skipped {n_skipped} line(s) above ", quoted(names))] if n_skipped else []
    if n_header_rows is None and not has_row_names and is_data(header, first, below):
        n_header_rows = 0
        notices.append(
            Message("the first row, ", quoted(names), ", is read as data, not as a header")
        )
    elif n_header_rows is None:
        n_header_rows = 1 + count_subheaders(below)
        if not has_row_names and may_be_data(first, below):
            remedy = " is read as the header; if it is data, give "
            notices.append(Message(quoted(names), remedy, Option("header_rows", 0)))
        notices += [
            Message(
                quoted(row),
                " is read as part of the header, such as units; if it is data, give ",
                Option("header_rows", 1),
            )
            for row in rows[n_titles + 1 : n_titles + n_header_rows]
        ]
    if not n_header_rows:
        names = [f"x{at}" for at in range(len(names))]
    above = all_rows[: [*indices, len(all_rows)][min(n_titles + n_header_rows, len(indices))]]
    n_lines = n_comments + sum(1 + len(_LINE_END.findall(" ".join(row))) for row in above)
    usual_width = min(_usual_width(rows)[0], 2 * len(names))
    return Layout(delimiter, n_lines, names, usual_width, has_row_names, n_header_rows > 0), notices


def _count_comments(lines: list[str], form: FileFormat) -> int:
    """Return the number of comment lines above the header, which may itself start with #."""
    is_other = (line.strip()[:1] not in ("", "#") for line in lines)
    count = next(itertools.compress(itertools.count(), is_other), 0)
    last = next((at for at in reversed(range(count)) if lines[at].strip()), None)
    if last is None or form.skip_rows is not None:
        return 0
    body = lines[count:][:_MOST_SAMPLED_LINES]
    delimiter = form.delimiter or _find_delimiter(body, form)
    (comment,), rows = _filled_rows([lines[last]], delimiter), _filled_rows(body, delimiter)
    first, *below = (without_marks(row, form.na) for row in rows)
    # "# x,y", as numpy.savetxt writes a header, or "#,name", where the first column counts rows.
    lacks_header = may_be_data(first, below)
    is_header = lacks_header or not (lines[last].lstrip().startswith("# ") or _has_numbers(rows))
    return last if is_header and len(comment) == _usual_width(rows)[0] else count


def _filled_rows(lines: Iterable[str], delimiter: str) -> list[Row]:
    return [row for row in rows_of("".join(lines), delimiter) if count_values(row)] or [[""]]


def _usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """Return the most common number of cells in a row, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda each: each[1])


def _used_width(rows: list[Row]) -> int:
    """Return the usual width, not counting the empty cells at the end of every row."""
    last = (next(at for at in reversed(range(len(row))) if row[at].strip()) for row in rows)
    return min(_usual_width(rows)[0], max(last) + 1)


def _has_numbers(rows: list[Row]) -> bool:
    """Return whether most rows hold a number."""
    return 2 * sum(any(map(is_number, row)) for row in rows) >= len(rows)


def _find_delimiter(lines: list[str], form: FileFormat) -> str:
    rows = {delimiter: _filled_rows(lines, delimiter) for delimiter in _DELIMITERS}

    def merit(delimiter: str) -> tuple[bool, int, bool]:
        width, n_alike = _usual_width(rows[delimiter])
        # Decimal commas split the rows too, but not the header, and seldom all rows alike.
        return width > 1, n_alike, delimiter != ","

    best = max(_DELIMITERS, key=merit)
    splits = merit(best)[0] and best != form.decimal
    # Some files separate their numbers by spaces, and have one tab before a name.
    may_be_spaced = not splits or (best == "\t" and not _has_numbers(rows[best]))
    if may_be_spaced and not form.thousands.isspace() and _is_spaced(lines, rows[best], splits):
        return WHITESPACE
    if splits:
        return best
    # One column of numbers with decimal commas has no comma in any other row.
    is_one_column = (
        form.decimal == ","
        and all("," not in line or is_number(line) for line in lines)
        and "," not in "".join(lines[:1])
    )
    return ";" if is_one_column else ","


def _is_spaced(lines: list[str], other_rows: list[Row], other_splits: bool) -> bool:
    """Return whether splitting on spaces gives equally long rows that hold numbers."""
    rows = _filled_rows(lines, WHITESPACE)
    width, n_alike = _usual_width(rows)
    n_to_beat = _usual_width(other_rows)[1] if other_splits else len(rows) / 2
    # One column of "EUR 4" or "4 %" is not two columns.
    is_one_number = 2 * sum(is_number(" ".join(row)) for row in rows) > len(rows)
    return width > 1 and n_alike >= n_to_beat and _has_numbers(rows) and not is_one_number


def _count_titles(rows: list[Row], used: int) -> int:
    fullest = min(used, max(map(count_values, rows)))

    def is_title(row: Row) -> bool:
        """Return whether a row is a title, and so leaves most columns unnamed.

        A header may leave a few unnamed, as pandas does the first.
        """
        alone = count_values(row) == 1 < fullest and bool(row[0].strip())
        return alone or len(row) < used or 2 * count_values(row) < fullest

    return next((index for index, row in enumerate(rows) if not is_title(row)), 0)


def _lacks_names(rows: list[Row], known: list[Row], n_titles: int, used: int) -> bool:
    """Return whether the last title is a header with too few names, since data follows it."""
    first, below = known[n_titles], known[n_titles + 1 :]
    lacks_one = count_values(rows[n_titles - 1]) == used - 1
    has_no_numbers = used > 2 and not _has_numbers(below or [first])
    return (lacks_one and (may_be_data(first, below) or has_no_numbers)) or is_data(
        rows[n_titles], first, below
    )


def _lacks_only_the_last_name(header: Row, used: int) -> bool:
    return len(header) >= used and count_values(header[: used - 1]) == used - 1


def _are_row_names(rows: list[Row], lines: list[str]) -> bool:
    """Return whether the first column has R's row names, above which R writes no name.

    They are all different. Numbers might instead be the halves of numbers with decimal commas, so
    they have to be quoted or to count the rows.
    """
    cells = [row[0].strip() for row in rows]
    counts_rows = cells == [*map(str, range(1, len(cells) + 1))]
    are_text = lines[-1].lstrip().startswith('"') or not any(map(is_number, cells))
    return len(set(cells)) == len(cells) and (counts_rows or are_text)
