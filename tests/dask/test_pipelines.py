"""Data frames as they come out of real pipelines: read from Parquet, filtered, merged, shuffled."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import coterie
import coterie.dask

pytestmark = [
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.xdist_group("pipelines"),
]

_RNG = np.random.default_rng(0)
_GROUP = _RNG.integers(2, size=800)
TABLE = pd.DataFrame(_RNG.normal(size=(800, 6)), columns=list("abcdef")).assign(
    x=100.0 * _GROUP, group=_GROUP, key=_RNG.integers(50, size=800)
)
TABLE.loc[::50, "a"] = np.nan


@pytest.fixture(scope="module", params=["threads", "cluster"])
def frame(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    with dask.config.set(scheduler="threads"):
        dd.from_pandas(TABLE, 4).to_parquet(folder)
        if request.param == "threads":
            yield dd.read_parquet(folder)
            return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        yield dd.read_parquet(folder)


def merged(frame):
    right = dd.from_pandas(pd.DataFrame({"key": range(50), "z": 0.0}), 4)
    return frame.merge(right, on="key", broadcast=False)


REORDERINGS = {
    "merge": merged,
    "shuffle": lambda frame: frame.assign(z=0.0).shuffle("key"),
    "sort": lambda frame: frame.assign(z=0.0).sort_values("key"),
    "filtered merge": lambda frame: merged(frame).query("key >= 0"),
    "function": lambda frame: frame.assign(z=0.0).map_partitions(lambda own: own.sample(frac=1)),
}


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_keep_their_groups_and_weights(frame, reorder):
    rows = reorder(frame)
    models = coterie.dask.fit_groups(coterie.KMeans(1), rows[["x", "z"]], rows.group).models
    assert [models[key].cluster_centers_[0, 0] for key in (0, 1)] == [0, 100]
    weighted = coterie.dask.KMeans(1, init=[[0, 0]]).fit(rows[["x", "z"]], None, rows.group)
    assert weighted.cluster_centers_[0, 0] == 100


def test_every_pass_and_the_labels_see_the_same_rows(frame):
    X = merged(frame)[["x", "z"]]
    model = coterie.dask.KMeans(2, init=[[0, 0], [90, 0]]).fit(X)
    assert_array_equal(model.labels_.compute(), model.labels_.compute())
    dense = coterie.dask.DBSCAN(1).fit(X)
    labels, rows = dense.labels_.compute(), dense.components_.compute()
    assert len(set(zip(labels, rows[:, 0], strict=True))) == 2


MISMATCHES = {
    "an array in memory": lambda frame: (merged(frame)[["x"]], _GROUP),
    "two arrays": lambda frame: (merged(frame)[["x"]].values, merged(frame).group.values),
    "two merges": lambda frame: (merged(frame[["x", "key"]])[["x"]], merged(frame).group),
    "one is persisted": lambda frame: (merged(frame)[["x"]].persist(), merged(frame).group),
    "one is shuffled": lambda frame: (frame[["x"]], frame.shuffle("key").group),
    "shuffled by tasks": lambda frame: (
        frame[["x"]],
        frame.shuffle("key", shuffle_method="tasks").group.repartition(npartitions=3),
    ),
    "sorted by a function": lambda frame: (
        frame[["x"]],
        frame.map_partitions(lambda own: own.sort_values("key")).group,
    ),
}


@pytest.mark.parametrize("mismatch", MISMATCHES.values(), ids=MISMATCHES)
def test_rows_that_cannot_be_paired_are_refused(frame, mismatch):
    X, values = mismatch(frame)
    with pytest.raises(ValueError, match=r"different (orders|indexes)"):
        coterie.dask.KMeans(1).fit(X, sample_weight=values)


def test_the_remedy_and_steps_that_keep_the_order(frame):
    kept, rows = merged(frame).persist(), frame[["x"]]
    for X, weights in [
        (kept[["x"]].values, kept.group.values),
        (rows.repartition(npartitions=1).repartition(npartitions=3), _GROUP),
        (rows - rows.min(), _GROUP),
    ]:
        assert coterie.dask.KMeans(1, init=[[0]]).fit(X, None, weights).cluster_centers_ == 100


def test_a_few_columns_of_a_parquet_file(frame):
    X, expected = frame[["a", "b"]].dropna(), TABLE.dropna()
    model = coterie.dask.KMeans(2, init=[[-1, 0], [1, 0]]).fit(X)
    local = coterie.KMeans(2, init=[[-1, 0], [1, 0]]).fit(expected[["a", "b"]])
    assert_allclose(model.cluster_centers_, local.cluster_centers_)
    assert_array_equal(model.labels_.compute(), local.labels_)
    assert model.predict(X).numblocks == (X.npartitions,)
    for groups in (frame.dropna().group, frame.dropna().group.repartition(npartitions=3)):
        fits = coterie.dask.fit_groups(coterie.KMeans(1), X, groups)
        assert_allclose(
            fits.models[1].cluster_centers_[0], expected[expected.group == 1][["a", "b"]].mean()
        )
