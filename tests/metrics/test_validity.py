import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris

import coterie
from coterie import (
    align_labels,
    cluster_summary,
    dunn_score,
    hopkins,
    silhouette_samples,
    silhouette_score,
)
from helpers import at_any_thread_count, blobs, data_file, peak_growth

SHARED = ["silhouette_score", "davies_bouldin_score", "calinski_harabasz_score"]
X, y = load_iris(return_X_y=True)


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.parametrize(
    "labels", [y, np.array(list("cab"))[y], y - 1, np.minimum(np.arange(150), 99)]
)
def test_scores_are_scikit_learns(isa, dtype, name, labels):
    ours = at_any_thread_count(lambda n: getattr(coterie, name)(X.astype(dtype), labels, n_jobs=n))
    assert ours == pytest.approx(getattr(sklearn.metrics, name)(X, labels), rel=1e-5)


@pytest.mark.parametrize("name", [*SHARED, "dunn_score"])
def test_scores_do_not_depend_on_the_origin(name):
    score = getattr(coterie, name)
    assert score((10 * X).round() + 1.7e9, y) == pytest.approx(score(X, y), rel=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "minkowski", "p": 3},
        {"metric": lambda a, b: abs(a - b).max()},
        {"metric": "seuclidean"},
    ],
)
def test_silhouettes_under_other_metrics(options):
    theirs = sklearn.metrics.silhouette_samples(X[::3], y[::3], **options)
    assert_allclose(silhouette_samples(X[::3], y[::3], **options), theirs, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_sample_is_the_one_that_scikit_learn_draws(container, metric):
    table = cdist(X, X) if metric == "precomputed" else X
    options = {"metric": metric, "sample_size": 40, "random_state": 3}
    theirs = sklearn.metrics.silhouette_score(table, y, **options)
    assert silhouette_score(container(table), y, **options) == pytest.approx(theirs)


def test_silhouettes_are_rs():
    for case in json.loads(data_file("expected.json").read_text())["pam"].values():
        rows = pd.read_csv(data_file(case["file"]))
        ours = silhouette_score(rows, case["labels"], metric=case["metric"])
        assert ours == pytest.approx(case["silhouette_mean"], rel=1e-12)


def test_silhouettes_need_no_table():
    setup = "X = np.random.default_rng(0).random((12_000, 4)); score = coterie.silhouette_score"
    assert peak_growth(setup, "score(X, np.arange(len(X)) % 5000, n_jobs=2)") < 20e6


def test_dunn():
    same = pdist(y[:, None]) == 0
    assert dunn_score(X, y) == pytest.approx(pdist(X)[~same].min() / pdist(X)[same].max())
    assert dunn_score([[0], [0], [1]], [0, 0, 1]) == np.inf
    assert dunn_score([[0], [0], [0]], [0, 0, 1]) == 0


@pytest.mark.parametrize("name", SHARED)
def test_equal_rows_score_as_in_scikit_learn(name):
    rows, labels = np.ones((6, 2)), [0, 0, 0, 1, 1, 1]
    assert getattr(coterie, name)(rows, labels) == getattr(sklearn.metrics, name)(rows, labels)


@pytest.mark.parametrize("name", [*SHARED, "dunn_score"])
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, np.zeros(150), "Number of labels is 1"),
        (X, np.full(150, -1), "Number of labels is 1"),
        (X, np.arange(150), "Number of labels is 150"),
        (X, y[1:], "inconsistent numbers of samples"),
        (X, np.where(y, y, np.nan), "labels contains NaN"),
        (X[:3], ["a", None, "a"], "missing values"),
        (X[:3], pd.array([1, None, 2], "Int64"), "NaN|missing values"),
        (X * np.nan, y, "contains NaN"),
        (X * 1e200, y, "overflow"),
    ],
)
def test_bad_input(name, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        getattr(coterie, name)(rows, labels)


def test_summary():
    labels = np.where(np.arange(150) % 10, y, -1)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(same=0.1)
    summary = cluster_summary(frame, labels)
    parts = [X[labels == c] for c in range(3)]
    assert_array_equal(summary.sizes, [45, 45, 45])
    assert_allclose(summary.within, [pdist(part).mean() for part in parts])
    assert_allclose(summary.diameters, [pdist(part).max() for part in parts])
    assert summary.separation[0] == pytest.approx(cdist(parts[0], parts[1]).min())
    assert summary.between[0] == pytest.approx(cdist(parts[0], parts[1]).mean())
    assert_array_equal(summary.nearest, [1, 2, 1])
    assert_allclose(summary.means, frame.groupby(labels).mean().iloc[1:])
    assert summary.traits[0][0][:3] == (
        "c",
        pytest.approx(parts[0][:, 2].mean()),
        pytest.approx(3.758),
    )
    assert "same" not in str(summary)
    assert "Noise: 15 of 150 rows" in str(summary)
    assert str(cluster_summary(scipy.sparse.csr_array(X), labels)) == str(
        cluster_summary(X, labels)
    )


def test_summary_in_other_units_than_were_clustered():
    frame = pd.DataFrame(
        {
            "age": [20, 22, None, 60],
            "city": ["Oslo", "Oslo", "Rome", "Rome"],
            "floor": pd.Categorical([1, 1, 7, 7]),
        }
    )
    summary = cluster_summary(frame, [0, 0, 1, 1], measured=[[0], [1], [5], [8]])
    assert summary.feature_names == ["age", "city=Oslo", "city=Rome", "floor=1", "floor=7"]
    assert_allclose(summary.means, [[21, 1, 0, 1, 0], [60, 0, 1, 0, 1]])
    assert_allclose(summary.diameters, [1, 3])
    assert_allclose(cluster_summary(frame, [0, 0, 1, 1], metric="gower").means, summary.means)


def test_summary_of_a_sample_keeps_small_clusters():
    summary = cluster_summary(blobs(3000, 2, 1), np.arange(3000) < 5, sample_size=100)
    assert_array_equal(summary.sizes, [2995, 5])
    assert summary.within[1] == pytest.approx(pdist(blobs(3000, 2, 1)[:5]).mean())
    assert "a sample of 104 rows" in str(summary)


def test_summary_of_one_cluster_none_or_a_table():
    assert cluster_summary(X, np.zeros(150, int)).between == [np.inf]
    assert str(cluster_summary(X, np.full(150, -1))).endswith("Noise: 150 of 150 rows.")
    table = cluster_summary(cdist(X, X), y, metric="precomputed")
    assert_allclose(table.silhouettes, cluster_summary(X, y).silhouettes)


def test_align_labels_finds_the_best_matching(rng):
    from scipy.optimize import linear_sum_assignment

    for k, k_old in [(5, 5), (3, 8), (8, 3)]:
        new, old = rng.integers(k, size=60), 2 * rng.integers(k_old, size=60)
        aligned, shared = (
            align_labels(new, old),
            sklearn.metrics.cluster.contingency_matrix(new, old),
        )
        assert (aligned == old).sum() == shared[linear_sum_assignment(shared, maximize=True)].sum()
        assert sklearn.metrics.adjusted_rand_score(aligned, new) == 1
    assert_array_equal(align_labels([-1, -1], [0, 1]), [-1, -1])
    assert_array_equal(align_labels(["b", "a"], [-1, -1]), [1, 0])
    with pytest.raises(ValueError, match="whole numbers"):
        align_labels([0, 1], ["a", "b"])


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {}),
        (2, {}),
        (5, {"n_repeats": 9}),
        (3, {"reference": "normal", "rank": 3, "n_repeats": 9}),
    ],
)
def test_hopkins_is_calibrated(d, options, rng):
    draw = rng.normal if "reference" in options else rng.uniform
    results = np.array(
        [hopkins(draw(size=(150, d)), **options, random_state=s) for s in range(100)]
    )
    assert scipy.stats.binomtest(int((results[:, 1] <= 0.2).sum()), 100, 0.2).pvalue > 0.01


