import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_array_equal

from coterie.core._data import as_rows, distinct_rows
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    lengths,
    seeds,
    widths,
)


def distinct(X, n_threads=1):
    return distinct_rows(as_rows(X, "X", 1, allow_nan=True, compact=True), n_threads)


def assert_as_numpy(found, X):
    _, firsts, inverse, counts = np.unique(X + 0, True, True, True, axis=0)
    order = firsts.argsort()
    assert_array_equal(found.firsts, firsts[order])
    assert_array_equal(found.inverse, order.argsort()[inverse.ravel()])
    assert_array_equal(found.counts, counts[order])
    assert found.has_repeats == (len(firsts) < len(X))


@given(kinds, lengths, widths, seeds)
def test_dense_and_sparse_rows_agree_with_numpy(dtype, kind, n, d, seed):
    X = awkward(kind, n, d, dtype, seed)
    assert_as_numpy(distinct(X), X)
    assert_as_numpy(distinct(scipy.sparse.csr_array(X)), X)


@pytest.mark.parametrize("compact", [np.float16, np.int8, np.uint8])
def test_compact_rows_agree_with_numpy(rng, compact):
    X = (rng.integers(-1, 2, (900, 9)) * 1.0 * (rng.random((900, 9)) < 0.2)).astype(np.float16)
    X = X if compact == np.float16 else X.astype(np.int8).astype(compact)
    assert_as_numpy(distinct(X), X.astype(float))


def test_zeros_and_missing_values_are_equal_however_they_are_stored(dtype):
    X = np.array([[0, np.nan], [-0.0, -np.nan], [np.nan, 0], [0, 0]], dtype)
    assert distinct(X).inverse.tolist() == [0, 0, 1, 2]
    values = np.array([0, 5, 5, 5, -0.0], dtype)
    stored = scipy.sparse.csr_array((values, [0, 1, 1, 0, 1], [0, 2, 3, 4, 5, 5]))
    assert distinct(stored).inverse.tolist() == [0, 0, 1, 2, 2]


def test_threads_agree_on_the_first_copy(rng):
    X = rng.integers(0, 40, (100_000, 3)).astype(float)
    assert_as_numpy(at_any_thread_count(lambda n_threads: distinct(X, n_threads)), X)


def test_failed_allocations_and_ctrl_c(rng):
    assert_survives_failed_allocations(lambda: distinct(np.eye(3)))
    X = rng.integers(0, 2000, (3_000_000, 2)).astype(np.float32)
    assert_ctrl_c_stops(lambda: [distinct(X) for _ in range(20)])
