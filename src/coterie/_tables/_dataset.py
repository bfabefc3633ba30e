"""The training rows of a table: its chosen columns as one array, in memory or else in a file."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import Doubles, Flags, Indices, Message, Option, Progress, TableError
from coterie._io import WHITESPACE, Source
from coterie._tables import _needs as needs
from coterie._tables._cells import Cells, Column, RawRows
from coterie._tables._columns import MOST_LEVELS, ColumnOptions, choose_columns, named_indices
from coterie._tables._encoder import has_enough_cells
from coterie._tables._holes import incomplete_rows
from coterie._tables._locating import locate_columns
from coterie._tables._notices import notify_unlabeled
from coterie._tables._schema import Schema, is_sparse, split_item
from coterie._tables._text_columns import choose_for_text
from coterie.core._data import as_weights, scratch_array

# A clusterer keeps this many levels of a category. Each is a feature, and more do not help.
_MOST_LEVELS_TO_CLUSTER = 30


@dataclass
class Dataset:
    """Raw rows. Every field with an entry for each row has only the rows that are `kept`."""

    source: Source
    columns: list[Column]
    left_out: list[tuple[str, str]]
    schema: Schema  # So far it knows only how to read.
    X: Any  # A CSR array if the file is sparse.
    kept: Flags
    n_missing: dict[str, int]  # By column.
    # Whether the user chose a length or a space, so that the columns are to be taken as they are.
    has_own_space: bool
    may_identify: Collection[int] = ()  # The positions of used columns that look like identifiers.
    dates: Sequence[str] = ()  # The columns that count days.
    groups: Indices | None = None  # Each row's index into the schema's keys.
    y: NDArray[Any] | None = None
    weights: Doubles | None = None

    def detached(self) -> "Dataset":
        """Return a copy that can be sent to another process, because it cannot read its source."""
        array = None if self.source.array is None else np.array(self.source.array[:0])
        return replace(
            self, source=replace(self.source, batches=_no_batches, array=array, sparse=None)
        )

    def subset(self, rows: Indices) -> "Dataset":
        """Return a copy with some of the rows of a dataset that has no groups."""
        y, weights = (None if own is None else own[rows] for own in (self.y, self.weights))
        return replace(self, X=self.X[rows], y=y, weights=weights)


def _no_batches(_: Sequence[int]) -> Iterator[list[Any]]:
    return iter(())


def read_dataset(
    model: Any,
    source: Source,
    *,
    target: str | NDArray[Any] | None = None,
    weights: str | ArrayLike | None = None,
    given: Collection[str] = (),
    like: Schema | None = None,
    is_fitted: bool = False,
    compact: bool = False,
    progress: Progress = None,
) -> Dataset:
    """Choose and read the columns that an unfitted `TableModel` asks for.

    `target` and `weights` are a column's name, or the values themselves. `given` are the parameters
    of the estimator that the user is known to have set. `like` is a schema whose columns to use.
    If the model `is_fitted` and that schema is its own, its options do not choose columns again.
    With `compact`, an embedding of float16 stays float16, unless it is to be scaled or filled in.
    """
    if model.text is None and model.embedder is not None:
        raise TableError(Option("embedder"), " needs a column of documents; give ", Option("text"))
    estimator = model.estimator
    cells = Cells(source, like.na if like else (), needs.n_jobs_of(estimator))
    by = [source.names[at] for at in named_indices(source, _names(model.by, source), "by")]
    roles = dict.fromkeys(map(source.index_of, by), "groups")
    for role, name in {"target": target, "weights": weights}.items():
        if isinstance(name, str):
            roles[source.index_of(name, Option(role))] = role
    has_own_space = _has_own_space(model, given)
    if is_fitted:
        options = ColumnOptions(keep_totals=model.keep_totals, text=model.text)
    else:
        options = _column_options(model, source, has_own_space)
    columns, left_out, like = _select(cells, options, roles, like)
    if needs.metric_traits(estimator).on_sphere and needs.are_places(
        [c.name for c in columns[::-1]]
    ):
        columns.reverse()
    schema = _schema_for(cells, columns, model)
    if like is not None:
        schema.pooled, schema.ticks = like.pooled, like.ticks
    keys = [cells.as_key(name) for name in [*by, *([target] if isinstance(target, str) else [])]]
    is_compact = compact and model.scale in ("auto", "none") and cells.holds_halves(columns)
    dtype = np.float16 if is_compact else cells.dtype_of(columns)
    X, codes, kept, n_missing = _read_rows(cells, columns, keys, dtype, schema.needs, progress)
    if is_compact and n_missing and schema.needs != "all" and incomplete_rows(X).any():
        X, halves = scratch_array(X.shape, np.float32, source.scratch), X
        X[:] = halves
    fate = "get no label" if target is None else "are not used"
    notify_unlabeled(
        source, source.n_rows - X.shape[0] - len(cells.ignored), n_missing, fate, schema
    )
    dataset = Dataset(source, columns, left_out, schema, X, kept, n_missing, has_own_space)
    dataset.may_identify = cells.may_identify
    dataset.dates = [
        own.name
        for own in columns
        if own.levels is None and own.item is None and cells.holds_dates(own.position)
    ]
    if needs.metric_traits(estimator).on_sphere:
        _check_places(dataset)
    if by:
        schema.by = by
        schema.keys, dataset.groups = group_keys(codes[:, : len(by)], keys[: len(by)])
    if target is not None:
        dataset.y = (
            _classes(cells, keys[-1])[codes[:, -1]] if isinstance(target, str) else target[kept]
        )
    if weights is not None:
        dataset.weights = _weights(cells, weights, kept)
    return dataset


def read_groups(source: Source, name: str, option: Option) -> Indices:
    """Return a number for each row's value in a column, or -1 where it has none."""
    cells = Cells(source)
    column = cells.as_key(name, option)
    codes = np.concatenate([cells.codes(column, piece) for piece in cells.pieces(column.position)])
    return np.nan_to_num(codes, nan=-1).astype(np.int64)


