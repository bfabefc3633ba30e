"""Rows that hold the totals of other rows, and so are not data."""

import numpy as np
import pyarrow.compute as pc

from coterie._common import Doubles, Flags, Indices
from coterie._io import as_flags, as_strings
from coterie._tables._cells import Cells

# Totals come from spreadsheets, which have at most so many rows.
_MOST_ROWS = 1 << 20
_MOST_NUMBER_COLUMNS, _MOST_LABEL_COLUMNS = 30, 3
_LABEL = (
    r"(?i)(^|[\s(])((grand ?|sub-?)?totals?|totale|totaal|sum|summe|suma|gesamt\pL*)($|[\s:)])"
    r"|^all$|[合总]计|合計"
)
# A labeled total may be that of rounded cells. One with no label has to be nearly exact, and of
# enough numbers that chance does not explain it.
_TOLERANCE_WITH_LABEL, _TOLERANCE = 0.02, 1e-4
_FEWEST_ADDED = 10
_MOST_FOOTNOTES = 10


def find_totals(cells: Cells, indices: list[int]) -> Indices:
    """Return the rows of totals, judged by these columns of numbers.

    A total is the first or the last row, or has a label such as "Total". It adds up all the other
    rows or, with a label, those since the last total.
    """
    source, none = cells.source, np.empty(0, np.int64)
    indices = indices[:_MOST_NUMBER_COLUMNS]
    if not indices or source.array is not None or not 3 <= source.n_rows <= _MOST_ROWS:
        return none
    is_labeled = _labeled_rows(cells)
    if not is_labeled.any() and not _has_large_end(cells, indices):
        return none
    X = np.vstack([_numbers(cells, indices, pieces) for _, pieces in cells.batches(indices)])
    is_total, start = np.zeros(len(X), bool), 0
    # If most rows had the label, it would be the name of a category.
    for row in np.flatnonzero(is_labeled).tolist() if is_labeled.mean() <= 0.5 else ():
        is_total[row] = _adds_up(X[row], X[start:row], is_labeled=True)
        start = row + 1
    with_numbers = np.flatnonzero(X.any(axis=1)).tolist() or [0]  # A footnote may follow a total.
    for row in (with_numbers[-1], with_numbers[0]):
        others = ~is_total
        others[row] = False
        is_total[row] |= _adds_up(X[row], X[others], is_labeled[row])
    # If most rows with the label do not add up, it is a name, and the others do so by chance.
    if 2 * np.count_nonzero(is_total & is_labeled) < is_labeled.sum() and is_labeled.sum() > 2:
        is_total[1:-1] = False
    return np.flatnonzero(is_total)


def _numbers(cells: Cells, indices: list[int], pieces: list[object]) -> Doubles:
    columns = [cells.lenient_numbers(*pair) for pair in zip(indices, pieces, strict=True)]
    return np.nan_to_num(np.array(columns, np.float64).T, posinf=0, neginf=0)


def _labeled_rows(cells: Cells) -> Flags:
    """Return the rows with a label such as "Total". A first column of numbers may hold it too."""
    is_labeled = np.zeros(cells.source.n_rows, bool)
    texts = [at for at, kind in enumerate(cells.kinds[:_MOST_NUMBER_COLUMNS]) if kind == "text"]
    texts = [at for at in texts if cells.census(at).n_distinct][:_MOST_LABEL_COLUMNS]
    for first, pieces in cells.batches(texts) if texts else ():
        for piece in pieces:
            # Long texts are sentences, which would take long to search.
            text = pc.utf8_slice_codeunits(as_strings(piece), 0, 50)
            is_labeled[first : first + len(piece)] |= as_flags(
                pc.match_substring_regex(text, _LABEL)
            )
    return is_labeled


def _has_large_end(cells: Cells, indices: list[int]) -> bool:
    """Return whether the first or last row is as large as a total, judging by a few others."""
    batches = (pieces for _, pieces in cells.batches(indices))
    head = tail = next(batches)
    for tail in batches:  # noqa: B007
        pass
    start = _numbers(cells, indices, [piece[:100] for piece in head])
    end = _numbers(cells, indices, [piece[-_MOST_FOOTNOTES:] for piece in tail])
    between = start[1:-_MOST_FOOTNOTES]
    ends = np.maximum(start[0], end.max(axis=0))
    return bool((ends > np.maximum(between.sum(axis=0), between.max(axis=0, initial=0))).any())


def _adds_up(total: Doubles, rows: Doubles, is_labeled: bool) -> bool:
    """Return whether a row is the sum of others. Some of its cells may be means, or unrelated."""
    if len(rows) < 2:
        return bool(is_labeled and len(rows) and total.any() and (rows[0] == total).all())
    tolerance = _TOLERANCE_WITH_LABEL if is_labeled else _TOLERANCE
    with np.errstate(over="ignore", invalid="ignore"):
        agrees = np.isclose(rows.sum(axis=0), total, tolerance, 0) & (total > rows.max(axis=0))
    n_added = np.count_nonzero(rows[:, agrees])
    # Neither a sum nor a mean of positive numbers is below them all.
    contradicts = (total > 0) & (total < rows.min(axis=0))
    return bool(agrees.any() and not contradicts.any() and (is_labeled or n_added >= _FEWEST_ADDED))
