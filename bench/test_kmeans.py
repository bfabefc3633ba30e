import numpy as np
import pytest
import scipy.sparse

from coterie import KMeans, kmeans_plusplus


@pytest.mark.parametrize(
    ("n", "d", "k"), [(500_000, 3, 64), (500_000, 16, 64), (100_000, 32, 1000), (30_000, 512, 256)]
)
def test_lloyd(benchmark, blobs, n, d, k):
    X = blobs(n, d, k // 2, dtype=np.float32)
    benchmark(KMeans(k, init=X[:k], max_iter=25, tol=0).fit, X)


def test_sparse_lloyd(benchmark):
    X = scipy.sparse.random_array((50_000, 20_000), density=0.003, format="csr", rng=0)
    benchmark(KMeans(20, metric="cosine", max_iter=10, random_state=0).fit, X)


@pytest.mark.parametrize("d", [2, 64])
def test_seeding(benchmark, blobs, d):
    benchmark(kmeans_plusplus, blobs(200_000, d, 50), 200, random_state=0)