def check_names(dataset: Dataset) -> None:
    """Refuse columns that a model could not find again, because another has the same name."""
    for index in {column.position for column in dataset.columns}:
        dataset.source.index_of(dataset.source.names[index])


def _select(
    cells: Cells, options: ColumnOptions, roles: dict[int, str], like: Schema | None
) -> tuple[list[Column], list[tuple[str, str]], Schema | None]:
    """Return the columns, those left out, and `like` unless the options lead to other columns."""
    source = cells.source
    if like is not None and (options.text != like.text or options.embedder is not None):
        like = None
    elif like is not None:
        options = options._replace(embedder=like.embedder)
    # A length or a metric rules out only categories, so an old model's numeric columns stay.
    drops_categories = options.numeric_only and like is not None and like.categorical()
    is_asked = (
        options.columns or options.include or options.exclude or options.numeric_only == "text"
    )
    if like is None or is_asked or drops_categories:
        choose = choose_columns if options.text is None else choose_for_text
        columns, left_out = choose(cells, options, roles)
        if like is None or {column.name for column in columns} != set(like.columns):
            return columns, left_out, None
        return locate_columns(cells, like), left_out, like
    columns = locate_columns(cells, replace(like, keep_totals=options.keep_totals))
    if (used := {column.position for column in columns}) & roles.keys():
        return _select(cells, options, roles, None)
    others = (at for at in range(len(source.names)) if at not in used)
    left_out = [
        (source.names[at] or "unnamed", roles.get(at, "not in the old model")) for at in others
    ]
    return columns, left_out, like


def _names(given: Any, source: Source) -> list[str]:
    """Return an option's columns as a list of names. In an array, the number 3 stands for x3."""
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    is_name = (isinstance(name, str) or str(name) in source.indices for name in names)
    return [str(name) if own else f"x{name}" for name, own in zip(names, is_name, strict=True)]


def _has_own_space(model: Any, given: Collection[str]) -> bool:
    estimator = model.estimator
    is_unscaled = not needs.metric_traits(estimator).needs_scaling or needs.finds_biclusters(
        estimator
    )
    has_own_metric = is_unscaled and not needs.takes_categories(estimator)
    return model.scale == "none" or has_own_metric or needs.has_own_length(estimator, given)


