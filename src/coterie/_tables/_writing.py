"""Writing a table's rows with one more column."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from coterie._common import Labels, replacing
from coterie._tables._delimited import WHITESPACE
from coterie._tables._model import UNLABELLED
from coterie._tables._reading import PARQUET_SUFFIXES
from coterie._tables._spelling import as_strings
from coterie._tables._table import Table, batch_bytes, map_in_order
from coterie.core._blockwise import spans_of

STANDARD = Path("-")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
# What a spreadsheet runs: a leading sign of these, unless the cell is just a number.
_FORMULA = r"^[=@\t\r]|^[-+].*[^\d\s.,eE%+-]|^[-+].*[\d.][-+]"
_ROW_GROUP_BYTES = 1 << 25


class Output(NamedTuple):
    path: Path
    label_name: str
    keep_formulas: bool
    classes: NDArray[Any] | None = None  # If given, labels are places among these.
    score_name: str | None = None  # Of one more column, after the labels.
    scores: NDArray[Any] | None = None

    @property
    def names(self) -> list[str]:
        return [self.label_name, *filter(None, [self.score_name])]


def check_output(output: Output, table: Table) -> None:
    """Refuse before the work what could not be written after it."""
    suffix, is_numeric = (
        output.path.suffix.lower(),
        output.classes is None or output.classes.dtype.kind in "biuf",
    )
    suffixes = (
        *TEXT_SUFFIXES,
        *PARQUET_SUFFIXES,
        *([".npy"] if table.array is not None and is_numeric and not output.score_name else []),
    )
    if output.path != STANDARD and suffix not in suffixes:
        raise ValueError(
            f"cannot write {output.path} in that format; end its name in one of "
            f"{', '.join(suffixes)}"
        )
    for name in output.names:
        if name.lower() in map(str.lower, table.names):
            raise ValueError(
                f"there is a column {name!r} already; name the new one with --label-column"
            )


def write_labelled(table: Table, labels: Labels, output: Output, scratch: Path) -> None:
    """Write all of the file or none of it."""
    if output.path == STANDARD:
        _write(table, labels, output, draft := scratch / "output")
        with draft.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        with replacing(output.path) as draft:
            _write(table, labels, output, draft)


def _write(table: Table, labels: Labels, output: Output, draft: Path) -> None:
    if table.array is not None and draft.suffix == ".npy":
        return _write_array(table.array, labels, output.classes, draft)
    if draft.suffix in PARQUET_SUFFIXES:
        _write_parquet(table, labels, output, draft)
    elif n_quoted := _write_text(table, labels, output, draft):
        table.notices.append(
            f"put ' before {n_quoted} cell(s) that a spreadsheet would run as a formula; "
            "--keep-formulas turns that off"
        )


def _write_array(
    array: NDArray[Any], labels: Labels, classes: NDArray[Any] | None, draft: Path
) -> None:
    """NaN stands for no label."""
    # float32 holds any whole number below 2^24, and need not double the file.
    values = np.array([labels.max()]) if classes is None else classes
    exact = array.dtype == np.float32 and (values.astype(np.float32) == values).all()
    whole = array.dtype.kind in "biu" and values.dtype.kind in "biu" and labels.min() > UNLABELLED
    dtype = (
        np.result_type(array, values, np.int32)
        if whole
        else np.dtype(np.float32 if exact else np.float64)
    )
    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(array), array.shape[1] + 1)}
    with draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans_of(*array.shape):
            blank = labels[span] == UNLABELLED
            added = labels[span] if classes is None else classes[np.where(blank, 0, labels[span])]
            added = added if whole else np.where(blank, np.nan, added)
            rows = np.hstack([array[span], added[:, None]], dtype=dtype, casting="unsafe")
            file.write(np.ascontiguousarray(rows).data)  # NumPy's `tofile` can lose an error.


def _label_column(labels: Labels, classes: NDArray[Any] | None) -> Any:
    places = pa.array(np.asarray(labels), pa.int32(), mask=np.asarray(labels == UNLABELLED))
    return places if classes is None else pa.array(classes.tolist()).take(places)


def _labelled(table: Table, labels: Labels, output: Output) -> Iterator[list[Any]]:
    """Batches of all the columns, and then the labels and any scores."""
    first = 0
    for columns in table.batches(range(len(table.names))):
        span = slice(first, first := first + len(columns[0]))
        scores = [] if output.scores is None else [pa.array(output.scores[span], from_pandas=True)]
        yield [*columns, _label_column(labels[span], output.classes), *scores]


def _row_groups(batches: Iterator[list[Any]], schema: Any) -> Iterator[Any]:
    group, size, most = [], 0, batch_bytes(_ROW_GROUP_BYTES) // 2
    for columns in batches:
        group.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        if (size := size + group[-1].get_total_buffer_size()) >= most:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _write_parquet(table: Table, labels: Labels, output: Output, draft: Path) -> None:
    label_type = _label_column(labels[:0], output.classes).type
    schema = table.schema.append(pa.field(output.label_name, label_type))
    if output.score_name:
        schema = schema.append(pa.field(output.score_name, pa.float64()))
    if table.is_text:  # Few readers take a name that is empty or repeated.
        schema = pa.schema(zip(_distinct(schema.names), schema.types, strict=True))
    # Trying a dictionary on a column of measurements is half the time of writing it.
    repeating = [own.name for own in schema if not pa.types.is_floating(own.type)]
    groups = _row_groups(_labelled(table, labels, output), schema)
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
    for place, name in enumerate(names):
        new, count = name or f"column{place}", 0
        while new in taken or (new != name and new in given):
            count += 1
            new = f"{name or 'column'}_{count}"
        taken[new] = None
    return list(taken)


def _write_text(table: Table, labels: Labels, output: Output, draft: Path) -> int:
    """Returns the number of cells that were marked as text."""
    # Tabs go only where the name says so, or says nothing.
    suffix, own = draft.suffix, "\t" if table.delimiter == WHITESPACE else table.delimiter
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
        found = [escaped(own, place in table.bare_numbers) for place, own in enumerate(columns)]
        *texts, last = (text for text, _ in found)
        last = pc.binary_join_element_wise(last, "\n", "", null_handling="replace")
        joined = pc.binary_join_element_wise(*texts, last, delimiter, null_handling="replace")
        # The lines of a new array lie end to end in its buffer.
        n_bytes = pc.sum(pc.binary_length(joined)).as_py()
        return joined.buffers()[2][:n_bytes], sum(count for _, count in found)

    names = pa.array([name or None for name in [*table.names, *output.names]], pa.string())
    header, n_marked = escaped(names, False)
    with draft.open("wb") as file:
        file.write((delimiter.join(header.fill_null("").to_pylist()) + "\n").encode())
        for text, count in map_in_order(lines, _labelled(table, labels, output)):
            file.write(text)
            n_marked += count
    return n_marked
