"""A few odd rows among ordinary ones change no answer. bench/odd_rows.py times them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from helpers import seeds


def with_zero_rows(seed, n, d, dtype, n_zeros, offset):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + offset).astype(dtype)
    X[rng.choice(n, n_zeros, replace=False)] = 0
    return X


ZERO_ROWS = {
    "seed": seeds,
    "d": st.sampled_from([2, 3, 20]),
    "n_zeros": st.sampled_from([1, 2, 30]),
    "offset": st.sampled_from([0, 3]),
}


@given(**ZERO_ROWS, k=st.sampled_from([1, 5, 50]), algorithm=st.sampled_from(["brute", "kd_tree"]))
def test_searches_with_zero_rows_under_cosine(isa, dtype, seed, d, n_zeros, offset, k, algorithm):
    X = with_zero_rows(seed, 60, d, dtype, n_zeros, offset)
    options = {"metric": "cosine", "algorithm": algorithm}
    for queries in (None, X[::2]):
        for search, size in [("knn", k), ("radius_neighbors", k / 50), ("radius_neighbors", 0)]:
            found, expected = (
                getattr(lib, search)(X, queries, size, **options) for lib in (core, reference)
            )
            for ours, theirs in zip(found, expected, strict=True):
                assert_allclose(ours, theirs, atol=1e-14)
    for eps, min_samples in [(0.05, 3), (0.6, 1), (0.9, 20), (1, 40)]:
        found, expected = (lib.dbscan(X, eps, min_samples, **options) for lib in (core, reference))
        assert_array_equal(found, expected)


@given(**ZERO_ROWS, k=st.sampled_from([1, 4, 45]), alpha=st.sampled_from([0.5, 1, 3]))
def test_hdbscan_with_zero_rows_under_cosine(seed, d, n_zeros, offset, k, alpha):
    X = with_zero_rows(seed, 60, d, np.float64, n_zeros, offset)
    options = {"min_samples": k, "alpha": alpha, "metric": "cosine"}
    found, expected = (
        core.hdbscan(X, algorithm="kd_tree", **options),
        reference.hdbscan(X, **options),
    )
    assert_allclose(found.core_distances, expected.core_distances, atol=1e-14)
    assert_allclose(found.linkage_matrix[:, 2], expected.linkage_matrix[:, 2], atol=1e-14)


@pytest.mark.parametrize("d", [3, 20])
def test_nearly_parallel_rows(isa, rng, d):
    X = np.c_[1.7e9 + 60 * np.arange(2500), rng.normal(size=(2500, d - 1))]
    table = core.distance_matrix(X[:200], X, metric="cosine")
    for algorithm in ("brute", "kd_tree"):
        found = core.knn(X, X[:200], 5, metric="cosine", algorithm=algorithm)[0]
        assert_array_equal(found, table.argsort(axis=1, kind="stable")[:, :5])


@pytest.mark.parametrize("d", [3, 20])
def test_ward_with_a_few_huge_cells(rng, d):
    X = rng.normal(size=(300, d))
    clean = core.linkage(X[6:], "ward")
    X[:6, 0] = 1.7e18 + 1e16 * rng.random(6)
    assert_allclose(core.linkage(X, "ward")[:293, 2], clean[:, 2], rtol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cell", [1e13, 1e20, 1e60])
@pytest.mark.parametrize("seed", range(4))
def test_logistic_regression_with_one_huge_cell(n_classes, cell, seed):
    """The row lies far on its own class's side, so the optimum is that of the other rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 3))
    y = np.digitize(X @ [3, 1, 1] + rng.normal(size=2000), [-2, 2][3 - n_classes :])
    others = np.arange(2000) != y.argmax()
    X[~others, 0] = cell
    fit, expected = core.logistic_regression(X, y), core.logistic_regression(X[others], y[others])
    assert fit.converged
    assert_allclose(fit.coef, expected.coef, atol=0.02)