def test_hopkins_simulates_in_a_thin_box(rng):
    thin = rng.random((300, 2)) * [1, 1000]
    assert hopkins(thin, random_state=0) == hopkins(thin, n_repeats=99, random_state=0)


def test_hopkins_tells_clusters_from_a_grid_and_a_blob():
    grid = np.indices((20, 20)).reshape(2, -1).T
    assert hopkins(grid, random_state=0).statistic < 0.25
    options = {"reference": "normal", "rank": [1, 2, 10], "n_repeats": 19, "random_state": 0}
    assert_array_equal(hopkins(blobs(400, 3, 4, spread=9), **options).pvalue, [0.05] * 3)
    assert hopkins(blobs(400, 3, 1), random_state=0).statistic > 0.8


def test_hopkins_ignores_constant_columns_and_survives_many():
    assert hopkins(np.c_[X, np.ones(150)], random_state=0, n_repeats=0) == hopkins(
        X, random_state=0, n_repeats=0
    )
    assert hopkins(1e9 * blobs(50, 500, 2), n_repeats=0, random_state=0).statistic == pytest.approx(
        1
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.ones((9, 2)), {}, "All rows"),
        (X, {"rank": 150}, "rank must"),
        (X, {"reference": "box"}, "'uniform' or"),
    ],
)
def test_hopkins_refuses(rows, options, message):
    with pytest.raises(ValueError, match=message):
        hopkins(rows, **options)


@pytest.mark.parametrize("name", [*SHARED, "silhouette_samples", "dunn_score", "cluster_summary"])
def test_masked_labels_are_refused(name):
    score = getattr(coterie, name)
    with pytest.raises(ValueError, match=r"labels has masked values \(first in row 7\)"):
        score(X, np.ma.array(y, mask=np.arange(len(y)) == 7))
    assert str(score(X, np.ma.array(y, mask=False))) == str(score(X, y))
