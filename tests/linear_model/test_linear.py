import numpy as np
import pytest
import sklearn.linear_model
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import LinearSVC, LogisticRegression, Perceptron
from helpers import skip_before_sklearn_1_9


def expected_failures(model):
    if isinstance(model, Perceptron):
        reason = "a weighted row takes one long step, and a repeated row several short ones"
        return {
            f"check_sample_weight_equivalence_on_{form}_data": reason
            for form in ("dense", "sparse")
        }
    return {}


@parametrize_with_checks(
    [LogisticRegression(tol=1e-12), LinearSVC(dual=False, tol=1e-12), Perceptron()],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore:Maximum number of iteration")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def wine(n_classes):
    X, y = load_wine(return_X_y=True)
    return scale(X), y % n_classes, np.arange(len(y)) % 4


def assert_same_model(ours, theirs, atol):
    assert_allclose(ours.coef_, theirs.coef_, atol=atol)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=atol)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced", "fit_intercept": False}])
def test_logistic_matches_scikit_learn(form, n_classes, options):
    if options.get("class_weight") == "balanced":
        skip_before_sklearn_1_9("balance classes without the sample weights")
    X, y, weights = wine(n_classes)
    ours = LogisticRegression(tol=1e-10, **options).fit(form(X), y, weights)
    theirs = sklearn.linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **options).fit(
        X, y, weights
    )
    assert_same_model(ours, theirs, 1e-6)
    assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.* deprecated in version 1.10:FutureWarning")
def test_liblinear_penalises_the_intercept():
    X, y, _ = wine(2)
    options = {"solver": "liblinear", "intercept_scaling": 0.5, "tol": 1e-10}
    assert_same_model(
        LogisticRegression(**options).fit(X, y),
        sklearn.linear_model.LogisticRegression(**options).fit(X, y),
        1e-6,
    )


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_logistic_needs_no_scaling_or_centring(load):
    X, y = load(return_X_y=True)
    X = X + 1.7e9 - 1.7e9
    theirs = sklearn.linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    far = LogisticRegression().fit(X + 1.7e9, y)
    assert_allclose(far.predict_proba(X + 1.7e9), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("model", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_one_steep_direction_does_not_end_the_fit(model, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 260))
    y = X[:, :20].sum(axis=1) + 4 * rng.normal(size=1000) > 0
    X += 1000 * rng.normal(size=(1000, 1))
    theirs = (
        sklearn.svm.LinearSVC(tol=1e-12)
        if model is LinearSVC
        else sklearn.linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    )
    assert_same_model(model().fit(form(X), y), theirs.fit(X, y), 0.01)


def test_logistic_without_penalty_ends_on_separable_classes():
    X, y, _ = wine(3)
    assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


def test_warm_start_resumes():
    X, y, _ = wine(3)
    assert LogisticRegression(warm_start=True).fit(X + 5, y).fit(X + 5, y).n_iter_ == 1


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dual": True},
        {"loss": "hinge"},
        {"class_weight": {0: 3}, "intercept_scaling": 4},
        {"class_weight": "balanced", "dual": True, "fit_intercept": False},
    ],
)
def test_linear_svc_matches_scikit_learn(n_classes, options):
    if options.get("class_weight") == "balanced":
        skip_before_sklearn_1_9("balance classes without the sample weights")
    X, y, weights = wine(n_classes)
    options = {"tol": 1e-9, "max_iter": 100_000, "C": 0.1, "random_state": 0, **options}
    theirs = sklearn.svm.LinearSVC(**options).fit(X, y, weights)
    for form in (np.array, csr_array):
        assert_same_model(LinearSVC(**options).fit(form(X), y, weights), theirs, 1e-5)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_admm_agrees_with_the_linear_kernel(form):
    X, y, weights = wine(2)
    theirs = sklearn.svm.SVC(kernel="linear", tol=1e-8).fit(X + 3, y, weights)
    ours = LinearSVC(loss="hinge", solver="admm", tol=1e-8, max_iter=20_000).fit(
        form(X + 3), y, weights
    )
    assert_same_model(ours, theirs, 1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("penalty", [None, "l2", "l1", "elasticnet"])
def test_perceptron_matches_scikit_learn(n_classes, penalty):
    X, y, weights = wine(n_classes)
    options = {
        "penalty": penalty,
        "shuffle": False,
        "tol": None,
        "max_iter": 7,
        "eta0": 0.5,
        "class_weight": {1: 2},
    }
    theirs = sklearn.linear_model.Perceptron(**options).fit(X, y, sample_weight=weights + 1)
    assert_same_model(Perceptron(**options).fit(X, y, sample_weight=weights + 1), theirs, 1e-9)


def test_perceptron_separates_and_streams():
    X, y, _ = wine(3)
    assert Perceptron(tol=None).fit(csr_array(X), y).score(X, y) == 1
    assert Perceptron(early_stopping=True).fit(X, y).score(X, y) > 0.9
    streamed = Perceptron(shuffle=False)
    for part in np.array_split(np.arange(len(y)), 5):
        streamed.partial_fit(X[part], y[part], classes=[0, 1, 2])
    assert_array_equal(
        streamed.coef_, Perceptron(shuffle=False, max_iter=1, tol=None).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(penalty="l1", dual=True), "penalty='l1'"),
        (LinearSVC(multi_class="crammer_singer"), "crammer_singer"),
        (LinearSVC(solver="admm"), "needs loss='hinge'"),
        (LinearSVC(loss="hinge", solver="admm"), "too wide"),
        (LinearSVC(class_weight={0: 0}), "1 class"),
        (LogisticRegression("elasticnet", l1_ratio=None), "l1_ratio"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(2, 3000), [0, 1])


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        LinearSVC(dual=True),
        LinearSVC(loss="hinge", solver="admm"),
        LogisticRegression(),
        Perceptron(),
    ],
)
def test_the_iteration_cap_warns(model):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(max_iter=1).fit(*wine(2)[:2])


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.int64, np.uint64])
def test_small_integer_labels_keep_their_values_and_type(kind):
    X, y = np.repeat([[0.0], [5], [10]], 20, axis=0), np.repeat(np.array([7, 0, 29], kind), 20)
    model = LogisticRegression().fit(X, y)
    assert_array_equal(model.classes_, np.unique(y), strict=True)
    assert_array_equal(model.predict(X), y, strict=True)
