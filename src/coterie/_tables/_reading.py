"""From a file of any format that we read to a table of its cells."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coterie._tables import _arff, _libsvm
from coterie._tables._delimited import read_batches
from coterie._tables._layout import find_layout
from coterie._tables._parquet import read_parquet
from coterie._tables._table import FileFormat, Table, batch_bytes, stored_table
from coterie.core._blockwise import spans_of

PARQUET_SUFFIXES = (".parquet", ".pq")
CODECS = {".gz": "gzip", ".zst": "zstd"}
# How the files of gzip, bzip2, xz, Zstandard and zip begin.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|PK\x03\x04")
_SAMPLE_LINES = 200
_FEWEST_SAMPLE_LINES = 8
_SAMPLE_CHARACTERS = 1 << 20
# A piece of text should stay in cache, and yet give each column enough cells to pay for a call.
_PIECE_BYTES = 1 << 21
_PIECE_BYTES_PER_COLUMN = 1 << 14


def read_table(path: Path, title: str, form: FileFormat, scratch: Path) -> Table:
    """`title` names the file in messages. What memory cannot hold goes into `scratch`."""
    if path.suffix.lower() == ".npy":
        return _read_array(path)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        table = read_parquet(path, scratch)
    else:
        try:
            with _open_text(path, title, form.encoding) as file:
                table = _read_text(file, unpacked_name(path).suffix.lower(), title, form, scratch)
        except UnicodeError:
            raise ValueError(
                f"{title} is not {form.encoding} text; name its --encoding, such as cp1252, or "
                "save it as CSV or Parquet"
            ) from None
        except OSError as error:
            if error.errno or path.suffix.lower() not in CODECS:
                raise
            raise ValueError(
                f"{title} is cut short, or not compressed as its name says ({error}); fetch it "
                "again, or unpack it first"
            ) from None
    if not table.n_rows:
        raise ValueError(f"{title} has no rows of data")
    return table


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in CODECS else path


def _read_array(path: Path) -> Table:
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
    return array_table(array.reshape(len(array), -1))


def array_table(rows: NDArray[Any]) -> Table:
    # Arrow has no long double, and half floats have always been clustered as doubles.
    is_odd = rows.dtype.kind == "f" and rows.itemsize not in (4, 8)
    dtype = np.dtype(np.float64) if is_odd else rows.dtype.newbyteorder("=")

    def read(places: Sequence[int]) -> Iterator[list[Any]]:
        for span in spans_of(len(rows), len(places)):
            yield [pa.array(np.ascontiguousarray(rows[span, place], dtype)) for place in places]

    kind = pa.from_numpy_dtype(dtype)
    schema = pa.schema([(f"x{place}", kind) for place in range(rows.shape[1])])
    return Table(schema, read, len(rows), array=rows)


def _open_text(path: Path, title: str, encoding: str) -> TextIO:
    codec = CODECS.get(path.suffix.lower())
    stream = io.BufferedReader(pa.input_stream(path.open("rb"), compression=codec))
    try:
        if _COMPRESSED.match(stream.peek(10)):
            raise ValueError(
                f"{title} is compressed; unpack it first, end its name in .gz or .zst if it is one "
                "of those or, if it is a spreadsheet, save it as CSV"
            )
        return io.TextIOWrapper(stream, encoding, newline="")
    except LookupError:
        stream.close()
        raise ValueError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None
    except BaseException:
        stream.close()
        raise


def _sample(lines: Iterator[str]) -> list[str]:
    """The first lines. Empty ones and comments, which may be many, do not count."""
    sample, n_lines, n_characters = [], 0, 0
    for line in lines:
        sample.append(line)
        n_lines += line.strip()[:1] not in ("", "%")
        n_characters += len(line)
        is_long = n_characters > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_SAMPLE_LINES
        if n_lines == _SAMPLE_LINES or is_long:
            break
    return sample


def _pieces(head: Iterator[str], file: TextIO, width: int) -> Iterator[str]:
    """The lines that were read ahead and then the rest of the file, cut at the ends of lines."""
    size = batch_bytes(max(_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * width))
    start = "".join(head)
    while piece := "".join([start, file.read(size), file.readline()]):
        yield piece if piece.endswith(("\n", "\r")) else piece + "\n"
        start = ""


def _read_text(file: TextIO, suffix: str, title: str, form: FileFormat, scratch: Path) -> Table:
    lines = itertools.chain([file.readline().removeprefix("\ufeff")], file)
    sample = _sample(itertools.islice(lines, form.skip_rows, None))
    head = iter(sample)
    if suffix == ".arff" or _arff.is_arff(sample):
        attributes = _arff.read_attributes(itertools.chain(head, file), title)
        return _arff.read_arff(attributes, _pieces(head, file, len(attributes)), title, scratch)
    if not form.delimiter and (suffix in _libsvm.SUFFIXES or _libsvm.is_libsvm(sample)):
        return _libsvm.read_libsvm(_pieces(head, file, 1), title, scratch)
    layout = find_layout(sample, form, title)
    if not form.delimiter and layout.delimiter == "\t" and _has_doubled_tabs(sample):
        layout.notices.append(
            "two tabs in a row are read as a missing cell; if they only line the columns up, give "
            "--delimiter whitespace"
        )
    pieces = _pieces(iter(sample[layout.n_lines_above :]), file, len(layout.names))
    return stored_table(
        read_batches(map(str.encode, pieces), layout, title),
        pa.schema([(name, pa.string()) for name in layout.names]),
        scratch,
        delimiter=layout.delimiter,
        is_text=True,
        notices=layout.notices,
    )


def _has_doubled_tabs(lines: list[str]) -> bool:
    """Whether the rows differ in their number of tabs, but not in their number of filled cells."""
    rows = [line.strip("\r\n").split("\t") for line in lines if line.strip()]
    return len({sum(map(bool, row)) for row in rows}) == 1 < len({len(row) for row in rows})
