"""What `fit_groups` gives is what a loop over the groups gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import coterie
from coterie import (
    DBSCAN,
    HDBSCAN,
    AgglomerativeClustering,
    GaussianMixture,
    KMeans,
    KMedians,
    KMedoids,
    choose_k,
    fit_groups,
)
from coterie._common import watch_routes
from coterie.cluster._native_groups import native_labeler
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    kinds,
    seeds,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NATIVE = [
    KMeans(3, random_state=0),
    KMedians(3, n_init=2, random_state=0),
    KMedoids(3, n_init=2, random_state=0),
    KMedoids(3, "manhattan", "pam", random_state=0),
    KMedoids(2, method="alternate", random_state=0),
    AgglomerativeClustering(4),
    AgglomerativeClustering(None, linkage="average", metric="manhattan", distance_threshold=3),
    AgglomerativeClustering(2, linkage="single"),
    HDBSCAN(4),
    HDBSCAN(6, 2, cluster_selection_method="leaf", alpha=1.5),
    DBSCAN(1.0, min_samples=3),
]


def grouped(rng, sizes=(60, 25, 130, 300), d=2):
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    clusters = rng.integers(0, 2 + groups)
    return rng.normal(size=(len(groups), d)) + 9 * clusters[:, None], groups


@pytest.mark.parametrize("model", NATIVE, ids=repr)
@given(kind=kinds, seed=seeds)
@settings(max_examples=settings().max_examples // 3)
def test_native_fits_are_those_of_each_group_alone(isa, dtype, model, kind, seed):
    groups = np.random.default_rng(seed).permutation(np.repeat(range(5), [1, 3, 9, 70, 261]))
    X = awkward(kind, len(groups), 3, dtype, seed)
    with watch_routes() as taken:
        fits = fit_groups(model, X, groups)
    assert taken["groups"] == ["batch"]
    predicted = fits.predict(X, groups)
    for key in range(5):
        own = groups == key
        try:
            alone = clone(model).fit(X[own])
        except ValueError:
            assert fits.status[key] == "too_few_rows"
            assert (fits.labels[own] == -1).all()
            assert (predicted[own] == -1).all()
            continue
        assert_array_equal(fits.labels[own], alone.labels_)
        assert_array_equal(predicted[own], alone.predict(X[own]))
        assert vars(fits.models[key]).keys() == vars(alone).keys()
        assert_allclose(getattr(fits.models[key], "inertia_", 0), getattr(alone, "inertia_", 0))


@pytest.mark.parametrize(
    "model",
    [
        *NATIVE[:3],
        AgglomerativeClustering(),
        GaussianMixture(random_state=0),
        KMeans(init="random", random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("criterion", [None, "calinski_harabasz"])
def test_each_group_gets_the_k_of_choose_k(model, criterion, rng):
    X, groups = grouped(rng, (60, 25, 130, 300, 4, 2))
    fits = fit_groups(model, X, groups, k_values=range(2, 7), criterion=criterion)
    assert fits.status[5] == "too_few_rows"
    for key in range(5):
        own = X[groups == key]
        choice = choose_k(
            own, range(2, min(7, len(own))), criterion or "silhouette", clusterer=model
        )
        assert fits.models[key].get_params() == choice.model.get_params()
        assert_array_equal(fits.labels[groups == key], choice.model.fit_predict(own))


@pytest.mark.parametrize(
    "model", [NATIVE[0], NATIVE[2], GaussianMixture(2, random_state=0)], ids=repr
)
def test_weights_go_to_each_group(model, rng):
    X, groups = grouped(rng)
    weights = rng.exponential(size=len(X)) ** 3 * (groups != 1)
    fits = fit_groups(model, X, groups, sample_weight=weights)
    assert "all are zero" in fits.status[1]
    for key in 0, 2, 3:
        own = groups == key
        assert_array_equal(
            fits.labels[own], clone(model).fit_predict(X[own], sample_weight=weights[own])
        )
    chosen = fit_groups(model, X, groups, k_values=[2, 4], sample_weight=weights)
    assert chosen.labels[groups == 0].max() == 1


def test_a_subclass_keeps_its_own_fit_and_predict(rng):
    class Reversed(KMeans):
        def fit(self, X, y=None, sample_weight=None):
            self.labels_ = 1 - super().fit(X).labels_
            return self

        def predict(self, X):
            return 1 - super().predict(X)

    X, groups = grouped(rng)
    plain, own = (fit_groups(kind(2, random_state=0), X, groups) for kind in (KMeans, Reversed))
    assert_array_equal(own.labels, 1 - plain.labels)
    assert_array_equal(own.predict(X, groups), own.labels)


def test_what_cannot_be_asked_is_refused(rng):
    X, groups = grouped(rng)
    with pytest.raises(TypeError, match="takes no sample_weight"):
        fit_groups(AgglomerativeClustering(), X, groups, sample_weight=groups)
    with pytest.raises(TypeError, match="cannot be asked for k"):
        fit_groups(DBSCAN(), X, groups, k_values=[2])
    with pytest.raises(ValueError, match="criterion must be"):
        fit_groups(KMeans(), X, groups, criterion="elbow")
    fits = fit_groups(KMeans(2), X, groups)
    with pytest.raises(ValueError, match="features"):
        fits.predict(X[:, :1], groups)
    with pytest.raises(ValueError, match="NaN"):
        fits.predict(X * np.nan, groups)


@pytest.mark.parametrize(
    "model",
    [
        NATIVE[0],
        HDBSCAN(),
        GaussianMixture(2, random_state=0),
        GaussianMixture(2, covariance_type="diag", random_state=0),
    ],
    ids=repr,
)
def test_the_result_predicts_and_is_saved(model, rng, tmp_path):
    X, groups = grouped(rng)
    months = pd.Series(pd.date_range("2024-01-01", periods=5, freq="MS"))
    frame, keys = pd.DataFrame(X, columns=["a", "b"]), months[groups]
    fits = fit_groups(model, frame, keys)
    assert bool(native_labeler(list(fits.models.values()))) != isinstance(model, HDBSCAN)
    coterie.save(fits, tmp_path / "groups.npz")
    expected = np.full(len(X), -1)
    for key in range(3):
        expected[groups == key] = fits.models[months[key]].predict(frame[groups == key])
    asked = months[np.where(groups == 3, 4, groups)].to_numpy()
    for result in fits, coterie.load(tmp_path / "groups.npz"), pickle.loads(pickle.dumps(fits)):
        labels, _, status = result
        assert_array_equal(labels, fits.labels)
        assert status == fits.status
        assert_array_equal(result.predict(frame, asked), expected)


@pytest.mark.parametrize("model", NATIVE[1::2], ids=repr)
def test_the_promises(model, rng):
    X, groups = grouped(rng)
    at_any_thread_count(
        lambda n_jobs: [fit_groups(clone(model).set_params(n_jobs=n_jobs), X, groups).labels]
    )
    assert_survives_failed_allocations(lambda: fit_groups(model, X[:12], np.zeros(12)).labels)


def test_counts_that_break_the_size_limits_are_skipped(rng):
    X, groups = grouped(rng, (60, 140))
    fits = fit_groups(KMeans(min_size=20, max_size=35), X, groups, k_values=[2, 4])
    assert [model.n_clusters for model in fits.models.values()] == [2, 4]


TICKS = np.datetime64("2024-05-06T07:08:09.000001", "ns") + np.array([0, 1, 2, 0, 1, 2], "m8[ns]")
TIMES = {
    "array": TICKS,
    "series": pd.Series(TICKS),
    "zoned": pd.Series(TICKS).dt.tz_localize("Europe/Oslo"),
    "durations": TICKS - TICKS[0],
    "table": np.column_stack([TICKS, TICKS]),
    "frame": pd.DataFrame({"shop": "a", "time": TICKS}),
}


@pytest.mark.parametrize("keys", TIMES.values(), ids=TIMES)
def test_keys_a_nanosecond_apart(keys, tmp_path):
    rows = np.array([[0.0], [10], [20], [1], [11], [21]])
    fits = fit_groups(DBSCAN(2, min_samples=1), rows, keys)
    coterie.save(fits, tmp_path / "fits.npz")
    for own in (fits, coterie.load(tmp_path / "fits.npz")):
        assert len(own.models) == 3
        assert_array_equal(own.predict(rows, keys), 0)
        assert_array_equal(own.predict(rows + 10, keys), -1)


def test_one_time_in_the_types_of_different_libraries():
    days = np.array(["1500-01-01", "2024-05-06"], "M8[D]")
    fits = fit_groups(KMeans(1), [[0.0], [1.0]], days)
    for keys in (
        days.tolist(),
        days.astype("M8[us]"),
        pd.Series(days),
        days.astype("M8[s]").tolist(),
    ):
        assert_array_equal(fits.predict([[0.0], [1.0]], keys), 0)


def test_ctrl_c_among_many_pairs_of_keys(rng):
    keys = pd.DataFrame(rng.integers(40, size=(2_000_000, 2)))
    rows = rng.random((len(keys), 2))
    assert_ctrl_c_stops(lambda: fit_groups(KMeans(5, n_jobs=1), rows, keys), after=0.4)
