import numpy as np
import pytest

from coterie import HierarchicalKMeans


@pytest.mark.parametrize("k", [256, 2048, 16_384])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_many_centers(benchmark, embeddings, k, dtype):
    model = HierarchicalKMeans(k, metric="cosine", random_state=0)
    benchmark(model.fit, embeddings(200_000)[0].astype(dtype))


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("share", [0, 0.5])
def test_equal_rows(benchmark, embeddings, balanced, share):
    X = embeddings(100_000)[0]
    X[: int(share * len(X))] = X[0]
    benchmark(HierarchicalKMeans(2048, balanced=balanced, random_state=0).fit, X)


def test_narrow_rows(benchmark, blobs):
    benchmark(HierarchicalKMeans(50_000, random_state=0).fit, blobs(1_000_000, 3, 20))


@pytest.mark.parametrize("recall", [0.9, 0.99, 1])
def test_predict(benchmark, embeddings, recall):
    X = embeddings(100_000)[0]
    model = HierarchicalKMeans(8192, random_state=0).fit(X).set_params(recall=recall)
    benchmark(model.predict, X)
