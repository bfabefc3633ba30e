import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import (
    DBSCAN,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    pairwise_distances,
)
from helpers import FAR, blobs

TRAIN, NEW = np.split(blobs(460, 4, 5, spread=1), [400])


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsClassifier(metric="precomputed", weights="distance"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("queries", [NEW, None])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"p": 3},
        {"metric": "cosine", "radius": 0.1},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3, 4])}},
        {"metric_params": {"w": np.arange(4.0)}},
    ],
)
def test_queries_agree_with_scikit_learn(queries, options):
    ours, theirs = (
        lib(**options).fit(TRAIN) for lib in (NearestNeighbors, sklearn.neighbors.NearestNeighbors)
    )
    assert ours.effective_metric_ == theirs.effective_metric_ or "w" in options["metric_params"]
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    for found, expected in zip(
        ours.radius_neighbors(queries),
        theirs.radius_neighbors(queries, sort_results=True),
        strict=True,
    ):
        assert (found.dtype, found[0].dtype) == (expected.dtype, expected[0].dtype)
        assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-12)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            found, expected = (
                getattr(model, method)(queries, mode=mode) for model in (ours, theirs)
            )
            assert type(found) is type(expected)
            assert_allclose(found.toarray(), expected.toarray(), atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("shape", [(400,), (400, 3)])
def test_votes_agree_with_scikit_learn(weights, shape, rng):
    y, queries = rng.integers(0, 4, shape), np.vstack([NEW, TRAIN[:5]])
    ours, theirs = (
        lib(4, weights=weights).fit(TRAIN, y)
        for lib in (KNeighborsClassifier, sklearn.neighbors.KNeighborsClassifier)
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert_array_equal(ours.predict(None), theirs.predict(None))
    ours, theirs = (
        lib(4, weights=weights).fit(TRAIN, y)
        for lib in (KNeighborsRegressor, sklearn.neighbors.KNeighborsRegressor)
    )
    assert_allclose(ours.predict(queries), theirs.predict(queries))


def test_every_form_of_input_finds_the_same_rows():
    expected = NearestNeighbors().fit(TRAIN).kneighbors(NEW)
    sparse = scipy.sparse.csr_array
    graph = NearestNeighbors(n_neighbors=9).fit(TRAIN).kneighbors_graph(NEW, mode="distance")
    for metric, train, new in [
        ("euclidean", sparse(TRAIN), NEW),
        ("euclidean", TRAIN, sparse(NEW)),
        ("precomputed", pairwise_distances(TRAIN), pairwise_distances(NEW, TRAIN)),
        ("precomputed", pairwise_distances(TRAIN), graph),
        (lambda a, b: np.linalg.norm(a - b), TRAIN, NEW),
    ]:
        assert_allclose(
            NearestNeighbors(metric=metric).fit(train).kneighbors(new), expected, rtol=1e-14
        )


def test_mixed_tables():
    frame = pd.DataFrame({"size": [1, 2, 9, np.nan], "kind": ["a", "b", "a", "b"]})
    model = NearestNeighbors(n_neighbors=1, metric="gower").fit(frame)
    assert model.kneighbors(return_distance=False).ravel().tolist() == [2, 3, 0, 1]
    assert model.kneighbors(frame[1:3], return_distance=False).ravel().tolist() == [1, 2]
    clusters = DBSCAN(0.5, min_samples=2, metric="gower").fit(frame)
    assert clusters.labels_.tolist() == clusters.predict(frame).tolist() == [0, 1, 0, 1]


def test_far_from_the_origin(dtype):
    X = (np.arange(300)[:, None] * np.eye(20)[0] + FAR[dtype]).astype(dtype)
    distances, indices = NearestNeighbors(n_neighbors=2).fit(X).kneighbors()
    assert_array_equal(distances[1:-1], 1)
    assert_array_equal(indices[1:-1], np.arange(298)[:, None] + [0, 2])


def test_the_tree_survives_pickling_into_read_only_memory():
    model, buffers = NearestNeighbors(algorithm="kd_tree").fit(TRAIN), []
    payload = pickle.dumps(model, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(payload, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert_array_equal(loaded.kneighbors(NEW), model.kneighbors(NEW))


def test_large_nullable_labels_stay_distinct():
    y = pd.Series(2**60 + np.arange(3), dtype="Int64")
    assert KNeighborsClassifier(1).fit(np.eye(3), y).predict(np.eye(3)).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (
            lambda: NearestNeighbors().fit(np.eye(3)).kneighbors(np.eye(3)),
            "n_neighbors <= n_samples_fit.*fewer",
        ),
        (
            lambda: NearestNeighbors(n_neighbors=3).fit(np.eye(3)).kneighbors(),
            "n_neighbors < n_samples_fit",
        ),
        (lambda: NearestNeighbors().fit(np.eye(3)).radius_neighbors(radius=-1), "radius"),
        (lambda: NearestNeighbors(metric="haversine").fit([[48.9, 2.4]]), "degrees"),
        (lambda: NearestNeighbors(metric="precomputed").fit(np.ones((2, 3))), "square"),
        (lambda: KNeighborsClassifier().fit(np.eye(3), [0, 1]), "inconsistent numbers"),
        (lambda: KNeighborsRegressor().fit(np.eye(3), [0, np.nan, 1]), "y contains NaN.*row 1"),
        (
            lambda: (
                KNeighborsRegressor(1, weights=np.zeros_like)
                .fit(np.eye(3), [0, 1, 2])
                .predict(np.eye(3))
            ),
            "zero weights",
        ),
    ],
)
def test_bad_input(job, message):
    with pytest.raises(ValueError, match=message):
        job()
