import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from helpers import (
    FAR,
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

few = settings(max_examples=max(12, settings().max_examples // 3))
sizes = st.sampled_from([1, 2, 7, 25, 100, 241])
widths = st.sampled_from([1, 2, 5, 9])
QUARTIC = (lambda X: (X**4).sum(axis=1), lambda X: 4 * X**3)
METHODS = {
    "kmedians": core.kmedians,
    "kl": lambda *args, **options: core.bregman_kmeans(*args, divergence="kl", **options),
    "isodata": core.isodata,
    "refined": lambda *args, **options: core.refined_kmeans(*args, random_state=0, **options),
}


def assert_same_fit(ours, theirs):
    assert_array_equal(ours.labels, theirs.labels)
    assert ours.centers.dtype == theirs.centers.dtype
    assert_allclose(ours.centers, theirs.centers, rtol=1e-12)
    assert ours[2:] == pytest.approx(theirs[2:], rel=1e-6)


def some_weights(n, seed):
    return None if seed % 2 else np.r_[1, np.random.default_rng(seed).integers(0, 3, n - 1)]


@few
@given(kinds, sizes, widths, st.integers(1, 6), seeds)
def test_kmedians(isa, dtype, kind, n, d, k, seed):
    X, options = awkward(kind, n, d, dtype, seed), {"sample_weight": some_weights(n, seed)}
    ours = at_any_thread_count(lambda n_jobs: core.kmedians(X, X[:k], **options, n_jobs=n_jobs))
    assert_same_fit(ours, reference.kmedians(X, X[:k], **options))


def test_manhattan_seeds(isa, dtype, rng):
    X = blobs(5000, 3, 9).astype(dtype)
    options = {"metric": "manhattan", "sample_weight": rng.random(5000), "random_state": 0}
    assert_array_equal(*(lib.kmeans_seeds(X, 12, **options) for lib in (core, reference)))


def test_a_median_is_numpys(isa, rng):
    for n in (1000, 1001):
        X = np.c_[rng.normal(size=(n, 3)), rng.integers(0, 2, (n, 2)), np.arange(n)]
        assert_array_equal(core.kmedians(X, X[:1]).centers[0], np.median(X, axis=0))


@few
@given(
    st.sampled_from(["kl", "itakura-saito", "sqeuclidean", QUARTIC]),
    st.sampled_from(["normal", "blobs", "duplicates", "outlier", "scales"]),
    sizes,
    widths,
    seeds,
)
def test_bregman_kmeans(isa, dtype, divergence, kind, n, d, seed):
    X = np.abs(awkward("normal" if divergence is QUARTIC else kind, n, d, dtype, seed))
    options = {"divergence": divergence, "sample_weight": some_weights(n, seed), "max_iter": 4}
    ours = at_any_thread_count(lambda n: core.bregman_kmeans(X, X[:4], **options, n_jobs=n))
    assert_same_fit(ours, reference.bregman_kmeans(X, X[:4], **options))


def test_a_row_that_is_infinitely_far_from_all_centers(isa, dtype, rng):
    centers = rng.uniform(1, 9, (5, 6)) * (rng.random((5, 6)) < 0.6) * [1, 1, 1, 1, 1, 0]
    X = np.r_[centers, rng.poisson(1, (60, 6)) + np.eye(6)[5]].astype(dtype)
    options = {"divergence": "kl", "sample_weight": np.arange(65) < 5}
    smoothed = np.where(centers > 0, centers, 1e-300)
    expected = scipy.special.kl_div(X[:, None], smoothed).sum(axis=2).argmin(axis=1)
    for library in (core, reference):
        assert_array_equal(library.bregman_kmeans(X, X[:5], **options).labels, expected)


@pytest.mark.parametrize("divergence", ["kl", "itakura-saito", "mahalanobis"])
def test_bregman_far_from_the_origin(isa, dtype, divergence):
    X = (blobs(300, 3, 4) + FAR[dtype]).astype(dtype)
    options = {"divergence": divergence, "max_iter": 3}
    assert_same_fit(*(lib.bregman_kmeans(X, X[:5], **options) for lib in (core, reference)))


def test_kl_with_zeros_and_more_centers_than_a_block(isa, rng):
    X = rng.random((300, 6)) * (rng.random((300, 6)) < 0.6)
    for k in (5, 250):
        options = {"divergence": "kl", "max_iter": 2}
        assert_same_fit(*(lib.bregman_kmeans(X, X[:k], **options) for lib in (core, reference)))


@few
@given(kinds, sizes, widths, st.integers(1, 6), st.integers(1, 9), seeds)
def test_isodata(isa, dtype, kind, n, d, k, target, seed):
    X, options = awkward(kind, n, d, dtype, seed), {"n_clusters": target, "max_iter": 5}
    ours = at_any_thread_count(lambda n_jobs: core.isodata(X, X[:k], **options, n_jobs=n_jobs))
    assert_same_fit(ours, reference.isodata(X, X[:k], **options))


@pytest.mark.parametrize(("metric", "offset"), [("euclidean", 0), ("euclidean", 1), ("cosine", 0)])
def test_refined_kmeans(isa, dtype, metric, offset):
    X = (blobs(60, 3, 6) + offset * FAR[dtype]).astype(dtype)
    options = {"metric": metric, "random_state": 0, "sample_weight": some_weights(60, 2)}
    ours, theirs = (lib.refined_kmeans(X, X[:4], **options) for lib in (core, reference))
    assert_array_equal(ours.labels, theirs.labels)
    assert ours.inertia == pytest.approx(theirs.inertia)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_threads_and_failed_allocations(method):
    X = np.abs(blobs(6000, 5, 6))
    at_any_thread_count(lambda n_jobs: method(X, X[:7], max_iter=5, n_jobs=n_jobs))
    assert_survives_failed_allocations(lambda: method(X[:3], X[:2], max_iter=1))


@pytest.mark.parametrize("name", ["kmedians", "kl"])
def test_ctrl_c(name, rng):
    X = rng.random((200_000, 20))
    assert_ctrl_c_stops(lambda: METHODS[name](X, X[:50_000]), after=0.15)
