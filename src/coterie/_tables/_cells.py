"""A table's cells as numbers: NaN where one is missing, and for text its place among the levels."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._common import Doubles, Floats
from coterie._tables import _spelling as spelling
from coterie._tables._census import Census, grouped_by, take_census
from coterie._tables._dates import day_comes_first
from coterie._tables._model import Column, Levels, places_among, split_item
from coterie._tables._spelling import Marks, as_flags, matches, stored_cells, trimmed
from coterie._tables._table import FileFormat, Table, is_text_type, map_in_order
from coterie.core._blockwise import spans_of
from coterie.core._data import kind_of_type, starts_of

_MOST_TITLE_ROWS = 10
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ROWS_CHECKED_FOR_ZEROS = 10_000
# A strip of this many rows stays in cache while its columns are written.
_ROWS_PER_TRANSPOSE = 2048

# From a piece of a column, and the number of the piece's first row, to its values.
_Decoder = Callable[[Any, int], Floats]


class Block(NamedTuple):
    """Some rows: their features, and the places of their groups or class among the levels."""

    span: slice
    X: Any  # A CSR array if the file is sparse.
    keys: Floats


class Cells:
    def __init__(self, table: Table, form: FileFormat) -> None:
        self.table, self.form = table, form
        decimal = form.decimal or ("," if form.thousands == "." else ".")
        if decimal == form.thousands:
            raise ValueError(
                f"--thousands {form.thousands!r} is the decimal mark too; set --decimal"
            )
        self.marks = Marks(decimal, form.thousands, (*form.na, *table.na))
        # Between semicolons, either mark may be the decimal one.
        self.marks_are_open = table.delimiter == ";" and not (form.decimal or form.thousands)
        self.censuses: dict[int, Census] = {}
        self._not_bare: set[int] = set()
        self.kinds = [_kind_of_field(own) for own in table.schema]

    def census(self, place: int) -> Census:
        if place not in self.censuses:
            self.censuses[place] = take_census(
                self.table.pieces(place), self.marks.na, marks_matter=self.marks_are_open
            )
        return self.censuses[place]

    def is_empty(self, place: int) -> bool:
        """For a column whose type is a number's."""
        if (array := self.table.array) is not None:
            return bool(np.isnan(array[0, place]) and np.isnan(array[:, place]).all())
        return all(np.isnan(_typed_numbers(piece)).all() for piece in self.table.pieces(place))

    def holds_written_dates(self, place: int) -> bool:
        if not is_text_type(self.table.types[place]):
            return False
        census = self.census(place)
        return 2 * census.n_dates > census.n_filled

    def holds_dates(self, place: int) -> bool:
        kind = self.table.types[place]
        return (
            pa.types.is_date(kind) or pa.types.is_timestamp(kind) or self.holds_written_dates(place)
        )

    def tick_of(self, column: Column) -> float | None:
        """The seconds that 1 stands for, in a column of durations or times of day."""
        kind = self.table.types[column.place]
        is_counted = column.levels is None and (
            pa.types.is_duration(kind) or pa.types.is_time(kind)
        )
        return _SECONDS[kind.unit] if is_counted else None

    def as_text(self, name: str, place: int) -> Column:
        """A column with the levels that it has in this table."""
        if self.table.array is not None:
            levels = np.unique(self._array_text(place, slice(None)))
            return Column(name, place, levels[levels != "nan"])
        found = [trimmed(piece, self.marks.na).unique() for piece in self.table.pieces(place)]
        texts = pa.chunked_array(found).unique().drop_null().to_pylist()
        return Column(name, place, np.sort(np.array(texts, str)))

    def list_items(self, place: int) -> list[Column]:
        """A column for each item of a list of numbers, as long as the first list; else none."""
        kind = self.table.types[place]
        if self.kinds[place] != "list" or kind_of_type(kind.value_type) != "number":
            return []
        lengths = (pc.list_value_length(piece).drop_null() for piece in self.table.pieces(place))
        length = next((own[0].as_py() for own in lengths if len(own)), 0)
        name = self.table.names[place]
        return [Column(f"{name}[{item}]", place, item=item) for item in range(length)]

    def find_numbers(self, names: Sequence[str]) -> list[Column]:
        """The columns of numbers, or the items of lists, that a model knows by these names."""
        table, columns = self.table, []
        if table.sparse is not None:
            return [sparse_column(_index_in(name)) for name in names]
        items_of = functools.cache(self.list_items)
        for name in names:
            parent, item = split_item(name)
            if name in table.places or item is None or parent not in table.places:
                columns.append(Column(name, table.place_of(name, "the model")))
                self.refuse_ambiguous_points(columns[-1])
                continue
            items = items_of(table.place_of(parent, "the model"))
            if item >= len(items):
                raise ValueError(
                    f"column {parent!r} holds lists of {len(items)} numbers, and the model needs "
                    "longer ones; make them as in training"
                )
            columns.append(items[item])
        used = {column.place: column for column in columns if column.item is not None}
        for place, column in used.items():
            if column != items_of(place)[-1]:
                raise ValueError(
                    f"column {table.names[place]!r} holds lists of {len(items_of(place))} numbers, "
                    "and the model needs shorter ones; make them as in training"
                )
        return columns

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        censuses = map(self.census, range(len(self.table.names)))
        return any(own.is_numeric and own.has_decimal_comma for own in censuses)

    def _marks_of(self, place: int) -> Marks:
        if self.marks_are_open and self._has_decimal_commas and not self.census(place).has_point:
            return self.marks._replace(decimal=",")
        return self.marks

    def refuse_ambiguous_points(self, column: Column) -> None:
        """Between semicolons, 1.200 beside 950 or beside 1,5 is probably more than a thousand."""
        if not self.marks_are_open or not self.census(column.place).has_point:
            return
        first, has_whole, example = 0, self._has_decimal_commas, None
        for piece in self.table.pieces(column.place):
            text = trimmed(piece, self.marks.na)
            pointed = as_flags(pc.match_substring(text, "."))
            if (pointed != as_flags(matches(text, grouped_by(".")))).any():
                return
            has_whole = has_whole or bool(matches(text, r"-?\d+").true_count)
            if example is None and pointed.any():
                row = int(pointed.argmax())
                example = f"{text[row].as_py()!r} in row {first + row + 1}"
            first += len(piece)
        if has_whole and example:
            raise ValueError(
                f"column {column.name!r} holds {example}, which can be read in two ways; set "
                "--thousands . or --decimal ."
            )

    def zero_padded(self, column: Column) -> str | None:
        """A cell such as 02134 among the numbers. Shorter ones are usually months or hours."""
        if column.levels is not None or self.kinds[column.place] != "text":
            return None
        n_wanted = _ROWS_CHECKED_FOR_ZEROS
        for piece in self.table.pieces(column.place):
            if pc.match_substring(spelling.as_strings(piece[:_MOST_TITLE_ROWS]), ".").true_count:
                break  # Codes have no fractions.
            text = trimmed(piece[:n_wanted], self.marks.na)
            if len(found := text.filter(matches(text, r"0\d{3,}"))):
                return str(pc.min(found).as_py())
            if (n_wanted := n_wanted - len(text)) == 0:
                break
        return None

    def dtype_of(self, columns: Sequence[Column]) -> type[np.floating[Any]]:
        def is_single(column: Column) -> bool:
            kind = self.table.types[column.place]
            kind = kind.value_type if self.kinds[column.place] == "list" else kind
            return column.levels is None and kind in (pa.float16(), pa.float32())

        return np.float32 if all(map(is_single, columns)) else np.float64

    def blocks(self, columns: Sequence[Column], keys: Sequence[Column] = ()) -> Iterator[Block]:
        """All rows, in order."""
        if self.table.sparse is not None:
            yield from self._sparse_blocks(columns, keys)
            return
        dtype = self.dtype_of(columns)
        if self.table.array is not None:
            for span in spans_of(self.table.n_rows, len(columns) + len(keys)):
                X = self._from_array(columns, span, dtype)
                yield Block(span, X, self._from_array(keys, span, np.float64))
            return
        # The items of a list are decoded together, when the last of them comes.
        lengths = {own.place: own.item + 1 for own in columns if own.item is not None}
        wholes = [own for own in columns if own.item is None or own.item + 1 == lengths[own.place]]
        decoders = [self._decoder(column) for column in [*wholes, *keys]]
        bare = {own.place for own in wholes if own.levels is None and self.table.is_text}

        def decode(numbered: tuple[int, list[Any]]) -> Block:
            first, pieces = numbered
            values = [own(piece, first) for own, piece in zip(decoders, pieces, strict=True)]
            n, n_wholes = len(pieces[0]), len(wholes)
            X = _side_by_side(values[:n_wholes], n, dtype)
            return Block(
                slice(first, first + n), X, _side_by_side(values[n_wholes:], n, np.float64)
            )

        batches = self.table.batches([column.place for column in [*wholes, *keys]])
        yield from map_in_order(decode, _numbered(batches))
        self.table.bare_numbers |= bare - self._not_bare

    def _sparse_blocks(self, columns: Sequence[Column], keys: Sequence[Column]) -> Iterator[Block]:
        """One block, in which an index that no row has is a column of zeros."""
        from scipy.sparse import csr_array

        rows, indices = self.table.sparse, np.array([column.item for column in columns])
        order, kept = indices.argsort(), np.isin(rows.indices, indices)
        places = order[np.searchsorted(indices, rows.indices[kept], sorter=order)]
        starts = starts_of(kept.astype(np.int64))[rows.indptr]
        X = csr_array((rows.data[kept], places, starts), shape=(rows.shape[0], len(indices)))
        codes = [
            np.concatenate([decode(piece, 0) for piece in self.table.pieces(key.place)])
            for key, decode in zip(keys, map(self._decoder, keys), strict=True)
        ]
        yield Block(slice(0, X.shape[0]), X, _side_by_side(codes, X.shape[0], np.float64))

    def _decoder(self, column: Column) -> _Decoder:
        if column.levels is not None:
            return functools.partial(self._codes, pa.array(column.levels.tolist(), pa.string()))
        if column.item is not None:
            return functools.partial(self._lists, column)
        if self.kinds[column.place] in ("number", "time"):
            return lambda piece, first: self._checked([column], first, _typed_numbers(piece))
        is_day_first = (
            self._is_day_first(column) if self.holds_written_dates(column.place) else None
        )
        return functools.partial(self._written, column, self._marks_of(column.place), is_day_first)

    def _is_day_first(self, column: Column) -> bool:
        census = self.census(column.place)
        pieces = self.table.pieces(column.place) if census.n_iso_dates < census.n_dates else ()
        distinct = (trimmed(piece, self.marks.na).unique().drop_null() for piece in pieces)
        return day_comes_first((text for own in distinct for text in own.to_pylist()), column.name)

    def _codes(self, levels: Any, piece: Any, first: int) -> Doubles:
        places = pc.index_in(trimmed(piece, self.marks.na), levels)
        return places.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _lists(self, last: Column, piece: Any, first: int) -> Floats:
        """A row of NaN stands for a missing list."""
        assert last.item is not None
        name, length = self.table.names[last.place], last.item + 1
        lengths = pc.list_value_length(piece)
        if (row := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
            raise ValueError(
                f"column {name!r} holds a list of {lengths[row].as_py()} numbers in row "
                f"{first + row + 1}, where the first has {length}; make them equally long"
            )
        values = _typed_numbers(piece.flatten()).reshape(-1, length)
        if piece.null_count:
            present, values = values, np.full((len(piece), length), np.nan, values.dtype)
            values[as_flags(piece.is_valid())] = present
        return self._checked([Column(name, last.place)] * length, first, values)

    def _written(
        self, column: Column, marks: Marks, is_day_first: bool | None, piece: Any, first: int
    ) -> Floats:
        """`is_day_first` is None for a column of numbers."""
        piece, is_dates = spelling.as_strings(piece), is_day_first is not None
        is_plain = marks.decimal == "." and not is_dates
        values = spelling.bare_numbers(piece) if is_plain else None
        if values is None or np.count_nonzero(~np.isfinite(values)) > piece.null_count:
            self._not_bare.add(column.place)
            if is_day_first is None:
                values, unread = spelling.parse_numbers(piece, marks)
            else:
                values, unread = spelling.parse_days(piece, marks, is_day_first)
            if (unread := unread | np.isinf(values)).any():
                row = int(unread.argmax())
                text = trimmed(piece[row : row + 1], ())[0].as_py()
                raise self._unreadable(column, first + row, text, is_dates)
        return self._without_missing_numbers(values, marks.decimal)

    def _array_text(self, place: int, span: slice) -> Levels:
        assert self.table.array is not None
        return np.char.mod("%.17g", self.table.array[span, place].astype(np.float64))

    def _from_array(self, columns: Sequence[Column], span: slice, dtype: Any) -> Floats:
        assert self.table.array is not None
        X = self.table.array[span].take([own.place for own in columns], 1).astype(dtype, copy=False)
        texts = {at: own.levels for at, own in enumerate(columns) if own.levels is not None}
        X[:, list(texts)] = 0
        X = self._checked(columns, span.start, np.asarray(X))
        for at, levels in texts.items():
            X[:, at] = places_among(self._array_text(columns[at].place, span), levels, "nan")
        return X

    def _without_missing_numbers(self, values: Floats, decimal: str) -> Floats:
        """--na -999 means -999.0 too."""
        for mark in self.form.na:
            with contextlib.suppress(ValueError):
                number = values.dtype.type(mark.replace(decimal, "."))
                values = np.where(values == number, np.nan, values)
        return values

    def _checked(self, columns: Sequence[Column], first: int, values: Floats) -> Floats:
        """For numbers that were stored as such, in one column or in several."""
        values = self._without_missing_numbers(values, self.marks.decimal)
        if (infinite := np.isinf(values)).any():
            at = int(infinite.argmax())
            row, place = divmod(at, len(columns))
            raise self._unreadable(columns[place], first + row, str(values.flat[at]), False)
        return values

    def _unreadable(self, column: Column, row: int, text: str, is_dates: bool) -> ValueError:
        if text.startswith("#") or not re.search(r"\d", text):
            remedy = f"give --na {text!r} if it means a missing value"
        elif is_dates:
            remedy = "write it as 2024-03-31"
        elif re.fullmatch(r"[-+]?[0-9]+(\W[0-9]+)+", text):
            remedy = "set --decimal or --thousands if those marks differ"
        else:
            remedy = "write it as a plain number, such as -1200.5"
        if row < _MOST_TITLE_ROWS and self.table.is_text and not text[0].isdigit():
            remedy += ", --skip-rows if that row is the header or above it"
        return ValueError(
            f"column {column.name!r} holds {text!r}, which is not a "
            f"{'date' if is_dates else 'finite number'}, in row {row + 1}; {remedy}, mend the "
            f"cell, or --exclude {column.name!r}"
        )


def sparse_column(index: int) -> Column:
    """The feature that has this index in LIBSVM text."""
    return Column(f"x{index}", 1, item=index)


def _index_in(name: str) -> int:
    if not re.fullmatch(r"x\d+", name):
        raise ValueError(
            f"the model needs a column {name!r}, and the features of LIBSVM text are x1, x2 and so "
            "on; give it a file like the one it was fitted to"
        )
    return int(name[1:])


def _kind_of_field(own: Any) -> str:
    """A dictionary is only how Parquet stores a column, so its values decide."""
    if (own.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return "time"  # Unless pandas is imported, a period passes for an integer.
    return kind_of_type(own.type.value_type if pa.types.is_dictionary(own.type) else own.type)


def _typed_numbers(cells: Any) -> Floats:
    """Dates count days. Durations, periods and times of day count their own unit."""
    cells = stored_cells(cells)
    kind = cells.type
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return spelling.as_days(cells)
    if pa.types.is_temporal(kind):
        cells = cells.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    elif pa.types.is_decimal(kind):  # Arrow's own cast does not give the nearest double.
        cells = cells.cast(pa.string())
    is_single = kind in (pa.float16(), pa.float32())
    numbers = cells.cast(pa.float32() if is_single else pa.float64(), safe=False)
    return numbers.to_numpy(zero_copy_only=False)


def _numbered(batches: Iterator[list[Any]]) -> Iterator[tuple[int, list[Any]]]:
    """Each batch with the number of its first row."""
    first = 0
    for batch in batches:
        yield first, batch
        first += len(batch[0])


def _side_by_side(parts: Sequence[Floats], n_rows: int, dtype: Any) -> Floats:
    """A new table from columns, and from tables of several columns."""
    if not parts:
        return np.empty((n_rows, 0), dtype)
    if any(part.ndim == 2 for part in parts):
        return np.hstack([part.reshape(n_rows, -1) for part in parts], dtype=dtype)
    out = np.empty((n_rows, len(parts)), dtype)
    for first in range(0, n_rows, _ROWS_PER_TRANSPOSE):
        strip = slice(first, first + _ROWS_PER_TRANSPOSE)
        out[strip] = np.array([part[strip] for part in parts]).T
    return out
