"""Reading a Parquet file or a folder of parts. The rows stay on disk between passes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coterie._io._source import Source, batch_bytes, check_width, stored_source

SUFFIXES = (".parquet", ".pq")
_BATCH_BYTES = 1 << 25
# Choosing the columns looks at the first rows of each, and should not decode many more.
_MOST_ROWS_OF_ONE_COLUMN = 1 << 17
_READ_BUFFER_BYTES = 1 << 16


def read_parquet(path: Path, scratch: Path) -> Source:
    # An open file, since PyArrow would take some names for addresses.
    file = pq.ParquetFile(pa.OSFile(str(path)), buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
    schema, n_rows = file.schema_arrow, file.metadata.num_rows
    if not n_rows or not schema.names:
        return stored_source([], schema, scratch)
    check_width(len(schema), str(path))
    names, step = schema.names, _rows_per_batch(file.metadata)
    # PyArrow finds columns by name, and reads a dot as a step into a nested one.
    findable = len(distinct := set(names)) == len(names) and not any(
        "." in name and name.partition(".")[0] in distinct for name in names
    )

    def read(indices: Sequence[int]) -> Iterator[list[Any]]:
        wanted = sorted(set(indices)) if findable else range(len(names))
        positions = {index: at for at, index in enumerate(wanted)}
        size = min(step, _MOST_ROWS_OF_ONE_COLUMN) if len(wanted) == 1 else step
        chosen = [names[index] for index in wanted] if findable else None
        for batch in file.iter_batches(size, columns=chosen, use_threads=len(wanted) > 1):
            yield [batch.column(positions[index]) for index in indices]

    return Source(schema, read, n_rows, declared=_declared(schema))


def read_parts(folder: Path, scratch: Path) -> Source:
    """Read the Parquet files below a folder as one table. Folders such as year=2024 add columns."""
    import pyarrow.dataset as ds

    # Spark and Dask start the names of their other files with these. Hive's parts have no suffix.
    parts = [
        str(path.absolute())
        for path in sorted(folder.rglob("*"), key=_natural_order)
        if path.is_file()
        and path.suffix.lower() in (*SUFFIXES, "")
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    if not parts:
        raise ValueError(f"{folder} is a folder with no Parquet files; name the files in it")
    layout = {"partitioning": "hive", "partition_base_dir": str(folder.absolute())}
    found = ds.dataset(parts, **layout)
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    for part, own in zip(parts, schemas[1:], strict=True):
        if odd := set(own.names) ^ set(schemas[1].names):
            raise ValueError(
                f"only one of {parts[0]} and {part} has the column {min(odd)!r}; give all the "
                "parts of a table the same columns"
            )
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    check_width(len(schema), str(folder))
    batches = (
        batch
        for part in ds.dataset(parts, schema, **layout).get_fragments()
        if part.metadata.num_rows
        for batch in part.to_batches(
            schema, batch_size=_rows_per_batch(part.metadata), batch_readahead=0
        )
    )
    return stored_source(batches, schema, scratch, declared=_declared(schema))


def _natural_order(path: Path) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", str(path)))]


def _declared(schema: Any) -> dict[int, str]:
    """Return the columns that were a data frame's index, or its categoricals."""
    described = schema.pandas_metadata or {}
    indexes, columns = described.get("index_columns", []), described.get("columns", [])
    categoricals = {own["field_name"] for own in columns if own["pandas_type"] == "categorical"}
    return {
        at: "index" if field.name in indexes else "category"
        for at, field in enumerate(schema)
        if field.name in indexes or field.name in categoricals
    }


def _rows_per_batch(metadata: Any) -> int:
    """Return a batch size, from the size of a decoded row in the largest row group."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    group = max(groups, key=lambda group: group.num_rows)
    n_values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
    bytes_per_row = max(1, max(group.total_byte_size, 8 * n_values) // group.num_rows)
    return max(1, batch_bytes(_BATCH_BYTES) // bytes_per_row)
