"""Writing a source's rows with more columns."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from coterie._common import Flags, Option, TableError, replacing
from coterie._io._delimited import WHITESPACE
from coterie._io._parquet import SUFFIXES as PARQUET_SUFFIXES
from coterie._io._source import Source, batch_bytes, map_in_order
from coterie._io._text import as_strings
from coterie.core._blockwise import spans_of

STANDARD = Path("-")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
# What a spreadsheet runs: a leading = or @, or a leading sign unless the cell is just a number.
_FORMULA = r"(?s)^[\t\r]|^\s*([=@]|[-+].*[^\d\s.,eE%+\p{Sc}-]|[-+].*[\d.%]\s*[-+])"
_ROW_GROUP_BYTES = 1 << 25


class Output(NamedTuple):
    path: Path
    keep_formulas: bool = False


class AddedColumn(NamedTuple):
    """A value for each row. With `levels`, the values are indices into those."""

    name: str
    values: NDArray[Any]
    missing: Flags | None = None  # NaN is missing too.
    levels: NDArray[Any] | None = None

    def cells(self, span: slice) -> Any:
        mask = None if self.missing is None else np.asarray(self.missing[span])
        cells = pa.array(np.asarray(self.values[span]), mask=mask, from_pandas=mask is None)
        return cells if self.levels is None else pa.array(self.levels.tolist()).take(cells)


def check_output(output: Output, source: Source, names: Sequence[str], are_numbers: bool) -> None:
    """Raise now if the output could not be written later. `names` are those of the new columns."""
    takes_array = source.array is not None and are_numbers and len(names) <= 1
    suffixes = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *[".npy"] * takes_array)
    if output.path != STANDARD and output.path.suffix.lower() not in suffixes:
        raise ValueError(
            f"cannot write {output.path} in that format; end its name in one of "
            f"{', '.join(suffixes)}"
        )
    taken = set(map(str.lower, source.names))
    for name in names:
        if name.lower() in taken:
            cause = f"there is a column {name!r} already; name the new one with "
            raise TableError(cause, Option("label_column"))


def write_table(source: Source, added: Sequence[AddedColumn], output: Output) -> None:
    """Write all of the file or none of it."""
    if output.path == STANDARD:
        assert source.scratch is not None
        _write(source, added, output, draft := source.scratch / "output")
        with draft.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        with replacing(output.path) as draft:
            _write(source, added, output, draft)


def _write(source: Source, added: Sequence[AddedColumn], output: Output, draft: Path) -> None:
    if source.array is not None and draft.suffix == ".npy":
        if source.shown_rows is None:
            _write_array(source.array, added[0], draft)
        else:
            _write_some_rows(source.array, source.shown_rows, draft)
    elif draft.suffix in PARQUET_SUFFIXES:
        _write_parquet(source, added, draft)
    elif n_marked := _write_text(source, added, output, draft):
        source.notify(
            f"put ' before {n_marked} cell(s) that a spreadsheet would run as a formula; ",
            Option("keep_formulas"),
            " turns that off",
        )


def _write_array(array: NDArray[Any], added: AddedColumn, draft: Path) -> None:
    """Write a .npy file with one more column, in which NaN stands for a missing value."""
    # float32 holds any whole number below 2^24, and need not double the file.
    values = np.array([added.values.max()]) if added.levels is None else added.levels
    exact = array.dtype == np.float32 and (values.astype(np.float32) == values).all()
    is_complete = added.missing is None or not added.missing.any()
    whole = array.dtype.kind in "biu" and values.dtype.kind in "biu" and is_complete
    dtype = (
        np.result_type(array, values, np.int32)
        if whole
        else np.dtype(np.float32 if exact else np.float64)
    )
    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(array), array.shape[1] + 1)}
    with draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans_of(*array.shape):
            cells = added.cells(span).cast(pa.from_numpy_dtype(dtype), safe=False)
            column = cells.to_numpy(zero_copy_only=False)[:, None]
            rows = np.hstack([array[span], column], dtype=dtype, casting="unsafe")
            file.write(np.ascontiguousarray(rows).data)  # NumPy's `tofile` can lose an error.


def _write_some_rows(array: NDArray[Any], rows: Flags, draft: Path) -> None:
    shape = (int(rows.sum()), array.shape[1])
    with draft.open("wb") as file:
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans_of(*array.shape):
            file.write(np.ascontiguousarray(array[span][rows[span]]).data)


def _widened(source: Source, added: Sequence[AddedColumn]) -> Iterator[list[Any]]:
    """Yield batches of the source's columns, followed by the added ones."""
    first = 0
    for columns in source.batches(range(len(source.names))):
        span = slice(first, first := first + len(columns[0]))
        yield [*columns, *(column.cells(span) for column in added)]


