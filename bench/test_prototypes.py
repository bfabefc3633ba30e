import numpy as np
import pytest

from coterie import ISODATA, BregmanKMeans, KMeans, KMedians, MiniBatchKMeans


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
