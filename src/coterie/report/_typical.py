"""The typical rows of clusters, as the file has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from coterie import _tables as tables
from coterie._common import Indices
from coterie._io import as_strings
from coterie.metrics._sentences import shortened

_MOST_COLUMNS = 40
_LONGEST_CELL = 80


def quoted_rows(
    dataset: Any, rows: Indices, quoted: Sequence[int]
) -> tuple[list[str], dict[int, list[str]]]:
    """Return the names of some columns, and their cells in each of these rows of the source.

    Only the `quoted` columns and the clustered ones appear, and of those no pooled value.
    """
    source, wanted = dataset.source, np.unique(rows)
    clustered = {own.position: at for at, own in enumerate(dataset.columns) if own.item is None}
    harmless = (index for index in clustered if index not in dataset.may_identify)
    shown = [*dict.fromkeys([*quoted, *harmless])][: max(_MOST_COLUMNS, len(quoted))]
    cells, first = {row: list[str]() for row in wanted.tolist()}, 0
    for columns in source.batches(shown) if shown else ():
        own = wanted[(first <= wanted) & (wanted < first + len(columns[0]))]
        texts = [_texts(column.take(pa.array(own - first))) for column in columns]
        cells |= zip(own.tolist(), map(list, zip(*texts, strict=True)), strict=True)
        first += len(columns[0])
    in_dataset = np.flatnonzero(dataset.kept).searchsorted(wanted)
    for at, index in enumerate(shown):
        if index not in quoted and (column := dataset.columns[clustered[index]]).levels is not None:
            for row in wanted[dataset.X[in_dataset, clustered[index]] == len(column.levels)]:
                cells[row][at] = tables.OTHER
    return [source.names[index] for index in shown], cells


def _texts(cells: Any) -> list[str]:
    is_plain = not pa.types.is_nested(cells.type) and "binary" not in str(cells.type)
    return [
        "" if cell is None else shortened(str(cell), _LONGEST_CELL)
        for cell in (as_strings(cells) if is_plain else cells).to_pylist()
    ]
