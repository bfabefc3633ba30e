"""What sets each cluster apart: its features' means beside those of all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coterie._common import Doubles, Indices
from coterie.core._data import Rows, check_range
from coterie.core._kmeans import cluster_means, cluster_variances, overall_mean
from coterie.core._validity import Partition


class Profile(NamedTuple):
    """Feature means by cluster. A category is a feature that is 1 where a row has it, else 0."""

    names: list[str]
    means: Doubles
    overall: Doubles
    variances: Doubles
    # Two rows: the column of each feature, and the code of its level, or NaN for a number.
    origins: Doubles


def profile(rows: Rows, clusters: Partition, names: Sequence[str], n_threads: int) -> Profile:
    (n, d), k = rows.shape, len(clusters.sizes)
    if rows.categories is not None or not np.isfinite(rows.magnitude):
        return _by_column(rows, clusters, names)
    check_range(rows.magnitude)
    origins = np.array([np.arange(d), np.full(d, np.nan)])
    if rows.columns is None:
        means = cluster_means(rows, None, clusters.codes, np.zeros((k, d)), n_threads)
        overall = overall_mean(rows, None, n_threads)
        variances = cluster_variances(rows, None, np.zeros(n, np.int32), overall, n_threads)
        return Profile(list(names), means, overall[0], variances[0], origins)
    members = csr_array((np.ones(n), (clusters.codes, np.arange(n))))
    sums = (members @ rows.matrix()).toarray()
    overall = sums.sum(axis=0) / n
    squares = np.bincount(rows.columns, (rows.values - overall[rows.columns]) ** 2, d)
    squares = squares + (n - np.bincount(rows.columns, minlength=d)) * overall**2
    return Profile(list(names), sums / clusters.sizes[:, None], overall, squares / n, origins)


def _by_column(rows: Rows, clusters: Partition, names: Sequence[str]) -> Profile:
    """Profile a table with categories or missing values. The mean of no values is NaN."""
    k, parts = len(clusters.sizes), []
    for j, levels in enumerate(rows.categories or [None] * len(names)):
        present = ~np.isnan(rows.values[:, j])
        cells, codes = rows.values[present, j].astype(np.float64), clusters.codes[present]
        counts = np.bincount(codes, minlength=k)[:, None]
        if levels is None:
            seen = np.array([np.nan])
            titles, sums = [names[j]], np.bincount(codes, cells, k)[:, None]
        else:
            seen, ranks = np.unique(cells, return_inverse=True)
            shown = levels[seen.astype(np.intp)] if len(levels) else map("{:.15g}".format, seen)
            titles = [f"{names[j]}={level}" for level in shown]
            sums = np.bincount(ranks * k + codes, minlength=k * len(seen)).reshape(-1, k).T
        with np.errstate(invalid="ignore"):
            means, overall = sums / counts, sums.sum(axis=0) / len(cells)
        variances = (
            overall * (1 - overall)
            if levels is not None
            else np.array([cells.var() if len(cells) else 0])
        )
        parts.append(
            Profile(titles, means, overall, variances, np.array([np.full(len(seen), j), seen]))
        )
    numbers = (np.hstack([part[field] for part in parts]) for field in (1, 2, 3, 4))
    return Profile([title for part in parts for title in part.names], *numbers)


def feature_values(rows: Rows, chosen: Indices, origins: Doubles) -> Doubles:
    """Return the chosen rows of the features that have these origins, as a dense array."""
    columns, codes = origins
    if rows.is_sparse:
        return np.asarray(rows.matrix()[chosen][:, columns.astype(np.intp)].toarray(), np.float64)
    cells = rows.values[np.ix_(chosen, columns.astype(np.intp))].astype(np.float64)
    return np.where(np.isnan(codes) | np.isnan(cells), cells, cells == codes)
