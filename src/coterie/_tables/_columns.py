"""Which columns of a table are features, and why the others are not."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from coterie._common import Floats, Message, Option, Quote, TableError
from coterie._io import Source
from coterie._tables import _identifiers as identifiers
from coterie._tables._cells import Cells, Column
from coterie._tables._census import SAMPLED_ROWS, Census
from coterie._tables._schema import split_item
from coterie._tables._spelling import look_alikes
from coterie._tables._totals import find_totals

_MOST_SAMPLED_CELLS = 1 << 22
_MOST_LISTED = 30
# With a smaller share of its cells, a column would be nearly all filling.
_LEAST_SHARE_PRESENT = 0.1
# A level is common with this share of the rows, or with this many.
_COMMON_SHARE, _COMMON_COUNT = 0.01, 10
# A column whose common levels have a smaller share of its cells holds names, not categories.
_LEAST_COMMON_SHARE = 0.25
# Each level that is kept may become a feature, and takes the room of the longest.
MOST_LEVELS = 100
_LONGEST_LEVEL = 1000
# Spellings are compared in Python, so only among this many levels.
_MOST_COMPARED_LEVELS = 10_000
# A column of names or sentences with no more values than this is a category all the same.
_FEW_LEVELS = 30
_FREE_TEXT = "free text"
_FEW_COLUMNS = 5
# An Arrow type's name, up to its size or unit, is a reason to leave a column out.
_TYPE_WORD = re.compile(r"(?:extension<\w+\.|large_|fixed_size_)?(?:fixed_shape_)?([a-z]+)")


class NoFeaturesError(TableError):
    """Every column was left out."""


class ColumnOptions(NamedTuple):
    """What the user and the estimator ask of the columns."""

    columns: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    # If set, this is the reason why text stays out. Every column of numbers is then used as it is.
    numeric_only: str | None = None
    keep_totals: bool = False
    most_levels: int | None = MOST_LEVELS  # None if a level costs the estimator nothing.
    classifies: bool = False
    text: str | None = None
    embedder: Any = None


class Selection(NamedTuple):
    columns: list[Column]
    left_out: list[tuple[str, str]]  # Each with the reason.


def named_indices(source: Source, given: Sequence[str], option: str) -> list[int]:
    """Return the positions of named columns. A value is a name, or several joined by commas."""
    names = [
        name
        for value in given
        for name in ([value] if value in source.indices else map(str.strip, value.split(",")))
    ]
    return [*dict.fromkeys(source.index_of(name, Option(option)) for name in names)]


def sparse_column(index: int) -> Column:
    """Return the feature that has this index in LIBSVM text."""
    return Column(f"x{index}", 1, item=index)


def choose_columns(cells: Cells, options: ColumnOptions, roles: Mapping[int, str]) -> Selection:
    """Choose the features. A column that is meant as numbers is used or refused, never dropped.

    `roles` has the columns of groups, classes and weights. Any rows of totals become ignored.
    """
    source = cells.source
    if source.sparse is not None:
        return _choose_indices(source, options, roles)
    only = named_indices(source, options.columns, "columns")
    asked = dict.fromkeys(only, "columns")
    asked |= dict.fromkeys(named_indices(source, options.include, "include"), "include")
    everything = range(len(source.names))
    reasons = {index: "not named" for index in everything if only and index not in asked}
    # A report names the items of a list, as in vector[3]. A list is used whole or not at all.
    exclude = [name if name in source.indices else split_item(name)[0] for name in options.exclude]
    reasons |= dict.fromkeys(named_indices(source, exclude, "exclude"), "excluded") | dict(roles)
    candidates = [index for index in (asked if only else everything) if index not in reasons]
    if not options.keep_totals:
        ignore_totals(cells, candidates)
    found = {index: _examine(cells, index, options, index in asked) for index in candidates}
    numbers = [own[0] for own in found.values() if not isinstance(own, str) and _is_number(own[0])]
    if numbers and source.array is None:
        found |= _examine_numbers(cells, numbers, options, asked)
    if not only:
        found |= _embeddings(cells, found, options, asked)
    columns = []
    for index, own in found.items():
        if not isinstance(own, str):
            columns += own
        elif index in asked:
            cause = f"column {source.names[index]!r} cannot be used ({own}); take it out of "
            raise TableError(cause, Option(asked[index]))
        else:
            reasons[index] = own
    left_out = [(source.names[index] or "unnamed", why) for index, why in sorted(reasons.items())]
    documents = [name for name, why in left_out if why == _FREE_TEXT]
    if not columns and documents:
        raise NoFeaturesError(
            f"the only content is the free text in {documents[0]!r}; to use it, give ",
            Option("text", documents[0]),
        )
    if documents and not only and _say_little(cells, columns):
        source.notify(
            f"the main content seems to be the free text in {documents[0]!r}, which is left out; "
            f"to {'classify it' if options.classifies else 'find and name its topics'}, give ",
            Option("text", documents[0]),
        )
    if not columns:
        listed = ", ".join(f"{name} ({why})" for name, why in left_out[:_MOST_LISTED])
        kinds = "numeric column" if options.numeric_only else "numeric column or category"
        raise NoFeaturesError(
            f"there is no {kinds} to use: {listed}; name some with ",
            Option("include"),
            ", or a column of documents with ",
            Option("text"),
        )
    return Selection(columns, left_out)


def _say_little(cells: Cells, columns: list[Column]) -> bool:
    """Return whether these are an embedding, or a few ratings and categories and one measurement.

    Beside such columns, free text is probably what a table is about.
    """
    if all(column.item is not None for column in columns):
        return True
    if len(columns) > _FEW_COLUMNS:
        return False
    return sum(len(np.unique(own)) > _FEW_LEVELS for own in _first_rows(cells, columns).T) <= 1


def ignore_totals(cells: Cells, indices: Sequence[int]) -> None:
    """Have `cells` ignore the rows that are totals in these columns, with a notice."""
    is_judged = cells.source.array is None and cells.source.sparse is None
    cells.ignore(
        find_totals(cells, [at for at in indices if is_judged and cells.holds_numbers(at)])
    )
    if len(rows := cells.ignored + 1):
        listed = ", ".join(map(str, rows[:_MOST_LISTED])) + ", ..." * (len(rows) > _MOST_LISTED)
        cells.source.notify(
            f"row {listed} is the total of other rows, and is not used; if it is data, give "
            if len(rows) == 1
            else f"rows {listed} are totals of others, and are not used; if they are data, give ",
            Option("keep_totals", True),
        )


def _is_number(column: Column) -> bool:
    return column.levels is None and column.item is None


def _choose_indices(source: Source, options: ColumnOptions, roles: Mapping[int, str]) -> Selection:
    """Choose the features of LIBSVM text that occur in some row. Its label is never one."""
    used = map(sparse_column, np.unique(source.sparse.indices).tolist())
    features = {column.name: column for column in used}

    def named(option: str, others: Sequence[str] = ()) -> list[str]:
        names = [name.strip() for value in getattr(options, option) for name in value.split(",")]
        if unknown := [name for name in names if name not in features and name not in others]:
            raise TableError(
                f"there is no feature {unknown[0]!r}, which ",
                Option(option),
                " names; in LIBSVM text, x3 is the one with the index 3",
            )
        return names

    excluded = set(named("exclude", ["label"]))
    names = dict.fromkeys([*(named("columns") or features), *named("include")])
    if not (columns := [features[name] for name in names if name not in excluded]):
        raise ValueError("there is no feature to use; give the rows some, as in 1 3:0.5")
    left_out = [(name, "excluded") for name in sorted(excluded - {"label"})]
    return Selection(columns, [("label", roles.get(0, "the label of LIBSVM text")), *left_out])


def _examine(
    cells: Cells, index: int, options: ColumnOptions, is_asked: bool
) -> list[Column] | str:
    """Return the column's features, or why it is left out."""
    source = cells.source
    name, kind, declared = source.names[index], cells.kinds[index], source.declared.get(index)
    if not is_asked and declared in ("index", "date"):
        return "the index of a data frame" if declared == "index" else "date"
    if not is_asked and identifiers.is_named_identifier(name):
        return "identifier, by its name"
    if kind == "number" and declared == "category" and not options.numeric_only:
        return _as_category(cells, index, options, is_asked)
    if kind == "number" or (kind == "time" and is_asked):
        return "empty" if _is_empty(cells, index) else [Column(name, index)]
    if kind == "list" and is_asked:
        return cells.list_items(index) or "its lists are empty, or not of numbers"
    if kind not in ("text", "boolean"):
        return _type_word(source.schema.field(index))
    census = cells.census(index)
    if not census.n_values:
        return "empty"
    if census.is_mostly(census.n_sentences) and (items := cells.list_items(index)):
        return items if is_asked else "list"
    if cells.holds_written_dates(index):
        return [cells.as_numbers(name, index)] if is_asked else "date"
    if cells.holds_numbers(index) and (
        options.numeric_only or not _is_mixed_category(cells, index)
    ):
        return [Column(name, index)]
    if not is_asked and census.is_mostly(census.n_measures):
        remedy = ", so it is text; if those are numbers with a unit, take the unit off"
        source.notify(f"column {name!r} holds cells such as ", Quote(census.example), remedy)
    if is_asked:
        return _as_category(cells, index, options, is_asked)
    if options.numeric_only:
        return _FREE_TEXT if _is_free_text(census) else options.numeric_only
    if census.is_mostly(census.n_addresses):
        return "identifier: addresses"
    if not options.classifies and _holds_known_classes(cells, index):
        return "the classes, as the only text and last column of a file with no header"
    if _is_free_text(census):
        return _FREE_TEXT
    if census.n_distinct >= 0.9 * census.n_values > 1:
        return "identifier: text that hardly repeats"
    return _as_category(cells, index, options, is_asked)


