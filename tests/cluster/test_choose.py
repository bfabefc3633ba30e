import json

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import coterie
from coterie import DBSCAN, KMeans, KMedoids, choose_k, gap_statistic, pairwise_distances
from helpers import FAR, assert_ctrl_c_stops, at_any_thread_count, blobs, data_file

X = blobs(120, 2, 1) + np.tile(12 * np.eye(3, 2), (40, 1))


@pytest.mark.parametrize(("reference", "theirs"), [("pca", "scaledPCA"), ("box", "original")])
def test_the_gap_is_rs(reference, theirs):
    case = json.loads(data_file("expected.json").read_text())["gap"]["ruspini"]
    rows, expected = pd.read_csv(data_file(case["file"])), case[theirs]
    found = gap_statistic(rows, case["k"], case["B"], reference, random_state=0, n_init=20)
    assert found.best_k == expected["best_k_Tibs2001SEmax"]
    assert_allclose(found.log_dispersion[:4], np.log(case["sse"][:4]), rtol=1e-12)
    # Both are means of B draws, and R's dispersion is half of ours.
    noise = np.sqrt(2 / case["B"]) * max(expected["SE_sim"])
    assert_allclose(found.gap + found.log_dispersion - np.log(2), expected["E_logW"], 0, 4 * noise)
    assert_allclose(found.standard_error, expected["SE_sim"], rtol=4 / np.sqrt(case["B"]))


@pytest.mark.parametrize("reference", ["pca", "box"])
@pytest.mark.parametrize("rule", ["tibshirani", "max"])
def test_the_gap_at_any_thread_count_and_origin(dtype, reference, rule):
    rows = np.c_[X + FAR[dtype], np.ones(len(X))].astype(dtype)
    found = at_any_thread_count(
        lambda n: gap_statistic(rows, range(1, 6), 10, reference, rule, 0, n_jobs=n)
    )
    assert found.best_k == 3


def test_the_gap_finds_no_clusters_in_a_slanted_strip(rng):
    strip = rng.random((300, 2)) @ [[10, 10], [1, -1]]
    assert gap_statistic(strip, range(1, 5), 20, random_state=0).best_k == 1
    assert gap_statistic(strip, range(1, 5), 20, "box", random_state=0).best_k > 1


def test_the_batch_gives_what_single_fits_give():
    batched = gap_statistic(X, [3, 1, 2], 5, random_state=0)
    single = gap_statistic(X, [1, 2, 3], 5, random_state=0, clusterer=KMeans(n_init=10))
    assert_allclose(batched.gap, single.gap, atol=1e-3)  # A fit may stop short of the means.


def test_as_many_distinct_rows_as_clusters():
    rows = np.repeat(np.eye(3), 5, axis=0)
    found = gap_statistic(rows, range(1, 6), 5, rule="max", random_state=0)
    assert (found.best_k, found.gap[2]) == (3, np.inf)
    assert choose_k(rows, [2, 3], "calinski_harabasz").best_k == 3


@pytest.mark.parametrize(
    "criterion", ["separation", "gap", "silhouette", "calinski_harabasz", "davies_bouldin", "bic"]
)
def test_every_criterion_finds_three_blobs(criterion):
    choice = choose_k(pd.DataFrame(X, columns=["a", "b"]), range(1, 6), criterion, random_state=0)
    assert choice.best_k == 3
    assert list(choice.model.feature_names_in_) == ["a", "b"]
    if score := getattr(sklearn.metrics, f"{criterion}_score", None):
        assert choice.scores[2] == pytest.approx(score(X, choice.model.labels_))
        assert np.isnan(choice.scores[0])


@pytest.mark.parametrize(
    "clusterer",
    [
        KMedoids(),
        sklearn.cluster.AgglomerativeClustering(),
        lambda k: make_pipeline(StandardScaler(), KMeans(k)),
    ],
)
def test_any_clusterer(clusterer):
    assert choose_k(X, [2, 3, 4], clusterer=clusterer, random_state=0).best_k == 3
    options = {"clusterer": clusterer, "n_references": 3, "random_state": 0}
    assert choose_k(X, [2, 3, 4], "gap", **options).best_k == 3


