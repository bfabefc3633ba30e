import signal
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from coterie import SVC, core, reference
from coterie.core._data._waiting import interruptibly
from coterie.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid, Spectrum, Subsequence
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
    peak_growth,
    seeds,
    widths,
)

half = settings(max_examples=settings().max_examples // 2)
strings = st.lists(st.text("ab😀", max_size=12), min_size=1, max_size=27)


@half
@given(
    kinds,
    lengths,
    widths,
    st.sampled_from([RBF(), Laplacian(0.3), 2 * RBF(0.1) + RBF() * Laplacian()]),
    st.sampled_from([np.asarray, csr_array]),
    seeds,
)
def test_kernels_of_differences(isa, dtype, kind, n, d, kernel, form, seed):
    X = awkward(kind, n + 5, d, dtype, seed)
    for A, B in ((X[:5], X[5:]), (X[:100], None)):
        ours = at_any_thread_count(
            lambda t, A=A, B=B: core.kernel_matrix(form(A), B, kernel=kernel, n_jobs=t), (1, 2)
        )
        assert ours.dtype == dtype
        assert_allclose(
            ours,
            reference.kernel_matrix(A, B, kernel=kernel),
            rtol=1e-6 if dtype == np.float32 else 1e-11,
            atol=1e-37,
        )


@half
@given(
    lengths,
    widths,
    st.sampled_from(
        [Linear(), Polynomial(), Polynomial(1.5, coef0=99), Sigmoid(), Sigmoid(1e-5, 0), "cosine"]
    ),
    seeds,
)
def test_kernels_of_products(isa, dtype, n, d, kernel, seed):
    X = awkward("normal", n + 5, d, dtype, seed)
    theirs = reference.kernel_matrix(X[:5], X[5:], kernel=kernel)
    assert_allclose(
        core.kernel_matrix(X[:5], X[5:], kernel=kernel),
        theirs,
        rtol=1e-6 if dtype == np.float32 else 1e-12,
        atol=1e-14 * abs(theirs).max(),
    )


@half
@given(strings, strings, st.integers(1, 5), st.booleans(), st.booleans())
def test_string_kernels(isa, A, B, length, normalize, gaps):
    kernel = Subsequence(length, 0.7, normalize) if gaps else Spectrum(length, normalize)
    for pair in ((A[:3], B), (A[:6], None)):
        ours = at_any_thread_count(
            lambda t, pair=pair: core.kernel_matrix(*pair, kernel=kernel, n_jobs=t), (1, 2)
        )
        assert_allclose(ours, reference.kernel_matrix(*pair, kernel=kernel), rtol=1e-12)


def assert_optimal(fit, K, y, costs, tol):
    """The KKT conditions, from the kernel's table."""
    signs = np.where(y, 1, -1)
    alpha, gradient = signs * fit.dual_coef, signs - K @ fit.dual_coef
    assert fit.converged
    assert ((alpha >= 0) & (alpha <= costs)).all()
    assert abs(fit.dual_coef.sum()) <= 1e-12 * alpha.sum()
    rising, falling = np.where(y, alpha < costs, alpha > 0), np.where(y, alpha > 0, alpha < costs)
    assert gradient[rising].max() - gradient[falling].min() < tol * 1.001


@half
@given(
    kinds,
    st.sampled_from([2, 3, 9, 49, 130]),
    widths,
    st.sampled_from([RBF(), Laplacian(), RBF(0.01) + RBF()]),
    st.sampled_from([0.1, 10]),
    st.sampled_from([np.asarray, csr_array]),
    seeds,
)
def test_smo(isa, dtype, kind, n, d, kernel, C, form, seed):
    X, y, weights = awkward(kind, n, d, dtype, seed), np.arange(n) % 2, (1 + np.arange(n)) % 5
    options = {"sample_weight": weights, "tol": 1e-4}
    ours = at_any_thread_count(
        lambda t: core.smo(form(X), y, C, kernel=kernel, **options, n_jobs=t), (1, 2)
    )
    assert_optimal(ours, reference.kernel_matrix(X, kernel=kernel), y, C * weights, 1e-4)
    theirs = reference.smo(X, y, C, kernel=kernel, **options, max_iter=2000)
    assert theirs.dual_objective <= ours.primal_objective * (1 + 1e-9)
    assert ours.dual_objective <= theirs.primal_objective * (1 + 1e-9)
    if theirs.converged:
        assert ours.dual_objective == pytest.approx(theirs.dual_objective, rel=1e-4)


@pytest.mark.parametrize("shrinking", [True, False])
def test_many_rounds_end_at_the_optimum(isa, shrinking):
    X = blobs(1500, 5, 8, spread=1)
    y = (np.sin(X[:, 0] * X[:, 1]) > 0).astype(int)
    fit = at_any_thread_count(lambda t: core.smo(X, y, 5, shrinking=shrinking, n_jobs=t), (1, 3))
    assert_optimal(fit, core.kernel_matrix(X), y, 5, 1e-3)


@pytest.mark.parametrize("offset", [0, 3, 1e6])
def test_a_wide_gaussian_kernel_holds_its_digits_wherever_the_rows_lie(isa, rng, offset):
    X = rng.normal(size=(200, 150)) + offset
    X[1] = X[0]
    y = X[:, 0] > offset
    model = SVC(gamma=1 / 150, tol=1e-8).fit(X, y)
    K = np.exp(-cdist(X, X, "sqeuclidean") / 150)
    expected = K[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-10)
    on_table = SVC(kernel="precomputed", tol=1e-8).fit(K, y)
    assert_allclose(on_table.decision_function(K), expected, atol=1e-6)


def test_a_small_cache_gives_the_optimum_too():
    X, y = csr_array(blobs(900, 6, 8, spread=1)), np.arange(900) % 2
    for cache_size in (1e-3, 0.3, 200):
        assert_optimal(core.smo(X, y, cache_size=cache_size), core.kernel_matrix(X), y, 1, 1e-3)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("logistic_regression", {}),
        ("linear_svm", {"solver": "newton"}),
        ("linear_svm", {"solver": "dual", "random_state": 0, "max_iter": 10**5}),
    ],
)
@settings(max_examples=3)
@given(
    st.sampled_from(["normal", "ties", "duplicates"]),
    st.sampled_from([9, 49, 241]),
    widths,
    st.integers(2, 3),
    seeds,
)
def test_linear_models(isa, dtype, form, name, options, kind, n, d, k, seed):
    X, y = awkward(kind, n, d, dtype, seed), np.arange(n) % k
    options = {"C": 0.1, "tol": 1e-10, **options}
    ours = at_any_thread_count(
        lambda t: getattr(core, name)(form(X), y, **options, n_jobs=t), (1, 2)
    )
    theirs = getattr(reference, name)(X, y, **options)
    assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    assert_allclose(ours.intercept, theirs.intercept, atol=1e-5)


