import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from coterie import NearestNeighbors, core, reference
from coterie._common import watch_routes
from coterie.core._neighbors import query_pairs, tally_within
from helpers import (
    KINDS,
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
    seeds,
    widths,
)

ROUTES = ["kd_tree", "brute"]
metrics = st.sampled_from(
    ["euclidean", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "hamming"]
)


def assert_matches_reference(X, queries, k, **options):
    """Both queries give the reference's bits, with a pair at exactly the radius."""
    indices, distances = at_any_thread_count(
        lambda n_jobs: core.knn(X, queries, k, n_jobs=n_jobs, **options)
    )
    expected = reference.knn(X, queries, k, **options)
    assert_array_equal(indices, expected[0])
    assert_array_equal(distances, expected[1])
    radius = distances[0, -1]
    found = at_any_thread_count(
        lambda n_jobs: core.radius_neighbors(X, queries, radius, n_jobs=n_jobs, **options), (1, 3)
    )
    for ours, plain in zip(
        found, reference.radius_neighbors(X, queries, radius, **options), strict=True
    ):
        assert_array_equal(ours, plain)


@pytest.mark.parametrize("algorithm", ROUTES)
@given(metrics, kinds, lengths, lengths, widths, st.sampled_from([1, 3, 10, 40]), seeds)
def test_queries(isa, dtype, algorithm, metric, kind, n, m, d, k, seed):
    X, queries = np.split(awkward(kind, n + min(m, 500_000 // (n * d) + 1), d, dtype, seed), [n])
    assert_matches_reference(X, queries, min(k, n), metric=metric, algorithm=algorithm)


@pytest.mark.parametrize("algorithm", ROUTES)
@given(
    metrics,
    kinds,
    st.sampled_from([2, 33, 260]),
    st.sampled_from([1, 2, 3, 5, 13]),
    st.sampled_from([1, 5, 33]),
    seeds,
)
def test_rows_against_themselves(isa, dtype, algorithm, metric, kind, n, d, k, seed):
    assert_matches_reference(
        awkward(kind, n, d, dtype, seed), None, min(k, n - 1), metric=metric, algorithm=algorithm
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("d", "metric"), [(3, "euclidean"), (14, "euclidean"), (45, "cosine"), (14, "correlation")]
)
def test_each_route_gives_the_bits_of_plain_blocks(isa, dtype, kind, d, metric):
    X, queries = np.split(awkward(kind, 2100, d, dtype, d), [2000])
    with watch_routes(neighbors="blocks") as taken:
        expected = core.knn(X, queries, 6, metric=metric)
    assert taken["neighbors"] == ["blocks"]
    for route in ["tree", "filter", "screen", *["packets"] * (metric == "euclidean")]:
        with watch_routes(neighbors=route) as taken:
            assert_array_equal(core.knn(X, queries, 6, metric=metric), expected)
        assert taken["neighbors"] == [route]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "metric"), [(3, "euclidean"), (45, "euclidean"), (45, "cosine")])
def test_each_route_tallies_the_classes_of_the_listed_neighbors(isa, dtype, kind, d, metric):
    X, queries = np.split(awkward(kind, 560, d, dtype, d), [500])
    classes = np.arange(500) % 3
    radius = reference.knn(X, queries[:1], 200, metric=metric)[1][0, -1]
    found = reference.radius_neighbors(X, queries, radius, metric=metric)
    lists = np.split(classes[found.indices], found.indptr[1:-1])
    expected = [np.bincount(each, minlength=3) for each in lists]
    pairs = query_pairs(X, queries, metric, None, 2)
    for route in ["blocks", "filter", "screen"]:
        with watch_routes(neighbors=route):
            tally = tally_within(pairs, None, radius, classes, 3, 2)
        assert_array_equal(tally, expected)


def test_verbose_2_prints_the_route(capsys):
    NearestNeighbors(verbose=2).fit(blobs(600, 2, 3)).kneighbors()
    assert "kneighbors: neighbors route: packets" in capsys.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("d", "k", "metric"),
    [(2, 1, "euclidean"), (3, 12, "chebyshev"), (5, 255, "manhattan"), (2, 6, "haversine")],
)
def test_queries_that_share_walks(isa, kind, d, k, metric):
    X, queries = np.split(awkward(kind, 1403, d, np.float64, k), [800])
    if metric == "haversine":
        X, queries = np.sin(X), np.sin(queries)
    for asked in (queries, None):
        with watch_routes() as taken:
            by_tree, plain = (core.knn(X, asked, k, metric=metric, algorithm=how) for how in ROUTES)
        assert taken["neighbors"][0] == "packets"
        assert_array_equal(by_tree, plain)


@pytest.mark.parametrize("jitter", [1e-5, 1e-7, 1e-16])
@pytest.mark.parametrize("k", [2, 4, 8])
def test_distances_that_differ_only_in_their_last_digits(isa, rng, jitter, k):
    grid = rng.permutation(np.mgrid[:15, :15].reshape(2, -1).T)
    assert_matches_reference(
        grid + jitter * rng.normal(size=grid.shape), None, k, algorithm="kd_tree"
    )


def test_distances_whose_squares_underflow(isa, rng):
    X = rng.normal(size=(200, 2)) * 10.0 ** rng.choice([-170, -158, -153, 0], (200, 1))
    assert_matches_reference(X, None, 5, algorithm="kd_tree")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@given(kinds, st.sampled_from([9, 260]), widths, seeds)
def test_sparse_rows(isa, dtype, metric, kind, n, d, seed):
    both = awkward(kind, n + 20, d, dtype, seed) * (
        np.random.default_rng(seed).random((n + 20, d)) < 0.4
    )
    X, queries = np.split(both, [n])
    assert_matches_reference(scipy.sparse.csr_array(X), queries, 4, metric=metric)


