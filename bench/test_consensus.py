import pytest

from coterie import ConsensusClustering


@pytest.mark.parametrize("n", [2000, 100_000])
def test_consensus(benchmark, blobs, n):
    benchmark(ConsensusClustering(n_runs=50, random_state=0).fit, blobs(n, 2, 10))
