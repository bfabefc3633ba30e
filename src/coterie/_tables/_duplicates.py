"""Near-duplicate rows of a table: which columns to compare, and under which metric."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from coterie import core
from coterie._common import Doubles, Indices, Option, Progress, Table, TableError
from coterie._io import Source, as_strings, frame_source, is_text_type
from coterie._tables._cells import Cells
from coterie._tables._columns import NoFeaturesError, named_indices
from coterie._tables._dataset import Dataset, read_dataset, read_groups
from coterie._tables._documents import documents_of
from coterie._tables._duplicate_texts import ProjectedTfidf, unknown_part_codes
from coterie._tables._embedders import default_embedder
from coterie._tables._features import learn_features
from coterie._tables._model import TableModel
from coterie._tables._onnx import OnnxEmbedder
from coterie._tables._schema import is_sparse, rows_by_group
from coterie._tables._text_columns import embedding_column, holds_embeddings, text_index
from coterie.core._data import as_rows, distinct_rows
from coterie.core._metric import traits_of
from coterie.neighbors import NearestNeighbors

# A row of floats with at least this many values is taken for an embedding.
_NARROWEST_EMBEDDING = 32
# From this many wide rows on, the exact search takes longer than reading the file.
_MOST_EXACT_ROWS, _USUAL_RECALL = 200_000, 0.99
# A larger cosine distance is most likely a similarity, given by mistake.
_LARGEST_LIKELY_RADIUS = 0.5
_N_EXAMPLES, _MOST_MEASURED, _MEASURED_AT_ONCE, _LONGEST_QUOTE = 5, 4096, 64, 200


class DuplicateSearch(NamedTuple):
    """What the user asks for. What is None is chosen from the table."""

    radius: float
    metric: str | None = None
    recall: float | None = None
    seed: int = 0
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    scale: str | None = None
    jobs: int | None = None
    text: str | None = None
    embedder: str | None = None


class Compared(NamedTuple):
    """The features of a table's usable rows, and the search with every choice made."""

    dataset: Dataset
    X: Table
    search: DuplicateSearch
    equal_columns: list[str]  # Duplicates must have equal cells in these.

    @property
    def names(self) -> list[str]:
        """The columns that are measured. A list is named once."""
        source, columns = self.dataset.source, self.dataset.columns
        if source.sparse is not None or source.array is not None:
            return [f"{len(columns):,} features"]
        return [source.names[at] for at in dict.fromkeys(own.position for own in columns)]

    @property
    def left_out(self) -> list[tuple[str, str]]:
        return [own for own in self.dataset.left_out if own[0] not in self.equal_columns]


def read_compared(source: Source, search: DuplicateSearch, progress: Progress = None) -> Compared:
    """Choose the columns and the metric, and read the features."""
    source = _with_booleans_as_numbers(source)
    search, is_embedding = _with_metric(source, search)
    equal = _must_match(source, search)
    model = TableModel(
        NearestNeighbors(metric=search.metric or "euclidean", n_jobs=search.jobs),
        columns=[*search.columns] or None,
        exclude=[*search.exclude, *equal],
        scale=search.scale or "auto",
        impute="none",
        numeric_only=True,
        keep_totals=True,
    )
    if search.text is not None and set(search.columns) <= {search.text, *equal}:
        search, embedder = _with_embedder(source, search)
        model.set_params(columns=None, text=search.text, embedder=embedder)
    elif search.embedder is not None:
        cause = " embeds the column of ", Option("text"), ", in place of any other"
        raise TableError(Option("embedder"), *cause, "; name that column alone")
    try:
        dataset = read_dataset(model, source, compact=True, progress=progress)
    except NoFeaturesError:
        raise TableError(
            "there are no numbers to measure; name a column of documents with ",
            Option("text"),
            ", add a column of embeddings, or name numbers with ",
            Option("columns"),
        ) from None
    dataset.has_own_space = True  # The radius is a length, so the scale must be a plain one.
    features = learn_features(model, dataset)
    if not (is_embedding or search.metric == "cosine"):
        equal += [name for name, why in dataset.left_out if _must_be_equal(source, name, why)]
    n, d = features.X.shape
    is_wide = d >= _NARROWEST_EMBEDDING and not is_sparse(features.X)
    if is_wide and not is_embedding and source.array is None and search.metric == "euclidean":
        source.notify("if these columns are an embedding, give ", Option("metric", "cosine"))
    is_slow = is_wide and n > _MOST_EXACT_ROWS and search.metric in ("cosine", "euclidean")
    recall = search.recall or (_USUAL_RECALL if is_slow else 1.0)
    search = search._replace(recall=recall, scale=features.schema.scaling)
    return Compared(dataset, features.X, search, equal)


