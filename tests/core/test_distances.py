import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    lengths,
    seeds,
    widths,
)

METRICS = [
    ("euclidean", {}), ("sqeuclidean", {}), ("manhattan", {}), ("chebyshev", {}),
    ("minkowski", {"p": 3}), ("minkowski", {"p": 0.7}), ("cosine", {}), ("canberra", {}),
    ("braycurtis", {}), ("hamming", {}), ("jaccard", {}),
]  # fmt: skip
SPARSE_METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine"]
RTOL = {np.float32: 1e-5, np.float64: 1e-11}
any_width = widths | st.sampled_from([128, 129, 300])


@pytest.mark.parametrize(("metric", "params"), METRICS)
@given(kinds, lengths, lengths, any_width, seeds)
def test_table_matches_reference(isa, dtype, metric, params, kind, n, m, d, seed):
    m = min(m, 1 + 300_000 // (n * d))
    X, Y = np.split(awkward(kind, n + m, d, dtype, seed), [n])
    options = {"metric": metric, "metric_params": params}
    expected = reference.distance_matrix(X, Y, **options)
    found = at_any_thread_count(lambda n_jobs: core.distance_matrix(X, Y, n_jobs=n_jobs, **options))
    assert found.dtype == dtype
    assert_allclose(found, expected, rtol=RTOL[dtype], atol=1e-30)


@pytest.mark.parametrize(("metric", "params"), METRICS)
@given(kinds, lengths, st.sampled_from([2, 5, 19]), seeds)
def test_one_table_is_symmetric_with_a_zero_diagonal(isa, dtype, metric, params, kind, n, d, seed):
    X = awkward(kind, n, d, dtype, seed)
    found = core.distance_matrix(X, metric=metric, metric_params=params)
    assert_array_equal(found, found.T)
    assert_array_equal(found.diagonal(), 0)
    both = core.distance_matrix(X, X.copy(), metric=metric, metric_params=params)
    np.fill_diagonal(both, 0)
    assert_allclose(found, both, rtol=2 * RTOL[dtype])


@pytest.mark.parametrize("metric", ["correlation", "seuclidean", "mahalanobis"])
@given(
    st.sampled_from(["normal", "blobs", "scales"]),
    st.sampled_from([30, 250]),
    st.integers(3, 9),
    seeds,
)
def test_metrics_that_transform_rows(isa, dtype, metric, kind, n, d, seed):
    X = awkward(kind if metric != "correlation" else "normal", n, d, dtype, seed)
    expected = reference.distance_matrix(X, metric=metric)
    assert_allclose(
        core.distance_matrix(X, metric=metric),
        expected,
        rtol=10 * RTOL[dtype] if dtype == np.float64 else 1e-5,
    )


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_learned_metrics_ignore_an_offset(metric, rng):
    X = rng.integers(-99, 99, (60, 4)) / 8
    assert_allclose(
        core.distance_matrix(X + 2.0**31, metric=metric),
        core.distance_matrix(X, metric=metric),
        rtol=1e-11,
    )


@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_weighted_minkowski(isa, dtype, p, rng):
    X = rng.normal(size=(60, 140)).astype(dtype)
    options = {"metric": "minkowski", "metric_params": {"p": p, "w": rng.integers(0, 4, 140)}}
    assert_allclose(
        core.distance_matrix(X, **options),
        reference.distance_matrix(X, **options),
        rtol=RTOL[dtype],
    )


def test_haversine(isa, dtype, rng):
    X = (rng.uniform(-1, 1, (300, 2)) * [np.pi / 2, np.pi]).astype(dtype)
    expected = reference.distance_matrix(X, metric="haversine")
    assert_allclose(core.distance_matrix(X, metric="haversine"), expected, rtol=RTOL[dtype])


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@given(kinds, lengths, lengths, widths, st.sampled_from([0.1, 0.6, 1]), seeds)
def test_sparse_rows(isa, dtype, metric, kind, n, m, d, density, seed):
    m = min(m, 1 + 300_000 // (n * d))
    both = awkward(kind, n + m, d, dtype, seed)
    both *= np.random.default_rng(seed).random(both.shape) < density
    X, Y = np.split(both, [n])
    A, B = scipy.sparse.csr_array(X), scipy.sparse.csc_array(Y) if seed % 2 else Y
    expected = reference.distance_matrix(X, Y, metric=metric)
    assert_allclose(
        core.distance_matrix(A, B, metric=metric), expected, rtol=RTOL[dtype], atol=1e-30
    )
    nearest, distances = core.nearest_row(A, B, metric=metric)
    assert_array_equal((nearest, distances), reference.nearest_row(X, Y, metric=metric))


@pytest.mark.parametrize(("metric", "params"), [each for each in METRICS if not each[1]])
@given(kinds, lengths, lengths, any_width, seeds)
def test_nearest_row_breaks_ties_like_the_reference(
    isa, dtype, metric, params, kind, n, m, d, seed
):
    m = min(m, 1 + 300_000 // (n * d))
    X, Y = np.split(awkward(kind, n + m, d, dtype, seed), [n])
    nearest, distances = at_any_thread_count(
        lambda n_jobs: core.nearest_row(X, Y, metric=metric, n_jobs=n_jobs)
    )
    expected = reference.nearest_row(X, Y, metric=metric)
    assert_array_equal(nearest, expected[0])
    assert_allclose(distances, expected[1], rtol=1e-13)


@pytest.mark.parametrize("scale", [1e-30, 1e-22, 1e19, 1e30])
def test_float32_distances_whose_squares_leave_the_range(isa, scale, rng):
    X = (rng.normal(size=(70, 9)) * scale).astype(np.float32)
    assert_allclose(core.distance_matrix(X), reference.distance_matrix(X), rtol=1e-5)


@pytest.mark.parametrize("d", [4096, 60_000])
def test_long_float32_sums_of_equal_terms_do_not_drift(isa, d):
    X = np.array([np.zeros(d), np.full(d, 0.1)], np.float32)
    assert core.distance_matrix(X, metric="manhattan")[0, 1] == pytest.approx(0.1 * d, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_minkowski_whose_powers_leave_the_range(scale):
    found = core.distance_matrix(
        [[0, 0], [scale, scale]], metric="minkowski", metric_params={"p": 100}
    )
    assert found[0, 1] == pytest.approx(scale * 2**0.01, rel=1e-13)


def test_hashed_features_need_no_dense_row():
    X = scipy.sparse.csr_array(([3.0, 4.0], [5, 2**31 - 2], [0, 1, 2]), shape=(2, 2**31 - 1))
    assert core.distance_matrix(X)[0, 1] == 5


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_failed_allocations(metric, rng):
    X = rng.normal(size=(300, 5))
    assert_survives_failed_allocations(lambda: core.distance_matrix(X, metric=metric))
    assert_survives_failed_allocations(lambda: core.nearest_row(X[:9], X, metric=metric))


def test_ctrl_c(rng):
    X = rng.normal(size=(300_000, 20))
    assert_ctrl_c_stops(lambda: core.nearest_row(X, X, metric="manhattan"))
