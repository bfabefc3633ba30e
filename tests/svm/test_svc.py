import ctypes
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, cross_val_score
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import SVC, LinearSVC
from coterie.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid, Spectrum, Subsequence
from helpers import at_any_thread_count, blobs, data_file


@parametrize_with_checks([SVC(gamma=0.5, tol=1e-12), SVC(kernel="precomputed", tol=1e-9)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def wine(n_classes=3):
    X, y = load_wine(return_X_y=True)
    return scale(X), y % n_classes


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "C": 0.05},
        {"kernel": "poly", "coef0": 1, "decision_function_shape": "ovo"},
        {"kernel": "sigmoid", "gamma": 0.003, "class_weight": {0: 3}},
        {"gamma": "auto", "class_weight": "balanced", "break_ties": True},
    ],
)
def test_matches_scikit_learn(form, n_classes, options):
    X, y = wine(n_classes)
    weights = 1 + np.arange(len(y)) % 3
    ours = SVC(tol=1e-9, **options).fit(form(X), y, weights)
    theirs = sklearn.svm.SVC(tol=1e-9, **options).fit(X, y, weights)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    dense = np.asarray if form is np.array else csr_array.toarray
    assert_allclose(dense(ours.dual_coef_), theirs.dual_coef_, atol=1e-3)  # LIBSVM caches float32.
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_allclose(
        ours.decision_function(form(X + 0.3)), theirs.decision_function(X + 0.3), atol=1e-5
    )
    assert_array_equal(ours.predict(X + 0.3), theirs.predict(X + 0.3))
    if options.get("kernel") == "linear":
        assert_allclose(dense(ours.coef_), theirs.coef_, atol=1e-5)


def test_many_classes(isa):
    X, y = blobs(600, 4, 3, spread=1), np.arange(600) % 12
    options = {"tol": 1e-8, "decision_function_shape": "ovo"}
    ours = at_any_thread_count(lambda t: SVC(**options, n_jobs=t).fit(X, y).decision_function(X))
    assert_allclose(ours, sklearn.svm.SVC(**options).fit(X, y).decision_function(X), atol=1e-4)


def test_hashed_text_needs_no_dense_weights():
    X, y = blobs(120, 4, 3, spread=1), np.arange(120) % 30
    options = {"kernel": "linear", "tol": 1e-9, "decision_function_shape": "ovo"}
    narrow, wide = SVC(**options).fit(X, y), csr_array(X)
    wide.resize(120, 2**22)
    model = SVC(**options).fit(wide, y)
    assert_allclose(model.coef_[:, :4].toarray(), narrow.coef_, atol=1e-6)
    assert_allclose(model.decision_function(wide), narrow.decision_function(X), atol=1e-6)
    assert_array_equal(model.predict(wide), narrow.predict(X))


def test_every_way_to_give_a_kernel():
    X, y = wine()
    kernel = RBF(0.1) + 0.1 * Linear()
    expected = SVC(kernel=kernel, tol=1e-9).fit(X, y).decision_function(X[:9])
    assert_allclose(
        SVC(kernel="precomputed", tol=1e-9).fit(kernel(X), y).decision_function(kernel(X[:9], X)),
        expected,
    )
    assert_allclose(
        SVC(kernel=lambda A, B: kernel(A, B), tol=1e-9).fit(X, y).decision_function(X[:9]), expected
    )


def test_a_kernel_class_is_explained():
    with pytest.raises(TypeError, match=r"as in RBF\(\)"):
        SVC(kernel=RBF).fit(*wine())


def test_a_kernel_function_without_support_vectors():
    X, y = wine(2)
    model = SVC(kernel=lambda A, B: A @ B.T, tol=3).fit(X, y)
    assert_array_equal(model.decision_function(X), np.zeros(len(X)))
    assert model.predict(X).shape == y.shape


def test_search_over_a_sum_of_kernels():
    X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    search = GridSearchCV(SVC(kernel=RBF() + 2 * Linear()), {"kernel__k1__gamma": [1e-6, 2]}).fit(
        X, y
    )
    assert search.best_params_ == {"kernel__k1__gamma": 2}
    assert (
        CalibratedClassifierCV(search.best_estimator_).fit(X, y).predict_proba([[0, 0]])[0, 1] > 0.9
    )


def test_promoters():
    table = pd.read_csv(data_file("promoters.csv"))
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=0)
    for kernel in (Spectrum(5), Subsequence(5, 0.5)):
        assert (
            cross_val_score(SVC(kernel=kernel, C=10), table.sequence, table.label, cv=folds).mean()
            > 0.9
        )


