"""AutoClustering should take a tenth of the time of scikit-learn's search for k on 10,000 rows,
and at most five times that on a million."""

import pytest
import sklearn.cluster
import sklearn.metrics

import coterie

# At 2 the groups lie apart. At 0.8 they overlap, and the nearest sampled row gives each label.
spreads = pytest.mark.parametrize("spread", [2.0, 0.8])


@spreads
@pytest.mark.parametrize("n", [10_000, 1_000_000])
def test_auto_clustering(benchmark, blobs, n, spread):
    benchmark.pedantic(
        coterie.AutoClustering(random_state=0).fit, [blobs(n, 20, 8, spread)], rounds=3
    )


@spreads
def test_scikit_learn_s_search_by_silhouette(benchmark, blobs, spread):
    def search(X):
        for k in range(2, 21):
            labels = sklearn.cluster.KMeans(k, random_state=0).fit_predict(X)
            sklearn.metrics.silhouette_score(X, labels)

    benchmark.pedantic(search, [blobs(10_000, 20, 8, spread)], rounds=1)


def test_auto_clustering_of_embeddings(benchmark, embeddings):
    model = coterie.AutoClustering(metric="cosine", random_state=0)
    benchmark.pedantic(model.fit, [embeddings(80_000)[0]], rounds=3)


@pytest.mark.parametrize("kind", [coterie.Genie, coterie.Lumbermark])
@pytest.mark.parametrize(("n", "d"), [(500_000, 2), (20_000, 20)])
def test_cutting_a_spanning_tree(benchmark, blobs, kind, n, d):
    benchmark(kind(30).fit, blobs(n, d, 30, 8.0))
