"""Kernels and sequential minimal optimization."""

import math
from collections import Counter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Floats,
    KernelLike,
    KernelParams,
    Progress,
    SmoResult,
    Table,
)

_DEFAULTS = {"gamma": None, "degree": 3, "coef0": 1.0, "length": 3, "decay": 0.5, "normalize": True}


def _string_kernel(s: str, t: str, f: Any) -> float:
    if f.kind == "spectrum":
        in_s, in_t = (
            Counter(u[i : i + f.length] for i in range(len(u) - f.length + 1)) for u in (s, t)
        )
        return sum(count * in_t[word] for word, count in in_s.items())

    def gaps(n: int) -> Doubles:
        distance = np.subtract.outer(np.arange(n), np.arange(n))
        return np.tril(float(f.decay) ** abs(distance), -1)

    # The weight of the common subsequences that end at each pair of positions.
    match = np.equal.outer([*map(ord, s)], [*map(ord, t)])
    ending = match * f.decay**2
    for _ in range(f.length - 1):
        ending = match * (gaps(len(s)) @ ending @ gaps(len(t)).T)
    return float(ending.sum())


def _basic(A: Table, B: Table, f: Any) -> Doubles:
    if f.kind in ("spectrum", "subsequence"):
        K = np.array([[_string_kernel(s, t, f) for t in B] for s in A], np.float64)
        a, b = (np.sqrt([_string_kernel(s, s, f) or 1 for s in each]) for each in (A, B))
        return K / np.outer(a, b) if f.normalize else K
    A, B = (np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64) for X in (A, B))
    gamma = 1 / A.shape[1] if f.gamma is None else f.gamma
    if f.kind == "precomputed":
        return A
    if f.kind in ("rbf", "laplacian"):
        return np.exp(-gamma * (abs(A[:, None] - B) ** (2 if f.kind == "rbf" else 1)).sum(axis=2))
    if f.kind in ("poly", "polynomial"):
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
    """Return the kernel between each of X and each of Y."""
    Y = X if Y is None else Y
    if isinstance(kernel, str):
        return _basic(X, Y, SimpleNamespace(kind=kernel, **{**_DEFAULTS, **(kernel_params or {})}))
    terms = kernel._terms()
    return np.asarray(sum(w * math.prod(_basic(X, Y, f) for f in factors) for w, factors in terms))


def _climb(
    K: Floats, target: Doubles, bound: Doubles, side_total: float, tol: float, max_iter: int | None
) -> tuple[Doubles, float, int, bool]:
    """Maximize target.beta - beta' K beta / 2 with beta between 0 and `bound`, pair by pair.

    The sum of beta stays 0. With a `side_total`, each sign of the bounds keeps that sum instead.
    """
    low, high, beta = np.minimum(bound, 0), np.maximum(bound, 0), np.zeros(len(K))
    sides = [side for side in (bound > 0, bound < 0) if side.any()] if side_total else [bound != 0]
    for side in sides if side_total else []:
        beta[side] = bound[side] * side_total / abs(bound[side]).sum()
    n_iter = 0
    while True:
        g = target - K @ beta
        slopes = [
            (np.where(side & (beta < high), g, -np.inf), np.where(side & (beta > low), g, np.inf))
            for side in sides
        ]
        rising, falling = max(slopes, key=lambda pair: pair[0].max() - pair[1].min())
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
    intercepts = [
        g[side & free].mean()
        if (side & free).any()
        else np.mean([end for end in (rising.max(), falling.min()) if np.isfinite(end)])
        for side, (rising, falling) in zip(sides, slopes, strict=True)
    ]
    return beta, float(np.mean(intercepts)), n_iter, converged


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
    """Maximize y.beta - beta' K beta / 2 with sum(beta) = 0 and 0 <= y beta <= C, pair by pair."""
    K, signs = kernel_matrix(X, kernel=kernel, kernel_params=kernel_params), np.where(y, 1.0, -1.0)
    weights = np.ones(len(K)) if sample_weight is None else np.asarray(sample_weight)
    costs = np.where(weights > 0, C, 0) * weights
    beta, b, n_iter, converged = _climb(K, signs, signs * costs, 0, tol, max_iter)
    g = signs - K @ beta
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


def single_machine(
    X: Table,
    y: ArrayLike | None = None,
    C: float = 1.0,
    *,
    epsilon: float = 0.0,
    nu: float = 0.0,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Doubles, float]:
    """Return the dual coefficients and intercept of a regression on `y`, or of a one-class SVM."""
    K = kernel_matrix(X, kernel=kernel, kernel_params=kernel_params)
    weights = np.ones(len(K)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if y is None:
        total = nu * weights.sum()
        beta, b, _, _ = _climb(K, np.zeros(len(K)), weights, total, tol * min(total, 1), max_iter)
        return beta, float(np.max(-K @ beta, where=beta < weights, initial=b))
    target = np.concatenate([np.subtract(y, epsilon), np.add(y, epsilon)])
    bound, total = C * np.concatenate([weights, -weights]), nu * C * weights.sum() / 2
    beta, intercept, _, _ = _climb(np.tile(K, (2, 2)), target, bound, total, tol, max_iter)
    return beta.reshape(2, -1).sum(axis=0), intercept
