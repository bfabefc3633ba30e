import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from coterie import pairwise_distances, pairwise_distances_argmin_min
from helpers import FAR, peak_growth

SCIPY_NAMES = [
    "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation",
    "seuclidean", "mahalanobis", "canberra", "braycurtis", "hamming", "jaccard", "jensenshannon",
]  # fmt: skip


@pytest.mark.parametrize("metric", SCIPY_NAMES)
def test_agrees_with_scipy(metric, rng):
    X = rng.integers(0, 4, (260, 20)) * 0.7
    assert_allclose(pairwise_distances(X, metric=metric), squareform(pdist(X, metric)), rtol=1e-12)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("minkowski", {"p": 1.5, "w": [1, 0, 3]}),
        ("minkowski", {"p": np.inf}),
        ("seuclidean", {"V": [1.0, 2.0, 9.0]}),
        ("mahalanobis", {"VI": [[2.0, 1, 0], [1, 2, 0], [0, 0, 0]]}),
        ("cosine", {"w": [1, 2, 3]}),
        (lambda a, b, power: np.abs(a - b).sum() ** power, {"power": 2}),
    ],
)
def test_parameters_agree_with_scipy(metric, params, rng):
    X, Y = rng.normal(size=(2, 30, 3))
    expected = cdist(X, Y, metric, **params)
    assert_allclose(pairwise_distances(X, Y, metric, **params), expected, rtol=1e-11)
    for axis in (0, 1):
        nearest, distances = pairwise_distances_argmin_min(
            X, Y, axis=axis, metric=metric, metric_kwargs=params
        )
        assert_array_equal(nearest, expected.argmin(axis))
        assert_allclose(distances, expected.min(axis), rtol=1e-11)


@pytest.mark.parametrize("metric", ["haversine", "l1", "l2", "nan_euclidean", "cosine"])
def test_agrees_with_scikit_learn(metric, rng):
    X = rng.uniform(-1, 1, (40, 2))
    X[3] = [np.nan if metric == "nan_euclidean" else 0, 0]
    assert_allclose(
        pairwise_distances(X, metric=metric),
        sklearn.metrics.pairwise_distances(X, metric=metric),
        atol=1e-12,
    )


def test_far_from_the_origin(dtype):
    X = np.array([[0, 0], [3, 4], [0, 0]], dtype) + dtype(FAR[dtype])
    assert_array_equal(pairwise_distances(X[:1], X), [[0, 5, 0]])


def test_precomputed(rng):
    table = rng.random((6, 4))
    assert_array_equal(pairwise_distances(table, np.ones((4, 9)), "precomputed"), table)
    for axis in (0, 1):
        nearest, _ = pairwise_distances_argmin_min(
            table, np.ones((4, 9)), metric="precomputed", axis=axis
        )
        assert_array_equal(nearest, table.argmin(axis))


def test_a_callable_sees_each_pair_once_and_its_error_comes_through():
    calls = []
    pairwise_distances(np.eye(5), metric=lambda a, b: calls.append(1) or 1.0)
    assert len(calls) == 10
    with pytest.raises(ZeroDivisionError):
        pairwise_distances(np.eye(5), metric=lambda a, b: 1 / 0)


def test_a_callable_may_compare_strings():
    words = ["ab", "abc", "x"]
    assert_array_equal(
        pairwise_distances(words, ["abcd"], lambda a, b: len(b) - len(a)), [[2], [1], [3]]
    )
    assert pairwise_distances(words, metric=lambda a, b: a[0] != b[0]).sum() == 4


def test_a_callable_gets_sparse_rows():
    found = pairwise_distances(scipy.sparse.eye_array(3), metric=lambda a, b: abs(a - b).sum())
    assert_array_equal(found, 2 - 2 * np.eye(3))


def test_non_finite_values_on_request():
    found = pairwise_distances([[0, 1], [np.nan, 1], [3, 5]], ensure_all_finite="allow-nan")
    assert_array_equal(found[0], [0, np.nan, 5])


def test_out(dtype, tmp_path, rng):
    X = rng.random((50, 3))
    out = np.memmap(tmp_path / "table", dtype, "w+", shape=(50, 50))
    assert pairwise_distances(X, out=out) is out
    assert_allclose(out, cdist(X, X), rtol=1e-6)


SQUARE = np.ones((2, 2))


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (SQUARE, {"Y": np.ones((2, 3))}, ValueError, "Incompatible dimension"),
        (
            SQUARE,
            {"metric": "eucledian"},
            ValueError,
            "Unknown metric 'eucledian'; use one of euclidean",
        ),
        (SQUARE, {"p": 3}, TypeError, "unexpected parameter 'p'"),
        (SQUARE, {"metric": "minkowski", "p": 0}, ValueError, "greater than 0"),
        (SQUARE, {"metric": "minkowski", "w": [1]}, ValueError, "each of the 2 features"),
        (SQUARE, {"metric": "seuclidean"}, ValueError, "column 0 has none"),
        (SQUARE, {"metric": "seuclidean", "Y": np.eye(2)}, ValueError, "'V' parameter is required"),
        (np.eye(2), {"metric": "mahalanobis"}, ValueError, "singular"),
        (SQUARE, {"metric": "mahalanobis", "VI": -np.eye(2)}, ValueError, "negative eigenvalue"),
        (SQUARE / 10, {"metric": "correlation"}, ValueError, "Row 0 of X is constant"),
        ([[51.5, -0.1]], {"metric": "haversine"}, ValueError, "numpy.radians"),
        (np.eye(3), {"metric": "haversine"}, ValueError, "2 dimensions"),
        (np.ones((2, 3)), {"metric": "precomputed"}, ValueError, "requires shape"),
        (-SQUARE, {"metric": "precomputed"}, ValueError, "Negative"),
        (SQUARE, {"metric": lambda a, b: np.nan}, ValueError, "NaN between rows 0 and 1"),
        (scipy.sparse.eye_array(2), {"metric": "chebyshev"}, TypeError, "sparse"),
        (SQUARE * 1e200, {}, ValueError, "overflow; rescale"),
        (SQUARE * 1e-200, {}, ValueError, "underflow; rescale"),
        (np.float32([[0], [1e30]]), {"metric": "sqeuclidean"}, ValueError, "overflows.*float64"),
        (SQUARE, {"out": np.empty((2, 3))}, ValueError, r"shape \(2, 2\)"),
        (SQUARE, {"out": SQUARE}, ValueError, "overlaps"),
        (np.ones((2_000_000, 1)), {}, MemoryError, "32,000.0 GB.*blocks of rows"),
    ],
)
def test_bad_input(X, options, error, message):
    with pytest.raises(error, match=message):
        pairwise_distances(X, **options)


def test_only_the_result_takes_memory():
    setup = "X = np.random.default_rng(0).random((40_000, 200)); coterie.pairwise_distances"
    job = """
        coterie.pairwise_distances(X, X[:50], "cosine", n_jobs=2)
        coterie.pairwise_distances_argmin_min(X[:500], X, n_jobs=2)
    """
    assert peak_growth(setup, job) < 40_000 * 50 * 8 + 8e6
