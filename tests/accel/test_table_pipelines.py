"""A `TableModel` as a scikit-learn `Pipeline`, and in the tools that take one."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.naive_bayes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import coterie
from coterie import TableModel, to_sklearn
from coterie._tables import automatic_candidates, with_probabilities
from helpers import needs_coterie

pytestmark = pytest.mark.filterwarnings("ignore")


def customers(n, seed, towns):
    """A table with missing cells in each kind of column, rare towns, and an identifier."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(n),
            "age": rng.integers(18, 80, n),
            "town": rng.choice(["Rome", "Oslo", "None", *towns], n, p=[0.3] * 3 + [0.002] * 50),
            "spend": rng.gamma(2, 2, n).round(1),
            "plan": rng.choice(["basic", "pro", towns[0]], n, p=[0.5, 0.5 - seed / 10, seed / 10]),
            "zip": rng.choice([9021, 10001, 60601, 70000 + seed], n),
            "member": rng.random(n) < 0.5,
        }
    )
    risk = table.spend / 3 + (table.town == "Oslo") + 2 * table.town.isin(towns) - table.member
    risk += (table.zip == 9021) + (table.plan == "pro") + rng.normal(size=n) / 2
    for name in ("town", "spend", "plan", "zip"):
        table[name] = table[name].mask(rng.random(n) < 0.1)
    return table, np.where(risk > 2, "leaves", "stays")


KNOWN, Y = customers(300, 0, [f"village {i}" for i in range(50)])
NEW, _ = customers(200, 1, [f"hamlet {i}" for i in range(50)])
CANDIDATES = {
    type(model.estimator).__name__: with_probabilities(model)
    for model in automatic_candidates(TableModel(None), len(KNOWN), {"random_state": 0})
}


@functools.cache
def fitted(name):
    model = clone(CANDIDATES[name])
    if hasattr(model.estimator, "n_estimators"):
        model.estimator.n_estimators = 10
    return model.fit(KNOWN, Y)


def assert_same_answers(pipeline, model, table):
    assert_array_equal(pipeline.predict(table), model.predict(table))
    if hasattr(model, "predict_proba"):
        # LIBSVM finds even two classes' probabilities by an iteration that stops early.
        tolerance = 5e-3 if isinstance(model.estimator, coterie.SVC) else 1e-9
        assert_allclose(pipeline.predict_proba(table), model.predict_proba(table), atol=tolerance)


@pytest.mark.parametrize("name", CANDIDATES)
def test_each_automatic_candidate_answers_the_same_without_coterie(name):
    model = fitted(name)
    assert "town" in model._schema.pooled
    assert model._schema.levels[model.columns_.index("zip")] is not None
    pickled = pickle.dumps(copy.deepcopy(to_sklearn(model)))
    assert not needs_coterie(pickled)
    pipeline = pickle.loads(pickled)
    for table in (KNOWN, NEW, NEW.iloc[:, :0:-1]):
        assert_same_answers(pipeline, model, table)
    assert pipeline[:-1].get_feature_names_out().tolist() == model._schema.feature_names()


@pytest.mark.parametrize(
    "retyped",
    [
        pd.DataFrame.convert_dtypes,
        lambda table: table.astype(object).where(table.notna(), None),
        lambda table: table.astype({"town": "category", "zip": "category", "spend": "str"}),
        lambda table: table.assign(town=" " + table.town, plan=table.plan.fillna("")),
        lambda table: table.astype({"member": "str"}),
        lambda table: table.assign(member=table.member.astype(object).mask(table.age > 70)),
        lambda table: pytest.importorskip("polars").from_pandas(table),
    ],
    ids=["nullable", "objects", "categories", "padded", "flags as text", "missing flags", "polars"],
)
def test_the_types_of_the_columns_do_not_matter(retyped):
    model = fitted("LogisticRegression")
    assert_same_answers(to_sklearn(model), model, retyped(NEW))


