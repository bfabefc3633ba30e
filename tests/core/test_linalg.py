import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_array_equal

from coterie.core._data._rows import as_rows
from coterie.core._linalg._products import product
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    lengths,
    run_python,
    seeds,
    skip_under_a_sanitizer,
    widths,
)


@given(kinds, lengths, lengths, widths, seeds)
def test_a_product_has_the_bits_of_a_plain_loop(isa, dtype, kind, n, inner, m, seed):
    A, B = awkward(kind, n, inner, dtype, seed), awkward(kind, inner, m, dtype, seed + 1)
    expected = np.zeros((n, m))
    for a, b in zip(A.T.astype(float), B.astype(float), strict=True):
        expected += a[:, None] * b
    assert_array_equal(at_any_thread_count(lambda n_jobs: product(A, B, n_jobs)), expected)
    assert_array_equal(product(A, np.asfortranarray(B), 2), expected)
    assert_array_equal(product(B.T, A.T, 2), expected.T)
    assert_array_equal(product(as_rows(scipy.sparse.csr_array(A), "A", 1), B, 2), expected)


def test_a_product_is_a_good_guest():
    assert_survives_failed_allocations(lambda: product(np.ones((5, 3)), np.ones((3, 2)), 2))
    square = np.ones((4000, 4000))
    assert_ctrl_c_stops(lambda: product(square, square, 2))
    with pytest.raises(ValueError, match="inner lengths"):
        product(square[:2], square[:2], 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_mars_needs_no_memory_for_blas():
    skip_under_a_sanitizer()
    printed = run_python("""
        import resource, numpy as np
        from coterie import core
        X = np.random.default_rng(0).random((3000, 4))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (20 << 20), resource.RLIM_INFINITY))
        print(core.mars(X, np.abs(X[:, 0] - 0.5), n_jobs=1).r2 > 0.99)
    """)
    assert printed == "True"