def test_perceptron(isa, dtype):
    X, y = awkward("ties", 100, 17, dtype, 0), np.arange(100) % 2
    ours, theirs = (each.perceptron(X, y, max_iter=5) for each in (core, reference))
    assert_array_equal(ours.coef, theirs.coef)


def test_failed_allocations():
    X, y = blobs(60, 3, 2), np.arange(60) % 2
    assert_survives_failed_allocations(lambda: core.smo(csr_array(X), y))
    assert_survives_failed_allocations(lambda: Subsequence()(["abcd", "abd"]))
    assert_survives_failed_allocations(lambda: core.linear_svm(X, y, solver="dual"))
    assert_survives_failed_allocations(lambda: core.logistic_regression(X, y))


def test_ctrl_c():
    X = blobs(100_000, 20, 1)
    assert_ctrl_c_stops(lambda: core.smo(X, np.arange(len(X)) % 2, 100))
    assert_ctrl_c_stops(lambda: Subsequence(9)(["ab" * 30_000] * 2))


def test_ctrl_c_does_not_wait_for_numpy():
    release, finished = threading.Event(), threading.Event()

    def deaf():
        release.wait(0.5)  # Python's own Thread.start() is not safe to interrupt.
        signal.raise_signal(signal.SIGINT)
        assert threading.current_thread() is not threading.main_thread()
        release.wait(60)
        finished.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptibly(deaf, is_long=True)
        assert not finished.is_set()
    finally:
        signal.signal(signal.SIGINT, handler)
        release.set()
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0, is_long=True)


def test_long_strings_are_counted_like_short_ones():
    assert Spectrum(40, normalize=False)(["ab" * 150_000], ["ab" * 20]) == 150_000 - 19


def test_no_square_table():
    setup = """
        from coterie import core
        X = np.random.default_rng(0).normal(size=(100_000, 2))
        X += np.sign(X) / 4
    """
    assert peak_growth(setup, "assert core.smo(X, X[:, 0] > 0).converged") < 60e6


def test_the_linear_kernel_does_not_copy_rows_near_the_origin():
    setup = """
        from coterie import core
        X = np.random.default_rng(0).random((50_000, 200), np.float32)
        y = np.arange(len(X)) % 2
        X[:, 0] += 20 * y
    """
    job = "assert core.smo(X, y, 1, kernel='linear', cache_size=1).converged"
    assert peak_growth(setup, job) < 30e6


def test_a_cache_size_beyond_the_memory_is_only_a_bound():
    X = np.arange(400_000.0)[:, None] % 2
    fit = core.smo(X, X[:, 0] > 0, 10, kernel="linear", cache_size=1e9)
    assert (fit.dual_coef @ X[:, 0], fit.intercept) == pytest.approx((2, -1))
