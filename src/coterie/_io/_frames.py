"""Data frames and arrays as sources of batches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coterie._io._source import Source
from coterie.core._blockwise import spans_of
from coterie.core._data import check_shape, column_names, kind_of_type

_ROWS_PER_BATCH = 1 << 17


def array_source(rows: NDArray[Any]) -> Source:
    """Return an array as a source with the columns x0, x1 and so on."""
    # Arrow has no long double, and few of its functions take half floats.
    is_float = rows.dtype.kind == "f"
    dtype = np.dtype(
        f"f{np.clip(rows.itemsize, 4, 8)}" if is_float else rows.dtype.newbyteorder("=")
    )

    def read(indices: Sequence[int]) -> Iterator[list[Any]]:
        for span in spans_of(len(rows), len(indices)):
            yield [pa.array(np.ascontiguousarray(rows[span, index], dtype)) for index in indices]

    kind = pa.from_numpy_dtype(dtype)
    schema = pa.schema([(f"x{index}", kind) for index in range(rows.shape[1])])
    return Source(schema, read, len(rows), array=rows)


def frame_source(X: Any) -> Source:
    """Read a pandas, Polars or Arrow table, a dict of columns, or a NumPy array."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return array_source(X)
    if isinstance(X, np.ndarray):
        X = {f"x{index}": cells.tolist() for index, cells in enumerate(X.T)}
    X = X.to_arrow() if hasattr(X, "to_arrow") else X
    if isinstance(X, Mapping) or hasattr(X, "iloc"):
        named = list(X.items())
    else:
        named = list(zip(column_names(X) or (), X.columns, strict=True))
    whole = pa.table([_as_arrow(*column) for column in named], [str(name) for name, _ in named])
    check_shape(whole.shape, "X")
    batches = [batch for batch in whole.to_batches(_ROWS_PER_BATCH) if batch.num_rows]
    declared = {index: "category" for index, (_, cells) in enumerate(named) if _is_category(cells)}
    return Source(
        whole.schema,
        lambda indices: ([batch.column(index) for index in indices] for batch in batches),
        whole.num_rows,
        declared=declared,
    )


def _is_category(cells: Any) -> bool:
    return kind_of_type(getattr(cells, "dtype", getattr(cells, "type", None))) == "category"


def _as_arrow(name: object, cells: Any) -> Any:
    """Convert a column to Arrow. Categories and objects of mixed types become text."""
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except pa.ArrowNotImplementedError:
            raise ValueError(
                f"Arrow has no type for the cells of column {name!r}; drop it"
            ) from None
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            return pa.array(map(_as_text, cells), pa.string())
    if not _is_category(cells):
        return cells
    if kind_of_type(cells.type.value_type) == "other":  # Such as the intervals of pandas.cut.
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.cast(cells.type.value_type).cast(pa.string())


def _as_text(cell: Any) -> str | None:
    try:
        return str(cell) if pa.scalar(cell, from_pandas=True).is_valid else None
    except (pa.ArrowException, OverflowError):
        return str(cell)
