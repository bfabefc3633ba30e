"""Data frames and arrays as the cells of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coterie.core._data import check_shape, column_names, kind_of_type, refuse_sparse

try:
    import pyarrow as pa
except ImportError as error:
    raise ImportError("TableModel needs PyArrow; install it with: pip install pyarrow") from error

from coterie._tables._cells import Cells
from coterie._tables._reading import array_table
from coterie._tables._table import FileFormat, Table

_ROWS_PER_BATCH = 1 << 17


def cells_of(X: Any) -> Cells:
    refuse_sparse(X, "TableModel")
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return Cells(array_table(X), FileFormat())
    if isinstance(X, np.ndarray):
        X = {f"x{place}": cells.tolist() for place, cells in enumerate(X.T)}
    X = X.to_arrow() if hasattr(X, "to_arrow") else X
    if isinstance(X, Mapping) or hasattr(X, "iloc"):
        named = list(X.items())
    else:
        named = list(zip(column_names(X) or (), X.columns, strict=True))
    whole = pa.table([_as_arrow(*column) for column in named], [str(name) for name, _ in named])
    check_shape(whole.shape, "X")
    batches = [batch for batch in whole.to_batches(_ROWS_PER_BATCH) if batch.num_rows]
    declared = {place: "category" for place, (_, cells) in enumerate(named) if _is_category(cells)}
    table = Table(
        whole.schema,
        lambda places: ([batch.column(place) for place in places] for batch in batches),
        whole.num_rows,
        declared=declared,
    )
    return Cells(table, FileFormat())


def _is_category(cells: Any) -> bool:
    return kind_of_type(getattr(cells, "dtype", getattr(cells, "type", None))) == "category"


def _as_arrow(name: object, cells: Any) -> Any:
    """Categories become text, and so does a column of objects of several types."""
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except pa.ArrowNotImplementedError:
            raise ValueError(
                f"Arrow has no type for the cells of column {name!r}; drop it"
            ) from None
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            texts = (
                str(cell) if pa.scalar(cell, from_pandas=True).is_valid else None for cell in cells
            )
            return pa.array(texts, pa.string())
    if not _is_category(cells):
        return cells
    if kind_of_type(cells.type.value_type) == "other":  # Such as the intervals of pandas.cut.
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()])
    return cells.cast(cells.type.value_type).cast(pa.string())
