import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import GridClustering
from helpers import blobs, data_file


@parametrize_with_checks([GridClustering()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_clusters_are_scipys_components_of_the_histogram(d):
    X = blobs(5000, d, 6)
    counts, edges = np.histogramdd(X, bins=40)
    components, n_clusters = scipy.ndimage.label(counts >= 3, np.ones((3,) * d))
    cells = tuple(np.digitize(X[:, j], edges[j][1:-1]) for j in range(d))
    model = GridClustering(40, 3).fit(X)
    assert adjusted_rand_score(model.labels_, components[cells]) == 1
    assert_array_equal(model.labels_ < 0, components[cells] == 0)
    assert model.n_clusters_ == n_clusters


def test_several_resolutions():
    X = blobs(2000, 2, 6)
    model = GridClustering([30, 8], 4).fit(X)
    for labels, n_intervals in zip(model.resolution_labels_, [30, 8], strict=True):
        assert_array_equal(labels, GridClustering(n_intervals, 4).fit_predict(X))
        assert_array_equal(labels, model.predict(X, n_intervals))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.predict([X.max(axis=0) + 1]).tolist() == [-1]
    with pytest.raises(ValueError, match=r"use one of \[30, 8\]"):
        model.predict(X, 9)


def test_twenty_dimensions(rng):
    truth = rng.integers(4, size=40_000)
    X = rng.integers(0, 2, (40_000, 20)) + 9 * np.eye(4).repeat(5, axis=1)[truth]
    model = GridClustering(10, 1).fit(X)
    assert len(model.cells_[0]) > 20_000
    assert adjusted_rand_score(model.labels_, truth) == 1


@pytest.mark.parametrize(("name", "n_large"), [("aggregation", 5), ("chameleon_t7_10k", 8)])
def test_defaults_find_the_separate_shapes(name, n_large):
    """Dense bridges join two pairs of aggregation's seven clusters, and one of chameleon's nine."""
    labels = GridClustering().fit_predict(np.load(data_file(f"{name}.npz"))["X"])
    assert (np.bincount(labels + 1)[1:] > len(labels) / 100).sum() == n_large
    assert (labels < 0).mean() < 0.15


@pytest.mark.parametrize("n_intervals", [[], [4, 0], [2.5], 70_000])
def test_bad_resolutions(n_intervals):
    with pytest.raises(ValueError, match="n_intervals"):
        GridClustering(n_intervals).fit(np.eye(3))


def test_far_outliers_do_not_stretch_the_automatic_grid(rng):
    truth = np.arange(3000) % 3
    X = rng.normal(size=(3000, 2)) + 12 * truth[:, None] * [1, 0]
    rows = np.vstack([X, [[1e9, 0], [5, -1e6], [3e9, 0], [4e9, 0], [5e9, 0], [6e9, 0]]])
    model = GridClustering().fit(rows)
    assert_array_equal(model.labels_, np.r_[GridClustering().fit_predict(X), [-1] * 6])
    assert_array_equal(model.predict(rows), model.labels_)
    with_a_far_cluster = np.vstack([X, 100 + X[::3][:30] / 100])
    assert GridClustering().fit_predict(with_a_far_cluster)[-1] >= 0
