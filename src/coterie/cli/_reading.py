"""From a file to a table of its cells, unchanged.

Inside DuckDB the columns are called c0, c1 and so on, so that no name from a file enters a query.
"""

import csv
import glob
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from coterie.cli._layout import SPARE_COLUMNS, check_rows, find_layout, long_row_error
from coterie.core._resources import available_memory

_SAMPLE_CHARACTERS = 1 << 20
_MOST_LISTED = 30
# DuckDB spills to disk beyond this share; the rest is for the features and the fit.
_MEMORY_SHARE = 0.3
# How the files of gzip, bzip2, xz, Zstandard and zip begin.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|PK\x03\x04")


class FileFormat(NamedTuple):
    """What the flags say of a file. `decimal` is None unless it was given."""

    decimal: str | None = None
    thousands: str = ""
    na: tuple[str, ...] = ()
    skip_rows: int | None = None
    encoding: str = "utf-8"


@dataclass
class Table:
    """The rows are in `array` if they came from a .npy file, and else in DuckDB.

    There, `cells` has a column for each name, and `numbered` has each row's `place` as well.
    """

    database: duckdb.DuckDBPyConnection
    names: list[str]
    n_rows: int = 0
    delimiter: str = ","
    is_text: bool = False
    array: NDArray[Any] | None = None
    notices: list[str] = field(default_factory=list)

    def place_of(self, name: str, wanted_by: str) -> int:
        places = [place for place, own in enumerate(self.names) if own == name]
        if len(places) > 1:
            raise ValueError(
                f"{len(places)} columns are called {name!r}, which {wanted_by} names; rename all "
                "but one"
            )
        if not places:
            listed = ", ".join(self.names[:_MOST_LISTED]) + ", ..." * (
                len(self.names) > _MOST_LISTED
            )
            raise ValueError(
                f"there is no column {name!r}, which {wanted_by} names; the columns are {listed}"
            )
        return places[0]


def read_table(path: Path, title: str, form: FileFormat, scratch: Path, n_threads: int) -> Table:
    """`title` names the file in messages. What memory cannot hold goes into `scratch`."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "threads": n_threads,
        "temp_directory": str(scratch / "duckdb"),
        "memory_limit": f"{int(_MEMORY_SHARE * available_memory())}B",
    }
    database = duckdb.connect(config=settings)
    database.execute("SET enable_progress_bar = false")
    database.execute("SET enable_external_file_cache = false")  # The system has one already.
    match path.suffix.lower():
        case ".npy":
            return _read_array(database, path)
        case ".parquet" | ".pq":
            table = _read_parquet(database, path)
        case _:
            table = _read_text(database, path, title, form, scratch)
    ((table.n_rows,),) = database.execute("SELECT count(*) FROM cells").fetchall()
    if not table.n_rows:
        raise ValueError(f"{title} has no rows of data")
    return table


def _store(database: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation) -> None:
    rows.to_table("cells")
    database.execute("CREATE VIEW numbered AS SELECT *, rowid AS place FROM cells")


def _read_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Table:
    """The rows stay in the file, unless their numbers there are of no use."""
    source = database.read_parquet(_literal(path), hive_partitioning=False)
    places = ", ".join(f"#{place + 1} AS c{place}" for place in range(len(source.columns)))
    cells = source.project(places)
    is_blank = " AND ".join(
        f"coalesce(trim(c{place}), '') = ''" if str(kind) == "VARCHAR" else f"c{place} IS NULL"
        for place, kind in enumerate(source.types)
    )
    if cells.filter(is_blank).limit(1).project("1").fetchall() or "file_row_number" in map(
        str.lower, source.columns
    ):
        _store(database, cells.filter(f"NOT ({is_blank})"))
    else:
        cells.create_view("cells")
        numbered = database.read_parquet(
            _literal(path), hive_partitioning=False, file_row_number=True
        )
        numbered.project(f"{places}, file_row_number AS place").create_view("numbered")
    return Table(database, source.columns)


def _literal(path: Path) -> str:
    """DuckDB reads a path as a pattern or an address."""
    return glob.escape(str(path.resolve()))


def _read_array(database: duckdb.DuckDBPyConnection, path: Path) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{path} is not a .npy file of numbers ({error}); write it with numpy.save"
        ) from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or array.size == 0:
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}; it must be rows of real numbers"
        )
    rows = array.reshape(len(array), -1)
    return Table(database, [f"x{column}" for column in range(rows.shape[1])], len(rows), array=rows)


def _as_utf8(path: Path, encoding: str, scratch: Path) -> Path:
    """DuckDB knows few encodings, and not the one in which Excel saves."""
    if encoding == "utf-8":
        return path
    try:
        source = path.open(encoding=encoding, newline="")
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None
    with source, (copy := scratch / "decoded").open("w", encoding="utf-8", newline="") as file:
        shutil.copyfileobj(source, file)
    return copy


def _read_text(
    database: duckdb.DuckDBPyConnection, path: Path, title: str, form: FileFormat, scratch: Path
) -> Table:
    with path.open("rb") as raw:
        if _COMPRESSED.match(raw.read(10)):
            raise ValueError(
                f"{title} is compressed; unpack it first or, if it is a spreadsheet, save it as CSV"
            )
    try:
        path = _as_utf8(path, form.encoding, scratch)
        with path.open(encoding="utf-8", newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
            layout = find_layout(sample, form.skip_rows, form.decimal, title)
            file.seek(0)
            check_rows(file, layout, title)
    except (UnicodeError, csv.Error):
        raise ValueError(
            f"{title} is not {form.encoding} text; name its --encoding, such as cp1252, or save it "
            "as CSV or Parquet"
        ) from None

    delimiter, width = layout.delimiter, len(layout.names)
    cells = [f"c{place}" for place in range(width + SPARE_COLUMNS)]
    database.execute(
        f"""
        CREATE TABLE lines AS SELECT * FROM read_csv(
            $path, delim = $delimiter, columns = $columns, quote = '"',
            escape = '"', header = false, auto_detect = false, null_padding = true,
            strict_mode = false, parallel = false, hive_partitioning = false)
        WHERE trim(concat({", ".join(cells)}), ' \t') <> ''
        """,
        {
            "path": _literal(path),
            "delimiter": delimiter,
            "columns": dict.fromkeys(cells, "VARCHAR"),
        },
    )
    beyond = ", ".join(f"nullif(trim({cell}), '')" for cell in cells[width:])
    too_long = database.execute(
        f"SELECT rowid + 1 - $1, coalesce({beyond}) AS cell FROM lines "
        "WHERE rowid >= $1 AND cell IS NOT NULL LIMIT 1",
        [layout.n_above],
    ).fetchone()
    if too_long:
        raise long_row_error(too_long[0], too_long[1], layout, title)
    kept = f"SELECT {', '.join(cells[:width])} FROM lines WHERE rowid >= {layout.n_above}"
    _store(database, database.sql(kept))
    database.execute("DROP TABLE lines")
    return Table(database, layout.names, delimiter=delimiter, is_text=True, notices=layout.notices)
