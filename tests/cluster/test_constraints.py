"""Limits on sizes, weights on medoids, places on the globe, and the optimum in one feature."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from coterie import KMeans, KMedoids, core, kmeans_batch, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)


def least_cost(costs, least, most):
    """By SciPy's linear programming."""
    n, k = costs.shape
    per_row, per_cluster = np.kron(np.eye(n), np.ones(k)), np.tile(np.eye(k), n)
    limits = np.r_[np.full(k, most), np.full(k, -least)]
    unit = costs.max() or 1
    found = linprog(
        costs.ravel() / unit, np.vstack([per_cluster, -per_cluster]), limits, per_row, np.ones(n)
    )
    return found.fun * unit


@given(
    kind=kinds,
    n=st.sampled_from([7, 33, 150]),
    k=st.integers(1, 7),
    slack=st.sampled_from([(0, 0), (2, 1), (99, 0), (0, 99), (3, 5)]),
    weighted=st.booleans(),
    seed=seeds,
)
def test_the_assignment_is_the_cheapest_within_the_sizes(
    isa, dtype, kind, n, k, slack, weighted, seed
):
    X, least, most = (
        awkward(kind, n, 3, dtype, seed),
        max(n // k - slack[0], 0),
        -(-n // k) + slack[1],
    )
    weights = (
        np.random.default_rng(seed).choice([0, 1, 2.5], n) + (np.arange(n) == 0)
        if weighted
        else np.ones(n)
    )
    fit = core.sized_kmeans(
        X, X[:k], min_size=least, max_size=most, sample_weight=weights, max_iter=3
    )
    sizes, costs = (
        np.bincount(fit.labels, minlength=k),
        cdist(X, fit.centers, "sqeuclidean") * weights[:, None],
    )
    assert least <= sizes.min() <= sizes.max() <= most
    assert_allclose(costs[np.arange(n), fit.labels].sum(), fit.inertia)
    assert_allclose(fit.inertia, least_cost(costs, least, most), 1e-9, 1e-6 * costs.max())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_sized_fits_are_the_reference_s(isa, dtype, metric, form):
    X, options = blobs(83, 4, 3).astype(dtype), {"min_size": 14, "max_size": 19, "metric": metric}
    found, expected = (
        core.sized_kmeans(form(X), X[:5], **options),
        reference.sized_kmeans(X, X[:5], **options),
    )
    assert_array_equal(found.labels, expected.labels)
    assert_allclose(found.centers, expected.centers, 1e-5)
    assert_allclose(found.inertia, expected.inertia, 1e-5)


def test_limits_that_do_not_bind_change_nothing():
    X = blobs(500, 3, 4)
    free, loose = KMeans(4, random_state=0).fit(X), KMeans(4, max_size=500, random_state=0).fit(X)
    assert_array_equal(free.labels_, loose.labels_)


def test_predict_knows_no_limits():
    X = np.array([[0.0], [1], [2], [9]])
    model = KMeans(2, init=[[0], [9]], min_size=2).fit(X)
    assert (model.labels_.tolist(), model.predict(X).tolist()) == ([0, 0, 1, 1], [0, 0, 0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 4}, "lower min_size to 3"),
        ({"max_size": 3}, "raise max_size to 4"),
        ({"min_size": 3, "max_size": 2}, "above max_size"),
        ({"min_size": 1, "refine": True}, "refine=True does not keep"),
    ],
)
def test_impossible_limits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, **options).fit(blobs(10, 2, 2))


def test_sized_fits_keep_the_promises():
    X, large = blobs(9000, 3, 4), blobs(400_000, 8, 5)
    at_any_thread_count(lambda n_jobs: core.sized_kmeans(X, X[:9], min_size=1000, n_jobs=n_jobs))
    assert_survives_failed_allocations(
        lambda: core.sized_kmeans(X[:60], X[:3], min_size=20, max_iter=1)
    )
    assert_ctrl_c_stops(lambda: core.sized_kmeans(large, large[:200], min_size=2000, tol=0))


