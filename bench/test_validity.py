import numpy as np
import pytest
from matplotlib.figure import Figure

import coterie
from coterie import plot


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "n"),
    [
        ("silhouette_score", 20_000),
        ("dunn_score", 20_000),
        ("cluster_summary", 1_000_000),
        ("davies_bouldin_score", 1_000_000),
        ("calinski_harabasz_score", 1_000_000),
    ],
)
def test_score(benchmark, blobs, name, n, dtype):
    benchmark(getattr(coterie, name), blobs(n, 16, 26, dtype=dtype), np.arange(n) % 26)


def test_hopkins(benchmark, blobs):
    benchmark(coterie.hopkins, blobs(10_000, 4, 5), random_state=0)


def test_gap_statistic(benchmark, blobs):
    benchmark(coterie.gap_statistic, blobs(5000, 2, 15), range(1, 21), 10, random_state=0)


def test_a_picture_of_a_million_rows(benchmark, blobs):
    X, labels = blobs(1_000_000, 16, 8), np.arange(1_000_000) % 8
    benchmark(
        lambda: plot.clusters(X, labels, ax=Figure().subplots()).figure.draw_without_rendering()
    )
