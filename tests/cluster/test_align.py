import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import coterie
from coterie import KMeans, TableModel, align_clusters

TRUTH = np.arange(120) % 3
TOWNS = np.array([[1.0, 1], [21, 1], [1, 21]])
X = TOWNS[TRUTH] + np.random.default_rng(0).uniform(size=(120, 2))
CLUSTERERS = [
    KMeans(3, random_state=0),
    coterie.MiniBatchKMeans(3, random_state=0),
    coterie.BisectingKMeans(3, random_state=0),
    coterie.HierarchicalKMeans(3, random_state=0),
    coterie.KMedoids(3, random_state=0),
    coterie.KPrototypes(3, random_state=0),
    coterie.GaussianMixture(3, random_state=0),
    coterie.GaussianMixture(3, covariance_type="tied", random_state=0),
    coterie.DBSCAN(2),
    coterie.HDBSCAN(20, store_centers="both"),
    coterie.AgglomerativeClustering(3),
    coterie.GridClustering(4),
    coterie.Leiden(30, random_state=0),
    coterie.SpectralClustering(3, gamma=0.02, random_state=0),
    TableModel(KMeans(3, random_state=0)),
]


def numbered(order):
    return KMeans(len(order), init=np.array([*TOWNS, [50, 50], [90, 90]])[order], max_iter=1).fit(
        np.array([*TOWNS, [50, 50], [90, 90]])[order]
    )


@pytest.mark.parametrize("template", CLUSTERERS, ids=repr)
@pytest.mark.parametrize("order", [[2, 0, 1], [1, 3, 2, 4, 0]])
def test_everything_follows_the_previous_numbers(template, order, tmp_path):
    model, previous = clone(template), numbered(order)
    before, expected = model.fit_predict(X).copy(), previous.predict(X)
    # Once from another numbering, which must leave no trace.
    aligned = align_clusters(align_clusters(model, numbered([1, 0, 2]), X), previous, X)
    coterie.save(aligned, tmp_path / "model.npz")
    for own in (
        aligned,
        coterie.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps(aligned)),
        copy.deepcopy(aligned),
    ):
        assert type(own) is type(model)
        assert_array_equal(getattr(own, "labels_", expected), expected)
        if hasattr(own, "predict"):
            assert_array_equal(own.predict(X), expected)
        for name in "cluster_centers_", "means_", "centroids_":
            if hasattr(own, name):
                assert_allclose(getattr(own, name)[expected], TOWNS[TRUTH] + 0.5, atol=0.3)
        if hasattr(own, "transform"):
            assert_array_equal(own.transform(X).argmin(axis=1), expected)
        for name in "predict_proba", "membership_vectors":
            if hasattr(own, name):
                assert_array_equal(getattr(own, name)(X).argmax(axis=1), expected)
        if hasattr(own, "score"):
            assert own.score(X) == model.score(X)
    assert_array_equal(getattr(model, "labels_", before), before)
    assert_array_equal(aligned.fit_predict(X), before)


def test_a_cluster_with_no_partner_gets_an_unused_number():
    previous = numbered([0, 4])  # It has no row in its cluster 1.
    aligned = align_clusters(KMeans(3, init=TOWNS).fit(X[:-2]), previous, X[:-2])
    assert aligned.predict(TOWNS).tolist() == [0, 2, 3]
    assert np.isnan(aligned.cluster_centers_[1]).all()


def test_noise_stays_and_other_libraries_work():
    rows = np.vstack([X, [[70, 70]]])
    aligned = align_clusters(coterie.DBSCAN(2).fit(rows), numbered([2, 0, 1]), rows)
    assert aligned.labels_[-4:].tolist() == [1, 2, 0, -1]
    theirs = align_clusters(sklearn.cluster.KMeans(3, init=TOWNS).fit(X), aligned, X)
    assert_array_equal(theirs.predict(X), aligned.labels_[:-1])


def test_more_batches_keep_the_numbers():
    model = coterie.MiniBatchKMeans(3, init=TOWNS).partial_fit(X)
    aligned = align_clusters(model, numbered([2, 0, 1]), X).partial_fit(X)
    assert aligned.predict(TOWNS).tolist() == [1, 2, 0]


def test_groups_are_matched_one_by_one():
    table = pd.DataFrame(X, columns=["a", "b"]).assign(shop=np.arange(120) // 30)
    old, new = (TableModel(KMeans(3, random_state=seed), by="shop").fit(table) for seed in (0, 1))
    assert (old.labels_ != new.labels_).any()
    aligned = align_clusters(new, old, table[::2])
    assert_array_equal(aligned.labels_, old.labels_)
    assert_array_equal(aligned.predict(table), old.labels_)


def test_what_cannot_be_aligned_is_refused():
    with pytest.raises(TypeError, match="previous must be a fitted clusterer"):
        align_clusters(numbered([0, 1]), coterie.LogisticRegression().fit(X, TRUTH), X)
    with pytest.raises(ValueError, match="pass the rows of its fit"):
        align_clusters(coterie.SpectralClustering(3, gamma=0.02).fit(X), numbered([0, 1]), X[:9])


def test_renumbered_models_go_to_scikit_learn_whole_or_not_at_all():
    X = np.repeat([[0.0], [10], [20]], [10, 20, 40], axis=0) + np.linspace(0, 1, 70)[:, None]
    standard = KMeans(3, init=[[20], [0], [10]]).fit(X)
    streamed = coterie.MiniBatchKMeans(3, init=[[0], [10], [20]]).partial_fit(X)
    theirs = coterie.to_sklearn(align_clusters(streamed, standard, X))
    assert theirs._counts.tolist() == [40, 10, 20]
    for seed in range(2):
        mixture = coterie.BayesianGaussianMixture(n_components=3, random_state=seed).fit(X)
        aligned = align_clusters(mixture, standard, X)
        assert_array_equal(aligned.mean_precision_.argsort(), aligned.weights_.argsort())
        with pytest.raises(ValueError, match="the numbers that align_clusters gave"):
            coterie.to_sklearn(aligned)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_does_not_depend_on_the_aligned_model(duplicate):
    previous = numbered([2, 0, 1])
    aligned = align_clusters(KMeans(3, random_state=0).fit(X), previous, X)
    twin = duplicate(aligned).set_output(transform="pandas")
    aligned.set_params(n_clusters=2).fit(-X)
    assert_array_equal(twin.predict(X), previous.predict(X))
    assert_array_equal(twin.transform(X).to_numpy().argmin(axis=1), previous.predict(X))
    assert not any(map(callable, vars(twin).values()))
