import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from coterie import KMeans, core, reference
from coterie._common import watch_routes
from coterie._native import extension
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

BOUNDS = ["hamerly", "elkan", "bundles"]
cluster_counts = st.sampled_from([1, 2, 5, 9, 17, 50])


def problem(kind, n, d, k, dtype, seed):
    """Rows, a start among them that may repeat one, and weights or None."""
    X, rng = awkward(kind, n, d, dtype, seed), np.random.default_rng(seed)
    weights = rng.integers(0, 4, n) / 2 + (np.arange(n) == 0) if seed % 2 else None
    return X, X[rng.integers(n, size=min(k, n))], weights


def with_bounds(bounds, X, start, weights=None, max_iter=300, n_jobs=2):
    """Fit with these bounds forced, and check that they ran."""
    with watch_routes(kmeans=bounds) as taken:
        fit = core.kmeans(X, start, sample_weight=weights, max_iter=max_iter, tol=0, n_jobs=n_jobs)
    # Bundles are made after the first iteration, and sparse rows have only Hamerly's bounds.
    ran = ["hamerly", "bundles"][: fit.n_iter] if bounds == "bundles" else [bounds]
    assert taken["kmeans"] == (["hamerly"] if scipy.sparse.issparse(X) else ran)
    return fit


def assert_same_fit(found, expected):
    assert_array_equal(found.labels, expected.labels)
    assert (found.n_iter, found.n_occupied) == (expected.n_iter, expected.n_occupied)
    assert found.centers.dtype == expected.centers.dtype
    tolerance = 4 * np.finfo(found.centers.dtype).eps
    assert_allclose(found.centers, expected.centers, rtol=tolerance, atol=1e-15)
    assert found.inertia == pytest.approx(expected.inertia, rel=1e-9, abs=1e-20)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@given(kinds, lengths, widths | st.sampled_from([130, 300]), cluster_counts, seeds)
def test_one_assignment(isa, dtype, metric, container, kind, n, d, k, seed):
    X, centers, weights = problem(kind, n, d, k, dtype, seed)
    centers = centers + (metric == "cosine") * ~centers.any(axis=1, keepdims=True)
    labels, costs = core.nearest_center(container(X), centers, metric=metric)
    expected = reference.nearest_center(X, centers, metric=metric)
    assert_array_equal(labels, expected[0])
    assert_allclose(costs, expected[1], rtol=1e-11)

    options = {"sample_weight": weights, "metric": metric}
    step = at_any_thread_count(
        lambda n_jobs: core.lloyd_step(container(X), centers, n_jobs=n_jobs, **options)
    )
    plain = reference.lloyd_step(X, centers, **options)
    assert_array_equal(step.labels, plain.labels)
    assert_array_equal(step.weights, plain.weights)
    assert_allclose(step.sums, plain.sums, rtol=1e-12, atol=1e-12 * np.abs(X).max())
    assert step.inertia == pytest.approx(plain.inertia, rel=1e-11)


@pytest.mark.parametrize("bounds", BOUNDS)
@given(kinds, lengths, widths, cluster_counts, seeds)
def test_every_kind_of_bounds_follows_plain_lloyd(isa, dtype, bounds, kind, n, d, k, seed):
    X, start, weights = problem(kind, n, min(d, 2000 // n), k, dtype, seed)
    found = at_any_thread_count(lambda n_jobs: with_bounds(bounds, X, start, weights, 8, n_jobs))
    assert_same_fit(found, reference.kmeans(X, start, sample_weight=weights, max_iter=8, tol=0))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "k"), [(12_000, 2, 100), (3000, 7, 300), (700, 270, 60)])
def test_bounds_hold_over_long_runs(isa, dtype, kind, n, d, k):
    X, start, weights = problem(kind, n, d, k, dtype, seed=d)
    first, *others = (with_bounds(bounds, X, start, weights, 40) for bounds in BOUNDS)
    assert_array_equal(first.labels, core.nearest_center(X, first.centers)[0])
    for other in others:
        assert_same_fit(other, first)


