"""From files and data frames to Arrow batches, and from batches back to files.

This package knows nothing of models.
"""

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Reading a table needs PyArrow; install it with: pip install pyarrow", name="pyarrow"
    ) from error

from coterie._io._delimited import WHITESPACE
from coterie._io._frames import frame_source
from coterie._io._reading import PARQUET_SUFFIXES, read_file, unpacked_name
from coterie._io._source import FileFormat, Source, is_text_type, map_in_order
from coterie._io._text import (
    as_flags,
    as_strings,
    bare_numbers,
    is_missing_word,
    matches,
    plain_numbers,
    stored_cells,
    trimmed,
)
from coterie._io._writing import (
    STANDARD,
    TEXT_SUFFIXES,
    AddedColumn,
    Output,
    check_output,
    write_table,
)

__all__ = [
    "PARQUET_SUFFIXES",
    "STANDARD",
    "TEXT_SUFFIXES",
    "WHITESPACE",
    "AddedColumn",
    "FileFormat",
    "Output",
    "Source",
    "as_flags",
    "as_strings",
    "bare_numbers",
    "check_output",
    "frame_source",
    "is_missing_word",
    "is_text_type",
    "map_in_order",
    "matches",
    "plain_numbers",
    "read_file",
    "stored_cells",
    "trimmed",
    "unpacked_name",
    "write_table",
]