def _with_booleans_as_numbers(source: Source) -> Source:
    """Return a boolean array as 0 and 1, so that it is measured. Other sources stay as they are."""
    if source.array is None or source.array.dtype != bool:
        return source
    numbers = frame_source(source.array.view(np.uint8))
    return replace(source, schema=numbers.schema, batches=numbers.batches, array=numbers.array)


def _with_embedder(source: Source, search: DuplicateSearch) -> tuple[DuplicateSearch, Any]:
    """Return the search with its embedder named, and that embedder."""
    assert search.text is not None
    texts = documents_of(source, text_index(Cells(source), search.text)).sample()
    name = search.embedder or default_embedder(texts, source.notify)
    return search._replace(embedder=name), ProjectedTfidf(texts) if name == "tfidf" else name


def _with_metric(source: Source, search: DuplicateSearch) -> tuple[DuplicateSearch, bool]:
    """Return the search with its metric and any embedding named, and whether it has one."""
    if (array := source.array) is not None:
        is_embedding = array.dtype.kind == "f" and array.shape[1] >= _NARROWEST_EMBEDDING
    elif source.sparse is not None:
        is_embedding = True
    else:
        cells, named = Cells(source), named_indices(source, search.columns, "columns")
        if not named and search.embedder is None:
            named = embedding_column(cells, named_indices(source, search.exclude, "exclude"))
        search = search._replace(columns=[source.names[at] for at in named])
        is_embedding = search.text is not None or any(holds_embeddings(cells, at) for at in named)
    if search.metric is None and is_embedding and search.radius > _LARGEST_LIKELY_RADIUS:
        raise TableError(
            Option("radius", search.radius),
            " is a cosine distance, and would make unrelated rows duplicates; for a similarity of "
            "0.9, write 0.1. If you mean it, or another metric, give ",
            Option("metric"),
        )
    if traits_of(search.metric).kind in ("hamming", "jaccard") and search.radius >= 1:
        raise TableError(
            Option("radius", search.radius),
            " would make all rows duplicates, because this distance is a share from 0 to 1; for "
            "6 bits of 64, write 0.094",
        )
    metric = search.metric or ("cosine" if is_embedding else "euclidean")
    return search._replace(metric=metric), is_embedding


def _must_be_equal(source: Source, name: str, why_left_out: str) -> bool:
    """Return whether a column that is not a feature tells rows apart.

    An identifier that repeats does: it names a customer or a product, and not the row.
    """
    if why_left_out in ("excluded", "not named", "empty") or why_left_out.startswith("the index"):
        return False
    if not why_left_out.startswith("identifier"):
        return True
    if name not in source.indices:  # A column without a name is a data frame's index.
        return False
    codes = read_groups(source, name, Option("columns"))
    return bool(np.bincount(codes[codes >= 0], minlength=1).max() > 1)


def _must_match(source: Source, search: DuplicateSearch) -> list[str]:
    """Return the named columns in which duplicates must have equal cells.

    Those are the columns of text, whose rare values would be pooled in features. Beside documents,
    they are also the columns of numbers.
    """
    if source.sparse is not None:
        return []
    cells = Cells(source)
    return [
        source.names[at]
        for at in named_indices(source, search.columns, "columns")
        if source.names[at] != search.text
        and not (cells.kinds[at] == "list" or cells.list_items(at))
        and (search.text is not None or not cells.holds_numbers(at))
    ]


