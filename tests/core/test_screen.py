"""The screen under wide searches never changes a bit of an answer."""

import functools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from wide_rows import KINDS, OFF, embedded, hostile, screen

import coterie
from coterie import core, reference
from coterie._common import watch_routes
from coterie._native import extension
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    peak_growth,
    seeds,
)


def unlike(X):
    """Queries that no sample of X describes."""
    noise = np.random.default_rng(0).normal(size=(30, X.shape[1])) * np.median(np.abs(X))
    return np.vstack([X[:30], X[:20, ::-1], -X[:20], noise, noise * 1e4, 0 * X[:1]]).astype(X.dtype)


def usual_radius(X, metric):
    return max(np.median(core.knn(X, X[:20], 4, metric=metric)[1][:, -1]), 1e-300)


JOBS = {
    "knn": lambda X, metric, **on: core.knn(X, None, 7, metric=metric, **on),
    "queries": lambda X, metric, **on: core.knn(X, unlike(X), 5, metric=metric, **on),
    "radius": lambda X, metric, **on: core.radius_neighbors(
        X, None, usual_radius(X, metric), metric=metric, **on
    ),
    "dbscan": lambda X, metric, **on: core.dbscan(
        X, usual_radius(X, metric), 4, metric=metric, **on
    ),
    "single": lambda X, metric, **on: (core.linkage(X, "single", metric=metric, **on),),
    "hdbscan": lambda X, metric, **on: (
        core.hdbscan(X, 5, min_samples=4, metric=metric, **on).linkage_matrix,
    ),
    "ward": lambda X, _, **on: (core.linkage(X, "ward", **on),),
    "seeds": lambda X, metric, **on: (core.kmeans_seeds(X, 20, random_state=0, **on),),
    "nearest": lambda X, metric, **on: core.nearest_center(unlike(X), X[:60], metric=metric, **on),
    "step": lambda X, metric, **on: core.lloyd_step(X, X[:60], metric=metric, **on),
    "kmeans": lambda X, metric, **on: core.kmeans(X, X[:50], metric=metric, max_iter=6, **on),
}


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("job", JOBS)
@given(
    kind=st.sampled_from(KINDS),
    n=st.sampled_from([100, 239, 481, 730]),
    d=st.sampled_from([64, 65, 97, 130]),
    depth=st.sampled_from([16, 32, 64]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    seed=seeds,
)
@settings(max_examples=settings().max_examples // 2)
def test_the_screen_changes_no_bit(isa, dtype, job, kind, n, d, depth, metric, seed):
    X = hostile(kind, n, d, dtype, seed)
    if kind == "zero rows" and job in ("single", "nearest", "step", "kmeans"):
        metric = "euclidean"  # Under cosine these refuse such rows, or such centers.
    with screen(OFF) as taken:
        expected = JOBS[job](X, metric)
    assert "screen_depth" not in taken
    with screen(depth):
        assert_same(JOBS[job](X, metric), expected)


@pytest.mark.parametrize("job", ["knn", "queries", "radius", "dbscan", "single", "hdbscan"])
@given(
    kind=st.sampled_from(KINDS),
    n=st.sampled_from([100, 481]),
    d=st.sampled_from([13, 16, 37, 300]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    seed=seeds,
)
@settings(max_examples=settings().max_examples // 4 + 1)
def test_unrotated_heads_change_no_bit(isa, dtype, job, kind, n, d, metric, seed):
    X = hostile(kind, n, d, dtype, seed)
    if kind == "zero rows" and job == "single":
        metric = "euclidean"
    with screen(OFF):
        expected = JOBS[job](X, metric)
    with screen("unrotated") as taken:
        assert_same(JOBS[job](X, metric), expected)
    # Rows that are mostly equal, or vanish in floats, can have no screen.
    assert kind in ("pixels", "tiny") or taken["screen_depth"] == ["unrotated"]


@pytest.mark.parametrize("job", JOBS)
def test_each_job_goes_through_it_alike_at_any_thread_count(job):
    X = hostile("duplicates", 5000 if job == "seeds" else 1000, 96, np.float32, 0)
    with screen(32) as taken:
        at_any_thread_count(lambda n_jobs: tuple(JOBS[job](X, "euclidean", n_jobs=n_jobs)))
    assert taken["screen_depth"] == ["32"]


@pytest.mark.parametrize("kind", KINDS)
def test_neighbors_are_those_of_brute_force_at_a_size_that_switches_it_on(kind):
    X = hostile(kind, 9000, 128, np.float64, 0)
    checked = np.r_[np.arange(0, len(X), 60), np.abs(X).max(axis=1).argsort()[-6:]]
    with watch_routes() as taken:
        indices, distances = core.knn(X, None, 6)
    assert "screen_depth" in taken or extension.current_isa() == "baseline"
    table = cdist(X[checked], X)
    table[np.arange(len(checked)), checked] = np.inf
    assert_allclose(distances[checked], np.sort(table)[:, :6], rtol=1e-13)
    assert_allclose(np.take_along_axis(table, indices[checked], 1), distances[checked], rtol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_near_blocks_and_guessed_radii_lose_no_neighbor(kind, metric):
    X = hostile(kind, 2650, 64, np.float32, 1)  # Twelve blocks, of which the last is nearly empty.
    with screen(OFF):
        expected = core.knn(X, None, 12, metric=metric)
    with screen(32) as taken:
        assert_same(core.knn(X, None, 12, metric=metric), expected)
    assert taken["neighbors"] == ["screen_pairs"]


def test_embeddings_are_rotated_noise_is_not_and_few_rows_are_filtered(rng):
    if extension.current_isa() == "baseline":
        pytest.skip("without byte products the screen never pays")

    def routes(rows):
        with watch_routes() as taken:
            core.knn(rows, None, 10)
        return taken

    X = embedded(12_000, 256, rng).astype(np.float32)
    assert int(routes(X)["screen_depth"][0]) <= 128
    assert routes(rng.normal(size=(6000, 256)))["screen_depth"] == ["unrotated"]
    assert routes(X[:300]) == {"neighbors": ["filter"]}


@functools.cache
def rows_and_reference_labels(dtype):
    X = hostile("plain", 800, 96, dtype, 0)
    return X, reference.kmeans(X, X[:60], max_iter=8).labels


def test_wide_kmeans_is_the_reference_s(isa, dtype):
    X, expected = rows_and_reference_labels(dtype)
    with screen(32) as taken:
        found = core.kmeans(X, X[:60], max_iter=8)
    assert taken["screen_depth"] == ["32"]
    assert_array_equal(found.labels, expected)


@pytest.mark.parametrize("estimator", [coterie.MiniBatchKMeans, coterie.BisectingKMeans])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_variants_of_kmeans_keep_their_bits(estimator, metric):
    X, fits = hostile("plain", 1500, 96, np.float32, 0), []
    for depth in (OFF, 32):
        with screen(depth):
            model = estimator(12, metric=metric, random_state=0).fit(X)
            fits.append((model.labels_, model.cluster_centers_, model.predict(unlike(X))))
    assert_same(*fits)


@pytest.mark.parametrize("job", JOBS)
def test_failed_allocations(job):
    X = hostile("plain", 130, 64, np.float32, 0)
    with screen(16):
        assert_survives_failed_allocations(lambda: JOBS[job](X, "euclidean", n_jobs=1))


@pytest.mark.parametrize(
    "job",
    [
        lambda X: core.knn(X, None, 10),
        lambda X: core.dbscan(X, 0.5, 5),
        lambda X: core.linkage(X, "single"),
        lambda X: core.linkage(X, "ward"),
        lambda X: core.kmeans(X, X[:8000], tol=0),
        lambda X: core.kmeans_seeds(X, 8000, random_state=0),
    ],
)
def test_ctrl_c(job, rng):
    X = embedded(80_000, 128, rng).astype(np.float32)
    with screen(64):
        assert_ctrl_c_stops(lambda: job(X), after=0.5)


def test_it_takes_a_byte_and_a_half_for_each_value():
    setup = """
        from coterie import core
        from coterie._common import watch_routes
        X = np.random.default_rng(0).random((100_000, 256), np.float32).astype(np.float16)
        forcing = watch_routes(screen_depth=1024)
        forcing.__enter__()
    """
    growth = peak_growth(setup, "core.kmeans(X, X[:64], max_iter=2, n_jobs=2)")
    assert growth < 100_000 * (1.5 * 256 + 64) + 25e6


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("k", [1, 10, 700])
def test_the_inverted_index_finds_what_the_dense_search_does(isa, dtype, rng, signed, k):
    # Counts of words, of which a few are in most rows. Some rows are empty, and many are equal.
    counts = rng.poisson(1.5 / np.arange(1, 601), (1300, 600)) * (rng.random((1300, 1)) < 0.97)
    X = (counts * rng.choice([-1, 1] if signed else [1], counts.shape)).astype(dtype)
    X[::7] = X[3]
    sparse = scipy.sparse.csr_array(X)
    with watch_routes() as taken:
        found = at_any_thread_count(
            lambda n_jobs: tuple(core.knn(sparse, None, k, metric="cosine", n_jobs=n_jobs))
        )
    assert taken["neighbors"] == ["inverted"]
    assert_same(found, core.knn(X, None, k, metric="cosine"))
    assert_same(
        core.radius_neighbors(sparse, sparse[:500], 0.3, metric="cosine"),
        core.radius_neighbors(X, X[:500], 0.3, metric="cosine"),
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "n_trials"), [(4, None), (9, 3), (40, 14), (150, None)])
def test_seeds_from_bounded_gains_are_those_from_measured_ones(isa, dtype, kind, d, n_trials):
    X = hostile(kind, 4500, d, dtype, 0)
    options = {"n_local_trials": n_trials, "random_state": 0}
    # Weighted rows are all measured, and a power of two changes no comparison.
    measured = core.kmeans_seeds(X, 33, sample_weight=np.full(len(X), 2.0), **options)
    assert_array_equal(core.kmeans_seeds(X, 33, **options), measured)
