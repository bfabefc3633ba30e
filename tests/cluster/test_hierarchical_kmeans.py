import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import HierarchicalKMeans, core, reference
from coterie._common import watch_routes
from helpers import (
    assert_ctrl_c_stops,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    peak_growth,
)

metrics = st.sampled_from(["euclidean", "cosine"])


@parametrize_with_checks([HierarchicalKMeans(3)])
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        pytest.xfail("starts are drawn by row position, and the check shuffles the weighted rows")
    check(estimator)


def costs_of(X, centers, labels, metric="euclidean"):
    X, own = X.astype(float), centers[labels].astype(float)
    if metric == "euclidean":
        return np.square(X - own).sum(axis=1)
    return 1 - (X * own).sum(axis=1) / np.maximum(np.linalg.norm(X, axis=1), 1e-300)


def share_nearest(X, centers, labels, metric="euclidean"):
    return np.mean(labels == core.nearest_center(X, centers, metric=metric)[0])


@settings(max_examples=6)
@given(kinds, st.sampled_from([1, 7, 49, 270]), st.sampled_from([2, 9, 33]), metrics, st.booleans())
def test_exact_labels_and_no_empty_cluster(isa, dtype, kind, k, d, metric, is_weighted):
    X = awkward(kind, 2 * k + 31, d, dtype, k)
    weights = np.arange(len(X)) % 3 / 2 if is_weighted else np.ones(len(X))
    options = {"metric": metric, "sample_weight": weights if is_weighted else None}

    def run(n_jobs):
        fit = core.hierarchical_kmeans(X, k, recall=1, random_state=0, n_jobs=n_jobs, **options)
        return fit.tree.centers[-1], fit.labels, fit.inertia

    centers, labels, inertia = at_any_thread_count(run, (1, 2))
    assert centers.dtype == dtype
    nearest, costs = reference.nearest_center(X, centers, metric=metric)
    assert_allclose(inertia, costs @ weights, atol=1e-9)
    if metric == "euclidean":
        assert_array_equal(labels, nearest)
        n_distinct = len(np.unique(X[weights > 0], axis=0))
        assert len(np.unique(labels[weights > 0])) == min(k, n_distinct)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_inertia_is_as_low_as_the_references(metric, rng):
    X = blobs(400, 4, 1)
    options = {"metric": metric, "sample_weight": rng.random(400), "random_state": 0}
    ours, plain = (side.hierarchical_kmeans(X, 40, **options) for side in (core, reference))
    assert ours.inertia < 1.1 * plain.inertia  # Different draws differ by about 5%.


def test_more_passes_come_near_scikit_learns_inertia():
    X = blobs(12_000, 24, 30, spread=1)
    theirs = sklearn.cluster.KMeans(300, init="random", n_init=1, max_iter=30, random_state=0).fit(
        X
    )
    assert (
        HierarchicalKMeans(300, max_iter=2, random_state=0).fit(X).inertia_ < 1.01 * theirs.inertia_
    )


@pytest.mark.parametrize(
    ("kind", "d", "metric", "recall", "route"),
    [
        ("normal", 3, "euclidean", 0.95, "beam"),
        ("blobs", 32, "cosine", 0.9, "beam"),
        ("outlier", 8, "euclidean", 0.9, "beam"),
        ("apart", 4, "euclidean", 0.9, "exact"),
    ],
)
def test_the_recall_is_met(kind, d, metric, recall, route):
    X, new = np.split(
        awkward(kind, 22_000, d, np.float32 if metric == "cosine" else np.float64, 0), 2
    )
    with watch_routes() as taken:
        model = HierarchicalKMeans(600, metric=metric, recall=recall, random_state=0)
        labels = model.fit_predict(X)
    assert taken["leaves"] == [route]
    centers = model.cluster_centers_
    assert len(np.unique(labels)) == 600
    assert share_nearest(X, centers, labels, metric) >= recall
    assert share_nearest(new, centers, model.predict(new), metric) >= recall
    assert_allclose(model.inertia_, costs_of(X, centers, labels, metric).sum(), 1e-5)
    assert_allclose(
        -model.score(new), costs_of(new, centers, model.predict(new), metric).sum(), 1e-5
    )


