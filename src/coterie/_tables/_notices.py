"""What a user should know of rows that got no label, and of cells that look like mistakes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from coterie._common import Indices, Labels, Message, Option, Table
from coterie._tables._encoder import in_own_units
from coterie._tables._schema import Schema, is_sparse
from coterie._tables._tfidf import TfidfEmbedder

if TYPE_CHECKING:
    from coterie._io import Source

_MOST_LOST_SHARE = 0.1
_MOST_COLUMNS_BLAMED = 5
# A cluster is tiny up to this share of the rows, and its cells are extreme from this many of the
# other rows' standard deviations on.
_TINY_SHARE = 0.02
_EXTREME_DEVIATIONS = 8
_MOST_JUDGED_CELLS = 1 << 19


def notify_unlabeled(
    source: "Source", n_lost: int, missing: dict[str, int], fate: str, schema: Schema
) -> None:
    """Give a notice if missing cells cost over a tenth of the rows."""
    if n_lost <= _MOST_LOST_SHARE * source.n_rows or not missing:
        return
    if schema.embedder and [*missing] == [schema.text]:
        source.notify(
            f"{n_lost:,} of {source.n_rows:,} rows {fate}, because their {schema.text!r} is empty"
            + " or has no word that the embedder knows" * isinstance(schema.embedder, TfidfEmbedder)
        )
        return
    worst = sorted(missing, key=missing.__getitem__, reverse=True)
    named = ", ".join(f"{name!r} ({missing[name]:,})" for name in worst[:_MOST_COLUMNS_BLAMED])
    named += " and others" * (len(worst) > _MOST_COLUMNS_BLAMED)
    source.notify(
        f"{n_lost:,} of {source.n_rows:,} rows {fate}, with cells missing in {named}; fill those "
        "cells in",
        Message(", or fit with another ", Option("impute")) if schema.needs == "all" else "",
    )


def count_unfamiliar(schema: Schema, raw: Table) -> Indices:
    """Count new levels, and numbers outside the training range by more than half its width."""
    margins = (schema.high - schema.low) / 2
    low, high = schema.low - margins, schema.high + margins
    if is_sparse(raw):
        is_outside = (raw.data < low[raw.indices]) | (raw.data > high[raw.indices])
        return np.bincount(raw.indices[is_outside], minlength=raw.shape[1])
    low[schema.embedded()], high[schema.embedded()] = -np.inf, np.inf
    for at in schema.categorical():
        low[at], high[at] = 0, len(schema.level_names(at)) - 1
    return np.count_nonzero((raw < low) | (raw > high), axis=0)


def unfamiliar_notices(schema: Schema, counts: Indices) -> Iterator[Message]:
    for at in np.flatnonzero(counts):
        name, low, high = schema.columns[at], schema.low[at], schema.high[at]
        yield Message(
            f"{counts[at]:,} value(s) of {name!r} lie far outside the training range, {low:.6g} "
            f"to {high:.6g}; check their unit"
            if schema.levels[at] is None
            else f"{counts[at]:,} cell(s) of {name!r} hold a text that training never saw"
        )


def extreme_notices(
    schema: Schema, X: Table, labels: Labels, sizes: dict[int, int]
) -> Iterator[Message]:
    """Yield a notice for each column whose outliers form a tiny cluster. `X` has scaled rows."""
    most = _TINY_SHARE * sum(sizes.values())
    tiny = [label for label, size in sizes.items() if label >= 0 and size <= most]
    if is_sparse(X) or not tiny or 2 * sum(map(sizes.__getitem__, tiny)) > len(labels):
        return
    step = max(1, X.size // _MOST_JUDGED_CELLS)
    others = np.ma.masked_invalid(X[::step][~np.isin(labels[::step], tiny)].astype(np.float64))
    means, deviations, blamed = others.mean(axis=0), others.std(axis=0), dict[int, list[int]]()
    # A flag or a category is never extreme, however rare.
    is_judged = np.ma.filled(deviations > 0, False)
    is_judged[schema.categorical()] = False
    members = np.flatnonzero(np.isin(labels, tiny))
    X, labels = X[members], labels[members]
    for label in tiny:
        gaps = np.abs(np.ma.masked_invalid(X[labels == label]) - means).min(axis=0)
        excess = np.ma.filled(gaps - _EXTREME_DEVIATIONS * deviations, 0) * is_judged
        if excess.max() > 0:
            blamed.setdefault(int(excess.argmax()), []).append(label)
    for at, own in blamed.items():
        cells = X[np.isin(labels, own)]
        example = in_own_units(schema, cells, 0)[np.nanargmax(np.abs(cells[:, at] - means[at])), at]
        yield Message(
            f"{len(cells):,} row(s) with extreme values of {schema.columns[at]!r}, such as "
            f"{example:.7g}, have {len(own)} cluster(s) to themselves; check those cells, or use ",
            Option("scale", "quantile"),
        )