@pytest.mark.parametrize("kind", ["normal", "duplicates", "apart"])
def test_bundles_take_over_in_the_course_of_a_fit(kind):
    """Several parts, a last bundle that is not full, and a start that leaves clusters empty."""
    X, start, weights = problem(kind, 40_007, 5, 50, np.float32, seed=1)
    start[1::10] = start[0]
    options = {"sample_weight": weights, "max_iter": 12, "tol": 0}
    with watch_routes() as taken:
        found = at_any_thread_count(lambda n_jobs: core.kmeans(X, start, n_jobs=n_jobs, **options))
    assert taken["kmeans"] == ["hamerly", "bundles"]
    assert_same_fit(found, with_bounds("hamerly", X, start, weights, 12))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(2, 1025), (5, 2101)])
def test_bundles_whose_centers_share_margins(isa, kind, d, k):
    """The last group of centers is short."""
    X, start, weights = problem(kind, 6001, d, k, np.float32, seed=d)
    assert_same_fit(
        *(with_bounds(bounds, X, start, weights, 10) for bounds in ("bundles", "hamerly"))
    )


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype", "max_iter", "routes"),
    [
        (3000, 8, 47, np.float32, 9, ["hamerly"]),
        (3000, 8, 48, np.float32, 9, ["hamerly", "bundles"]),
        (3000, 8, 48, np.float32, 3, ["hamerly"]),
        (3000, 40, 48, np.uint8, 9, ["hamerly"]),
        (3000, 40, 256, np.uint8, 9, ["hamerly", "bundles"]),
        (300, 256, 32, np.float32, 9, ["elkan"]),
    ],
)
def test_the_shape_of_a_problem_chooses_the_route(rng, n, d, k, dtype, max_iter, routes):
    X = rng.integers(256, size=(n, d)).astype(dtype)
    with watch_routes() as taken:
        core.kmeans(X, X[:k], max_iter=max_iter, tol=0)
    assert taken["kmeans"] == routes


@pytest.mark.parametrize(
    ("n", "forced", "route"),
    [(4, None, "direct"), (5, None, "scan"), (4, "scan", "scan"), (99, "direct", "direct")],
)
def test_few_rows_are_labeled_directly(isa, dtype, n, forced, route):
    X = awkward("duplicates", 200, 7, dtype, seed=0)
    with watch_routes(kmeans=forced) as taken:
        labels, _ = core.nearest_center(X[:n], X[-20:])
    assert taken["kmeans"] == [route]
    assert_array_equal(labels, reference.nearest_center(X[:n], X[-20:])[0])


@given(kinds, lengths, st.sampled_from([1, 3, 9]), cluster_counts, seeds)
def test_a_fit_on_the_distinct_rows_is_the_fit_on_all(isa, dtype, kind, n, d, k, seed):
    X, start, _ = problem(kind, n, d, k, dtype, seed)
    X = X[np.random.default_rng(seed).integers(n, size=3 * n)]
    fits = []
    for route in ("distinct", "all"):
        with watch_routes(kmeans_rows=route):
            fits.append(core.kmeans(X, start, max_iter=8))
    assert_same_fit(*fits)


@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_pixels_are_collapsed_unless_a_cluster_must_take_one_copy(rng, kind):
    X = rng.binomial(60, 0.5, (70_000, 3)).astype(kind)
    start = rng.permutation(np.unique(X, axis=0))[:20].astype(float)
    for centers, route in [(start, "distinct"), (start[[0, *range(20)]], "all")]:
        with watch_routes() as taken:
            fit = at_any_thread_count(lambda n_jobs, c=centers: core.kmeans(X, c, n_jobs=n_jobs))
        assert taken["kmeans_rows"] == [route]
        with watch_routes(kmeans_rows="all"):
            assert_same_fit(fit, core.kmeans(X, centers))
    with watch_routes(kmeans_rows="distinct"):
        assert_survives_failed_allocations(lambda: core.kmeans(X[:50].repeat(3, 0), X[:4]))


