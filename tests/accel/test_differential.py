"""Random sequences of calls on each patched class, run with and without `accel`.

The generator's state, the errors, the attributes and the types of the answers are always compared.
The values are compared except where docs/differences.md lists a difference. There, scikit-learn's
own code must still give the patched model's answers. `make stress` runs many more sequences.
"""

import copy
import pickle
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor

from containers import CONTAINERS
from coterie import accel
from coterie._sklearn import defaults, namesakes
from coterie.accel._patching import _functions
from helpers import seeds

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.filterwarnings("error:coterie failed"),
]
few_examples = settings(max_examples=max(1, settings().max_examples // 15))

CENTERS = np.array([[-40, -40, 0, 40], [0, 40, -40, -40], [40, 0, 40, 0]])
SMALL, LARGE = 3, 600


ROUNDED = {"float16", "int8", "int64"}  # These hold tied distances.
TARGETS = [np.asarray, np.ndarray.tolist, pd.Series, lambda y: np.array([*"pqr"])[y]]

# The values that a parameter takes, in each class that has it.
CHOICES = {
    "n_clusters": [3],
    "n_components": [3],
    "n_estimators": [3, 5],
    "n_init": [1, 2],
    "init": ["k-means++", "random"],
    "init_params": ["kmeans", "kmeans", "k-means++", "random_from_data", "random"],
    "covariance_type": ["full", "tied", "diag", "spherical"],
    "assign_labels": ["kmeans", "discretize", "cluster_qr"],
    "eigen_solver": [None, "lobpcg"],
    "compute_labels": [True, False],
    "compute_distances": [True, False],
    "store_centers": [None, "both"],
    "eps": [25.0],
    "radius": [45.0],
    "bandwidth": [25.0],
    "cluster_all": [True, False],
    "metric": ["euclidean", "manhattan", "chebyshev", "cosine", "canberra", "braycurtis"],
    "n_neighbors": [3, 8],
    "weights": ["uniform", "distance"],
    "novelty": [True, False],
    "gamma": [1e-3, 2e-3],
    "kernel": ["rbf", "poly"],
    "decision_function_shape": ["ovo"],  # Under "ovr" a score jumps where a vote changes.
    "outlier_label": ["most_frequent"],
    "solver": ["lbfgs", "saga", "liblinear"],
    "early_stopping": [False, True],
    "class_weight": [None, "balanced"],
    "max_depth": [None, 3],
    "splitter": ["best", "random"],
}
OWN_CHOICES = {
    **{name: {"tol": [1e-6]} for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")},
    "AgglomerativeClustering": {"linkage": ["average", "complete", "single"]},
    "OPTICS": {"cluster_method": ["xi", "dbscan"]},
    "RandomForestClassifier": {"oob_score": [False, True]},
    "RandomForestRegressor": {"oob_score": [False, True]},
}
QUERIES = [
    *("predict", "predict_proba", "decision_function", "score_samples"),
    *("transform", "apply", "kneighbors"),
]
ATTRIBUTES = [
    *("labels_", "cluster_centers_", "core_distances_", "negative_outlier_factor_"),
    *("means_", "coef_", "classes_", "feature_names_in_"),
]

# The differences that the manual lists.
OTHER_DRAWS = ("Tree", "Forest", "Perceptron", "MiniBatchKMeans", "SpectralClustering")
OTHER_STOPS = ("LogisticRegression", "LinearSVC")
OTHER_NUMBERS = ("HDBSCAN", "AgglomerativeClustering")
OTHER_TIES = ("Neighbors", "LocalOutlierFactor", "OPTICS", "HDBSCAN", "Agglomerative")


@contextmanager
def accelerated(is_on=True):
    if is_on:
        accel.install()
    try:
        yield
    finally:
        accel.uninstall()


def pick(rng, options):
    return options[rng.integers(len(options))]


def rows(rng, n, n_classes=3):
    y = np.arange(n) % n_classes
    return CENTERS[y] + 5 * rng.normal(size=(n, 4)), y


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except (ValueError, TypeError, AttributeError) as error:
        return error


def as_array(answer):
    if isinstance(answer, tuple):  # Distances, with indices whose order ties may change.
        answer = answer[0]
    return answer.toarray() if scipy.sparse.issparse(answer) else np.asarray(answer)


def assert_alike(found, wanted, tolerance, *, typed=True):
    """With a `tolerance` of None, the values are not compared."""
    if isinstance(found, Exception) or isinstance(wanted, Exception):
        assert repr(found) == repr(wanted)
        return
    found, wanted = as_array(found), as_array(wanted)
    assert found.shape == wanted.shape
    if typed and not (wanted.ndim == 0 and sklearn.__version__.startswith("1.6.")):
        assert found.dtype == wanted.dtype  # Release 1.6 gave a score as a NumPy float32.
    if tolerance is not None and wanted.dtype.kind == "f":
        assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
    elif tolerance is not None:
        assert_array_equal(found, wanted)


class Twins:
    """Two models that get the same calls. Each has a global generator of its own."""

    def __init__(self, kind, rng):
        self.rng, self.name = rng, kind.__name__
        options = CHOICES | OWN_CHOICES.get(self.name, {})
        self.choices = {name: options[name] for name in kind().get_params() if name in options}
        model = kind(**{name: pick(rng, values) for name, values in self.choices.items()})
        if "random_state" in model.get_params():
            model.random_state = pick(rng, [None, None, 7, np.random.RandomState(7)])
        self.models = [model, copy.deepcopy(model)]
        self.states = [np.random.RandomState(rng.integers(2**32)).get_state()] * 2
        self.container, self.n_classes = "float64", pick(rng, [2, 3])
        self.tolerance = None

    def is_among(self, names):
        return any(name in self.name for name in names)

    def call(self, method, *args, is_patched=True, **kwargs):
        """Return the plain and the patched result, after comparing the generators."""
        results, generators = [], []
        for side, model in enumerate(self.models):
            np.random.set_state(self.states[side])  # noqa: NPY002
            with accelerated(side and is_patched):
                results.append(outcome(getattr(model, method), *args, **kwargs))
            self.states[side] = np.random.get_state()  # noqa: NPY002
            generators.append(pickle.dumps((self.states[side], vars(model).get("random_state"))))
        assert generators[0] == generators[1]
        return results

    def train(self, method, **kwargs):
        model = self.models[0]
        X, y = rows(
            self.rng, pick(self.rng, [45, 70]), self.n_classes if is_classifier(model) else 3
        )
        y = y + X[:, 0] / 50 if is_regressor(model) else self.as_target(y)
        if method == "partial_fit" and self.name == "Perceptron":
            kwargs["classes"] = np.unique(y)
        if "sample_weight" in defaults(type(model).fit) and self.rng.random() < 0.3:
            kwargs["sample_weight"] = self.rng.uniform(0.5, 2, len(X))
        plain, patched = self.call(method, CONTAINERS[self.container](X), y, **kwargs)
        if isinstance(plain, Exception) or isinstance(patched, Exception):
            # Our fit accepts some input that scikit-learn's refuses.
            assert isinstance(plain, Exception)
            self.models[1] = copy.deepcopy(self.models[0])
            return False
        return True

    def fit(self):
        self.container, self.as_target = pick(self.rng, [*CONTAINERS]), pick(self.rng, TARGETS)
        # A fit that is not patched leaves attributes that a later, patched one must replace.
        if not self.train("fit", is_patched=self.rng.random() < 0.8):
            return False
        self.tolerance = 2e-3
        if self.is_among(["SV"]):
            self.tolerance = 3e-2  # Both stop within `tol` of the optimum.
        if self.is_among(OTHER_DRAWS + OTHER_STOPS) or (
            self.container in ROUNDED and self.is_among(OTHER_TIES)
        ):
            self.tolerance = None
        params = self.models[0].get_params()
        # Two of a mixture's starts differ, and rounding chooses among starts that end alike.
        if "Mixture" in self.name and (params["n_init"], params["init_params"]) != (1, "kmeans"):
            self.tolerance = None
        self.compare_attributes()
        return True

    def partial_fit(self):
        if not hasattr(self.models[0], "partial_fit"):
            return self.predict()
        if not self.train("partial_fit"):
            return False
        self.compare_attributes()
        return True

    def compare_attributes(self):
        plain, patched = map(vars, self.models)
        assert {name for name in patched if name[0] != "_"} <= plain.keys()
        # scikit-learn keeps some attributes of an earlier fit, which we drop.
        assert {name for name in plain.keys() - patched.keys() if name[0] != "_"} <= {
            *("labels_", "distances_", "cluster_hierarchy_", "centroids_", "medoids_"),
            *("oob_score_", "oob_prediction_", "oob_decision_function_"),
        }
        for name in patched.keys() & ATTRIBUTES:
            found, wanted = patched[name], plain[name]
            if name == "labels_" and self.is_among(OTHER_NUMBERS):
                found, wanted = found[:, None] == found, wanted[:, None] == wanted
            tolerance = 0 if name in ("classes_", "feature_names_in_") else self.tolerance
            if name == "labels_" and vars(self.models[0]).get("cluster_method") == "xi":
                tolerance = None  # They follow the order of tied reachabilities.
            is_typed = self.name != "MeanShift" or self.container not in ("float16", "big-endian")
            assert_alike(found, wanted, tolerance if is_typed else 0.1, typed=is_typed)

    def set_params(self):
        """A parameter that changes after a fit also changes some predictions."""
        if self.choices:
            name = pick(self.rng, [*self.choices])
            self.call("set_params", **{name: pick(self.rng, self.choices[name])})
        return True

    def pickle(self):
        with accelerated():
            self.models[1] = pickle.loads(pickle.dumps(self.models[1]))
        self.models[0] = pickle.loads(pickle.dumps(self.models[0]))
        return True

    def predict(self):
        methods = [name for name in QUERIES if hasattr(self.models[0], name)]
        if not methods:
            return True
        method = pick(self.rng, methods)
        container = self.container if self.rng.random() < 0.7 else pick(self.rng, [*CONTAINERS])
        X = rows(self.rng, LARGE)[0]
        large, small = CONTAINERS[container](X), CONTAINERS[container](X[:SMALL])
        plain, patched = self.call(method, large)
        # Whole numbers tie, and scikit-learn's mixtures round their densities.
        may_differ = (
            self.is_among([*OTHER_TIES, "Mixture"]) and {container, self.container} & ROUNDED
        )
        is_typed = method != "kneighbors" and container != "big-endian"  # These give float64.
        if self.is_among(["SVC", "OneClassSVM"]) and method == "predict":
            assert_alike(patched, plain, None)  # Its scores are compared in another call.
        else:
            assert_alike(patched, plain, None if may_differ else self.tolerance, typed=is_typed)
        unpatched = outcome(getattr(self.models[1], method), large)
        assert_alike(patched, unpatched, None if may_differ else 2e-3, typed=is_typed)
        few = self.call(method, small)[1]
        if isinstance(patched, Exception):
            assert type(few) is type(patched)
        else:
            assert_alike(few, as_array(patched)[:SMALL], 1e-5)
        return True


@pytest.mark.parametrize("kind", namesakes().values(), ids=lambda kind: kind.__name__)
@few_examples
@given(seed=seeds)
def test_a_sequence_of_calls(kind, seed):
    rng = np.random.default_rng([seed, *kind.__name__.encode()])
    twins, is_fitted = Twins(kind, rng), False
    steps = ["fit", "predict", "predict", "partial_fit", "set_params", "pickle"]
    for step in ["fit", *rng.choice(steps, 4), "fit", "predict"]:
        is_fitted = getattr(twins, step if is_fitted else "fit")()


@pytest.mark.parametrize("function", _functions(), ids=lambda function: function.__name__)
@few_examples
@given(seed=seeds)
def test_a_function(function, seed):
    rng = np.random.default_rng([seed, *function.__name__.encode()])
    X, y = rows(rng, 160)
    names = [name for name in CONTAINERS if name not in ROUNDED or "linkage" not in repr(function)]
    first, second = (CONTAINERS[pick(rng, names)] for _ in range(2))
    values = {"labels": y, "Y": pick(rng, [first, second])(X[::9] + 1), "n_clusters": 4}
    values |= {"sample_size": pick(rng, [None, 50]), "gamma": 1e-3}
    kwargs = {name: values[name] for name in values.keys() & defaults(function).keys()}
    results, states = [], []
    for is_patched in (False, True):
        np.random.seed(seed)  # noqa: NPY002
        with accelerated(is_patched):
            results.append(outcome(function, first(X), **kwargs))
        states.append(pickle.dumps(np.random.get_state()))  # noqa: NPY002
    assert states[0] == states[1]
    assert_alike(results[1], results[0], 2e-3)