@pytest.mark.parametrize("method", ["fasterpam", "pam", "alternate", "clara"])
@given(init=st.sampled_from(["k-medoids++", "build", "random"]), seed=seeds)
def test_weighted_medoids_are_the_reference_s(method, init, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(40, 2)), rng.choice([0, 0.5, 1, 7], 40)
    options = {"method": method, "init": init, "sample_weight": weights, "random_state": seed}
    found, expected = core.kmedoids(X, 3, **options), reference.kmedoids(X, 3, **options)
    assert_array_equal(found.medoids, expected.medoids)
    assert_allclose(found.inertia, expected.inertia)


def test_a_whole_weight_acts_as_that_many_copies_of_a_medoid_s_row(rng):
    X, weights = rng.normal(size=(50, 2)), rng.integers(0, 5, 50)
    model = KMedoids(4, method="pam", init="build")
    centers = model.fit(X.repeat(weights, axis=0)).cluster_centers_
    assert_array_equal(model.fit(X, sample_weight=weights).cluster_centers_, centers)
    assert_allclose(model.score(X, sample_weight=weights), -model.inertia_)


def test_places_cluster_across_the_date_line_and_the_pole(dtype, rng):
    towns, truth = np.array([[10, 180], [89.9, 0], [-30, 20]]), np.arange(300) % 3
    degrees = (
        towns[truth] + rng.normal(size=(300, 2)) * np.array([[0.1, 1], [0.01, 60], [1, 1]])[truth]
    )
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    X = np.radians(degrees).astype(dtype)
    model = KMeans(3, metric="haversine", random_state=0).fit(X)
    angles = haversine_distances(X.astype(float), model.cluster_centers_.astype(float))
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X), angles.argmin(axis=1))
    assert_allclose(model.transform(X), angles, 1e-5)
    assert_allclose([model.inertia_, -model.score(X)], (angles.min(axis=1) ** 2).sum())
    again = KMeans(3, metric="haversine", init=model.cluster_centers_).fit(X)
    assert_array_equal(again.labels_, model.labels_)
    with pytest.raises(ValueError, match="in radians"):
        model.fit(degrees)


def test_places_in_one_street_cluster_as_on_a_map(rng):
    metres = rng.uniform(0, 300, (2000, 2))
    X = metres / 6.371e6
    flat, round_ = (
        KMeans(6, init=metres[:6]).fit(metres),
        KMeans(6, init=X[:6], metric="haversine").fit(X),
    )
    assert adjusted_rand_score(flat.labels_, round_.labels_) > 0.98


@given(
    kind=kinds,
    n=st.sampled_from([5, 18, 41]),
    k=st.integers(1, 5),
    weighted=st.booleans(),
    seed=seeds,
)
def test_one_feature_gets_its_optimum(isa, dtype, kind, n, k, weighted, seed):
    X = awkward(kind, n, 1, dtype, seed)
    weights = np.random.default_rng(seed).choice([0.1, 1, 30], n) if weighted else None
    found, expected = (
        module.refined_kmeans(X, X[:k], sample_weight=weights) for module in (core, reference)
    )
    assert_allclose(found.inertia, expected.inertia, 1e-9 if dtype == np.float64 else 1e-4)


def test_the_optimum_is_the_best_of_all_cuts(rng):
    problems = rng.standard_t(2, (6, 14, 1))
    fits = kmeans_batch(problems, 4, refine=True)
    for X, inertia in zip(problems, fits.inertia, strict=True):
        cuts = (np.split(np.sort(X[:, 0]), at) for at in itertools.combinations(range(1, 14), 3))
        best = min(sum(run.var() * len(run) for run in runs) for runs in cuts)
        assert_allclose([inertia, KMeans(4, refine=True).fit(X).inertia_], best)


def test_a_batch_refines_as_the_estimator_does(rng):
    problems = [blobs(200, 2, 12), rng.normal(size=(50, 1)), rng.normal(size=(3, 2))]
    fits = core.kmeans_batch(problems, 8, refine=True, n_init=2, random_state=0)
    assert fits.status.tolist() == ["ok", "ok", "too_few_rows"]
    for X, labels in zip(problems[:2], fits.labels, strict=False):
        assert_array_equal(labels, KMeans(8, refine=True, n_init=2, random_state=0).fit_predict(X))
