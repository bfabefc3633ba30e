import numpy as np
import pytest
import scipy.cluster.hierarchy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from coterie import core, reference
from helpers import at_any_thread_count, seeds


@given(
    st.sampled_from([6, 9, 25, 49]),
    st.sampled_from(["single", "average", "complete"]),
    st.sampled_from([None, 3]),
    st.booleans(),
    seeds,
)
def test_consensus(isa, dtype, n, linkage, k, sampled, seed):
    # Three groups stand out, so that no tie between merges can change the cut.
    rng = np.random.default_rng(seed)
    runs = (np.arange(n)[:, None] + rng.integers(3, size=61)) % 3 * 1000.0
    changed = rng.random(runs.shape) < 0.15
    runs[changed] = rng.choice([-1, np.nan, 0, 7], changed.sum())
    runs = np.vstack([runs, np.full(61, -1), np.full(61, np.nan)]).astype(dtype)
    options = {"linkage": linkage, "anchors": [n, *range(max(6, n // 2))] if sampled else None}
    ours = at_any_thread_count(lambda j: core.consensus(runs, k, **options, n_jobs=j), (1, 2))
    theirs = reference.consensus(runs, k, **options)
    assert_array_equal(ours.labels, theirs.labels)
    assert_array_equal(ours.labels[n:], [-1, -1])
    assert_array_equal(ours.anchors, theirs.anchors)
    assert_allclose(ours.linkage_matrix[-1, 2], theirs.linkage_matrix[-1, 2])
    assert_allclose(ours.row_stability, theirs.row_stability)
    assert_allclose(ours.cluster_stability, theirs.cluster_stability)


def test_heights_are_scipys_under_hammings_distance(rng):
    runs = rng.integers(4, size=(300, 20))
    theirs = scipy.cluster.hierarchy.linkage(pdist(runs, "hamming"), "single")
    assert_allclose(core.consensus(runs, linkage="single").linkage_matrix[:, 2], theirs[:, 2])


@pytest.mark.parametrize(
    ("runs", "labels", "stability"),
    [
        ([[0], [0], [0]], [0, 0, 0], [1]),
        ([[0], [1], [2]], [0, 1, 2], [0, 0, 0]),
        ([[5, np.nan], [5, np.nan], [np.nan, 5], [np.nan, 5]], [0, 0, 1, 1], [1, 1]),
    ],
)
def test_unanimous_runs(runs, labels, stability):
    found = core.consensus(runs)
    assert_array_equal(found.labels, labels)
    assert_array_equal(found.cluster_stability, stability)


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (np.full((5, 2), -1), {}, "less noise"),
        ([[0.5], [1]], {}, "whole numbers"),
        (np.eye(3), {"n_clusters": 4}, "fewer clusters"),
        (np.eye(3), {"linkage": "ward"}, "linkage must"),
    ],
)
def test_bad_input(runs, options, message):
    with pytest.raises(ValueError, match=message):
        core.consensus(runs, **options)
