"""Which columns of a table are features, and why the others are not."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coterie._types import Floats
from coterie.cli._cells import SAMPLED_ROWS, Cells, Column
from coterie.cli._reading import Table

# "id", "Customer ID", "customerId" and "id_shop", but not "acid" or "COVID".
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"(?i)^$|^unnamed|^#$|(^|[\W_])(index|key|row|rownames|no|nr|number|code)($|[\W_])"
)
# Were the values measured, this many pairs of rows would be expected to agree: none does by a
# chance of a thousandth.
_EXPECTED_REPEATS = 7
_FEWEST_TO_JUDGE = 10
_FEWEST_IN_A_COUNT = 5
_LONG_NUMBER = 10_000
_MOST_SAMPLED_CELLS = 1 << 22
_MOST_SPREAD_LEVELS = 100
_CATEGORY_TYPES = ("VARCHAR", "BOOLEAN", "ENUM")


class Selection(NamedTuple):
    columns: list[Column]
    left_out: list[tuple[str, str]]  # Each with the reason.


def named_places(table: Table, given: Sequence[str], flag: str) -> list[int]:
    """Each value of a flag is a column's name or, failing that, several with commas between."""
    names = [
        name
        for value in given
        for name in ([value] if value in table.names else map(str.strip, value.split(",")))
    ]
    return [*dict.fromkeys(table.place_of(name, flag) for name in names)]


def choose_columns(
    cells: Cells,
    wanted: Sequence[str],
    exclude: Sequence[str],
    roles: Mapping[int, str],
    takes_text: bool,
) -> Selection:
    """A column that is meant as numbers is never left out in silence: it is used or refused."""
    table = cells.table
    asked = named_places(table, wanted, "--columns")
    reasons = (
        dict.fromkeys(set(range(len(table.names))) - set(asked), "not in --columns")
        if asked
        else {}
    )
    reasons |= dict.fromkeys(named_places(table, exclude, "--exclude"), "excluded") | dict(roles)
    columns = []
    for place, name in enumerate(table.names):
        if place not in reasons:
            found = _examine(cells, name, place, takes_text, place in asked)
            if isinstance(found, Column):
                columns.append(found)
            elif place in asked:
                raise ValueError(
                    f"column {name!r} cannot be used ({found}); take it out of --columns"
                )
            else:
                reasons[place] = found
    if not asked and table.array is None:
        reasons |= _identifiers(cells, [column for column in columns if column.levels is None])
    columns = [column for column in columns if column.place not in reasons]
    if asked:
        columns.sort(key=lambda column: asked.index(column.place))
    left_out = [(table.names[place] or "unnamed", why) for place, why in sorted(reasons.items())]
    if not columns:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out)
        raise ValueError(f"there is no numeric column to use: {listed}; name some with --columns")
    table.notices += [
        f"column {name!r} has leading zeros, as in {cell!r}, and is used as a number; if it is a "
        "code such as a postcode, --exclude it"
        for name, cell in cells.zero_padded(columns)
    ]
    return Selection(columns, left_out)


def _examine(cells: Cells, name: str, place: int, takes_text: bool, is_asked: bool) -> Column | str:
    """The column, or why it is left out."""
    if not is_asked and _ID_NAME.search(name):
        return "identifier, by its name"
    if cells.holds_numbers(place):
        return "empty" if cells.is_empty(place) else Column(name, place)
    if not cells.types[place].startswith(_CATEGORY_TYPES) or "[" in cells.types[place]:
        return cells.types[place].lower()
    census = cells.census(place)
    if not census.n_filled:
        return "empty"
    if 2 * census.n_numeric >= census.n_filled:
        cells.refuse_ambiguous_points(Column(name, place))
        return Column(name, place)
    if not (takes_text or is_asked):
        return f"text, such as {census.word!r}" if census.n_numeric else "text"
    if not is_asked and census.n_distinct >= max(_FEWEST_TO_JUDGE, 0.9 * census.n_filled):
        return "identifier: text that hardly repeats"
    column = cells.as_text(name, place)
    assert column.levels is not None
    if not takes_text and len(column.levels) > _MOST_SPREAD_LEVELS:
        return f"it has over {_MOST_SPREAD_LEVELS} different texts"
    return column


def _identifiers(cells: Cells, columns: list[Column]) -> dict[int, str]:
    reasons = {}
    n_rows = max(_FEWEST_TO_JUDGE, min(SAMPLED_ROWS, _MOST_SAMPLED_CELLS // max(1, len(columns))))
    for column, values in zip(
        columns, next(cells.blocks(columns, n_rows))[1] if columns else (), strict=True
    ):
        values = values[~np.isnan(values)]
        if len(values) < 2 or (values % 1).any() or len(np.unique(values)) < len(values):
            continue
        if why := _why_identifier(column.name, values):
            reasons[column.place] = f"identifier: {why}"
        elif len(values) >= _FEWEST_TO_JUDGE and _resembles_identifier(values):
            cells.table.notices.append(
                f"column {column.name!r} has a different whole number in every row; if it is an "
                "identifier or a time, --exclude it"
            )
    return reasons


def _why_identifier(name: str, values: Floats) -> str | None:
    """For whole numbers that never repeat."""
    n = len(values)
    if _COUNTER_NAME.search(name):
        return "its name, and a different number in every row"
    if n >= _FEWEST_IN_A_COUNT and (np.diff(values) == 1).all():
        return "it counts the rows"
    low, high = np.quantile(values, [0.1, 0.9])
    if (0.8 * n) ** 2 / 2 / (high - low) >= _EXPECTED_REPEATS:
        return "close whole numbers that never repeat"
    return None


def _resembles_identifier(values: Floats) -> bool:
    steps, low = np.diff(values), values.min()
    equally_long = low >= _LONG_NUMBER and len(f"{low:.0f}") == len(f"{values.max():.0f}")
    return bool(equally_long or (steps > 0).all() or (steps < 0).all())
