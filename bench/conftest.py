import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Makes unit Gaussians around k centers that are `spread` apart in each feature."""

    def make(n, d, k, spread=2.0, dtype=np.float64):
        rng = np.random.default_rng(0)
        centers = spread * rng.normal(size=(k, d))
        return (centers[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(dtype)

    return make


@pytest.fixture
def noisy_classes():
    def make(X, n_classes):
        rng = np.random.default_rng(0)
        scores = X @ rng.normal(size=(X.shape[1], n_classes))
        return (scores + scores.std() / 3 * rng.normal(size=scores.shape)).argmax(axis=1)

    return make


@pytest.fixture
def embeddings():
    """Makes unit rows of 384 features with a slowly falling spectrum, and their 26 topics."""

    def make(n):
        rng = np.random.default_rng(0)
        themes = rng.integers(520, size=n)
        X = (
            0.4 * rng.normal(size=(26, 384))[themes % 26]
            + 0.7 * rng.normal(size=(520, 384))[themes]
        )
        X = (X + rng.normal(size=X.shape)) * np.exp(-np.arange(384) / 160)
        X = X @ np.linalg.qr(rng.normal(size=(384, 384)))[0]
        return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), themes % 26

    return make
