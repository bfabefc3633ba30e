"""The boundaries of clusters, on the whole table of edge weights."""

import numpy as np

from coterie._common import Boundaries, Doubles, Flags, Table
from coterie.reference._distances import dense
from coterie.reference._neighbors import knn


def _cuts(W: Doubles, inside: Flags) -> tuple[float, float, float]:
    chances = np.zeros(len(W))
    for _ in range(8):
        chances = W @ np.where(inside, chances, 1) / W.sum(axis=1)
    left, weights, counts = inside.copy(), [], []
    for row in np.argsort(-chances, kind="stable"):
        if inside[row] and chances[row] > 0:
            left[row] = False
            weights.append(W[left][:, ~left].sum())
            counts.append(np.count_nonzero(W[left][:, ~left]))
    outer = W[inside][:, ~inside].sum()
    return outer, float(np.mean(weights or [0])), float(max(counts, default=0))


def _histogram(own: Doubles, target: Doubles) -> Doubles:
    """Return a histogram of the rows' positions along the line from their mean to `target`.

    Each row is left out of the mean that it is measured from.
    """
    means = (own.sum(axis=0) - own) / (len(own) - 1) if len(own) > 1 else own
    with np.errstate(all="ignore"):
        along = ((own - means) * (target - means)).sum(axis=1) / ((target - means) ** 2).sum(axis=1)
    return (np.floor(8 * along + 4)[:, None] == np.arange(16)).sum(axis=0)


def _valley(A: Doubles, B: Doubles) -> float:
    bins = _histogram(A, B.mean(axis=0)) + _histogram(B, A.mean(axis=0))[::-1]
    windows = bins[:-1] + bins[1:]
    peaks = np.array([min(windows[: at + 1].max(), windows[at:].max()) for at in range(4, 11)])
    with np.errstate(divide="ignore"):
        return min(4, ((np.sqrt(windows[4:11]) + 0.5) ** 2 / peaks).min())


def cluster_boundaries(
    X: Table, labelings: Table, n_neighbors: int, *, n_jobs: int | None = None
) -> Boundaries:
    """Measure the boundary of each cluster of each column of `labelings`, in the neighbor graph."""
    points, table = dense(X) - dense(X)[0], np.asarray(labelings)
    neighbors, distances = knn(X, None, n_neighbors)
    spacings = distances[:, :5].mean(axis=1)
    lengths = np.maximum(distances, np.maximum(spacings[:, None], spacings[neighbors]))
    W = np.zeros((len(points), len(points)))
    np.put_along_axis(W, neighbors, 1 / np.maximum(lengths / (np.median(lengths) or 1), 1e-6), 1)
    W, out = W + W.T, np.zeros((4, table.shape[1], table.max() + 1))
    for column, labels in enumerate(table.T):
        for a in np.unique(labels):
            touched = set(labels[W[labels == a].any(axis=0)]) - {a}
            valleys = [_valley(points[labels == a], points[labels == b]) for b in touched]
            out[:, column, a] = *_cuts(W, labels == a), max(valleys, default=0)
    return Boundaries(*out)
