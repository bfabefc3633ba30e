import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from containers import polars_case
from coterie import DecisionTreeClassifier, DecisionTreeRegressor
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    data_file,
    peak_growth,
    skip_before_sklearn_1_9,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 5)).astype(np.float32)
SIGNAL = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + RNG.normal(size=2000) / 3
# Their sums are exact. With others, rounding makes scikit-learn split nodes that are pure.
WEIGHTS = RNG.integers(100, 1100, 2000) / 1024


@parametrize_with_checks([DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def both(name, rows, y, weights=None, **options):
    """Large leaves and fractional weights leave no ties between features."""
    options = {"min_samples_leaf": 25, "random_state": 0, **options}
    ours = {"Classifier": DecisionTreeClassifier, "Regressor": DecisionTreeRegressor}[name]
    return ours(**options).fit(rows, y, weights), getattr(sklearn.tree, f"DecisionTree{name}")(
        **options
    ).fit(rows, y, weights)


def assert_same_tree(ours, theirs):
    for name in (
        "children_left",
        "children_right",
        "feature",
        "n_node_samples",
        "missing_go_to_left",
    ):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    for name in ("threshold", "impurity", "weighted_n_node_samples", "value"):
        assert_allclose(
            getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9, err_msg=name
        )
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0


@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("Classifier", SIGNAL > 0, {}),
        ("Classifier", SIGNAL > 0, {"class_weight": "balanced", "ccp_alpha": 0.003}),
        ("Classifier", SIGNAL > 0, {"monotonic_cst": [0, 0, -1, 1, 0]}),
        (
            "Classifier",
            np.digitize(SIGNAL, [-1, 0, 1]),
            {"criterion": "entropy", "min_impurity_decrease": 0.005},
        ),
        ("Classifier", np.c_[SIGNAL > 0, np.digitize(X[:, 4], [0, 1])], {"max_depth": 3}),
        ("Regressor", SIGNAL, {"min_weight_fraction_leaf": 0.03}),
        ("Regressor", SIGNAL, {"monotonic_cst": [0, 0, 1, 1, 0], "min_samples_split": 0.1}),
        ("Regressor", SIGNAL, {"criterion": "absolute_error", "max_depth": 4}),
        ("Regressor", np.exp(SIGNAL / 2), {"criterion": "poisson"}),
        ("Regressor", np.c_[SIGNAL, X[:, 4]], {}),
    ],
)
def test_grows_scikit_learns_tree(name, y, options):
    if options.get("criterion") == "absolute_error":
        skip_before_sklearn_1_9("report another weighted absolute error")
    assert_same_tree(*both(name, X, y, WEIGHTS, **options))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_sparse_rows_give_the_dense_tree(criterion):
    rows = X * (np.abs(X) > 0.7)
    dense, sparse = (
        DecisionTreeRegressor(criterion=criterion, max_depth=6, max_features=3, random_state=0).fit(
            form, SIGNAL, WEIGHTS * (X[:, 4] < 1)
        )
        for form in (rows, scipy.sparse.csc_array(rows))
    )
    assert_same_tree(sparse, dense)
    assert_array_equal(sparse.apply(scipy.sparse.csr_array(rows)), dense.apply(rows))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("limits", [{}, {"min_samples_leaf": 3}, {"max_leaf_nodes": 40}])
@pytest.mark.parametrize("n_drawn", [1, 20])
def test_deep_trees_on_rare_features_are_the_dense_trees(rng, splitter, limits, n_drawn):
    rows = rng.poisson(0.02, (700, 400)) * rng.choice([-1.0, 1.0], 400)
    rows[::9] = rows[1]
    y, weights = rng.integers(3, size=700), rng.integers(3, size=700)
    options = {"splitter": splitter, "max_features": n_drawn, "random_state": 0, **limits}
    dense, sparse = (
        DecisionTreeClassifier(**options).fit(form, y, weights)
        for form in (rows, scipy.sparse.csr_array(rows))
    )
    for name in ("children_left", "feature", "threshold", "value"):
        assert_array_equal(getattr(sparse.tree_, name), getattr(dense.tree_, name))


