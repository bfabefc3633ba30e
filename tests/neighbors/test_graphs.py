import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from sklearn import neighbors
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits
from wide_rows import KINDS, approximate, embedded, hostile

from coterie import (
    KNeighborsTransformer,
    NearestNeighbors,
    core,
    kneighbors_graph,
    radius_neighbors_graph,
)
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    blobs,
)


@parametrize_with_checks([KNeighborsTransformer()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def assert_same_graph(found, expected):
    assert type(found) is type(expected)
    assert_array_equal(found.indptr, expected.indptr)
    assert_allclose(found.toarray(), expected.toarray(), atol=1e-7)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("options", [{}, {"p": 1}, {"metric": "cosine"}])
def test_graphs_are_scikit_learn_s(mode, include_self, options):
    X, options = blobs(200, 5, 3), {**options, "mode": mode, "include_self": include_self}
    assert_same_graph(
        kneighbors_graph(X, 6, **options), neighbors.kneighbors_graph(X, 6, **options)
    )
    assert_same_graph(
        radius_neighbors_graph(X, 1.5, **options),
        neighbors.radius_neighbors_graph(X, 1.5, **options),
    )


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_transformer_is_scikit_learn_s(mode):
    X, ours, theirs = (
        blobs(200, 5, 3),
        KNeighborsTransformer(mode=mode),
        neighbors.KNeighborsTransformer(mode=mode),
    )
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(X[:9] + 1), theirs.transform(X[:9] + 1))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_a_fitted_search_stands_for_its_rows():
    X = blobs(50, 3, 2)
    assert_same_graph(kneighbors_graph(NearestNeighbors().fit(X), 3), kneighbors_graph(X, 3))
    with pytest.raises(ValueError, match="Got minkowski for metric, while the estimator has l1"):
        kneighbors_graph(NearestNeighbors(metric="l1").fit(X), 3)


@pytest.mark.parametrize("recall", [1, 0.9])
def test_it_feeds_isomap_and_tsne(recall):
    X = blobs(300, 20, 1)
    with approximate(), threadpool_limits(1, "openmp"):
        graph = KNeighborsTransformer(n_neighbors=16, recall=recall, random_state=0)
        chained = make_pipeline(graph, Isomap(n_neighbors=16, metric="precomputed")).fit_transform(
            X
        )
        tsne = TSNE(metric="precomputed", perplexity=5, init="random", max_iter=250)
        assert np.isfinite(make_pipeline(graph, tsne).fit_transform(X)).all()
    expected = Isomap(n_neighbors=16).fit_transform(X)
    assert_allclose(
        np.abs(chained), np.abs(expected), atol=1e-6 if recall == 1 else expected.std() / 4
    )


def nearly(X, k, recall, metric="euclidean", **options):
    graph = kneighbors_graph(
        X, k, mode="distance", metric=metric, recall=recall, random_state=0, **options
    )
    return graph.indices.reshape(-1, k), graph.data.reshape(-1, k)


def recall_of(X, found, metric="euclidean"):
    """It checks the lists too. A row as near as the true k-th counts as found."""
    indices, distances = found
    assert (indices != np.arange(len(X))[:, None]).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    for row in range(0, len(X), len(X) // 20):
        measured = core.knn(X[indices[row]], X[[row]], indices.shape[1], metric=metric)[1]
        assert_array_equal(distances[row], measured[0])
    return (distances <= core.knn(X, None, indices.shape[1], metric=metric)[1][:, -1:]).mean()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "metric"), [(13, "euclidean"), (70, "cosine")])
def test_the_recall_is_reached_on_hostile_rows(isa, dtype, kind, d, metric):
    X = hostile(kind, 1700, d, dtype, 0)
    with approximate():
        found = at_any_thread_count(lambda n_jobs: nearly(X, 9, 0.9, metric, n_jobs=n_jobs), (1, 3))
    assert recall_of(X, found, metric) >= 0.9


@pytest.mark.parametrize(("k", "recall"), [(1, 0.8), (14, 0.6), (14, 0.95), (14, 0.99), (45, 0.9)])
def test_the_recall_is_reached_at_a_size_where_the_search_is_not_exact(rng, k, recall):
    X = embedded(24_000, 128, rng).astype(np.float32)
    found = at_any_thread_count(lambda n_jobs: nearly(X, k, recall, n_jobs=n_jobs), (1, 2))
    assert recall <= recall_of(X, found) < 1


def test_joins_give_the_same_bits_at_any_thread_count(rng):
    X = rng.normal(size=(20_000, 16))
    with approximate():
        found = at_any_thread_count(lambda n_jobs: nearly(X, 10, 0.97, n_jobs=n_jobs))
    assert 0.97 <= recall_of(X, found) < 1


def test_noise_has_no_shortcut_and_is_searched_exactly(rng):
    X = rng.normal(size=(26_000, 100)).astype(np.float32)
    assert recall_of(X, nearly(X, 5, 0.95)) == 1


def test_heaps_of_duplicates_stay_connected(rng):
    X = embedded(60_000, 64, rng).astype(np.float32)
    heaps = rng.integers(4, size=len(X))
    X[heaps == 1], X[heaps == 2], X[heaps == 3] = X[heaps == 0][0], X[heaps == 0][0] + 1e-3, 0
    graph = kneighbors_graph(X, 10, metric="cosine", recall=0.9, random_state=0)
    for heap in (1, 2):
        rows = np.r_[np.flatnonzero(heaps == heap), np.flatnonzero(heaps == 0)[: 2 - heap]]
        assert graph[rows][:, rows].sum() == 10 * len(rows)
        assert connected_components(graph[rows][:, rows])[0] == 1


@pytest.mark.parametrize("kind", ["few", "narrow", "manhattan", "sparse"])
def test_where_no_shortcut_exists_it_is_exact(rng, kind):
    X = rng.normal(size={"few": (500, 300), "narrow": (150_000, 3)}.get(kind, (900, 40)))
    X, metric = (
        scipy.sparse.csr_array(X) if kind == "sparse" else X,
        "l1" if kind == "manhattan" else "l2",
    )
    assert_array_equal(nearly(X, 5, 0.5, metric)[0], core.knn(X, None, 5, metric=metric)[0])


@pytest.mark.parametrize("recall", [0, 1.1, np.nan, "high"])
def test_a_bad_recall(recall):
    with pytest.raises(ValueError, match="recall must be above 0 and at most 1"):
        kneighbors_graph(np.eye(4), 2, recall=recall)


def test_failed_allocations_and_ctrl_c(rng):
    X = embedded(300_000, 64, rng).astype(np.float32)
    with approximate():
        assert_survives_failed_allocations(lambda: nearly(X[:600], 5, 0.99, n_jobs=1))
    assert_ctrl_c_stops(lambda: nearly(X, 14, 0.99), after=1.5)
