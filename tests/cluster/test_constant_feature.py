"""A constant timestamp in nanoseconds, whose last digit is worth 256, changes no clustering."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import coterie
import coterie.dask
from coterie.core._blockwise import _blocks

STAMPS = [1.7312345678901235e18, 1.7770138242084273e18, 1.698765432123457e18]
TRUTH = np.arange(450) % 3
CORNERS = np.array([[0.0, 0], [15, 0], [0, 15]])
PLAIN = CORNERS[TRUTH] + np.random.default_rng(0).normal(size=(450, 2))
WEIGHTS = {"none": None, "tenths": np.full(450, 0.1), "uneven": np.arange(450) % 7 / 3 + 0.1}


def stamped(rows, stamp):
    return np.column_stack([rows, np.full(len(rows), stamp)])


def assert_finds_the_blobs(model, X):
    labels = model.predict(X)
    assert len(set(labels)) == len(set(zip(labels, TRUTH, strict=True))) == 3
    centers = model.means_ if hasattr(model, "means_") else model.cluster_centers_
    assert_array_equal(centers[:, -1], X[0, -1])


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize(
    "model",
    [
        coterie.KMeans(3, random_state=0),
        coterie.KMeans(3, random_state=0, refine=True),
        coterie.KMeans(3, random_state=0, min_size=5),
        coterie.MiniBatchKMeans(3, random_state=0, batch_size=77, max_iter=3),
        coterie.BisectingKMeans(3, random_state=0),
        coterie.HierarchicalKMeans(3, random_state=0),
        coterie.KMedians(3, random_state=0),
        coterie.GaussianMixture(3, random_state=0),
    ],
    ids=repr,
)
def test_in_memory(isa, model, weights):
    for stamp in STAMPS:
        X = stamped(PLAIN, stamp)
        assert_finds_the_blobs(model.fit(X, sample_weight=weights), X)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture"])
def test_in_blocks(name, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(_blocks, "fits_in_memory", lambda n_bytes: False)
    monkeypatch.setattr(_blocks, "CELLS_PER_BLOCK", 333)
    for stamp in STAMPS:
        np.save(path := tmp_path / f"{stamp}.npy", X := stamped(PLAIN, stamp))
        model = getattr(coterie, name)(3, random_state=0)
        assert_finds_the_blobs(model.fit(np.load(path, mmap_mode="r"), sample_weight=weights), X)
    with dask.config.set(scheduler="sync"):
        model = getattr(coterie.dask, name)(3, random_state=0)
        assert_finds_the_blobs(model.fit(da.from_array(X, (170, 3)), sample_weight=weights), X)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_a_refill_in_blocks_takes_the_steps_of_one_in_memory(weights):
    X, start = stamped(PLAIN, STAMPS[1]), stamped(CORNERS[[0, 0, 1]], STAMPS[1])
    whole = coterie.KMeans(3, init=start).fit(X, sample_weight=weights)
    with dask.config.set(scheduler="sync"):
        model = coterie.dask.KMeans(3, init=start).fit(da.from_array(X, (170, 3)), None, weights)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_, 0, 1e-13)
    assert model.n_iter_ == whole.n_iter_


def test_a_batch_stops_where_it_does_without_the_stamp():
    rows = np.random.default_rng(0).random((450, 2))
    tables = [stamped(rows, stamp) for stamp in (0, *STAMPS)]
    assert len(set(coterie.kmeans_batch(tables, 9, random_state=0).n_iter)) == 1


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data"])
def test_a_bayesian_mixture(start):
    model = coterie.BayesianGaussianMixture(n_components=3, init_params=start, random_state=0)
    expected = model.fit_predict(stamped(PLAIN, 0))
    for stamp in STAMPS:
        assert_array_equal(model.fit_predict(stamped(PLAIN, stamp)), expected)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("options", [{}, {"min_size": 5}])
def test_sparse_rows(options, weights):
    X = stamped(np.where(PLAIN > 0, PLAIN, 0), STAMPS[1])
    dense, sparse = (
        coterie.KMeans(3, init=X[[0, 3, 6]], **options).fit(rows, sample_weight=weights)
        for rows in (X, scipy.sparse.csr_array(X))
    )
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, 0, 1e-12)
    assert sparse.n_iter_ == dense.n_iter_
