"""Where the points of a map start. That decides much of its large-scale arrangement."""

from typing import Any

import numpy as np

from coterie._common import Doubles, Floats, Seed, as_generator
from coterie.core._data import as_rows
from coterie.core._distances import table_of
from coterie.core._graph import embed_graph
from coterie.core._linalg import centered, principal_axes, product
from coterie.core._metric import Pairs

# More landmarks and more sampled rows bring the axes closer to the true principal axes.
_LANDMARKS, _SAMPLED_ROWS = 64, 2000
# Distances beyond twice this quantile are cut, so that outliers do not choose the axes.
_USUAL_SHARE = 0.99
# Each axis of a start spans this range, as in umap-learn.
_SIDE = 10.0
# Noise of this size separates points that start at one place.
_JITTER = 1e-3
# The eigenvectors of a start need little precision.
_SPECTRAL_TOL = 1e-4


def landmark_start(pairs: Pairs, n_components: int, rng: Seed, n_threads: int) -> Doubles:
    """Estimate the principal coordinates, under any metric, from the distances to a few rows.

    This is pivot MDS (Brandes and Pich 2007). An axis along which the rows do not vary is 0.
    """
    n, generator = pairs.shape[0], as_generator(rng)
    sample = generator.choice(n, min(n, _SAMPLED_ROWS), replace=False)
    landmarks = sample[: max(_LANDMARKS, 2 * n_components)]
    if pairs.metric.kind == "precomputed":
        table: Floats = pairs.rows.values[:, landmarks].astype(np.float64)
    else:
        dtype = np.dtype(np.float32 if 1e-12 < pairs.magnitude < 1e12 else np.float64)
        to_landmarks = pairs._replace(columns=pairs.columns.subset(landmarks), same=False)
        table = table_of(to_landmarks, dtype, "use init='random'", n_threads)
    known = table[sample][np.isfinite(table[sample])]
    limit = 2 * np.quantile(known, _USUAL_SHARE) if known.size else 0
    np.fmin(table, limit, out=table)
    table /= limit or 1
    table *= table
    rows = centered(table[sample])
    axes = principal_axes(rows - rows.mean(axis=1, keepdims=True))[1][:n_components]
    points = np.zeros((n, n_components))
    points[:, : len(axes)] = product(table, axes.T.astype(table.dtype), n_threads)
    return points


def spectral_start(graph: Any, n_components: int, rng: Seed, n_threads: int) -> Doubles | None:
    """Return the graph's leading eigenvectors, or None if it is in pieces or too small."""
    from scipy.sparse.csgraph import connected_components

    if graph.shape[0] <= n_components or connected_components(graph, directed=False)[0] > 1:
        return None
    edges = as_rows(graph, "X", n_threads)
    return embed_graph(edges, n_components + 1, _SPECTRAL_TOL, rng, n_threads, None)[:, 1:]


def scaled_start(points: Floats, rng: Seed) -> Floats:
    """Stretch each axis to the usual side of a start, and add a little noise."""
    low, side = points.min(axis=0), np.ptp(points, axis=0)
    scaled = (points - low) / np.where(side > 0, side, 1) * _SIDE
    return (scaled + as_generator(rng).uniform(-_JITTER, _JITTER, points.shape)).astype(np.float32)
