import json

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as scipy_hierarchy
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import (
    HDBSCAN,
    AgglomerativeClustering,
    BisectingKMeans,
    DivisiveClustering,
    cut_tree,
    diana,
    linkage,
    pairwise_distances,
)
from helpers import DRAWN_BY_POSITION, blobs, data_file, peak_growth

X = blobs(400, 3, 5)


@parametrize_with_checks(
    [
        AgglomerativeClustering(),
        AgglomerativeClustering(linkage="average"),
        DivisiveClustering(),
        HDBSCAN(),
        BisectingKMeans(3),
    ],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{form}_data": DRAWN_BY_POSITION
        for form in ("dense", "sparse")
        if isinstance(model, BisectingKMeans)
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_scipy_accepts_the_result():
    for Z in (linkage(X, "ward"), diana(X)):
        assert sorted(scipy_hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(400))
        assert (
            adjusted_rand_score(scipy_hierarchy.fcluster(Z, 5, "maxclust"), cut_tree(Z, 5)[:, 0])
            == 1
        )


def test_optimal_ordering():
    assert_allclose(
        linkage(X[:40], "average", optimal_ordering=True),
        scipy_hierarchy.linkage(X[:40], "average", optimal_ordering=True),
    )


def test_cut_tree_agrees_with_scipy():
    Z = linkage(X[:60], "average")
    for options in ({}, {"n_clusters": 4}, {"n_clusters": [2, 9]}, {"height": [1.0, Z[40, 2], 99]}):
        assert_array_equal(cut_tree(Z, **options), scipy_hierarchy.cut_tree(Z, **options))


def test_cut_tree_gives_exactly_k_clusters_at_tied_heights():
    labels = cut_tree(linkage(np.arange(30)[:, None]))
    assert_array_equal(labels.max(axis=0) + 1, np.arange(30, 0, -1))


@pytest.mark.parametrize("method", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize(
    "connectivity", [None, kneighbors_graph(X, 60), lambda X: kneighbors_graph(X, 4)]
)
@pytest.mark.parametrize(
    "cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 2.5}]
)
@pytest.mark.filterwarnings("ignore:the number of connected components")
def test_agglomerative_agrees_with_scikit_learn(method, connectivity, cut):
    options = {"linkage": method, "connectivity": connectivity, "compute_distances": True, **cut}
    ours, theirs = (
        lib(**options).fit(X)
        for lib in (AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering)
    )
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    if np.array_equal(ours.children_, theirs.children_):  # Its numbering follows each pair's order.
        assert_array_equal(ours.labels_, theirs.labels_)
    assert (ours.n_clusters_, ours.n_connected_components_) == (
        theirs.n_clusters_,
        theirs.n_connected_components_,
    )


@pytest.mark.parametrize(
    "model",
    [
        AgglomerativeClustering(4),
        AgglomerativeClustering(4, linkage="bregman", metric="kl"),
        DivisiveClustering(4, metric="cosine"),
        HDBSCAN(8),
        HDBSCAN(8, metric="cosine"),
        BisectingKMeans(9, random_state=0),
    ],
)
def test_predict_on_the_training_rows(model):
    assert_array_equal(model.fit(X + 30).predict(X + 30), model.labels_)
    assert model.labels_.max() > 1


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: AgglomerativeClustering(5, linkage="average", **options),
        DivisiveClustering,
        HDBSCAN,
    ],
)
def test_precomputed(make):
    by_rows, by_table = (
        make(metric="manhattan").fit(X[:90, :]),
        make(metric="precomputed").fit(pairwise_distances(X[:90], metric="manhattan")),
    )
    assert adjusted_rand_score(by_rows.labels_, by_table.labels_) > 0.95
    assert (
        adjusted_rand_score(
            by_rows.predict(X[90:]),
            by_table.predict(pairwise_distances(X[90:], X[:90], "manhattan")),
        )
        > 0.95
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: AgglomerativeClustering(linkage="average", **options),
        DivisiveClustering,
        HDBSCAN,
    ],
)
def test_mixed_tables(make):
    frame = pd.DataFrame({"size": np.r_[np.arange(19) / 50, np.nan], "kind": ["a", "b"] * 10})
    model = make(metric="gower").fit(frame)
    assert adjusted_rand_score(model.labels_[:-1], frame["kind"][:-1]) == 1
    assert_array_equal(model.predict(frame[:4]), model.labels_[:4])


@pytest.mark.parametrize("name", ["ruspini", "agriculture", "votes_repub", "votes_repub_manhattan"])
def test_diana_gives_rs_answers(name):
    case = json.loads(data_file("expected.json").read_text())["diana"][name]
    model = DivisiveClustering(metric=case["metric"]).fit(pd.read_csv(data_file(case["file"])))
    assert_allclose(model.distances_, case["heights_sorted"], rtol=1e-12)
    assert model.divisive_coefficient_ == pytest.approx(case["divisive_coefficient"], rel=1e-12)
    assert_array_equal(
        cut_tree(model.linkage_matrix_, [2, 3, 4]).T, [case["labels"][k] for k in "234"]
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon": 1.1},
        {"max_cluster_size": 60},
        {"allow_single_cluster": True, "min_cluster_size": 250},
        {"metric": "manhattan"},
    ],
)
def test_hdbscan_equals_scikit_learns_where_nothing_ties(options):
    options = {
        "min_cluster_size": 8,
        "min_samples": 1,
        "store_centers": "both",
        "copy": True,
        **options,
    }
    ours, theirs = HDBSCAN(**options).fit(X), sklearn.cluster.HDBSCAN(**options).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    for name in ("centroids_", "medoids_"):
        assert_allclose(
            np.sort(getattr(ours, name), axis=0), np.sort(getattr(theirs, name), axis=0)
        )


