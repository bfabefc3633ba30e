import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import reference
from coterie.core._cells import Effort, cell_totals, grow_cells, nearest_cells
from coterie.core._data import as_rows, as_unit_rows
from helpers import (
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
)

widths = st.sampled_from([1, 3, 17, 24, 33, 70])


def rows_of(X):
    return as_rows(X, "X", 1, compact=True)


def assert_is_tree(tree, n_leaves):
    assert len(tree.centers[-1]) == n_leaves
    assert all(np.isfinite(centers).all() for centers in tree.centers)
    for above, below, parents in zip(tree.centers, tree.centers[1:], tree.parents, strict=False):
        assert len(parents) == len(below)
        assert_array_equal(np.unique(parents), np.arange(len(above)))


@settings(max_examples=12)
@given(kinds, lengths, widths, st.sampled_from([1, 2, 17, 70]), st.integers(0, 99))
def test_a_full_search_ranks_the_leaves(isa, dtype, kind, k, d, n_ranks, seed):
    X = awkward(kind, k + 40, d, dtype, seed)
    rows, everything = rows_of(X), range(len(X))
    tree = grow_cells(rows, k, seed, 2)
    assert_is_tree(tree, k)
    squared = np.empty((len(X), n_ranks))
    leaves = at_any_thread_count(
        lambda n: nearest_cells(rows, everything, tree, Effort(k, n_ranks, True), n, squared)
    )
    true = reference.distance_matrix(X.astype(float), tree.centers[-1], metric="sqeuclidean")
    assert (leaves[:, k:] == -1).all()
    leaves, squared = leaves[:, :k], squared[:, :k]
    assert (np.diff(np.sort(leaves)) > 0).all()
    assert_array_equal(squared, np.take_along_axis(true, leaves, 1))
    # Floats hold each coordinate to 2^-24 of its distance from an origin among the leaves.
    spans = np.sqrt(np.median(true, axis=1, keepdims=True)) if kind != "apart" else np.ptp(X)
    assert (np.sqrt(squared) - np.sqrt(np.sort(true)[:, :n_ranks]) <= 1e-5 * spans * d).all()


@pytest.mark.parametrize("kind", ["normal", "blobs", "offset", "outlier"])
def test_bytes_find_nearly_every_nearest_leaf(isa, kind):
    rows = rows_of(awkward(kind, 2000, 40, np.float32, 0))
    tree = grow_cells(rows, 300, 0, 2)
    found = nearest_cells(rows, range(2000), tree, Effort(300), 2)[:, 0]
    assert np.mean(found == reference.nearest_center(rows.values, tree.centers[-1])[0]) > 0.97


def test_floats_take_over_where_bytes_blur_the_leaves():
    X = blobs(2000, 40, 3, spread=1000)
    tree = grow_cells(rows_of(X), 300, 0, 2)
    found = nearest_cells(rows_of(X), range(2000), tree, Effort(300), 2)[:, 0]
    assert np.mean(found == reference.nearest_center(X, tree.centers[-1])[0]) > 0.99


def test_three_levels_have_the_same_bits_on_any_threads():
    rows = rows_of(blobs(40_000, 3, 5))

    def search(n_threads):
        tree = grow_cells(rows, 33_000, 1, n_threads)
        assert len(tree.centers) == 3
        assert_is_tree(tree, 33_000)
        return tree.centers[-1], nearest_cells(rows, range(5000), tree, Effort(4), n_threads)

    leaves, found = at_any_thread_count(search, (1, 2))
    assert np.mean(found[:100, 0] == reference.nearest_center(rows.values[:100], leaves)[0]) > 0.95


def test_unit_rows_of_float16_get_the_unit_centers_of_a_float64_copy():
    X = blobs(900, 32, 5).astype(np.float16)
    trees = [grow_cells(as_unit_rows(rows_of(each), 1), 300, 0, 2) for each in (X, X.astype(float))]
    assert_array_equal(trees[0].centers[-1], trees[1].centers[-1])
    assert_allclose(np.linalg.norm(trees[0].centers[-1], axis=1), 1)


def test_totals_are_weighted_sums_of_the_chosen_rows(isa, dtype, rng):
    X, weights = awkward("offset", 500, 19, dtype, 0), rng.random(500)
    chosen, labels = np.arange(0, 500, 2, dtype=np.int32), rng.integers(7, size=250, dtype=np.int32)
    centers = X[:8].astype(float)
    totals = cell_totals(rows_of(X), chosen, weights, labels, centers, 2)
    offsets, members = X[chosen] - centers[labels], np.eye(8)[labels].T * weights[chosen]
    assert_allclose(totals.offsets, members @ offsets, atol=1e-12)
    assert_allclose(totals.weights, members.sum(axis=1))
    assert_allclose(totals.errors, members @ np.square(offsets).sum(axis=1))


def test_failed_allocations():
    rows = rows_of(blobs(300, 24, 3))
    squared = np.empty((300, 2))
    tree = grow_cells(rows, 260, 0, 1)
    assert_survives_failed_allocations(lambda: grow_cells(rows, 5, 0, 1))
    assert_survives_failed_allocations(
        lambda: nearest_cells(rows, range(300), tree, Effort(2, 2), 1, squared)
    )