def duplicates_in(
    compared: Compared, progress: Progress = None, remote: Callable[..., Indices] | None = None
) -> Indices:
    """Return, for each row of the source, the row that is kept in its place.

    `remote` is a `find_duplicates` that runs elsewhere. Small groups of rows are searched here.
    """
    dataset, X, search = compared.dataset, compared.X, compared.search

    def find(part: Table, progress: Progress = None) -> Indices:
        is_small = part is not X and part.shape[0] <= _MOST_EXACT_ROWS
        here = partial(core.find_duplicates, progress=progress)
        return (here if is_small or remote is None else remote)(
            part,
            search.radius,
            metric=search.metric or "euclidean",
            recall=search.recall or 1.0,
            random_state=search.seed,
            n_jobs=search.jobs,
        )

    source, embedder = dataset.source, dataset.schema.embedder
    keys = [read_groups(source, own, Option("columns")) for own in compared.equal_columns]
    if isinstance(embedder, OnnxEmbedder):
        keys.append(unknown_part_codes(documents_of(source, dataset.columns[0].position), embedder))
    if keys:
        groups = np.unique(np.column_stack(keys)[dataset.kept], axis=0, return_inverse=True)[1]
        groups = groups.ravel()
        # A group whose rows are all equal, as most are, needs no search.
        _, firsts = np.unique(groups, return_index=True)
        found, kinds = firsts[groups], distinct_rows(as_rows(X, "X", 1, compact=True), 1).inverse
        members = rows_by_group(groups)
        for group in np.unique(groups[kinds != kinds[found]]):
            found[members[group]] = members[group][find(X[members[group]])]
    else:
        found = find(X, progress)
    kept_as, usable = np.arange(dataset.source.n_rows), np.flatnonzero(dataset.kept)
    kept_as[usable] = usable[found]
    return kept_as


def farthest_pairs(compared: Compared, kept_as: Indices) -> list[dict[str, Any]]:
    """Return the duplicates nearest to the radius in a sample, each with any text of its rows."""
    rows = np.flatnonzero(kept_as != np.arange(len(kept_as)))
    if not len(rows):
        return []
    rows = rows[:: -(-len(rows) // _MOST_MEASURED)]
    usable = np.flatnonzero(compared.dataset.kept)
    distances = _distances(compared, usable.searchsorted(rows), usable.searchsorted(kept_as[rows]))
    # Copies of one pair have one distance, and would fill the list.
    chosen = np.unique(distances, return_index=True)[1][::-1][:_N_EXAMPLES]
    pairs = np.column_stack([rows[chosen], kept_as[rows[chosen]]])
    source, text = compared.dataset.source, compared.search.text
    others = [name for name in source.names if text not in (None, name)]
    texts = _longest_texts(source, pairs.ravel(), [*compared.equal_columns, *others])
    return [
        {"row": row, "duplicate_of": kept, "distance": distance}
        | ({"texts": [texts[row], texts[kept]]} if texts else {})
        for (row, kept), distance in zip(pairs.tolist(), distances[chosen].tolist(), strict=True)
    ]


def _distances(compared: Compared, rows: Indices, others: Indices) -> Doubles:
    X, metric = compared.X, compared.search.metric or "euclidean"
    parts = (slice(at, at + _MEASURED_AT_ONCE) for at in range(0, len(rows), _MEASURED_AT_ONCE))
    tables = (core.distance_matrix(X[rows[own]], X[others[own]], metric=metric) for own in parts)
    return np.concatenate([table.diagonal() for table in tables], dtype=np.float64)


def _longest_texts(source: Source, rows: Indices, skipped: list[str]) -> dict[int, str]:
    """Return these rows' cells in any column of text: the one where they have most words."""
    cells, rows, columns = Cells(source), np.unique(rows), []
    for at, kind in enumerate(source.types):
        if not is_text_type(kind) or source.names[at] in skipped or cells.holds_numbers(at):
            continue
        if cells.list_items(at):
            continue
        texts, first = [], 0
        for piece in source.pieces(at):
            own = rows[(rows >= first) & (rows < first + len(piece))] - first
            texts += as_strings(piece).take(pa.array(own)).fill_null("").to_pylist()
            first += len(piece)
        columns.append([" ".join(text[: 2 * _LONGEST_QUOTE].split()) for text in texts])
    if not columns:
        return {}
    texts = max(columns, key=lambda texts: sum(len(text.split()) for text in texts))
    return {row: text[:_LONGEST_QUOTE] for row, text in zip(rows.tolist(), texts, strict=True)}
