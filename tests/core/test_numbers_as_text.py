"""Mixed tables whose numbers are held as text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import coterie


@pytest.fixture
def table(rng):
    numbers = rng.normal(size=(120, 2)).round(2)
    numbers[3, 0] = np.nan
    return pd.DataFrame(numbers, columns=["a", "b"]).assign(kind=rng.choice(["x", "y"], 120))


def as_text(table, form):
    cells = table.to_numpy().astype(str)
    if form == "array":
        return cells
    if form == "bytes":
        return cells.astype(bytes)
    if form == "polars":
        return pytest.importorskip("polars").DataFrame(cells, list(table), orient="row")
    return pd.DataFrame(cells, columns=table.columns, dtype=form)


@pytest.mark.parametrize("form", ["array", "bytes", "polars", "string", "object"])
def test_text_gives_the_answers_of_its_numbers(table, form):
    text, y = as_text(table, form), table["b"] > 0
    for model in [
        coterie.RandomForestClassifier(3, random_state=0),
        coterie.C45Classifier(),
        coterie.KPrototypes(3, n_init=1, random_state=0),
    ]:
        expected = model.fit(table[:60], y[:60]).predict(table)
        assert_array_equal(model.fit(text[:60], y[:60]).predict(text), expected)
        assert [levels is None for levels in model.categories_] == [True, True, False]
    assert_allclose(*(coterie.pairwise_distances(each, metric="gower") for each in (text, table)))


def test_a_model_fitted_to_numbers_reads_them_as_text(table):
    model = coterie.DecisionTreeRegressor().fit(table, table["b"])
    text = as_text(table, "object")
    assert_array_equal(model.predict(text), model.predict(table))
    assert_array_equal(model.predict(text[3:4]), model.predict(table[3:4]))
    with pytest.raises(ValueError, match="text in column 'a'"):
        model.predict(text.assign(a="many"))


@pytest.mark.parametrize(
    ("cells", "is_category"),
    [
        ([" 1", "-2.5", "3E2", ""], False),
        (["0", "0.5", 7, "NA"], False),
        (["1", "2", "3", "x"], True),
        (["02134", "10001", "94110", "60614"], True),
        (["9007199254740993", "9007199254740992", "1", "2"], True),
        (["1_1", "1_2", "2_1", "2_2"], True),
        (["NA", "None", "NA", "inf"], True),
        (pd.Categorical(["1", "2", "3", "4"]), True),
    ],
)
def test_codes_and_declared_categories_stay_categories(cells, is_category):
    X, y = pd.DataFrame({"a": cells}), [0, 1, 0, 1]
    assert coterie.DecisionTreeClassifier().fit(X, y).is_categorical_[0] == is_category
    declared = coterie.DecisionTreeClassifier(categorical_features=["a"]).fit(X, y)
    assert declared.is_categorical_[0]
    assert declared.predict(X).tolist() == y