def _column_options(model: Any, source: Source, has_own_space: bool) -> ColumnOptions:
    estimator, numeric_only = model.estimator, None
    is_classifier, takes_categories = needs.classifies(estimator), needs.takes_categories(estimator)
    if model.numeric_only:
        numeric_only = "text"
    elif has_own_space and not (is_classifier or takes_categories):
        numeric_only = "text, which would change the meaning of the given length or metric"
    most_levels = MOST_LEVELS if is_classifier else _MOST_LEVELS_TO_CLUSTER
    columns, include, exclude = (
        _names(own, source) for own in (model.columns, model.include, model.exclude)
    )
    return ColumnOptions(
        columns,
        include,
        exclude,
        numeric_only,
        model.keep_totals,
        None if takes_categories else most_levels,
        is_classifier,
        model.text,
        model.embedder,
    )


def _schema_for(cells: Cells, columns: list[Column], model: Any) -> Schema:
    names, source = [column.name for column in columns], cells.source
    # A location needs both of its coordinates.
    is_place = needs.are_places(names) or needs.are_places(names[::-1])
    # A document has all of its features or none. Only a classifier must answer for an empty one.
    is_embedding = model.text is not None and all(column.item is not None for column in columns)
    is_whole = is_place or (is_embedding and not needs.classifies(model.estimator))
    if model.impute in ("none", None):
        is_mixed = needs.takes_categories(model.estimator) and not needs.classifies(model.estimator)
        cells_needed: Any = "none" if is_mixed else "all"
    elif needs.metric_traits(model.estimator).on_sphere or (is_whole and model.impute == "auto"):
        cells_needed = "all"
    else:
        cells_needed = "any" if model.impute == "auto" else "none"
    return Schema(
        names,
        [column.levels for column in columns],
        pooled=[
            column.name
            for column in columns
            if column.levels is not None
            and len(column.levels) < len(cells.value_counts(column.position)[1])
        ],
        day_first={own.name: own.day_first for own in columns if own.day_first is not None},
        ticks={column.name: tick for column in columns if (tick := cells.tick_of(column))},
        marks=cells.marks_by_name(columns),
        decoded=[column.name for column in columns if cells.needs_decoding(column)],
        na=list(dict.fromkeys(cells.given_na)),
        keep_totals=bool(model.keep_totals),
        single=source.sparse is None and cells.dtype_of(columns) is np.float32,
        text=model.text,
        embedder=next(iter(cells.embedders.values()), None),
        needs=cells_needed,
    )


def _read_rows(
    cells: Cells,
    columns: list[Column],
    keys: list[Column],
    dtype: Any,
    cells_needed: str,
    progress: Progress,
) -> tuple[Any, Indices, Flags, dict[str, int]]:
    """Return the usable rows, their keys, which rows those are, and the missing cells by column."""
    source, is_dense = cells.source, cells.source.sparse is None
    shape = (source.n_rows * is_dense, len(columns))
    X: Any = scratch_array(shape, dtype, source.scratch)
    codes = scratch_array((source.n_rows, len(keys)), np.int64, source.scratch)
    kept = scratch_array((source.n_rows,), bool, source.scratch)
    n_missing, n_kept = np.zeros(len(columns) + len(keys), np.int64), 0
    for block in cells.blocks(columns, keys, progress, room=X):
        n_missing += (own := count_missing(block))
        usable = ~np.isnan(block.keys).any(axis=1) & ~cells.is_ignored(block.span)
        if own.any():
            usable &= has_enough_cells(block.X, cells_needed)
        kept[block.span] = usable
        rows = slice(None) if usable.all() else usable
        filled = slice(n_kept, n_kept := n_kept + int(usable.sum()))
        codes[filled] = block.keys[rows]
        if is_dense:
            X[filled] = block.X[rows]  # NumPy copies nothing if the rows are there already.
        else:
            X = block.X[rows]
        if progress:
            progress(block.span.stop / source.n_rows)
    counts = missing_by_name([*columns, *keys], n_missing - len(cells.ignored))
    if not n_kept and cells.embedders and not keys:
        raise ValueError("the embedder gave every text a row of zeros; use another embedder")
    if not n_kept:
        worst = max(counts, key=counts.__getitem__)
        for_tabs = Message(", or ", Option("delimiter", WHITESPACE), " if tabs are doubled")
        raise TableError(
            f"every row has a missing cell, most of all in {worst!r}; give ",
            Option("exclude", worst),
            " or another ",
            Option("impute"),
            for_tabs if source.delimiter == "\t" else "",
        )
    return X[:n_kept], codes[:n_kept], kept, counts