def test_hard_margin():
    X, y = blobs(400, 2, 1), np.arange(400) % 2
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(X, y)
    X[:, 0] = (abs(X[:, 0]) + 0.25) * (2 * y - 1)
    X[:4] = [[-0.25, 9], [0.25, 9], [-0.25, -9], [0.25, -9]]
    model = SVC(kernel="linear", C=np.inf, tol=1e-9).fit(X, y)
    assert_allclose([model.margin_, model.primal_objective_, model.dual_objective_], [0.25, 8, 8])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_far_from_the_origin(kernel):
    X, y = wine()
    X = X + 1.7e9 - 1.7e9
    near, far = (
        SVC(kernel=kernel, gamma=0.1, tol=1e-9).fit(X + at, y).decision_function(X + at)
        for at in (0, 1.7e9)
    )
    assert_allclose(far, near, atol=1e-6)


def test_admm_agrees():
    X, y = wine(2)
    admm = LinearSVC(loss="hinge", solver="admm", tol=1e-8, max_iter=20_000).fit(X, y)
    assert_allclose(
        admm.decision_function(X),
        SVC(kernel="linear", tol=1e-8).fit(X, y).decision_function(X),
        atol=1e-3,
    )


def test_weightless_rows_and_classes():
    X, y = wine()
    model = SVC(gamma=0.1).fit(X, y, y != 1)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_array_equal(model.predict(X), SVC(gamma=0.1).fit(X[y != 1], y[y != 1]).predict(X))
    with pytest.raises(ValueError, match="1 class"):
        SVC().fit(X, y, y == 1)
    with pytest.raises(ValueError, match="1 class"):
        SVC().fit(X, y * 0)


def test_unsolvable_problems_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert SVC(max_iter=3).fit(*wine()).fit_status_ == 1


def test_unscaled_features_do_not_stall_the_solver():
    X, y = [[i, 52_000] for i in range(4)], [0, 0, 1, 1]
    assert_array_equal(SVC(kernel="poly", degree=2, gamma=1.0).fit(X, y).predict(X), y)


def test_an_indefinite_kernel_ends():
    assert SVC(kernel=Sigmoid(1, -1), C=100).fit(*wine()).fit_status_ == 0


def test_only_support_vectors_are_kept():
    X = blobs(5000, 10, 1)
    X[:, 0] += 3 * np.sign(X[:, 0])
    assert len(pickle.dumps(SVC().fit(X, X[:, 0] > 0))) < X.nbytes / 10


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("kernel", "n_classes"),
    [("rbf", 2), ("linear", 3), (Polynomial() * Laplacian() + 2 * Sigmoid(0.01), 3)],
)
def test_to_c(kernel, n_classes, tmp_path):
    X, y = wine(n_classes)
    X += 100 * (kernel == "linear")  # Far enough to be centered.
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    (tmp_path / "model.c").write_text(model.to_c("grape"))
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "model.c", "-o", "model.so"], cwd=tmp_path, check=True)
    grape = ctypes.CDLL(str(tmp_path / "model.so")).grape
    X = np.ascontiguousarray(X + 0.3)
    decisions = np.empty((len(X), len(model.intercept_)))
    assert_array_equal(
        [grape(x.ctypes, out.ctypes) for x, out in zip(X, decisions, strict=True)], model.predict(X)
    )
    assert_allclose(decisions.squeeze(), model.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_to_libsvm(kernel, n_classes, tmp_path):
    from libsvm import svmutil

    X, y = wine(n_classes)
    X += 100 * (kernel == "linear")  # Far enough to be centered.
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, 5 * y - 1)
    model.to_libsvm(tmp_path / "model")
    labels, _, decisions = svmutil.svm_predict(
        [], (X + 0.3).tolist(), svmutil.svm_load_model(str(tmp_path / "model")), "-q"
    )
    assert_array_equal(labels, model.predict(X + 0.3))
    assert_allclose(
        np.squeeze(decisions) * (-1 if n_classes == 2 else 1),
        model.decision_function(X + 0.3),
        atol=1e-9,
    )


def test_exports_refuse_what_they_cannot_write(tmp_path):
    model = SVC(kernel=Spectrum(1)).fit(["aa", "bb"], [0, 1])
    with pytest.raises(ValueError, match="on numbers only"):
        model.to_c()
    with pytest.raises(ValueError, match="LIBSVM has only"):
        model.to_libsvm(tmp_path / "model")
    with pytest.raises(ValueError, match="cannot name"):
        SVC().fit(*wine()).to_c("f(){}")


def test_libsvm_decides_alike_far_from_the_origin_and_cannot_break_ties(rng, tmp_path):
    svmutil = pytest.importorskip("libsvm.svmutil")
    X = rng.normal(size=(200, 3))
    X, y = X + 1e7, np.digitize(X.sum(axis=1), [-1, 1])
    model = SVC(kernel="linear").fit(X, y)
    model.to_libsvm(tmp_path / "model")
    loaded = svmutil.svm_load_model(str(tmp_path / "model"))
    assert_array_equal(svmutil.svm_predict([], X.tolist(), loaded, "-q")[0], model.predict(X))
    with pytest.warns(UserWarning, match="LIBSVM has no break_ties"):
        model.set_params(break_ties=True).to_libsvm(tmp_path / "model")
