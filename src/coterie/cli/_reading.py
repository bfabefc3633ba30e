"""From a file to a table of its cells, unchanged.

Inside DuckDB the columns are called c0, c1 and so on, so that no name from a file enters a query.
"""

import csv
import glob
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from coterie.core._resources import available_memory

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 200
_MOST_LISTED = 30
# DuckDB spills to disk beyond this share; the rest is for the features and the fit.
_MEMORY_SHARE = 0.3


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


class _Layout(NamedTuple):
    delimiter: str
    n_above: int  # Rows above the header, not counting empty ones.
    header: list[str]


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
            table = _read_text(database, path, title, form.skip_rows, form.encoding)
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


def _read_text(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    title: str,
    skip_rows: int | None,
    encoding: str,
) -> Table:
    if encoding not in ("utf-8", "utf-16", "latin-1"):
        raise ValueError(f"--encoding is utf-8, utf-16 or latin-1, not {encoding!r}")
    try:
        with path.open(encoding=encoding, newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
        delimiter, n_above, header = _find_layout(sample, skip_rows, title)
    except (UnicodeError, csv.Error):
        raise ValueError(
            f"{title} is not {encoding} text; name its --encoding, or save it as CSV or Parquet"
        ) from None

    # One more column than the header has shows rows that are too long.
    width = len(header)
    cells = [f"c{place}" for place in range(width + 1)]
    database.execute(
        f"""
        CREATE TABLE lines AS SELECT * FROM read_csv(
            $path, delim = $delimiter, encoding = $encoding, columns = $columns, quote = '"',
            escape = '"', header = false, auto_detect = false, null_padding = true,
            strict_mode = false, parallel = false, hive_partitioning = false)
        WHERE trim(concat({", ".join(cells)}), ' \t') <> ''
        """,
        {
            "path": _literal(path),
            "delimiter": delimiter,
            "encoding": encoding,
            "columns": dict.fromkeys(cells, "VARCHAR"),
        },
    )
    table = Table(database, [name.strip() for name in header], delimiter=delimiter)
    if n_above:
        table.notices.append(
            f"skipped {n_above} line(s) above the header {delimiter.join(header)[:60]!r}"
        )
    # pandas numbers the columns of a frame that has no names.
    if all(map(_is_number, header)) and table.names != list(map(str, range(width))):
        table.names = [f"x{column}" for column in range(width)]
        table.notices.append(
            "the first row holds only numbers, so it is read as data, not as a header"
        )
    else:
        n_above += 1
    too_long = database.execute(
        f"SELECT rowid + 1 - $1, c{width} FROM lines WHERE rowid >= $1 AND trim(c{width}) <> '' "
        "LIMIT 1",
        [n_above],
    ).fetchone()
    if too_long:
        raise ValueError(
            f"row {too_long[0]} of {title} has the cell {too_long[1]!r} beyond the header's "
            f"{width} columns; put quotes around cells that hold {delimiter!r}, or set --skip-rows"
        )
    _store(
        database, database.sql(f"SELECT * EXCLUDE (c{width}) FROM lines WHERE rowid >= {n_above}")
    )
    database.execute("DROP TABLE lines")
    return table


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _n_filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _filled_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [row for row in csv.reader(lines, delimiter=delimiter) if _n_filled(row)]


def _find_layout(sample: str, skip_rows: int | None, title: str) -> _Layout:
    """DuckDB's own guess takes a title, padded with delimiters, for the header."""
    lines = io.StringIO(sample, newline="").readlines()[: (skip_rows or 0) + _SAMPLE_ROWS]
    candidates = []
    for delimiter in _DELIMITERS:
        rows = _filled_rows(lines[skip_rows:], delimiter)
        if not rows:
            raise ValueError(f"{title} has no rows of data")
        width, n_alike = Counter(map(len, rows)).most_common(1)[0]
        # Decimal commas split the rows too, but not the header, and seldom all rows alike.
        candidates.append(((width > 1, n_alike, delimiter != ","), delimiter, width, rows))
    (is_split, *_), delimiter, width, rows = max(candidates, key=lambda candidate: candidate[0])
    if not is_split:
        delimiter, rows = ",", _filled_rows(lines[skip_rows:], ",")
    if skip_rows is not None:
        return _Layout(delimiter, len(_filled_rows(lines[:skip_rows], delimiter)), rows[0])
    fullest = min(width, max(map(_n_filled, rows)))

    def is_title(row: list[str]) -> bool:
        """A header may leave some columns unnamed, as pandas does the first, but not most."""
        alone = _n_filled(row) == 1 < fullest and bool(row[0].strip())
        return alone or len(row) < width or 2 * _n_filled(row) < fullest

    n_above = next((place for place, row in enumerate(rows) if not is_title(row)), 0)
    if n_above and all(map(_is_number, rows[n_above])):
        raise ValueError(
            f"{title} has {len(rows[n_above - 1])} name(s) above rows of {width} cells; quote "
            f"cells that hold {delimiter!r}, or pass over a title with --skip-rows"
        )
    return _Layout(delimiter, n_above, rows[n_above])
