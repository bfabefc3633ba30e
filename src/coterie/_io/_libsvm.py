"""LIBSVM text: in each row a label, and then index:value for each feature that is not 0."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coterie._io._source import Source, map_in_order, stored_source
from coterie._io._text import as_flags, matches, plain_numbers
from coterie.core._data import MAX_LENGTH, starts_of

SUFFIXES = (".libsvm", ".svm", ".svmlight")
_ROW = re.compile(r"[-+\d.,eE]+(\s+(qid|\d+):[-+\d.eE]+)*")
_ENDS_IN_TIME = re.compile(r"[^:]*(\s+([01]?\d|2[0-4]):[0-5]\d)+")
_SCHEMA = pa.schema([("label", pa.string()), ("features", pa.string())])


def is_libsvm(lines: list[str]) -> bool:
    rows = [row for line in lines if (row := line.partition("#")[0].strip())]
    # Times of day have a colon too.
    are_times = all(_ENDS_IN_TIME.fullmatch(row) for row in rows)
    return any(":" in row for row in rows) and all(map(_ROW.fullmatch, rows)) and not are_times


def read_libsvm(pieces: Iterable[str], title: str, scratch: Path) -> Source:
    """Read the file as two columns: the label, and the rest of the row as it is written."""
    from scipy.sparse import csr_array

    batches = map_in_order(_split_labels, pieces)
    source = stored_source(batches, _SCHEMA, scratch, is_text=True, declared={0: "number"})
    if not source.n_rows:
        return source
    lengths, indices, values = map(np.concatenate, zip(*_entries(source, title), strict=True))
    shape = (source.n_rows, int(indices.max(initial=0)) + 1)
    source.sparse = csr_array((values, indices, starts_of(lengths)), shape=shape)
    source.sparse.sort_indices()
    if not source.sparse.has_canonical_format:
        source.sparse.sum_duplicates()
        row = int((np.diff(source.sparse.indptr) < lengths).argmax())
        raise ValueError(f"row {row + 1} of {title} has an index twice; keep one of its values")
    return source


def _split_labels(text: str) -> Any:
    rows = [line.split(None, 1) for line in re.split(r"[\r\n]", text)]
    rows = [row for row in rows if row and not row[0].startswith("#")]
    # A row may have no label, as in a file of several labels for each.
    rows = [["", " ".join(row)] if ":" in row[0] else [*row, ""] for row in rows]
    return pa.record_batch([[row[0] or None for row in rows], [row[1] for row in rows]], _SCHEMA)


def _entries(source: Source, title: str) -> Iterator[tuple[Any, Any, Any]]:
    """Yield, for each batch, the number of entries in each row, their indices and their values."""
    first = 0
    for written in source.pieces(1):
        words = pc.ascii_split_whitespace(pc.replace_substring_regex(written, r"^qid:\S+|#.*", ""))
        rows, pairs = pc.list_parent_indices(words).to_numpy(), words.flatten()
        filled = as_flags(pc.not_equal(pairs, ""))
        rows, pairs = rows[filled], pairs.filter(filled)
        is_pair = matches(pairs, r"\d{1,10}:[^:]+")
        halves = pc.split_pattern(pc.if_else(is_pair, pairs, "0:nan"), ":")
        indices = pc.list_element(halves, 0).cast(pa.int64()).to_numpy()
        values = plain_numbers(pc.list_element(halves, 1))
        if (bad := ~np.isfinite(values) | (indices >= MAX_LENGTH)).any():
            at = int(bad.argmax())
            raise ValueError(
                f"row {first + rows[at] + 1} of {title} holds {pairs[at].as_py()!r}; LIBSVM text "
                f"needs an index below {MAX_LENGTH:,}, a colon and a finite number, as in 3:0.5"
            )
        yield np.bincount(rows, minlength=len(written)), indices.astype(np.int32), values
        first += len(written)
