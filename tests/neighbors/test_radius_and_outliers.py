import tracemalloc

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import LocalOutlierFactor, RadiusNeighborsClassifier, RadiusNeighborsRegressor
from helpers import blobs, peak_growth

X, NEW = np.split(blobs(400, 3, 4), [300])
Y = np.column_stack([X[:, 0] > X[:, 1], np.arange(300) % 3])


@parametrize_with_checks(
    [
        RadiusNeighborsClassifier(),
        RadiusNeighborsRegressor(),
        LocalOutlierFactor(5),
        LocalOutlierFactor(5, novelty=True),
    ]
)
@pytest.mark.filterwarnings(
    "ignore:n_neighbors .* is greater",
    "ignore:Duplicate values",
    "ignore:One or more samples have no",
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:One or more samples have no", "ignore:Outlier label 7")
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("y", [Y, Y[:, 1]])
@pytest.mark.parametrize("queries", [np.vstack([NEW, X[:3]]), None])
def test_votes_against_scikit_learn(weights, y, queries, monkeypatch):
    monkeypatch.setattr("coterie.neighbors._radius._NEIGHBORS_PER_BLOCK", 100)
    for name, options, labels in [
        ("Classifier", {"outlier_label": 7}, y),
        ("Classifier", {"outlier_label": "most_frequent"}, y),
        ("Regressor", {}, 1.0 * y),
    ]:
        theirs, ours = (
            getattr(lib, f"RadiusNeighbors{name}")(weights=weights, **options).fit(X, labels)
            for lib in (sklearn.neighbors, coterie)
        )
        assert_allclose(ours.predict(queries), theirs.predict(queries))


def test_a_row_without_neighbors_is_named():
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]"):
        RadiusNeighborsClassifier().fit(X, Y[:, 0]).predict([X[0], [99, 99, 99]])


def test_a_wide_radius_needs_no_table():
    setup = (
        "X = np.arange(6000.0)[:, None]; model = coterie.RadiusNeighborsRegressor(1e9).fit(X, X)"
    )
    assert peak_growth(setup, "model.predict(X)") < 8 * 6000**2


@pytest.mark.parametrize("options", [{}, {"contamination": 0.1, "metric": "manhattan"}])
def test_outlier_factors_against_scikit_learn(options):
    theirs, ours = (lib.LocalOutlierFactor(**options) for lib in (sklearn.neighbors, coterie))
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    theirs.novelty = ours.novelty = True
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW))


def test_predict_among_many_classes_needs_no_table_of_them(rng):
    rows, y = rng.random((6000, 2)), np.arange(6000) % 1500
    model = RadiusNeighborsClassifier(0.01, outlier_label=-1).fit(rows, y)
    new = rng.random((6000, 2))
    tracemalloc.start()
    labels = model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 1500
    with pytest.warns(UserWarning, match="not in training classes"):
        shares = model.predict_proba(new[:300])
    assert_array_equal(labels[:300], np.where(shares.any(axis=1), shares.argmax(axis=1), -1))
