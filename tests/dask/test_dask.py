"""On Dask's in-process scheduler. test_cluster.py repeats the main cases on worker processes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.exceptions import ConvergenceWarning

import coterie
import coterie.dask
from coterie.cli import main
from helpers import awkward, blobs, kinds, seeds

X = blobs(1000, 3, 4)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def late_rows(frame):
    return frame[frame.index >= 300]


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def test_kmeans_on_uneven_blocks_with_weights(dtype):
    rows, weights = X.astype(dtype), np.arange(1000) % 3
    lazy = da.from_array(rows, ((1, 0, 99, *[100] * 9), (2, 1)))
    whole = coterie.KMeans(4, init=X[:4]).fit(rows, sample_weight=weights)
    model = coterie.dask.KMeans(4, init=X[:4]).fit(lazy, sample_weight=da.from_array(weights, 333))
    assert isinstance(model.labels_, da.Array)
    assert_array_equal(model.labels_.compute(), whole.labels_, strict=True)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_, 1e-12, strict=True)
    assert (model.n_iter_, model.score(lazy)) == (whole.n_iter_, pytest.approx(whole.score(rows)))
    assert_allclose(model.transform(lazy).compute(), whole.transform(rows), 1e-5)
    assert_array_equal(model.predict(rows), whole.labels_)


def test_a_filtered_frame_keeps_its_names_and_saves_as_a_plain_model(tmp_path):
    lazy, kept = dd.from_pandas(FRAME, 5).map_partitions(late_rows), late_rows(FRAME)
    model = coterie.dask.KMeans(4, random_state=0).fit(lazy)
    assert model.inertia_ == pytest.approx(coterie.KMeans(4, n_init=9).fit(kept).inertia_, 1e-3)
    coterie.save(model, tmp_path / "model.npz")
    loaded = coterie.load(tmp_path / "model.npz")
    assert type(loaded) is coterie.KMeans
    assert_array_equal(model.labels_.compute(), loaded.predict(kept))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[["b", "a", "c"]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_kmeans_on_sparse_blocks(metric, form):
    rows = np.where(np.arange(3000).reshape(1000, 3) % 4, X, 0)
    lazy = da.from_array(rows, (300, 3)).map_blocks(form)
    start = rows[[0, 1, 2, 2]]  # The repeated center starts empty, and is refilled.
    whole = coterie.KMeans(4, init=start, metric=metric).fit(rows)
    model = coterie.dask.KMeans(4, init=start, metric=metric).fit(lazy)
    assert_array_equal(model.labels_.compute(), whole.labels_)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_, 1e-12)
    assert model.score(lazy) == pytest.approx(whole.score(rows))
    seeded = coterie.dask.KMeans(4, metric=metric, random_state=0)
    dense_labels = seeded.fit_predict(da.from_array(rows, (300, 3))).compute()
    assert_array_equal(seeded.fit_predict(lazy).compute(), dense_labels)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_mixture_refuses_sparse_blocks(start):
    lazy = da.from_array(X, (300, 3)).map_blocks(scipy.sparse.csr_array)
    with pytest.raises(TypeError, match="dense data is required"):
        coterie.dask.GaussianMixture(2, init_params=start, random_state=0).fit(lazy)


def test_mixture():
    start = {"weights_init": [0.25] * 4, "means_init": X[:4], "precisions_init": [np.eye(3)] * 4}
    whole, lazy = coterie.GaussianMixture(4, **start).fit(X), da.from_array(X, (300, 3))
    model = coterie.dask.GaussianMixture(4, **start).fit(lazy)
    assert_allclose(model.covariances_, whole.covariances_, 1e-9)
    assert_array_equal(model.fit_predict(lazy).compute(), whole.predict(X))
    assert_allclose(model.predict_proba(lazy).compute(), whole.predict_proba(X), atol=1e-9)
    assert model.bic(lazy) == pytest.approx(whole.bic(X))


@settings(max_examples=settings().max_examples // 4 + 1)
@given(
    kinds,
    st.integers(1, 3),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    st.sampled_from([0.1, 0.3, 1.0]),
    st.booleans(),
    seeds,
)
def test_dbscan_gives_the_labels_of_one_machine(dtype, kind, d, metric, eps, weighted, seed):
    rows = awkward(kind, 250, d, dtype, seed)
    weights = np.random.default_rng(seed).integers(0, 3, 250) if weighted else None
    whole = coterie.DBSCAN(eps, min_samples=4, metric=metric).fit(rows, sample_weight=weights)
    lazy = da.from_array(rows, ((70, 0, 80, 50, 50), d))
    model = coterie.dask.DBSCAN(eps, min_samples=4, metric=metric).fit(lazy, sample_weight=weights)
    names = ("labels_", "core_sample_indices_", "components_")
    for name, found in zip(
        names, dask.compute(*(getattr(model, name) for name in names)), strict=True
    ):
        assert_array_equal(found, getattr(whole, name), strict=True)


def test_dbscan_across_the_date_line_and_on_new_rows(rng, tmp_path):
    places = np.column_stack([rng.uniform(-0.2, 0.2, 900), rng.uniform(-np.pi, np.pi, 900)])
    model = coterie.dask.DBSCAN(0.07, metric="haversine").fit(da.from_array(places, (100, 2)))
    assert_array_equal(
        model.labels_.compute(), DBSCAN(0.07, metric="haversine").fit_predict(places)
    )
    coterie.save(model, tmp_path / "model.npz")
    expected = coterie.DBSCAN(0.07, metric="haversine").fit(places).predict(places / 2)
    assert_array_equal(model.predict(da.from_array(places / 2)).compute(), expected)
    assert_array_equal(coterie.load(tmp_path / "model.npz").predict(places / 2), expected)


@pytest.mark.parametrize(
    "template", [coterie.KMeans(3, random_state=0), coterie.AgglomerativeClustering(3)]
)
@pytest.mark.parametrize("by", ["shop", ["shop", "year"]])
def test_groups_that_span_partitions(template, by):
    table = FRAME.assign(shop=np.array([*"uvw"])[np.arange(1000) % 3], year=np.arange(1000) // 600)
    table.loc[5, "shop"] = "tiny"
    lazy = dd.from_pandas(table, 4)
    with pytest.warns(ConvergenceWarning, match="1 too_few_rows"):
        whole = coterie.fit_groups(template, FRAME, table[by])
    with pytest.warns(ConvergenceWarning, match="1 too_few_rows"):
        fits = coterie.dask.fit_groups(template, lazy[["a", "b", "c"]], lazy[by])
    assert_array_equal(fits.labels.compute(), whole.labels, strict=True)
    assert list(fits.status.items()) == list(whole.status.items())
    assert list(fits.models) == list(whole.models)
    for key, model in whole.models.items():
        assert_array_equal(fits.models[key].predict(FRAME), model.predict(FRAME))


def test_any_estimator_predicts_lazily():
    names = np.where(X[:, 0] > 0, "high", "low")
    model = coterie.DecisionTreeClassifier().fit(FRAME, names)
    lazy = dd.from_pandas(FRAME, 4)
    assert_array_equal(
        coterie.dask.predict(model, lazy.map_partitions(late_rows)).compute(), names[300:]
    )
    assert coterie.dask.predict(model, lazy, method="predict_proba").compute().shape == (1000, 2)
    assert model.n_jobs is None


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (coterie.dask.KMeans(2), X, "not a Dask array"),
        (coterie.dask.KMeans(2), da.ones(9), "Expected 2D"),
        (coterie.dask.KMeans(2), da.ones((0, 2)), "0 sample"),
        (coterie.dask.KMeans(5), da.ones((4, 2), chunks=2), "n_samples=4"),
        (
            coterie.dask.GaussianMixture(),
            da.from_array([[1.0], [2], [3], [np.nan]], 2),
            "row 1.*block 1",
        ),
        (coterie.dask.DBSCAN(metric="cosine"), da.ones((4, 2)), "Boxes cannot bound"),
    ],
)
def test_bad_input(model, rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(rows)
    assert not hasattr(model, "n_features_in_")


def test_a_group_is_whole_though_its_key_is_a_float_in_some_blocks():
    keys = [pd.Series(np.arange(500) % 7, dtype=dtype) for dtype in (int, float)]
    groups = dd.from_delayed([*map(dask.delayed, keys)], meta=keys[1], verify_meta=False)
    fits = coterie.dask.fit_groups(coterie.KMeans(1), da.from_array(X, (500, 3)), groups)
    for key, model in fits.models.items():
        assert_allclose(model.cluster_centers_[0], X[np.concatenate(keys) == key].mean(axis=0))
    with pytest.raises(ValueError, match="a key for each row"):
        coterie.dask.fit_groups(coterie.KMeans(1), dd.from_pandas(FRAME), "a")


def test_a_model_from_the_command_line_predicts_by_block(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := FRAME.assign(a=FRAME.a.mask(FRAME.index == 700))).to_csv("in.csv", index=False)
    CliRunner().invoke(main, "cluster in.csv -k 4 -o out.csv --save-model m")
    labels = coterie.dask.predict(coterie.load("m"), dd.from_pandas(table, npartitions=3)).compute()
    assert_array_equal(labels, pd.read_csv("out.csv").cluster)


def test_files_whose_columns_are_in_different_orders(tmp_path):
    table = FRAME.assign(u=np.arange(1000) % 2, v=np.arange(1000) % 3)
    table[:400].to_csv(tmp_path / "0.csv", index=False)
    table[400:][[*"vcbua"]].to_csv(tmp_path / "1.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv")
    whole = coterie.KMeans(4, init=table[:4]).fit(table)
    model = coterie.dask.KMeans(4, init=table[:4]).fit(lazy)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_)
    assert_array_equal(coterie.dask.predict(whole, lazy).compute(), whole.labels_)
    assert_array_equal(
        coterie.dask.DBSCAN(1).fit_predict(lazy).compute(), coterie.DBSCAN(1).fit_predict(table)
    )
    fits = coterie.dask.fit_groups(coterie.KMeans(1), lazy, lazy[["u", "v"]])
    for key, mean in table.groupby([table.u.values, table.v.values]).mean().iterrows():
        assert_allclose(fits.models[key].cluster_centers_[0], mean)


def test_a_partition_that_lacks_a_column_is_refused():
    parts = [dask.delayed(FRAME), dask.delayed(FRAME.rename(columns={"b": "B"}))]
    with pytest.raises(ValueError, match=r"Block 1 has the columns \['a', 'B', 'c'\]"):
        coterie.dask.KMeans(1).fit(dd.from_delayed(parts, meta=FRAME, verify_meta=False))


def test_a_group_is_whole_though_blocks_keep_its_time_in_different_units():
    days = pd.Series(pd.to_datetime(np.arange(250) % 5, unit="D"))
    keys = [days.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")]
    groups = dd.from_delayed([*map(dask.delayed, keys)], meta=keys[0], verify_meta=False)
    fits = coterie.dask.fit_groups(coterie.KMeans(1), da.from_array(X, (250, 3)), groups)
    assert_allclose(
        [model.cluster_centers_[0] for model in fits.models.values()],
        X.reshape(-1, 5, 3).mean(axis=0),
    )


@pytest.mark.parametrize("name", ["DBSCAN", "fit_groups"])
def test_the_tasks_grow_with_the_blocks_and_not_with_their_pairs(name):
    def count_tasks(n_blocks):
        rows, started = da.from_array(X[:162], (162 // n_blocks, 3)), []
        with Callback(pretask=lambda key, *_: started.append(key)):
            if name == "DBSCAN":
                coterie.dask.DBSCAN(0.01).fit_predict(rows).compute()
            else:
                coterie.dask.fit_groups(coterie.KMeans(1), rows, np.arange(162)).labels.compute()
        return len(started)

    assert count_tasks(27) < 5 * count_tasks(9)
