"""What a user should know of the rows that got no label, and of the cells that got a cluster."""

from collections.abc import Mapping

import numpy as np

from coterie._common import Labels, Table
from coterie._tables._model import TableRecord, is_sparse

_MOST_LOST_SHARE = 0.1
_MOST_COLUMNS_BLAMED = 5
# A cluster is tiny up to this share of the rows, and its cells are extreme from this many of the
# other rows' standard deviations on.
_TINY_SHARE = 0.02
_EXTREME_DEVIATIONS = 8


def unlabelled_notices(
    n_lost: int, n_rows: int, missing: dict[str, int], fate: str, remedy: str
) -> list[str]:
    """One notice if missing cells cost over a tenth of the rows."""
    if n_lost <= _MOST_LOST_SHARE * n_rows or not missing:
        return []
    worst = sorted(missing, key=missing.__getitem__, reverse=True)
    named = ", ".join(f"{name!r} ({missing[name]:,})" for name in worst[:_MOST_COLUMNS_BLAMED])
    named += " and others" * (len(worst) > _MOST_COLUMNS_BLAMED)
    return [f"{n_lost:,} of {n_rows:,} rows {fate}, with cells missing in {named}; {remedy}"]


def extreme_notices(
    record: TableRecord, X: Table, labels: Labels, sizes: Mapping[int, int]
) -> list[str]:
    """One for each column whose extreme cells make a tiny cluster. `X` is a normalized sample."""
    most = _TINY_SHARE * sum(sizes.values())
    tiny = [label for label, size in sizes.items() if label >= 0 and size <= most]
    is_tiny = np.isin(labels, tiny)
    if is_sparse(X) or not is_tiny.any() or is_tiny.mean() > 0.5:
        return []
    others = np.ma.masked_invalid(X[~is_tiny].astype(np.float64))
    means, deviations, blamed = others.mean(axis=0), others.std(axis=0), dict[int, list[int]]()
    is_text = np.array([levels is not None for levels in record.levels])
    for label in tiny:
        gaps = np.abs(np.ma.masked_invalid(X[labels == label]) - means).min(axis=0)
        excess = np.ma.filled(gaps - _EXTREME_DEVIATIONS * deviations, 0) * ~is_text
        if excess.max() > 0:
            blamed.setdefault(int(excess.argmax()), []).append(label)
    found = []
    for at, own in blamed.items():
        cells = X[np.isin(labels, own)]
        example = record.in_own_units(cells, 0)[np.nanargmax(np.abs(cells[:, at] - means[at])), at]
        found.append(
            f"{sum(sizes[label] for label in own):,} row(s) with extreme values of "
            f"{record.columns[at]!r}, such as {example:.7g}, have {len(own)} cluster(s) to "
            "themselves; check those cells, or use --scale quantile"
        )
    return found
