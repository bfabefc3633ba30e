import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from coterie.core._data import as_rows
from coterie.core._hierarchy import tree_edges
from coterie.core._metric import make_pairs
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
    widths,
)

few_rows = st.sampled_from([1, 2, 3, 7, 17, 33, 49])
# Where distances tie, several trees are minimal. The last test covers those.
untied = st.sampled_from(["normal", "blobs", "duplicates", "outlier", "offset"])


@settings(max_examples=8)
@given(untied, few_rows, widths, seeds, st.integers(1, 9), st.sampled_from([0, 1, 5]))
def test_the_cuts_are_those_of_the_reference(isa, dtype, kind, n, d, seed, k, n_neighbors):
    if kind == "offset" and dtype == np.float32:
        d += 16  # Rounding leaves narrow rows on a lattice.
    X, k = awkward(kind, n, d, dtype, seed), min(k, n)
    for name, options in [
        ("genie", {"gini_threshold": seed % 5 / 4}),
        ("lumbermark", {"min_cluster_size": 1 + seed % 6, "min_cluster_factor": seed % 3 / 2}),
    ]:
        options["n_neighbors"] = n_neighbors
        found = getattr(core, name)(X, k, n_jobs=1 + seed % 2, **options)
        assert_array_equal(found, getattr(reference, name)(X, k, **options))


@settings(max_examples=8)
@given(kinds, st.sampled_from([7, 49, 241]), widths, seeds)
def test_the_tree_is_minimal_whatever_the_ties(isa, dtype, kind, n, d, seed):
    X = awkward(kind, n, d, dtype, seed)
    lists = core.knn(X, None, 5)
    ends = tree_edges(make_pairs(as_rows(X, "X", 1), None, "euclidean", None, 1), lists, 2)
    table = reference.distance_matrix(X.astype(np.float64))
    table = np.maximum(table, np.maximum.outer(lists[1][:, -1], lists[1][:, -1]))
    expected = core.linkage(table[np.triu_indices(n, 1)])[:, 2]
    assert_allclose(table[*ends.T], expected, rtol=1e-12)
    graph = scipy.sparse.coo_array((np.ones(n - 1), ends.T), (n, n))
    assert scipy.sparse.csgraph.connected_components(graph)[0] == 1


@pytest.mark.parametrize("cut", [core.genie, core.lumbermark])
def test_every_route_gives_the_same_clusters(cut):
    X = blobs(3000, 2, 6)
    labels = at_any_thread_count(lambda n: cut(X, 9, n_jobs=n))
    assert_array_equal(cut(scipy.sparse.csr_array(X), 9), labels)
    X = X[:400].repeat(2, axis=0)
    assert_array_equal(cut(core.distance_matrix(X), 4, metric="precomputed"), cut(X, 4))
    assert_survives_failed_allocations(lambda: cut(X[:40], 3))


def test_ctrl_c():
    X = blobs(60_000, 30, 1)
    assert_ctrl_c_stops(lambda: core.genie(X, 5), 0.1)
