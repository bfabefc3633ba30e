import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances

import coterie
from coterie import Leiden, core, reference
from coterie.reference._graph import modularity
from helpers import at_any_thread_count, seeds


def assert_nested(levels, least_size=1):
    for labels in levels.T:
        sizes = np.bincount(labels)
        assert sizes.min() >= least_size
        assert (np.diff(sizes) <= 0).all()
    assert len(np.unique(levels, axis=0)) == levels[:, -1].max() + 1
    for coarse, fine in zip(levels.T[:-1], levels.T[1:], strict=True):
        assert len({*zip(coarse, fine, strict=True)}) == fine.max() + 1


def random_graph(n, density, rng):
    A = rng.integers(1, 4, (n, n)) * (rng.random((n, n)) < density)
    return (A + A.T).astype(float)


@given(
    n=st.sampled_from([1, 2, 9, 40]),
    density=st.sampled_from([0, 0.02, 0.2]),
    n_clusters=st.sampled_from([None, 1, 3]),
    least=st.sampled_from([1, 3, 8]),
    seed=seeds,
)
def test_merging_is_the_reference_s(n, density, n_clusters, least, seed):
    rng = np.random.default_rng(seed)
    A, labels = random_graph(n, density, rng), rng.integers(n, size=n)
    ours, theirs = (
        side.merge_communities(A, labels, 0.7, n_clusters=n_clusters, min_cluster_size=least)
        for side in (core, reference)
    )
    assert_array_equal(ours, theirs)


@given(
    density=st.sampled_from([0, 0.02, 0.2]),
    wanted=st.sampled_from([(None, 5), (1, None), (3, 4), (7, None), (40, None)]),
    resolution=st.sampled_from([0, 1, 1e100]),
    seed=seeds,
)
def test_any_graph_gets_the_count_the_size_and_nested_levels(density, wanted, resolution, seed):
    A, (k, least) = random_graph(40, density, np.random.default_rng(seed)), wanted
    found = core.leiden_levels(
        A, resolution, n_clusters=k, min_cluster_size=least, n_levels=3, random_state=seed
    )
    assert_nested(found.labels, least or 1)
    assert k in (None, found.labels[:, 0].max() + 1)
    expected = modularity(A, found.labels[:, 0], found.resolution)
    assert found.modularity == pytest.approx(expected)


@pytest.mark.parametrize("side", [core, reference])
def test_a_planted_hierarchy_is_found(side):
    groups = np.arange(36)[:, None] // [12, 4]
    A = 0.01 + (groups[:, None] == groups) @ [1, 3]
    found = side.leiden_levels(A, n_clusters=3, n_levels=2, random_state=0)
    assert_array_equal(found.labels, groups)


def test_levels_of_digits_and_of_new_rows(tmp_path):
    X, digits = load_digits(return_X_y=True)
    options = {"n_clusters": 10, "min_cluster_size": 10, "random_state": 0}
    model = Leiden(n_levels=3, **options).fit(X[:1500])
    assert_array_equal(model.labels_, Leiden(**options).fit_predict(X[:1500]))
    assert_array_equal(model.labels_, model.levels_[:, 0])
    by_means = coterie.KMeans(10, random_state=0).fit_predict(X[:1500])
    scores = [adjusted_rand_score(digits[:1500], labels) for labels in (model.labels_, by_means)]
    assert scores[0] > scores[1]
    assert_nested(model.levels_, 10)
    counts = model.levels_.max(axis=0) + 1
    assert counts[0] == 10
    assert (counts[1:] >= 2 * counts[:-1]).all()
    coterie.save(model, tmp_path / "model.npz")
    found = coterie.load(tmp_path / "model.npz").predict_levels(X)
    assert_array_equal(found[:, 0], model.predict(X))
    assert {*map(tuple, found)} <= {*map(tuple, model.levels_)}
    assert (found[:1500] == model.levels_).mean(axis=0).min() > 0.8


def test_levels_repeat_at_any_thread_count():
    X = make_blobs(6000, 4, random_state=0)[0]
    model = Leiden(n_clusters=5, n_levels=2, random_state=0)
    assert_nested(at_any_thread_count(lambda n: model.set_params(n_jobs=n).fit(X).levels_, (1, 2)))


@pytest.mark.parametrize("form", ["rows", "repeated", "distances"])
def test_pieces_of_the_graph_join_their_nearest(form):
    X, blobs = make_blobs([40] * 4, centers=[[0], [1000], [100], [1100]], random_state=0)
    if form == "repeated":
        X, blobs = X.repeat(2, axis=0), blobs.repeat(2)
    metric, X = ("precomputed", pairwise_distances(X)) if form == "distances" else ("euclidean", X)
    for wanted in ({"n_clusters": 2}, {"min_cluster_size": len(X) // 2, "resolution": 0}):
        model = Leiden(metric=metric, n_levels=2, random_state=0, **wanted).fit(X)
        assert adjusted_rand_score(blobs % 2, model.labels_) == 1
        assert_nested(model.levels_, wanted.get("min_cluster_size", 1))


def test_small_islands_do_not_use_up_the_count():
    centers = [[0, 0], [5, 0], [-90, 0], [95, 0]]
    X, blobs = make_blobs([500, 500, 20, 20], centers=centers, random_state=0)
    assert adjusted_rand_score(blobs % 2, Leiden(n_clusters=2, random_state=0).fit_predict(X)) > 0.9
    kept = Leiden(n_clusters=3, min_cluster_size=1, random_state=0).fit_predict(X)
    assert np.bincount(kept).tolist() == [1000, 20, 20]


def test_equal_rows_count_for_the_size_and_stay_together():
    X = np.r_[np.zeros((5000, 2)), make_blobs(60, center_box=(20, 90), random_state=0)[0]]
    model = Leiden(n_clusters=4, n_levels=2, random_state=0).fit(X)
    assert np.bincount(model.labels_).tolist() == [5000, 20, 20, 20]
    assert not model.levels_[:5000].any()
    assert np.bincount(Leiden(min_cluster_size=100).fit_predict(X)).tolist() == [5060]
    with pytest.raises(ValueError, match="61 distinct rows"):
        Leiden(n_clusters=62).fit(X)
    with pytest.raises(ValueError, match="No resolution gives n_clusters=2"):
        Leiden(n_clusters=2, min_cluster_size=100).fit(X)
    with pytest.raises(ValueError, match="5060 rows cannot fill"):
        Leiden(n_clusters=60, min_cluster_size=100).fit(X)


def test_a_new_node_s_levels_are_nested_even_where_the_finest_vote_differs():
    groups = np.arange(36)[:, None] // [12, 4]
    A = 0.01 + (groups[:, None] == groups) @ [1, 3]
    model = Leiden(affinity="precomputed", n_levels=2, random_state=0).fit(A)
    new = scipy.sparse.csr_array(([4, 2, 3], ([0, 0, 0], [0, 12, 16])), (2, 36))
    assert model.predict_levels(new).tolist() == [[1, 4], [-1, -1]]


def test_renumbering_reaches_the_first_level():
    X = make_blobs([90, 60, 30], centers=20 * np.eye(3), random_state=0)[0]
    model = Leiden(n_clusters=3, n_levels=2, random_state=0).fit(X)
    old = coterie.KMeans(3, init=20 * np.eye(3)[::-1]).fit(X)
    aligned = coterie.align_clusters(model, old, X)
    assert_array_equal(aligned.levels_, np.c_[old.labels_, model.levels_[:, 1]])
    assert_array_equal(aligned.predict_levels(X), np.c_[old.labels_, model.predict_levels(X)[:, 1]])
