"""Writing a table's rows with one more column."""

import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from coterie._atomic import replacing
from coterie._blockwise._blocks import spans_of
from coterie._table_model import UNLABELLED
from coterie._types import Labels
from coterie.cli._reading import Table

STANDARD = Path("-")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".pq")
# What a spreadsheet runs: a leading sign of these, unless the cell is just a number.
_FORMULA = r"^[=@\t\r]|^[-+].*[^\d\s.,eE%+-]|^[-+].*[\d.][-+]"


class Output(NamedTuple):
    path: Path
    label_name: str
    keep_formulas: bool
    classes: NDArray[Any] | None = None  # If given, labels are places among these.


def check_output(output: Output, table: Table) -> None:
    """Refuse before the work what could not be written after it."""
    suffix, is_numeric = (
        output.path.suffix.lower(),
        output.classes is None or output.classes.dtype.kind in "biuf",
    )
    suffixes = (
        *TEXT_SUFFIXES,
        *PARQUET_SUFFIXES,
        *([".npy"] if table.array is not None and is_numeric else []),
    )
    if output.path != STANDARD and suffix not in suffixes:
        raise ValueError(
            f"cannot write {output.path} in that format; end its name in one of "
            f"{', '.join(suffixes)}"
        )
    if output.label_name.lower() in map(str.lower, table.names):
        raise ValueError(
            f"there is a column {output.label_name!r} already; name the new one with --label-column"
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
    _register(table, labels, output.classes)
    names = [*table.names, output.label_name]
    if draft.suffix in PARQUET_SUFFIXES:
        _write_parquet(table, names, str(draft))
    elif n_quoted := _write_text(table, names, str(draft), output.keep_formulas):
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
            np.hstack([array[span], added[:, None]], dtype=dtype, casting="unsafe").tofile(file)


def _register(table: Table, labels: Labels, classes: NDArray[Any] | None) -> None:
    """Make the view `labelled`: the cells, and the labels as the next column."""
    database, label = table.database, f"nullif(label, {UNLABELLED})"
    if classes is not None:
        database.execute("SET VARIABLE classes = ?", [classes.tolist()])
        label = f"getvariable('classes')[{label} + 1]"
    columns: dict[str, NDArray[Any]] = {"label": labels}
    if table.array is not None:
        dtype = (
            np.float32 if table.array.dtype == np.float16 else table.array.dtype.newbyteorder("=")
        )
        columns |= {
            f"c{place}": np.asarray(column, dtype) for place, column in enumerate(table.array.T)
        }
    database.register("added", columns)
    rows = "added" if table.array is not None else "cells POSITIONAL JOIN added"
    database.execute(
        f"CREATE VIEW labelled AS SELECT * EXCLUDE (label), {label} AS c{len(table.names)} FROM "
        f"{rows}"
    )


def _write_parquet(table: Table, names: list[str], path: str) -> None:
    named = (
        duckdb.ColumnExpression(f"c{place}").alias(name or f"column{place}")
        for place, name in enumerate(names)
    )
    table.database.sql("FROM labelled").select(*named).write_parquet(path)


def _write_text(table: Table, names: list[str], path: str, keep_formulas: bool) -> int:
    """Returns the number of cells that were marked as text."""
    database = table.database
    # The header goes out as a row of values, which keeps repeated and empty names as they are.
    header = ", ".join(f"nullif(?, '') AS c{place}" for place in range(len(names)))
    database.execute(f"CREATE TABLE header AS SELECT {header}", names)
    rows = database.sql("FROM header UNION ALL SELECT COLUMNS(*)::VARCHAR FROM labelled")
    n_quoted = 0
    if not keep_formulas:
        runs = f"regexp_matches(COLUMNS(*), '{_FORMULA}')"
        n_quoted = sum(count or 0 for count in rows.aggregate(f"count_if({runs})").fetchall()[0])
        if n_quoted:
            rows = rows.project(f"if({runs}, '''' || COLUMNS(*), COLUMNS(*))")
    # Tabs go only where the name says so, or says nothing.
    suffix, own = Path(path).suffix, table.delimiter
    delimiter = "\t" if suffix == ".tsv" else "," if own == "\t" and suffix == ".csv" else own
    rows.write_csv(path, sep=delimiter, header=False)
    return n_quoted
