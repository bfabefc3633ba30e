import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import ISODATA, BregmanKMeans, KMeans, KMedians, MiniBatchKMeans
from helpers import DRAWN_BY_POSITION, blobs, data_file, skip_before_sklearn_1_9

BURG = (lambda X: -np.log(X).sum(axis=1), lambda X: -1 / X)


def expected_failures(estimator):
    failures = {
        "check_sample_weight_equivalence_on_dense_data": DRAWN_BY_POSITION,
        "check_sample_weight_equivalence_on_sparse_data": DRAWN_BY_POSITION,
    }
    if getattr(estimator, "divergence", None) == "kl":
        failures["check_clustering"] = "the check passes negative values despite the tag"
    return failures


@parametrize_with_checks(
    [KMedians(3), BregmanKMeans(2, divergence="kl"), ISODATA(3), MiniBatchKMeans(3, max_iter=5)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["s1", "s2", "a1", "a3", "unbalance", "d31", "birch1"])
def test_refining_reaches_the_best_known_inertia(name):
    expected = json.loads(data_file("expected.json").read_text())["kmeans"][name]
    with np.load(data_file(f"{name}.npz")) as file:
        X = file["X"]
    fits = [KMeans(expected["k"], refine=True, random_state=seed).fit(X) for seed in range(10)]
    assert sum(fit.inertia_ <= 1.001 * expected["sse_best"] for fit in fits) >= 9
    assert_array_equal(fits[0].predict(X), fits[0].labels_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_refining_sparse_rows(metric):
    X = blobs(400, 4, 20)
    plain = KMeans(12, init=X[:12], metric=metric).fit(X)
    model = KMeans(12, init=X[:12], metric=metric, refine=True, random_state=0)
    dense = model.fit(X).inertia_
    assert model.fit(scipy.sparse.csr_array(X)).inertia_ == pytest.approx(dense)
    assert dense < plain.inertia_


def test_kmedians_is_a_fixed_point_by_scipy_and_numpy():
    X = blobs(900, 4, 5)
    model = KMedians(5, random_state=0).fit(X)
    distances = cdist(X, model.cluster_centers_, "cityblock")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_allclose(model.transform(X), distances)
    assert -model.score(X) == model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    medians = [np.median(X[model.labels_ == c], axis=0) for c in range(5)]
    assert_array_equal(model.cluster_centers_, medians)


@pytest.mark.parametrize(
    "model", [KMedians(5), BregmanKMeans(5, divergence="kl"), KMeans(5, refine=True)], ids=str
)
def test_fewer_distinct_rows_than_clusters(model, rng):
    X = np.repeat([[0.1, 0.7], [3.3, 0.2], [1.9, 5.1]], 30, axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model.fit(X, sample_weight=rng.random(90))
    assert model.n_iter_ < 20


def test_kl_of_sparse_counts_is_scipys(rng):
    topics = np.arange(300) % 3
    X = rng.poisson(0.05 + np.repeat(np.eye(3), 20, axis=1)[topics])
    model = BregmanKMeans(3, divergence="kl", n_init=3, random_state=0).fit(X)
    table = scipy.special.kl_div(X[:, None], model.cluster_centers_).sum(axis=2)
    assert_allclose(model.transform(X), table)
    assert_array_equal(model.predict(X), table.argmin(axis=1))
    assert adjusted_rand_score(topics, model.labels_) == 1


def test_mahalanobis_is_scipys():
    X = blobs(300, 3, 4) @ [[1, 0, 0], [5, 20, 0], [0, 1, 0.1]]
    model = BregmanKMeans(4, divergence="mahalanobis", random_state=0).fit(X)
    table = cdist(X, model.cluster_centers_, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))) ** 2
    assert_allclose(model.transform(X[:9]), table[:9])
    assert_array_equal(model.labels_, table.argmin(axis=1))


def test_a_users_function_gives_the_named_divergence():
    X = np.exp(blobs(300, 3, 4, spread=1))
    own, named = (
        BregmanKMeans(4, divergence=d, init=X[:4]).fit(X) for d in (BURG, "itakura-saito")
    )
    assert_array_equal(own.labels_, named.labels_)
    assert_allclose(own.transform(X), named.transform(X))


@pytest.mark.parametrize(
    ("divergence", "value", "message"),
    [
        ("kl", -1, r"-1 in column 'b' \(first in row 2\)"),
        ("itakura-saito", 0, r"0 in column 'b' \(first in row 2\)"),
        (BURG, -3, "row 2 of X, which has -3 in column 1"),
        ((np.sum, np.sum), 1, "answer for each row"),
        ((np.sum,), 1, "Unknown divergence"),
    ],
)
def test_bad_cells_and_functions_are_named(divergence, value, message):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": [1, 2, value]})
    with pytest.raises(ValueError, match=message):
        BregmanKMeans(2, divergence=divergence).fit(frame)


@pytest.mark.parametrize("scale", [2.0**-30, 1, 2.0**30])
@pytest.mark.parametrize("n_clusters", [7, 10])
def test_isodata_finds_the_published_classes_at_any_scale(scale, n_clusters):
    with np.load(data_file("hepta.npz")) as file:
        X, y = file["X"] * scale, file["y"]
    limits = {} if n_clusters == 7 else {"merge_distance": 2 * scale}
    model = ISODATA(n_clusters, random_state=0, **limits).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)


