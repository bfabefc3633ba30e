"""One clustering from many, by evidence accumulation (Fred and Jain 2005).

Labelings are the columns of a table. -1 is noise, which shares a cluster with no row, and NaN marks
a row that the run did not see. The distance between two rows is the fraction of the runs that saw
both in which they were separated. This is Gower's distance between categories.
"""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Consensus, Doubles, Floats, Indices, Labels, Progress, Table
from coterie.core._data import Rows, as_count, as_rows, refuse_sparse, require_memory, thread_count
from coterie.core._distances import distance_matrix
from coterie.core._hierarchy import linkage as link
from coterie.core._hierarchy import number_by_first_row, top_nodes
from coterie.core._validity import as_partition

LINKAGES = ("single", "average", "complete")
_NOISE, _UNSEEN = -1, -2
_SAME_LIFETIME = 1e-12
_BLOCK_VOTES = 1 << 16


def consensus(
    labelings: Table,
    n_clusters: int | None = None,
    *,
    linkage: str = "average",
    anchors: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Consensus:
    """Link the rows by how often the labelings, one to a column, put them together.

    With no `n_clusters`, the cut is in the widest gap between merges. If `anchors` is given, only
    those rows are linked. Each other row joins the cluster that gets the most votes, where each run
    divides one vote among the anchors that it put with the row. A row gets -1 if no run clusters
    it, or none puts it with an anchor.

    Examples
    --------
    >>> consensus([[0, 1, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1], [1, 0, 1]]).labels
    array([0, 0, 1, 1, 1])
    """
    if linkage not in LINKAGES:
        raise ValueError(f"linkage must be one of {', '.join(LINKAGES)}, not {linkage!r}")
    table = as_rows(labelings, "labelings", thread_count(n_jobs), allow_nan=True)
    refuse_sparse(table, "consensus clustering", "labelings")
    n, runs = table.shape[0], _encode(table.values)
    chosen = np.arange(n) if anchors is None else np.unique(np.arange(n)[np.asarray(anchors)])
    chosen = chosen[runs.max(axis=0)[chosen] >= 0]
    least = 2 if n_clusters is None else max(2, as_count(n_clusters, "n_clusters"))
    if len(chosen) < least:
        raise ValueError(
            f"n_samples={len(chosen)} rows are in a cluster of some run, and {least} are needed; "
            "ask for fewer clusters, or use clusterers that leave less noise"
        )
    points = _as_categories(table.values, chosen)
    Z = link(points, linkage, metric="gower", n_jobs=n_jobs, progress=progress)
    k = _longest_lived(Z[:, 2]) if n_clusters is None else n_clusters
    groups = number_by_first_row(top_nodes(Z, len(chosen) - k))
    labels = _vote(runs, chosen, groups, k) if len(chosen) < n else np.empty(n, np.int64)
    labels[chosen] = groups
    return Consensus(labels, chosen, Z, *_stability(runs, labels, k))


def consensus_table(labelings: Floats, rows: Indices, n_jobs: int | None) -> Doubles:
    """Return, for each pair of these rows, the fraction of shared runs that put them together."""
    table = distance_matrix(_as_categories(labelings, rows), metric="gower", n_jobs=n_jobs)
    return np.subtract(1, table, out=table)


def _encode(labelings: Floats) -> Labels:
    """Return a row of labels for each run, with its clusters numbered from 0."""
    runs = np.full(labelings.shape[::-1], _UNSEEN, np.int32)
    for number, run in enumerate(runs):
        column = labelings[:, number].copy()
        run[column == -1] = _NOISE
        if len(inside := np.flatnonzero((column == column) & (column != -1))):
            given = column[inside]
            if (given != np.rint(given)).any() or np.abs(given).max() > 2**53:
                raise ValueError(
                    f"Column {number} of the labelings has values that are not whole numbers; give "
                    "cluster numbers, -1 for noise and NaN for a row that was left out"
                )
            run[inside] = as_partition(given.astype(np.int64), None).codes
    return runs


def _as_categories(labelings: Floats, rows: Indices) -> Rows:
    """Return these rows of the labelings as categories. Each noise row gets its own category."""
    values = labelings[rows].astype(np.float64)
    values = np.where(values == -1, rows[:, None] + 0.5, values)
    magnitude = float(np.fmax.reduce(np.abs(values), None, initial=0))
    levels = [np.empty(0, str)] * values.shape[1]
    return Rows(values, (len(rows), values.shape[1]), magnitude, categories=levels)


def _longest_lived(heights: Doubles) -> int:
    """Return the number of clusters that holds over the widest range of heights.

    It is 1 only if all heights are 0. Ties go to the smallest number.
    """
    lifetimes = np.diff(heights, prepend=0, append=heights[-1])[::-1]
    return 1 + int((lifetimes >= lifetimes.max() - _SAME_LIFETIME).argmax())


def _vote(runs: Labels, anchors: Indices, groups: Indices, k: int) -> Indices:
    counts = runs.max(axis=1).clip(0).astype(np.int64) - _UNSEEN + 1
    require_memory(8 * k * int(counts.sum()), "The table of votes", "give a lower n_clusters")
    shares = []
    for run, count in zip(runs[:, anchors], counts, strict=True):
        # The extra rows at the end stay 0. The negative codes index them.
        cells = run[run >= 0] * np.int64(k) + groups[run >= 0]
        overlaps = np.bincount(cells, minlength=count * k).reshape(count, k)
        shares.append(overlaps / np.maximum(overlaps.sum(axis=1, keepdims=True), 1))
    labels, step = np.empty(runs.shape[1], np.int64), 1 + _BLOCK_VOTES // k
    for first in range(0, len(labels), step):
        block = runs[:, first : first + step]
        votes = np.zeros((block.shape[1], k))
        for share, run in zip(shares, block, strict=True):
            votes += share.take(run, axis=0)
        labels[first : first + step] = np.where(votes.any(axis=1), votes.argmax(axis=1), _NOISE)
    return labels


def _stability(runs: Labels, labels: Indices, k: int) -> tuple[Doubles, Doubles]:
    """Return the stability of each row and of each cluster.

    It is how often rows of one cluster were together, as a fraction of the runs that saw both.
    """
    groups = np.where(labels >= 0, labels, k)
    together, met = np.zeros((2, len(labels)), np.int64)
    for run in runs:
        overlaps, seen = as_partition(run * np.int64(k + 1) + groups, None), run != _UNSEEN
        together += (overlaps.sizes - 1).take(overlaps.codes) * (run >= 0)
        met += (np.bincount(groups[seen], minlength=k + 1) - 1).take(groups) * seen
    by_cluster = np.bincount(groups, together) / np.maximum(np.bincount(groups, met), 1)
    return np.where(labels >= 0, together / np.maximum(met, 1), 0), by_cluster[:k]
