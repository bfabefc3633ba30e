import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from coterie.reference._tree import loss
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    seeds,
)

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def targets_for(criterion, n, rng):
    if criterion in ("gini", "entropy"):
        return rng.integers(rng.choice([2, 5]), size=n)
    return rng.poisson(2, n) + (criterion != "poisson") * (rng.random(n) + rng.choice([0, 1e9]))


@pytest.mark.parametrize("criterion", CRITERIA)
@given(
    kinds,
    st.sampled_from([1, 2, 9, 23]),
    st.sampled_from(["plain", "missing", "sparse", "categories"]),
    st.sampled_from([1, 3]),
    seeds,
)
def test_best_split(isa, criterion, kind, n, form, fewest, seed):
    rng = np.random.default_rng(seed)
    X, y = (
        awkward(kind, n, 2, [np.float32, np.float64][seed // 2 % 2], seed),
        targets_for(criterion, n, rng),
    )
    weights = rng.integers(0, 9, n) / 4 + (np.arange(n) == 0) if seed % 2 else None
    options = {"criterion": criterion, "sample_weight": weights, "min_samples_leaf": fewest}
    if form == "categories" and criterion != "absolute_error":
        X[:, 0], options["categorical_features"] = rng.integers(5, size=n), [0]
    if form != "plain":
        X[rng.random(X.shape) < 0.3] = 0 if form == "sparse" else np.nan
    if criterion == "poisson":
        y += (
            form == "categories" or not y.any()
        )  # A side of zeros is forbidden, which no order foresees.
    found = core.best_split(scipy.sparse.csr_array(X) if form == "sparse" else X, y, **options)
    expected = reference.best_split(X, y, **options)
    assert (found is None) == (expected is None)
    if found:
        w = np.ones(n) if weights is None else weights
        whole, left, right = (
            loss(y[rows & (w > 0)], w[rows & (w > 0)], criterion)
            for rows in (True, found.left, ~found.left)
        )
        assert_allclose([found.gain, whole - left - right], expected.gain, atol=1e-9 * whole)
        if found.feature == expected.feature:
            assert_array_equal(found.threshold, expected.threshold)


@pytest.mark.parametrize("kind", ["normal", "decimals", "offset", "scales"])
def test_long_columns_are_sorted_exactly(isa, dtype, kind, rng):
    X, y = (
        awkward(kind, 600, 2, dtype, 0) * rng.choice([-1, 1], (600, 1)).astype(dtype),
        rng.integers(3, size=600),
    )
    X[:9, 0] = np.nan
    y[X[:, 1] > np.median(X[:, 1])] //= 2
    found, expected = (
        at_any_thread_count(lambda n_jobs: core.best_split(X, y, n_jobs=n_jobs)),
        reference.best_split(X, y),
    )
    assert found[:2] == expected[:2]
    assert_array_equal(found.left, expected.left)


def test_values_a_last_bit_apart_are_split():
    X = np.array([[1.0], [np.nextafter(1, 2)], [np.nextafter(np.nextafter(1, 2), 2)]])
    assert core.best_split(X, [0, 0, 1]).left.tolist() == [True, True, False]
    assert core.best_split([[0.0], [-0.0]], [0, 1]) is None


def test_tied_features_are_drawn_evenly():
    X = np.repeat(np.arange(6)[:, None], 3, axis=1)
    picks = [core.best_split(X, X[:, 0] > 2, random_state=seed).feature for seed in range(150)]
    assert np.bincount(picks).min() > 30


@given(
    st.sampled_from([3, 25, 70]),
    st.sampled_from([None, 0.25, 0.05]),
    st.booleans(),
    st.sampled_from([0, 0.2]),
    seeds,
)
def test_c45(isa, n, confidence, raising, missing, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(4, size=n), rng.integers(9, size=n) / 4, rng.integers(2, size=n)].astype(
        [np.float32, np.float64][seed % 2]
    )
    y = (X[:, 0] % 2 + (X[:, 1] > 1) * X[:, 2] + (rng.random(n) < 0.2)).astype(int)
    X[rng.random(X.shape) < missing] = np.nan
    options = {
        "n_levels": [5, 0, 2],
        "confidence": confidence,
        "subtree_raising": raising,
        "sample_weight": rng.integers(1, 4, n) if seed % 3 == 0 else None,
    }
    for ours, plain in zip(core.c45(X, y, **options), reference.c45(X, y, **options), strict=True):
        assert_allclose(ours, plain, atol=1e-12)


@pytest.mark.parametrize(("degree", "n_outputs", "offset"), [(1, 1, 0), (2, 1, 1e5), (2, 2, 0)])
def test_mars(isa, dtype, degree, n_outputs, offset, rng):
    X = rng.normal(size=(130, 3)).round(1)
    Y = (
        np.c_[np.abs(X[:, 0]) * (X[:, 1] > 0) + X[:, 2], X[:, 1] ** 2][:, :n_outputs]
        + rng.normal(size=(130, n_outputs)) / 9
    )
    X, options = (
        (X + offset).astype(dtype),
        {
            "max_degree": degree,
            "max_terms": 9,
            "sample_weight": rng.random(130) + 0.5,
            "end_span": 4,
        },
    )
    found = at_any_thread_count(lambda n_jobs: core.mars(X, Y, n_jobs=n_jobs, **options))
    for ours, plain in zip(found, reference.mars(X, Y, **options), strict=True):
        assert_allclose(ours, plain, rtol=1e-7)


def test_failed_allocations(rng):
    X, y = rng.integers(5, size=(40, 2)) / 1, rng.integers(3, size=40)
    assert_survives_failed_allocations(
        lambda: core.best_split(X, y, categorical_features=[0], criterion="absolute_error")
    )
    assert_survives_failed_allocations(
        lambda: core.c45(X, X[:, 0].astype(int) % 2, n_levels=[5, 0])
    )
    assert_survives_failed_allocations(lambda: core.mars(X, y, max_terms=5))


def test_ctrl_c():
    X = np.arange(400_000.0)[:, None]
    assert_ctrl_c_stops(lambda: core.c45(X, np.arange(400_000) // 40 % 2))
