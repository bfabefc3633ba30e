"""Which columns are the features of a table that has a column of documents."""

from collections.abc import Mapping

import pyarrow as pa

from coterie._common import Option, TableError
from coterie._tables._cells import Cells
from coterie._tables._columns import ColumnOptions, Selection, choose_columns, named_indices
from coterie._tables._documents import documents_of
from coterie._tables._embedders import make_embedder

# Shorter lists are coordinates, ratings or the like.
_SHORTEST_EMBEDDING = 16


def choose_for_text(cells: Cells, options: ColumnOptions, roles: Mapping[int, str]) -> Selection:
    """Use the columns that are named, or else the table's embeddings, or else embed the texts."""
    source, index = cells.source, _text_index(cells, options, roles)
    named, included, excluded = (
        named_indices(source, getattr(options, option), option)
        for option in ("columns", "include", "exclude")
    )
    if not named and options.embedder is None:
        named = _embedding_columns(cells, {*roles, *excluded})
    used = [at for at in dict.fromkeys([*(named or [index]), *included]) if at not in excluded]
    others = [source.names[at] for at in used if at != index]
    if index in used and others and not options.classifies:
        raise TableError(
            f"the column {others[0]!r} cannot be clustered together with texts; leave it out, or "
            "cluster the texts of each of its values separately with ",
            Option("by", others[0]),
        )
    if index not in used and options.embedder is not None:
        raise TableError(
            Option("columns"), " does not name the texts, so leave out ", Option("embedder")
        )
    columns = []
    if others:
        columns = choose_columns(cells, options._replace(columns=others, include=()), roles).columns
    if index in used:
        sample = documents_of(source, index, cells.na).sample
        columns = [*cells.as_embedded(index, make_embedder(options.embedder, sample)), *columns]
    reasons = {index: "it names the topics", **dict.fromkeys(excluded, "excluded"), **roles}
    left_out = [
        (name or "unnamed", reasons.get(at, "not the text"))
        for at, name in enumerate(source.names)
        if at not in used or at in roles
    ]
    return Selection(columns, left_out)


def _text_index(cells: Cells, options: ColumnOptions, roles: Mapping[int, str]) -> int:
    """Return the position of the column of documents, or refuse it."""
    assert options.text is not None
    source, option = cells.source, Option("text", options.text)
    index = source.index_of(options.text, Option("text"))
    if index in roles or index in named_indices(source, options.exclude, "exclude"):
        role = f"the {roles[index]}" if index in roles else "excluded"
        raise TableError(option, f" names a column that is {role}; name another")
    is_text = cells.kinds[index] == "text" and source.sparse is None
    if not is_text or cells.census(index).n_numbers == cells.census(index).n_values:
        raise TableError(option, " names a column with no words; name a column of documents")
    return index


def _embedding_columns(cells: Cells, taken: set[int]) -> list[int]:
    """Return the one column that holds long lists of floats or bytes, if there is one."""

    def is_embedding(index: int) -> bool:
        if index in taken or len(cells.list_items(index)) < _SHORTEST_EMBEDDING:
            return False
        kind = cells.source.types[index].value_type  # Wider integers are the numbers of tokens.
        return bool(pa.types.is_floating(kind) or kind.bit_width == 8)

    found = [*filter(is_embedding, range(len(cells.kinds)))]
    if len(found) > 1:
        names = ", ".join(repr(cells.source.names[index]) for index in found)
        raise TableError(f"{names} all hold embeddings; choose one with ", Option("columns"))
    return found
