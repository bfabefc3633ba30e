"""The descent from a start to UMAP's map."""

import functools
from typing import Any

import numpy as np

from coterie._common import Descent, Doubles, Floats, Progress, Seed, native_seed
from coterie._native import extension
from coterie.core._data import require_memory, thread_count


@functools.lru_cache
def fitted_curve(min_dist: float, spread: float) -> tuple[float, float]:
    """Return the a and b with which 1 / (1 + a r^2b) is nearest to the wanted similarity.

    That is 1 up to `min_dist`, and then falls by a factor of e with each `spread`.

    Examples
    --------
    >>> np.round(fitted_curve(0.1, 1.0), 3)
    array([1.577, 0.895])
    """
    from scipy.optimize import curve_fit

    def similarity(r: Doubles, a: float, b: float) -> Doubles:
        return 1 / (1 + a * r ** (2 * b))

    r = np.linspace(0, 3, 300)  # In units of `spread`.
    a, b = curve_fit(similarity, r, np.exp(np.minimum(min_dist / spread - r, 0)))[0]
    return float(a / spread ** (2 * b)), float(b)


def optimize_layout(
    graph: Any,
    start: Floats,
    descent: Descent,
    *,
    anchors: Floats | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """Move each row's point toward its neighbors in a CSR `graph`, and away from random points.

    With `anchors`, the graph's columns are those points, which do not move.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> pairs, descent = csr_array(np.eye(4)[[1, 0, 3, 2]]), Descent(1.6, 0.9, 200)
    >>> x = optimize_layout(pairs, np.array([[0], [2], [1], [3]]), descent, random_state=0)[:, 0]
    >>> bool(abs(x[0] - x[1]) < abs(x[0] - x[2]))
    True
    """
    n, n_dims = (start := np.asarray(start)).shape
    others = start if anchors is None else (anchors := np.ascontiguousarray(anchors, np.float32))
    if graph.shape != (n, len(others)) or others.shape[1] != n_dims:
        raise ValueError(
            f"A graph of shape {graph.shape} cannot join points of shape {start.shape} to points "
            f"of shape {others.shape}"
        )
    require_memory(n * (256 + 8 * n_dims), "The map", "use fewer rows or components")
    points = np.array(start, np.float32, order="C")
    extension.optimize_layout(
        np.asarray(graph.indptr, np.int64),
        np.asarray(graph.indices, np.int32),
        np.asarray(graph.data, np.float32),
        anchors,
        descent,
        native_seed(random_state),
        points,
        thread_count(n_jobs),
        progress,
    )
    return points
