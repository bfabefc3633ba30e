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

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 200


@dataclass
class Table:
    """The rows are in the DuckDB table `cells`, or in `array` if they came from a .npy file."""

    database: duckdb.DuckDBPyConnection
    names: list[str]
    delimiter: str = ","
    array: NDArray[Any] | None = None
    notices: list[str] = field(default_factory=list)


class _Layout(NamedTuple):
    delimiter: str
    n_above: int  # Rows above the header, not counting empty ones.
    header: list[str]


def read_table(path: Path, skip_rows: int | None, encoding: str) -> Table:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    match path.suffix.lower():
        case ".npy":
            table = _read_array(database, path)
        case ".parquet" | ".pq":
            source = database.read_parquet(_literal(path), hive_partitioning=False)
            places = ", ".join(f"#{place + 1} AS c{place}" for place in range(len(source.columns)))
            source.project(places).to_table("cells")
            table = Table(database, source.columns)
        case _:
            table = _read_text(database, path, skip_rows, encoding)
    if table.array is None and not database.execute("SELECT 1 FROM cells LIMIT 1").fetchall():
        raise ValueError(f"{path} has no rows of data")
    return table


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
    return Table(database, [f"x{column}" for column in range(rows.shape[1])], array=rows)


def _read_text(
    database: duckdb.DuckDBPyConnection, path: Path, skip_rows: int | None, encoding: str
) -> Table:
    if encoding not in ("utf-8", "utf-16", "latin-1"):
        raise ValueError(f"--encoding is utf-8, utf-16 or latin-1, not {encoding!r}")
    try:
        with path.open(encoding=encoding, newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
        delimiter, n_above, header = _find_layout(sample, skip_rows, path)
    except (UnicodeError, csv.Error):
        raise ValueError(
            f"{path} is not {encoding} text; name its --encoding, or save it as CSV or Parquet"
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
    table = Table(database, [name.strip() for name in header], delimiter)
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
            f"row {too_long[0]} of {path} has the cell {too_long[1]!r} beyond the header's {width} "
            f"columns; put quotes around cells that hold {delimiter!r}, or set --skip-rows"
        )
    database.execute(
        f"CREATE TABLE cells AS SELECT * EXCLUDE (c{width}) FROM lines WHERE rowid >= ?", [n_above]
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


def _find_layout(sample: str, skip_rows: int | None, path: Path) -> _Layout:
    """DuckDB's own guess takes a title, padded with delimiters, for the header."""
    lines = io.StringIO(sample, newline="").readlines()[: (skip_rows or 0) + _SAMPLE_ROWS]
    candidates = []
    for delimiter in _DELIMITERS:
        rows = _filled_rows(lines[skip_rows:], delimiter)
        if not rows:
            raise ValueError(f"{path} has no rows of data")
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
            f"{path} has {len(rows[n_above - 1])} name(s) above rows of {width} cells; quote "
            f"cells that hold {delimiter!r}, or pass over a title with --skip-rows"
        )
    return _Layout(delimiter, n_above, rows[n_above])
