import numpy as np
import pytest

from coterie import DBSCAN, OPTICS, GridClustering, MeanShift


@pytest.mark.parametrize(
    ("n", "d", "eps"), [(1_000_000, 2, 0.03), (1_000_000, 3, 0.2), (60_000, 32, 5.5)]
)
def test_dbscan(benchmark, blobs, n, d, eps):
    benchmark(DBSCAN(eps, min_samples=10).fit, blobs(n, d, 20))


@pytest.mark.parametrize(("d", "n_intervals"), [(2, 500), (20, 4)])
def test_grid(benchmark, blobs, d, n_intervals):
    benchmark(GridClustering(n_intervals, 5).fit, blobs(1_000_000, d, 20))


@pytest.mark.parametrize("model", [OPTICS(), MeanShift(bandwidth=2)], ids=repr)
def test_optics_and_mean_shift(benchmark, blobs, model):
    benchmark(model.fit, blobs(20_000, 3, 20, spread=8))


@pytest.mark.parametrize("n", [20_000, 200_000])
def test_optics_on_sorted_times(benchmark, n):
    benchmark(OPTICS().fit, np.random.default_rng(0).exponential(size=(n, 1)).cumsum(axis=0))