def _is_free_text(census: Census) -> bool:
    is_varied = census.n_distinct > _FEW_LEVELS or census.is_mostly(census.n_distinct)
    return is_varied and census.is_mostly(census.n_sentences)


def _holds_known_classes(cells: Cells, index: int) -> bool:
    """Return whether it is the last column of a headerless file of numbers, and so the class."""
    if cells.source.has_header or not 0 < index == len(cells.source.names) - 1:
        return False
    return all(map(cells.holds_numbers, range(index)))


def _is_mixed_category(cells: Cells, index: int) -> bool:
    """Return whether it has a few values that repeat, and not all are numbers: 0, 1, 2 and 3+."""
    census = cells.census(index)
    if census.n_numbers == census.n_values:
        return False
    if identifiers.is_named_code(cells.source.names[index]):  # Such as 94110 and 94110-1234.
        return True
    if census.n_distinct > _FEW_LEVELS:
        return False
    return len(cells.value_counts(index)[1]) <= min(_FEW_LEVELS, census.n_values / 5)


def _is_empty(cells: Cells, index: int) -> bool:
    if (array := cells.source.array) is not None:
        return bool(np.isnan(array[0, index]) and np.isnan(array[:, index]).all())
    return all(piece.is_null(nan_is_null=True).false_count == 0 for piece in cells.pieces(index))


