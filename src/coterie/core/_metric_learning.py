"""Mahalanobis distances learned from pairs of rows or from classes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Floats, Labels, LearnedMetric, Progress, Table
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_rows,
    check_tol,
    dense_rows,
    require_memory,
    serial_blas,
    thread_count,
)
from coterie.core._linalg import centered, product, scatter
from coterie.core._validity import as_partition

# This fraction of all pairs' scatter is added to that of the similar pairs. Without it, a direction
# in which no similar pair differs could be stretched without limit.
_RIDGE = 1e-6
# Directions with less than this share of the greatest variance are rounding noise.
_FLAT = 1e-12
_BLOCK_VALUES = 1 << 20


def _differences(
    similar: Table, dissimilar: Table, method: str, n_threads: int
) -> tuple[Doubles, int]:
    """Return the similar and dissimilar differences stacked, and the number of similar ones."""
    near, far = (dense_rows(each, method, n_threads).values for each in (similar, dissimilar))
    if near.shape[1] != far.shape[1]:
        raise ValueError(
            f"similar has {near.shape[1]} features and dissimilar {far.shape[1]}; give differences "
            "between rows of one table"
        )
    if not far.any():
        raise ValueError(
            "The rows of every dissimilar pair are equal, so no metric can separate them"
        )
    d = near.shape[1]
    require_memory(64 * d * d, f"A metric on {d:,} features", "reduce them first, as by PCA")
    return np.vstack([near, far], dtype=np.float64), len(near)


def _check_stopping(max_iter: int, tol: float) -> int:
    check_tol(tol)
    return as_count(max_iter, "max_iter")


def _roots(A: Doubles) -> tuple[Doubles, Doubles]:
    """Return a PSD matrix's square-rooted eigenvalues, largest first, and its eigenvectors."""
    with serial_blas():
        values, vectors = np.linalg.eigh(A)
    return np.sqrt(values[::-1].clip(0)), vectors.T[::-1]


def _whitening(V: Doubles, n_threads: int) -> Doubles:
    """Return W such that the rows of V @ W.T have unit scatter, whatever the features' units."""
    sizes = np.abs(V).max(axis=0)
    scales = np.divide(1, sizes, np.zeros(len(sizes)), where=sizes > 0)
    roots, axes = _roots(scatter(V * scales, n_threads))
    kept = roots**2 > _FLAT * roots[0] ** 2
    return axes[kept] / roots[kept, None] * scales


def _tidy(L: Doubles) -> Doubles:
    """Return the same metric as a square matrix of orthogonal rows, the longest first."""
    with serial_blas():
        # Rotating L itself keeps the digits of its small columns; multiplying factors would not.
        turned = np.linalg.svd(L, full_matrices=False)[0].T @ L
    signs = np.sign(turned[np.arange(len(turned)), np.abs(turned).argmax(axis=1)])
    return np.pad(turned * signs[:, None], ((0, L.shape[1] - len(turned)), (0, 0)))