@pytest.mark.parametrize(
    ("model", "is_plain"),
    [
        (TableModel(coterie.LinearSVC(), impute="mean", scale="robust"), True),
        (TableModel(sklearn.naive_bayes.GaussianNB(), scale="range"), True),
        (TableModel(coterie.LogisticRegression(), scale="quantile"), False),
        (TableModel(coterie.KMeans(3, n_init=1)), False),
    ],
)
def test_other_models(model, is_plain):
    pipeline = to_sklearn(model.fit(KNOWN, Y))
    assert_same_answers(pickle.loads(pickled := pickle.dumps(pipeline)), model, NEW)
    assert needs_coterie(pickled) != is_plain


def test_arrays():
    rows = KNOWN[["age", "spend"]].to_numpy()
    model = TableModel(coterie.LogisticRegression()).fit(rows, Y)
    assert_same_answers(to_sklearn(model), model, rows)


def test_cells_that_only_we_can_read():
    table = KNOWN.assign(spend=KNOWN.spend.map(lambda amount: f"${1000 * amount:,.0f}", "ignore"))
    model = TableModel(coterie.LogisticRegression()).fit(table, Y)
    assert_same_answers(to_sklearn(model), model, table)
    padded = KNOWN.assign(town="   " + KNOWN.town)
    assert_same_answers(to_sklearn(model.fit(padded, Y)), model, padded)
    assert not needs_coterie(pickle.dumps(to_sklearn(model.fit(KNOWN, Y))))
    assert_same_answers(to_sklearn(model, padded), model, padded)
    bands = KNOWN.assign(age=pd.cut(KNOWN.age, 3))
    assert_same_answers(to_sklearn(model.fit(bands, Y)), model, bands)


def test_what_a_pipeline_cannot_hold():
    with pytest.raises(ValueError, match="each group"):
        to_sklearn(TableModel(coterie.LogisticRegression(), by="member").fit(KNOWN, Y))
    with pytest.raises(ValueError, match="categorical_features=None"):
        to_sklearn(TableModel(coterie.DecisionTreeClassifier()).fit(KNOWN, Y))
    clusters = TableModel(coterie.KMeans(2, n_init=1), columns=["spend"]).fit(KNOWN)
    with pytest.raises(ValueError, match="can have no label"):
        to_sklearn(clusters).predict(NEW)


@pytest.mark.xdist_group("onnx")
@pytest.mark.parametrize("name", CANDIDATES)
def test_onnx(name):
    # skl2onnx cannot be imported beside a scikit-learn that is newer than itself.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    pipeline = to_sklearn(model := fitted(name))
    table = NEW[model.columns_].fillna({"town": "", "plan": ""})
    table = table.astype({"member": "str"}).astype(object)
    table = table.astype(dict.fromkeys(["age", "spend", "zip"], np.float32))
    exported = skl2onnx.to_onnx(pipeline, table[:1], target_opset=21, options={"zipmap": False})
    session = runtime.InferenceSession(exported.SerializeToString())
    labels, shares = session.run(None, {column: table[[column]].to_numpy() for column in table})
    assert_allclose(shares, model.predict_proba(NEW), atol=5e-3 if name == "SVC" else 1e-5)
    is_tie = np.isclose(shares[:, 0], 0.5)
    assert_array_equal(labels[~is_tie], model.predict(NEW)[~is_tie])


@pytest.mark.xdist_group("onnx")
@pytest.mark.parametrize("name", CANDIDATES)
def test_shap(name):
    shap, model = pytest.importorskip("shap"), fitted(name)
    pipeline = to_sklearn(model)
    features, classifier = pipeline[:-1].transform(NEW[:20]), pipeline[-1]
    if name == "SVC":
        explainer = shap.KernelExplainer(classifier.decision_function, features[:3])
        values, wanted = explainer.shap_values(features, nsamples=50), model.decision_function
    elif name == "LogisticRegression":
        explainer = shap.LinearExplainer(classifier, features)
        values, wanted = explainer.shap_values(features), model.decision_function
    else:
        explainer = shap.TreeExplainer(classifier)
        values, wanted = explainer.shap_values(features), model.predict_proba
    assert_allclose(values.sum(axis=1) + explainer.expected_value, wanted(NEW[:20]), atol=1e-6)