def _as_category(
    cells: Cells, index: int, options: ColumnOptions, is_asked: bool
) -> list[Column] | str:
    """Keep the common levels, and let the others share one. A named column keeps all it may."""
    name, (texts, counts) = cells.source.names[index], cells.value_counts(index)
    n_values, most = int(counts.sum()), options.most_levels or len(counts)
    is_short = pc.binary_length(texts).to_numpy() <= _LONGEST_LEVEL
    is_kept = is_short & (counts >= max(2, min(_COMMON_SHARE * n_values, _COMMON_COUNT)))
    if len(counts) - is_kept.sum() == 1 or (is_asked and len(counts) <= max(MOST_LEVELS, most)):
        is_kept = is_short
    if is_asked:
        most = max(MOST_LEVELS, most)
        if not is_kept.any():
            return f"it has over {MOST_LEVELS} different texts, and none is common"
    elif n_values < _LEAST_SHARE_PRESENT * cells.source.n_rows:
        return "nearly empty"
    elif len(counts) == 1:
        return "it has only one value"
    elif counts[is_kept].sum() < _LEAST_COMMON_SHARE * n_values:
        return "identifier: text that hardly repeats"
    elif identifiers.holds_personal_text(name, len(counts)):
        return "identifier, by its name"
    if alike := look_alikes(texts.filter(is_short)[:_MOST_COMPARED_LEVELS].to_pylist()):
        both = Message(Quote(alike[0]), " and ", Quote(alike[1]))
        remedy = ", which count as two values; if they are one, spell them alike"
        cells.source.notify(f"column {name!r} has both ", both, remedy)
    commonest = np.argsort(-counts * is_kept, kind="stable")[: min(most, is_kept.sum())]
    return [Column(name, index, np.array(texts.take(np.sort(commonest)).to_pylist(), str))]


