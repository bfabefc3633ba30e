"""Ours in scikit-learn's place: the same interface, and at home among its tools."""

import inspect
import warnings
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import coterie
import zoo
from coterie._base import public_names
from dropin.namesakes import HOMES, namesakes
from helpers import SKLEARN_RELEASE, skip_before_sklearn_1_9

PAIRS = [pytest.param(theirs, ours, id=ours.__name__) for _, theirs, ours in namesakes()]
MODULES = [
    (import_module(f"sklearn.{home}"), import_module(f"coterie.{home}"))
    for home in [*HOMES, "metrics", "metrics.pairwise"]
]
FUNCTIONS = [
    (getattr(theirs, name), getattr(ours, name))
    for theirs, ours in MODULES
    for name in ours.__all__
    if inspect.isfunction(getattr(theirs, name, None))
]
ESTIMATORS = [kind for name in coterie.__all__ if hasattr(kind := getattr(coterie, name), "fit")]
ESTIMATORS.remove(coterie.TableModel)  # It wraps another, and has tests of its own.
FRAME = pd.DataFrame(zoo.X, columns=[*"abc"])
# Where scikit-learn 1.10 has another default than release 1, or leaves an attribute None.
CHANGED_IN_1_10 = ("solver", "categorical_features", "is_categorical_")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def has_changed(theirs, name):
    return SKLEARN_RELEASE > (1, 9) and name in CHANGED_IN_1_10


def assert_takes_the_same_calls(theirs, ours):
    own = inspect.signature(ours).parameters
    for place, parameter in enumerate(inspect.signature(theirs).parameters.values()):
        if parameter.kind == parameter.VAR_KEYWORD:
            continue
        if has_changed(theirs, parameter.name):
            assert parameter.name in own
            continue
        # These defaults mark what scikit-learn is removing or changing.
        is_passing = isinstance(parameter.default, str) and parameter.default in (
            "deprecated",
            "warn",
        )
        if is_passing and parameter.name not in own:
            continue
        assert (
            is_passing
            or repr(own[parameter.name].default) == repr(parameter.default)
            or own[parameter.name].default == parameter.default
        ), parameter.name
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(own)[place] == parameter.name
            assert own[parameter.name].kind == parameter.kind


@pytest.mark.parametrize(("theirs", "ours"), FUNCTIONS, ids=lambda function: function.__name__)
def test_functions(theirs, ours):
    skip_before_sklearn_1_9("have other defaults")
    assert_takes_the_same_calls(theirs, ours)


@pytest.mark.parametrize(("theirs", "ours"), PAIRS)
def test_parameters_methods_and_fitted_attributes(theirs, ours):
    skip_before_sklearn_1_9("have other defaults")
    assert_takes_the_same_calls(theirs, ours)
    with warnings.catch_warnings(action="ignore"):
        expected, model = (kind().fit(FRAME, zoo.CLASSES) for kind in (theirs, ours))
    for name in dir(expected):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                wanted = getattr(expected, name)
            except (AttributeError, FutureWarning):
                continue
        if name.startswith("_") or name == "set_callbacks":  # Experimental; ours have `verbose`.
            continue
        if has_changed(theirs, name):
            continue
        if inspect.ismethod(wanted):
            assert_takes_the_same_calls(wanted, getattr(model, name))
        elif name.endswith("_") and name not in (
            "lower_bounds_",
            "support_",
            "support_vectors_",
            "dual_coef_",
        ):
            assert np.shape(getattr(model, name)) == np.shape(wanted), name
        elif name.endswith("_"):  # Their lengths depend on where the solver stops.
            assert np.ndim(getattr(model, name)) == np.ndim(wanted), name


@pytest.mark.parametrize(("theirs", "ours"), MODULES, ids=lambda module: module.__name__)
def test_every_other_name_is_scikit_learns_own(theirs, ours):
    for name in public_names(theirs):
        assert (getattr(ours, name) is getattr(theirs, name)) == (name not in ours.__all__), name
    assert not hasattr(ours, "no_such_name")


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "name", [name for name in coterie.metrics.pairwise.__all__ if "pairwise" not in name]
)
def test_short_forms_of_distances_and_kernels(name, form):
    if form is not np.array and name.startswith(("nan", "chi2", "additive", "haversine")):
        return
    X, Y = form(zoo.X[:9, :2] / 9), form(zoo.X[9:14, :2] / 9)
    theirs, ours = (getattr(lib.metrics.pairwise, name) for lib in (sklearn, coterie))
    assert_allclose(ours(X, Y), theirs(X, Y), rtol=1e-9, atol=1e-12)
    if "dense_output" in inspect.signature(ours).parameters and form is not np.array:
        assert_allclose(ours(X, dense_output=False).toarray(), theirs(X))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k_means", {"n_clusters": 3, "init": zoo.X[:3]}),
        ("dbscan", {"eps": 0.6}),
        ("mean_shift", {}),
    ],
)
def test_short_forms_of_clusterers(name, options):
    theirs, ours = (getattr(lib.cluster, name)(zoo.X, **options) for lib in (sklearn, coterie))
    for found, wanted in zip(ours, theirs, strict=True):
        assert_allclose(found, wanted)


