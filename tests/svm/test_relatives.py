"""Regression, the nu forms, one class, and Platt's probabilities."""

import ctypes

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import SVC, SVR, NuSVC, NuSVR, OneClassSVM, core, reference
from coterie.kernels import Spectrum
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    c_compiler,
    run_command,
    seeds,
)

WINE, CULTIVARS = scale(load_wine().data), load_wine().target
PATIENTS, PROGRESS = scale(load_diabetes().data[:200]), scale(load_diabetes().target[:200])
JOBS = {
    "SVR": (PATIENTS, PROGRESS),
    "NuSVR": (PATIENTS, PROGRESS),
    "NuSVC": (WINE, CULTIVARS),
    "OneClassSVM": (WINE, None),
}


def values_of(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@parametrize_with_checks(
    [*(kind(gamma=0.5, tol=1e-12) for kind in (SVR, NuSVR, OneClassSVM))],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [NuSVC(nu=0.2, gamma=0.5, tol=1e-12, max_iter=50_000)],
    expected_failed_checks=lambda _: {
        "check_class_weight_classifiers": "as in scikit-learn, the nu form has no class weights"
    },
)
@pytest.mark.filterwarnings("ignore:Solver terminated early")  # Random classes leave no margin.
def test_scikit_learn_checks_of_the_nu_form(estimator, check):
    check(estimator)


@given(
    seeds,
    st.sampled_from(["normal", "duplicates", "offset", "ties"]),
    st.sampled_from([2, 9, 49, 130]),
    st.sampled_from([{"epsilon": 0.1}, {"nu": 0.4}, None]),
)
def test_against_the_reference(isa, dtype, seed, kind, n, tube):
    X, rng = awkward(kind, n, 3, dtype, seed), np.random.default_rng(seed)
    y = None if tube is None else rng.normal(size=n)
    options = {"sample_weight": rng.uniform(0.5, 2, n), "tol": 1e-7, **(tube or {"nu": 0.3})}
    found = at_any_thread_count(
        lambda n_jobs: core.single_machine(X, y, n_jobs=n_jobs, **options), (1, 2)
    )
    wanted, K = reference.single_machine(X, y, **options), reference.kernel_matrix(X)
    assert_allclose(K @ found[0], K @ wanted[0], atol=1e-4)
    assert found[1] == pytest.approx(wanted[1], abs=1e-4)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("name", JOBS)
def test_against_scikit_learn(name, kernel, form):
    X, y = JOBS[name]
    X, weights = form(X + 1), np.arange(len(X)) % 3 + 0.5
    theirs, ours = (
        getattr(lib, name)(kernel=kernel, tol=1e-7).fit(X, y, weights)
        for lib in (sklearn.svm, coterie)
    )
    assert_allclose(values_of(ours, X), values_of(theirs, X), atol=2e-3)
    # scikit-learn 1.10 leaves a single machine's count unset after a sparse fit.
    counts = theirs.n_support_ if hasattr(theirs, "classes_") else [len(theirs.support_)]
    assert_array_equal(ours.n_support_, counts)


def test_far_rows_and_far_targets_change_nothing():
    near = SVR(kernel="linear", tol=1e-6).fit(PATIENTS, PROGRESS)
    far = SVR(kernel="linear", tol=1e-6).fit(PATIENTS + 1e7, PROGRESS + 1e9)
    assert_allclose(far.predict(PATIENTS + 1e7) - 1e9, near.predict(PATIENTS), atol=1e-4)


def test_the_size_of_the_cache_changes_nothing():
    X, y = csr_array(np.tile(PATIENTS, 9)), PROGRESS
    small, large = (NuSVR(cache_size=size).fit(X, y).predict(X) for size in (0.4, 200))
    assert_array_equal(small, large)


def test_regression_on_strings():
    words = ["a" * count + "b" * (6 - count) for count in range(7)]
    assert SVR(kernel=Spectrum(1), C=100).fit(words, range(7)).score(words, range(7)) > 0.95


def test_an_impossible_nu_is_refused():
    with pytest.raises(ValueError, match=r"nu is infeasible.*at most nu=0.5"):
        NuSVC(nu=0.9).fit([[0], [1], [2], [3]], [0, 0, 0, 1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_as_good_as_scikit_learns(n_classes):
    X, y = WINE[:, :3], CULTIVARS % n_classes
    theirs = sklearn.svm.SVC(probability=True, random_state=0).fit(X[::2], y[::2])
    ours = SVC(**theirs.get_params()).fit(X[::2], y[::2])
    found, wanted = (log_loss(y[1::2], each.predict_proba(X[1::2])) for each in (ours, theirs))
    assert found < 1.1 * wanted
    assert not hasattr(SVC(**sklearn.svm.SVC().get_params()), "predict_proba")


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_probabilities_with_a_lone_row_and_a_class_without_weight(kernel):
    y, X = np.r_[CULTIVARS[:-1], 3], WINE if kernel == "linear" else WINE @ WINE.T
    model = SVC(kernel=kernel, probability=True, random_state=0).fit(X, y, y != 1)
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert not chances[:, 1].any()
    assert (chances.argmax(axis=1) == y)[y != 1].mean() > 0.98


@pytest.mark.parametrize("name", JOBS)
def test_libsvm_reads_the_model(name, tmp_path):
    X, y = JOBS[name]
    model = getattr(coterie, name)(**({"probability": True} if name == "NuSVC" else {})).fit(X, y)
    model.to_libsvm(tmp_path / "model")
    options = "-q -b 1" if name == "NuSVC" else "-q"
    svmutil = pytest.importorskip("libsvm.svmutil")
    _, _, values = svmutil.svm_predict(
        [], X, svmutil.svm_load_model(str(tmp_path / "model")), options
    )
    wanted = model.predict_proba(X) if name == "NuSVC" else values_of(model, X)[:, None]
    assert_allclose(values, wanted, atol=1e-9)


@pytest.mark.parametrize("model", [SVR(kernel="linear"), NuSVR(), OneClassSVM(kernel="laplacian")])
def test_c_source(model, tmp_path):
    (tmp_path / "model.c").write_text(model.fit(PATIENTS, PROGRESS).to_c())
    run_command(
        c_compiler(),
        "-std=c99",
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        "model.c",
        "-o",
        "model.so",
        cwd=tmp_path,
    )
    predict = ctypes.CDLL(str(tmp_path / "model.so")).predict
    predict.restype, rows = ctypes.c_double, np.ascontiguousarray(PATIENTS[:5])
    assert_allclose([predict(row.ctypes) for row in rows], values_of(model, rows), atol=1e-9)


def test_failed_allocations_and_ctrl_c():
    assert_survives_failed_allocations(lambda: NuSVR().fit(csr_array(PATIENTS), PROGRESS))
    X = blobs(60_000, 8, 3)
    assert_ctrl_c_stops(lambda: OneClassSVM().fit(X))


def test_regression_without_slack():
    X, y = PATIENTS[:30], 1e6 * PROGRESS[:30]
    assert abs(SVR(C=np.inf, epsilon=5).fit(X, y).predict(X) - y).max() < 5.01
    with pytest.raises(ValueError, match="use a finite C"):
        SVR(kernel="linear", C=np.inf).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("nu", [1e-5, 0.05, 0.4])
@pytest.mark.parametrize("kind", ["flags", "equal", "zeros", "normal"])
def test_one_class_leaves_at_most_nu_outside_in_any_batch(rng, kind, nu, kernel):
    X = {
        "flags": (rng.random((200, 5)) < 0.2) * 1.0,
        "equal": np.full((200, 5), 0.3),
        "zeros": np.zeros((200, 5)),
        "normal": rng.normal(2, size=(200, 5)),
    }[kind]
    weights = rng.uniform(0.5, 2, 200)
    model = coterie.OneClassSVM(nu=nu, kernel=kernel).fit(X, sample_weight=weights)
    verdicts = model.predict(X)
    assert np.average(verdicts == -1, weights=weights) <= nu
    assert [model.predict(row[None])[0] for row in X[:20]] == verdicts[:20].tolist()
    if kernel == "rbf":
        assert model.predict(X[:1] + 30) == -1


def test_one_class_does_not_depend_on_the_unit_of_the_weights(rng):
    X = rng.normal(size=(200, 2))
    plain, light = (coterie.OneClassSVM(nu=0.2).fit(X, sample_weight=w) for w in (1, 1e-7))
    assert_allclose(1e7 * light.decision_function(X), plain.decision_function(X), atol=0.05)


def test_a_class_weight_of_nu_svc_acts_as_a_sample_weight(rng):
    y = np.arange(150) % 5 == 0
    X = rng.normal(size=(150, 2)) + y[:, None]
    heavy = coterie.NuSVC(nu=0.35, class_weight={True: 8}).fit(X, y)
    weighted = coterie.NuSVC(nu=0.35).fit(X, y, sample_weight=1 + 7 * y)
    assert_allclose(heavy.decision_function(X), weighted.decision_function(X))
    assert heavy.predict(X).sum() > coterie.NuSVC(nu=0.35).fit(X, y).predict(X).sum()
    assert coterie.NuSVC(nu=0.8, class_weight="balanced").fit(X, y).score(X, y) > 0.6
