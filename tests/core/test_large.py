"""Tables of more than 2^31 values, where any 32-bit offset would wrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coterie import KMeans, core, reference

pytestmark = pytest.mark.large
D, PERIOD, N_REPEATS, N_LAST = 64, 1021, 32_900, 500


def test_kmeans_and_distances_on_a_large_input(rng):
    # Repeats of one block, whose answer is that of the block with weights. The rows beyond 2^31
    # values end with a cluster of their own, which a wrapped offset could not find.
    groups = np.r_[np.arange(PERIOD) % 3, np.full(N_LAST, 3)]
    distinct = (rng.normal(size=(len(groups), D)) + 5 * groups[:, None]).astype(np.float32)
    origins = np.r_[np.tile(np.arange(PERIOD), N_REPEATS), PERIOD + np.arange(N_LAST)]
    X, start = distinct[origins], distinct[[0, 1, 2, PERIOD]]
    assert X.size - N_LAST * D > 2**31

    expected = reference.kmeans(distinct, start, sample_weight=np.bincount(origins))
    model = KMeans(4, init=start).fit(X)
    assert_array_equal(model.labels_, groups[origins])
    assert_allclose(model.cluster_centers_, expected.centers, rtol=1e-6)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-9)
    assert_array_equal(model.predict(X), model.labels_)

    for metric in ("euclidean", "manhattan", "cosine"):
        exact = reference.distance_matrix(distinct, start[3:], metric=metric)[origins]
        assert_allclose(core.distance_matrix(X, start[3:], metric=metric), exact, 1e-5, 1e-12)
    assert core.knn(X, distinct[-1:], 1)[0] == len(X) - 1

    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"first in row {len(X) - 1}"):
        model.predict(X)


def test_a_large_table_of_distances(rng):
    X = rng.normal(size=(46_400, 3)).astype(np.float32)
    table = core.distance_matrix(X)
    assert table.size > 2**31
    rows = np.r_[0:46_400:997, 46_250:46_400]
    assert_allclose(table[rows], reference.distance_matrix(X[rows], X), rtol=1e-5)
    assert_array_equal(table[:, -1], table[-1])