def test_the_silhouette_uses_the_clusterers_metric():
    table = pairwise_distances(X, metric="manhattan")
    direct = choose_k(
        X, [2, 3], "silhouette", clusterer=KMedoids(metric="manhattan"), random_state=0
    )
    given = choose_k(
        table, [2, 3], "silhouette", clusterer=KMedoids(metric="precomputed"), random_state=0
    )
    assert_allclose(direct.scores, given.scores)
    assert_array_equal(direct.model.labels_, given.model.labels_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gap_statistic(np.ones((9, 2))), "All rows"),
        (lambda: gap_statistic(X, 5), "k_values must list"),
        (lambda: gap_statistic(X, [2, 120]), "k_values must list"),
        (lambda: gap_statistic(X, n_references=1), "at least 2"),
        (lambda: gap_statistic(X, reference="normal"), "'pca' or"),
        (lambda: gap_statistic(X, rule="first"), "'tibshirani' or"),
        (lambda: gap_statistic(1 + np.eye(9, 1) * 2e-16, [3], 2, "box"), "last digits"),
        (lambda: choose_k(X, [1]), "more than one cluster"),
        (lambda: choose_k(X, criterion="elbow"), "one of separation"),
        (lambda: choose_k(X, criterion="bic", clusterer=KMeans()), "no likelihood"),
        (lambda: choose_k(X, criterion="bic", sample_size=9), "no options"),
        (lambda: choose_k(X, clusterer=DBSCAN()), "cannot be asked"),
        (lambda: choose_k(X, clusterer=KMeans), "cannot be asked"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_equal_rows_have_no_best_k():
    with pytest.warns(ConvergenceWarning), pytest.raises(ValueError, match="rows of X differ"):
        choose_k(np.ones((9, 2)), [2, 3])


def test_the_default_criterion_does_not_favor_two():
    """Two far pairs of groups have their best silhouette at 2."""
    rows = blobs(200, 2, 1) + np.tile([[0, 0], [9, 0], [200, 0], [209, 0]], (50, 1))
    assert choose_k(rows, criterion="silhouette", random_state=0).best_k == 2
    assert choose_k(rows, random_state=0).best_k == 4
    assert choose_k(rows[::4], random_state=0).best_k == 1
    assert choose_k(rows[::4], [2, 3], random_state=0).best_k > 1


@pytest.mark.parametrize("criterion", ["separation", "silhouette"])
def test_the_default_range_widens_and_a_given_one_does_not(criterion):
    rows = blobs(480, 2, 1) + 10 * np.tile(np.argwhere(np.ones((4, 4))), (30, 1))
    choice = choose_k(rows, criterion=criterion, random_state=0)
    assert (choice.best_k, choice.model.n_clusters) == (16, 16)
    assert len(choice.scores) == choice.k_values[-1] == 32
    assert choose_k(rows, [2, 3], criterion, random_state=0).k_values.tolist() == [2, 3]


def test_the_default_range_passes_a_coarse_division_of_many_clusters():
    centers = 10 * np.argwhere(np.ones((4, 4)))
    centers[8:, 0] += 500
    assert choose_k(blobs(480, 2, 1) + np.tile(centers, (30, 1)), random_state=0).best_k == 16


def test_the_default_range_does_not_widen_without_structure(rng):
    choice = choose_k(rng.normal(size=(400, 3)), random_state=0)
    assert (choice.best_k, choice.k_values[-1]) == (1, 10)


def test_ctrl_c():
    assert_ctrl_c_stops(lambda: gap_statistic(blobs(20_000, 8, 3), range(1, 30)), 0.2)


@pytest.mark.parametrize("criterion", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_noise_takes_no_part_in_a_score(rng, criterion):
    X = np.r_[blobs(300, 2, 3, spread=12), rng.uniform(-30, 30, (60, 2))]
    labels = coterie.DBSCAN(1).fit_predict(X)
    kept = labels >= 0
    expected = getattr(coterie, f"{criterion}_score")(X[kept], labels[kept])
    expected *= kept.mean() if criterion == "silhouette" else 1
    found = choose_k(X, [5], criterion, clusterer=lambda m: coterie.DBSCAN(1, min_samples=m))
    assert found.scores[0] == pytest.approx(expected)
    if criterion == "silhouette":
        D, by_table = coterie.pairwise_distances(X), coterie.DBSCAN(1, metric="precomputed")
        assert choose_k(D, [5], criterion, clusterer=lambda _: by_table).scores[0] == pytest.approx(
            expected
        )


def test_a_parameter_that_is_no_count_is_judged_by_the_silhouette(rng):
    X = rng.normal(size=(60, 2)) + 20 * (np.arange(60) % 2)[:, None]
    by_density = coterie.choose_k(X, [3, 5], clusterer=lambda m: coterie.DBSCAN(2, min_samples=m))
    by_count = coterie.choose_k(X, [2, 3], clusterer=lambda k: coterie.KMeans(k))
    assert (by_density.criterion, by_count.criterion) == ("silhouette", "separation")
