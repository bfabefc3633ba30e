"""The two ways from a spectral embedding to labels that need no k-means."""

import numpy as np

from coterie._common import Doubles, Indices, Seed, as_generator
from coterie.core._data import serial_blas
from coterie.core._linalg import product

_MOST_ROTATIONS = 100


def _nearest_rotation(square: Doubles) -> Doubles:
    with serial_blas():
        left, _, right = np.linalg.svd(square)
        return left @ right


def labels_by_pivots(embedding: Doubles, n_threads: int) -> Indices:
    """Label by rotating the pivot rows of a QR onto the axes (Damle, Minden and Ying 2019)."""
    from scipy.linalg import qr

    with serial_blas():
        pivots = qr(embedding.T, mode="r", pivoting=True)[1][: embedding.shape[1]]
    return np.abs(product(embedding, _nearest_rotation(embedding[pivots].T), n_threads)).argmax(1)


def labels_by_rotation(embedding: Doubles, random_state: Seed, n_threads: int) -> Indices:
    """Alternate between labels and the rotation that best fits them (Yu and Shi 2003)."""
    n, k = embedding.shape
    points = _unit(_unit(embedding.T).T)
    # The first axes are rows that are as near to orthogonal as can be.
    axes, overlaps = np.empty((k, k)), np.where(points.any(axis=1), 0, np.inf)
    row = int(as_generator(random_state).choice(np.flatnonzero(overlaps == 0)))
    for axis in range(k):
        axes[:, axis] = points[row]
        overlaps += np.abs(product(points, points[row, :, None], n_threads)[:, 0])
        row = int(overlaps.argmin())
    labels = np.full(n, -1)
    for _ in range(_MOST_ROTATIONS):
        earlier, labels = labels, product(points, axes, n_threads).argmax(axis=1)
        if (labels == earlier).all():
            break
        sums = np.array([np.bincount(labels, column, k) for column in points.T], np.float64)
        axes = _nearest_rotation(sums)
    return labels


def _unit(rows: Doubles) -> Doubles:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.ascontiguousarray(rows / np.where(lengths > 0, lengths, 1)[:, None])
