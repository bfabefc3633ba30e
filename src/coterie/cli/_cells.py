"""A table's cells as numbers: NaN where one is missing, and for text its place among the levels."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from coterie._table_model import Levels, places_among
from coterie._types import Floats
from coterie.cli._reading import FileFormat, Table
from coterie.core._resources import available_memory

_NUMERIC_TYPES = ("INT", "FLOAT", "DOUBLE", "DECIMAL")
# In a column of numbers these can mean nothing else. Among text, NA may be Namibia.
_MISSING_WORDS = "('na', 'n/a', '#n/a', '#na', 'nan', 'null', 'none', '<na>')"
# Digits as people dress them: grouped, signed, bracketed, with a currency or a percent sign.
_DRESSED_NUMBER = (
    r"[-+−(<>]?\p{Sc}?[\s\p{Zs}]?[-+−]?[\d.,'’\s\p{Zs}]*\d([eE][-+]?\d+)?[\s\p{Zs}]?[-%)\p{Sc}]?"  # noqa: RUF001
)
_DOTTED_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"
# Marks that stand in for a number are no evidence that a column is text.
_PLACEHOLDER = r"[-–—?.*]+|#.*[!?]"  # noqa: RUF001
_MOST_TITLE_ROWS = 10
SAMPLED_ROWS = 100_000
_ROWS_CHECKED_FOR_ZEROS = 10_000
# A query decodes whole row groups, each on one thread, so large blocks are read faster.
_MOST_CELLS_PER_BLOCK = 1 << 25
_BYTES_PER_CELL = 200


class Column(NamedTuple):
    """`levels` is None for a column of numbers."""

    name: str
    place: int
    levels: Levels | None = None


class Census(NamedTuple):
    """Of a text column's first filled cells."""

    n_filled: int
    n_numeric: int
    n_distinct: int
    word: str | None  # One that is no number.


