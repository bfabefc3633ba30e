import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from coterie import core, reference
from helpers import (
    KINDS,
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
    seeds,
    widths,
)

ROUTES = ["kd_tree", "brute"]
metrics = st.sampled_from(
    ["euclidean", "euclidean", "manhattan", "chebyshev", "cosine", "canberra"]
)


def telling_eps(X, rank, metric="euclidean"):
    """A distance at which some pair lies exactly, and about half the rows have `rank` neighbors."""
    distances = np.sort(core.knn(X, X, min(rank, len(X)), metric=metric)[1][:, -1])
    return distances[len(X) // 2] or 1e-9


@pytest.mark.parametrize("algorithm", ROUTES)
@given(
    metrics,
    kinds,
    lengths,
    st.sampled_from([1, 2, 3, 5, 13]),
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([1, 2, 9]),
    seeds,
)
def test_dbscan(isa, dtype, algorithm, metric, kind, n, d, min_samples, reach, seed):
    X, rng = awkward(kind, n, d, dtype, seed), np.random.default_rng(seed)
    weights = [None, rng.integers(1, 20, n) / 10, rng.integers(-1, 3, n) + 0.5][seed % 3]
    eps = telling_eps(X, reach * min_samples + 1, metric)
    options = {"sample_weight": weights, "metric": metric, "algorithm": algorithm}
    found = at_any_thread_count(
        lambda n_jobs: core.dbscan(X, eps, min_samples, n_jobs=n_jobs, **options)
    )
    assert_array_equal(found, reference.dbscan(X, eps, min_samples, **options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("d", "metric", "rank"),
    [(2, "euclidean", 6), (2, "manhattan", 400), (4, "cosine", 7), (14, "euclidean", 9)],
)
def test_routes_agree_at_size(isa, kind, d, metric, rank):
    X = awkward(kind, 4500, d, np.float64, rank)
    eps = telling_eps(X, rank, metric)
    by_tree, by_tiles = (
        core.dbscan(X, eps, 6, metric=metric, algorithm=route, n_jobs=3) for route in ROUTES
    )
    assert_array_equal(by_tree, by_tiles)


@given(st.sampled_from([1, 7, 90]), st.sampled_from([0.03, 0.2, 1]), st.integers(1, 5), seeds)
def test_precomputed_need_not_be_symmetric(isa, dtype, n, density, min_samples, seed):
    graph = scipy.sparse.random_array((n, n), density=density, dtype=dtype, rng=seed)
    for table in (graph, np.random.default_rng(seed).random((n, n), dtype) / density):
        options = {"eps": 0.1 / density**0.5, "min_samples": min_samples, "metric": "precomputed"}
        assert_array_equal(core.dbscan(table, **options), reference.dbscan(table, **options))


@pytest.mark.parametrize(("n", "d"), [(1_000_000, 2), (200_000, 16)])
def test_an_eps_that_covers_everything(n, d, rng):
    labels, is_core = core.dbscan(rng.random((n, d)), 5, 10)
    assert is_core.all()
    assert not labels.any()


@given(kinds, lengths, widths, st.sampled_from([1, 2, 3, 10, 65_535]), st.integers(1, 4), seeds)
def test_grid(isa, dtype, kind, n, d, n_intervals, min_samples, seed):
    X = awkward(kind, n, min(d, 2000 // n), dtype, seed)
    found = at_any_thread_count(
        lambda n_jobs: core.grid_clusters(X, n_intervals, min_samples, n_jobs=n_jobs)
    )
    for ours, plain in zip(
        found, reference.grid_clusters(X, n_intervals, min_samples), strict=True
    ):
        assert_array_equal(ours, plain)


def test_grid_cells_are_shared_among_threads():
    X = blobs(200_000, 2, 9)
    assert (
        at_any_thread_count(
            lambda n_jobs: core.grid_clusters(X, 300, 4, n_jobs=n_jobs)
        ).labels.max()
        > 9
    )


@pytest.mark.parametrize("eps", [0, -1, np.nan, np.inf, "1"])
def test_bad_eps(eps):
    with pytest.raises(ValueError, match="eps must be a positive"):
        core.dbscan(np.eye(3), eps, 2)


@pytest.mark.parametrize("algorithm", ROUTES)
def test_failed_allocations(algorithm):
    X = blobs(1300, 12, 3)
    assert_survives_failed_allocations(lambda: core.dbscan(X, 1, 3, algorithm=algorithm))
    assert_survives_failed_allocations(lambda: core.grid_clusters(X, 3, 2))


@pytest.mark.parametrize("algorithm", ROUTES)
def test_ctrl_c(algorithm, rng):
    X = rng.random((600_000, 24), np.float32)
    assert_ctrl_c_stops(lambda: core.dbscan(X, 0.9, 50, algorithm=algorithm), after=0.6)
