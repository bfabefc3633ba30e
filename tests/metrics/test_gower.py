import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from containers import polars_case
from coterie import KMedoids, core, pairwise_distances, pairwise_distances_argmin_min, reference
from helpers import at_any_thread_count, awkward, kinds, lengths, seeds, widths

COLUMNS = {
    "age": [20, 30, 60, None],
    "town": ["a", "b", "a", None],
    "pet": [True, True, None, False],
}
EXPECTED = [
    [0, 1.25 / 3, 1 / 2, 1],
    [1.25 / 3, 0, 1.75 / 2, 1],
    [1 / 2, 1.75 / 2, 0, 1],
    [1, 1, 1, 0],
]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"town": "category"}),
        polars_case(lambda pl: pl.DataFrame(COLUMNS)),
        list(zip(*COLUMNS.values(), strict=True)),
    ],
)
def test_a_worked_example(table):
    assert_allclose(pairwise_distances(table, metric="gower"), EXPECTED)


@given(kinds, lengths, widths, seeds)
def test_against_the_reference(isa, dtype, kind, n, d, seed):
    rng = np.random.default_rng(seed)
    X = awkward(kind, n + 5, d, dtype, seed)
    X[rng.random(X.shape) < 0.2] = np.nan
    options = {"metric": "gower", "metric_params": {"w": rng.integers(0, 3, d), "categorical": [0]}}
    ours = at_any_thread_count(lambda n: core.distance_matrix(X[5:], X[:5], **options, n_jobs=n))
    assert_array_equal(ours, reference.distance_matrix(X[5:], X[:5], **options))


def test_it_is_scipys_manhattan_and_hamming(rng):
    numbers, codes = rng.normal(size=(30, 130)), rng.integers(0, 4, (30, 3))
    frame = pd.DataFrame(np.c_[numbers, codes]).astype(dict.fromkeys(range(130, 133), "category"))
    scaled = numbers / np.ptp(numbers, axis=0)
    expected = (cdist(scaled, scaled, "cityblock") + 3 * cdist(codes, codes, "hamming")) / 133
    assert_allclose(pairwise_distances(frame, metric="gower"), expected)


def test_new_categories_and_values_beyond_the_range():
    old = pd.DataFrame({"x": [0, 10], "c": ["m", "z"]})
    new = pd.DataFrame({"x": [5, 40], "c": ["a", "z"]})
    assert_allclose(
        KMedoids(2, "gower", init=[0, 1]).fit(old).transform(new), [[0.75, 0.75], [1, 0.5]]
    )
    assert_allclose(
        pairwise_distances_argmin_min(new, old, metric="gower"), [[0, 1], [0.5625, 0.375]]
    )


@pytest.mark.parametrize(
    ("column", "params", "message"),
    [
        ([1, np.inf], {}, "infinity"),
        (pd.to_datetime(["2020", "2021"]), {}, "column 'x'"),
        ([1, 2], {"categorical": ["y"]}, "no column's name"),
    ],
)
def test_bad_input(column, params, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(pd.DataFrame({"x": column}), metric="gower", **params)


def test_a_series_of_weights_goes_by_name():
    table, weights = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 0]}), pd.Series({"b": 0, "a": 1})
    assert pairwise_distances(table, metric="gower", w=weights)[0, 1] == 1