@pytest.mark.parametrize("alpha", [1, 1.5])
def test_hdbscan_agrees_with_scikit_learn_up_to_ties(alpha):
    rows = blobs(3000, 2, 8, spread=9)
    rows[5, 0], rows[9, 1] = np.nan, np.inf
    ours, theirs = (
        lib(20, alpha=alpha, copy=True).fit(rows) for lib in (HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.995
    assert adjusted_rand_score(ours.dbscan_clustering(0.5), theirs.dbscan_clustering(0.5)) == 1
    assert_array_equal(ours.probabilities_[[5, 9]], [np.nan, 0])
    assert ours.labels_[[5, 9]].tolist() == ours.predict(rows[[5, 9]]).tolist() == [-3, -2]


def test_hdbscan_on_a_sparse_graph():
    graph = kneighbors_graph(X, 120, mode="distance")
    graph = graph.maximum(graph.T)
    ours, theirs = (
        lib(10, metric="precomputed", copy=True).fit(graph)
        for lib in (HDBSCAN, sklearn.cluster.HDBSCAN)
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.99


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{}, {"init": "k-means++", "n_init": 2}, {"bisecting_strategy": "largest_cluster"}]
)
def test_one_seed_gives_scikit_learns_bisections(container, options, rng):
    weights = rng.random(400)
    ours, theirs = (
        lib(7, tol=0, random_state=1, **options).fit(container(X), sample_weight=weights)
        for lib in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert (ours.inertia_, ours.score(X)) == pytest.approx((theirs.inertia_, theirs.score(X)))
    assert_array_equal(ours.predict(X + 1), theirs.predict(X + 1))


def test_bisecting_passes_over_clusters_that_cannot_split():
    rows = np.repeat([[0.1], [0.7], [0.8]], [50, 2, 1], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = BisectingKMeans(5, bisecting_strategy="largest_cluster", random_state=0).fit(rows)
    assert_array_equal(model.cluster_centers_[model.labels_], rows)


@pytest.mark.parametrize(
    ("job", "error", "message"),
    [
        (lambda: linkage([1, 2, 3, 4]), ValueError, "cannot have the length 4.*reshape"),
        (lambda: linkage([1, np.nan, 3]), ValueError, "only finite values, and entry 1"),
        (lambda: linkage([1, 1e200, 3], "ward"), ValueError, "overflow"),
        (lambda: linkage([1e-170, 2e-170, 3e-170], "ward"), ValueError, "underflow"),
        (lambda: linkage(np.ma.masked_equal([1, 2, 3], 2)), ValueError, "entry 1"),
        (lambda: linkage([[0, 0], [1, 2]], metric="cosine"), ValueError, "zero vectors"),
        (lambda: diana(np.triu(np.ones((3, 3)), 1), "precomputed"), ValueError, "not symmetric"),
        (lambda: linkage([[0], [1e200]]), ValueError, "overflow"),
        (lambda: linkage([[0], [np.nan]]), ValueError, "NaN"),
        (lambda: linkage([[0, 1]]), ValueError, "at least 2"),
        (lambda: linkage(X, "ward", "cityblock"), ValueError, "to be Euclidean"),
        (lambda: linkage(X, "mean"), ValueError, "Invalid method"),
        (lambda: linkage(X, "bregman", "kl"), ValueError, "Negative values"),
        (lambda: linkage(np.zeros((2_000_000, 1)), "average"), MemoryError, "16,000.0 GB.*ward"),
        (lambda: cut_tree([[0, 5, 1, 2]], 1), ValueError, "Row 0 of Z"),
        (lambda: cut_tree(linkage(X), 401), ValueError, "from 1 to 400"),
        (lambda: AgglomerativeClustering(distance_threshold=1).fit(X), ValueError, "Exactly one"),
        (lambda: AgglomerativeClustering(connectivity=np.eye(3)).fit(X), ValueError, "Wrong shape"),
        (
            lambda: HDBSCAN(metric="precomputed").fit(np.triu(np.ones((9, 9)))),
            ValueError,
            "asymmetric",
        ),
        (lambda: HDBSCAN(9).fit(X[:5]), ValueError, "at most the number"),
    ],
)
def test_bad_input(job, error, message):
    with pytest.raises(error, match=message):
        job()


@pytest.mark.parametrize("method", ["single", "average"])
def test_tables_as_people_make_them(method):
    table = 1 - cosine_similarity(X)
    assert table.min() < 0
    for given_as in (table, np.triu(table)):
        assert_allclose(
            linkage(given_as, method, "precomputed"), linkage(X, method, "cosine"), atol=1e-14
        )


def test_a_square_table_passed_as_rows_gets_a_warning():
    with pytest.warns(scipy_hierarchy.ClusterWarning, match="precomputed"):
        linkage(pairwise_distances(X[:9]))


def test_no_table_is_kept():
    setup = "X = np.random.default_rng(0).random((6000, 2)); coterie.linkage"
    job = """
        for method in ("single", "ward", "median"):
            coterie.linkage(X, method, n_jobs=2)
        coterie.diana(X, n_jobs=2)
    """
    assert peak_growth(setup, job) < 20e6
