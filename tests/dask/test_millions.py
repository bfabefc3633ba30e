"""Duplicates and hierarchical k-means, on Dask's own scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from wide_rows import with_duplicates

import coterie
import coterie.dask
from coterie.core._hierarchical_kmeans import _steps
from coterie.core._join import _by_cells, _lists
from coterie.dask import _join
from helpers import blobs

CHUNKS = ((150, 0, 100, 50), -1)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("job", ["in order", "scores", "neighbors", "against", "dense"])
def test_exact_duplicates_are_those_of_one_machine(monkeypatch, rng, job):
    X, options = blobs(200, 3, 3)[rng.integers(200, size=300)], {"metric": "cosine"}
    X[::50] = 0
    if job in ("scores", "neighbors"):
        options["priority"] = job if job == "neighbors" else rng.integers(5, size=300)
    wanted = coterie.find_duplicates(X, 0.01, **options)
    if job == "against":
        wanted = coterie.find_duplicates(X, 0.01, against=X[:70] + 0.1, **options)
        options["against"] = da.from_array(X[:70] + 0.1, (40, 3))
    if job == "dense":
        monkeypatch.setattr(_lists, "_FEWEST_PAIRS", 0)
        monkeypatch.setattr(_lists, "_PAIRS_PER_ROW", 2)
    found = coterie.dask.find_duplicates(da.from_array(X, CHUNKS), 0.01, **options)
    assert_array_equal(found.compute(), wanted, strict=True)


@pytest.mark.parametrize("is_against", [False, True])
def test_cells_on_several_workers_reach_the_recall(monkeypatch, is_against):
    parts, join = [], _join.joins.join_in_cells
    monkeypatch.setattr(_by_cells, "_PAIRS_PER_ROW", 0)
    monkeypatch.setattr(_by_cells, "_ROWS_PER_LEAF", 16)
    monkeypatch.setattr(_join, "_BLOCKS_PER_PART", 2)
    monkeypatch.setattr(_join.joins, "join_in_cells", lambda *a: parts.append(a[3]) or join(*a))
    X = with_duplicates(4000, 0.4, np.float16)
    rows, others = (X[:2000], X[2000:]) if is_against else (X, None)
    exact = coterie.find_duplicates(rows, 0.2, against=others)
    against = da.from_array(others, 1000) if is_against else None
    found = coterie.dask.find_duplicates(
        da.from_array(rows, 1000), 0.2, recall=0.9, against=against, random_state=0
    ).compute()
    alone = -1 if is_against else np.arange(len(rows))
    is_paired = found != alone
    assert len(parts) > 1
    assert is_paired.sum() >= 0.9 * (exact != alone).sum() > 300
    gaps = rows[is_paired].astype(float) - (others if is_against else X)[found[is_paired]]
    assert np.linalg.norm(gaps, axis=1).max() <= 0.2


@pytest.mark.parametrize(("k", "metric"), [(5, "euclidean"), (300, "euclidean"), (40, "cosine")])
def test_centers_are_as_good_as_on_one_machine(rng, k, metric):
    X, weights = blobs(3000, 8, 5).astype(np.float16), rng.integers(3, size=3000)
    X[::500] = 0
    options = {"n_clusters": k, "metric": metric, "random_state": 0}
    lazy = da.from_array(X, ((1500, 0, 1000, 500), -1))
    model = coterie.dask.HierarchicalKMeans(**options).fit(lazy, sample_weight=weights)
    labels = model.labels_.compute()
    assert (
        model.inertia_ < 1.1 * coterie.HierarchicalKMeans(**options).fit(X, None, weights).inertia_
    )
    assert np.bincount(labels, weights, k).all()
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(labels, model.predict(lazy).compute())
    assert_allclose([model.score(own, None, weights) for own in (X, lazy)], -model.inertia_)


def test_balanced_sizes():
    X = blobs(3000, 4, 3) ** 3
    model = coterie.dask.HierarchicalKMeans(100, balanced=True, random_state=0)
    labels = model.fit_predict(da.from_array(X, (1000, 4))).compute()
    sizes = np.bincount(labels, minlength=100)
    assert 0.4 * 30 <= sizes.min() <= sizes.max() <= 2.3 * 30
    assert_allclose(model.inertia_, ((X - model.cluster_centers_[labels]) ** 2).sum())


def test_more_passes_improve_balanced_clusters(monkeypatch, rng):
    monkeypatch.setattr(_steps, "_LEAST_PASS", 1)
    X = da.from_array(rng.normal(size=(1000, 4)), (500, 4))
    short, long = (
        coterie.dask.HierarchicalKMeans(40, max_iter=n, balanced=True, random_state=0).fit(X)
        for n in (1, 10)
    )
    assert long.inertia_ < short.inertia_


def test_many_equal_rows_leave_no_cluster_empty(rng):
    X = rng.permutation(np.vstack([np.zeros((900, 2)), 100 + rng.normal(size=(100, 2))]))
    model = coterie.dask.HierarchicalKMeans(90, random_state=0).fit(da.from_array(X, (300, 2)))
    assert len(np.unique(model.labels_.compute())) == 90


def test_parquet_parts_with_a_column_of_lists(tmp_path):
    X = with_duplicates(200, 0.4, np.float16)
    for number, part in enumerate(np.split(X, 2)):
        lists = pa.FixedSizeListArray.from_arrays(part.ravel(), X.shape[1])
        pq.write_table(pa.table({"vector": lists}), tmp_path / f"{number}.parquet")
    frame = dd.read_parquet(tmp_path)
    found = coterie.dask.find_duplicates(frame["vector"], 0.2)
    assert_array_equal(found.compute(), coterie.find_duplicates(X, 0.2))
    model = coterie.dask.HierarchicalKMeans(4, random_state=0).fit(frame)
    assert_array_equal(model.predict(frame).compute(), model.predict(X))
    local = coterie.KMeans(4, random_state=0).fit(X)
    assert_array_equal(coterie.dask.predict(local, frame["vector"]).compute(), local.predict(X))
    pq.write_table(pa.table({"vector": pa.nulls(1, lists.type)}), tmp_path / "2.parquet")
    # Older releases of PyArrow refuse the file themselves.
    with pytest.raises(ValueError, match=r"Row 0 of block 2 has no list of 40 numbers|size=40"):
        coterie.dask.find_duplicates(dd.read_parquet(tmp_path), 0.2)


def test_refusals():
    X = da.from_array([[0.0], [1.0], [np.nan]], 2)
    with pytest.raises(ValueError, match=r"NaN.*block 1"):
        coterie.dask.find_duplicates(X, 1)
    with pytest.raises(ValueError, match="needs all rows at once"):
        coterie.dask.find_duplicates(X[:2], 1, metric="mahalanobis")
    with pytest.raises(TypeError, match="against is a ndarray"):
        coterie.dask.find_duplicates(X[:2], 1, against=np.zeros((1, 1)))
    frame = dd.from_dict({"a": [0, 1], "b": [5, 6]}, 1)
    with pytest.raises(ValueError, match="different orders"):
        coterie.dask.find_duplicates(frame, 1, against=frame[["b", "a"]])
    with pytest.raises(ValueError, match="Ask for fewer clusters"):
        coterie.dask.HierarchicalKMeans(3).fit(X[:2])
