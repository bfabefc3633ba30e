"""Whether a row at the top of a text file holds names, units or data."""

import itertools
import re
from collections.abc import Collection, Iterable

from coterie._io._text import MISSING_WORDS

Row = list[str]

# Such as $1,200.50, EUR 4 or 58.1%. It need only tell numbers from names.
_FORMATTED_NUMBER = re.compile(
    r"[-+(]?([A-Z]{0,2}[$€£¥₹]|[A-Z]{3}\s)?\s?-?[\d.,']*\d(\s?[$€£¥₹%]|\s[A-Z]{3})?\)?"
)
# People write these where a number is unknown, so they are no unit.
_STAND_IN = re.compile(r"(?i)[-–—.*]+|#.*[!?]|unknown|absent|missing|refused|tbd|n\.?[ad]\.?|inf")  # noqa: RUF001
# Survey programs write up to two more rows, and loggers three.
_MOST_SUBHEADERS = 3
_FEWEST_ROWS_BELOW = 3
_MOST_JUDGED_COLUMNS = 200


def without_marks(row: Row, na: Collection[str]) -> Row:
    """Return the row with its marks for missing cells emptied."""
    cells = (cell.strip() for cell in row)
    return ["" if cell in na or cell.lower() in MISSING_WORDS else cell for cell in cells]


def count_values(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return bool(_FORMATTED_NUMBER.fullmatch(cell.strip()))
    return True


def _columns(row: Row, below: list[Row]) -> Iterable[tuple[str, list[str]]]:
    """Pair each of the row's cells with the non-empty cells below it."""
    columns = itertools.zip_longest(*below, fillvalue="")
    pairs = ((cell, [*filter(None, column)]) for cell, column in zip(row, columns, strict=False))
    return itertools.islice(pairs, _MOST_JUDGED_COLUMNS)


def _holds_numbers(column: list[str]) -> bool:
    return 2 * sum(map(is_number, column)) > len(column)


def may_be_data(row: Row, below: list[Row]) -> bool:
    """Return whether the row has numbers where the rows below do.

    An evenly spaced series, such as years, counts as a header.
    """
    cells = [cell for cell, column in _columns(row, below) if cell and _holds_numbers(column)]
    if not cells or not all(map(is_number, cells)):
        return False
    if not all(cell.isdecimal() for cell in cells):
        return True
    steps = [float(later) - float(cell) for cell, later in itertools.pairwise(cells)]
    return not (len(set(steps)) == 1 and steps[0] > 0 and (len(steps) > 1 or steps[0] == 1))


def is_data(written: Row, row: Row, below: list[Row]) -> bool:
    """Return whether the row is all numbers, or its text is repeated in the same column.

    `row` is the `written` row without its marks for missing cells.
    """
    filled = [cell for cell in row if cell]
    if all(map(is_number, filled)):
        if len(filled) < count_values(written):  # The mark may be a name: Na is sodium.
            return may_be_data(row, below) or "?" in map(str.strip, written)
        # pandas numbers the columns of a frame that has no names.
        return filled != list(map(str, range(len(filled))))
    texts = [
        (cell, column) for cell, column in _columns(row, below) if cell and not is_number(cell)
    ]
    if may_be_data(row, below):
        return any(cell in column or "@" in cell[1:] for cell, column in texts)
    # A header that is repeated further down, as in joined files, has different names.
    recurs = all(cell in column for cell, column in texts) and len(texts) == len(filled)
    return (
        recurs
        and not any(_holds_numbers(column) for _, column in texts)
        and len(filled) > 1
        and (len(set(filled)) < len(filled) or row not in below)
    )


def count_subheaders(rows: list[Row]) -> int:
    """Return how many of the rows below a header hold units or the texts of questions."""
    counts = range(min(_MOST_SUBHEADERS, len(rows) - _FEWEST_ROWS_BELOW), 0, -1)
    return next((n for n in counts if all(_is_subheader(row, rows[n:]) for row in rows[:n])), 0)


def _is_subheader(row: Row, below: list[Row]) -> bool:
    """Return whether no cell of the row resembles those below it, and enough clearly differ."""
    units, n_questions, n_gaps, has_own_name = [], 0, 0, False
    for cell, column in _columns(row, below):
        holds_numbers = _holds_numbers(column)
        if cell in column or (holds_numbers and is_number(cell) and cell.strip("()[]") == cell):
            return False
        if not cell or _STAND_IN.fullmatch(cell):
            n_gaps += holds_numbers and len(column) == len(below)
        elif holds_numbers:
            # A damaged number, such as 12,5x, is to be refused with the other damaged cells.
            if re.match(r"[-+<>~]?[\d.]+(?![\d.]*(/|[.)] \w+ ))", cell):
                return False
            units.append(cell)
        elif 3 * len(set(column)) <= len(column):
            n_questions += 1
        else:
            has_own_name = True
    if has_own_name and len(set(units)) == 1:  # Such as: Bob, declined, declined.
        return False
    is_only_cell = len(units) == count_values(row) == 1
    return is_only_cell or len(units) + n_questions >= (2 if units or n_gaps else 3)
