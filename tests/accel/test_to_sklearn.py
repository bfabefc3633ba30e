"""Our models in scikit-learn's classes, and in the tools that are built on those."""

import pickle
import warnings

import numpy as np
import pytest
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import coterie
import zoo
from containers import CONTAINERS
from coterie import to_sklearn
from coterie._sklearn import namesakes
from helpers import needs_coterie, run_python

X, y = scale(load_wine().data).astype(np.float32), load_wine().target
REFUSED = {
    "kmeans-frame": "metric='cosine'",
    "kmeans-places": "metric='haversine'",
    "agglomerative-kl": "linkage='bregman'|metric='kl'",
    "hdbscan": "rows that hold NaN",
    "knn": "metric='mahalanobis' without",
    "knn-regressor": "metric='gower'",
    "svc-strings": "the kernel",
    "tree": "categories of feature 'kind'",
    "forest": "categories of feature 'kind'",
}
CARRIED = [
    name
    for name, (model, *_) in zoo.cases().items()
    if type(model) in namesakes() and name not in REFUSED
]


def test_every_namesake_has_a_case():
    assert {type(zoo.cases()[name][0]) for name in CARRIED} | {
        coterie.HDBSCAN,
        coterie.KNeighborsRegressor,
        coterie.RandomForestClassifier,
    } == set(namesakes())


@pytest.mark.parametrize("name", CARRIED)
def test_it_answers_the_same_and_can_be_fitted_again(name):
    ours, rows = zoo.fitted(name)
    theirs = pickle.loads(pickled := pickle.dumps(to_sklearn(ours)))
    assert type(theirs) is namesakes()[type(ours)]
    assert not needs_coterie(pickled)
    for method in ("predict", "predict_proba", "decision_function", "transform", "score_samples"):
        if hasattr(theirs, method):
            found, wanted = (getattr(each, method)(rows) for each in (theirs, ours))
            if method == "predict" and wanted.dtype.kind != "f":
                assert_array_equal(found, wanted)
            elif not isinstance(wanted, list):
                found, wanted = (
                    each.toarray() if hasattr(each, "toarray") else each for each in (found, wanted)
                )
                assert_allclose(found, wanted, atol=1e-4)
    if name in ("dbscan-holes", "neighbors-scipy"):  # scikit-learn's own fit refuses them.
        return
    with warnings.catch_warnings(action="ignore"):
        fresh = clone(theirs).fit(*zoo.cases()[name][1:])
    assert {key for key in vars(fresh) if key[0] != "_"} == {
        key for key in vars(theirs) if key[0] != "_"
    }


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_what_cannot_be_carried_is_named(name, cause):
    with pytest.raises(ValueError, match=cause):
        to_sklearn(zoo.fitted(name)[0])