def test_missing_values_learn_their_side():
    skip_before_sklearn_1_9("grow another tree on missing values")
    rows = np.where((RNG.random(X.shape) < 0.2) & (SIGNAL[:, None] > -0.5), np.nan, X)
    ours, theirs = both("Regressor", rows, SIGNAL)
    assert_allclose(ours.predict(rows), theirs.predict(rows))


def test_best_first_growth_and_the_pruning_path():
    ours, theirs = both("Regressor", X, SIGNAL, max_leaf_nodes=17)
    assert_allclose(ours.predict(X), theirs.predict(X))
    found, expected = (model.cost_complexity_pruning_path(X, SIGNAL) for model in (ours, theirs))
    assert_allclose(
        [found.ccp_alphas, found.impurities], [expected.ccp_alphas, expected.impurities]
    )
    sizes = [
        ours.set_params(ccp_alpha=alpha).fit(X, SIGNAL).get_n_leaves() for alpha in found.ccp_alphas
    ]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 2},
        {"splitter": "random"},
        {"max_leaf_nodes": 99, "categorical_features": [4]},
    ],
)
def test_threads_do_not_matter(isa, options):
    rows, y = np.tile(X.round(1), (5, 1)), np.tile(np.digitize(SIGNAL, [-1, 1]), 5)

    def grow(n_jobs):
        model = DecisionTreeClassifier(random_state=0, n_jobs=n_jobs, **options).fit(rows, y)
        return model.tree_.feature, model.tree_.threshold, model.tree_.value, model.score(rows, y)

    assert at_any_thread_count(grow)[-1] > (0.7 if "max_leaf_nodes" in options else 0.999)


@pytest.mark.parametrize("scale", [1e-9, 1])
def test_tiny_steps_and_timestamps_are_split(scale):
    rows, y = (1_700_000_000 + np.arange(900)[:, None]) * scale, np.arange(900) // 450
    assert_array_equal(DecisionTreeClassifier(max_depth=1).fit(rows, y).predict(rows), y)


@pytest.mark.parametrize(
    "name", ["weather_nominal", "house_votes84_complete", "penguins_categorical", "penguins"]
)
def test_root_splits_are_rparts(name):
    case = json.loads(data_file("expected.json").read_text())["rpart"][name]
    table = pd.read_csv(data_file(case["file"]), dtype={"windy": str})
    for split in [case["root"], *case["competitors"]]:
        rows = table.dropna(subset=None if case["complete_rows_only"] else split["feature"])
        features = case["features"] if split is case["root"] else [split["feature"]]
        model = DecisionTreeClassifier(max_depth=1).fit(rows[features], rows[case["target"]])
        assert features[model.tree_.feature[0]] == split["feature"]
        assert model.tree_.compute_feature_importances(False).sum() * len(rows) == pytest.approx(
            split["improve"], rel=1e-9
        )
        if "threshold" in split:
            assert model.tree_.threshold[0] == pytest.approx(split["threshold"])
        else:
            sides = rows[split["feature"]].groupby(model.apply(rows[features])).unique()
            assert sorted(map(sorted, sides)) == sorted([split["left"], split["right"]])


@pytest.mark.parametrize("frame", [pd.DataFrame, polars_case(lambda pl: pl.DataFrame)])
def test_unseen_categories_take_the_heavier_side(frame):
    model = DecisionTreeClassifier().fit(
        frame({"town": ["Ely", "Rye", "Ely", "Diss", None, "Ely"]}), [0, 1, 0, 0, 1, 0]
    )
    assert model.get_n_leaves() == 2
    assert model.predict(frame({"town": ["Rye", "Diss", "Bath", None]})).tolist() == [1, 0, 0, 1]