def _type_word(field: Any) -> str:
    extension = (field.metadata or {}).get(b"ARROW:extension:name")
    found = _TYPE_WORD.match(f"extension<{extension.decode()}" if extension else str(field.type))
    return {"null": "empty"}.get(found[1], found[1]) if found else "unknown type"


def _first_rows(cells: Cells, columns: list[Column]) -> Floats:
    n_rows = max(
        identifiers.FEWEST_TO_JUDGE, min(SAMPLED_ROWS, _MOST_SAMPLED_CELLS // len(columns))
    )
    parts = []
    for block in cells.blocks(columns):
        parts.append(block.X[: n_rows - block.span.start])
        if block.span.stop >= n_rows:
            break
    return np.concatenate(parts)


def _examine_numbers(
    cells: Cells, columns: list[Column], options: ColumnOptions, asked: Mapping[int, str]
) -> dict[int, list[Column] | str]:
    """Find the columns of numbers that are identifiers, codes or nearly empty."""
    source, found = cells.source, dict[int, list[Column] | str]()
    unique: dict[int, Floats] = {}
    for column, values in zip(columns, _first_rows(cells, columns).T, strict=True):
        name, index, is_asked = column.name, column.position, column.position in asked
        if not is_asked and not options.numeric_only and _is_nearly_empty(cells, column, values):
            found[index] = "nearly empty"
            continue
        if (
            not is_asked
            and not options.numeric_only
            and identifiers.holds_serial_dates(name, values)
        ):
            found[index] = "date"
            continue
        if values[0] % 1 > 0 or not cells.holds_numbers(index):
            continue
        values = values[~np.isnan(values)].astype(np.float64)
        if len(values) < 2 or (values % 1).any():
            continue
        if not is_asked and identifiers.holds_personal_numbers(name, values):
            found[index] = "identifier, by its name"
            continue
        if not is_asked and identifiers.never_repeats(cells, index, values):
            unique[index] = values
        if not identifiers.is_code(cells, index, values):
            continue
        if options.numeric_only:
            remedy = Message("if it is a code such as a postcode, give ", Option("exclude", name))
            source.notify(f"column {name!r} is used as a number; ", remedy)
        else:
            found[index] = _as_category(cells, index, options, is_asked)
            unique.pop(index, None)
    # One column that numbers the rows in another order is an identifier, but several are ranks.
    ranks = [index for index, values in unique.items() if identifiers.is_permutation(values)]
    for index, values in unique.items():
        name = source.names[index]
        if len(ranks) > 1 and index in ranks:
            continue
        if why := identifiers.why_identifier(name, index == 0, values):
            found[index] = f"identifier: {why}"
        elif identifiers.resembles_identifier(name, values):
            cells.may_identify.add(index)
            source.notify(
                f"column {name!r} has a different whole number in every row; if it is an "
                "identifier or a time, give ",
                Option("exclude", name),
            )
    return found


def _is_nearly_empty(cells: Cells, column: Column, first_values: Floats) -> bool:
    """Return whether few cells have a value. A sorted file may have none in its first rows."""
    if np.count_nonzero(~np.isnan(first_values)) >= 0.5 * len(first_values):
        return False
    n_values = sum(np.count_nonzero(~np.isnan(block.X)) for block in cells.blocks([column]))
    return bool(n_values < _LEAST_SHARE_PRESENT * cells.source.n_rows)


def _embeddings(
    cells: Cells,
    found: Mapping[int, list[Column] | str],
    options: ColumnOptions,
    asked: Mapping[int, str],
) -> dict[int, list[Column] | str]:
    """Return the list columns, if the table has no other numbers. They are then used alone."""
    used = {index: own for index, own in found.items() if not isinstance(own, str)}
    if any(_is_number(own[0]) for index, own in used.items() if index not in asked):
        return {}
    lists: dict[int, list[Column] | str] = {
        index: items for index in found if (items := cells.list_items(index))
    }
    if lists and not options.classifies:
        lists |= dict.fromkeys(used.keys() - asked.keys(), "text, beside an embedding")
    return lists
