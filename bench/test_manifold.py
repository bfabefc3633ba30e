import pytest

import coterie


@pytest.mark.parametrize("n_components", [2, 5])
def test_umap(benchmark, embeddings, n_components):
    model = coterie.UMAP(n_components=n_components, metric="cosine", random_state=0)
    benchmark(model.fit, embeddings(80_000)[0])


def test_umap_of_a_million_narrow_rows(benchmark, blobs):
    benchmark.pedantic(coterie.UMAP(random_state=0).fit, (blobs(1_000_000, 4, 30),))


def test_new_rows(benchmark, embeddings):
    X = embeddings(30_000)[0]
    benchmark(coterie.UMAP(metric="cosine", random_state=0).fit(X[:20_000]).transform, X[20_000:])
