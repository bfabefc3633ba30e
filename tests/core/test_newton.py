"""Newton's method on the shapes that choose among its kernels and preconditioners."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, random_array
from scipy.special import expit, softmax

from coterie import core, reference
from helpers import assert_ctrl_c_stops, assert_survives_failed_allocations, at_any_thread_count


def classes(n, d, k, dtype=np.float64):
    """Correlated rows, in classes that all but separate if there are many features."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % k
    X = rng.normal(size=(n, d)) + 3 / np.sqrt(d) * rng.normal(size=(k, d))[y]
    return (X + rng.normal(size=(n, 1))).astype(dtype), y


def gradient(name, fit, X, y):
    scores = X @ fit.coef.T + fit.intercept
    truth = np.eye(y.max() + 1)[y][:, -len(fit.coef) :]
    if name == "linear_svm":
        signs = 2 * truth - 1
        factors, pull = -2 * signs * np.maximum(0, 1 - signs * scores), fit.intercept
    else:
        factors, pull = (expit(scores) if y.max() == 1 else softmax(scores, 1)) - truth, 0
    return np.column_stack([factors.T @ X + fit.coef, factors.sum(axis=0) + pull])


@pytest.mark.parametrize("name", ["logistic_regression", "linear_svm"])
@pytest.mark.parametrize(
    ("n", "d", "k", "form"),
    [
        (203, 7, 13, np.asarray),  # Whole tiles of outputs, and what is left over.
        (9001, 8, 2, np.asarray),  # A sampled Hessian, and a line search in blocks.
        (2500, 15, 4, csr_array),
        (700, 330, 2, np.asarray),  # Wide factors, and few rows within the margin.
        (50, 1030, 3, np.asarray),  # Too wide for factors.
    ],
)
def test_the_gradient_vanishes(isa, dtype, name, n, d, k, form):
    X, y = classes(n, d, k, dtype)
    options = {"solver": "newton"} if name == "linear_svm" else {}
    fit = at_any_thread_count(
        lambda t: getattr(core, name)(form(X), y, tol=1e-14, **options, n_jobs=t), (1, 3)
    )
    assert fit.converged
    assert_allclose(gradient(name, fit, X, y), 0, atol=1e-6)


@pytest.mark.parametrize("d", [7, 8])
@pytest.mark.parametrize("intercept_scaling", [0, 3])
def test_each_class_has_its_own_costs(isa, d, intercept_scaling):
    X, y = classes(150, d, 5)
    options = {
        "sample_weight": np.arange(150) % 4,
        "class_weight": [1, 5, 0.2, 1, 2],
        "intercept_scaling": intercept_scaling,
        "tol": 1e-12,
    }
    ours, theirs = (each.linear_svm(X, y, **options) for each in (core, reference))
    assert_allclose(ours.coef, theirs.coef, atol=1e-8)
    assert_allclose(ours.intercept, theirs.intercept, atol=1e-8)


def test_classes_of_a_large_problem_share_the_threads():
    X, y = classes(70_000, 30, 3)
    fit = at_any_thread_count(lambda t: core.linear_svm(X, y, tol=1e-14, n_jobs=t), (1, 3))
    assert_allclose(gradient("linear_svm", fit, X, y), 0, atol=1e-5)


def test_short_steps_are_lengthened():
    X, y = classes(2000, 4, 2)
    X[:, 0] += 8 * y
    assert core.linear_svm(X, y).n_iter < reference.linear_svm(X, y).n_iter


def test_rows_that_are_all_but_certain_keep_their_digits():
    X, y = 100 * np.eye(3), np.arange(3)
    fit = core.logistic_regression(X, y, 1e12, tol=1e-12)
    others = np.exp(X @ fit.coef.T - 100 * fit.coef[0, 0])[0, 1:].sum()
    assert fit.converged
    assert_allclose(fit.coef[0, 0], 1e12 * 100 * others, rtol=1e-6)


def test_an_objective_that_overflows_is_refused():
    with pytest.raises(ValueError, match="objective overflows"):
        core.linear_svm([[1e140], [-1e140], [0]], [0, 1, 2], 1e100)


def test_failed_allocations():
    X, y = classes(30, 2, 3)
    assert_survives_failed_allocations(lambda: core.linear_svm(X, y, max_iter=2))
    assert_survives_failed_allocations(lambda: core.logistic_regression(X, y, max_iter=1))


def test_ctrl_c():
    X, y = classes(2000, 1000, 1000)
    assert_ctrl_c_stops(lambda: core.linear_svm(X, y, 1e4, tol=0), after=0.1)
    assert_ctrl_c_stops(lambda: core.logistic_regression(X, y, 1e4, tol=0), after=0.1)


@pytest.mark.parametrize("name", ["logistic_regression", "linear_svm"])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("cell", [999_999, 1e9])
def test_one_far_cell_on_the_right_side_changes_little(rng, name, k, cell):
    X = rng.normal(size=(3000, 5))
    y = np.digitize(X.sum(axis=1) + 0.5 * rng.normal(size=3000), [-1, 1][: k - 1])
    clean = getattr(core, name)(X, y)
    X[y.argmax(), 0] = cell
    # Only the highest class, whose score grows with the cell, is sure to be unmoved.
    assert_allclose(getattr(core, name)(X, y).coef[-1], clean.coef[-1], rtol=0.02)


@pytest.mark.parametrize(
    ("n", "d", "k"), [(301, 700, 3), (1030, 4100, 8), (2500, 61, 9), (17_001, 50, 67)]
)
def test_many_classes_on_sparse_rows(isa, dtype, n, d, k):
    """These take one group of outputs or several, in one wave of rows or two."""
    rng = np.random.default_rng(0)
    X = csr_array(rng.random((n, d), dtype) * (rng.random((n, d)) < min(20 / d, 0.1)))
    y = rng.permutation(n) % k
    fit = at_any_thread_count(
        lambda n_jobs: core.logistic_regression(X, y, tol=1e-14, n_jobs=n_jobs), (1, 3)
    )
    # Steps end where the objective's rounding hides their gain, and that grows with the rows.
    assert_allclose(gradient("logistic_regression", fit, X.astype(float), y) / n, 0, atol=5e-9)


def test_many_classes_on_sparse_rows_under_failures_and_ctrl_c():
    X, y = classes(300, 20, 3)
    assert_survives_failed_allocations(
        lambda: core.logistic_regression(csr_array(X), y, max_iter=1)
    )
    X = random_array((60_000, 40_000), density=5e-4, rng=0, format="csr")
    assert_ctrl_c_stops(lambda: core.logistic_regression(X, np.arange(60_000) % 40, 1e3, tol=0))
