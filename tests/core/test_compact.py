"""float16, bfloat16, int8 and uint8 rows are read in place, and answer as a float64 copy does."""

import ctypes
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import coterie
import zoo
from coterie import core
from coterie.core._data._compact import _TYPE_OFFSET, _capsule_pointer
from helpers import blobs, peak_growth

TYPES = [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8]
ON_ARRAYS = [
    name
    for name, (model, rows, y) in zoo.cases().items()
    if rows is zoo.X
    and np.ndim(y) < 2
    and name not in ("neighbors-scipy", "agglomerative-kl", "svc-linear")
] + ["kmeans"]


def rows_of(kind, n=48, d=11):
    values = np.clip(9 * blobs(n, d, 3), -120, 120)
    return (values + 125 * (kind == np.uint8)).astype(kind)


def assert_same(found, expected):
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs)
    else:
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("name", ON_ARRAYS)
def test_estimators_answer_as_on_float64(name, kind, tmp_path):
    model, _, y = zoo.cases()[name]
    X = rows_of(kind)
    wide = X.astype(np.float64)
    found, expected = clone(model).fit(X, y), clone(model).fit(wide, y)
    for attribute, value in vars(expected).items():
        if isinstance(value, np.ndarray) and not attribute.startswith("_"):
            assert_same(getattr(found, attribute), value)
    coterie.save(found, tmp_path / "model.npz")
    for copy in (found, coterie.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(found))):
        for queries in (X, wide, X[:1]):
            assert_same(
                zoo.answers(copy, queries), zoo.answers(expected, queries.astype(np.float64))
            )


METRICS = ["euclidean", "cosine", "manhattan", "correlation", "canberra", "jaccard", "dice"]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("n", "d"), [(50, 3), (301, 8), (700, 13), (260, 131)])
def test_functions_answer_as_on_float64(isa, kind, n, d):
    X, labels = rows_of(kind, n, d), np.arange(n) % 3
    jobs = [
        lambda X: core.kmeans(X, X[:9]),
        lambda X: core.kmeans(X, X[:9], metric="cosine"),
        lambda X: core.kmeans_seeds(X, 9, random_state=0),
        lambda X: core.nearest_center(X, X[:9]),
        lambda X: core.lloyd_step(X, X[:9]),
        lambda X: core.kernel_matrix(X, X[:9], kernel_params={"gamma": 1e-4}),
        lambda X: coterie.linkage(X, "ward"),
        lambda X: coterie.linkage(X, "centroid"),
        lambda X: coterie.silhouette_samples(X, labels),
        lambda X: coterie.davies_bouldin_score(X, labels),
        lambda X: coterie.cluster_summary(X, labels).sizes,
        lambda X: coterie.kmeans_batch([X, X[:20]], 3, random_state=0).labels,
    ]
    for metric in METRICS:
        jobs += [
            lambda X, metric=metric: core.distance_matrix(X, metric=metric),
            lambda X, metric=metric: core.knn(X, None, 4, metric=metric),
            lambda X, metric=metric: core.knn(X, X[:9].astype(np.float32), 4, metric=metric),
            lambda X, metric=metric: core.dbscan(X, 0.4, 3, metric=metric),
            lambda X, metric=metric: coterie.linkage(X[:90], "average", metric=metric),
            lambda X, metric=metric: coterie.HDBSCAN(metric=metric).fit(X[:90]).labels_,
        ]
    for job in jobs:
        assert_same(job(X), job(X.astype(np.float64)))


@pytest.mark.parametrize("kind", TYPES[:2])
def test_every_finite_value_is_read_rightly(isa, kind):
    values = np.arange(2**16, dtype=np.uint16).view(kind)
    X = values[np.isfinite(values.astype(np.float32))].reshape(-1, 8)
    # Each row is its own cluster, so the sums are the values.
    sums = core.lloyd_step(X, X.astype(np.float64)).sums
    assert_array_equal(sums, X.astype(np.float64))


@pytest.mark.parametrize("kind", TYPES[:2])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_cell_is_named(kind, value, word):
    X = rows_of(kind)
    X[17, 10] = value
    with pytest.raises(ValueError, match=rf"{word} in column 10 \(first in row 17\)"):
        coterie.KMeans(3).fit(X)


class Tensor:
    """Offers bfloat16 through DLPack alone, as a tensor library does."""

    def __init__(self, values):
        self.bits = values.view(np.uint16)

    def __dlpack_device__(self):
        return self.bits.__dlpack_device__()

    def __dlpack__(self, **_):
        capsule = self.bits.__dlpack__()
        ctypes.c_uint8.from_address(_capsule_pointer(capsule, b"dltensor") + _TYPE_OFFSET).value = 4
        return capsule


def test_bfloat16_through_dlpack():
    X = rows_of(ml_dtypes.bfloat16)
    found, expected = (coterie.KMeans(3, random_state=0).fit(rows) for rows in (Tensor(X), X))
    assert_same(found.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("kind", ["float16", "uint8"])
@pytest.mark.parametrize(
    "job",
    [
        "KMeans(8, max_iter=2).fit(X).predict(X)",
        "MiniBatchKMeans(8, max_iter=1).fit(X)",
        "NearestNeighbors(metric='cosine').fit(X).kneighbors(X[:5])",
        "LogisticRegression(tol=0.1).fit(X, X[:, 0] > 100).predict(X)",
        "GaussianMixture(2, covariance_type='diag', tol=9).fit(X)",
    ],
)
def test_a_memory_map_is_not_copied(kind, job, rng, tmp_path):
    np.save(
        tmp_path / "rows.npy", rng.integers(200, size=(60_000, 256), dtype=np.uint8).astype(kind)
    )
    setup = f"""
        X = np.load({str(tmp_path / "rows.npy")!r}, mmap_mode="r")
        X.max(), coterie.{job.split("(")[0]}
    """
    assert peak_growth(setup, f"coterie.{job}") < 2 * 60_000 * 256