@pytest.mark.parametrize("kind", ["skewed", "half equal", "all equal"])
def test_balanced_sizes(kind, rng):
    X = rng.normal(size=(6000, 4)) * rng.lognormal(size=(6000, 1))
    X[: {"skewed": 0, "half equal": 3000, "all equal": 6000}[kind]] = 1
    model = HierarchicalKMeans(300, balanced=True, random_state=0).fit(X)
    sizes = np.bincount(model.labels_, minlength=300)
    assert 10 <= sizes.min() <= sizes.max() <= 40
    costs = costs_of(X, model.cluster_centers_, model.labels_)
    assert_allclose(model.inertia_, costs.sum())
    assert np.mean(costs <= core.nearest_center(X, model.cluster_centers_)[1] + 1e-12) > 0.9


def test_small_and_distant_clusters_get_their_own_centers(isa, rng):
    topics = np.r_[rng.integers(5, size=3000), np.arange(5, 20).repeat(100)]
    X = rng.normal(size=(len(topics), 24)) + 30 * rng.normal(size=(20, 24))[topics]
    labels = HierarchicalKMeans(20, random_state=0).fit_predict(X)
    assert adjusted_rand_score(topics, labels) == 1


def test_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(5\)"):
        model = HierarchicalKMeans(300, random_state=0).fit(np.repeat(np.eye(5), 2000, axis=0))
    assert model.inertia_ == 0


def test_rows_without_weight_or_direction_move_no_center():
    X = np.array([[0, 0], [2, 0], [0, 3], [-1, -1.0]])
    model = HierarchicalKMeans(2, metric="cosine", random_state=0).fit(
        X, sample_weight=[3, 1, 1, 0]
    )
    assert sorted(model.cluster_centers_.tolist()) == [[0, 1], [1, 0]]
    assert (model.labels_[0], model.inertia_) == (0, 3)


def test_a_zero_row_never_becomes_a_center():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(1\)"):
        model = HierarchicalKMeans(3, metric="cosine").fit([[0], [1], [2], [3]])
    assert_array_equal(model.cluster_centers_, 1)


def test_a_float16_memory_map_gives_the_fit_of_a_copy(tmp_path):
    X = blobs(3000, 32, 9).astype(np.float16)
    np.save(tmp_path / "rows.npy", X)
    mapped, copied = (
        HierarchicalKMeans(260, random_state=0).fit(each)
        for each in (np.load(tmp_path / "rows.npy", mmap_mode="r"), X.astype(float))
    )
    assert_array_equal(mapped.cluster_centers_, copied.cluster_centers_)


def test_float16_rows_are_not_copied():
    setup = """
        X = np.tile(np.random.default_rng(0).normal(size=(1000, 512)).astype(np.float16), (100, 1))
        model = coterie.HierarchicalKMeans(300, n_jobs=2)
    """
    assert peak_growth(setup, "model.fit(X)") < 50e6  # That is half of X.


def test_upper_levels_survive_saving(tmp_path):
    X = blobs(9000, 3, 9)
    model = HierarchicalKMeans(500, random_state=0).fit(X)
    (upper,) = model.upper_centers_
    assert share_nearest(model.cluster_centers_, upper, model.upper_labels_[:, 0]) > 0.9
    coterie.save(model, tmp_path / "model.npz")
    assert_array_equal(coterie.load(tmp_path / "model.npz").predict(X), model.predict(X))
    model.upper_labels_[0] = len(upper)
    with pytest.raises(ValueError, match="upper_labels_"):
        coterie.save(model, tmp_path / "broken.npz")


def test_progress_rises_to_the_end():
    seen = []
    core.hierarchical_kmeans(blobs(500, 3, 3), 9, random_state=0, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)


def test_ctrl_c(rng):
    X = rng.random((100_000, 64), np.float32)
    assert_ctrl_c_stops(lambda: HierarchicalKMeans(20_000, max_iter=50).fit(X))


def test_bad_input():
    with pytest.raises(TypeError, match="toarray"):
        HierarchicalKMeans(2).fit(scipy.sparse.eye_array(3))
    with pytest.raises(ValueError, match="fewer clusters"):
        HierarchicalKMeans(4).fit(np.eye(3))
    with pytest.raises(ValueError, match="no cosine"):
        HierarchicalKMeans(2, metric="cosine").fit(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="recall must"):
        core.hierarchical_kmeans(np.eye(3), 2, recall=0)
