import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from coterie import GaussianMixture, KMeans
from coterie.core._blockwise import _blocks
from helpers import awkward, blobs, run_python, seeds, skip_under_a_sanitizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Makes an array a file that does not fit in memory, and has a few dozen rows in a block."""
    monkeypatch.setattr(_blocks, "fits_in_memory", lambda n_bytes: False)
    monkeypatch.setattr(_blocks, "CELLS_PER_BLOCK", 111)

    def mapped(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return mapped


@given(
    st.sampled_from(["normal", "blobs", "duplicates", "scales"]),
    st.sampled_from(["euclidean", "cosine"]),
    st.booleans(),
    seeds,
)
def test_kmeans_takes_the_steps_that_it_takes_in_memory(
    mapped, dtype, kind, metric, weighted, seed
):
    X = awkward(kind, 300, 3, dtype, seed)
    metric = "euclidean" if kind == "scales" else metric  # Its directions all but coincide.
    weights = np.random.default_rng(seed).integers(0, 3, 300) if weighted else None
    # Two centers start where no row is, and must be refilled.
    start = np.vstack([np.unique(X, axis=0)[::9][:4], np.full((2, 3), 1e9)])
    whole, streamed = (
        KMeans(len(start), init=start, metric=metric).fit(rows, sample_weight=weights)
        for rows in (X, mapped(X))
    )
    assert_array_equal(streamed.labels_, whole.labels_, strict=True)
    assert_allclose(
        streamed.cluster_centers_, whole.cluster_centers_, 1e3 * np.finfo(dtype).eps, strict=True
    )
    assert streamed.n_iter_ == whole.n_iter_
    assert streamed.inertia_ == pytest.approx(whole.inertia_, 1e-6)


def test_kmeans_far_from_the_origin(mapped):
    X = blobs(900, 2, 4) + 1.7e9
    whole, streamed = (KMeans(4, init=X[:4]).fit(rows) for rows in (X, mapped(X)))
    assert_array_equal(streamed.labels_, whole.labels_)
    assert_allclose(streamed.cluster_centers_, whole.cluster_centers_, 0, 1e-6)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_seeding_finds_the_clusters_and_repeats(mapped, init):
    X = blobs(600, 4, 5, spread=30)
    best = KMeans(5, refine=True, random_state=0).fit(X).inertia_
    one, two = (
        KMeans(5, init=init, n_init=1 if init != "random" else 20, random_state=0, n_jobs=n).fit(
            mapped(X)
        )
        for n in (1, 2)
    )
    assert one.inertia_ == pytest.approx(best)
    assert_array_equal(one.cluster_centers_, two.cluster_centers_)


def test_fewer_distinct_rows_than_clusters(mapped):
    X = np.tile([[0.1], [0.7]], (200, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, random_state=0).fit(mapped(X))
    assert model.n_iter_ < 5


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("distance", [0, 1e7])
def test_em_takes_the_steps_that_it_takes_in_memory(mapped, kind, distance):
    X, k = blobs(500, 3, 3) + 1e6, 1 if distance else 3
    precisions = {
        "full": np.tile(np.eye(3), (k, 1, 1)),
        "tied": np.eye(3),
        "diag": np.ones((k, 3)),
        "spherical": np.ones(k),
    }
    start = {
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k] + distance,
        "precisions_init": precisions[kind],
    }
    whole, streamed = (
        GaussianMixture(k, covariance_type=kind, **start).fit(
            rows, sample_weight=np.arange(500) % 3
        )
        for rows in (X, mapped(X))
    )
    assert_allclose(streamed.lower_bounds_, whole.lower_bounds_, 1e-9)
    assert_allclose(streamed.means_, whole.means_, 0, 1e-8)
    assert_allclose(streamed.covariances_, whole.covariances_, 1e-7)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_of_a_mixture(mapped, init):
    X = blobs(300, 2, 2, spread=9).astype(np.int16)
    whole = GaussianMixture(2, tol=1e-8, random_state=0).fit(X)
    streamed = GaussianMixture(
        2, init_params=init, n_init=3, tol=1e-8, max_iter=200, random_state=0
    )
    assert streamed.fit(mapped(X)).score(X) == pytest.approx(whole.score(X), abs=1e-4)


def test_errors_say_where_and_what_to_do(mapped):
    X = blobs(200, 3, 2)
    with pytest.raises(ValueError, match="need all rows in memory"):
        KMeans(2, refine=True).fit(mapped(X))
    X[80, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 \(first in row 6\).*counted from row 74"):
        KMeans(2).fit(mapped(X))


def test_a_limit_on_the_process_makes_it_stream(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux's limit on data")
    skip_under_a_sanitizer()
    path = tmp_path / "X.npy"
    np.save(path, np.arange(4_000_000, dtype=np.int8)[:, None] % 2)
    printed = run_python(f"""
        import re, resource, numpy as np
        from coterie import KMeans
        used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (150 << 20),) * 2)
        model = KMeans(2, init=[[0.2], [0.6]], n_jobs=2).fit(np.load({str(path)!r}, mmap_mode="r"))
        print(model.cluster_centers_.ravel(), model.labels_.sum())
    """)
    assert printed == "[0. 1.] 2000000"
