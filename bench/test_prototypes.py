import numpy as np
import pytest

from coterie import ISODATA, BregmanKMeans, KMeans, KMedians, KPrototypes, MiniBatchKMeans


@pytest.mark.parametrize(
    "model",
    [
        KMedians(32, max_iter=20, random_state=0),
        BregmanKMeans(32, divergence="kl", max_iter=20, random_state=0),
        ISODATA(32, max_iter=20, random_state=0),
        MiniBatchKMeans(32, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit(benchmark, blobs, model):
    benchmark(model.fit, np.abs(blobs(200_000, 16, 32)))


def test_refine(benchmark, blobs):
    benchmark(KMeans(100, refine=True, random_state=0).fit, blobs(100_000, 2, 100, spread=20))


def test_size_limits(benchmark, blobs):
    model = KMeans(50, min_size=1600, max_size=2500, max_iter=20, random_state=0)
    benchmark(model.fit, blobs(100_000, 8, 20))


def test_kprototypes(benchmark, blobs):
    X = blobs(100_000, 12, 10)
    X[:, 8:] = X[:, 8:].round()
    benchmark(KPrototypes(10, categorical_features=[8, 9, 10, 11], n_init=1, random_state=0).fit, X)
