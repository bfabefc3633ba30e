"""Parquet files, whose rows stay on disk and are decoded for each pass."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coterie._tables._table import (
    Table,
    batch_bytes,
    is_text_type,
    stored_table,
    without_blank_rows,
)

_BATCH_BYTES = 1 << 25
# Choosing the columns looks at the first rows of each, and should not decode many more.
_MOST_ROWS_OF_ONE_COLUMN = 1 << 17
_READ_BUFFER_BYTES = 1 << 16


def read_parquet(path: Path, scratch: Path) -> Table:
    # An open file, since PyArrow would take some names for addresses.
    file = pq.ParquetFile(pa.OSFile(str(path)), buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
    schema, n_rows = file.schema_arrow, file.metadata.num_rows
    if not n_rows or not schema.names:
        return stored_table([], schema, scratch)
    names, step = schema.names, max(1, batch_bytes(_BATCH_BYTES) // _bytes_per_row(file.metadata))
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    declared = {place: "index" for place, name in enumerate(names) if name in indexes}
    if not _has_full_column(file, schema):
        batches = map(without_blank_rows, file.iter_batches(step))
        return stored_table(batches, schema, scratch, declared=declared)
    # PyArrow finds columns by name, and reads a dot as a step into a nested one.
    findable = len(set(names)) == len(names) and not any(
        "." in name and name.partition(".")[0] in names for name in names
    )

    def read(places: Sequence[int]) -> Iterator[list[Any]]:
        wanted = sorted(set(places)) if findable else range(len(names))
        positions = {place: at for at, place in enumerate(wanted)}
        size = min(step, _MOST_ROWS_OF_ONE_COLUMN) if len(wanted) == 1 else step
        chosen = [names[place] for place in wanted] if findable else None
        for batch in file.iter_batches(size, columns=chosen, use_threads=len(wanted) > 1):
            yield [batch.column(positions[place]) for place in places]

    return Table(schema, read, n_rows, declared=declared)


def _bytes_per_row(metadata: Any) -> int:
    """Once decoded, as the largest row group suggests. A list has many values in a row."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    group = max(groups, key=lambda group: group.num_rows)
    n_values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
    return max(1, max(group.total_byte_size, 8 * n_values) // group.num_rows)


def _has_full_column(file: Any, schema: Any) -> bool:
    """Whether the statistics show a column with no blank cell, so that no row can be blank."""
    groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
    text_names = {own.name for own in schema if is_text_type(own.type)}

    def is_full(chunk: Any) -> bool:
        found = chunk.statistics
        if found is None or not found.has_null_count or found.null_count:
            return False
        return chunk.path_in_schema not in text_names or (
            found.has_min_max and isinstance(found.min, str) and found.min[:1] > " "
        )

    return any(
        all(is_full(group.column(leaf)) for group in groups)
        for leaf in range(file.metadata.num_columns)
    )