def test_verbose_2_prints_the_routes(capsys):
    KMeans(3, verbose=2, random_state=0).fit(blobs(100, 2, 3))
    printed = capsys.readouterr().err
    assert "KMeans: seeding route: exact\n" in printed
    assert "KMeans: kmeans route: hamerly\n" in printed


def test_the_screen_can_be_forced_on_a_fit_and_on_its_seeding(isa):
    X = awkward("blobs", 700, 70, np.float32, seed=0)
    with watch_routes(seeding="screen") as taken:
        chosen = core.kmeans_seeds(X, 9, random_state=0)
    assert taken["seeding"] == ["screen"]
    assert_array_equal(chosen, reference.kmeans_seeds(X, 9, random_state=0))
    assert_same_fit(*(with_bounds(bounds, X, X[chosen]) for bounds in ("screen", "hamerly")))


@pytest.mark.parametrize("gap", [1e3, 1e7])
def test_bundles_among_groups_that_lie_far_apart(isa, rng, gap):
    X = rng.normal(size=(3000, 3)) + gap * rng.integers(2, size=(3000, 1))
    assert_same_fit(
        *(with_bounds(bounds, X, X[:60], None, 15) for bounds in ("bundles", "hamerly"))
    )


@pytest.mark.parametrize("stretch", [3, 1e3, 1e30])
@pytest.mark.parametrize(("bounds", "d"), [("elkan", 17), ("elkan", 200), ("bundles", 17)])
def test_bounds_allow_for_far_rows(isa, dtype, rng, stretch, bounds, d):
    X = rng.normal(size=(1200, d))
    X[1::15] *= stretch
    X = X.astype(dtype)
    assert_same_fit(with_bounds(bounds, X, X[:40]), with_bounds("hamerly", X, X[:40]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@given(
    st.sampled_from([40, 250]),
    st.sampled_from([3, 9]),
    st.integers(1, 9),
    st.sampled_from([0, 1e-4, 0.05]),
    seeds,
)
def test_whole_fit(isa, dtype, metric, container, n, d, k, tol, seed):
    X, start, weights = problem("blobs", n, d, k, dtype, seed)
    X *= np.random.default_rng(seed).random(X.shape) < 0.7
    X[0] = 1
    options = {"sample_weight": weights, "metric": metric, "tol": tol}
    start = start + np.arange(len(start))[:, None] / 100
    found = core.kmeans(container(X), start, **options)
    assert_same_fit(found, reference.kmeans(X, start, **options))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@given(
    st.sampled_from(["normal", "blobs", "duplicates"]),
    st.sampled_from([400, 5000]),
    st.sampled_from([2, 3, 12]),
    st.sampled_from([1, 3, 12]),
    st.sampled_from([None, 1, 40]),
    seeds,
)
def test_seeds(isa, dtype, metric, container, kind, n, d, k, trials, seed):
    X, _, weights = problem(kind, n, d, k, dtype, seed)
    trials = None if n > 400 else trials
    options = {
        "sample_weight": weights,
        "metric": metric,
        "n_local_trials": trials,
        "random_state": seed,
    }
    found = at_any_thread_count(
        lambda n_jobs: core.kmeans_seeds(container(X), k, n_jobs=n_jobs, **options)
    )
    assert_array_equal(found, reference.kmeans_seeds(X, k, **options))


@pytest.mark.parametrize(("d", "trials"), [(8, 7), (13, 5), (37, 2), (20, 35), (100, 6), (97, 18)])
def test_seeds_of_many_rows_on_the_tile_and_by_bytes(isa, dtype, d, trials):
    X = awkward("blobs", 4101, d, dtype, seed=d)
    X[7] *= 1e6
    options = {"n_local_trials": trials, "random_state": 0}
    with watch_routes() as taken:
        found = core.kmeans_seeds(X, 12, **options)
    assert_array_equal(found, reference.kmeans_seeds(X, 12, **options))
    # Bodies need products of bytes, which only some CPUs with AVX-512 have.
    for_wide_rows = {"baseline": ["tile"], "avx512": ["bodies", "tile"]}.get(isa, ["bodies"])
    [route] = taken["seeding"]
    assert route in (["tile"] if d < 96 else for_wide_rows)


def test_steps_add_up_across_blocks():
    X = blobs(1000, 5, 4)
    whole, parts = (
        core.lloyd_step(X, X[:4]),
        [core.lloyd_step(block, X[:4]) for block in np.split(X, [1, 400])],
    )
    for field in ("sums", "weights", "inertia"):
        assert_allclose(
            sum(getattr(part, field) for part in parts), getattr(whole, field), rtol=1e-13
        )


def test_a_huge_row_that_passes_through_a_cluster_leaves_no_trace():
    X = np.array([[0.1], [0.2], [0.6], [1e17], [3e17]])
    fit = core.kmeans(X, [[0.0], [2.5e17], [9e17]], tol=0)
    assert_allclose(np.sort(fit.centers.ravel()), [0.3, 1e17, 3e17], rtol=1e-15)


@pytest.mark.parametrize("d", [2, 20])
def test_rows_beyond_the_range_of_the_filter(isa, d, rng):
    centers = rng.normal(size=(7, d))
    X = rng.normal(size=(200, d)) * 10.0 ** rng.integers(-100, 100, (200, 1))
    assert_array_equal(core.nearest_center(X, centers)[0], reference.nearest_center(X, centers)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"centers": [[0.0]]}, "same features"),
        ({"centers": np.zeros((9, 2))}, "n_samples=3 should be >= n_clusters=9"),
        ({"centers": [[0, np.nan]]}, "centers contains NaN"),
        ({"centers": [[0, 0]], "metric": "cosine"}, "Center 0 is zero"),
        ({"centers": [[1e200, 0]]}, "overflow"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": np.nan}, "tol"),
        ({"metric": "manhattan"}, "'euclidean' and 'cosine'"),
        ({"sample_weight": [1, -1, 1]}, "Negative.*row 1"),
        ({"sample_weight": [1, 1, np.nan]}, "NaN.*row 2"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        core.kmeans(np.eye(3, 2), **{"centers": [[1, 0]], **options})


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_failed_allocations(bounds, container):
    X = blobs(500, 3, 4)
    assert_survives_failed_allocations(
        lambda: with_bounds(bounds, container(X), X[[0, 0, 1]], max_iter=2)
    )
    assert_survives_failed_allocations(lambda: core.kmeans_seeds(container(X), 3))


def test_ctrl_c(rng):
    X = rng.random((200_000, 40))
    assert_ctrl_c_stops(lambda: core.kmeans(X, X[:20_000], tol=0))
    assert_ctrl_c_stops(lambda: core.kmeans_seeds(X, 20_000))


@pytest.mark.parametrize("d", [5, 19, 70])
def test_an_empty_cluster_takes_the_row_that_is_farthest_in_feature_order(isa, rng, d):
    """The rows hold the same values, so only rounding separates their distances."""
    for _ in range(10):
        X = rng.permuted(np.tile(rng.normal(size=d), (6, 1)), axis=1)
        farthest = X[np.square(X).cumsum(axis=1)[:, -1].argmax()]
        assert_array_equal(core.kmeans(X, np.zeros((2, d)), max_iter=1).centers[1], farthest)
        options = {"divergence": "mahalanobis", "divergence_params": {"VI": np.eye(d)}}
        fit = core.bregman_kmeans(np.vstack([X, -X]), np.zeros((2, d)), max_iter=1, **options)
        extension.use_isa(extension.usable_isas()[0])
        plain = core.bregman_kmeans(np.vstack([X, -X]), np.zeros((2, d)), max_iter=1, **options)
        extension.use_isa(isa)
        assert_array_equal(fit.centers, plain.centers)


def test_ctrl_c_among_many_short_layers_of_the_optimum_on_a_line(rng):
    X = rng.random((20_000, 1))
    assert_ctrl_c_stops(lambda: core.refined_kmeans(X, X[:9000], n_jobs=1), after=0.25)
