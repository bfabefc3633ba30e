"""The table's entries give `core`'s answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from c_table import C, call, matrix, mixture, sized
from coterie import core, reference
from coterie._common._random import native_seed
from helpers import awkward, blobs

METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine"]


def constant(name):
    return getattr(C, name.upper())


def assert_entry_gives(expected, entry, *arguments):
    """The entry's last arguments are its outputs."""
    outputs = [np.full_like(each, 77) for each in expected]
    assert call(entry, None, *arguments, *outputs) == C.OK
    for found, wanted in zip(outputs, expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("d", "kind"), [(2, "decimals"), (20, "blobs")])
@pytest.mark.parametrize("alone", [True, False])
def test_entries_with_a_metric(metric, d, kind, alone, dtype, rng):
    X, code = awkward(kind, 700, d, dtype, 0), constant(metric)
    Y = None if alone else awkward(kind, 150, d, np.float64, 1)
    sides = matrix(X), None if alone else matrix(Y), code
    table = core.distance_matrix(X, Y, metric=metric)
    assert_entry_gives([table], "distance_matrix", *sides, matrix(table).dtype)
    nearest = core.knn(X, Y, 5, metric=metric)
    assert_entry_gives(nearest, "knn", *sides, 5)
    reach = float(np.median(nearest[1][nearest[1] > 0])) if nearest[1].any() else 0.01
    near = core.radius_neighbors(X, Y, reach, metric=metric)
    near = near._replace(indices=np.int64(near.indices))
    assert_entry_gives(near, "radius_neighbors", *sides, reach, len(near.indices))
    indptr = np.empty_like(near.indptr)
    short = len(near.indices) - 1, indptr, *map(np.empty_like, near[1:])
    assert call("radius_neighbors", None, *sides, reach, *short) == C.NO_ROOM
    assert_array_equal(indptr, near.indptr)
    weights = rng.integers(-1, 4, len(X)).astype(float)
    labels, is_core = core.dbscan(X, reach, 6, metric=metric, sample_weight=weights)
    assert_entry_gives([np.int32(labels), is_core], "dbscan", matrix(X), weights, code, reach, 6)


def test_a_radius_that_finds_nothing_needs_no_room():
    X, indptr = matrix(np.eye(3)), np.ones(4, np.int64)
    assert call("radius_neighbors", None, X, None, C.EUCLIDEAN, 1, 0, indptr, None, None) == C.OK
    assert not indptr.any()


def test_kmeans(dtype, rng):
    X = blobs(3000, 6, 8).astype(dtype)
    centers, weights = X[:8].astype(np.float64), rng.random(len(X))
    assert_entry_gives(core.nearest_center(X, centers), "nearest_center", matrix(X), centers, 8)
    step = core.lloyd_step(X, centers, sample_weight=weights)
    assert_entry_gives(step, "lloyd_step", matrix(X), weights, centers, 8)
    fit = core.kmeans(X, centers, sample_weight=weights)
    assert_entry_gives(fit[1:4], "kmeans", matrix(X), weights, centers, 8, 300, 1e-4)
    assert_array_equal(centers, fit.centers)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_responsibilities(kind, dtype, rng):
    X = blobs(300, 4, 3).astype(dtype)
    shape = {"full": (3, 4, 4), "tied": (4, 4), "diag": (3, 4), "spherical": (3,)}[kind]
    factors = 0.5 + rng.random(shape)
    parts = [0.2, 0.3, 0.5], X[:3], np.triu(factors) if kind in ("full", "tied") else factors
    expected = core.responsibilities(X, (*parts, kind))
    assert_entry_gives(expected, "responsibilities", matrix(X), mixture(*parts, constant(kind)))


def solve(X, y, weights, kernel, cost=2.0, max_iter=10**7):
    formula = {"kernel": constant(kernel), "degree": 2, "gamma": 0.1, "coef0": 0.5}
    effort = {"tol": 1e-6, "max_iter": max_iter, "cache_bytes": 200 << 20, "shrinking": 1}
    options = sized(C.smo_options, C=cost, **formula, **effort)
    coefficients, result = np.full(len(X), 77.0), C.smo_result()
    status = call("smo", None, matrix(X), weights, np.int32(y), options, coefficients, result)
    return status, coefficients, result


@pytest.mark.parametrize(
    ("kernel", "params"),
    [
        ("polynomial", {"gamma": 0.1, "coef0": 0.5, "degree": 2}),
        ("sigmoid", {"gamma": 0.1, "coef0": 0.5}),
        ("rbf", {"gamma": 0.1}),
        ("laplacian", {"gamma": 0.1}),
        ("precomputed", None),
    ],
)
def test_smo(kernel, params, dtype, rng):
    X = rng.normal(size=(200, 3)).astype(dtype)
    y, weights = X[:, 0] + rng.normal(size=200) > 0, rng.integers(0, 3, 200).astype(float)
    X = X @ X.T if kernel == "precomputed" else X
    fit = core.smo(X, y, 2, kernel=kernel, kernel_params=params, sample_weight=weights, tol=1e-6)
    status, coefficients, result = solve(X, y, weights, kernel)
    assert status == C.OK
    assert_array_equal(coefficients, fit.dual_coef)
    assert [getattr(result, name) for name in fit._fields[1:]] == [*fit[1:]]


def test_a_linear_svm_far_from_the_origin(rng):
    near = rng.integers(-40, 40, (150, 3)) / 16
    y = near[:, 0] + rng.normal(size=150) > 0
    fit = core.smo(near, y, 2, kernel="linear", tol=1e-6)
    status, coefficients, result = solve(near + 1e7, y, None, "linear")
    assert (status, result.converged) == (C.OK, 1)
    w = coefficients @ near
    decisions = (near + 1e7) @ w + result.intercept
    assert_allclose(decisions, near @ (fit.dual_coef @ near) + fit.intercept, atol=1e-4)


def test_the_endings_of_smo(rng):
    X, y = rng.normal(size=(60, 2)), np.arange(60) % 2
    assert solve(X, y, None, "linear", np.inf)[0] == C.INSEPARABLE
    assert solve(X, y, np.full(60, 1e100), "rbf", 1e300)[0] == C.OVERFLOW
    status, _, result = solve(X, y, None, "rbf", max_iter=2)
    assert (status, result.converged) == (C.OK, 0)


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"]
)
@pytest.mark.parametrize("holes", [0, 0.2])
def test_best_split(criterion, holes, dtype, rng):
    X, weights = rng.normal(size=(200, 4)).astype(dtype), rng.random(200)
    y = np.digitize(X[:, 2] + rng.normal(size=200), [-1, 1])
    X[rng.random(X.shape) < holes] = np.nan
    best = core.best_split(X, y, criterion=criterion, sample_weight=weights, min_samples_leaf=9)
    found, given = C.split(), (matrix(X), weights, np.int32(y), np.float64(y))
    assert call("best_split", None, *given, constant(criterion), 9, native_seed(0), found) == C.OK
    assert (found.feature, found.threshold) == best[:2]
    assert found.gain == pytest.approx(best.gain, rel=1e-12)
    column = X[:, found.feature]
    left = np.where(np.isnan(column), found.missing_left, column <= np.float64(found.threshold))
    assert_array_equal(left, best.left)


def test_pure_rows_have_no_split():
    X, y, found = np.eye(3), np.zeros(3, np.int32), C.split()
    assert reference.best_split(X, y) is None
    assert call("best_split", None, matrix(X), None, y, None, C.GINI, 1, 0, found) == C.OK
    assert found.feature == -1
