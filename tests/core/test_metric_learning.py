import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from coterie import core, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    seeds,
    widths,
)

kinds = st.sampled_from(["normal", "blobs", "ties", "decimals", "duplicates", "offset"])


def squared_lengths(V, L):
    return ((V @ L.T) ** 2).sum(axis=1)


@given(kinds, st.sampled_from([2, 3, 7, 9, 25, 49, 193, 260]), widths, widths, seeds)
def test_nca_gradient(isa, dtype, kind, n, d, n_components, seed):
    X, rng = awkward(kind, n, d, dtype, seed), np.random.default_rng(seed)
    y, L = rng.integers(3, size=n), rng.normal(size=(n_components, d)) * rng.choice([0.05, 1])
    ours = at_any_thread_count(lambda j: core.nca_gradient(X, y, L, n_jobs=j), (1, 2))
    theirs = reference.nca_gradient(X, y, L)
    assert ours[0] == pytest.approx(theirs[0], rel=1e-10)
    assert_allclose(ours[1], theirs[1], 0, 1e-10 * max(1, np.abs(theirs[1]).max()))


def test_the_gradient_is_the_objectives(rng):
    X, y, L = blobs(40, 3, 1), np.arange(40) % 3, rng.normal(size=(2, 3))
    slopes = approx_fprime(L.ravel(), lambda flat: core.nca_gradient(X, y, flat.reshape(2, 3))[0])
    assert_allclose(core.nca_gradient(X, y, L)[1].ravel(), slopes, atol=1e-5)


@pytest.mark.parametrize("method", ["mmc", "itml"])
@given(kind=kinds, m=st.sampled_from([1, 2, 9, 40]), d=widths, seed=seeds)
def test_metrics_from_pairs(isa, dtype, method, kind, m, d, seed):
    X = awkward(kind, 4 * m + 2 * d, d, dtype, seed)
    V = X[::2] - X[1::2]
    V[-1, 0] = 3  # Some dissimilar pair has to differ.
    given = (V[m:-1], V[[*range(m), -1]], *[(1, 4)] * (method == "itml"))
    learn = getattr(core, method)
    ours = at_any_thread_count(lambda j: learn(*given, max_iter=8, n_jobs=j), (1, 2))
    theirs = getattr(reference, method)(*given, max_iter=8)
    assert ours[1:] == theirs[1:]
    expected = squared_lengths(V, theirs.components)
    assert_allclose(squared_lengths(V, ours.components), expected, 0, 1e-7 * expected.max())


def test_mmc_reaches_the_optimum_of_a_general_solver(rng):
    near, far = rng.normal(size=(2, 30, 3))
    cap = {"type": "eq", "fun": lambda L: squared_lengths(near, L.reshape(3, 3)).mean() - 1}

    def loss(L):
        return -np.sqrt(squared_lengths(far, L.reshape(3, 3))).mean()

    best = minimize(loss, np.eye(3).ravel(), constraints=cap, tol=1e-12)
    ours = core.mmc(near, far, tol=1e-8).components
    # The ridge takes a millionth.
    assert (loss(ours), cap["fun"](ours)) == pytest.approx((best.fun, 0), abs=3e-6)


def test_itml_reaches_the_optimum_of_a_general_solver(rng):
    near, far = rng.normal(size=(2, 12, 3))

    def loss(flat):
        L = flat.reshape(3, 3)
        ratios = np.r_[squared_lengths(near, L).clip(1), (squared_lengths(far, L) / 9).clip(0, 1)]
        slack = (ratios - np.log(ratios) - 1).sum()
        return (L**2).sum() - 2 * np.linalg.slogdet(L)[1] + 0.5 * slack

    best = minimize(loss, np.eye(3).ravel(), jac="3-point", tol=1e-9).x.reshape(3, 3)
    ours = core.itml(near, far, (1, 3), gamma=0.5, tol=1e-10).components
    assert_allclose(ours.T @ ours, best.T @ best, atol=1e-6)


def test_failed_allocations():
    X = blobs(30, 3, 2)
    assert_survives_failed_allocations(lambda: core.nca_gradient(X, np.arange(30) % 2, np.eye(3)))
    assert_survives_failed_allocations(lambda: core.itml(X[:9], X[9:], (1, 2)))


def test_ctrl_c():
    X, V = blobs(200_000, 2, 3), blobs(4000, 100, 1)
    assert_ctrl_c_stops(lambda: core.nca_gradient(X, np.arange(len(X)) % 3, np.eye(2)), 0.1)
    assert_ctrl_c_stops(lambda: core.itml(V, V, (1, 2), gamma=1e9, max_iter=10**6, tol=0), 0.1)
