import numpy as np
import pytest

import coterie
from coterie.core._data import as_rows, distinct_rows, thread_count


@pytest.mark.parametrize("recall", [0.9, 0.99])
def test_approximate_graph(benchmark, embeddings, recall):
    benchmark(coterie.kneighbors_graph, embeddings(80_000)[0], 14, recall=recall, random_state=0)


def test_leiden(benchmark, embeddings):
    graph = coterie.kneighbors_graph(embeddings(80_000)[0], 14, recall=0.9, random_state=0)
    benchmark(coterie.Leiden(affinity="precomputed", random_state=0).fit, graph.maximum(graph.T))


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize(("n", "affinity"), [(20_000, "nearest_neighbors"), (4_000, "rbf")])
def test_spectral(benchmark, embeddings, n, affinity):
    model = coterie.SpectralClustering(26, affinity=affinity, random_state=0)
    benchmark(model.fit, embeddings(n)[0])


def test_dbcv(benchmark, blobs):
    X = blobs(20_000, 8, 10)
    benchmark(coterie.dbcv_score, X, coterie.KMeans(10, random_state=0).fit_predict(X))


def test_memberships(benchmark, blobs):
    benchmark(coterie.HDBSCAN(50).fit(blobs(100_000, 4, 30, 8.0)).membership_vectors)


@pytest.mark.parametrize("method", ["neighbors", "leiden", "hdbscan"])
@pytest.mark.parametrize("share", [0, 0.3])
def test_blank_embeddings(benchmark, embeddings, method, share):
    X = embeddings(20_000)[0].copy()
    X[np.random.default_rng(0).random(len(X)) < share] = 0
    jobs = {
        "neighbors": coterie.KNeighborsTransformer(n_neighbors=10).fit_transform,
        "leiden": coterie.Leiden(random_state=0).fit,
        "hdbscan": coterie.HDBSCAN().fit,
    }
    benchmark(jobs[method], X)


@pytest.mark.parametrize(("n", "d"), [(2_000_000, 3), (100_000, 384)])
@pytest.mark.parametrize("n_values", [5, 10**6])
def test_distinct_rows(benchmark, n, d, n_values):
    X = np.random.default_rng(0).integers(n_values, size=(n, d)).astype(np.float32)
    benchmark(distinct_rows, as_rows(X, "X", 1), thread_count(None))
