"""Curves that help to choose a parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from coterie import core
from coterie._common import Indices, MetricLike, Table
from coterie.core._data import as_count
from coterie.core._validity import as_partition
from coterie.metrics import silhouette_samples
from coterie.plot._style import GUIDE_LINE, axes_or_new, cluster_colors, cluster_titles

# A sorted curve looks the same from this many of its points.
_MOST_POINTS = 2000
_MOST_TICKS = 30
_SCORE_TITLES = {
    "calinski_harabasz": "Calinski-Harabasz score",
    "davies_bouldin": "Davies-Bouldin score (lower is better)",
    "bic": "BIC (lower is better)",
}


def _spaced_indices(count: int) -> Indices:
    return np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(np.int64)


def scores(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `choose_k` or `gap_statistic` against k, with a line at the chosen k.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import choose_k
    >>> scores(choose_k([[0], [1], [8], [9]], [2, 3]), ax=Figure().subplots()).get_title()
    'best k = 2'
    """
    if not hasattr(result, "best_k"):
        raise TypeError(
            f"Expected the result of choose_k or gap_statistic, not a {type(result).__name__}"
        )
    name, values = (
        ("gap", result.gap) if hasattr(result, "gap") else (result.criterion, result.scores)
    )
    ax, finite = axes_or_new(ax), np.where(np.isfinite(values), values, np.nan)
    ax.errorbar(result.k_values, finite, result.standard_error, marker="o", markersize=4, capsize=2)
    ax.axvline(result.best_k, **GUIDE_LINE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="k", ylabel=_SCORE_TITLES.get(name, name), title=f"best k = {result.best_k}")
    return ax


def silhouettes(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    ax: Axes | None = None,
    **kwds: Any,
) -> Axes:
    """Draw each cluster's sorted silhouettes, with a line at the mean of all.

    The parameters are those of `silhouette_samples`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> silhouettes([[0], [2], [10], [12]], [0, 0, 1, 1], ax=Figure().subplots()).get_title()
    'mean silhouette = 0.80'
    """
    widths = silhouette_samples(X, labels, metric=metric, **kwds)
    (names, codes, sizes), ax = as_partition(labels, None), axes_or_new(ax)
    groups = np.split(widths[np.lexsort((-widths, codes))], sizes.cumsum()[:-1])
    tops = sizes.cumsum() - sizes + 0.15 * sizes.mean() * np.arange(len(sizes))
    for group, top, color in zip(groups, tops, cluster_colors(names), strict=True):
        indices = _spaced_indices(len(group))
        edges, values = top + np.append(indices, len(group)), group[np.append(indices, -1)]
        ax.fill_betweenx(edges, values, step="post", color=color, linewidth=0)
    ax.axvline(float(widths.mean()), **GUIDE_LINE)
    every = 1 + (len(names) - 1) // _MOST_TICKS
    ax.set_yticks((tops + sizes / 2)[::every], cluster_titles(names)[::every])
    ax.yaxis.set_inverted(True)
    ax.set(xlabel="silhouette", ylabel="cluster", title=f"mean silhouette = {widths.mean():.2f}")
    return ax


def k_distances(
    X: Table,
    min_samples: int = 5,
    *,
    eps: float | None = None,
    metric: MetricLike = "euclidean",
    n_jobs: int | None = None,
    ax: Axes | None = None,
    **kwds: Any,
) -> Axes:
    """Draw, in sorted order, the least `eps` at which `DBSCAN` would make each row a core row.

    That is the distance to its `min_samples`-th nearest row, itself included. A good `eps` lies at
    the bend; give one to have it drawn. `metric` and `**kwds` are as for `pairwise_distances`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> k_distances([[0], [1], [5]], 2, ax=Figure().subplots()).lines[0].get_ydata()
    array([1., 1., 4.])
    """
    others = as_count(min_samples, "min_samples", 2) - 1
    distances = core.knn(X, None, others, metric=metric, metric_params=kwds, n_jobs=n_jobs)[1]
    reach, ax = np.sort(distances[:, -1]), axes_or_new(ax)
    indices = _spaced_indices(len(reach))
    ax.plot(indices + 1, reach[indices])
    if eps is not None:
        ax.axhline(eps, **GUIDE_LINE)
        ax.set_title(f"eps = {eps:g}: {(reach <= eps).mean():.0%} of rows are core")
    ax.set(xlabel="core rows", ylabel=f"eps, for min_samples = {min_samples}")
    return ax
