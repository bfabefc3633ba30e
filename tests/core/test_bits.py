"""The boolean metrics, which count the bits of packed rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import coterie
from coterie import core, reference
from coterie._common import watch_routes
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    peak_growth,
    seeds,
)

BOUNDED = ["hamming", "jaccard", "dice", "rogerstanimoto", "sokalsneath"]
METRICS = [*BOUNDED, "russellrao", "yule"]
# Either side of a byte, of a word, and of the 31 words that a count in bytes can hold.
widths = st.sampled_from([1, 7, 8, 31, 32, 33, 167, 256, 992, 1000])
popcounts = st.sampled_from([None, "bytes"])


def fingerprints(n, d, seed=0):
    """Noisy copies of a few rows of any density, among them rows of zeros and of ones."""
    rng = np.random.default_rng(seed)
    parents = rng.random((9, d)) < np.linspace(0, 1, 9)[:, None]
    noise = rng.random((n, d)) < rng.choice([0, 0.02, 0.2], (n, 1))
    return parents[rng.integers(9, size=n)] ^ noise


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


@settings(max_examples=25)
@given(st.sampled_from(METRICS), st.sampled_from([1, 9, 49, 241]), widths, popcounts, seeds)
def test_tables_are_those_of_the_reference(isa, metric, n, d, popcount, seed):
    X, Y = np.split(fingerprints(n + 1 + seed % 50, d, seed), [n])[:: 1 if seed % 2 else -1]
    with watch_routes(popcount=popcount):
        found = at_any_thread_count(lambda n: core.distance_matrix(X, Y, metric=metric, n_jobs=n))
    assert_array_equal(found, reference.distance_matrix(X, Y, metric=metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [70, 9001])
def test_tables_are_those_of_scipy(isa, metric, d):
    X = fingerprints(60, d)
    X[:, 0] = True  # SciPy has no answer for two rows of zeros.
    assert_allclose(coterie.pairwise_distances(X[:25], X, metric), cdist(X[:25], X, metric), 1e-15)


@pytest.mark.parametrize("metric", ["jaccard", "dice", "sokalsneath", "yule"])
def test_rows_of_zeros_are_at_distance_0(metric):
    assert core.distance_matrix(np.zeros((1, 9)), np.zeros((1, 9)), metric=metric) == 0


@settings(max_examples=20)
@given(st.sampled_from(BOUNDED), st.sampled_from([2, 50, 530]), widths, popcounts, seeds)
def test_searches_give_the_bits_of_plain_blocks(isa, metric, n, d, popcount, seed):
    X, queries = np.split(fingerprints(n + [1, 17, 520][seed % 3], d, seed), [n])
    k = min(n - 1, 1 + seed % 40)
    for asked in (queries, None):
        with watch_routes(neighbors="blocks"):
            nearest = core.knn(X, asked, k, metric=metric)
            radius = nearest[1][0, -1]  # A pair lies at exactly the radius.
            within = core.radius_neighbors(X, asked, radius, metric=metric)
        options = {"metric": metric, "n_jobs": 1 + seed % 2}
        with watch_routes(neighbors="bits", popcount=popcount) as taken:
            assert_same(core.knn(X, asked, k, **options), nearest)
            assert_same(core.radius_neighbors(X, asked, radius, **options), within)
        assert taken["neighbors"] == ["bits"]
    with watch_routes(neighbors="bit_pairs", popcount=popcount) as taken:
        assert_same(core.radius_neighbors(X, None, radius, **options), within)
    assert taken["neighbors"] == ["bit_pairs"]


@pytest.mark.parametrize("metric", METRICS)
def test_searches_are_those_of_the_reference(metric):
    X = fingerprints(150, 45)
    assert_same(core.knn(X, None, 4, metric=metric), reference.knn(X, None, 4, metric=metric))
    for radius in (0, 0.3, 1, np.inf):
        assert_same(
            core.radius_neighbors(X, None, radius, metric=metric),
            reference.radius_neighbors(X, None, radius, metric=metric),
        )


METHODS = {
    "dbscan": lambda X, **on: coterie.DBSCAN(0.1, **on).fit(X).labels_,
    "sparse dbscan": lambda X, **on: coterie.DBSCAN(0.01, min_samples=2, **on).fit(X).labels_,
    "hdbscan": lambda X, **on: coterie.HDBSCAN(**on).fit(X).labels_,
    "optics": lambda X, **on: coterie.OPTICS(min_samples=90, **on).fit(X).reachability_,
    "single": lambda X, **on: core.linkage(X, "single", **on),
    "complete": lambda X, **on: core.linkage(X, "complete", **on),
    "medoids": lambda X, **on: coterie.KMedoids(5, random_state=0, **on).fit(X).predict(X),
    "silhouettes": lambda X, **on: coterie.silhouette_samples(X, np.arange(len(X)) % 3, **on),
    "duplicates": lambda X, **on: coterie.find_duplicates(X, 0.1, priority="neighbors", **on),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_methods_give_their_answers_on_the_table_of_distances(method, metric):
    X = fingerprints(560, 88)
    expected = METHODS[method](cdist(X, X, metric), metric="precomputed")
    assert_allclose(METHODS[method](X, metric=metric), expected, rtol=0, atol=1e-14)
    packed = np.packbits(X, axis=1)
    assert_allclose(
        METHODS[method](packed, metric=f"packed_{metric}"), expected, rtol=0, atol=1e-14
    )


@pytest.mark.parametrize("n_bytes", [1, 3, 8, 21])
def test_packed_rows_of_any_type_and_alignment(isa, n_bytes):
    X = fingerprints(50, 8 * n_bytes)
    packed = np.packbits(X, axis=1)
    shifted = np.r_[np.uint8(0), packed.ravel()][1:].reshape(packed.shape)
    for metric in ("hamming", "jaccard"):
        expected = reference.knn(X, None, 3, metric=metric)
        assert_same(reference.knn(packed, None, 3, metric=f"packed_{metric}"), expected)
        for rows in (packed, shifted, packed.tolist(), packed.astype(np.float16)):
            assert_same(core.knn(rows, None, 3, metric=f"packed_{metric}"), expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((2, 8), bool), r"pass numpy.packbits\(X, axis=1\), or use the metric 'hamming'"),
        (np.uint64([[1], [2**63]]), r"row 1 of X has 9.2.*pass X.view\(numpy.uint8\)"),
        (np.full((2, 8), -1, np.int8), "bytes from 0 to 255.*row 0 of X has -1"),
        ([[0.5]], "row 0 of X has 0.5"),
    ],
)
def test_rows_that_are_not_packed_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        coterie.pairwise_distances(rows, metric="packed_hamming")


def test_hamming_compares_other_values_with_bits():
    X = fingerprints(40, 20)
    for A, B in [(X, X * 2), (X * 0.5, X), (X * 1.0, X)]:
        search = coterie.NearestNeighbors(n_neighbors=40, metric="hamming").fit(A)
        assert_array_equal(search.kneighbors(B)[0], np.sort(cdist(1.0 * B, 1.0 * A, "hamming")))


@pytest.mark.parametrize("metric", ["hamming", "dice", "packed_jaccard"])
def test_a_saved_model_gives_the_same_neighbors(metric, tmp_path):
    X = fingerprints(60, 80)
    X = np.packbits(X, axis=1) if metric.startswith("packed") else X
    model = coterie.NearestNeighbors(metric=metric).fit(X)
    coterie.save(model, tmp_path / "model")
    assert_same(coterie.load(tmp_path / "model").kneighbors(X), model.kneighbors(X))


def test_packed_rows_are_read_in_place_and_booleans_take_a_bit_each():
    setup = """
        from coterie import core
        X = np.random.default_rng(0).integers(0, 2, (100_000, 512), np.uint8)
    """
    for job in ("X, X[:20], 3, metric='packed_jaccard'", "X.view(bool), X[:20], 3, metric='dice'"):
        assert peak_growth(setup, f"core.knn({job})") < 25e6


def test_failed_allocations():
    X = fingerprints(520, 40)
    assert_survives_failed_allocations(lambda: core.knn(X[:40], X, 2, metric="jaccard"))
    assert_survives_failed_allocations(lambda: core.radius_neighbors(X, None, 0, metric="dice"))


def test_ctrl_c(rng):
    X = rng.integers(0, 256, (400_000, 64), np.uint8)
    assert_ctrl_c_stops(lambda: core.knn(X, None, 5, metric="packed_hamming"))