def _row_groups(batches: Iterator[list[Any]], schema: Any) -> Iterator[Any]:
    group, size, most = [], 0, batch_bytes(_ROW_GROUP_BYTES) // 2
    for columns in batches:
        group.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        if (size := size + group[-1].get_total_buffer_size()) >= most:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _with_text_names(schema: Any) -> Any:
    """Declare the column names to be text, or pandas would cast the added ones to the old type."""
    if not (described := schema.pandas_metadata) or not described.get("column_indexes"):
        return schema
    levels = described["column_indexes"]
    name = levels[0].get("name") if len(levels) == 1 else None
    as_text = {"pandas_type": "unicode", "numpy_type": "object", "metadata": {"encoding": "UTF-8"}}
    described["column_indexes"] = [{"name": name, "field_name": name, **as_text}]
    return schema.with_metadata(schema.metadata | {b"pandas": json.dumps(described)})


def _write_parquet(source: Source, added: Sequence[AddedColumn], draft: Path) -> None:
    schema = _with_text_names(source.schema)
    for column in added:
        schema = schema.append(pa.field(column.name, column.cells(slice(0)).type))
    if source.is_text:  # Few readers take a name that is empty or repeated.
        schema = pa.schema(zip(_distinct(schema.names), schema.types, strict=True))
    # Trying a dictionary on a column of measurements is half the time of writing it.
    repeating = [own.name for own in schema if not pa.types.is_floating(own.type)]
    groups = _row_groups(_widened(source, added), schema)
    with (
        pq.ParquetWriter(draft, schema, use_dictionary=repeating) as writer,
        ThreadPoolExecutor(1) as reader,
    ):
        # PyArrow writes on one thread, so another reads the next rows meanwhile.
        coming = reader.submit(next, groups, None)
        while (group := coming.result()) is not None:
            coming = reader.submit(next, groups, None)
            writer.write_table(group)


def _distinct(names: list[str]) -> list[str]:
    given, taken = set(names), dict[str, None]()
    for index, name in enumerate(names):
        new, count = name or f"column{index}", 0
        while new in taken or (new != name and new in given):
            count += 1
            new = f"{name or 'column'}_{count}"
        taken[new] = None
    return list(taken)


def _write_text(source: Source, added: Sequence[AddedColumn], output: Output, draft: Path) -> int:
    """Write delimited text, and return the number of formulas that were marked as text."""
    # Tabs go only where the name says so, or says nothing.
    suffix, own = draft.suffix, "\t" if source.delimiter == WHITESPACE else source.delimiter
    delimiter = "\t" if suffix == ".tsv" else "," if own == "\t" and suffix == ".csv" else own
    needs_quotes = rf'^$|["\r\n\x{{{ord(delimiter):x}}}]'
    may_be_in_numbers = delimiter.isalnum() or delimiter in ".+-"

    def escaped(cells: Any, is_bare: bool) -> tuple[Any, int]:
        text = as_strings(cells)
        is_number = is_bare or pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
        if is_number and not may_be_in_numbers:
            return text, 0
        n_marked = 0
        if not output.keep_formulas:
            runs = pc.match_substring_regex(text, _FORMULA)
            if n_marked := runs.true_count:
                text = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
        if (quoted := pc.match_substring_regex(text, needs_quotes)).true_count:
            doubled = pc.replace_substring(text, '"', '""')
            text = pc.if_else(quoted, pc.binary_join_element_wise('"', doubled, '"', ""), text)
        return text, n_marked

    def lines(columns: list[Any]) -> tuple[Any, int]:
        found = [escaped(own, at in source.bare_numbers) for at, own in enumerate(columns)]
        *texts, last = (text for text, _ in found)
        last = pc.binary_join_element_wise(last, "\n", "", null_handling="replace")
        joined = pc.binary_join_element_wise(*texts, last, delimiter, null_handling="replace")
        # The lines of a new array lie end to end in its buffer.
        n_bytes = pc.sum(pc.binary_length(joined)).as_py()
        return joined.buffers()[2][:n_bytes], sum(count for _, count in found)

    names = [*source.names, *(column.name for column in added)]
    header, n_marked = escaped(pa.array([name or None for name in names], pa.string()), False)
    with draft.open("wb") as file:
        file.write((delimiter.join(header.fill_null("").to_pylist()) + "\n").encode())
        for text, count in map_in_order(lines, _widened(source, added)):
            file.write(text)
            n_marked += count
    return n_marked