class Cells:
    def __init__(self, table: Table, form: FileFormat) -> None:
        self.table, self.form, self.n_enums = table, form, 0
        self.decimal = form.decimal or ("," if form.thousands == "." else ".")
        if self.decimal == form.thousands:
            raise ValueError(
                f"--thousands {form.thousands!r} is the decimal mark too; set --decimal"
            )
        self.missing_numbers = []
        for mark in form.na:
            with contextlib.suppress(ValueError):
                self.missing_numbers.append(float(mark.replace(self.decimal, ".")))
        if table.array is not None:
            self.types = ["FLOAT" if table.array.dtype.str[1:] == "f4" else "DOUBLE"] * len(
                table.names
            )
            return
        self.types = [str(kind) for kind in table.database.sql("FROM cells").types]
        marks = {"decimal": self.decimal, "thousands": form.thousands, "na": [*form.na, ""]}
        for name, value in marks.items():
            table.database.execute(f"SET VARIABLE {name} = ?", [value])

    def holds_numbers(self, place: int) -> bool:
        kind = self.types[place]
        return kind.replace("EGER", "").split("(")[0].endswith(_NUMERIC_TYPES) and "[" not in kind

    def census(self, place: int) -> Census:
        looks_numeric = "regexp_full_match(cell, $1) AND NOT regexp_full_match(cell, $2)"
        query = f"""
            SELECT count(*), coalesce(count_if({looks_numeric}), 0), count(DISTINCT cell),
                min(cell) FILTER (NOT ({looks_numeric}))
            FROM (
                FROM (SELECT {self._text(place)} AS cell FROM cells)
                WHERE lower(cell) NOT IN {_MISSING_WORDS} AND NOT regexp_full_match(cell, $3)
                LIMIT {SAMPLED_ROWS})
        """
        return Census(*self._rows(query, [_DRESSED_NUMBER, _DOTTED_DATE, _PLACEHOLDER])[0])

    def is_empty(self, place: int) -> bool:
        if self.table.array is not None:
            return bool(
                np.isnan(self.table.array[0, place]) and np.isnan(self.table.array[:, place]).all()
            )
        return not self._rows(f"SELECT 1 FROM cells WHERE NOT isnan({self._number(place)}) LIMIT 1")

    def as_text(self, name: str, place: int) -> Column:
        """A column with the levels that it has in this table."""
        if self.table.array is not None:
            levels = np.unique(self._array_text(place, slice(None)))
            return Column(name, place, levels[levels != "nan"])
        found = self._rows(
            f"SELECT DISTINCT {self._text(place)} AS cell FROM cells WHERE cell IS NOT NULL"
        )
        return Column(name, place, np.sort(np.array([cell for (cell,) in found], str)))

    def refuse_ambiguous_points(self, column: Column) -> None:
        """Where semicolons part the cells, 1.200 beside 950 is probably more than a thousand."""
        if self.table.delimiter != ";" or self.form.decimal or self.form.thousands:
            return
        cell, grouped = self._text(column.place), r"[-+]?[1-9]\d{0,2}(\.\d{3})+"
        ((n_pointed, n_grouped, n_whole, row, text),) = self._rows(
            f"""SELECT count_if('.' IN cell), count_if(regexp_full_match(cell, $1)),
                count_if(regexp_full_match(cell, '-?\\d+')), min(place) FILTER ('.' IN cell),
                arg_min(cell, place) FILTER ('.' IN cell)
            FROM (SELECT {cell} AS cell, place FROM numbered)""",
            [grouped],
        )
        if n_whole and n_pointed and n_pointed == n_grouped:
            raise ValueError(
                f"column {column.name!r} holds {text!r} in row {row + 1}, which can be read in two "
                "ways; set --thousands . or --decimal ."
            )

    def zero_padded(self, columns: Sequence[Column]) -> list[tuple[str, str]]:
        """The name and a cell of each column of numbers that has codes such as 02134.

        Shorter ones are usually months, hours or days of the year.
        """
        written = [
            column
            for column in columns
            if column.levels is None and not self.holds_numbers(column.place)
        ]
        if not written:
            return []
        examples = ", ".join(
            f"min(if(regexp_full_match({cell}, $1), {cell}, NULL))"
            for cell in (self._text(column.place) for column in written)
        )
        query = f"SELECT {examples} FROM (FROM cells LIMIT {_ROWS_CHECKED_FOR_ZEROS})"
        (found,) = self._rows(query, [r"0\d{3,}"])
        return [(column.name, cell) for column, cell in zip(written, found, strict=True) if cell]

    def dtype_of(self, columns: Sequence[Column]) -> type[np.floating[Any]]:
        single = all(
            self.types[column.place] == "FLOAT" and column.levels is None for column in columns
        )
        return np.float32 if single else np.float64

    def blocks(
        self, columns: Sequence[Column], n_rows: int | None = None
    ) -> Iterator[tuple[slice, list[Floats]]]:
        """Spans of the first `n_rows` rows, or of all, with an array for each column."""
        table = self.table
        n_rows = min(table.n_rows, n_rows or table.n_rows)
        step = max(
            1, min(_MOST_CELLS_PER_BLOCK, available_memory() // _BYTES_PER_CELL) // len(columns)
        )
        selected = (
            ""
            if table.array is not None
            else ", ".join(f"{self._value(column)} AS v{at}" for at, column in enumerate(columns))
        )
        for first in range(0, n_rows, step):
            span = slice(first, min(first + step, n_rows))
            if table.array is not None:
                values = [self._from_array(column, span) for column in columns]
            else:
                rows = f"numbered WHERE place >= {first} AND place < {span.stop}"
                query = f"SELECT {selected} FROM {rows}"
                values = [
                    np.asarray(each) for each in table.database.execute(query).fetchnumpy().values()
                ]
            yield (
                span,
                [
                    self._checked(column, first, own)
                    for column, own in zip(columns, values, strict=True)
                ],
            )

    def _rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self.table.database.execute(query, parameters).fetchall()

    def _text(self, place: int) -> str:
        cell = f"trim(c{place}::VARCHAR, ' \t\u00a0')"
        return f"if(list_contains(getvariable('na'), {cell}), NULL, {cell})"

    def _number(self, place: int) -> str:
        """Infinity marks a cell that cannot be read."""
        if self.holds_numbers(place):
            kind = "FLOAT" if self.types[place] == "FLOAT" else "DOUBLE"
            return f"coalesce(c{place}::{kind}, 'nan')"
        cell = plain = self._text(place)
        if self.form.thousands:
            # A separator that is not followed by three digits, or India's two, is no such thing.
            marked = f"replace({cell}, getvariable('thousands'), '\x01')"
            grouped = r"'^([^\x01]*|\D?\d{1,3}(\x01\d{2,3})*\x01\d{3}([.,]\d*)?)$'"
            plain = f"if(regexp_matches({marked}, {grouped}), replace({marked}, '\x01', ''), '?')"
        # Under a decimal comma a point is unreadable. DuckDB would take 2024_01 for a number.
        odd, usual = ("\u2212_,.", "-?.,") if self.decimal == "," else ("\u2212_", "-?")
        quick = (
            ""
            if self.form.thousands or self.decimal == "," or self.form.na
            else f"if('_' IN c{place}::VARCHAR, NULL, try_cast(c{place}::VARCHAR AS DOUBLE)), "
        )
        return (
            f"coalesce({quick}try_cast(translate({plain}, '{odd}', '{usual}') AS DOUBLE), "
            f"if(coalesce(lower({cell}) IN {_MISSING_WORDS}, true), 'nan', 'inf')::DOUBLE)"
        )

    def _value(self, column: Column) -> str:
        if column.levels is None:
            return self._number(column.place)
        self.n_enums += 1
        kind, cell = f"levels{self.n_enums}", self._text(column.place)
        # The last level, which no cell has, keeps the type from being empty.
        self._rows("SET VARIABLE levels = ?", [[*column.levels.tolist(), ""]])
        self._rows(f"CREATE TYPE {kind} AS ENUM (SELECT unnest(getvariable('levels')))")
        code = f"coalesce(enum_code(try_cast({cell} AS {kind}))::DOUBLE, {len(column.levels)})"
        return f"if({cell} IS NULL, 'nan'::DOUBLE, {code})"

    def _array_text(self, place: int, span: slice) -> Levels:
        assert self.table.array is not None
        return np.char.mod("%.17g", self.table.array[span, place].astype(np.float64))

    def _from_array(self, column: Column, span: slice) -> Floats:
        assert self.table.array is not None
        if column.levels is None:
            return self.table.array[span, column.place].astype(self.dtype_of([column]))
        return places_among(self._array_text(column.place, span), column.levels, "nan")

    def _checked(self, column: Column, first: int, values: Floats) -> Floats:
        if column.levels is not None:
            return values
        if self.missing_numbers:
            values = np.where(
                np.isin(values, np.array(self.missing_numbers, values.dtype)), np.nan, values
            )
        if not (unread := np.isinf(values)).any():
            return values
        row = first + int(unread.argmax())
        if self.table.array is not None:
            text = str(values[row - first])
        else:
            ((text,),) = self._rows(
                f"SELECT {self._text(column.place)} FROM numbered WHERE place = {row}"
            )
        if re.fullmatch(r"[-+]?\d+(\W\d+)+", text):
            remedy = "set --decimal or --thousands if those marks differ"
        elif re.search(r"\d", text):
            remedy = "write it as a plain number, such as -1200.5"
        else:
            remedy = f"give --na {text!r} if it means a missing value"
        if row < _MOST_TITLE_ROWS and self.table.is_text and not text[0].isdigit():
            remedy += ", --skip-rows if that row is the header or above it"
        raise ValueError(
            f"column {column.name!r} holds {text!r}, which is not a finite number, in row "
            f"{row + 1}; {remedy}, mend the cell, or --exclude {column.name!r}"
        )
