import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from coterie._common import watch_routes
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

shapes = st.tuples(st.sampled_from([1, 2, 7, 24, 25, 100]), st.sampled_from([1, 2, 8, 9]))


@settings(max_examples=max(12, settings().max_examples // 3))
@given(st.lists(st.tuples(kinds, shapes, st.integers(1, 5)), min_size=1, max_size=3), seeds)
def test_kmeans_batch(isa, dtype, specs, seed):
    problems = [awkward(kind, *shape, dtype, seed) for kind, shape, _ in specs]
    arguments = problems, [k for *_, k in specs]
    ours, theirs = (lib.kmeans_batch(*arguments, random_state=seed) for lib in (core, reference))
    assert_array_equal(ours.status, theirs.status)
    assert_array_equal(ours.n_iter, theirs.n_iter)
    for labels, centers, other_labels, other_centers in zip(*ours[:2], *theirs[:2], strict=True):
        assert_array_equal(labels, other_labels)
        assert_allclose(centers, other_centers, rtol=1e-14)
    assert_allclose(ours.inertia, theirs.inertia, rtol=1e-12)


def test_threads_failed_allocations_and_ctrl_c():
    problems = blobs(12_000, 3, 5).reshape(200, 60, 3)
    at_any_thread_count(lambda n: core.kmeans_batch(problems, 4, random_state=0, n_jobs=n))
    few = [problems[0], np.zeros((9, 2))]
    assert_survives_failed_allocations(lambda: core.kmeans_batch(few, 3, n_init=2))
    assert_ctrl_c_stops(lambda: core.kmeans_batch(problems, 4, n_init=100_000), after=0.1)


def test_both_routes_of_a_batch_give_the_same_fits(isa, rng):
    problems, fits = rng.normal(size=(5, 90, 3)), []
    for route in ("small", "lloyd"):
        with watch_routes(kmeans_batch=route) as taken:
            fits.append(core.kmeans_batch(problems, 4, n_init=2, random_state=0))
        assert taken["kmeans_batch"] == [route]
        assert ("kmeans" in taken) == (route == "lloyd")
    assert_array_equal(fits[0].labels, fits[1].labels)
    assert_array_equal(fits[0].centers, fits[1].centers)
