"""Searches and outlier scores on tables in which many rows are equal."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from wide_rows import approximate

import coterie
from coterie import LocalOutlierFactor, core, reference
from coterie.core import _copies
from coterie.core._neighbors import core_distances, query_pairs
from helpers import at_any_thread_count, blobs


def with_heaps(rng, n=300, d=12):
    """Blank rows, copies of another row, and a few pairs, among distinct rows."""
    X, draws = blobs(n, d, 3, spread=1), rng.random(n)
    X[draws < 0.4] = 0
    X[draws > 0.7] = X[draws.argmax()]
    X[-5:] = X[:5]
    return X


@pytest.mark.parametrize("form", [np.float32, np.float16, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("k", [1, 7])
def test_leaving_out_spare_copies_changes_no_result(rng, monkeypatch, form, metric, k):
    X = form(with_heaps(rng))
    pairs = query_pairs(X, None, metric, None, 1)
    assert len(_copies.without_spare_copies(pairs, k, 1).kept) < 120

    def answers(n_jobs=1):
        options = {"metric": metric, "n_jobs": n_jobs}
        search = coterie.KNeighborsTransformer(n_neighbors=k, algorithm="brute", **options)
        graph = search.fit_transform(X)
        tree = coterie.HDBSCAN(8, k, algorithm="brute", alpha=0.5, **options).fit(X)
        weighted = coterie.HDBSCAN(8, k, algorithm="brute", **options)
        weighted.fit(X, sample_weight=1 + np.arange(300) % 2)
        return (
            *core.knn(X, None, k, algorithm="brute", **options),
            *core.knn(X, X[:250], k, algorithm="brute", **options),
            graph.indices,
            graph.data,
            core_distances(pairs, None, k + 1, n_jobs),
            tree._fit.linkage_matrix[:, 2],
            tree.probabilities_,
            weighted.probabilities_,
        )

    found = at_any_thread_count(answers, (1, 2))
    monkeypatch.setattr(_copies, "_PAIRS_PER_ROW", np.inf)
    for ours, plain in zip(found, answers(), strict=True):
        assert_allclose(ours, plain, rtol=1e-12, atol=1e-15)


def test_results_among_heaps_are_the_reference_s(rng):
    X = with_heaps(rng, 160, 70)
    assert _copies.without_spare_copies(query_pairs(X, None, "euclidean", None, 1), 5, 1)
    assert_array_equal(core.knn(X, None, 5)[0], reference.knn(X, None, 5)[0])
    trees = coterie.linkage(X, "single"), reference.linkage(X, "single")
    assert_allclose(trees[0][:, 2], trees[1][:, 2])
    assert adjusted_rand_score(*(coterie.cut_tree(Z, n_clusters=9).ravel() for Z in trees)) == 1


def test_an_approximate_graph_among_heaps_keeps_its_recall(rng):
    X = with_heaps(rng, 4000, 24)
    with approximate():
        graph = coterie.kneighbors_graph(X, 5, mode="distance", recall=0.9, random_state=0)
    found, rows = graph.data.reshape(-1, 5), np.arange(4000).repeat(5)
    assert (found <= core.knn(X, None, 5)[1][:, -1:]).mean() >= 0.9
    assert (graph.indices != rows).all()
    assert_allclose(graph.data, np.linalg.norm(X[rows] - X[graph.indices], axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_every_row_is_in_its_own_graph(metric):
    X = np.repeat([[0.0], [3.0], [4.0]], [6, 1, 1], axis=0)
    given = coterie.pairwise_distances(X) if metric == "precomputed" else X
    for k in (1, 3):
        graph = coterie.kneighbors_graph(given, k, metric=metric, include_self=True)
        assert_array_equal(graph.diagonal(), 1)
        assert_array_equal(graph.sum(axis=1), k)
    graph = coterie.KNeighborsTransformer(n_neighbors=2, metric=metric).fit_transform(given)
    assert graph.indices.reshape(8, 3)[5].tolist() == [0, 1, 5]


def test_a_row_comes_first_in_a_given_graph_that_has_no_diagonal():
    given = coterie.kneighbors_graph([[0], [1], [5], [7]], 2, mode="distance")
    graph = coterie.kneighbors_graph(
        given, 2, mode="distance", metric="precomputed", include_self=True
    )
    assert graph.indices.tolist() == [0, 1, 1, 0, 2, 3, 3, 2]
    assert graph.data.tolist() == [0, 1, 0, 1, 0, 2, 0, 2]


@pytest.mark.parametrize("others", [0, 1, 50])
def test_a_new_row_is_stranger_the_farther_it_is_from_a_heap(others):
    X = np.r_[np.full(30, 5.0), 5 + np.arange(1, others + 1) / 50][:, None]
    model = LocalOutlierFactor(8, novelty=True).fit(X)
    queries = [[5], [4.999], [4], [-900]]
    scores = model.score_samples(queries)
    assert scores[0] == pytest.approx(-1)
    assert (np.diff(scores) <= 0).all()
    assert model.predict(queries)[2:].tolist() == [-1, -1]
    assert others == 0 or model.predict(queries)[1] == 1
    assert_allclose(coterie.to_sklearn(model).score_samples(queries), scores)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("kind", ["ratings", "mostly zeros", "one value"])
def test_only_the_outlier_stands_out_among_repeated_rows(rng, kind, metric):
    X = {
        "ratings": rng.binomial(4, 0.5, (500, 2)),
        "mostly zeros": rng.uniform(-1, 1, (500, 2)) * (rng.random((500, 1)) < 0.4),
        "one value": np.zeros((500, 2)),
    }[kind]
    X = np.r_[X, [[15, 15]]]
    model = LocalOutlierFactor(metric=metric)
    labels = model.fit_predict(coterie.pairwise_distances(X) if metric == "precomputed" else X)
    factors = -model.negative_outlier_factor_
    assert factors[:-1].max() < 3 < factors[-1] < 100
    assert (labels == -1).mean() < 0.02


def test_rows_of_one_direction_are_copies_under_cosine(rng):
    X = np.r_[rng.random((30, 1)) * [0.3, 0.5, 0.7], rng.random((200, 3))]
    for rows in (X, scipy.sparse.csr_array(X)):
        assert LocalOutlierFactor(metric="cosine").fit(rows).negative_outlier_factor_.min() > -3


def test_a_few_copies_are_scored_as_in_scikit_learn():
    X = blobs(100, 3, 2).repeat(3, axis=0)
    expected = sklearn.neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert_allclose(LocalOutlierFactor().fit(X).negative_outlier_factor_, expected)


def test_outlier_factors_do_not_depend_on_the_unit():
    X = np.r_[blobs(100, 2, 1), [[90, 90]]]
    factors = (LocalOutlierFactor().fit(X * unit).negative_outlier_factor_ for unit in (1, 1e-14))
    assert_allclose(*factors, rtol=1e-3)
