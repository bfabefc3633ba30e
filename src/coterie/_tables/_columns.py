"""Which columns of a table are features, and why the others are not."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Floats
from coterie._tables._cells import Cells, sparse_column
from coterie._tables._census import SAMPLED_ROWS
from coterie._tables._model import Column, split_item
from coterie._tables._table import Table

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
_MOST_LISTED = 30
# An Arrow type's name, up to its size or unit, is a reason to leave a column out.
_TYPE_WORD = re.compile(r"(?:extension<\w+\.|large_|fixed_size_)?(?:fixed_shape_)?([a-z]+)")


class Selection(NamedTuple):
    columns: list[Column]
    left_out: list[tuple[str, str]]  # Each with the reason.


def named_places(table: Table, given: Sequence[str], flag: str) -> list[int]:
    """Each value of a flag is a column's name or, failing that, several with commas between."""
    names = [
        name
        for value in given
        for name in ([value] if value in table.places else map(str.strip, value.split(",")))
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
    if table.sparse is not None:
        return _choose_indices(table, wanted, exclude, roles)
    asked = named_places(table, wanted, "--columns")
    reasons = dict.fromkeys(range(len(table.names)) if asked else (), "not in --columns")
    for place in asked:
        del reasons[place]
    # A report names the items of a list, as in vector[3]. A list is used whole or not at all.
    exclude = [name if name in table.names else split_item(name)[0] for name in exclude]
    reasons |= dict.fromkeys(named_places(table, exclude, "--exclude"), "excluded") | dict(roles)
    candidates = [place for place in asked or range(len(table.names)) if place not in reasons]
    columns = []
    for place in candidates:
        found = _examine(cells, place, takes_text, bool(asked))
        if not isinstance(found, str):
            columns += found
        elif asked:
            raise ValueError(
                f"column {table.names[place]!r} cannot be used ({found}); take it out of --columns"
            )
        else:
            reasons[place] = found
    if not asked and table.array is None:
        reasons |= _identifiers(cells, [column for column in columns if column.levels is None])
    columns = [column for column in columns if column.place not in reasons]
    if not columns:  # A file of embeddings has them in lists.
        columns = [item for place in candidates for item in cells.list_items(place)]
        for column in columns:
            reasons.pop(column.place, None)
    left_out = [(table.names[place] or "unnamed", why) for place, why in sorted(reasons.items())]
    if not columns:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out[:_MOST_LISTED])
        raise ValueError(f"there is no numeric column to use: {listed}; name some with --columns")
    table.notices += [
        f"column {column.name!r} has leading zeros, as in {cell!r}, and is used as a number; if it "
        "is a code such as a postcode, --exclude it"
        for column in columns
        if (cell := cells.zero_padded(column))
    ]
    return Selection(columns, left_out)


def _choose_indices(
    table: Table, wanted: Sequence[str], exclude: Sequence[str], roles: Mapping[int, str]
) -> Selection:
    """The features of LIBSVM text that occur in some row. Its label is never one."""
    used = map(sparse_column, np.unique(table.sparse.indices).tolist())
    features = {column.name: column for column in used}

    def named(given: Sequence[str], flag: str, others: Sequence[str]) -> list[str]:
        names = [name.strip() for value in given for name in value.split(",")]
        if unknown := [name for name in names if name not in features and name not in others]:
            raise ValueError(
                f"there is no feature {unknown[0]!r}, which {flag} names; in LIBSVM text, x3 is "
                "the one with the index 3"
            )
        return names

    excluded = set(named(exclude, "--exclude", ["label"]))
    names = dict.fromkeys(named(wanted, "--columns", [])) or features
    if not (columns := [features[name] for name in names if name not in excluded]):
        raise ValueError("there is no feature to use; give the rows some, as in 1 3:0.5")
    left_out = [(name, "excluded") for name in sorted(excluded - {"label"})]
    return Selection(columns, [("label", roles.get(0, "the label of LIBSVM text")), *left_out])


def _examine(cells: Cells, place: int, takes_text: bool, is_asked: bool) -> list[Column] | str:
    """The column's features, or why it is left out."""
    table = cells.table
    name, kind, declared = table.names[place], cells.kinds[place], table.declared.get(place)
    if not is_asked and declared in ("index", "date"):
        return "the index of a data frame" if declared == "index" else "date"
    if not is_asked and _ID_NAME.search(name):
        return "identifier, by its name"
    if kind == "number" or (kind == "time" and is_asked):
        return "empty" if cells.is_empty(place) else [Column(name, place)]
    if kind == "list" and is_asked:
        return cells.list_items(place) or "its lists are empty, or not of numbers"
    if kind not in ("text", "boolean"):
        return _type_word(table.schema.field(place))
    census = cells.census(place)
    if not census.n_filled:
        return "empty"
    if 2 * census.n_dates > census.n_filled and not is_asked:
        return "date"
    if cells.holds_written_dates(place):
        return [Column(name, place)]
    if census.is_numeric and declared not in ("category", "text"):
        cells.refuse_ambiguous_points(Column(name, place))
        return [Column(name, place)]
    if not is_asked and 2 * census.n_with_units > census.n_filled:
        table.notices.append(
            f"column {name!r} holds cells such as {census.word!r}, so it is text; if those are "
            "numbers with a unit, take the unit off"
        )
    if not (takes_text or is_asked):
        return f"text, such as {census.word!r}" if census.n_numeric and census.word else "text"
    column = cells.as_text(name, place) if census.is_numeric else None
    n_distinct = census.n_distinct if column is None else len(np.asarray(column.levels))
    if not is_asked and n_distinct >= max(_FEWEST_TO_JUDGE, 0.9 * census.n_filled):
        return "identifier: text that hardly repeats"
    column = column or cells.as_text(name, place)
    assert column.levels is not None
    if not takes_text and len(column.levels) > _MOST_SPREAD_LEVELS:
        return f"it has over {_MOST_SPREAD_LEVELS} different texts"
    return [column]


def _type_word(field: Any) -> str:
    extension = (field.metadata or {}).get(b"ARROW:extension:name")
    found = _TYPE_WORD.match(f"extension<{extension.decode()}" if extension else str(field.type))
    return {"null": "empty"}.get(found[1], found[1]) if found else "unknown type"


def _first_rows(cells: Cells, columns: list[Column], n_rows: int) -> Floats:
    parts = []
    for block in cells.blocks(columns):
        parts.append(block.X[: n_rows - block.span.start])
        if block.span.stop >= n_rows:
            break
    return np.concatenate(parts)


def _identifiers(cells: Cells, columns: list[Column]) -> dict[int, str]:
    reasons: dict[int, str] = {}
    if not columns:
        return reasons
    n_rows = max(_FEWEST_TO_JUDGE, min(SAMPLED_ROWS, _MOST_SAMPLED_CELLS // len(columns)))
    for column, values in zip(columns, _first_rows(cells, columns, n_rows).T, strict=True):
        if values[0] % 1 > 0:
            continue
        values = values[~np.isnan(values)].astype(np.float64)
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