def test_isodata_discards_and_splits(rng):
    X = np.r_[rng.normal(size=(200, 1)) + 30 * (np.arange(200)[:, None] % 2), [[45]]]
    model = ISODATA(4, min_cluster_size=5, max_std=3, init=[[15], [70]]).fit(X)
    assert np.bincount(model.labels_).tolist() == [100, 101]


def test_isodata_ends_when_splits_and_merges_undo_each_other(rng):
    X = rng.normal(size=(300, 2))
    model = ISODATA(2, max_std=0.01, merge_distance=100, max_iter=10**9, random_state=0).fit(X)
    assert model.n_iter_ < 100
    means = [X[model.labels_ == c].mean(axis=0) for c in range(model.n_clusters_)]
    assert_allclose(model.cluster_centers_, means)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{}, {"init": "random"}, {"tol": 1e-3}, {"compute_labels": False}, {"reassignment_ratio": 0.3}],
)
def test_one_seed_gives_scikit_learns_mini_batches(container, options, rng):
    skip_before_sklearn_1_9("draw their batches in another way")
    X, weights = container(blobs(2000, 5, 6)), rng.random(2000) if not options else None
    ours, theirs = (
        model(9, batch_size=128, random_state=3, **options).fit(X, sample_weight=weights)
        for model in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


def test_partial_fit_is_scikit_learns(rng):
    models = MiniBatchKMeans(5, random_state=0), sklearn.cluster.MiniBatchKMeans(5, random_state=0)
    for batch in np.split(blobs(2000, 3, 5), 10):
        weights = rng.random(200)
        ours, theirs = (model.partial_fit(batch, sample_weight=weights) for model in models)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_array_equal(ours.labels_, theirs.labels_)


def test_a_float32_stream_keeps_moving_far_from_the_origin():
    model = MiniBatchKMeans(1).partial_fit(np.full((1000, 1), 1e5, np.float32))
    for _ in range(100):
        model.partial_fit(np.float32([[1e5 + 2]]))
    assert model.cluster_centers_[0, 0] == np.float32(1e5 + 200 / 1100)


@pytest.mark.parametrize("compute_labels", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_minibatch_leaves_no_cluster_empty(rng, dtype, compute_labels, seed):
    X, weights = rng.normal(size=(24, 3)).astype(dtype), np.arange(24) >= 4
    model = MiniBatchKMeans(14, compute_labels=compute_labels, random_state=seed)
    assert len(set(model.fit_predict(X))) == 14
    assert len(set(model.fit_predict(X, sample_weight=weights)[weights])) == 14