def count_missing(block: RawRows) -> Indices:
    """Return the number of missing cells of each feature, and then of each key."""

    def count(values: Any) -> Indices:
        if is_sparse(values) or not (missing := np.isnan(values)).any():
            return np.zeros(values.shape[1], np.int64)
        return np.count_nonzero(missing, axis=0)

    return np.concatenate([count(block.X), count(block.keys)])


def missing_by_name(columns: Sequence[Column], counts: Indices) -> dict[str, int]:
    """Return the counts that are not 0. A list or a document counts as one cell."""
    found: dict[str, int] = {}
    for at in np.flatnonzero(counts > 0).tolist():
        name = columns[at].name if columns[at].item is None else split_item(columns[at].name)[0]
        found[name] = max(found.get(name, 0), int(counts[at]))
    return found


def group_keys(codes: Indices, by: Sequence[Column]) -> tuple[list[tuple[str, ...]], Indices]:
    """Return the distinct rows of keys as text, and each row's index among them."""
    groups = np.zeros(len(codes), np.int64)
    for column in codes.T:
        _, firsts, groups = np.unique(groups * (column.max() + 1) + column, True, True)
    texts = [
        np.asarray(column.levels)[own].tolist()
        for column, own in zip(by, codes[firsts].T, strict=True)
    ]
    return list(zip(*texts, strict=True)), groups


def _classes(cells: Cells, target: Column) -> NDArray[Any]:
    """Return the class of each level: text, unless the format gives the column another type."""
    levels, source, kind = np.asarray(target.levels), cells.source, cells.kinds[target.position]
    if kind == "boolean":
        return levels == "true"
    if kind != "number" and source.declared.get(target.position) != "number":
        return levels
    try:
        numbers = levels.astype(np.float64)
    except ValueError:  # LIBSVM text may have several labels in a row.
        return levels
    if (numbers % 1).any():  # Classifiers refuse fractions, as measurements.
        return levels
    stored = str(source.types[target.position]).partition("indices")[0]
    if kind == "number" and "int" not in stored:
        return numbers
    return levels.astype(np.int64) if "int" in stored else numbers.astype(np.int64)


def _weights(cells: Cells, weights: str | ArrayLike, kept: Flags) -> Doubles:
    if not isinstance(weights, str):
        return np.asarray(as_weights(weights, len(kept)))[kept]
    index = cells.source.index_of(weights)
    if cells.source.sparse is not None or not cells.holds_numbers(index):
        raise ValueError(f"column {weights!r} cannot be weights; name a column of numbers")
    blocks = cells.blocks([Column(weights, index)])
    values = np.concatenate([block.X[:, 0] for block in blocks], dtype=np.float64)
    if (unsound := ~(values >= 0) & kept).any():
        raise ValueError(
            f"column {weights!r} has a missing or negative weight in row "
            f"{unsound.argmax() + 1}; give each row a weight of 0 or more"
        )
    return values[kept]


def _check_places(dataset: Dataset) -> None:
    """Refuse invalid latitudes and longitudes. The estimator's message would speak of radians."""
    remedy = Message("name the latitude and the longitude with ", Option("columns"))
    if is_sparse(dataset.X) or len(dataset.columns) != 2 or dataset.schema.categorical():
        raise TableError(Option("metric", "haversine"), " takes two columns of numbers; ", remedy)
    for column, values, limit in zip(dataset.columns, dataset.X.T, (90, 360), strict=True):
        if (outside := np.abs(values) > limit).any():
            raise TableError(
                f"column {column.name!r} holds {values[outside.argmax()]:g}, which is beyond "
                f"{limit} degrees; ",
                remedy,
                ", in that order",
            )
