"""scikit-learn's own objects, on coterie."""

import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import BisectingKMeans, KMeans, MeanShift
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.svm import SVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import coterie
from containers import CONTAINERS
from coterie import accel
from coterie._sklearn import namesakes
from coterie._sklearn._releases import logistic_params
from coterie.accel import _calls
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
    monkeypatch.setattr(_calls, "_FEWEST_TREE_ROWS", 0)
    frame = pd.DataFrame(X, columns=[*"abc"])
    seed = {"random_state": 0} if "KMeans" in kind.__name__ else {}
    model = kind(**seed).fit(frame, y)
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
    def everything():
        functions = [silhouette_score, scipy.cluster.hierarchy.linkage]
        owners = [*namesakes().values(), *functions]
        return [dict(vars(each)) for each in owners], [each.__code__ for each in functions]

    accel.uninstall()
    before = everything()
    accel.install()
    accel.install()
    assert everything() != before
    accel.uninstall()
    assert everything() == before


def test_patched_functions_pickle_wherever_they_are_held():
    held = [*PAIRWISE_KERNEL_FUNCTIONS.values(), silhouette_score, SVC.fit, KMeans.predict]
    assert pickle.loads(pickle.dumps(held)) == held
    assert "sample_size" in inspect.signature(silhouette_score).parameters
    model = SVC(kernel=PAIRWISE_KERNEL_FUNCTIONS["rbf"]).fit(X, y)
    assert accel.report()["rbf_kernel"].on_coterie == 1
    accel.uninstall()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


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
        (DecisionTreeClassifier(), "DecisionTreeClassifier.predict", "too small to gain"),
        (
            KNeighborsClassifier(metric="braycurtis"),
            "KNeighborsClassifier.fit",
            "metric='braycurtis'",
        ),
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


@pytest.mark.parametrize("n_rows", [1, 200])
def test_a_forest_predicts_from_the_nodes_as_they_are_now(n_rows):
    holed = np.where(np.arange(X.size).reshape(X.shape) % 7, X, np.nan)
    forest = RandomForestClassifier(5, random_state=0).fit(holed, np.c_[y, np.arange(200) % 3])
    before = forest.apply(holed)
    forest[0].tree_.threshold[0] = np.nan
    forest[1].tree_.missing_go_to_left[:] ^= 1
    forest[2].tree_.value[:] /= 2
    del forest.estimators_[3]
    assert (forest.apply(holed)[:, :2] != before[:, :2]).any(axis=0).all()
    patched = [forest.apply(holed[:n_rows]), *forest.predict_proba(holed[:n_rows])]
    assert accel.report()["RandomForestClassifier.predict_proba"] == (1, {})
    accel.uninstall()
    plain = [forest.apply(holed[:n_rows]), *forest.predict_proba(holed[:n_rows])]
    for found, wanted in zip(patched, plain, strict=True):
        assert_array_equal(found, wanted, strict=True)


def test_a_mixtures_own_fit_predict_and_a_forests_own_trees():
    class Shifted(GaussianMixture):
        def fit_predict(self, X, y=None):
            return super().fit_predict(X + 100)

    assert_allclose(Shifted().fit(X).means_[0], X.mean(axis=0) + 100)
    forest = RandomForestClassifier(2)
    forest.estimator = ExtraTreeClassifier()
    assert forest.fit(X, y)[0].splitter == "random"
    assert accel.report()["RandomForestClassifier.fit"] == (0, {"its own estimator": 1})


@pytest.mark.parametrize("on_class", [False, True])
def test_a_replaced_step_is_run(on_class, monkeypatch):
    model = KMeans(2, max_iter=1)
    monkeypatch.setattr(KMeans if on_class else model, "_init_centroids", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.fit(X)


def test_a_subclass_that_is_not_hashable_and_has_its_own_attributes():
    class Compared(KNeighborsClassifier):
        __hash__ = None

        def fit(self, X, y):
            self.labels_ = y
            return super().fit(X, y)

    assert Compared().fit(X, y).labels_ is y
    assert Compared().fit(X, y).score(X, y) > 0.9
    assert not any(calls.fell_back for calls in accel.report().values())


def test_a_model_that_was_set_by_hand():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.eye(1, 3), np.zeros(1), np.arange(2)
    assert_array_equal(model.predict(X), X[:, 0] > 0)


@pytest.mark.parametrize("container", CONTAINERS)
def test_centers_have_the_type_in_which_scikit_learn_reads_the_rows(container):
    rows = CONTAINERS[container](4 * blobs(60, 4, 3))
    model = KMeans(3).fit(rows)
    assert accel.report()["KMeans.fit"].on_coterie == 1
    accel.uninstall()
    assert_array_equal(model.predict(rows), model.labels_)


def test_a_mixture_scores_integers_as_it_does_floats():
    counts = np.random.default_rng(0).integers(0, 10, (100, 3))
    model = GaussianMixture(3).fit(counts)
    found = model.score_samples(counts)
    accel.uninstall()
    assert_allclose(found, model.score_samples(counts.astype(float)))


@pytest.mark.parametrize("container", ["float32", "CSR"])
def test_a_search_survives_the_reuse_of_rows_that_scikit_learn_copies(container):
    rows = CONTAINERS[container](X)
    model = KNeighborsClassifier(1).fit(rows, y)
    rows *= 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)


