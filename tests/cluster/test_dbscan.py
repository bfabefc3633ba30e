import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_array_equal
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import DBSCAN, pairwise_distances
from helpers import blobs, data_file, peak_growth


@parametrize_with_checks([DBSCAN()])
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_same_as_scikit_learn(X, sample_weight=None, **options):
    ours, theirs = (
        lib(**options).fit(X, sample_weight=sample_weight)
        for lib in (DBSCAN, sklearn.cluster.DBSCAN)
    )
    assert ours.labels_.max() > 0
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert (ours.components_ != theirs.components_).sum() == 0


@pytest.mark.parametrize(
    ("n", "d", "eps"),
    [(30_000, 1, 0.002), (30_000, 2, 0.06), (30_000, 3, 0.3), (6000, 6, 1.2), (6000, 24, 4.5)],
)
def test_scikit_learns_labels(n, d, eps, rng):
    assert_same_as_scikit_learn(blobs(n, d, 8), eps=eps, min_samples=8)
    assert_same_as_scikit_learn(blobs(n, d, 8), rng.integers(-1, 4, n), eps=eps, min_samples=8)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "haversine", "eps": 0.01},
        {"metric": "cosine", "eps": 1e-5},
        {"metric": "minkowski", "p": 3, "eps": 0.01},
    ],
)
def test_metrics(options):
    assert_same_as_scikit_learn(blobs(2000, 2, 8) / 20, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_sparse_and_precomputed():
    X = blobs(900, 2, 8)
    assert_same_as_scikit_learn(scipy.sparse.csr_array(X), eps=0.3)
    for table in (
        pairwise_distances(X),
        radius_neighbors_graph(X, 0.5, mode="distance"),
        kneighbors_graph(X, 6, mode="distance"),
    ):
        assert_same_as_scikit_learn(table, eps=0.3, metric="precomputed")


def test_chameleon():
    assert_same_as_scikit_learn(
        np.load(data_file("chameleon_t7_10k.npz"))["X"], eps=10, min_samples=12
    )


@pytest.mark.parametrize("d", [2, 20])
def test_a_row_at_exactly_eps_is_a_neighbor_far_from_the_origin(d):
    X = np.full((400, d), 1.7e9)
    X[:, 0] += np.arange(400) / 2 + (np.arange(400) >= 200) * 2**-10
    assert_array_equal(DBSCAN(0.5, min_samples=2).fit_predict(X), np.arange(400) // 200)


def test_predict():
    X, new = np.array([[0], [1], [2], [6], [7], [8]]), np.array([[2], [2.01], [6], [4]])
    assert DBSCAN(1, min_samples=3).fit(X).predict(new).tolist() == [0, -1, 1, -1]
    model = DBSCAN(1, min_samples=3, metric="precomputed").fit(pairwise_distances(X))
    assert model.predict(pairwise_distances(new, X)).tolist() == [0, -1, 1, -1]
    assert DBSCAN(0.1).fit(X).predict(new).tolist() == [-1] * 4


@pytest.mark.parametrize("eps", [0.001, 2])
def test_memory_does_not_depend_on_eps(eps):
    setup = "X = np.random.default_rng(0).random((500_000, 2)); coterie.DBSCAN"
    assert peak_growth(setup, f"coterie.DBSCAN({eps}, n_jobs=2).fit(X)") < 500_000 * 80
