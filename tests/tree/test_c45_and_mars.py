import json
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import (
    MARS,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    MARSClassifier,
    export_graphviz,
    export_text,
)
from helpers import at_any_thread_count, data_file


@parametrize_with_checks([C45Classifier(), MARS(), MARSClassifier()])
def test_estimator_checks(estimator, check):
    is_mars = not isinstance(estimator, C45Classifier)
    if is_mars and check.func.__name__ == "check_sample_weight_equivalence_on_dense_data":
        pytest.xfail("GCV and the spans between knots count rows, not weight")
    check(estimator)


def case_of(section, name):
    case = json.loads(data_file("expected.json").read_text())[section][name]
    table = pd.read_csv(data_file(case["file"]), dtype={"windy": str})
    return case, table.drop(columns=case["target"]), table[case["target"]]


def paths(lines):
    """Each leaf's conditions and class, with its weight and errors, from an indented tree."""
    found, above = {}, []
    for depth, condition, leaf in lines:
        above[depth:] = [condition]
        if leaf:
            found[(*above, leaf[0])] = leaf[1:]
    return found


@pytest.mark.parametrize(
    "name", ["weather_nominal", "weather_numeric", "house_votes84", "penguins"]
)
def test_c45_grows_wekas_trees(name):
    case, X, y = case_of("c45", name)
    model = C45Classifier().fit(X, y)
    assert (model.get_n_leaves(), len(model.tree_.feature), (model.predict(X) == y).sum()) == (
        case["n_leaves"],
        case["n_nodes"],
        case["train_correct"],
    )
    weka = (
        re.fullmatch(r"((?:\|   )*)([^:]*)(?:: (\S+) \(([\d.]+)/?([\d.]*)\))?", line)
        for line in case["tree"]
    )
    expected = paths(
        (len(m[1]) // 4, m[2], m[3] and (m[3], float(m[4]), float(m[5] or 0))) for m in weka
    )
    ours = []
    for line in export_text(model, show_weights=True, decimals=4).splitlines():
        indent, text = line.split("|--- ")
        if leaf := re.fullmatch(r"weights: (.*) class: (.*)", text):
            weights = json.loads(leaf[1])
            ours[-1][2] = (leaf[2], sum(weights), sum(weights) - max(weights))
        else:
            ours.append([len(indent) // 4, re.sub(r"\.?0+$", "", text).replace(">  ", "> "), None])
    found = paths(ours)
    assert found.keys() == expected.keys()
    assert_allclose([found[path] for path in expected], [*expected.values()], atol=0.0051)


def test_c45_empty_branches_and_unseen_categories():
    rows = (
        [("a", "x", 0)] * 9
        + [("a", "y", 1)] * 4
        + [("b", "z", 2)] * 20
        + [("b", "x", 2)] * 20
        + [("b", "y", 2)] * 20
    )
    table = pd.DataFrame(rows, columns=["first", "second", "class"])
    model = C45Classifier().fit(table[["first", "second"]], table["class"])
    assert (model.get_n_leaves(), model.get_depth()) == (4, 2)
    new = pd.DataFrame({"first": ["a", "a", None], "second": ["z", "new", "y"]})
    assert_allclose(
        model.predict_proba(new), [[9 / 13, 4 / 13, 0], [9 / 13, 4 / 13, 0], [0, 13 / 73, 60 / 73]]
    )
    assert "second = z\n|   |   |--- class: 0" in export_text(model)


def test_c45_importances_are_shares_of_the_information():
    # The first feature gives 1.5 bits, and the last one more bit in half of the rows.
    X = [["a", 5, 0], ["a", 5, 1], ["b", 5, 0], ["c", 5, 1]] * 10
    model = C45Classifier(categorical_features=[0, 2]).fit(X, [0, 1, 2, 3] * 10)
    assert_allclose(model.feature_importances_, [0.75, 0, 0.25])
    assert_array_equal(model.fit(X, [0] * 40).feature_importances_, np.zeros(3), strict=True)


def test_c45_threads_do_not_matter(rng):
    X = rng.normal(size=(4000, 6))
    y = (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert (
        len(
            at_any_thread_count(lambda n_jobs: C45Classifier(n_jobs=n_jobs).fit(X, y).tree_).feature
        )
        > 20
    )


@pytest.mark.parametrize(
    "name", ["trees_degree1", "trees_degree2", "ozone1_degree1", "ozone1_degree2"]
)
def test_mars_reaches_earths_gcv(name):
    case, X, y = case_of("earth", name)
    model = MARS(case["degree"]).fit(X, y)
    assert model.gcv_ <= 1.05 * case["gcv"]
    assert model.rss_ == pytest.approx(((model.predict(X) - y) ** 2).sum())


def test_mars_finds_friedmans_function_wherever_it_lies():
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    model = MARS(2).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.97
    assert set(model.features_.ravel()) <= {-1, 0, 1, 2, 3, 4}
    assert_allclose(
        model.transform(X) @ np.r_[model.intercept_, model.coefficients_], model.predict(X)
    )
    assert_allclose(
        MARS(2).fit(X[:1000] + 1.7e9, y[:1000]).predict(X + 1.7e9), model.predict(X), atol=1e-4
    )
    weights = np.arange(1500) < 1000
    assert_allclose(MARS(2).fit(X, y, weights * 3).predict(X), model.predict(X))


@pytest.mark.parametrize("outlier", [-1e9, 99_999, 1e9])
def test_mars_beside_an_outlier(outlier):
    x = np.linspace(0, 1, 200)[:, None]
    y = np.abs(x[:, 0] - 0.5)
    assert MARS().fit(np.r_[x, [[outlier]]], np.r_[y, 0.5]).score(x, y) > 0.99


@pytest.mark.parametrize("make", [C45Classifier, MARSClassifier])
def test_weights_that_sum_to_one(make):
    X, y = load_iris(return_X_y=True)
    assert_allclose(
        make().fit(X, y, np.full(150, 1 / 150)).predict_proba(X),
        make().fit(X, y).predict_proba(X),
        atol=1e-6,
    )


def test_mars_classifier(rng):
    X = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"])
    y = np.array(["low", "mid", "high"])[np.digitize(np.abs(X["a"]) + X["b"] / 2, [0.5, 1.2])]
    model = MARSClassifier().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.93
    assert re.search(r"score of high = .*\n  [+-] .* \* .*[ab]", model.summary())


def test_text_is_scikit_learns():
    X, y = load_iris(return_X_y=True)
    options = {"feature_names": ["width"], "show_weights": True}
    for ours, theirs in [
        (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier),
        (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor),
    ]:
        assert export_text(
            ours(max_depth=2).fit(X[:, 3:], y), **options
        ) == sklearn.tree.export_text(theirs(max_depth=2).fit(X[:, 3:], y), **options)


@pytest.mark.parametrize("make", [DecisionTreeClassifier, C45Classifier])
def test_names_stay_text(make, tmp_path):
    frame = pd.DataFrame({'a"] ;\n9 [b': ["\\N", "\\N", "&lt;", "&lt;"] * 3})
    model = make().fit(frame, ['"', '"', "x\ny", "x\ny"] * 3)
    assert len(export_text(model).splitlines()) == 4
    export_graphviz(model, tmp_path / "tree.dot", filled=True)
    source = (tmp_path / "tree.dot").read_text()
    assert r'label="a\"] ;\\n9 [b\n' in source
    assert r"\\N" in source or "&amp;lt;" in source
    statements = re.sub(r'"(\\.|[^"\\])*"', '""', source).splitlines()
    assert_array_equal(
        [line.split(" [")[0] for line in statements[4:-1]], ["0", "1", "0 -> 1", "2", "0 -> 2"]
    )
