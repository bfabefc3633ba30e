"""Rows like embeddings, and the switch that forces the screen on or off."""

import functools

import numpy as np

from coterie._common import watch_routes

OFF = 0
KINDS = [
    "plain",
    "outliers",
    "duplicates",
    "near ties",
    "zero rows",
    "scales",
    "offset",
    "pixels",
    "lengths",
    "tiny",
    "huge",
    "low rank",
]


def screen(depth):
    return watch_routes(screen_depth=depth)


def approximate():
    return watch_routes(neighbors="approximate")


@functools.cache
def rotation(d):
    return np.linalg.qr(np.random.default_rng(1).normal(size=(d, d)))[0]


def embedded(n, d, rng):
    """Rows in topics, with a falling spectrum that is not aligned with the features."""
    rows = rng.normal(size=(n, d)) + rng.normal(size=(40, d))[rng.integers(40, size=n)]
    return rows / np.arange(3, d + 3) @ rotation(d)


def hostile(kind, n, d, dtype, seed):
    rng = np.random.default_rng(seed)
    X, some = embedded(n, d, rng), rng.integers(n, size=6)
    if kind == "outliers":
        X[some] *= 10.0 ** np.array([[1], [2], [4], [9], [17], [25]])
    elif kind == "duplicates":
        X = X[rng.integers(n // 5, size=n)]
    elif kind == "near ties":
        X = X[rng.integers(n // 5, size=n)] * (
            1 + np.finfo(dtype).eps * rng.integers(3, size=(n, d))
        )
    elif kind == "zero rows":
        X[rng.random(n) < 0.1] = 0
    elif kind == "scales":
        X *= 10.0 ** rng.integers(-6, 7, d)
    elif kind == "offset":
        X += {np.float32: 1e3, np.float64: 1.7e9}[dtype]
    elif kind == "pixels":
        X = (X > 0.03) * 255
    elif kind == "lengths":
        X *= 10.0 ** rng.uniform(-3, 3, (n, 1))
    elif kind in ("tiny", "huge"):
        X *= {np.float32: 1e25, np.float64: 1e120}[dtype] ** (1 if kind == "huge" else -1)
    elif kind == "low rank":
        X = X[:, :3] @ rng.normal(size=(3, d))
    return X.astype(dtype)


def with_duplicates(n, share, dtype=np.float32):
    """Unit rows, of which this share lie at a cosine distance of up to about 0.02 from another."""
    rng = np.random.default_rng(0)
    X, count = embedded(n, 40, rng), int(share * n)
    X[:count] = X[-count:] + rng.uniform(0, 0.2, (count, 1)) * embedded(count, 40, rng)
    return rng.permutation(X / np.linalg.norm(X, axis=1, keepdims=True)).astype(dtype)
