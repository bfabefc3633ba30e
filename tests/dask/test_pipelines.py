"""Data frames as they come out of real pipelines: read from Parquet, filtered, merged, shuffled."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, futures_of
from numpy.testing import assert_allclose, assert_array_equal

import coterie
import coterie.dask

pytestmark = [
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    # The cases for threads run while the module's cluster is still up.
    pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler"),
    pytest.mark.xdist_group("pipelines"),
]

_RNG = np.random.default_rng(0)
_GROUP = _RNG.integers(2, size=800)
TABLE = pd.DataFrame(_RNG.normal(size=(800, 6)), columns=list("abcdef")).assign(
    x=100.0 * _GROUP, group=_GROUP, key=_RNG.integers(50, size=800)
)
TABLE.loc[::50, "a"] = np.nan


@pytest.fixture(scope="module")
def client():
    """Workers in this process shuffle over the network as others do, and import nothing anew."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        Client(n_workers=2, threads_per_worker=1, processes=False, **options) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    dd.from_pandas(TABLE, 3).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return dd.read_parquet(folder)


@pytest.fixture
def frame(request, parquet):
    where = getattr(request, "param", "threads")
    options = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    if where == "cluster":
        options = {
            "scheduler": request.getfixturevalue("client"),
            "dataframe.shuffle.method": "p2p",
        }
    with dask.config.set(options):
        yield parquet


def cases(table, on_cluster):
    """Every case on threads, and one of each kind of shuffle on the cluster too."""
    return [*(("threads", name) for name in table), *(("cluster", name) for name in on_cluster)]


def persisted(frame):
    """Wait for the result. Under Python 3.11, a scheduler in this process can deadlock with a
    client that builds expressions meanwhile, on the locks of `functools.cached_property`.
    """
    kept = frame.persist()
    for future in futures_of(kept):
        future.result()
    return kept


def merged(frame):
    right = dd.from_pandas(pd.DataFrame({"key": range(50), "z": 0.0}), 2)
    return frame.merge(right, on="key", broadcast=False)


REORDERINGS = {
    "merge": merged,
    "shuffle": lambda frame: frame.assign(z=0.0).shuffle("key"),
    "sort": lambda frame: frame.assign(z=0.0).sort_values("key"),
    "filtered merge": lambda frame: merged(frame).query("key >= 0"),
    "function": lambda frame: frame.assign(z=0.0).map_partitions(lambda own: own.sample(frac=1)),
}


@pytest.mark.parametrize(
    ("frame", "reorder"), cases(REORDERINGS, ["merge", "sort"]), indirect=["frame"]
)
def test_rows_keep_their_groups_and_weights(frame, reorder):
    rows = REORDERINGS[reorder](frame)
    models = coterie.dask.fit_groups(coterie.KMeans(1), rows[["x", "z"]], rows.group).models
    assert [models[key].cluster_centers_[0, 0] for key in (0, 1)] == [0, 100]
    weighted = coterie.dask.KMeans(1, init=[[0, 0]], max_iter=1)
    assert weighted.fit(rows[["x", "z"]], None, rows.group).cluster_centers_[0, 0] == 100


@pytest.mark.parametrize("frame", ["threads", "cluster"], indirect=True)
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
    "one is persisted": lambda frame: (persisted(merged(frame)[["x"]]), merged(frame).group),
    "one is shuffled": lambda frame: (frame[["x"]], frame.shuffle("key").group),
    "shuffled by tasks": lambda frame: (
        frame[["x"]],
        frame.shuffle("key", shuffle_method="tasks").group.repartition(npartitions=2),
    ),
    "sorted by a function": lambda frame: (
        frame[["x"]],
        frame.map_partitions(lambda own: own.sort_values("key")).group,
    ),
}


@pytest.mark.parametrize(
    ("frame", "mismatch"),
    cases(MISMATCHES, ["two merges", "one is persisted", "one is shuffled"]),
    indirect=["frame"],
)
def test_rows_that_cannot_be_paired_are_refused(frame, mismatch):
    X, values = MISMATCHES[mismatch](frame)
    with pytest.raises(ValueError, match=r"different (orders|indexes)"):
        coterie.dask.KMeans(1).fit(X, sample_weight=values)


@pytest.mark.parametrize("frame", ["threads", "cluster"], indirect=True)
def test_the_remedy_and_steps_that_keep_the_order(frame):
    kept, rows = persisted(merged(frame)), frame[["x"]]
    for X, weights in [
        (kept[["x"]].values, kept.group.values),
        (rows.repartition(npartitions=1).repartition(npartitions=3), _GROUP),
        (rows - rows.min(), _GROUP),
    ]:
        model = coterie.dask.KMeans(1, init=[[0]], max_iter=1).fit(X, None, weights)
        assert model.cluster_centers_ == 100


def test_a_few_columns_of_a_parquet_file(frame):
    X, expected = frame[["a", "b"]].dropna(), TABLE.dropna()
    model = coterie.dask.KMeans(2, init=[[-1, 0], [1, 0]], max_iter=2).fit(X)
    local = coterie.KMeans(2, init=[[-1, 0], [1, 0]], max_iter=2).fit(expected[["a", "b"]])
    assert_allclose(model.cluster_centers_, local.cluster_centers_)
    assert_array_equal(model.labels_.compute(), local.labels_)
    assert model.predict(X).numblocks == (X.npartitions,)
    for groups in (frame.dropna().group, frame.dropna().group.repartition(npartitions=2)):
        fits = coterie.dask.fit_groups(coterie.KMeans(1), X, groups)
        assert_allclose(
            fits.models[1].cluster_centers_[0], expected[expected.group == 1][["a", "b"]].mean()
        )
