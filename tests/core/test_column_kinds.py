"""Every library's columns mean the same to trees and to Gower's distance."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import coterie
from containers import polars_case

PRICES = [Decimal("1.50"), Decimal("2.25"), None, Decimal("9.00"), Decimal("7.75"), Decimal(3)]
SHOPS = ["u", "v", "u", None, "w", "v"]
PLAIN = pd.DataFrame({"price": np.array(PRICES, float), "shop": SHOPS})
ARROW = pa.table({"price": PRICES, "shop": pa.array(SHOPS).dictionary_encode()})
TABLES = {
    "objects": pd.DataFrame({"price": PRICES, "shop": SHOPS}),
    "arrow": ARROW,
    "arrow in pandas": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize(
    "table",
    [
        *(pytest.param(table, id=name) for name, table in TABLES.items()),
        polars_case(lambda pl: pl.from_arrow(ARROW)),
    ],
)
def test_decimals_are_numbers_and_dictionaries_categories(table):
    distances = coterie.pairwise_distances(table, metric="gower")
    assert_allclose(distances, coterie.pairwise_distances(PLAIN, metric="gower"))
    for kind in (coterie.DecisionTreeClassifier, coterie.C45Classifier):
        model = kind().fit(table, [0, 0, 0, 1, 1, 0])
        assert_array_equal(model.is_categorical_, [False, True])
        assert_array_equal(
            model.predict(table), kind().fit(PLAIN, [0, 0, 0, 1, 1, 0]).predict(PLAIN)
        )


def test_numpys_string_type():
    X = np.array(SHOPS, np.dtypes.StringDType(na_object=None))[:, None]
    expected = coterie.pairwise_distances(PLAIN[["shop"]], metric="gower")
    assert_array_equal(coterie.pairwise_distances(X, metric="gower"), expected)
    y = [0, 1, 0, 1, 0, 1]
    assert_array_equal(coterie.DecisionTreeClassifier().fit(X, y).predict(X), y)


@pytest.mark.parametrize("make", [pd.DataFrame, polars_case(lambda pl: pl.DataFrame), pa.table])
def test_times_are_refused_in_every_form(make):
    days = [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (1, 2)]
    for model in (coterie.DecisionTreeClassifier(), coterie.KMedoids(1, "gower")):
        with pytest.raises(ValueError, match="in column 'day'; drop it"):
            model.fit(make({"day": days, "shop": ["u", "v"]}), [0, 1])


def test_gowers_weights_by_name():
    by_name = coterie.pairwise_distances(PLAIN, metric="gower", w={"shop": 3})
    assert_array_equal(by_name, coterie.pairwise_distances(PLAIN, metric="gower", w=[1, 3]))
    model = coterie.KNeighborsClassifier(1, metric="gower", metric_params={"w": {"shop": 0}})
    assert model.fit(PLAIN, range(6)).predict(PLAIN[:1].assign(price=8.9))[0] == 3
    with pytest.raises(ValueError, match="w has 'town', which is no column's name"):
        coterie.pairwise_distances(PLAIN, metric="gower", w={"town": 3})
