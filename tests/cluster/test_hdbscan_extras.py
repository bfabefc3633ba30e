"""What HDBSCAN tells besides labels, its weights and its recall. The `hdbscan` package is the judge
where ties do not matter: at its min_samples=1, which is our 2."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from wide_rows import approximate, screen

import coterie
from coterie import HDBSCAN, core, dbcv_score, reference
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)


@pytest.fixture(params=["eom", "leaf"])
def both(request):
    """Rows, our fit, the package's, and its label for each of ours."""
    package = pytest.importorskip("hdbscan")
    X = make_blobs(600, centers=6, cluster_std=[0.3, 0.5, 0.7, 0.9, 1, 1.5], random_state=3)[0]
    method = {"cluster_selection_method": request.param}
    ours = HDBSCAN(12, 2, **method).fit(X)
    theirs = package.HDBSCAN(12, 1, prediction_data=True, approx_min_span_tree=False, **method).fit(
        X
    )
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    order = [theirs.labels_[ours.labels_ == label][0] for label in range(ours.labels_.max() + 1)]
    return X, ours, theirs, order


def test_scores_persistence_and_exemplars_are_the_package_s(both):
    _, ours, theirs, order = both
    assert_allclose(ours.outlier_scores_, theirs.outlier_scores_, atol=1e-9)
    assert_allclose(ours.cluster_persistence_, theirs.cluster_persistence_[order])
    for own, label in zip(ours.exemplars_, order, strict=True):
        assert_array_equal(np.unique(own, axis=0), np.unique(theirs.exemplars_[label], axis=0))


def test_the_condensed_tree_is_the_package_s(both):
    _, ours, theirs, _ = both
    found, expected = ours.condensed_tree_, theirs.condensed_tree_.to_numpy()
    assert found.dtype.names == expected.dtype.names
    for field in ("child", "child_size", "lambda_val"):
        assert_allclose(np.sort(found[field]), np.sort(expected[field]))
    of_rows = [np.sort(tree, order="child")[:600] for tree in (found, expected)]
    assert_allclose(of_rows[0]["lambda_val"], of_rows[1]["lambda_val"])
    assert adjusted_rand_score(of_rows[0]["parent"], of_rows[1]["parent"]) == 1


def test_memberships_are_the_package_s(both, rng):
    import hdbscan

    X, ours, theirs, order = both
    found, expected = (
        ours.membership_vectors(),
        hdbscan.all_points_membership_vectors(theirs)[:, order],
    )
    # The package's largest membership may be in another cluster. The total of noise depends on the
    # order of its rows.
    agrees = expected.argmax(axis=1) == ours.labels_
    assert agrees.sum() > 250
    assert_allclose(found[agrees], expected[agrees], atol=1e-6)
    agrees |= ours.labels_ < 0
    assert_allclose(normalize(found[agrees], "l1"), normalize(expected[agrees], "l1"), atol=1e-6)
    new = X[:200] + 0.2 * rng.normal(size=(200, 2))
    found, expected = ours.membership_vectors(new), hdbscan.membership_vector(theirs, new)[:, order]
    # The package leaves out the fitted rows' core distances here, and takes a new row's one
    # neighbor farther out. These are the rows for which neither matters.
    nearest, distances = core.knn(X, new, 2)
    densities = np.sort(ours.condensed_tree_, order="child")["lambda_val"][nearest[:, 0]]
    cores = core.knn(X, None, 1)[1][nearest[:, 0], 0]
    alike = (cores <= distances[:, 1]) & (densities * distances[:, 1] <= 1)
    assert alike.sum() > 30
    assert_allclose(normalize(found[alike], "l1"), normalize(expected[alike], "l1"), atol=1e-3)


@given(kind=kinds, min_samples=st.sampled_from([1, 3, 8]), single=st.booleans(), seed=seeds)
def test_the_extras_are_the_reference_s(kind, min_samples, single, seed):
    X = awkward(kind, 90, 2, np.float64, seed)
    model = HDBSCAN(4, min_samples, allow_single_cluster=single).fit(X)
    Z = reference.hdbscan(X, 4, min_samples=min_samples).linkage_matrix
    assert_allclose(model.outlier_scores_, reference._hdbscan.outlier_scores(Z, 4), atol=1e-12)
    k, tree = model.labels_.max() + 1, model.condensed_tree_
    assert_array_equal(np.sort(tree["child"])[:90], np.arange(90))
    for cluster in tree[tree["child"] > 90]:
        assert tree["child_size"][tree["parent"] == cluster["child"]].sum() == cluster["child_size"]
    assert ((model.cluster_persistence_ >= 0) & (model.cluster_persistence_ <= 1)).sum() == k
    for label, rows in enumerate(model.exemplars_):
        assert len(rows)
        assert {*map(tuple, rows)} <= {*map(tuple, X[model.labels_ == label])}
    for table in (model.membership_vectors(), model.membership_vectors(X + 0.01)):
        assert table.shape == (90, k)
        assert table.min(initial=0) >= 0
        assert table.sum(axis=1).max() <= 1 + 1e-12