def test_many_categories_and_classes():
    codes = np.arange(900) % 30 * 7.5
    model = DecisionTreeClassifier(categorical_features=[0], ccp_alpha=1e-9).fit(
        codes[:, None], np.arange(900) % 3
    )
    assert (model.get_n_leaves(), model.score(codes[:, None], np.arange(900) % 3)) == (3, 1)


@pytest.mark.parametrize("ensemble", [BaggingClassifier, AdaBoostClassifier])
def test_in_ensembles(ensemble):
    scores = [
        ensemble(base(max_depth=2, min_samples_leaf=40), n_estimators=15, random_state=0)
        .fit(X[:1500], SIGNAL[:1500] > 0)
        .score(X[1500:], SIGNAL[1500:] > 0)
        for base in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)


def test_a_tree_as_deep_as_it_is_long():
    rows, y = np.arange(12_000)[:, None], np.arange(12_000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(rows, y)))
    assert model.get_depth() == 11_999
    assert_array_equal(model.predict(rows), y)


def test_bad_input_names_the_column():
    with pytest.warns(UserWarning, match="every row of column 'id'"):
        DecisionTreeClassifier().fit(
            pd.DataFrame({"id": [f"c{i}" for i in range(40)]}), np.arange(40) % 2
        )
    with pytest.warns(UserWarning, match="above 2.53 in column 'time'"):
        DecisionTreeClassifier().fit(pd.DataFrame({"time": 2**60 + np.arange(2)}), [0, 1])
    for labels in (["a", np.nan], np.array(["a", None]), pd.Series([0, None], name="class")):
        with pytest.raises(ValueError, match=r"y contains NaN.*row 1"):
            DecisionTreeClassifier().fit([[0], [1]], labels)
    with pytest.raises(ValueError, match="infinity in column 'age'"):
        DecisionTreeClassifier().fit(pd.DataFrame({"town": ["a", "b"], "age": [1, np.inf]}), [0, 1])
    with pytest.raises(ValueError, match=r"y contains NaN.*row 1"):
        DecisionTreeRegressor().fit([[0], [1]], [0, np.nan])


def test_edited_arrays_are_checked():
    model = DecisionTreeRegressor(max_depth=2).fit(X, SIGNAL)
    model.tree_.children_right[0] = 0
    with pytest.raises(ValueError, match="do not describe a tree"):
        model.predict(X)


def test_guest_manners():
    assert_survives_failed_allocations(
        lambda: DecisionTreeRegressor(max_depth=2, ccp_alpha=0.1).fit(X[:30], SIGNAL[:30])
    )
    assert_ctrl_c_stops(
        lambda: DecisionTreeClassifier().fit(np.arange(900_000)[:, None], np.arange(900_000) % 2)
    )
    setup = (
        "X = np.random.default_rng(0).random((200_000, 20), 'f4'); coterie.DecisionTreeClassifier"
    )
    assert peak_growth(
        setup, "coterie.DecisionTreeClassifier(n_jobs=2).fit(X, X[:, 0] > X[:, 1])"
    ) < 200_000 * (160 + 80)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), coterie.C45Classifier()], ids=repr)
def test_an_identifier_is_neither_used_nor_kept_unless_it_is_named(rng, model):
    X = pd.DataFrame({"email": [f"p{i}@example.com" for i in range(200)], "x": rng.random(200)})
    y = (X["x"] > 0.5) ^ (np.arange(200) % 20 == 0)
    with pytest.warns(UserWarning, match="column 'email', so it is left out"):
        model.fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.8
    assert b"example" not in pickle.dumps(model).replace(b"\0", b"")
    assert len(model.set_params(categorical_features=["email"]).fit(X, y).categories_[0]) == 200


def test_long_integers_stay_apart_as_categories():
    X, y = pd.DataFrame({"shop": 2**60 + np.arange(6) % 3}), [0, 1, 0] * 2
    for table, named in [(X, ["shop"]), (X.astype("category"), "from_dtype")]:
        model = DecisionTreeClassifier(categorical_features=named).fit(table, y)
        assert model.predict(table).tolist() == y
