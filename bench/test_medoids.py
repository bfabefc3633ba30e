import pytest

from coterie import KMedoids, pairwise_distances


def test_precomputed(benchmark, blobs):
    D = pairwise_distances(blobs(10_000, 16, 25, spread=1, dtype="f4"))
    benchmark(KMedoids(25, "precomputed", random_state=0).fit, D)


@pytest.mark.parametrize(
    ("method", "n"),
    [("fasterpam", 10_000), ("pam", 3000), ("alternate", 30_000), ("clara", 200_000)],
)
def test_from_rows(benchmark, blobs, method, n):
    benchmark(KMedoids(25, method=method, random_state=0).fit, blobs(n, 8, 25))


def test_gower(benchmark, blobs):
    benchmark(pairwise_distances, blobs(4000, 16, 5).round(), metric="gower", categorical=[0, 1])