def test_rows_that_were_not_clustered_keep_their_places():
    X = blobs(120, 2, 3, spread=9)
    holed = np.insert(X, [0, 50], [[np.nan, 0], [np.inf, 0]], axis=0)
    model, clean, others = HDBSCAN(8).fit(holed), HDBSCAN(8).fit(X), np.r_[1:51, 52:122]
    assert_array_equal(model.outlier_scores_[others], clean.outlier_scores_)
    assert np.isnan(model.outlier_scores_[[0, 51]]).all()
    assert_array_equal(model.membership_vectors()[others], clean.membership_vectors())
    assert not model.membership_vectors(holed)[[0, 51]].any()
    assert_array_equal(np.sort(model.condensed_tree_["child"])[:120], others)


def test_the_extras_are_those_of_the_fit_whatever_the_parameters_are_now(tmp_path):
    model = HDBSCAN(8).fit(blobs(120, 2, 3), sample_weight=np.arange(120) % 3)
    before = model.outlier_scores_, model.membership_vectors()
    coterie.save(model.set_params(min_cluster_size=30), tmp_path / "model.npz")
    model = coterie.load(tmp_path / "model.npz")
    assert_array_equal(model.outlier_scores_, before[0])
    assert_array_equal(model.membership_vectors(), before[1])


def test_a_model_whose_labels_came_from_another_rule_says_to_refit():
    model = HDBSCAN(8).fit(blobs(120, 2, 3, spread=9))
    assert len(model.exemplars_) == 3
    model._fit.labels[np.argmax(model.labels_ >= 0)] = -1
    assert len(model.outlier_scores_) == 120
    with pytest.raises(ValueError, match="refit"):
        model.membership_vectors()


def test_precomputed_distances():
    X = blobs(120, 2, 3, spread=9)
    D = coterie.pairwise_distances(X)
    model = HDBSCAN(8, metric="precomputed").fit(D)
    assert_allclose(model.membership_vectors(D), HDBSCAN(8).fit(X).membership_vectors(X), atol=1e-6)
    with pytest.raises(ValueError, match="pass it as X"):
        model.membership_vectors()