@pytest.mark.parametrize("algorithm", ROUTES)
@pytest.mark.parametrize("metric", ["haversine", "mahalanobis", "seuclidean", "minkowski"])
def test_other_metrics(isa, algorithm, metric, rng):
    X, queries = np.split(rng.uniform(-1.5, 1.5, (700, 2)), [600])
    options = {"metric": metric, "metric_params": {"p": 3} if metric == "minkowski" else None}
    found, expected = (
        core.knn(X, queries, 7, algorithm=algorithm, **options),
        reference.knn(X, queries, 7, **options),
    )
    assert_array_equal(found[0], expected[0])
    assert_allclose(found[1], expected[1], rtol=1e-11)
    within = core.radius_neighbors(X, queries[:1], found[1][0, -1], algorithm=algorithm, **options)
    assert_array_equal(within.indices, found[0][0])


@given(kinds, st.sampled_from([0.5, 1.5, 3, 40.5]), st.sampled_from([1, 2, 3, 5]), seeds)
def test_a_tree_under_any_power_gives_the_bits_of_brute_force(isa, dtype, kind, p, d, seed):
    X = awkward(kind, 300, d, dtype, seed)
    options = {"metric": "minkowski", "metric_params": {"p": p}}
    brute, tree = (
        core.knn(X, X[:40] + 0.25, 4, algorithm=name, **options) for name in ("brute", "kd_tree")
    )
    assert_array_equal(brute, tree)
    radius = float(np.median(brute[1]))
    brute, tree = (
        core.radius_neighbors(X, None, radius, algorithm=name, **options)
        for name in ("brute", "kd_tree")
    )
    for pair in zip(brute, tree, strict=True):
        assert_array_equal(*pair)


def test_precomputed_tables_and_graphs(rng):
    table = rng.integers(0, 9, (50, 50)).astype(float)
    graph = scipy.sparse.csr_array(table + 1)
    graph.data -= 1  # Stored zeros are distances.
    for given_as in (table, graph):
        assert_matches_reference(given_as, None, 5, metric="precomputed")
        assert_matches_reference(given_as, given_as[:7], 5, metric="precomputed")
    with pytest.raises(ValueError, match="row 0 has only 0 neighbors in precomputed graph"):
        core.knn(scipy.sparse.eye_array(4), None, 2, metric="precomputed")


def test_one_query_is_shared_among_threads(rng):
    X = rng.integers(0, 2, (30_000, 16)).astype(float)
    for k in (5, 300):
        assert_matches_reference(X, X[:1], k)


def test_many_queries_agree_with_scipy():
    X, queries = np.split(blobs(60_000, 3, 9), [50_000])
    distances, indices = KDTree(X).query(queries, 4)
    assert_array_equal(core.knn(X, queries, 4), (indices, distances))


def test_a_heap_of_duplicates_is_not_searched_by_each_query():
    X = np.repeat([[0.1, 0.2], [0.4, 0.7]], 300_000, axis=0)
    indices, _ = core.knn(X, X + 0.01, 2)
    assert_array_equal(indices, np.repeat([[0, 1], [300_000, 300_001]], 300_000, axis=0))


def test_geometric_spacing_does_not_deepen_the_tree():
    X = 1.01 ** -np.arange(30_000.0)[:, None]
    assert_array_equal(core.knn(X, None, 1, algorithm="kd_tree")[0][:-1, 0], np.arange(1, 30_000))


def test_results_that_cannot_fit_are_refused(rng):
    X = rng.random((400_000, 2))
    with pytest.raises(MemoryError, match="smaller radius"):
        core.radius_neighbors(X, None, 2)
    with pytest.raises(MemoryError, match="in batches"):
        core.knn(X, None, 300_000)


@pytest.mark.parametrize("algorithm", ROUTES)
def test_failed_allocations(algorithm):
    X = blobs(4200, 13, 3)
    assert_survives_failed_allocations(lambda: core.knn(X[:300], X, 2, algorithm=algorithm))
    assert_survives_failed_allocations(
        lambda: core.radius_neighbors(X[:300], None, 1, algorithm=algorithm)
    )


@pytest.mark.parametrize("algorithm", ROUTES)
def test_ctrl_c(algorithm, rng):
    X = rng.random((600_000, 24), np.float32)
    assert_ctrl_c_stops(lambda: core.knn(X, None, 5, algorithm=algorithm), after=0.6)


@pytest.mark.parametrize("d", [13, 16, 40])
def test_rows_too_long_for_short_byte_products(isa, rng, d):
    """Corners of the box have the largest products that bytes can give."""
    X = rng.uniform(-1, 1, (4300, d))
    X[:600] = np.sign(X[:600]) * rng.uniform(0.97, 1, (600, d))
    X[600:900] = rng.uniform(0.9, 1, (300, d))
    queries = X[500:1100] * 0.99
    with watch_routes(neighbors="screen") as taken:
        found = core.knn(X, queries, 21)[0]
    assert taken["screen_depth"] == ["unrotated"]
    assert_array_equal(found, KDTree(X).query(queries, 21)[1])


@pytest.mark.parametrize("kind", KINDS)
def test_threads_that_share_a_split_build_the_same_tree(isa, kind):
    X = awkward(kind, 70_001, 3, np.float64, 0)
    found = at_any_thread_count(
        lambda n_jobs: core.knn(X, X[:400], 3, algorithm="kd_tree", n_jobs=n_jobs), (1, 9)
    )
    assert_array_equal(found, core.knn(X, X[:400], 3, algorithm="brute"))
