import numpy as np
import pytest

from coterie import find_duplicates


@pytest.fixture
def with_duplicates(embeddings):
    """Makes embeddings of which a fifth are slightly changed copies of others."""

    def make(n):
        X, rng = embeddings(n)[0], np.random.default_rng(0)
        noise = rng.normal(size=(n // 5, X.shape[1])) * rng.uniform(0, 0.02, (n // 5, 1))
        X[::5] = X[rng.integers(n, size=n // 5)] + noise
        return X

    return make


@pytest.mark.parametrize("recall", [1, 0.99])
def test_embeddings(benchmark, with_duplicates, recall):
    X = with_duplicates(200_000)
    benchmark(find_duplicates, X, 0.1, metric="cosine", recall=recall, random_state=0)


@pytest.mark.parametrize("priority", [None, "neighbors"])
def test_points(benchmark, blobs, priority):
    benchmark(find_duplicates, blobs(500_000, 3, 20), 0.1, priority=priority)


def test_rows_that_are_all_near(benchmark, blobs):
    benchmark(find_duplicates, blobs(200_000, 64, 10, spread=100), 50)
