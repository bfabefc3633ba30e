import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from coterie import core, reference
from helpers import (
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
    widths,
)


@settings(max_examples=6)
@given(kinds, st.sampled_from([9, 17, 49, 100]), widths, seeds, st.integers(1, 8))
def test_the_boundaries_are_those_of_the_reference(isa, dtype, kind, n, d, seed, n_neighbors):
    X = awkward(kind, n, d, dtype, seed)
    halves = X[:, 0] > np.median(X[:, 0])
    labelings = np.column_stack([2 * halves, core.nearest_center(X, X[:4])[0]])
    found = core.cluster_boundaries(X, labelings, n_neighbors, n_jobs=1 + seed % 2)
    expected = reference.cluster_boundaries(X, labelings, n_neighbors)
    assert_allclose(found.outer, expected.outer, rtol=1e-9)
    # Rounding orders rows with equal chances, and places those on the edge of a bin.
    if kind in ("normal", "blobs") and n_neighbors > 3 and n > 17:
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_a_valley_has_the_depth_of_the_density(rng):
    """Two unit Gaussians lie 4 apart, so each window is 1 wide."""
    labels = np.arange(20_000) % 2
    X = rng.normal(size=(20_000, 1)) + 4 * labels[:, None]
    middle, peak = 2 * (0.93319 - 0.99379), 0.30854 - 0.69146  # From a table of the normal law.
    assert core.cluster_boundaries(X, labels[:, None], 5).valley == pytest.approx(
        middle / peak, rel=0.08
    )


def test_threads_and_failed_allocations():
    X = blobs(300, 3, 4)
    labelings = np.column_stack([core.nearest_center(X, X[:k])[0] for k in range(1, 9)])
    found = at_any_thread_count(lambda n: core.cluster_boundaries(X, labelings, 6, n_jobs=n))
    assert_allclose(found, reference.cluster_boundaries(X, labelings, 6), rtol=1e-9, atol=1e-9)
    assert_survives_failed_allocations(lambda: core.cluster_boundaries(X, labelings[:, 1:3], 6))
