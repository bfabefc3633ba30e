"""Which columns are the features of a table that has a column of documents."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from coterie._common import Option, TableError
from coterie._tables._cells import Cells
from coterie._tables._columns import ColumnOptions, Selection, choose_columns, named_indices
from coterie._tables._documents import documents_of
from coterie._tables._embedders import default_embedder, make_embedder

# Shorter lists are coordinates, ratings or the like.
_SHORTEST_EMBEDDING = 16


def choose_for_text(cells: Cells, options: ColumnOptions, roles: Mapping[int, str]) -> Selection:
    """Use the columns that are named, or else the table's embeddings, or else embed the texts."""
    assert options.text is not None
    source, index = cells.source, text_index(cells, options.text)
    named, included, excluded = (
        named_indices(source, getattr(options, option), option)
        for option in ("columns", "include", "exclude")
    )
    if index in roles or index in excluded:
        role = f"the {roles[index]}" if index in roles else "excluded"
        raise TableError(
            Option("text", options.text), f" names a column that is {role}; name another"
        )
    if not named and options.embedder is None:
        named = embedding_column(cells, {*roles, *excluded})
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
        texts, given = documents_of(source, index, cells.na).sample(), options.embedder
        given = default_embedder(texts, source.notify) if given is None else given
        columns = [*cells.as_embedded(index, make_embedder(given, texts)), *columns]
    unused = "the text, which only names the clusters"
    if options.classifies:
        unused = "the text, which other columns stand for"
    reasons = {index: unused, **dict.fromkeys(excluded, "excluded"), **roles}
    left_out = [
        (name or "unnamed", reasons.get(at, "not the text"))
        for at, name in enumerate(source.names)
        if at not in used or at in roles
    ]
    return Selection(columns, left_out)


def text_index(cells: Cells, name: str) -> int:
    """Return the position of a column of documents, or refuse it."""
    source, index = cells.source, cells.source.index_of(name, Option("text"))
    is_text = cells.kinds[index] == "text" and source.sparse is None and not cells.list_items(index)
    if not (is_text and documents_of(source, index, cells.na).has_letters()):
        cause = " names a column with no words; name a column of documents"
        raise TableError(Option("text", name), cause)
    return index


def holds_embeddings(cells: Cells, index: int) -> bool:
    """Return whether a column holds long lists of floats or bytes, and so not numbers of tokens."""
    if len(cells.list_items(index)) < _SHORTEST_EMBEDDING:
        return False
    if cells.kinds[index] == "text":
        return "." in cells.first_text(index)
    kind = cells.source.types[index].value_type
    return bool(pa.types.is_floating(kind) or kind.bit_width == 8)


def embedding_column(cells: Cells, skipped: Collection[int]) -> list[int]:
    """Return a list with the table's one column of embeddings, or an empty list."""
    found = [
        at for at in range(len(cells.kinds)) if at not in skipped and holds_embeddings(cells, at)
    ]
    if len(found) > 1:
        names = ", ".join(cells.source.names[index] for index in found)
        cause = f"the columns {names} all hold embeddings; choose one with "
        raise TableError(cause, Option("columns"))
    return found