def test_a_search_follows_a_refit_that_fell_back():
    model = KNeighborsClassifier(p=3).fit(X, y)
    model.radius = 1  # This is no parameter of its class, so the next fit falls back.
    found = model.set_params(p=4).fit(X, y).kneighbors()[0]
    assert_allclose(found, coterie.NearestNeighbors(p=4).fit(X).kneighbors()[0])


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_new_rows_beside_repeated_ones_are_scored_on_the_scale_of_the_fit(unit):
    rows = unit * np.vstack([X, np.tile(X[0], (30, 1))])
    model = LocalOutlierFactor(novelty=True).fit(rows)
    assert np.median(model.score_samples(unit * (X + 0.01))) == pytest.approx(-1, abs=0.1)
    if unit == 1:
        wanted = coterie.LocalOutlierFactor(novelty=True).fit(rows).score_samples(X + 0.01)
        assert_allclose(model.score_samples(X + 0.01), wanted)


def test_mean_shift_predicts_a_cluster_for_an_orphan_as_scikit_learn_does():
    assert MeanShift(bandwidth=3, cluster_all=False).fit(X).predict(X[:1] + 100) >= 0
    assert accel.report()["MeanShift.predict"] == (1, {})


def test_a_refit_forgets_the_mean_of_an_unpatched_fit():
    accel.uninstall()
    model = BisectingKMeans(3, random_state=0).fit(X + 50)
    accel.install()
    assert_array_equal(model.fit(X).predict(X), model.labels_)
    assert accel.report()["BisectingKMeans.fit"].on_coterie == 1


@pytest.mark.parametrize(
    "model", [OneClassSVM(nu=0.1), SVC(), KMeans(4), GaussianMixture(2), RandomForestClassifier(10)]
)
def test_rows_on_a_boundary_get_one_verdict_in_any_batch(model):
    rng = np.random.default_rng(0)
    flags = rng.integers(0, 2, (200, 3)) + 1e4
    model.fit(flags, rng.integers(0, 2, 200))
    queries = rng.integers(0, 3, (20, 3)) / 2 + 1e4
    singly = [model.predict(row[None])[0] for row in queries]
    assert_array_equal(model.predict(np.tile(queries, (2000, 1)))[:20], singly)


def test_threads_that_share_a_generator_get_different_draws():
    def first_seed(_):
        return RandomForestClassifier(1, random_state=shared).fit(X, y)[0].random_state

    shared = np.random.RandomState(0)
    with ThreadPoolExecutor(4) as pool:
        seeds = sorted(pool.map(first_seed, range(16)))
    assert seeds == sorted(np.random.RandomState(0).randint(2**31 - 1, size=16))


@pytest.mark.parametrize("error", [ValueError, IndexError])
def test_a_bug_of_ours_is_not_hidden(error, monkeypatch):
    def fail(*_, **__):
        raise error("a slip")

    monkeypatch.setattr(coterie.SVC, "_training_points", fail)
    shared = np.random.RandomState(0)
    with pytest.warns(RuntimeWarning, match=r"(?s)coterie failed in SVC.fit.*a slip"):
        assert SVC(random_state=shared).fit(X, y).score(X, y) > 0.9
    assert shared.randint(2**31 - 1) == np.random.RandomState(0).randint(2**31 - 1, size=2)[1]


def test_what_only_we_refuse_falls_back_without_a_warning():
    SVC().fit(X, y, sample_weight=np.r_[-1, np.ones(len(X) - 1)])
    assert "Negative values" in str(accel.report())


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (KMeans(), X * np.nan),
        (KMeans(-1), X),
        (SVC(kernel="laplacian"), X),
        (LogisticRegression(**logistic_params("liblinear", 1, 1) | {"solver": "lbfgs"}), X),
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


def test_importing_patches_nothing():
    program = "import coterie.accel, sklearn.svm; print(sklearn.svm.SVC.fit.__code__.co_filename)"
    assert "accel" not in run_python(program).split("site-packages")[-1]


def test_the_pytest_plugin(tmp_path):
    (tmp_path / "test_job.py").write_text(
        "from sklearn.svm import SVC\ndef test():\n    SVC().fit([[0], [1]], [0, 1])\n"
    )
    words = ["pytest", "-p", "coterie.accel", "test_job.py"]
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