@given(
    kind=kinds,
    route=st.sampled_from(
        [(2, "kd_tree", "l2"), (3, "brute", "l1"), (3, "kd_tree", "cosine"), (64, "brute", "l2")]
    ),
    min_samples=st.sampled_from([1, 4, 9]),
    alpha=st.sampled_from([1, 2]),
    seed=seeds,
)
@settings(max_examples=settings().max_examples // 3)
def test_a_whole_weight_acts_as_that_many_copies(isa, dtype, kind, route, min_samples, alpha, seed):
    d, algorithm, metric = route
    X, rng = awkward(kind, 60, d, dtype, seed) + 1, np.random.default_rng(seed)
    weights = rng.choice([0, 1, 1, 1, 1, 2, 3, 9], 60)
    options = {
        "metric": metric,
        "algorithm": algorithm,
        "alpha": alpha,
        "store_centers": "centroid",
    }
    with screen(16):
        found = HDBSCAN(6, min_samples, **options).fit(X, sample_weight=weights)
        copied = HDBSCAN(6, min_samples, **options).fit(X.repeat(weights, axis=0))
    assert adjusted_rand_score(found.labels_.repeat(weights), copied.labels_) == 1
    assert_allclose(found.probabilities_.repeat(weights), copied.probabilities_)
    assert_allclose(found.outlier_scores_.repeat(weights), copied.outlier_scores_, atol=1e-12)
    assert_allclose(np.sort(found.cluster_persistence_), np.sort(copied.cluster_persistence_))
    assert adjusted_rand_score(found.predict(X), copied.predict(X)) == 1
    assert_array_equal(found.labels_[weights == 0], found.predict(X)[weights == 0])
    if metric != "cosine":
        kept = weights > 0
        twin = reference.hdbscan(
            X[kept],
            6,
            min_samples=min_samples,
            alpha=alpha,
            metric=metric,
            sample_weight=weights[kept],
        )
        assert adjusted_rand_score(found.labels_[kept], twin.labels) == 1


def test_weights_that_are_not_whole_and_precomputed_distances():
    X, weights = blobs(300, 2, 3, spread=6), np.arange(300) % 4
    expected = HDBSCAN(50, 20).fit(X, sample_weight=weights).labels_
    assert expected.max() > 0
    assert_array_equal(HDBSCAN(5, 2).fit(X, sample_weight=weights / 10).labels_, expected)
    D = coterie.pairwise_distances(X)
    found = HDBSCAN(50, 20, metric="precomputed").fit(D, sample_weight=weights)
    assert adjusted_rand_score(found.labels_, expected) == 1
    with pytest.raises(ValueError, match="total weight"):
        HDBSCAN(5).fit(X, sample_weight=np.full(300, 1e-3))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("spread", [1.5, 20])
def test_a_recall_below_one_gives_nearly_the_same_clusters(weighted, spread):
    X = np.tile(blobs(4000, 6, 12, spread=spread), 4)
    weights = np.where(np.arange(4000) % 50, 2, 0.01) if weighted else None
    exact = HDBSCAN(25, 5).fit(X, sample_weight=weights)

    def fit(n_jobs):
        model = HDBSCAN(25, 5, recall=0.95, random_state=0, n_jobs=n_jobs)
        return model.fit(X, sample_weight=weights)._fit

    with approximate():
        found = at_any_thread_count(fit)
    # A missed neighbor can only lengthen an edge.
    ratios = found.linkage_matrix[:, 2] / exact._fit.linkage_matrix[:, 2]
    assert ratios.min() >= 1 - 1e-12
    assert ratios.mean() < 1.01
    assert exact.labels_.max() > 3
    assert adjusted_rand_score(found.labels, exact.labels_) > 0.9


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_dbcv_is_the_package_s(metric):
    validity = pytest.importorskip("hdbscan.validity")
    X = blobs(500, 3, 5, spread=3)
    for labels in (HDBSCAN(10).fit_predict(X), coterie.KMeans(7, random_state=0).fit_predict(X)):
        assert dbcv_score(X, labels, metric=metric) == pytest.approx(
            validity.validity_index(X, labels, metric)
        )


@given(
    kind=st.sampled_from(["normal", "blobs", "offset", "outlier"]),
    n=st.sampled_from([12, 49, 520]),
    d=st.sampled_from([1, 3, 17]),
    seed=seeds,
)
def test_dbcv_s_distances_are_the_reference_s(isa, dtype, kind, n, d, seed):
    X = awkward(kind, n, d, dtype, seed) + np.random.default_rng(seed).random((n, d))
    labels = np.r_[0, 0, 1, 1, 9, np.random.default_rng(seed).choice([-1, 0, 0, 0, 2, 3], n - 5)]
    found = at_any_thread_count(lambda n_jobs: core.density_distances(X, labels, n_jobs=n_jobs))
    for ours, theirs in zip(found, reference.density_distances(X, labels), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)


def test_dbcv_on_wide_rows_duplicates_and_any_scale():
    X, labels = make_blobs(200, n_features=800, random_state=0)
    assert 0.5 < dbcv_score(X, labels) == pytest.approx(dbcv_score(X * 1e-100, labels))
    assert dbcv_score(np.repeat([[0], [1]], 5, axis=0), np.repeat(["a", "b"], 5)) == 1
    D = coterie.pairwise_distances(X)
    assert dbcv_score(D, labels, metric="precomputed", d=800) == pytest.approx(
        dbcv_score(X, labels)
    )
    with pytest.raises(ValueError, match="give d"):
        dbcv_score(D, labels, metric="precomputed")
    with pytest.raises(ValueError, match="at least 2"):
        dbcv_score(X, np.minimum(labels - 1, 0))


def test_dbcv_chooses_k_for_shapes_that_the_silhouette_cannot():
    X = make_moons(400, noise=0.04, random_state=0)[0]
    clusterer = coterie.AgglomerativeClustering(linkage="single")
    assert coterie.choose_k(X, range(1, 7), "dbcv", clusterer=clusterer).best_k == 2


def test_dbcv_survives_failed_allocations_and_ctrl_c():
    X, labels = blobs(60_000, 4, 2), np.arange(60_000) % 2
    assert_survives_failed_allocations(lambda: dbcv_score(X[:50], labels[:50], n_jobs=1))
    assert_ctrl_c_stops(lambda: dbcv_score(X, labels))


def test_the_largest_membership_is_in_the_cluster_of_the_label():
    X = load_digits().data
    model = HDBSCAN(8).fit(X[:1000], sample_weight=np.arange(1000) % 10 > 0)
    for labels, table in [
        (model.labels_, model.membership_vectors()),
        (model.predict(X), model.membership_vectors(X)),
    ]:
        assert_array_equal(table.argmax(axis=1)[labels >= 0], labels[labels >= 0])


def test_the_memberships_of_noise_do_not_depend_on_the_order_of_the_rows():
    X = blobs(300, 2, 5)
    totals = [HDBSCAN(8).fit(rows).membership_vectors().sum(axis=1) for rows in (X, X[::-1])]
    assert_allclose(totals[0], totals[1][::-1])


def test_a_heap_of_equal_rows_leaves_its_cluster_graded(rng):
    near = np.r_[np.zeros((12, 2)), rng.normal(size=(80, 2))]
    model = HDBSCAN(40, 10).fit(np.r_[near, rng.normal(20, size=(80, 2)), [[-9, -9]]])
    distances = np.linalg.norm(near[12:], axis=1)
    scores, probabilities = model.outlier_scores_, model.probabilities_
    assert_array_equal(scores[:12], 0)
    assert_array_equal(probabilities[:12], 1)
    assert scores[12:92].max() < scores[-1] < 1
    assert probabilities[12 + distances.argmin()] > probabilities[12 + distances.argmax()] > 0
    assert ((model.cluster_persistence_ > 0) & (model.cluster_persistence_ < 1)).sum() == 2
