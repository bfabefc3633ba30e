import numpy as np
import pytest

from coterie import pairwise_distances, pairwise_distances_argmin_min


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_table(benchmark, blobs, metric, dtype):
    benchmark(pairwise_distances, *np.split(blobs(8000, 64, 20, dtype=dtype), 2), metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_argmin(benchmark, blobs, metric):
    X = blobs(100_000, 32, 20)
    benchmark(pairwise_distances_argmin_min, X, X[:500], metric=metric)


@pytest.mark.parametrize(("metric", "d"), [("hamming", 256), ("jaccard", 2048)])
def test_table_of_bits(benchmark, blobs, metric, d):
    benchmark(pairwise_distances, *np.split(blobs(8000, d, 20) > 0, 2), metric)
