import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import BisectingKMeans, MiniBatchKMeans, core, load, reference, save
from helpers import at_any_thread_count, blobs, seeds

metrics = st.sampled_from(["euclidean", "cosine"])


def problem(seed, dtype, weighted):
    X = blobs(150, 5, 4, seed).astype(dtype)
    X[7] = 0
    return X, np.random.default_rng(seed).integers(0, 3, 150) if weighted else None


@settings(max_examples=10)
@given(seeds, metrics, st.booleans(), st.sampled_from([0, 0.3]), st.sampled_from([0, 1e-3]))
def test_minibatches_match_the_reference(isa, dtype, seed, metric, weighted, ratio, tol):
    X, weights = problem(seed, dtype, weighted)
    options = {"sample_weight": weights, "metric": metric, "batch_size": 25, "max_iter": 5}
    options |= {"reassignment_ratio": ratio, "tol": tol, "random_state": seed}
    start = np.r_[X[:5], 1000 * X[:1]]  # The last one is left empty, unless it is moved.
    start[-1] += 1
    expected = reference.minibatch_kmeans(X, start, **options)
    found = at_any_thread_count(
        lambda n: core.minibatch_kmeans(X, start, n_jobs=n, **options).means
    )
    assert_allclose(found.centers, expected.means.centers, atol=1e-9)
    assert_array_equal(found.counts, expected.means.counts)
    assert found.n_steps == expected.means.n_steps


@settings(max_examples=8)
@given(seeds, metrics, st.booleans(), st.sampled_from(["random", "k-means++"]), st.booleans())
def test_bisecting_matches_the_reference(isa, dtype, seed, metric, weighted, init, by_size):
    X, weights = problem(seed, dtype, weighted)
    options = {"sample_weight": weights, "metric": metric, "init": init, "by_size": by_size}
    options |= {"n_init": 2, "random_state": seed}
    expected = reference.bisecting_kmeans(X, 5, **options)
    found = at_any_thread_count(lambda n: core.bisecting_kmeans(X, 5, n_jobs=n, **options))
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(found.children, expected.children)
    assert_allclose(found.centers, expected.centers, rtol=1e-6, atol=1e-12)
    assert found.inertia == pytest.approx(expected.inertia)


@pytest.mark.parametrize("kind", [MiniBatchKMeans, BisectingKMeans])
def test_under_cosine_only_directions_count(kind, tmp_path):
    X = blobs(600, 6, 4)
    lengths = 2.0 ** np.random.default_rng(0).integers(-9, 9, (600, 1))
    model, stretched = (kind(4, metric="cosine", random_state=0).fit(x) for x in (X, X * lengths))
    assert_array_equal(model.cluster_centers_, stretched.cluster_centers_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert model.inertia_ == pytest.approx(model.transform(X)[np.arange(600), model.labels_].sum())
    save(model, tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict(X * lengths), model.labels_)


def test_a_stream_under_cosine_ends_at_the_mean_direction():
    model = (
        MiniBatchKMeans(1, metric="cosine").partial_fit([[9.0, 0]]).partial_fit([[0, 0.1], [0, 0]])
    )
    assert_allclose(model.cluster_centers_, [[0.5**0.5] * 2])


@settings(max_examples=10)
@given(seeds, st.sampled_from(["euclidean", "manhattan", "cosine"]), st.sampled_from([1, 1.5]))
def test_hdbscan_predictions_match_the_reference(isa, dtype, seed, metric, alpha):
    X, queries = np.split(blobs(200, 3, 4, seed).astype(dtype), [140])
    options = {"metric": metric, "alpha": alpha}
    given = X, queries, core.hdbscan(X, 6, **options), 6
    found = at_any_thread_count(lambda n: core.hdbscan_predict(*given, n_jobs=n, **options))
    assert_array_equal(found, reference.hdbscan_predict(*given, **options))
