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
    blobs,
    kinds,
    lengths,
    seeds,
)


def assert_agrees(X, labels, rtol, **options):
    ours = at_any_thread_count(
        lambda n: core.cluster_distances(X, labels, **options, n_jobs=n), (1, 2)
    )
    theirs = reference.cluster_distances(X, labels, **options)
    assert_allclose(ours.within, theirs.within, rtol)
    assert_allclose(ours.between, theirs.between, rtol)
    return ours, theirs


@given(
    kinds,
    lengths,
    st.sampled_from([1, 2, 5, 17]),
    st.sampled_from([1, 2, 7, 300]),
    st.sampled_from(["euclidean", "manhattan", "precomputed"]),
    st.booleans(),
    seeds,
)
def test_cluster_distances(isa, dtype, kind, n, d, k, metric, extremes, seed):
    X, labels = awkward(kind, n, d, dtype, seed), np.random.default_rng(seed).integers(k, size=n)
    X = core.distance_matrix(X) if metric == "precomputed" else X
    rtol = 1e-5 if dtype == np.float32 and not extremes else 1e-12
    ours, theirs = assert_agrees(X, labels, rtol, metric=metric, extremes=extremes)
    assert_array_equal(ours.farthest, theirs.farthest)
    assert_array_equal(ours.closest, theirs.closest)


@pytest.mark.parametrize("sizes", [[240, 240, 240], [1, 700, 2, 30], [3] * 250])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_clusters_that_end_with_a_block_or_span_several(isa, sizes, container, rng):
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    ours, theirs = assert_agrees(container(blobs(len(labels), 2, 4)), labels, 1e-7, extremes=True)
    assert_array_equal(ours.neighbors, theirs.neighbors)
    assert_allclose(ours.closest, theirs.closest, 1e-7)


def test_the_lower_of_two_equally_near_clusters_is_the_neighbor(isa):
    X, labels = np.repeat([[1.0], [0], [-1]], 300, axis=0), np.repeat([0, 1, 2], 300)
    assert_array_equal(core.cluster_distances(X, labels).neighbors, np.repeat([1, 0, 1], 300))


def test_failed_allocations():
    assert_survives_failed_allocations(
        lambda: core.cluster_distances(blobs(300, 2, 3), np.arange(300) % 3)
    )


def test_ctrl_c():
    X = blobs(500_000, 2, 3)
    assert_ctrl_c_stops(lambda: core.cluster_distances(X, np.arange(len(X)) % 3), 0.2)
