"""Several threads offer pairs to the same rows' lists at once, so that `make tsan` sees the locks.

A few rows lie at the center of the others. They are in nearly every list, and are offered nearly
every row, whichever thread compares the pair.
"""

import pytest
from numpy.testing import assert_array_equal

from coterie import kneighbors_graph
from coterie._common import watch_routes


@pytest.mark.parametrize(("recall", "route"), [(1.0, "screen_pairs"), (0.7, "approximate")])
def test_threads_that_contend_for_lists_give_the_bits_of_one(rng, recall, route):
    X = rng.normal(size=(2400, 16)) + 4 * rng.normal(size=(6, 16)).repeat(400, axis=0)
    X[::50] = X.reshape(6, 400, 16).mean(axis=1).repeat(8, axis=0) + rng.normal(size=(48, 16)) / 9
    with watch_routes(screen_depth=16, neighbors=route) as taken:
        alone, *shared = (
            kneighbors_graph(X, 12, mode="distance", recall=recall, random_state=0, n_jobs=n_jobs)
            for n_jobs in (1, 8, 8, 8)
        )
    assert taken["neighbors"][-1] == route
    for graph in shared:
        assert_array_equal(graph.indices, alone.indices)
        assert_array_equal(graph.data, alone.data)
