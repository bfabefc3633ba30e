import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import OPTICS, MeanShift, core, pairwise_distances, radius_neighbors_graph, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    peak_growth,
    seeds,
)

X = blobs(300, 2, 5)


@parametrize_with_checks([OPTICS(), MeanShift()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(
    seeds,
    kinds,
    st.sampled_from([3, 9, 49, 241]),
    st.sampled_from([1, 2, 3, 9]),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    st.sampled_from([1.0, np.inf]),
)
def test_optics_against_the_reference(isa, dtype, seed, kind, n, d, metric, max_eps):
    rows = awkward(kind, n, d, dtype, seed)
    wanted = reference.optics(rows, 3, max_eps, metric=metric)
    for algorithm, n_jobs in [("kd_tree", 1), ("brute", 2)]:
        found = core.optics(rows, 3, max_eps, metric=metric, algorithm=algorithm, n_jobs=n_jobs)
        assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"xi": 0.01, "min_samples": 3},
        {"predecessor_correction": False, "min_cluster_size": 0.05},
        {"max_eps": 0.7},
        {"cluster_method": "dbscan", "eps": 0.5},
    ],
)
def test_optics_against_scikit_learn(options):
    theirs, ours = sklearn.cluster.OPTICS(**options).fit(X), OPTICS(**options).fit(X)
    for name in ("ordering_", "labels_", "predecessor_", "cluster_hierarchy_"):
        assert_array_equal(getattr(ours, name, None), getattr(theirs, name, None))
    assert_allclose(ours.reachability_, theirs.reachability_)


def test_optics_on_a_table_a_graph_and_sparse_rows():
    wanted = OPTICS(max_eps=1).fit(X)
    graph = radius_neighbors_graph(X, 1.5, mode="distance")
    for given_rows, metric in [
        (pairwise_distances(X), "precomputed"),
        (graph, "precomputed"),
        (scipy.sparse.csr_array(X), "euclidean"),
    ]:
        assert_allclose(
            OPTICS(max_eps=1, metric=metric).fit(given_rows).reachability_, wanted.reachability_
        )


@settings(max_examples=10)
@given(
    seeds,
    st.sampled_from(["normal", "blobs", "ties", "duplicates", "offset"]),
    st.sampled_from([1, 9, 49]),
    st.sampled_from([1, 3, 9]),
)
def test_mean_shift_against_the_reference(isa, dtype, seed, kind, n, d):
    rows = awkward(kind, n, d, dtype, seed)
    found = at_any_thread_count(lambda n_jobs: core.mean_shift(rows, d**0.5, n_jobs=n_jobs), (1, 2))
    wanted = reference.mean_shift(rows, d**0.5)
    assert_array_equal(found[0], wanted[0])
    assert found[1] == wanted[1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": 1, "cluster_all": False},
        {"bandwidth": 2, "bin_seeding": True, "min_bin_freq": 3},
        {"seeds": X[:9], "max_iter": 1},
    ],
)
def test_mean_shift_against_scikit_learn(options):
    theirs, ours = (
        sklearn.cluster.MeanShift(**options).fit(X[::2]),
        MeanShift(**options).fit(X[::2]),
    )
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_many_copies_of_one_row():
    rows = np.vstack([np.zeros((100_000, 2)), X + 50])
    assert len(set(OPTICS().fit(rows).labels_[:100_000])) == 1
    assert_array_equal(MeanShift(bandwidth=3).fit(rows).cluster_centers_[0], 0)


def test_no_table_of_distances():
    setup = "X = np.random.default_rng(0).normal(size=(8000, 2)); coterie.OPTICS"
    assert peak_growth(setup, "coterie.OPTICS().fit(X); coterie.MeanShift(max_iter=2).fit(X)") < 5e7


@pytest.mark.parametrize("model", [OPTICS(), OPTICS(algorithm="brute"), MeanShift(bandwidth=3)])
def test_failed_allocations_and_ctrl_c(model):
    assert_survives_failed_allocations(lambda: model.fit(X[:60]))
    many = blobs(80_000, 4, 3)
    assert_ctrl_c_stops(lambda: model.fit(many))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_optics_among_blank_wide_rows(isa, dtype, rng, metric):
    rows = (rng.normal(size=(120, 70)) * (rng.random((120, 1)) < 0.6)).astype(dtype)
    found, wanted = (library.optics(rows, 4, metric=metric) for library in (core, reference))
    assert_array_equal(found.ordering, wanted.ordering)
    assert_array_equal(found.predecessors, wanted.predecessors)


@pytest.mark.parametrize("kind", ["sorted", "whole numbers", "bursts", "heaps"])
def test_optics_on_a_line_is_the_plain_walk(isa, rng, kind):
    gaps = {
        "sorted": rng.exponential(size=1500),
        "whole numbers": rng.integers(3, size=1500),
        "bursts": rng.pareto(0.5, 1500),
        "heaps": rng.random(1500) < 0.01,
    }[kind]
    times = gaps.cumsum()[:, None] * 1.0
    for rows in (times, rng.permutation(times)):
        found, wanted = (core.optics(rows, 4, algorithm=name) for name in ("kd_tree", "brute"))
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("n_blobs", [1, 2])
@pytest.mark.parametrize("remote", [[500], [500, 9000]])
def test_optics_leaves_remote_last_rows_out(n_blobs, remote):
    rows = np.r_[np.arange(20), 40 + np.arange(20 * n_blobs - 20), remote][:, None]
    expected = [0] * 20 + [1] * (20 * n_blobs - 20) + [-1] * len(remote)
    assert OPTICS(min_samples=3).fit_predict(rows).tolist() == expected


def test_optics_leaves_out_a_remote_row_between_clusters():
    rows = np.r_[np.arange(20), 40 + np.arange(20), 500, 9000 + np.arange(20)][:, None]
    assert OPTICS(min_samples=3).fit_predict(rows).tolist() == [0] * 20 + [1] * 20 + [-1] + [2] * 20


@pytest.mark.parametrize("bandwidth", [1.5, None])
def test_mean_shift_predicts_orphans_as_it_labels_them(bandwidth):
    model = MeanShift(bandwidth=bandwidth, cluster_all=False).fit(X)
    assert (model.labels_ < 0).any()
    assert_array_equal(model.predict(X), model.labels_)
    assert model.predict([[1e3, 1e3]]).tolist() == [-1]


def test_mean_shift_bins_whose_grid_point_is_far_from_their_rows(rng):
    truth = np.arange(90) % 3
    rows = np.array([0, 5.35, -7.3])[truth, None] + rng.normal(0, 0.02, (90, 64))
    labels = MeanShift(bandwidth=1, bin_seeding=True).fit_predict(rows)
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 3


def test_ctrl_c_while_mean_shift_bins_many_rows(rng):
    rows = rng.random((1_500_000, 3))
    assert_ctrl_c_stops(lambda: MeanShift(bandwidth=0.02, bin_seeding=True).fit(rows), after=0.5)
