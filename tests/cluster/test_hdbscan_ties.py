"""HDBSCAN removes edges of equal weight together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import coterie


def partition(labels):
    return {frozenset(np.flatnonzero(labels == k)) for k in set(labels[labels >= 0])}


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_the_rows_does_not_matter(method, seed):
    rng = np.random.default_rng(seed)
    ratings, order = rng.integers(1, 6, (200, 3)).astype(float), rng.permutation(200)
    first = coterie.HDBSCAN(5, cluster_selection_method=method).fit(ratings)
    second = coterie.HDBSCAN(5, cluster_selection_method=method, algorithm="brute").fit(
        ratings[order]
    )
    assert partition(first.labels_[order]) == partition(second.labels_)
    assert_allclose(first.probabilities_[order], second.probabilities_)


def test_a_row_between_two_clusters_at_their_split_is_noise():
    X = np.array([0, 1, 2, 5, 8, 9, 10.0])[:, None]
    assert coterie.HDBSCAN(3, 1).fit_predict(X)[3] == -1


def test_leaf_allows_a_single_cluster(rng):
    X, options = rng.normal(size=(40, 2)), {"min_cluster_size": 25, "allow_single_cluster": True}
    labels = coterie.HDBSCAN(**options, cluster_selection_method="leaf").fit_predict(X)
    assert partition(labels) == partition(coterie.HDBSCAN(**options).fit_predict(X)) != set()


def test_max_distance_joins_a_graph_in_pieces(rng):
    y = np.arange(45) % 3
    D = coterie.pairwise_distances(rng.normal(size=(45, 2)) + 30 * y[:, None])
    model = coterie.HDBSCAN(10, 3, metric="precomputed", metric_params={"max_distance": 100})
    assert partition(model.fit_predict(sparse.csr_array(np.where(D < 10, D, 0)))) == partition(y)
