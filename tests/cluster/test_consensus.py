import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import (
    DBSCAN,
    ConsensusClustering,
    GaussianMixture,
    KMeans,
    KMedoids,
    pairwise_distances,
)
from helpers import (
    FAR,
    assert_ctrl_c_stops,
    at_any_thread_count,
    blobs,
    data_file,
    peak_growth,
)

y = np.arange(150) % 3
X = blobs(150, 2, 1) + 12 * np.eye(3, 2)[y]


@parametrize_with_checks(
    [
        ConsensusClustering(n_runs=10),
        ConsensusClustering(clusterers=KMeans(2), n_runs=3, subsample=1.0),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["spiral", "chainlink"])
def test_recovers_shapes_from_k_means(name):
    data = np.load(data_file(f"{name}.npz"))
    labels = ConsensusClustering(random_state=0).fit_predict(data["X"])
    assert adjusted_rand_score(labels, data["y"]) == 1


def test_anchors_recover_rings_at_any_thread_count(dtype, rng):
    angles, radii = rng.uniform(0, 7, 3000), 10 + 20 * (np.arange(3000) % 2)
    rows = (FAR[dtype] + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]).astype(dtype)
    options = {"n_runs": 20, "max_anchors": 500, "random_state": 0}
    labels = at_any_thread_count(
        lambda n: ConsensusClustering(2, **options, n_jobs=n).fit_predict(rows), (1, 2)
    )
    assert adjusted_rand_score(labels, radii) == 1


def test_many_rows_need_no_table():
    setup = "L = np.arange(200_000)[:, None] % [3, 3, 6]; Model = coterie.ConsensusClustering"
    assert peak_growth(setup, "Model(3, clusterers='precomputed', max_anchors=1000).fit(L)") < 60e6


def test_different_clusterers_and_their_labelings():
    mixed = [KMeans(3), GaussianMixture(3), DBSCAN(1), sklearn.cluster.AgglomerativeClustering(3)]
    model = ConsensusClustering(clusterers=mixed, n_runs=12, random_state=0).fit(X)
    assert_array_equal(model.labels_, y)
    assert_array_equal(np.isnan(model.labelings_).sum(axis=0), 30)
    assert_array_equal((model.labelings_ == -1).any(axis=0), np.arange(12) % 4 == 2)
    again = ConsensusClustering(clusterers="precomputed").fit(model.labelings_)
    assert_array_equal(again.row_stability_, model.row_stability_)


def test_clusterers_get_the_table_in_its_own_form():
    options = {"n_runs": 5, "random_state": 0}
    frame = pd.DataFrame({"size": X[:, 0], "city": np.array(["Oslo", "Rome", "Lima"])[y]})
    for table, metric in [(frame, "gower"), (pairwise_distances(X), "precomputed")]:
        model = ConsensusClustering(3, clusterers=KMedoids(3, metric=metric), **options)
        assert_array_equal(model.fit_predict(table), y)


def test_stability_falls_where_a_blob_is_split():
    seeded = KMeans(4, random_state=0)  # Each run must get a seed of its own all the same.
    model = ConsensusClustering(3, clusterers=seeded, n_runs=30, subsample=1, random_state=0).fit(X)
    assert 0.5 < model.cluster_stability_.min() <= model.cluster_stability_.max() < 1
    table, mates = model.consensus_matrix(), (y[:, None] == y) & ~np.eye(150, dtype=bool)
    assert_allclose(model.row_stability_, table.mean(axis=1, where=mates))
    assert_array_equal(model.consensus_matrix([7, 1]), table[np.ix_([7, 1], [7, 1])])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusterers": []}, "must list estimators"),
        ({"clusterers": DBSCAN(1e-9), "n_runs": 2}, "less noise"),
        ({"clusterers": "precomputed"}, "whole numbers"),
        ({"clusterers": KMeans(), "k_range": (2, 3)}, "it or clusterers"),
        ({"k_range": (5, 200)}, "120 rows of a run"),
        ({"n_clusters": 151}, "lower n_clusters"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ConsensusClustering(**options).fit(X)


def test_a_table_that_cannot_fit_is_refused_before_any_run():
    with pytest.raises(MemoryError, match="lower max_anchors"):
        ConsensusClustering(linkage="average", max_anchors=None).fit(np.zeros((3_000_000, 1)))


def test_ctrl_c():
    assert_ctrl_c_stops(lambda: ConsensusClustering(n_runs=500).fit(blobs(30_000, 32, 3)), 0.2)