@pytest.mark.parametrize(
    "kind",
    [coterie.DecisionTreeClassifier, coterie.RandomForestClassifier, coterie.ExtraTreesRegressor],
)
def test_a_split_that_float32_cannot_make(kind, tmp_path):
    seconds = np.tile(1.7e9 + np.arange(40)[:, None], 4)
    coterie.save(kind().fit(seconds, np.arange(40) > 20), tmp_path / "model")
    with pytest.raises(ValueError, match="float32 cannot tell apart"):
        to_sklearn(coterie.load(tmp_path / "model"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_k_means_predicts_on_the_container_that_it_was_fitted_on(container):
    rows = CONTAINERS[container](10 * X[:, :4].astype(float))
    fitted = [
        coterie.KMeans(3, random_state=0).fit(rows),
        coterie.BisectingKMeans(3, random_state=0).fit(rows),
        coterie.MiniBatchKMeans(3, random_state=0).fit(rows),
        coterie.MiniBatchKMeans(3, random_state=0).partial_fit(rows).partial_fit(rows),
    ]
    for ours in fitted:
        assert_array_equal(to_sklearn(ours).predict(rows), ours.predict(rows))


def test_bray_curtis_is_carried_only_where_both_define_it_alike():
    search = coterie.NearestNeighbors(metric="braycurtis")
    with pytest.raises(ValueError, match="braycurtis' on negative values"):
        to_sklearn(search.fit(X))
    found = to_sklearn(search.fit(abs(X))).kneighbors()[0]
    assert_allclose(found, search.kneighbors()[0], rtol=1e-5)


@pytest.mark.parametrize("kind", [coterie.DecisionTreeRegressor, coterie.RandomForestRegressor])
def test_a_decimal_on_a_threshold_keeps_its_side(kind):
    tenths = np.arange(-200, 200)[:, None] / 10
    ours = kind().fit(tenths[::2], np.arange(200))
    assert_allclose(to_sklearn(ours).predict(tenths), ours.predict(tenths))


def test_mean_shift_with_orphans_is_refused():
    with pytest.raises(ValueError, match="cluster_all=False"):
        to_sklearn(coterie.MeanShift(bandwidth=3, cluster_all=False).fit(X))


def test_what_has_no_namesake():
    with pytest.raises(TypeError, match="no KMedoids"):
        to_sklearn(zoo.fitted("kmedoids-table")[0])
    with pytest.raises(TypeError, match="GridSearchCV holds coterie's SVC"):
        to_sklearn(GridSearchCV(coterie.SVC(), {}).fit(X, y))


def test_what_goes_on_from_private_state():
    to_sklearn(coterie.MiniBatchKMeans(3).fit(X)).partial_fit(X)
    ours = coterie.HDBSCAN().fit(X)
    assert_array_equal(to_sklearn(ours).dbscan_clustering(2.5) < 0, ours.dbscan_clustering(2.5) < 0)
    ours = coterie.KNeighborsRegressor().fit(X, y)
    assert_allclose(to_sklearn(ours).predict(X), ours.predict(X))
    ours = coterie.SVC(kernel=coterie.kernels.RBF(0.1)).fit(X, y)
    assert_allclose(to_sklearn(ours).decision_function(X), ours.decision_function(X))


def test_a_pipeline_opens_without_coterie(tmp_path):
    steps = make_pipeline(
        StandardScaler(), coterie.KMeans(5), "passthrough", coterie.RandomForestClassifier(5)
    ).fit(X, y)
    (tmp_path / "steps").write_bytes(pickle.dumps((to_sklearn(steps), X)))
    program = f"""
        import pickle, sys
        sys.modules["coterie"] = None
        steps, X = pickle.load(open({str(tmp_path / "steps")!r}, "rb"))
        print(steps.predict(X).tolist())
    """
    assert run_python(program) == str(steps.predict(X).tolist())


@pytest.mark.xdist_group("onnx")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "KMeans",
        "GaussianMixture",
        "KNeighborsClassifier",
        "SVC",
        "SVR",
        "LinearSVC",
        "LogisticRegression",
        "DecisionTreeClassifier",
        "RandomForestClassifier",
    ],
)
def test_onnx(name):
    # skl2onnx cannot be imported beside a scikit-learn that is newer than itself.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    ours = getattr(coterie, name)().fit(X, y)
    session = runtime.InferenceSession(
        skl2onnx.to_onnx(to_sklearn(ours), X[:1], target_opset=21).SerializeToString()
    )
    assert_allclose(np.ravel(session.run(None, {"X": X})[0]), ours.predict(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_shap_and_plot_tree():
    ours = coterie.RandomForestRegressor(5).fit(X, y)
    explainer = pytest.importorskip("shap").TreeExplainer(theirs := to_sklearn(ours))
    assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, ours.predict(X), atol=1e-6
    )
    assert (
        len(sklearn.tree.plot_tree(theirs[0], ax=FigureCanvasAgg(Figure()).figure.subplots()))
        >= ours[0].tree_.node_count
    )
