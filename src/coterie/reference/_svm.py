"""Kernels and sequential minimal optimisation."""

import math
from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Factor,
    Floats,
    KernelLike,
    KernelParams,
    Progress,
    SmoResult,
    Table,
    terms_of,
)


def _string_kernel(s: str, t: str, f: Factor) -> float:
    if f.kind == "spectrum":
        in_s, in_t = (
            Counter(u[i : i + f.length] for i in range(len(u) - f.length + 1)) for u in (s, t)
        )
        return sum(count * in_t[word] for word, count in in_s.items())

    def gaps(n: int) -> Doubles:
        distance = np.subtract.outer(np.arange(n), np.arange(n))
        return np.tril(float(f.decay) ** abs(distance), -1)

    # The weight of the common subsequences that end at each pair of places.
    match = np.equal.outer([*map(ord, s)], [*map(ord, t)])
    ending = match * f.decay**2
    for _ in range(f.length - 1):
        ending = match * (gaps(len(s)) @ ending @ gaps(len(t)).T)
    return float(ending.sum())


def _basic(A: Table, B: Table, f: Factor) -> Doubles:
    if f.on_strings:
        K = np.array([[_string_kernel(s, t, f) for t in B] for s in A], np.float64)
        a, b = (np.sqrt([_string_kernel(s, s, f) or 1 for s in each]) for each in (A, B))
        return K / np.outer(a, b) if f.normalize else K
    A, B = (np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64) for X in (A, B))
    gamma = f.gamma_for(A.shape[1])
    if f.kind == "precomputed":
        return A
    if f.kind in ("rbf", "laplacian"):
        return np.exp(-gamma * (abs(A[:, None] - B) ** (2 if f.kind == "rbf" else 1)).sum(axis=2))
    if f.kind == "poly":
        return (gamma * (A @ B.T) + f.coef0) ** f.degree
    if f.kind == "sigmoid":
        return np.tanh(gamma * (A @ B.T) + f.coef0)
    if f.kind == "cosine":
        A, B = (X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300) for X in (A, B))
    return A @ B.T


def kernel_matrix(
    X: Table,
    Y: Table | None = None,
    *,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """The kernel between each of X and each of Y."""
    Y = X if Y is None else Y
    terms = terms_of(kernel, kernel_params)
    return np.asarray(sum(w * math.prod(_basic(X, Y, f) for f in factors) for w, factors in terms))


def smo(
    X: Table,
    y: ArrayLike,
    C: float = 1.0,
    *,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    cache_size: float = 200,
    shrinking: bool = True,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SmoResult:
    """Maximise y.beta - beta' K beta / 2 with sum(beta) = 0 and 0 <= y beta <= C, pair by pair."""
    K, signs = kernel_matrix(X, kernel=kernel, kernel_params=kernel_params), np.where(y, 1.0, -1.0)
    weights = np.ones(len(K)) if sample_weight is None else np.asarray(sample_weight)
    costs = np.where(weights > 0, C, 0) * weights
    low, high = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    beta, n_iter = np.zeros(len(K)), 0
    while True:
        g = signs - K @ beta
        rising, falling = np.where(beta < high, g, -np.inf), np.where(beta > low, g, np.inf)
        converged = bool(rising.max() - falling.min() < tol)
        if converged or n_iter == max_iter:
            break
        i = rising.argmax()
        curvature = np.maximum(K[i, i] + K.diagonal() - 2 * K[i], 1e-12)
        j = (np.maximum(g[i] - falling, 0) ** 2 / curvature).argmax()
        step = min((g[i] - g[j]) / curvature[j], high[i] - beta[i], beta[j] - low[j])
        beta[i] = high[i] if step == high[i] - beta[i] else beta[i] + step
        beta[j] = low[j] if step == beta[j] - low[j] else beta[j] - step
        n_iter += 1
    free = (low < beta) & (beta < high)
    b = g[free].mean() if free.any() else (rising.max() + falling.min()) / 2
    squared_norm = float(beta @ K @ beta)
    loss = 0 if np.isinf(C) else float(costs @ np.maximum(0, signs * (g - b)))
    return SmoResult(
        beta,
        b,
        squared_norm,
        squared_norm / 2 + loss,
        float(signs @ beta) - squared_norm / 2,
        n_iter,
        converged,
    )
