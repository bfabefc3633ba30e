"""Writing a table's rows with one more column."""

import os
import tempfile
from pathlib import Path

import duckdb
import numpy as np

from coterie._types import Labels
from coterie.cli._reading import Table

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_PARQUET_SUFFIXES = (".parquet", ".pq")
# What a spreadsheet runs: a leading sign of these, unless the cell is just a number.
_FORMULA = r"^[=@\t\r]|^[-+].*[^\d\s.,eE%+-]|^[-+].*[\d.][-+]"


def check_output(output: Path, source: Path, table: Table, label_name: str) -> None:
    """Refuse before the work what could not be written after it."""
    suffixes = (*_TEXT_SUFFIXES, *_PARQUET_SUFFIXES, *([] if table.array is None else [".npy"]))
    if output.suffix.lower() not in suffixes:
        raise ValueError(
            f"cannot tell the format of {output}; end its name in one of {', '.join(suffixes)}"
        )
    if not output.parent.is_dir():
        raise ValueError(f"the folder {output.parent} does not exist; create it first")
    if output.exists() and output.samefile(source):
        raise ValueError(f"{output} is the input; give -o another name")
    if label_name in map(str.lower, table.names):
        raise ValueError(f"{source} has a column {label_name!r} already; rename or remove it")


def write_labelled(
    table: Table, label_name: str, labels: Labels, output: Path, keep_formulas: bool
) -> list[str]:
    """Write all of the file or none of it, and return what the user should be told."""
    suffix, notices = output.suffix.lower(), []
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".coterie-") as folder:
        draft = os.path.abspath(os.path.join(folder, "draft" + suffix))
        if table.array is not None and suffix == ".npy":
            # float32 holds any label below 2^24, and need not double the file.
            dtype = np.float32 if table.array.dtype == np.float32 and labels.max() < 2**24 else None
            np.save(draft, np.hstack([table.array, labels[:, None]], dtype=dtype))
        else:
            _register(table, labels)
            names = [*table.names, label_name]
            if suffix in _PARQUET_SUFFIXES:
                _write_parquet(table, names, draft)
            elif n_quoted := _write_text(table, names, draft, keep_formulas):
                notices.append(
                    f"put ' before {n_quoted} cell(s) that a spreadsheet would run as a formula; "
                    "--keep-formulas turns that off"
                )
        os.replace(draft, output)
    return notices


def _register(table: Table, labels: Labels) -> None:
    """Make the view `labelled`: the cells, and the labels as the next column."""
    added = {f"c{len(table.names)}": labels}
    if table.array is None:
        table.database.register("labels", added)
        table.database.execute("CREATE VIEW labelled AS SELECT * FROM cells POSITIONAL JOIN labels")
    else:
        dtype = (
            np.float32 if table.array.dtype == np.float16 else table.array.dtype.newbyteorder("=")
        )
        columns = {
            f"c{place}": np.array(column, dtype) for place, column in enumerate(table.array.T)
        }
        table.database.register("labelled", columns | added)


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
    delimiter = (
        "\t" if path.endswith(".tsv") else "," if table.delimiter == "\t" else table.delimiter
    )
    rows.write_csv(path, sep=delimiter, header=False)
    return n_quoted
