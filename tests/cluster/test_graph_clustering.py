import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils.estimator_checks import parametrize_with_checks
from wide_rows import approximate

from coterie import KNeighborsClassifier, Leiden, SpectralClustering, kneighbors_graph
from helpers import peak_growth, skip_before_sklearn_1_9

pytestmark = pytest.mark.filterwarnings("ignore:Graph is not fully connected")


@pytest.mark.filterwarnings("ignore:The spectral clustering API")
@parametrize_with_checks([Leiden(), SpectralClustering(n_init=2)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_leiden_clusters_the_graph_in_which_either_row_lists_the_other():
    X, digits = load_digits(return_X_y=True)
    model, listed = Leiden(recall=1, random_state=0).fit(X), kneighbors_graph(X, 14)
    given = Leiden(affinity="precomputed", random_state=0).fit(listed.maximum(listed.T))
    assert_array_equal(model.labels_, given.labels_)
    assert model.modularity_ == given.modularity_
    assert adjusted_rand_score(digits, model.labels_) > 0.8
    assert Leiden(resolution=5, random_state=0).fit(X).labels_.max() > model.labels_.max()
    voter = KNeighborsClassifier(15).fit(X, model.labels_)
    assert_array_equal(model.predict(X[::-1, ::-1]), voter.predict(X[::-1, ::-1]))


def test_new_nodes_vote_by_their_weights():
    model = Leiden(affinity="precomputed").fit(np.kron(np.eye(2), np.ones((2, 2))))
    assert model.predict([[1, 1, 3, 0], [0, 0, 0, 0], [0, 1, 1, 0]]).tolist() == [1, -1, 0]


def test_leiden_on_few_rows_and_on_duplicates():
    assert Leiden().fit_predict([[1.0]]).tolist() == [0]
    assert Leiden().fit_predict([[1.0], [2.0], [9.0]]).tolist() == [0, 0, 0]
    X = np.repeat([[0.0, 0], [5, 5], [9, 0]], [3000, 2000, 40], axis=0)
    assert_array_equal(
        Leiden(random_state=0).fit_predict(X), np.repeat([0, 1, 2], [3000, 2000, 40])
    )


def test_leiden_on_precomputed_distances_and_sparse_rows():
    X = make_blobs(150, random_state=0)[0]
    expected = Leiden(random_state=0).fit_predict(X)
    D = pairwise_distances(X)
    assert_array_equal(Leiden(metric="precomputed", random_state=0).fit_predict(D), expected)
    assert_array_equal(Leiden(random_state=0).fit_predict(scipy.sparse.csr_array(X)), expected)


AFFINITIES = [
    "rbf",
    "laplacian",
    "poly",
    "cosine",
    "chi2",
    "linear",
    "nearest_neighbors",
    "precomputed",
    "precomputed_nearest_neighbors",
    "callable",
]


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", AFFINITIES)
def test_spectral_clustering_is_scikit_learn_s(affinity, assign_labels):
    if "neighbors" in affinity:
        skip_before_sklearn_1_9("miss the clusters of a graph in pieces")
    X = make_blobs(180, centers=5 * np.eye(3) + 3, cluster_std=0.8, random_state=0)[0]
    if affinity.startswith("precomputed"):
        X = np.exp(-pairwise_distances(X)) if affinity == "precomputed" else pairwise_distances(X)
    affinity = (lambda a, b: np.minimum(a, b).sum()) if affinity == "callable" else affinity
    options = {
        "affinity": affinity,
        "assign_labels": assign_labels,
        "random_state": 0,
        "gamma": 0.3,
    }
    ours, theirs = (
        SpectralClustering(3, **options).fit(X),
        cluster.SpectralClustering(3, **options).fit(X),
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert type(ours.affinity_matrix_) is type(theirs.affinity_matrix_)
    assert_allclose(abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max(), 0, atol=1e-9)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("n_pieces", [2, 4, 9])
def test_pieces_stay_whole(assign_labels, n_pieces):
    X, pieces = make_blobs(900, centers=50 * np.eye(n_pieces), random_state=0)
    model = SpectralClustering(
        4, affinity="nearest_neighbors", assign_labels=assign_labels, random_state=0
    )
    with pytest.warns(UserWarning, match="Graph is not fully connected"):
        labels = model.fit_predict(X)
    assert len(set(labels)) == 4
    assert len({*zip(labels, pieces, strict=True)}) == max(4, n_pieces)


def test_two_moons_with_an_approximate_graph():
    X, moons = make_moons(3000, noise=0.05, random_state=0)
    X = np.tile(X, 10)
    with approximate():
        model = SpectralClustering(2, affinity="nearest_neighbors", recall=0.9, random_state=0).fit(
            X
        )
    assert adjusted_rand_score(moons, model.labels_) == 1


def test_a_neighbor_graph_needs_no_table_and_a_kernel_that_cannot_fit_is_refused():
    setup = "X = np.random.default_rng(0).random((40_000, 5)); coterie.SpectralClustering"
    assert (
        peak_growth(setup, "coterie.SpectralClustering(4, affinity='nearest_neighbors').fit(X)")
        < 120e6
    )
    with pytest.raises(MemoryError, match="nearest_neighbors"):
        SpectralClustering().fit(np.zeros((2_000_000, 1)))


@pytest.mark.parametrize(
    ("load", "affinity", "scale"),
    [
        (load_wine, "cosine", 1),
        (load_breast_cancer, "cosine", 1),
        (load_wine, "poly", 1e-3),
        (load_digits, "rbf", 1e-4),
        (load_wine, "linear", 1),
    ],
)
def test_smooth_kernels_whose_eigenvalues_lie_near_zero(load, affinity, scale):
    X, options = load().data[:700] * scale, {"affinity": affinity, "assign_labels": "cluster_qr"}
    ours = SpectralClustering(3, **options, random_state=0).fit_predict(X)
    assert adjusted_rand_score(ours, cluster.SpectralClustering(3, **options).fit_predict(X)) > 0.99
