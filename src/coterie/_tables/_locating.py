"""Finding a schema's columns in another table, by name."""

import functools
import re

from coterie._tables._cells import Cells, Column
from coterie._tables._columns import ignore_totals, sparse_column
from coterie._tables._schema import Schema, split_item


def locate_columns(cells: Cells, schema: Schema) -> list[Column]:
    """Return how to read each of the schema's columns. Any rows of totals become ignored."""
    source, cells.known_marks = cells.source, schema.marks
    if source.sparse is not None:
        return [sparse_column(_index_in(name)) for name in schema.columns]
    if not schema.keep_totals:
        ignore_totals(cells, [at for name in schema.columns for at in source.indices.get(name, ())])
    columns, items_of = [], functools.cache(cells.list_items)
    if schema.text is not None and schema.embedder:
        columns += cells.as_embedded(source.index_of(schema.text), schema.embedder)
    n_embedded = len(columns)
    for name, levels in zip(schema.columns[n_embedded:], schema.levels[n_embedded:], strict=True):
        parent, item = split_item(name)
        if levels is not None:
            columns.append(Column(name, source.index_of(name), levels))
        elif name in source.indices or item is None or parent not in source.indices:
            column = cells.as_numbers(name, source.index_of(name), schema.day_first.get(name))
            ticks = cells.tick_of(column), schema.ticks.get(name)
            columns.append(
                column._replace(factor=ticks[0] / ticks[1] if ticks[0] and ticks[1] else 1)
            )
        elif item < len(items := items_of(source.index_of(parent))):
            columns.append(items[item])
        else:
            raise _wrong_length(parent, len(items), "longer")
    last_items = {
        column.position: column for column in columns[n_embedded:] if column.item is not None
    }
    for index, column in last_items.items():
        if column != items_of(index)[-1]:
            raise _wrong_length(source.names[index], len(items_of(index)), "shorter")
    return columns


def _wrong_length(name: str, length: int, needed: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds lists of {length} numbers, and the model needs {needed} ones; make "
        "them as in training"
    )


def _index_in(name: str) -> int:
    if not re.fullmatch(r"x\d+", name):
        raise ValueError(
            f"the model needs a column {name!r}, and the features of LIBSVM text are x1, x2 and so "
            "on; give it a file like the one it was fitted to"
        )
    return int(name[1:])
