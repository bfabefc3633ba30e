"""scikit-learn's own objects, on coterie."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import silhouette_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import coterie
from coterie import accel
from coterie._sklearn import namesakes
from coterie.accel import _calls, _patching
from helpers import blobs, run_command, run_python

X = blobs(200, 3, 3).astype(np.float32).astype(float)
y = (X[:, 0] > np.median(X[:, 0])).astype(int)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(autouse=True)
def installed():
    accel.install()
    yield
    accel.uninstall()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", namesakes().values(), ids=lambda kind: kind.__name__)
def test_fits_and_predictions_run_on_coterie_and_outlive_it(kind, monkeypatch):
    for limit in ("_LEAST_WORK", "_FEWEST_TREE_ROWS"):
        monkeypatch.setattr(_calls, limit, 0)
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = kind().fit(frame, y)
    methods = [
        name
        for name in ("predict", "predict_proba", "decision_function", "score_samples", "kneighbors")
        if hasattr(model, name)
    ]
    found = [getattr(pickle.loads(pickle.dumps(model)), name)(frame) for name in methods]
    report = accel.report()
    assert report[f"{kind.__name__}.fit"] == (1, {})
    assert not any(calls.fell_back for calls in report.values()), report
    accel.uninstall()
    for name, answer in zip(methods, found, strict=True):
        assert_allclose(getattr(model, name)(frame), answer, atol=1e-7)


def test_uninstall_leaves_nothing_behind():
    accel.uninstall()
    before = [dict(vars(kind)) for kind in namesakes().values()], silhouette_score
    accel.install()
    accel.install()
    assert silhouette_score is not before[1]
    accel.uninstall()
    assert before == ([dict(vars(kind)) for kind in namesakes().values()], silhouette_score)


def test_functions_that_were_imported_earlier():
    assert silhouette_score(X, y) == coterie.silhouette_score(X, y)
    many = blobs(400, 3, 3)
    assert_array_equal(scipy.cluster.hierarchy.linkage(many, "ward"), coterie.linkage(many, "ward"))
    assert (
        accel.report()["silhouette_score"].on_coterie == accel.report()["linkage"].on_coterie == 1
    )


@pytest.mark.parametrize(
    ("model", "call", "reason"),
    [
        (SVC(kernel=lambda a, b: a @ b.T), "SVC.fit", "a callable kernel"),
        (
            GradientBoostingClassifier(n_estimators=1),
            "DecisionTreeRegressor.fit",
            "a private call from an ensemble",
        ),
        (KMeans(2), "KMeans.predict", "too small to gain"),
    ],
)
def test_the_report_says_why(model, call, reason):
    model.fit(X, y).predict(X[:1])
    assert accel.report()[call].fell_back == {reason: 1}
    assert reason in str(accel.report())


def test_subclasses():
    class Plain(KMeans):
        def __init__(self, k=2):
            super().__init__(k)
            self.k = k

    class Meddling(KMeans):
        def _init_centroids(self, X, **_):
            return X[:8].copy()

    assert len(Plain(3).fit(X).cluster_centers_) == 3
    Meddling().fit(X)
    assert accel.report()["KMeans.fit"] == (1, {"a subclass with its own _init_centroids": 1})


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (KMeans(), X * np.nan),
        (KMeans(-1), X),
        (SVC(kernel="laplacian"), X),
        (LogisticRegression(l1_ratio=1, solver="lbfgs"), X),
        (RandomForestClassifier(), np.full(X.shape, "a")),
    ],
)
def test_bad_input_gets_scikit_learns_own_error(model, rows):
    errors = []
    for _ in range(2):
        with pytest.raises(ValueError, match=r"\w") as raised:
            model.fit(rows, y)
        errors.append((raised.type, str(raised.value)))
        accel.uninstall()
    assert errors[0] == errors[1]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_these_are_no_reason_to_fall_back(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(coterie.SVC, "_training_points", fail)
    with pytest.raises(error):
        SVC().fit(X, y)


def test_predictions_follow_changes_to_the_model():
    model = KNeighborsClassifier().fit(X, y)
    assert model.set_params(n_neighbors=2).kneighbors(X)[0].shape == (200, 2)
    model.classes_ = np.array(["no", "yes"])
    assert set(model.predict(X)) == {"no", "yes"}
    assert model._tree.query(X[:1])[1] == 0
    many, model = blobs(100_000, 3, 3), KMeans(2).fit(X)
    model.cluster_centers_[1] = 1e6
    assert not model.predict(many).any()
    assert accel.report()["KMeans.predict"].on_coterie == 1


def test_worker_processes_until_uninstall():
    cross_val_score(SVC(), X, y, cv=4, n_jobs=2)
    assert accel.report()["SVC.fit"].on_coterie == 4
    accel.uninstall()
    cross_val_score(SVC(), X, y, cv=4, n_jobs=2)
    assert accel.report()["SVC.fit"].on_coterie == 4


def test_an_untested_release_warns_once_and_patches_what_passes(monkeypatch):
    accel.uninstall()
    _patching._method_patches.cache_clear()
    monkeypatch.setattr(sklearn, "__version__", "1.99.0")
    monkeypatch.setattr(SVC, "predict", lambda self, X: np.full(len(X), 7))
    try:
        with pytest.warns(UserWarning, match=r"not 1.99.0.*and leaves SVC;"):
            accel.install()
        accel.uninstall()
        with warnings.catch_warnings(action="error"):
            accel.install()
        SVC().fit(X, y)
        KMeans().fit(X)
        assert list(accel.report()) == ["KMeans.fit"]
    finally:
        accel.uninstall()
        _patching._method_patches.cache_clear()


def test_importing_patches_nothing():
    program = "import coterie.accel, sklearn.svm; print(sklearn.svm.SVC.fit.__code__.co_filename)"
    assert "accel" not in run_python(program).split("site-packages")[-1]


@pytest.mark.parametrize(
    "words",
    [
        ["coterie.accel", "--report", "test_job.py", "-x"],
        ["coterie.accel", "--report", "-m", "test_job", "-x"],
        ["pytest", "-p", "coterie.accel", "test_job.py"],
    ],
)
def test_the_ways_in(words, tmp_path):
    (tmp_path / "helper.py").write_text("from sklearn.svm import SVC\n")
    (tmp_path / "test_job.py").write_text(
        "import sys, helper\nsys.stderr = sys.stdout\n"
        "def test():\n    helper.SVC().fit([[0], [1]], [0, 1])\n"
        "if __name__ == '__main__':\n    assert sys.argv[1:] == ['-x']\n    test()\n"
    )
    lines = run_command(sys.executable, "-m", *words, cwd=tmp_path).splitlines()
    assert ["SVC.fit", "1", "0"] in [line.split() for line in lines]


def test_the_users_own_attributes_stay_and_an_earlier_fits_go():
    model = RandomForestClassifier(30, oob_score=True).fit(pd.DataFrame(X, columns=[*"abc"]), y)
    model.threshold_ = 0.3
    model.set_params(oob_score=False).fit(X, y)
    assert model.threshold_ == 0.3
    assert not {"oob_score_", "feature_names_in_"} & vars(model).keys()


def test_narrow_rows_keep_scikit_learns_types():
    narrow = X.astype(np.float32)
    assert Perceptron().fit(narrow, y).partial_fit(narrow, y).coef_.dtype == np.float32
    assert sklearn.metrics.pairwise_distances(narrow, metric="chebyshev").dtype == np.float64
    with pytest.raises(ValueError, match="Unknown Distance Metric"):
        scipy.cluster.hierarchy.linkage(X, "average", "manhattan")
