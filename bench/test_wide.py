"""Jobs on rows like sentence embeddings, and like tf-idf."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer

import coterie


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("k", [100, 1000, 8192])
def test_kmeans(benchmark, embeddings, k, dtype):
    X = embeddings(80_000)[0].astype(dtype)
    benchmark(coterie.KMeans(k, init=X[:k], max_iter=10).fit, X)


def test_seeding(benchmark, embeddings):
    benchmark(coterie.kmeans_plusplus, embeddings(80_000)[0], 150, random_state=0)


def test_codebooks(benchmark, embeddings):
    problems = embeddings(65_536)[0].reshape(-1, 48, 8).transpose(1, 0, 2)[:8].copy()
    benchmark(coterie.kmeans_batch, problems, 256, max_iter=25, random_state=0)


@pytest.mark.parametrize(
    ("n", "model"),
    [
        (40_000, coterie.KNeighborsTransformer(n_neighbors=14, metric="cosine")),
        (30_000, coterie.DBSCAN(0.15, min_samples=2, metric="cosine")),
        (12_000, coterie.HDBSCAN(10, 5)),
        (12_000, coterie.AgglomerativeClustering()),
        (12_000, coterie.AgglomerativeClustering(linkage="average")),
        (8_000, coterie.SVC()),
        (60_000, coterie.LogisticRegression()),
    ],
    ids=str,
)
def test_fit(benchmark, embeddings, n, model):
    benchmark(getattr(model, "fit_transform", model.fit), *embeddings(n))


def test_similar_documents(benchmark):
    n, rng = 50_000, np.random.default_rng(0)
    words = (40_000 ** rng.random(12 * n)).astype(int)  # Zipf's law.
    counts = scipy.sparse.csr_array((np.ones(12 * n), (np.arange(12 * n) // 12, words)))
    X = TfidfTransformer().fit_transform(counts)
    benchmark(coterie.kneighbors_graph, X, 10, metric="cosine")
