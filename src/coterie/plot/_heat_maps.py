"""Tables as images, reordered so that their blocks show."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from scipy.cluster.hierarchy import leaves_list

from coterie._common import Flags, Indices, Table
from coterie.core._data import as_rows
from coterie.plot._style import axes_or_new

# More rows or columns than this would share pixels.
_MOST_CELLS = 1000


def _fitted(model: Any, attribute: str, kind: str) -> Any:
    if not hasattr(model, attribute):
        raise TypeError(f"This {type(model).__name__} has no {attribute}; pass a fitted {kind}")
    return model


def _thinned(order: Indices) -> Indices:
    return order[:: 1 + (len(order) - 1) // _MOST_CELLS]


def _members_first(members: Flags) -> Indices:
    return np.lexsort(~members[::-1])


def biclusters(X: Table, model: Any, index: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the table, with the rows and columns of each fitted bicluster brought together.

    The first bicluster comes first and has a frame. Later ones are split where they share rows or
    columns with earlier ones; `index` brings that one alone to the corner. Missing cells are blank.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import ChengChurch
    >>> X = [[9, 0, 5], [1, 2, 3], [2, 3, 4]]
    >>> biclusters(X, ChengChurch(1, delta=0).fit(X), ax=Figure().subplots()).get_title()
    'bicluster 0: 2 rows, 3 columns'
    """
    table = as_rows(X, "X", 1, allow_nan=True)
    rows, columns = _fitted(model, "rows_", "ChengChurch").biclusters_
    if table.shape != (rows.shape[1], columns.shape[1]):
        raise ValueError(
            f"X has the shape {table.shape}; pass the table that the model was fitted to"
        )
    if index is not None:
        rows, columns = rows[[index]], columns[[index]]
    (n, d), height, width = table.shape, rows[0].sum(), columns[0].sum()
    shown = table.take(_thinned(_members_first(rows)))[:, _thinned(_members_first(columns))]
    ax = axes_or_new(ax)
    ax.figure.colorbar(
        ax.imshow(shown, aspect="auto", extent=(0, d, n, 0), interpolation="nearest"), ax=ax
    )
    ax.add_patch(Rectangle((0, 0), width, height, fill=False, color="red", clip_on=False, zorder=3))
    title = f"bicluster {index or 0}: {height:,} rows, {width:,} columns"
    ax.set(xlabel="columns, reordered", ylabel="rows, reordered", title=title)
    return ax


def consensus(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often a `ConsensusClustering`'s runs put two rows together, in dendrogram order.

    Stable clusters are solid squares. At most 1,000 rows are shown, evenly spaced in that order.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from coterie import ConsensusClustering
    >>> model = ConsensusClustering(2, clusterers="precomputed").fit([[0, 0], [1, 1], [0, 0]])
    >>> consensus(model, ax=Figure().subplots()).images[0].get_array().shape
    (3, 3)
    """
    _fitted(model, "anchors_", "ConsensusClustering")
    table = model.consensus_matrix(_thinned(model.anchors_[leaves_list(model.linkage_matrix_)]))
    ax = axes_or_new(ax)
    image = ax.imshow(table, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="share of runs together")
    ax.set(xticks=[], yticks=[], title=f"{model.n_clusters_} clusters")
    return ax
