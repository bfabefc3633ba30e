"""L1 and elastic-net penalties."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import LinearSVC, LogisticRegression, core, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    seeds,
    skip_before_sklearn_1_9,
)

WINE, CULTIVARS = scale(load_wine().data), load_wine().target


@parametrize_with_checks([LogisticRegression(l1_ratio=0.5, tol=1e-12)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@settings(max_examples=8)
@given(
    seeds,
    st.sampled_from(["normal", "duplicates", "ties"]),
    st.sampled_from([17, 49]),
    st.sampled_from([2, 3]),
    st.sampled_from([0.5, 1, None]),
)
def test_against_the_reference(isa, dtype, seed, kind, n, k, ratio):
    X, y = awkward(kind, n, 3, dtype, seed), np.arange(n) % k
    name, options = (
        ("logistic_regression", {"l1_ratio": ratio}) if ratio else ("linear_svm", {"penalty": "l1"})
    )
    found = at_any_thread_count(
        lambda n_jobs: getattr(core, name)(X, y, tol=1e-13, n_jobs=n_jobs, **options), (1, 2)
    )
    wanted = getattr(reference, name)(X, y, tol=1e-13, **options)
    assert_allclose(
        X @ found.coef.T + found.intercept, X @ wanted.coef.T + wanted.intercept, atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("n_classes", "ratio", "solver"),
    [(2, 1, "liblinear"), (2, 0.5, "saga"), (3, 1, "saga"), (3, 0.3, "saga")],
)
def test_against_scikit_learn(form, n_classes, ratio, solver):
    skip_before_sklearn_1_9("ignore l1_ratio by default")
    options = {"C": 0.2, "l1_ratio": ratio, "solver": solver, "tol": 1e-9, "max_iter": 9999}
    theirs = sklearn.linear_model.LogisticRegression(**options).fit(WINE, CULTIVARS % n_classes)
    ours = LogisticRegression(**theirs.get_params()).fit(form(WINE), CULTIVARS % n_classes)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_the_linear_svm_against_scikit_learn():
    options = {"penalty": "l1", "C": 0.05, "tol": 1e-9, "max_iter": 9999}
    theirs, ours = (
        kind(**options).fit(WINE, CULTIVARS) for kind in (sklearn.svm.LinearSVC, LinearSVC)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    with pytest.raises(ValueError, match="penalty='l1' and loss='hinge' is not supported"):
        LinearSVC("l1", "hinge").fit(WINE, CULTIVARS)


def rare_words():
    X = scipy.sparse.random_array((6000, 3000), density=0.004, rng=0, format="csr")
    return X, X @ np.random.default_rng(0).standard_t(1, 3000) > 0


@pytest.mark.parametrize("job", [rare_words, lambda: load_breast_cancer(return_X_y=True)])
def test_the_optimum_on_rare_and_on_unscaled_features(job):
    X, y = job()
    model = LogisticRegression(C=10, l1_ratio=1, tol=1e-10).fit(X, y)
    slopes, w = 10 * (model.predict_proba(X)[:, 1] - y) @ X, model.coef_[0]
    assert_allclose(slopes[w != 0], -np.sign(w[w != 0]), atol=1e-3)
    assert np.abs(slopes[w == 0]).max() < 1 + 1e-3


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_year_beside_sparse_words_changes_only_the_intercept(l1_ratio, rng):
    words = scipy.sparse.random_array((1500, 900), density=0.04, rng=rng)
    numbers, offsets = rng.normal(size=(1500, 2)), np.array([2020, -1e5])
    y = words @ rng.normal(size=900) + numbers[:, 0] + rng.logistic(size=1500) > 0
    tables = [scipy.sparse.hstack([words, numbers + own], "csr") for own in (0, offsets)]
    model = LogisticRegression(C=10, l1_ratio=l1_ratio, tol=1e-8, warm_start=True)
    plain = clone(model).fit(tables[0], y)
    assert_allclose(model.fit(tables[1], y).coef_, plain.coef_, atol=1e-3)
    assert_allclose(model.predict_proba(tables[1]), plain.predict_proba(tables[0]), atol=1e-3)
    assert model.n_iter_[0] <= plain.n_iter_[0] + 2
    assert model.fit(tables[1], y).n_iter_[0] <= 2


def test_an_offset_and_a_far_row_change_nothing():
    y = CULTIVARS == 0
    plain = LogisticRegression(l1_ratio=1, tol=1e-9).fit(WINE, y)
    far = np.vstack([WINE, 1e12 * WINE[0]])
    for X, labels in [(WINE + 1e8, y), (far, np.r_[y, True])]:
        assert_allclose(
            LogisticRegression(l1_ratio=1, tol=1e-9).fit(X, labels).coef_, plain.coef_, atol=1e-4
        )


def test_the_usual_grid_and_the_other_names():
    GridSearchCV(LogisticRegression(), {"l1_ratio": [0, 1]}, error_score="raise").fit(
        WINE, CULTIVARS
    )
    first, second = (
        LogisticRegression(**options).fit(WINE, CULTIVARS)
        for options in ({"penalty": "l1", "C": 0.5}, {"l1_ratio": 1, "alpha": 2, "solver": "auto"})
    )
    assert_array_equal(first.coef_, second.coef_)
    with pytest.raises(ValueError, match="but not both"):
        LogisticRegression(C=2, alpha=2).fit(WINE, CULTIVARS)


def test_failed_allocations_and_ctrl_c():
    assert_survives_failed_allocations(
        lambda: core.logistic_regression(WINE, CULTIVARS, l1_ratio=1, max_iter=2)
    )
    X = blobs(60_000, 100, 3)
    assert_ctrl_c_stops(lambda: LogisticRegression(l1_ratio=1, tol=0).fit(X, np.arange(len(X)) % 9))


def test_thinned_steps_repeat_and_survive_failed_allocations(isa):
    X, y = rare_words()
    at_any_thread_count(lambda n_jobs: core.linear_svm(X, y, penalty="l1", n_jobs=n_jobs), (1, 3))
    assert_survives_failed_allocations(
        lambda: core.logistic_regression(X, y, l1_ratio=1, max_iter=1)
    )