@pytest.mark.skipif(SKLEARN_RELEASE < (1, 10), reason="new in scikit-learn 1.10")
def test_weights_are_asked_for_unbidden():
    with sklearn.config_context(enable_metadata_routing=True, enable_metadata_auto_requests=True):
        steps = make_pipeline(coterie.SVR()).fit(zoo.X, zoo.X[:, 0], sample_weight=zoo.CLASSES)
    assert zoo.CLASSES[steps[0].support_].all()


def small(kind):
    quick = {"n_estimators": 5, "n_clusters": 2, "n_runs": 5, "n_pairs": 30, "random_state": 0}
    return kind(**{name: value for name, value in quick.items() if name in kind().get_params()})


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_column_names(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, small(kind))


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if hasattr(kind, "transform")])
@pytest.mark.parametrize(
    "check",
    [
        "get_feature_names_out_error",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_names_and_containers_of_output(kind, check):
    getattr(estimator_checks, f"check_{check}")(kind.__name__, small(kind))


def test_a_grid_search_in_worker_processes_equals_one_in_this():
    steps = make_pipeline(StandardScaler(), coterie.KMeans(random_state=0), coterie.SVC())
    grid = {"kmeans__n_clusters": [2, 4], "svc__C": [0.01, 1]}
    here, there = (
        GridSearchCV(steps, grid, cv=3, n_jobs=n, error_score="raise").fit(FRAME, zoo.NAMES)
        for n in (1, 2)
    )
    assert_array_equal(here.cv_results_["mean_test_score"], there.cv_results_["mean_test_score"])
    assert there.best_score_ == 1


@pytest.mark.parametrize(
    "kind",
    [kind for kind in ESTIMATORS if "sample_weight" in inspect.signature(kind.fit).parameters],
)
def test_weights_are_routed(kind):
    model, weights = small(kind), 1.0 + np.arange(48) % 4 * 3
    y = zoo.CLASSES if is_classifier(model) else zoo.X[:, 0] ** 2
    train, test = np.arange(36), np.arange(36, 48)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = make_pipeline(clone(model).set_fit_request(sample_weight=True))
        (routed,) = cross_validate(
            steps,
            zoo.X,
            y,
            cv=[(train, test)],
            scoring=lambda *_: 0,
            params={"sample_weight": weights},
            return_estimator=True,
            error_score="raise",
        )["estimator"]
    direct = model.fit(zoo.X[train], y[train], sample_weight=weights[train])
    for found, wanted in zip(
        zoo.answers(routed[0], zoo.X), zoo.answers(direct, zoo.X), strict=True
    ):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("chebyshev", {}),
        ("minkowski", {"p": 3, "w": [1.0, 2, 3]}),
        ("seuclidean", {"V": [1.0, 2, 3]}),
        ("mahalanobis", {"VI": np.diag([1.0, 2, 3])}),
    ],
)
def test_metric_objects_trees_and_a_radius_for_each_query(name, options):
    metric = sklearn.metrics.DistanceMetric.get_metric(name, **options)
    table, radii = metric.pairwise(zoo.X[:3], zoo.X), np.array([0.01, 0.8, 3.3])
    search = coterie.NearestNeighbors(metric=metric).fit(sklearn.neighbors.KDTree(zoo.X))
    graph = search.radius_neighbors_graph(zoo.X[:3], radii)
    assert_array_equal(graph.toarray(), table <= radii[:, None])


def test_friedmans_criterion_is_the_squared_error():
    first, second = (
        coterie.DecisionTreeRegressor(criterion=name, max_depth=3, random_state=0).fit(
            zoo.X, zoo.X[:, 0]
        )
        for name in ("friedman_mse", "squared_error")
    )
    assert_array_equal(first.predict(zoo.X), second.predict(zoo.X))


def test_a_truncated_tree_prints_as_in_scikit_learn():
    X, y = np.arange(15.0)[:, None], [0] * 8 + [1] * 4 + [2, 2, 3]
    theirs, ours = (lib.DecisionTreeClassifier().fit(X, y) for lib in (sklearn.tree, coterie))
    assert coterie.export_text(ours, max_depth=0) == sklearn.tree.export_text(theirs, max_depth=0)


@pytest.mark.parametrize(
    ("interface", "name"), [("spmatrix", "csr_matrix"), ("sparray", "csr_array")]
)
def test_sparse_results_follow_the_configured_interface(interface, name):
    skip_before_sklearn_1_9("lack this setting")
    X, y = [[0], [1]], [0, 1]
    with sklearn.config_context(sparse_interface=interface):
        results = [
            coterie.DecisionTreeClassifier().fit(X, y).decision_path(X),
            coterie.LogisticRegression().fit(X, y).sparsify().coef_,
            coterie.NearestNeighbors(n_neighbors=1).fit(X).kneighbors_graph(),
        ]
    assert [type(each).__name__ for each in results] == [name] * 3
