import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import KMeans, kmeans_plusplus
from helpers import DRAWN_BY_POSITION, FAR, assert_ctrl_c_stops, blobs, data_file, peak_growth


@parametrize_with_checks(
    [KMeans(3), KMeans(3, init="random", n_init=2), KMeans(2, metric="cosine")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": DRAWN_BY_POSITION,
        "check_sample_weight_equivalence_on_sparse_data": DRAWN_BY_POSITION,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"init": "random"}, {"n_init": 3}, {"tol": 0}, {"tol": 0.01}, {"max_iter": 2}]
)
def test_one_seed_gives_scikit_learns_fit(container, options):
    X, new = np.split(blobs(3100, 6, 7, spread=2), [3000])
    ours = KMeans(12, random_state=4, **options).fit(container(X))
    theirs = sklearn.cluster.KMeans(12, random_state=4, **options).fit(container(X))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    assert_array_equal(ours.predict(container(new)), theirs.predict(new))
    assert_allclose(ours.transform(container(new)), theirs.transform(new))
    weights = np.arange(100)
    assert ours.score(new, sample_weight=weights) == pytest.approx(
        theirs.score(new, sample_weight=weights)
    )


def test_seeding_picks_scikit_learns_rows(rng):
    X, weights = blobs(9000, 5, 10), rng.random(9000)
    ours = kmeans_plusplus(X, 30, sample_weight=weights, random_state=1)
    theirs = sklearn.cluster.kmeans_plusplus(X, 30, sample_weight=weights, random_state=1)
    assert_array_equal(ours[1], theirs[1])
    assert_array_equal(ours[0], theirs[0])


@pytest.mark.parametrize("name", ["s1", "a3", "unbalance", "birch1"])
def test_reaches_rs_optimum_from_the_true_means(name):
    expected = json.loads(data_file("expected.json").read_text())["kmeans"][name]
    with np.load(data_file(f"{name}.npz")) as file:
        X, y = file["X"], file["y"]
    start = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
    model = KMeans(len(start), init=start, tol=0).fit(X)
    assert model.inertia_ == pytest.approx(expected["sse_lloyd_from_truth"], rel=1e-9)


def test_far_from_the_origin(dtype, rng):
    truth = np.arange(300) % 3
    X = (rng.normal(size=(300, 4)) + 12 * np.eye(4)[truth] + FAR[dtype]).astype(dtype)
    model = KMeans(3, init=X[:3]).fit(X)
    assert_array_equal(model.labels_, truth)
    assert_array_equal(model.predict(X), truth)


def test_float32_sums_do_not_drift():
    X = np.tile(np.float32([10, 11, 200, 203]), 250_000)[:, None]
    model = KMeans(2, init=[[0], [255]]).fit(X)
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([10.5, 201.5], 1_250_000)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_fewer_distinct_rows_than_clusters(init, metric, dtype):
    X = np.repeat([[0.1, 0.7], [3.3, 0.2], [1.9, 5.1]], 30, axis=0).astype(dtype)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, metric=metric, tol=0, random_state=0).fit(X)
    assert model.n_iter_ <= 5
    assert model.inertia_ < 1e-12


def test_empty_clusters_take_the_farthest_rows():
    model = KMeans(3, init=[[0], [900], [901]], max_iter=1).fit([[0], [1], [7], [9]])
    assert model.cluster_centers_.ravel().tolist() == [0.5, 9, 7]


def test_a_row_of_weight_zero_changes_nothing(rng):
    X = rng.random((500, 2))
    masked = KMeans(4, init=X[:4]).fit(np.vstack([X, [9999, 9999]]), sample_weight=[2] * 500 + [0])
    assert_array_equal(masked.cluster_centers_, KMeans(4, init=X[:4]).fit(X).cluster_centers_)


def test_weights_count_as_repeats(rng):
    X, counts = blobs(400, 3, 5), rng.integers(0, 4, 400)
    weighted = KMeans(6, init=X[:6]).fit(X, sample_weight=counts)
    repeated = KMeans(6, init=X[:6]).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-14)


def test_cosine_sees_only_directions(dtype, rng):
    X = blobs(600, 8, 4).astype(dtype)
    X[5] = 0
    model = KMeans(4, metric="cosine", random_state=0).fit(X)
    stretched = clone(model).fit(X * 2 ** rng.integers(0, 9, (600, 1)).astype(dtype))
    assert_array_equal(stretched.labels_, model.labels_)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    assert model.inertia_ == pytest.approx(model.transform(X).min(axis=1).sum(), rel=1e-5)
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_random_states_repeat(make):
    X = blobs(300, 2, 9)
    first, again, other = (KMeans(20, random_state=make(seed)).fit_predict(X) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


def test_callable_init():
    X, starts = blobs(100, 2, 3), []
    model = KMeans(3, init=lambda X, k, random_state: starts.append(k) or X[:k]).fit(X)
    assert starts == [3] * 10
    assert_array_equal(model.labels_, KMeans(3, init=X[:3]).fit_predict(X))


def test_one_fixed_start_is_run_once():
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(2, init=np.eye(2), n_init=4).fit(np.eye(2))


def test_data_frames():
    frame = pd.DataFrame(blobs(50, 2, 2), columns=["a", "b"])
    model = KMeans(2).set_output(transform="pandas").fit(frame)
    assert list(model.transform(frame).columns) == ["kmeans0", "kmeans1"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")


def test_a_failed_fit_changes_nothing():
    model = KMeans(3)
    with pytest.raises(ValueError, match="n_samples=2"):
        model.fit(np.eye(2))
    with pytest.raises(NotFittedError):
        model.predict(np.eye(2))
    centers = model.fit(np.eye(4)).cluster_centers_
    X = np.random.default_rng(0).random((200_000, 30))
    assert_ctrl_c_stops(lambda: model.set_params(n_clusters=20_000).fit(X))
    assert model.n_features_in_ == 4
    assert model.cluster_centers_ is centers


def test_verbose_shows_a_bar(capsys):
    KMeans(2, verbose=1).fit(np.eye(3))
    assert "KMeans: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(("n", "d", "k"), [(1_000_000, 2, 600), (30_000, 256, 250)])
def test_memory(n, d, k):
    setup = f"""
        X = np.random.default_rng(0).random(({n}, {d}), "f4")
        model = coterie.KMeans({k}, max_iter=2, n_jobs=2)
        model.fit(X[:1000])
    """
    assert peak_growth(setup, "model.fit(X)") < n * (4 * d + 64) + 16e6
    assert peak_growth(setup, "model.predict(X)") < 4 * n + 8e6
