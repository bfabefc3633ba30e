"""Seeded inputs that need no download, and a user's own file."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

Rng = np.random.Generator


def labeled_blobs(
    rng: Rng, n: int, d: int, k: int, spread: float = 2.0, dtype: Any = np.float64
) -> tuple[Any, Any]:
    """Unit Gaussians about k centers. At the default spread they overlap when d is low."""
    labels = rng.integers(k, size=n)
    return (spread * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d))).astype(
        dtype
    ), labels


def blobs(rng: Rng, n: int, d: int, k: int, spread: float = 2.0, dtype: Any = np.float64) -> Any:
    return labeled_blobs(rng, n, d, k, spread, dtype)[0]


def pixels(rng: Rng) -> Any:
    """The colors in scikit-learn's two sample photographs."""
    from sklearn.datasets import load_sample_images

    colors = np.concatenate([image.reshape(-1, 3) for image in load_sample_images().images])
    return rng.permutation(colors).astype(np.float32) / 255


def patches(rng: Rng, n: int) -> Any:
    """Squares of 16 by 16 pixels from those photographs: 768 correlated features."""
    from sklearn.datasets import load_sample_images

    windows = np.lib.stride_tricks.sliding_window_view(
        np.vstack(load_sample_images().images), (16, 16), (0, 1)
    )
    corners = np.unravel_index(
        rng.choice(windows.shape[0] * windows.shape[1], n, replace=False), windows.shape[:2]
    )
    return windows[corners].reshape(n, -1).astype(np.float32) / 255


def two_classes(rng: Rng, n: int, d: int, dtype: Any = np.float64) -> tuple[Any, Any]:
    """Gaussian rows on either side of a noisy, curved boundary."""
    X = rng.normal(size=(n, d))
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:8].sum(axis=1) / 2
    return X.astype(dtype), (score + 0.3 * rng.normal(size=n) > 0).astype(np.int64)


def with_start(rng: Rng, X: Any, k: int) -> tuple[Any, Any]:
    """Distinct rows, from which every library that can be told to starts."""
    return X, rng.permutation(np.unique(X[rng.choice(len(X), 20 * k)], axis=0))[:k]


def held_out(X: Any, y: Any, n_test: int) -> tuple[Any, ...]:
    return X[n_test:], y[n_test:], X[:n_test], y[:n_test]


def read_rows(path: Path) -> Any:
    """The numbers that `coterie cluster` would use, unscaled."""
    from coterie import KMeans, TableModel
    from coterie._io import FileFormat, read_file
    from coterie._tables import read_dataset

    with tempfile.TemporaryDirectory() as folder:
        source = read_file(path, str(path), FileFormat(), Path(folder))
        dataset = read_dataset(TableModel(KMeans(), numeric_only=True, impute="none"), source)
        for name, why in dataset.left_out:
            print(f"left out: {name} ({why})", file=sys.stderr)
        return np.array(dataset.X)
