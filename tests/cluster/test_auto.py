import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, load_wine, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import coterie
from coterie import AutoClustering
from coterie.cluster._auto import _sample, rank_clusterings
from coterie.cluster._auto._structure import has_structure
from helpers import data_file


def groups(n, d, k, gap=12.0, seed=0):
    """Unit Gaussians at steps of `gap` along the axes, and their labels."""
    labels = np.arange(n) % k
    centers = gap * np.eye(d)[np.arange(k) % d] * (1 + np.arange(k) // d)[:, None]
    return np.random.default_rng(seed).normal(size=(n, d)) + centers[labels], labels


def fit(X, *args, **options):
    return AutoClustering(*args, random_state=0, **options).fit(X)


@parametrize_with_checks([AutoClustering(max_clusters=3)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n", "d", "k"), [(24, 2, 2), (200, 1, 3), (300, 8, 5), (700, 10, 17)])
def test_it_counts_separate_groups(n, d, k):
    X, truth = groups(n, d, k)
    model = fit(X)
    assert model.n_clusters_ == k
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert f"Found {k} well separated clusters" in model.reason_


@pytest.mark.parametrize(
    ("d", "gap", "words"), [(2, 5, "round or oval clouds"), (8, 3, "most of the other methods")]
)
def test_the_reason_is_one_plain_sentence(d, gap, words):
    reason = fit(groups(300, d, 2, gap)[0], 2).reason_
    assert reason.startswith("Made the 2 clusters asked for, with ")
    assert words in reason


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("n_features", [2, 9])
def test_it_follows_rings(rng, k, n_features):
    X, truth = make_circles(400, noise=0.04, factor=0.4, random_state=0)
    X = X @ np.linalg.qr(rng.normal(size=(n_features, 2)))[0].T
    model = fit(X, k)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X + 1e-3), model.labels_)
    assert adjusted_rand_score(model.estimator_.labels_, model.labels_) == 1


@pytest.mark.parametrize("shape", [(30, 1), (30, 2), (300, 1), (300, 2), (200, 5), (150, 80)])
@pytest.mark.parametrize("law", ["normal", "uniform"])
def test_structureless_rows_are_one_cluster(rng, law, shape):
    model = fit(getattr(rng, law)(size=shape))
    assert model.n_clusters_ == 1
    assert not model.labels_.any()
    assert "no structure" in model.reason_


def test_a_thin_strip_is_divided_only_at_a_real_gap():
    rng = np.random.default_rng(5)
    strips = [rng.uniform(size=(300, 2)) * [1, 20] for _ in range(4)]
    assert [fit(X).n_clusters_ for X in strips] == [1] * 4
    assert fit(np.r_[strips[0][:150], strips[0][150:] + np.array([0, 30])]).n_clusters_ == 2


@pytest.mark.parametrize("d", [2, 6])
def test_a_handful_of_outliers_is_no_cluster(rng, d):
    X = rng.normal(size=(400, d)) @ rng.normal(size=(d, d))
    X[:6] += 300
    assert fit(X).n_clusters_ == 1
    assert np.bincount(fit(X, 2).labels_).min() > 20


def test_thin_spirals_are_told_apart_by_the_width_of_their_gap():
    turns = np.tile(np.sqrt(np.linspace(2, 80, 90)), 2)
    arms = np.arange(180) // 90
    X = turns[:, None] * np.c_[np.cos(turns + np.pi * arms), np.sin(turns + np.pi * arms)]
    assert adjusted_rand_score(arms, fit(X).labels_) == 1


def test_crossing_gaussians_get_a_mixture(rng):
    X = rng.normal(size=(600, 2)) * np.tile([[3, 1], [1, 3]], (300, 1))
    X[::2, 0] += 6
    model = fit(X, 2)
    assert isinstance(model.estimator_, coterie.GaussianMixture)
    assert adjusted_rand_score(np.arange(600) % 2, model.labels_) > 0.7


def test_the_values_of_categories_are_not_clusters(rng):
    """Each of three classes has its own usual answers to ten questions."""
    truth = np.arange(600) % 3
    answers = np.where(
        rng.random((600, 10)) < 0.75, truth[:, None], rng.integers(3, size=(600, 10))
    )
    model = fit(np.eye(3)[answers].reshape(600, 30))
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(truth, model.labels_) > 0.9


def test_the_consensus_labels_new_rows_by_their_neighbors():
    X, truth = load_digits(return_X_y=True)
    model = fit(X[:400], 10)
    assert model.candidates_[0]["method"] == "consensus"
    assert_array_equal(model.predict(X[:400]), model.labels_)
    assert adjusted_mutual_info_score(truth[600:], model.predict(X[600:])) > 0.65


def test_many_overlapping_groups_are_structure():
    """They spread in all directions, so a few means fit them no better than a Gaussian."""
    X = groups(900, 30, 30, gap=4.5)[0]
    assert has_structure(_sample.Sample(X, 30, 2), slice(None), 0)


def test_overlapping_classes_of_a_real_table():
    table, truth = load_wine(return_X_y=True, as_frame=True)
    model = coterie.TableModel(AutoClustering(random_state=0)).fit(table)
    assert adjusted_mutual_info_score(truth, model.predict(table)) > 0.75


@pytest.mark.parametrize("name", ["hepta", "chainlink"])
def test_published_shapes(name):
    data = np.load(data_file(f"{name}.npz"))
    assert adjusted_rand_score(data["y"], fit(data["X"]).labels_) == 1


def test_the_table_of_candidates():
    model = fit(groups(150, 2, 3)[0], max_clusters=5)
    table = pd.DataFrame(model.candidates_)
    assert table["chosen"].tolist() == [True] + [False] * (len(table) - 1)
    assert model.candidates_[0]["sizes"] == [50, 50, 50]
    assert table.loc[0, ["score", "stability"]].tolist() == pytest.approx([1, 1])
    assert table.loc[0, "separation"] == pytest.approx(np.log(3))
    assert table["n_clusters"].max() == 5
    assert table["method"].nunique() >= 7


def test_a_sample_decides_and_every_row_gets_a_label(monkeypatch):
    monkeypatch.setattr(_sample, "_MOST_ROWS", 200)
    X, truth = groups(6000, 5, 3)
    model = fit(X[np.argsort(truth)])
    assert len(model.estimator_.labels_) == 200
    assert adjusted_rand_score(np.sort(truth), model.labels_) == 1
    rare = np.zeros((6000, 5))
    rare[-2:] = X[:2]
    assert fit(rare, 3).n_clusters_ == 3


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "correlation", "manhattan", "gower", "precomputed"]
)
def test_wide_rows_under_any_metric(metric, tmp_path):
    X, truth = groups(120, 70, 4, gap=40)
    X += 9 * np.tile(np.eye(4), 18)[truth, :70]
    rows = coterie.pairwise_distances(X) if metric == "precomputed" else X
    model = fit(rows, metric=metric, max_clusters=6)
    assert adjusted_rand_score(truth, model.labels_) == 1
    coterie.save(model, tmp_path / "model.npz")
    loaded = coterie.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(rows[:9]), model.labels_[:9])
    assert (loaded.candidates_, loaded.reason_) == (model.candidates_, model.reason_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_documents(rng, metric):
    topics = np.arange(240) % 3
    words = 1000 * (rng.integers(100, size=(240, 30)) + 100 * topics[:, None])
    X = scipy.sparse.csr_array(
        (np.ones(words.size), (np.arange(240).repeat(30), words.ravel())), (240, 2**20)
    )
    assert adjusted_rand_score(topics, fit(X, metric=metric, max_clusters=6).labels_) == 1


def test_repeated_rows():
    X, truth = groups(90, 2, 3)
    assert adjusted_rand_score(truth.repeat(20), fit(X.repeat(20, axis=0)).labels_) == 1
    assert fit(X[:4].repeat(50, axis=0)).n_clusters_ == 4
    assert fit(np.ones((9, 2))).n_clusters_ == fit(X[:1]).n_clusters_ == 1
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        assert fit(X[:2].repeat(5, axis=0), 3).n_clusters_ == 2
    with pytest.raises(ValueError, match="n_samples=2 should be >= n_clusters=3"):
        fit(X[:2], 3)


def test_a_heap_of_equal_rows_is_a_cluster_and_a_lattice_has_none(rng):
    X, truth = groups(300, 5, 3)
    model = fit(np.r_[X, np.zeros((1500, 5))])
    assert adjusted_rand_score(np.r_[truth, [3] * 1500], model.labels_) == 1
    assert fit(rng.integers(5, size=(1000, 2))).n_clusters_ == 1


def test_small_clusters_do_not_get_a_large_gaussian_divided(rng):
    truth = np.r_[[0] * 1440, [1, 2] * 30]
    model = fit(rng.normal(size=(1500, 10)) + 12 * np.eye(10)[truth], max_clusters=12)
    assert adjusted_rand_score(truth, model.labels_) == 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_one_huge_row_hides_nothing(metric):
    X, truth = groups(150, 70, 3, gap=40)
    X[0] *= 1e12
    assert adjusted_rand_score(truth[1:], fit(X, 3, metric=metric).labels_[1:]) == 1


def test_each_group_gets_its_own_count():
    X = np.r_[groups(60, 2, 2)[0], groups(90, 2, 3)[0]]
    keys = ["a"] * 60 + ["b"] * 90
    fits = coterie.fit_groups(AutoClustering(max_clusters=4, random_state=0), X, keys)
    assert [model.n_clusters_ for model in fits.models.values()] == [2, 3]
    assert_array_equal(fits.predict(X, keys), fits.labels)


def test_ranking_clusterings_that_were_made_elsewhere(rng):
    X, truth = groups(200, 2, 4)
    X[:3] += 500
    outliers, noisy = (np.arange(200) < 3).astype(int), np.where(np.arange(200) < 80, -1, truth)
    given = [outliers, truth % 2, noisy, truth, rng.integers(4, size=200), np.full(200, -1)]
    scores, recommended, has_structure = rank_clusterings(X, given, random_state=0)
    assert (recommended, has_structure) == (3, True)
    assert scores[0] == scores[5] == 0
    assert scores[4] < 0.1 < scores[2] < scores[1] < scores[3]
    nothing = rank_clusterings(rng.normal(size=(200, 2)), [outliers], random_state=0)
    assert nothing[1:] == (None, False)
