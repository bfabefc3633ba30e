"""The one decoder of cells: a missing cell becomes NaN, and a category the index of its level."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._common import Doubles, Flags, Floats, Indices, Message, Option, Progress, TableError
from coterie._io import (
    Source,
    as_flags,
    as_strings,
    bare_numbers,
    is_missing_word,
    is_text_type,
    map_in_order,
    plain_numbers,
    stored_cells,
    trimmed,
)
from coterie._tables._census import Census, take_census
from coterie._tables._dates import SECONDS_PER_DAY, day_comes_first, days_by_format, days_of
from coterie._tables._documents import documents_of
from coterie._tables._embedders import Embedder
from coterie._tables._marks import MarkFinder
from coterie._tables._numbers import Marks, parse_numbers
from coterie._tables._schema import Levels
from coterie._tables._spelling import respelled
from coterie.core._blockwise import spans_of
from coterie.core._data import kind_of_type, starts_of, thread_count

_MOST_TITLE_ROWS = 10
_MOST_QUOTED = 60
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# A strip of this many rows stays in cache while its columns are written.
_ROWS_PER_TRANSPOSE = 2048
# A CSV file holds an embedding as text: in JSON, or with spaces, as NumPy prints it.
_WRITTEN_LIST = re.compile(r"\[\s*([-+.\deE]++[,\s]++){15,}[-+.\deE]++\s*\]")
_LIST_SEPARATOR, _AROUND_A_LIST = r"[,\s]+", "[] \t\r\n"

# From a piece of a column, and the number of the piece's first row, to its values.
_Decoder = Callable[[Any, int], Floats]


class Column(NamedTuple):
    """Where a source has a feature or a key, and how to read it."""

    name: str
    position: int  # Among the source's columns.
    levels: Levels | None = None  # Those of a category. Any other value gets the next index.
    item: int | None = None  # Its index within a list.
    day_first: bool | None = None  # The order of dates such as 01/02/2024.
    factor: float = 1  # From the unit of a duration to that of training.


class RawRows(NamedTuple):
    """Some rows: their features, and the indices of their groups or class among the levels."""

    span: slice
    X: Any  # A CSR array if the file is sparse.
    keys: Floats


class Cells:
    """A source, and what has been found out about its columns."""

    def __init__(self, source: Source, na: Sequence[str] = (), n_jobs: int | None = None) -> None:
        """`na` adds marks for a missing cell to the source's own. `n_jobs` is for embedding."""
        self.source, self.given_na = source, (*source.form.na, *na)
        self.na = (*self.given_na, *source.na)
        self.kinds = [_kind_of_field(field) for field in source.schema]
        # Rows, such as totals, that are read as if all their cells were missing.
        self.ignored: Indices = np.empty(0, np.int64)
        self._censuses: dict[tuple[int, bool], Census] = {}
        self._value_counts: dict[int, tuple[Any, Indices]] = {}
        self._not_bare: set[int] = set()
        # How training found each column's numbers written. It is None while training.
        self.known_marks: dict[str, tuple[str, str, str]] | None = None
        self.may_identify: set[int] = set()
        self.embedders: dict[int, Embedder] = {}  # By the position of the column of documents.
        self.n_jobs = n_jobs
        self._marks: dict[int, Marks] = {}
        self._mark_finder = MarkFinder(source, self.census)

    def marks_of(self, index: int) -> Marks:
        if index not in self._marks:
            known = (self.known_marks or {}).get(self.source.names[index])
            self._marks[index] = self._mark_finder.marks_of(index, known and Marks(*known))
        return self._marks[index]

    def marks_by_name(self, columns: Sequence[Column]) -> dict[str, tuple[str, str, str]]:
        """Return the marks of those columns whose numbers are not written plainly."""
        written = (
            own
            for own in columns
            if own.levels is None and own.item is None and self.kinds[own.position] == "text"
        )
        found = {
            own.name: self.marks_of(own.position)
            for own in written
            if self.holds_numbers(own.position)
        }
        return {name: (*marks,) for name, marks in found.items() if marks != Marks()}

    def ignore(self, rows: Indices) -> None:
        self.ignored = rows
        if len(rows):
            self._censuses.clear()
            self._value_counts.clear()

    def is_ignored(self, span: slice) -> Flags:
        flags = np.zeros(span.stop - span.start, bool)
        flags[
            self.ignored[(span.start <= self.ignored) & (self.ignored < span.stop)] - span.start
        ] = True
        return flags

    def batches(self, indices: Sequence[int]) -> Iterator[tuple[int, list[Any]]]:
        """Yield each batch of these columns, after the number of its first row."""
        first = 0
        for pieces in self.source.batches(indices):
            n = len(pieces[0])
            if len(self.ignored) and (mask := self.is_ignored(slice(first, first + n))).any():
                rows = pa.array(np.arange(n), mask=mask)
                pieces = [piece.take(rows) for piece in pieces]
                self._not_bare.update(indices)
            yield first, pieces
            first += n

    def pieces(self, index: int) -> Iterator[Any]:
        return (piece for _, (piece,) in self.batches([index]))

    def census(self, index: int, thorough: bool = False) -> Census:
        if (key := (index, thorough)) not in self._censuses:
            self._censuses[key] = take_census(self.pieces(index), self.na, thorough=thorough)
        return self._censuses[key]

    def value_counts(self, index: int) -> tuple[Any, Indices]:
        """Return a column's distinct values as sorted Arrow text, and how often each occurs."""
        if index not in self._value_counts:
            parts = (
                self.text_of(index, own).drop_null().value_counts() for own in self.pieces(index)
            )
            found = pa.Table.from_struct_array(pa.chunked_array(parts))
            found = found.group_by("values").aggregate([("counts", "sum")]).sort_by("values")
            counts = found["counts_sum"].to_numpy()
            self._value_counts[index] = found["values"].combine_chunks(), counts
        return self._value_counts[index]

    def text_of(self, index: int, piece: Any) -> Any:
        """Return the cells as the names of levels, and null where one is missing."""
        if self.source.declared.get(index) == "number":  # +1 and 1.0 are the same number.
            text = trimmed(piece, self.na)
            numbers = pa.array(plain_numbers(text), from_pandas=True)
            return pc.coalesce(numbers.cast(pa.string()), text)
        if pa.types.is_floating(piece.type):
            piece = pa.array(self._without_marks(_typed_numbers(piece)), from_pandas=True)
        return trimmed(piece.cast(pa.string()) if self.source.array is not None else piece, self.na)

    def as_key(self, name: str, wanted_by: Option | str = "the model") -> Column:
        """Return a column of groups or classes, with all the values that it has as levels."""
        index = self.source.index_of(name, wanted_by)
        return Column(name, index, np.array(self.value_counts(index)[0].to_pylist(), str))

    def as_numbers(self, name: str, index: int, day_first: bool | None = None) -> Column:
        """Return a column of numbers or dates. `day_first` is the order that training found."""
        if self.holds_written_dates(index) and index not in self.source.date_formats:
            distinct = (self.text_of(index, own).unique().drop_null() for own in self.pieces(index))
            texts = (text for own in distinct for text in own.to_pylist())
            day_first = day_comes_first(texts, name, day_first)
        return Column(name, index, day_first=day_first)

    def list_items(self, index: int) -> list[Column]:
        """Return a column for each item of a list of numbers, as many as the first list has."""
        kind, length = self.source.types[index], 0
        if self.kinds[index] == "text" and _WRITTEN_LIST.fullmatch(cell := self.first_text(index)):
            length = len(re.split(_LIST_SEPARATOR, cell.strip(_AROUND_A_LIST)))
        elif self.kinds[index] == "list" and kind_of_type(kind.value_type) == "number":
            lengths = (pc.list_value_length(piece).drop_null() for piece in self.pieces(index))
            length = next((own[0].as_py() for own in lengths if len(own)), 0)
        return self._items(index, length)

    def _items(self, index: int, length: int) -> list[Column]:
        name = self.source.names[index]
        return [Column(f"{name}[{item}]", index, item=item) for item in range(length)]

    def first_text(self, index: int) -> str:
        """Return the first non-empty cell of a column of text."""
        present = (trimmed(piece, self.na).drop_null() for piece in self.pieces(index))
        return next((own[0].as_py() for own in present if len(own)), "")

    def as_embedded(self, index: int, embedder: Embedder) -> list[Column]:
        """Return a column for each feature of a column of documents, which is read as lists."""
        self.embedders[index] = embedder
        return self._items(index, embedder.width)

    def holds_numbers(self, index: int) -> bool:
        if self.kinds[index] != "text" or self.source.declared.get(index) in ("category", "text"):
            return self.kinds[index] == "number"
        return self.census(index).is_numeric

    def holds_written_dates(self, index: int) -> bool:
        if index in self.source.date_formats or not is_text_type(self.source.types[index]):
            return index in self.source.date_formats
        census = self.census(index)
        return census.is_mostly(census.n_dates)

    def holds_dates(self, index: int) -> bool:
        kind = self.source.types[index]
        is_typed = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
        return is_typed or self.holds_written_dates(index)

    def needs_decoding(self, column: Column) -> bool:
        """Return whether a data frame of these cells has more than plain numbers or levels."""
        index = column.position
        if self.kinds[index] != "text" or column.item is not None:
            return self.kinds[index] == "time"
        if column.levels is None:
            return (
                not self.source.is_text
                or self.holds_dates(index)
                or self.marks_of(index) != Marks()
            )
        padding = r"^([\s\p{Zs}]{2}|[\t\x{a0}])|([\s\p{Zs}]{2}|[\t\x{a0}])$"
        distinct = (as_strings(piece).unique() for piece in self.pieces(index))
        return any(pc.match_substring_regex(own, padding).true_count for own in distinct)

    def tick_of(self, column: Column) -> float | None:
        """Return the seconds that 1 stands for, in a column of durations or times of day."""
        kind = self.source.types[column.position]
        is_counted = pa.types.is_duration(kind) or pa.types.is_time(kind)
        return 1 / _TICKS_PER_SECOND[kind.unit] if is_counted and column.levels is None else None

    def holds_halves(self, columns: Sequence[Column]) -> bool:
        """Return whether these are the features of a float16 array, or of lists of float16."""
        if self.source.array is not None:
            return self.source.array.dtype == np.float16 and all(c.levels is None for c in columns)
        return all(
            self.kinds[at] == "list" and self.source.types[at].value_type == pa.float16()
            for at in {column.position for column in columns}
        )

    def dtype_of(self, columns: Sequence[Column]) -> type[np.floating[Any]]:
        def is_single(column: Column) -> bool:
            if column.item is not None and self.kinds[column.position] == "text":
                return True  # It is an embedding.
            kind = self.source.types[column.position]
            kind = kind.value_type if self.kinds[column.position] == "list" else kind
            return column.levels is None and kind in (pa.float16(), pa.float32())

        return np.float32 if all(map(is_single, columns)) else np.float64

    def lenient_numbers(self, index: int, piece: Any) -> Floats:
        """Return the numbers of a piece, with NaN for a cell that cannot be read."""
        if self.kinds[index] == "number":
            return self._without_marks(_typed_numbers(piece))
        if (values := bare_numbers(as_strings(piece))) is None or self.marks_of(
            index
        ).decimal != ".":
            values = parse_numbers(trimmed(piece, self.na), self.marks_of(index))
        return self._without_marks(values)

    def blocks(
        self,
        columns: Sequence[Column],
        keys: Sequence[Column] = (),
        progress: Progress = None,
        room: Floats | None = None,
    ) -> Iterator[RawRows]:
        """Yield all rows, in order. `progress` follows the embedding, which comes first.

        If there is `room` for all rows, the threads may decode each block into its own part of it.
        They work ahead, so the caller may write there only up to the end of the latest block.
        """
        source, dtype = self.source, self.dtype_of(columns)
        if source.sparse is not None:
            yield self._sparse_block(columns, keys)
            return
        if source.array is not None and not keys and all(own.levels is None for own in columns):
            for span in spans_of(source.n_rows, len(columns)):
                X = source.array[span].take([own.position for own in columns], 1)
                X = self._checked(columns, span.start, np.asarray(X, dtype))
                yield RawRows(span, X, np.empty((len(X), 0)))
            return
        # The items of a list are decoded together, when the last of them comes.
        lengths = {own.position: own.item + 1 for own in columns if own.item is not None}
        wholes = [
            own for own in columns if own.item is None or own.item + 1 == lengths[own.position]
        ]
        decoders = [self._decoder(column, progress) for column in [*wholes, *keys]]

        def decode(numbered: tuple[int, list[Any]]) -> RawRows:
            first, pieces = numbered
            values = [own(piece, first) for own, piece in zip(decoders, pieces, strict=True)]
            n, n_wholes = len(pieces[0]), len(wholes)
            span = slice(first, first + n)
            X = _side_by_side(values[:n_wholes], n, dtype, None if room is None else room[span])
            return RawRows(span, X, _side_by_side(values[n_wholes:], n, np.float64))

        yield from map_in_order(decode, self.batches([own.position for own in [*wholes, *keys]]))
        if source.is_text:
            source.bare_numbers |= {
                own.position for own in wholes if own.levels is None and own.item is None
            } - self._not_bare

    def _sparse_block(self, columns: Sequence[Column], keys: Sequence[Column]) -> RawRows:
        """Return all rows of a sparse source. An index that no row has is a column of zeros."""
        from scipy.sparse import csr_array

        rows, wanted = self.source.sparse, np.array([column.item for column in columns])
        order, kept = wanted.argsort(), np.isin(rows.indices, wanted)
        indices = order[np.searchsorted(wanted, rows.indices[kept], sorter=order)]
        starts = starts_of(kept.astype(np.int64))[rows.indptr]
        X = csr_array((rows.data[kept], indices, starts), shape=(rows.shape[0], len(wanted)))
        codes = [
            np.concatenate([decode(piece, 0) for piece in self.pieces(key.position)])
            for key, decode in zip(keys, map(self._decoder, keys), strict=True)
        ]
        return RawRows(slice(0, X.shape[0]), X, _side_by_side(codes, X.shape[0], np.float64))

    def _decoder(self, column: Column, progress: Progress = None) -> _Decoder:
        if column.levels is not None:
            return lambda piece, _: self.codes(column, piece)
        if embedder := self.embedders.get(column.position):
            documents = documents_of(self.source, column.position, self.na)
            rows = documents.embeddings(embedder, thread_count(self.n_jobs), progress)
            return lambda piece, first: rows[documents.codes[first : first + len(piece)]]
        if column.item is not None:
            return functools.partial(self._lists, column)
        if self.kinds[column.position] in ("number", "time"):
            return lambda piece, first: self._checked(
                [column], first, _typed_numbers(piece, column.factor)
            )
        if self.holds_written_dates(column.position):
            return functools.partial(self._days, column)
        return functools.partial(self._numbers, column, self.marks_of(column.position))

    def codes(self, column: Column, piece: Any) -> Doubles:
        """Return the index of each cell among the column's levels."""
        levels = np.asarray(column.levels).tolist()
        encoded = self.text_of(column.position, piece).dictionary_encode()
        texts = pa.array(respelled(encoded.dictionary.to_pylist(), levels), pa.string())
        codes = pc.index_in(texts, pa.array(levels, pa.string())).fill_null(len(levels))
        return codes.cast(pa.float64()).take(encoded.indices).to_numpy(zero_copy_only=False)

    def _lists(self, last: Column, piece: Any, first: int) -> Floats:
        """Decode a column of lists. A row of NaN stands for a missing list."""
        assert last.item is not None
        name, length = self.source.names[last.position], last.item + 1
        if is_written := self.kinds[last.position] == "text":
            inner = pc.utf8_trim(self._present(piece), _AROUND_A_LIST)
            piece = pc.split_pattern_regex(inner, _LIST_SEPARATOR)
        lengths = pc.list_value_length(piece)
        if (row := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
            raise ValueError(
                f"column {name!r} holds a list of {lengths[row].as_py()} numbers in row "
                f"{first + row + 1}, where the first has {length}; make them equally long"
            )
        try:
            items = piece.flatten().cast(pa.float32()) if is_written else piece.flatten()
        except pa.ArrowInvalid:
            raise ValueError(
                f"column {name!r} holds a list with an item that is not a number; write each list "
                "in full, as in [0.5, -0.25]"
            ) from None
        values = _typed_numbers(items).reshape(-1, length)
        if piece.null_count:
            present, values = values, np.full((len(piece), length), np.nan, values.dtype)
            values[as_flags(piece.is_valid())] = present
        return self._checked([Column(name, last.position)] * length, first, values)

    def _present(self, piece: Any) -> Any:
        text = trimmed(piece, self.na)
        return pc.if_else(is_missing_word(text), None, text)

    def _numbers(self, column: Column, marks: Marks, piece: Any, first: int) -> Floats:
        piece = as_strings(piece)
        values = bare_numbers(piece) if marks.decimal == "." else None
        if values is None or np.count_nonzero(~np.isfinite(values)) > piece.null_count:
            self._not_bare.add(column.position)
            values = parse_numbers(text := self._present(piece), marks)
            self._refuse_unread(column, first, text, values, "finite number")
        return self._without_marks(values, marks.decimal)

    def _days(self, column: Column, piece: Any, first: int) -> Doubles:
        self._not_bare.add(column.position)
        encoded = (text := self._present(piece)).dictionary_encode()
        declared = self.source.date_formats.get(column.position)
        days = [
            days_by_format(own, declared) if declared else days_of(own, column.day_first)
            for own in encoded.dictionary.to_pylist()
        ]
        values = np.array([*days, np.nan])[encoded.indices.fill_null(-1).to_numpy()]
        self._refuse_unread(column, first, text, values, "date")
        return values

    def _without_marks(self, values: Floats, decimal: str = ".") -> Floats:
        """Replace numbers that mark a missing cell by NaN. If -999 does so, so does -999.0."""
        for mark in self.given_na:
            with contextlib.suppress(ValueError):
                number = values.dtype.type(mark.replace(decimal, "."))
                values = np.where(values == number, np.nan, values)
        return values

    def _checked(self, columns: Sequence[Column], first: int, values: Floats) -> Floats:
        """Return typed numbers with NaN for the marks of missing cells, and refuse infinity."""
        values = self._without_marks(values, self.source.form.decimal or ".")
        if (infinite := np.isinf(values)).any():
            at = int(infinite.argmax())
            row, index = divmod(at, len(columns))
            raise self._unreadable(
                columns[index], first + row, str(values.flat[at]), "finite number"
            )
        return values

    def _refuse_unread(
        self, column: Column, first: int, text: Any, values: Floats, kind: str
    ) -> None:
        if (unread := ~np.isfinite(values) & as_flags(text.is_valid())).any():
            row = int(unread.argmax())
            raise self._unreadable(column, first + row, text[row].as_py()[:_MOST_QUOTED], kind)

    def _unreadable(self, column: Column, row: int, text: str, kind: str) -> TableError:
        is_file, fault = self.source.is_file, f"is not a {kind}"
        if re.fullmatch(r"\D*[1-9]\d{0,2},\d{3}\D*", text):
            fault = "can be read in two ways"
        if text.startswith("#") or not re.search(r"\d", text):
            marking = Message("give ", Option("na", text)) if is_file else "make it null"
            remedy = Message(marking, " if it means a missing value")
        elif kind == "date":
            declared = column.position in self.source.date_formats
            remedy = Message(f"write it as {'the file declares' if declared else '2024-03-31'}")
        elif is_file and re.fullmatch(r"\D{0,4}[0-9]+(\W[0-9]+)+\D{0,4}", text):
            remedy = Message(
                "set ", Option("decimal"), " or ", Option("thousands"), " if those marks differ"
            )
        else:
            remedy = Message("write it as a plain number, such as -1200.5")
        if row < _MOST_TITLE_ROWS and self.source.is_text and not text[0].isdigit():
            remedy = Message(
                remedy,
                ", set ",
                Option("skip_rows"),
                " if that row is the header or above it, set ",
                Option("header_rows"),
                " if it holds units",
            )
        excluding = Message(", correct the cell, or give ", Option("exclude", column.name))
        return TableError(
            f"column {column.name!r} holds {text!r}, which {fault}, in row {row + 1}; ",
            remedy,
            ", or correct the cell" if self.known_marks is not None else excluding,
        )


def _kind_of_field(field: Any) -> str:
    """Return a column's kind. A dictionary is only a form of storage, so its values decide."""
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return "time"  # Unless pandas is imported, a period passes for an integer.
    return kind_of_type(field.type.value_type if pa.types.is_dictionary(field.type) else field.type)


def _typed_numbers(cells: Any, factor: float = 1) -> Floats:
    """Return typed cells as numbers.

    Dates count days since 1970. Durations, periods and times of day count their own unit.
    """
    cells = stored_cells(cells)
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    kind = cells.type
    if pa.types.is_temporal(kind):
        cells = cells.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    elif pa.types.is_decimal(kind):  # Arrow's own cast does not give the nearest double.
        cells = cells.cast(pa.string())
    is_single = kind in (pa.float16(), pa.float32())
    numbers = cells.cast(pa.float32() if is_single else pa.float64(), safe=False)
    values = numbers.to_numpy(zero_copy_only=False)
    if pa.types.is_timestamp(kind):
        return values / (SECONDS_PER_DAY * _TICKS_PER_SECOND[kind.unit])
    return values if factor == 1 else values * factor


def _side_by_side(
    parts: Sequence[Floats], n_rows: int, dtype: Any, out: Floats | None = None
) -> Floats:
    """Return a table of these columns, some of which may be tables themselves."""
    if out is None:
        out = np.empty((n_rows, sum(math.prod(part.shape[1:]) for part in parts)), dtype)
    if any(part.ndim == 2 for part in parts):
        return np.concatenate([part.reshape(n_rows, -1) for part in parts], axis=1, out=out)
    for first in range(0, n_rows if parts else 0, _ROWS_PER_TRANSPOSE):
        strip = slice(first, first + _ROWS_PER_TRANSPOSE)
        out[strip] = np.array([part[strip] for part in parts]).T
    return out
