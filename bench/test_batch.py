import numpy as np
import pytest

from coterie import (
    DBSCAN,
    HDBSCAN,
    AgglomerativeClustering,
    GaussianMixture,
    KMeans,
    KMedians,
    KMedoids,
    fit_groups,
    kmeans_batch,
)


@pytest.mark.parametrize(("count", "n", "d"), [(3000, 200, 8), (100_000, 20, 2), (50, 10_000, 16)])
def test_kmeans_batch(benchmark, blobs, count, n, d):
    problems = blobs(count * n, d, 5, dtype=np.float32).reshape(count, n, d)
    benchmark(kmeans_batch, problems, 5, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(3, random_state=0),
        GaussianMixture(3, random_state=0),
        DBSCAN(1.0),
        HDBSCAN(10),
        AgglomerativeClustering(3),
        KMedoids(3, random_state=0),
        KMedians(3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_groups(benchmark, blobs, model):
    groups = np.random.default_rng(0).integers(5000, size=500_000)
    benchmark(fit_groups, model, blobs(500_000, 4, 3), groups)


def test_choosing_k_by_group(benchmark, blobs):
    groups = np.random.default_rng(0).integers(1000, size=200_000)
    benchmark(
        fit_groups, KMeans(random_state=0), blobs(200_000, 4, 3), groups, k_values=range(2, 7)
    )


def test_predicting_by_group(benchmark, blobs):
    X, groups = blobs(500_000, 4, 3), np.random.default_rng(0).integers(5000, size=500_000)
    benchmark(fit_groups(KMeans(3, random_state=0), X, groups).predict, X, groups)


def test_optimal_levels(benchmark):
    benchmark(
        kmeans_batch, np.random.default_rng(0).lognormal(size=(300, 4096, 1)), 16, refine=True
    )
