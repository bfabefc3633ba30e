"""Learned metrics, straight from their update rules."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, LearnedMetric, Progress, Table


def root(A: Doubles) -> Doubles:
    """Return L with L.T @ L = A, up to the signs of its rows."""
    values, vectors = np.linalg.eigh(A)
    return (vectors * np.sqrt(values.clip(0))).T[::-1]


def mmc(
    similar: Table,
    dissimilar: Table,
    *,
    max_iter: int = 1000,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LearnedMetric:
    """Maximize the sum of sqrt(v' A v) over dissimilar pairs, subject to trace(A S) = 1."""
    near, far = np.asarray(similar, np.float64), np.asarray(dissimilar, np.float64)
    both = np.vstack([near, far])
    sizes = np.where(both.any(axis=0), np.abs(both).max(axis=0), np.inf)
    _, lengths, axes = np.linalg.svd(both / sizes, full_matrices=False)
    span = (axes / sizes)[lengths > 1e-6 * lengths[0]]
    R = np.vstack([near / math.sqrt(len(near)), both * math.sqrt(1e-6 / len(both))])  # S = R' R
    W = np.linalg.solve(np.linalg.qr(R @ span.T).R.T, span)  # W S W' = I
    U, L = far[far.any(axis=1)] @ W.T, np.eye(len(W)) / math.sqrt(len(W))
    for n_iter in range(1, max_iter + 1):
        distances = np.linalg.norm(U @ L.T, axis=1)
        G = (U.T / distances) @ U
        if np.linalg.eigvalsh(G)[-1] <= distances.sum() * (1 + tol) ** 2:
            return LearnedMetric(root(W.T @ L.T @ L @ W), n_iter, True)
        L = L @ G / np.linalg.norm(L @ G)
    return LearnedMetric(root(W.T @ L.T @ L @ W), max_iter, False)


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
    """Project onto each pair's constraint in turn, under the LogDet divergence."""
    V = np.vstack([similar, dissimilar], dtype=np.float64)
    signs = np.where(np.arange(len(V)) < len(similar), 1, -1)
    xi = np.where(signs > 0, float(bounds[0]), float(bounds[1])) ** 2
    A, multipliers = np.eye(V.shape[1]), np.zeros(len(V))
    for n_iter in range(1, max_iter + 1):
        before = multipliers.copy()
        step = int(n_iter * 0.6180339887498949 % 1 * len(V))
        while math.gcd(step, len(V)) != 1:
            step += 1
        for c in np.arange(len(V)) * step % len(V):
            v, s = V[c], signs[c]
            if (p := v @ A @ v) > 0:
                alpha = min(multipliers[c], s * gamma / (gamma + 1) * (1 / p - 1 / xi[c]))
                multipliers[c] -= alpha
                xi[c] = 1 / (1 / xi[c] + s * alpha / gamma)
                A = A + s * alpha / (1 - s * alpha * p) * np.outer(A @ v, A @ v)
        if np.abs(multipliers - before).sum() <= tol * multipliers.sum():
            return LearnedMetric(root(A), n_iter, True)
    return LearnedMetric(root(A), max_iter, False)


def nca_gradient(
    X: Table, labels: ArrayLike, components: ArrayLike, *, n_jobs: int | None = None
) -> tuple[float, Doubles]:
    """Return the expected number of rows that a random neighbor gets right, and its gradient."""
    points, y = np.asarray(X, np.float64), np.asarray(labels)
    gaps = points[:, None] - points
    images = gaps @ np.asarray(components, np.float64).T
    squared = (images**2).sum(axis=2) + np.diag(np.full(len(y), np.inf))
    p = np.exp(squared.min(axis=1, keepdims=True) - squared)
    p /= p.sum(axis=1, keepdims=True)
    same = y[:, None] == y
    right = (p * same).sum(axis=1, keepdims=True)
    weights = p * (right - same)
    return float(right.sum()), 2 * np.tensordot(weights[..., None] * images, gaps, ([0, 1], [0, 1]))
