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
