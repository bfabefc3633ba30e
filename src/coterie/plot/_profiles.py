"""Clusters against features."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from coterie._common import Table
from coterie.core._data import as_count, column_names
from coterie.metrics import cluster_summary
from coterie.metrics._summary_table import ClusterSummary, short_number
from coterie.plot._style import axes_or_new, plain_text

_MOST_FEATURES = 20
_MOST_NUMBERED_CLUSTERS = 24
_LONGEST_NAME = 32
# Colors stop at this many standard deviations, so that one tiny cluster does not pale the rest.
_STRONGEST = 2.0


def profiles(
    X: Table | ClusterSummary,
    labels: ArrayLike | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    max_features: int = _MOST_FEATURES,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's mean of each feature, colored by its deviation from the overall mean.

    Parameters
    ----------
    X : the result of `cluster_summary`, or a table, which may have categories and missing cells
    labels : array of shape (n_samples,)
        Required if `X` is a table.
    feature_names : list of str, optional
    max_features : int, default=20
        Those that differ most between the clusters are drawn, in the table's order.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = profiles([[0, 5], [2, 5], [10, 6]], [0, 0, 1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['1', '10', '5', '6']
    """
    summary = X if isinstance(X, ClusterSummary) else _summary_of(X, labels, feature_names)
    if not summary.means.size:
        raise ValueError("There is no cluster, or no feature, to draw; pass features and clusters")
    effects = np.nan_to_num(summary.effects).clip(-_STRONGEST, _STRONGEST)
    telling = np.argsort(-np.square(effects).sum(axis=0), kind="stable")
    shown = np.sort(telling[: as_count(max_features, "max_features")])
    effects, k = effects[:, shown].T, len(summary.labels)
    ax = axes_or_new(ax, profile_size(summary, max_features))
    image = ax.imshow(effects, "RdBu_r", vmin=-_STRONGEST, vmax=_STRONGEST, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="deviations from the mean", aspect=30)
    names = (summary.feature_names[j] for j in shown)
    ax.set_yticks(range(len(shown)), [plain_text(name[:_LONGEST_NAME]) for name in names])
    ticks = range(0, k, -(-k // (2 * _MOST_NUMBERED_CLUSTERS)))
    ax.set_xticks(ticks, [plain_text(summary.labels[c]) for c in ticks])
    ax.set_xlabel("cluster")
    if k <= _MOST_NUMBERED_CLUSTERS:
        for (row, c), effect in np.ndenumerate(effects):
            color = "white" if abs(effect) > 0.6 * _STRONGEST else "black"
            mean = short_number(summary.means.item(c, shown.item(row)))
            ax.text(c, row, mean, ha="center", va="center", color=color, fontsize=8)
    return ax


def profile_size(
    summary: ClusterSummary, max_features: int = _MOST_FEATURES
) -> tuple[float, float]:
    """Return the size of the figure, in inches."""
    k, d = summary.means.shape
    return 3.5 + 0.6 * min(k, _MOST_NUMBERED_CLUSTERS), max(2.5, 1 + 0.3 * min(d, max_features))


def _summary_of(X: Table, labels: ArrayLike | None, names: Sequence[str] | None) -> ClusterSummary:
    if labels is None:
        raise TypeError("profiles needs labels, or the result of cluster_summary in place of X")
    X = X if hasattr(X, "shape") or column_names(X) is not None else np.array(X, object)
    # Only the means are drawn, so distances are taken between rows of zeros.
    zeros = np.zeros((X.shape[0], 1))
    return cluster_summary(X, labels, feature_names=names, measured=zeros, sample_size=1)
