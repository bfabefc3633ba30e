import numpy as np
import pytest

from coterie import LocalOutlierFactor, NearestNeighbors, RadiusNeighborsClassifier


@pytest.mark.parametrize(
    ("n", "n_queries", "d"),
    [(500_000, 200_000, 3), (100_000, 10_000, 32), (30_000, 3000, 512), (500_000, 1, 32)],
)
def test_kneighbors(benchmark, blobs, n, n_queries, d):
    X, queries = np.split(blobs(n + n_queries, d, 20, dtype=np.float32), [n])
    benchmark(lambda: NearestNeighbors(n_neighbors=10).fit(X).kneighbors(queries))


def test_radius_graph(benchmark, blobs):
    benchmark(NearestNeighbors(radius=0.2).fit(blobs(200_000, 3, 20)).radius_neighbors_graph)


def test_outliers_and_radius_votes(benchmark, blobs):
    X = blobs(30_000, 8, 20)
    benchmark(
        lambda: RadiusNeighborsClassifier(2).fit(X, LocalOutlierFactor().fit_predict(X)).predict(X)
    )


@pytest.mark.parametrize(("metric", "d"), [("hamming", 256), ("jaccard", 2048)])
def test_nearest_bits(benchmark, blobs, metric, d):
    X = blobs(25_600_000 // d, d, 20, dtype=np.float32) > 0
    benchmark(lambda: NearestNeighbors(n_neighbors=10, metric=metric).fit(X).kneighbors(X[:5000]))


def test_radius_among_packed_bits(benchmark):
    rng = np.random.default_rng(0)
    X = np.packbits(rng.random((20_000, 1024)) < rng.uniform(0.02, 0.2, (20_000, 1)), axis=1)
    benchmark(NearestNeighbors(radius=0.3, metric="packed_jaccard").fit(X).radius_neighbors_graph)
