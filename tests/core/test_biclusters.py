import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    seeds,
)


def assert_agrees(X, k, **options):
    ours = at_any_thread_count(lambda n: core.cheng_church(X, k, **options, n_jobs=n), (1, 2))
    theirs = reference.cheng_church(X, k, **options)
    assert_array_equal(ours.rows, theirs.rows)
    assert_array_equal(ours.columns, theirs.columns)
    assert_allclose(ours.residues, theirs.residues, 1e-9, (1e-14 * np.nanstd(X, dtype=float)) ** 2)


@given(
    st.sampled_from(["normal", "blobs", "ties", "decimals", "duplicates", "offset", "scales"]),
    st.sampled_from([1, 2, 7, 17, 65, 130]),
    st.sampled_from([1, 2, 3, 9, 17, 101]),
    st.sampled_from([None, 0, 0.25]),
    st.sampled_from([1, 1.2]),
    seeds,
)
def test_cheng_church(isa, dtype, kind, n, d, delta, alpha, seed):
    X = awkward(kind, n, d, dtype, seed)
    X.flat[5 :: 7 + seed % 200] = np.nan
    assert_agrees(X, 2, delta=delta, alpha=alpha, random_state=seed)


def test_a_table_of_several_tasks(isa, rng):
    X = rng.normal(size=(900, 110))
    X[::2, :70] = rng.normal(size=(450, 1)) + 0.1 * rng.normal(size=(450, 70))
    assert_agrees(X, 1, delta=0.05, random_state=0)


def test_failed_allocations(rng):
    assert_survives_failed_allocations(lambda: core.cheng_church(rng.random((30, 5)), 2))


def test_ctrl_c(rng):
    X = rng.random((200_000, 10))
    assert_ctrl_c_stops(lambda: core.cheng_church(X, 1, alpha=100), 0.2)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.full((3, 3), np.nan), {}, "Every cell"),
        ([[1, np.inf]], {}, "infinity"),
        (1e200 * np.eye(3), {}, "overflow"),
        (np.eye(3), {"delta": np.nan}, "delta must"),
        (np.eye(3), {"alpha": 0.5}, "alpha at least 1"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        core.cheng_church(X, 1, **options)
