import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from coterie import core, reference
from coterie._common import Descent
from coterie.core._manifold import fitted_curve, fuzzy_union
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    seeds,
)


def random_graph(n, m, rng):
    """Some rows have no edge, and the first has more edges than there are slots."""
    weights = rng.random((n, m)) * (rng.random((n, m)) < 3 / m)
    weights[0] = rng.random(m)
    return scipy.sparse.csr_array(weights.astype(np.float32))


@given(
    kind=kinds,
    shape=st.sampled_from([(2, 1), (9, 4), (23, 14)]),
    connectivity=st.sampled_from([0, 0.5, 1, 2.25, 99]),
    seed=seeds,
)
def test_the_weights_are_the_reference_s(isa, dtype, kind, shape, connectivity, seed):
    distances = core.knn(awkward(kind, shape[0], 3, dtype, seed), None, shape[1])[1]
    distances[1, seed % shape[1] :] = np.inf
    found = core.neighbor_weights(distances, connectivity)
    assert_allclose(found, reference.neighbor_weights(distances, connectivity), atol=1e-5)


def test_the_weights_add_up_to_the_logarithm_of_the_count_at_any_scale(isa, rng):
    distances = np.sort(rng.random((1000, 15)), axis=1)
    for scale in (1e-150, 1, 1e150):
        found = at_any_thread_count(
            lambda n, s=scale: core.neighbor_weights(s * distances, n_jobs=n)
        )
        assert_allclose(found.sum(axis=1), 4, rtol=1e-4)


@pytest.mark.parametrize("ratio", [0, 0.3, 1])
def test_the_union_of_the_two_directions(rng, ratio):
    directed = random_graph(30, 30, rng)
    p = directed.toarray()
    expected = ratio * (p + p.T - p * p.T) + (1 - ratio) * p * p.T
    joined = fuzzy_union(directed, ratio, 2)
    assert_allclose(joined.toarray(), expected, atol=1e-6)
    assert (joined != joined.T).nnz == 0


def test_the_curves_are_those_that_umap_learn_finds():
    assert_allclose(fitted_curve(0.1, 1), [1.576943, 0.895061], rtol=1e-5)


@settings(max_examples=8)
@given(
    n=st.sampled_from([1, 17, 131]),
    n_dims=st.sampled_from([1, 2, 3, 5]),
    n_anchors=st.sampled_from([None, 1, 90]),
    seed=seeds,
)
def test_short_steps_are_the_reference_s(isa, n, n_dims, n_anchors, seed):
    rng = np.random.default_rng(seed)
    graph, start = random_graph(n, n_anchors or n, rng), rng.random((n, n_dims), np.float32)
    anchors = n_anchors and rng.random((n_anchors, n_dims), np.float32)
    arguments = graph, start, Descent(1.6, 0.9, 2, 1e-4, 1.5, 3)
    options = {"anchors": anchors, "random_state": seed}
    found = at_any_thread_count(lambda n: core.optimize_layout(*arguments, **options, n_jobs=n))
    # A step is up to 4e-4 long. Float32 rounds each of the 40 steps by up to 6e-8.
    assert_allclose(found, reference.optimize_layout(*arguments, **options), atol=5e-6, rtol=0)


def test_the_slots_are_refilled_as_in_the_reference(isa, rng):
    graph, start = random_graph(5, 90, rng), rng.random((5, 2), np.float32)
    options = {"anchors": rng.random((90, 2), np.float32), "random_state": 0}
    ours, theirs = (
        side.optimize_layout(graph, start, Descent(1.6, 0.9, 35, 0.01, 1, 0), **options)
        for side in (core, reference)
    )
    assert_allclose(ours, theirs, atol=5e-4)


@pytest.mark.parametrize("curve", [(1e-6, 0.01), (1e6, 100), (1.6, 0.9)])
def test_extreme_settings_stay_finite(isa, rng, curve):
    descent = Descent(*curve, 20, 1e6, 1e6)
    assert np.isfinite(
        core.optimize_layout(random_graph(50, 50, rng), np.zeros((50, 2)), descent)
    ).all()


def test_failed_allocations_and_ctrl_c(rng):
    graph, start = random_graph(300, 300, rng), rng.random((300, 2))
    assert_survives_failed_allocations(lambda: core.neighbor_weights(np.sort(start)))
    assert_survives_failed_allocations(lambda: core.optimize_layout(graph, start, Descent(1, 1, 1)))
    assert_ctrl_c_stops(lambda: core.optimize_layout(graph, start, Descent(1, 1, 10**8)))