def mmc(
    similar: Table,
    dissimilar: Table,
    *,
    max_iter: int = 1000,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LearnedMetric:
    """Learn Xing's metric.

    It maximizes the mean distance of dissimilar pairs, while the mean squared distance of similar
    pairs is 1. Both tables hold a pair's difference in each row.

    It stops once the objective is provably within the share `tol` of its maximum.

    Examples
    --------
    >>> mmc([[1, 0], [0, 2]], [[3, 0]]).components.round(2) + 0
    array([[1.41, 0.  ],
           [0.  , 0.  ]])
    """
    n_threads, max_iter = thread_count(n_jobs), _check_stopping(max_iter, tol)
    V, n_similar = _differences(similar, dissimilar, "MMC", n_threads)
    W = _whitening(V, n_threads)
    cap = scatter(product(V[:n_similar], W.T, n_threads), n_threads) / n_similar
    roots, axes = _roots(cap + _RIDGE / len(V) * np.eye(len(W)))
    W = product(axes / roots[:, None], W, n_threads)
    # In these coordinates the constraint is |L| = 1 in Frobenius' norm. The objective, the sum of
    # |L u|, is convex in L, so moving to its normalized gradient L G can only raise it.
    U, L = product(V[n_similar:], W.T, n_threads), np.eye(len(W)) / math.sqrt(len(W))
    for n_iter in range(1, max_iter + 1):
        images = product(U, L.T, n_threads)
        lengths = np.sqrt(np.einsum("ij,ij->i", images, images))
        G = scatter(U / np.sqrt(np.where(lengths > 0, lengths, np.inf))[:, None], n_threads)
        # By Cauchy and Schwarz, no L reaches more than sqrt(objective * G's largest eigenvalue).
        with serial_blas():
            converged = bool(np.linalg.eigvalsh(G)[-1] <= lengths.sum() * (1 + tol) ** 2)
        if converged:
            break
        L = product(L, G.T, n_threads)
        L /= math.sqrt((L**2).sum())
        if progress:
            progress(n_iter / max_iter)
    return LearnedMetric(_tidy(product(L, W, n_threads)), n_iter, converged)


def itml(
    similar: Table,
    dissimilar: Table,
    bounds: tuple[float, float],
    *,
    gamma: float = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-3,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LearnedMetric:
    """Learn the metric nearest to the Euclidean that keeps the pairs within their bounds.

    Similar pairs must lie within `bounds[0]`, and dissimilar ones beyond `bounds[1]`. Both tables
    hold a pair's difference in each row.

    `gamma` is the cost of moving a pair's bound. It stops once a sweep changes the multipliers by
    at most the share `tol` of their sum.

    Examples
    --------
    >>> itml([[2, 0]], [[0, 1]], (1, 3), gamma=1e9).components.round(2) + 0
    array([[0. , 3. ],
           [0.5, 0. ]])
    """
    n_threads, max_iter = thread_count(n_jobs), _check_stopping(max_iter, tol)
    limits = np.asarray(bounds, np.float64)
    if limits.shape != (2,) or not 0 < limits[0] <= limits[1] < math.inf:
        raise ValueError(f"bounds must be two positive distances, the lower first, not {bounds!r}")
    if not 0 < gamma < math.inf:
        raise ValueError(f"gamma must be positive and finite, not {gamma!r}")
    V, n_similar = _differences(similar, dissimilar, "ITML", n_threads)
    V /= limits[1]  # Scaling does not change the answer, and keeps fourth powers in range.
    targets = np.where(np.arange(len(V)) < n_similar, (limits[0] / limits[1]) ** 2, 1)
    A, rows = np.eye(V.shape[1]), Rows(V, (len(V), V.shape[1]))
    ending = extension.itml(rows, n_similar, targets, gamma, max_iter, tol, A, n_threads, progress)
    roots, axes = _roots(A)
    return LearnedMetric(_tidy(roots[:, None] * axes), *ending)


def nca_gradient(
    X: Table, labels: ArrayLike, components: ArrayLike, *, n_jobs: int | None = None
) -> tuple[float, Doubles]:
    """Return NCA's objective and its gradient with respect to `components`, in linear memory.

    The objective is the expected number of rows whose random neighbor has their label, when a
    neighbor is drawn in proportion to exp(-squared distance).

    Examples
    --------
    >>> nca_gradient([[0], [1], [2]], [0, 0, 1], [[0]])
    (1.0, array([[0.]]))
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "NCA", n_threads)
    L = as_rows(components, "components", n_threads).values.astype(np.float64)
    if rows.shape[0] < 2 or L.shape[1] != rows.shape[1]:
        raise ValueError(
            f"X has the shape {rows.shape} and components {L.shape}; NCA needs at least two rows, "
            "and components as wide as X"
        )
    return NcaProblem(rows, as_partition(labels, rows.shape[0]).codes, n_threads).evaluate(L)


class NcaProblem:
    """What every evaluation of the objective shares."""

    def __init__(self, rows: Rows, labels: Labels, n_threads: int) -> None:
        self.points, self.labels, self.n_threads = centered(rows.values), labels, n_threads
        self.features = np.ascontiguousarray(self.points.T)

    def evaluate(self, L: Doubles) -> tuple[float, Doubles]:
        Z = product(self.points, L.T, self.n_threads)
        by_point = np.empty(Z.shape)
        objective = extension.nca_gradient(
            Rows(Z, (len(Z), len(L))), self.labels, by_point, self.n_threads
        )
        return objective, product(by_point.T, self.features.T, self.n_threads)


def project(rows: Rows, components: Doubles, n_threads: int) -> Floats:
    """Return rows @ components.T, summed in float64 and returned in the type of the rows."""
    out, step = (
        np.empty((rows.shape[0], len(components)), rows.dtype),
        1 + _BLOCK_VALUES // rows.shape[1],
    )
    with np.errstate(over="ignore"):
        for first in range(0, len(out), step):
            out[first : first + step] = product(
                rows.values[first : first + step], components.T, n_threads
            )
    if not math.isfinite(
        extension.largest_magnitude(Rows(out, (len(out), len(components))), n_threads)
    ):
        raise ValueError(f"The transformed rows overflow {rows.dtype}; rescale X, or pass float64")
    return out
