"""Opening a file of any supported format as a `Source`."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from coterie._common import Message, Option, TableError
from coterie._io import _arff, _excel, _libsvm
from coterie._io._delimited import MAX_LINE_LENGTH, WHITESPACE, read_batches
from coterie._io._frames import array_source
from coterie._io._layout import find_layout
from coterie._io._parquet import SUFFIXES as PARQUET_SUFFIXES
from coterie._io._parquet import read_parquet, read_parts
from coterie._io._source import FileFormat, Source, batch_bytes, stored_source

__all__ = ["PARQUET_SUFFIXES", "read_file", "unpacked_name"]

_CODECS = {".gz": "gzip", ".zst": "zstd"}
# How the files of gzip, bzip2, xz, Zstandard and zip begin.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|PK\x03\x04")
_SAMPLE_LINES = 200
_FEWEST_SAMPLE_LINES = 8
_SAMPLE_CHARACTERS = 1 << 20
# Lines that start with # are comments, unless they go on for longer than any comment would.
_COMMENT_CHARACTERS = 1 << 26
# A piece of text should stay in cache, and yet give each column enough cells to pay for a call.
_PIECE_BYTES = 1 << 21
_PIECE_BYTES_PER_COLUMN = 1 << 14


def read_file(path: Path, title: str, form: FileFormat, scratch: Path) -> Source:
    """Open a file. `title` names it in messages, and `scratch` takes what memory cannot hold."""
    suffix = path.suffix.lower()
    if form.sheet is not None and suffix not in _excel.SUFFIXES:
        raise TableError(f"{title} is no .xlsx workbook; leave out ", Option("sheet"))
    if path.is_dir():
        source = read_parts(path, scratch)
    elif suffix in PARQUET_SUFFIXES:
        source = read_parquet(path, scratch)
    elif suffix == ".npy":
        source = _read_array(path)
    elif suffix in _excel.SUFFIXES:
        notices = _excel.sheet_as_csv(path, form.sheet, text := scratch / "sheet.csv")
        source = _read_text(text, title, form._replace(delimiter=",", encoding=None), scratch)
        source.notices[:0] = notices
    elif suffix in (".xls", ".xlsb", ".ods"):
        raise ValueError(f"{title} is not in a format that coterie reads; save it as .xlsx or CSV")
    else:
        source = _read_text(path, title, form, scratch)
    if not source.n_rows:
        raise ValueError(f"{title} has no rows of data")
    source.form, source.scratch = form, scratch
    return source


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _CODECS else path


def _read_array(path: Path) -> Source:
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
    return array_source(array.reshape(len(array), -1))


def _read_text(path: Path, title: str, form: FileFormat, scratch: Path) -> Source:
    try:
        with _open_text(path, title, form.encoding) as file:
            return _parse_text(
                _Text(file, title), unpacked_name(path).suffix.lower(), form, scratch
            )
    except UnicodeError as error:
        tried = form.encoding or getattr(error, "encoding", "Unicode")
        raise TableError(
            f"{title} is not {tried} text; name its ",
            Option("encoding"),
            ", such as cp1252, or save it as CSV in UTF-8",
        ) from None
    except OSError as error:
        if error.errno or path.suffix.lower() not in _CODECS:
            raise
        raise ValueError(
            f"{title} is cut short, or not compressed as its name says ({error}); fetch it "
            "again, or unpack it first"
        ) from None


def _open_text(path: Path, title: str, encoding: str | None) -> TextIO:
    codec = _CODECS.get(path.suffix.lower())
    stream = io.BufferedReader(pa.input_stream(path.open("rb"), compression=codec))
    try:
        if _COMPRESSED.match(start := stream.peek(10)):
            raise ValueError(
                f"{title} is compressed; unpack it first, or end its name in .gz, .zst or .xlsx "
                "if it is one of those"
            )
        # The standard library's call gives the encoding of a byte-order mark, or else UTF-8.
        return io.TextIOWrapper(stream, encoding or json.detect_encoding(start), newline="")
    except LookupError:
        stream.close()
        raise TableError(
            Option("encoding", encoding), " is unknown; try cp1252 or utf-16"
        ) from None
    except BaseException:
        stream.close()
        raise


class _Text:
    """An open text file, which never gives a line beyond the limit."""

    def __init__(self, file: TextIO, title: str) -> None:
        self.file, self.title = file, title

    def line(self) -> str:
        if len(line := self.file.readline(MAX_LINE_LENGTH + 1)) > MAX_LINE_LENGTH:
            raise ValueError(
                f"{self.title} has a line of over {MAX_LINE_LENGTH:,} characters, which is the "
                "limit; check that it is a table with a row on each line"
            )
        return line

    def lines(self) -> Iterator[str]:
        return iter(self.line, "")

    def pieces(self, read_ahead: Iterator[str], width: int) -> Iterator[str]:
        """Yield the lines that were read ahead and then the rest, cut at the ends of lines."""
        size = batch_bytes(min(max(_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * width), MAX_LINE_LENGTH))
        start = "".join(read_ahead)
        while piece := "".join([start, self.file.read(size), self.line()]):
            yield piece if piece.endswith(("\n", "\r")) else piece + "\n"
            start = ""


def _sample(lines: Iterator[str]) -> list[str]:
    """Return the first lines. Empty ones and comments, which may be many, do not count."""
    sample, n_lines, n_characters = [], 0, 0
    for line in lines:
        sample.append(line)
        n_characters += len(line)
        is_comment = line.strip()[:1] in ("", "%", "#") and n_characters < _COMMENT_CHARACTERS
        n_lines += not is_comment
        is_long = n_characters > _SAMPLE_CHARACTERS and n_lines >= _FEWEST_SAMPLE_LINES
        if n_lines == _SAMPLE_LINES or is_long:
            break
    return sample


def _parse_text(text: _Text, suffix: str, form: FileFormat, scratch: Path) -> Source:
    title, lines = text.title, itertools.chain([text.line().removeprefix("\ufeff")], text.lines())
    sample = _sample(itertools.islice(lines, form.skip_rows, None))
    head = iter(sample)
    if suffix == ".arff" or _arff.is_arff(sample):
        attributes = _arff.read_attributes(itertools.chain(head, text.lines()), title)
        return _arff.read_arff(attributes, text.pieces(head, len(attributes)), title, scratch)
    if not form.delimiter and (suffix in _libsvm.SUFFIXES or _libsvm.is_libsvm(sample)):
        return _libsvm.read_libsvm(text.pieces(head, 1), title, scratch)
    layout, notices = find_layout(sample, form, title)
    if not form.delimiter and layout.delimiter == "\t" and _has_doubled_tabs(sample):
        cause = "two tabs in a row are read as a missing cell; if they only line the columns up, "
        notices.append(Message(cause, "give ", Option("delimiter", WHITESPACE)))
    pieces = text.pieces(iter(sample[layout.n_lines_above :]), len(layout.names))
    return stored_source(
        read_batches(map(str.encode, pieces), layout, title),
        pa.schema([(name, pa.string()) for name in layout.names]),
        scratch,
        delimiter=layout.delimiter,
        is_text=True,
        has_header=layout.has_header,
        declared={0: "index"} if layout.has_row_names else {},
        notices=notices,
    )


def _has_doubled_tabs(lines: list[str]) -> bool:
    """Return whether the rows differ in their number of tabs, but not of non-empty cells."""
    rows = [line.strip("\r\n").split("\t") for line in lines if line.strip()]
    return len({sum(map(bool, row)) for row in rows}) == 1 < len({len(row) for row in rows})
