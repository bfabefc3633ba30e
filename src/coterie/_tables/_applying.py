"""Reading new rows with the schema of a fitted `TableModel`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from coterie._common import Floats, Indices, Labels, Option, Progress, Table, TableError
from coterie._io import Source
from coterie._tables._cells import Cells
from coterie._tables._dataset import count_missing, group_keys, missing_by_name
from coterie._tables._encoder import encode
from coterie._tables._labels import UNLABELED
from coterie._tables._locating import locate_columns
from coterie._tables._needs import n_jobs_of
from coterie._tables._notices import count_unfamiliar, notify_unlabeled, unfamiliar_notices
from coterie._tables._onnx import OnnxEmbedder
from coterie._tables._schema import Schema


def with_documents(schema: Schema, text: str | None, embedder: str | None) -> Schema:
    """Return a schema that finds its texts in another column, or its embedder somewhere else."""
    if text is not None:
        if schema.text is None:
            raise TableError("the model was not fitted to texts, so leave out ", Option("text"))
        if schema.embedder:
            items = [f"{text}[{item}]" for item in range(schema.embedder.width)]
            schema = replace(schema, text=text, columns=[*items, *schema.columns[len(items) :]])
    if embedder is not None and embedder != getattr(schema.embedder, "name", None):
        if not isinstance(schema.embedder, OnnxEmbedder) or embedder == "tfidf":
            raise TableError(
                "the model must embed texts as it did in training, so leave out ",
                Option("embedder"),
            )
        copy = OnnxEmbedder.open(embedder)
        schema.embedder.require_same(copy.probe, embedder)
        schema = replace(schema, embedder=copy)
    return schema


class NewRows:
    """The rows of a source, as a model's features. Reading them adds notices to the source."""

    def __init__(self, model: Any, source: Source) -> None:
        self.schema: Schema = model._schema
        self.estimators, self.source = model.estimators_, source
        self.cells = Cells(source, self.schema.na, n_jobs_of(self.estimators[0]))
        self.columns = locate_columns(self.cells, self.schema)
        self.by = [*map(self.cells.as_key, self.schema.by)]
        self.n_missing = np.zeros(len(self.columns) + len(self.by), np.int64)

    def parts(
        self, progress: Progress = None, *, every_row: bool = False
    ) -> Iterator[tuple[Indices, int, Table]]:
        """Yield rows that can have a label, the index of their estimator, and their features.

        With `every_row`, so can a total and a row with no cell, if the model fills cells in.
        """
        schema, source = self.schema, self.source
        cells_needed = "none" if every_row and schema.needs == "any" else schema.needs
        n_unfamiliar, n_without_group = np.zeros(len(self.columns), np.int64), 0
        for block in self.cells.blocks(self.columns, self.by, progress):
            self.n_missing += count_missing(block)
            n_unfamiliar += count_unfamiliar(schema, block.X)
            is_total = self.cells.is_ignored(block.span) & (not every_row)
            groups = self._groups_of(block.keys) if self.by or is_total.any() else None
            if groups is not None:
                n_without_group += int(((groups < 0) & ~is_total).sum())
                groups[is_total] = -1
            for rows, group, X in encode(schema, self.estimators, block.X, groups, cells_needed):
                yield block.span.start + rows, group, X
            if progress:
                progress(block.span.stop / source.n_rows)
        source.notices += unfamiliar_notices(schema, n_unfamiliar)
        if n_without_group:
            source.notify(
                f"{n_without_group:,} row(s) are of no group that the model knows, and have no "
                "label"
            )

    def labels(self) -> Labels:
        """Return a clusterer's label for each row."""
        labels = np.full(self.source.n_rows, UNLABELED, np.int32)
        for rows, group, X in self.parts():
            labels[rows] = self.estimators[group].predict(X)
        return labels

    def missing(self, *, with_keys: bool) -> dict[str, int]:
        columns = [*self.columns, *self.by * with_keys]
        return missing_by_name(columns, self.n_missing[: len(columns)] - len(self.cells.ignored))

    def notify_unlabeled(self, count: int) -> None:
        missing = self.missing(with_keys=True)
        notify_unlabeled(
            self.source, count - len(self.cells.ignored), missing, "get no label", self.schema
        )

    def _groups_of(self, codes: Floats) -> Indices:
        if not self.by:
            return np.zeros(len(codes), np.int64)
        groups, keyed = np.full(len(codes), -1), ~np.isnan(codes).any(axis=1)
        if keyed.any():
            keys, indices = group_keys(codes[keyed].astype(np.int64), self.by)
            groups[keyed] = self.schema.groups_of(keys)[indices]
        return groups
