"""Graph clustering of repeated rows, and of graphs that are not symmetric."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import coterie
from coterie import Leiden, SpectralClustering
from coterie.core._graph import Graph, communities_of
from helpers import at_any_thread_count

pytestmark = pytest.mark.filterwarnings("ignore:Graph is not fully connected")


def table(kind):
    """Rows with many repeats, and their true groups."""
    rng = np.random.default_rng(1)
    if kind == "ratings":
        y = np.arange(1200) % 2
        return rng.binomial(4, 0.12 + 0.76 * y[:, None], (1200, 3)) + 1.0, y
    if kind == "three values":
        return np.eye(3).repeat(40, axis=0), np.arange(3).repeat(40)
    if kind == "blank embeddings":  # The origin is nearer to these unit rows than most others are.
        y = np.arange(400) % 5
        X = normalize(0.7 * rng.normal(size=(5, 100))[y] + rng.normal(size=(400, 100)))
        return np.r_[X, np.zeros((300, 100))], np.r_[y, np.full(300, 5)]
    y = np.arange(400) % 4
    X = 9 * np.eye(10)[y] + rng.normal(size=(400, 10))
    copies = 25 if kind == "every row" else np.where(np.arange(400) < 4, 20, 1)
    return X.repeat(copies, axis=0), y.repeat(copies)


KINDS = ["ratings", "three values", "blank embeddings", "every row", "boilerplate"]


@pytest.mark.parametrize("kind", KINDS)
def test_leiden_finds_the_groups_and_predicts_them(kind, tmp_path):
    X, y = table(kind)
    labels = at_any_thread_count(lambda n: Leiden(random_state=0, n_jobs=n).fit_predict(X), (1, 2))
    assert adjusted_rand_score(y, labels) > 0.9
    assert (np.diff(np.bincount(labels)) <= 0).all()
    assert len(np.unique(np.c_[X, labels], axis=0)) == len(np.unique(X, axis=0))
    coterie.save(Leiden(random_state=0).fit(X), tmp_path / "model.npz")
    assert (coterie.load(tmp_path / "model.npz").predict(X + 1e-4) == labels).mean() > 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_spectral_clustering_finds_the_groups(kind):
    X, y = table(kind)
    model = SpectralClustering(y.max() + 1, affinity="nearest_neighbors", random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.9
    graph = model.affinity_matrix_
    assert graph.shape == (len(X), len(X))
    assert graph.nnz <= 21 * len(X)
    assert (graph != graph.T).nnz == 0
    assert graph.diagonal().min() >= 1


def test_repeating_every_row_changes_nothing():
    X = np.random.default_rng(0).normal(size=(300, 3))
    once, often = (Leiden(random_state=0).fit(X.repeat(count, axis=0)) for count in (1, 4))
    assert_array_equal(often.labels_, once.labels_.repeat(4))
    assert_allclose(often.modularity_, once.modularity_)


def test_every_form_of_the_rows_gives_the_same_clusters():
    X = table("ratings")[0][:400]
    expected, D = Leiden(random_state=0).fit(X), coterie.pairwise_distances(X)
    for given, metric in [(scipy.sparse.csr_array(X), "euclidean"), (D, "precomputed")]:
        model = Leiden(metric=metric, random_state=0).fit(given)
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.predict(given), expected.predict(X))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("n_distinct", [1, 2])
def test_fewer_distinct_rows_than_clusters(n_distinct, assign_labels):
    y = np.arange(30) % n_distinct
    model = SpectralClustering(3, affinity="nearest_neighbors", assign_labels=assign_labels)
    assert adjusted_rand_score(y, model.fit_predict(y[:, None])) == 1
    assert_array_equal(Leiden().fit(y[:, None]).predict(y[:, None]), y)


def directed_ring(weight):
    """A ring whose edges weigh more one way than the other, beside one edge of weight 1."""
    ring = np.roll(np.eye(25), 1, axis=1)
    pair = scipy.sparse.csr_array([[0, 1], [1, 0]])
    return scipy.sparse.block_diag([pair, weight * (4 * ring + ring.T)], "csr")


def test_one_heavy_edge_does_not_hide_that_a_graph_is_directed():
    graph = directed_ring(1e-9)
    with pytest.warns(UserWarning, match="not symmetric"):
        found = Leiden(affinity="precomputed", random_state=0).fit(graph)
    expected = Leiden(affinity="precomputed", random_state=0).fit((graph + graph.T) / 2)
    assert_array_equal(found.labels_, expected.labels_)
    with pytest.raises(ValueError, match="symmetric"):
        coterie.HDBSCAN(2, metric="precomputed", metric_params={"max_distance": 9}).fit(graph)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csr_matrix.toarray])
def test_asymmetry_as_small_as_rounding_is_averaged_without_a_warning(form):
    graph = directed_ring(1e-20)
    found, expected = (
        coterie.core.leiden(form(scipy.sparse.csr_matrix(each)), random_state=0).labels
        for each in (graph, (graph + graph.T) / 2)
    )
    assert_array_equal(found, expected)


def test_the_moves_end_even_on_a_directed_graph():
    graph = directed_ring(1e-9)
    graph.eliminate_zeros()
    assert (
        len(communities_of(Graph(graph.indptr, graph.indices, graph.data), 1, 0, 1, None).labels)
        == 27
    )
