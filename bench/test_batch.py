import numpy as np
import pytest

from coterie import DBSCAN, GaussianMixture, KMeans, fit_groups, kmeans_batch


@pytest.mark.parametrize(("count", "n", "d"), [(3000, 200, 8), (100_000, 20, 2), (50, 10_000, 16)])
def test_kmeans_batch(benchmark, blobs, count, n, d):
    problems = blobs(count * n, d, 5, dtype=np.float32).reshape(count, n, d)
    benchmark(kmeans_batch, problems, 5, random_state=0)


@pytest.mark.parametrize(
    "model",
    [KMeans(3, random_state=0), GaussianMixture(3, random_state=0), DBSCAN(1.0)],
    ids=lambda model: type(model).__name__,
)
def test_fit_groups(benchmark, blobs, model):
    groups = np.random.default_rng(0).integers(5000, size=500_000)
    benchmark(fit_groups, model, blobs(500_000, 4, 3), groups)
