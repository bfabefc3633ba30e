"""`predict` makes no table of all rows by all classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import coterie
from coterie.core._data import _blocks


@pytest.mark.parametrize(
    "model",
    [
        coterie.RandomForestClassifier(3, max_depth=4, random_state=0),
        coterie.C45Classifier(),
        coterie.Perceptron(max_iter=2, tol=None),
        coterie.SVC(),
        coterie.SVC(break_ties=True),
    ],
    ids=repr,
)
def test_blocks_give_the_same_classes_in_less_memory(rng, monkeypatch, model):
    X, k = rng.random((5000, 2)), 60
    expected = model.fit(X[:180], np.arange(180) % k).predict(X)
    monkeypatch.setattr(_blocks, "_CELLS_PER_BLOCK", 20_000)
    tracemalloc.start()
    try:
        found, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak < 8 * len(X) * k / 4
