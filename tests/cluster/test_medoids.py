import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import KMedoids, pairwise_distances, reference
from helpers import DRAWN_BY_POSITION, blobs, data_file, peak_growth


@parametrize_with_checks(
    [KMedoids(3), KMedoids(3, "precomputed")],
    expected_failed_checks=lambda model: (
        {"check_clustering": "the check passes rows, not distances"}
        if model.metric == "precomputed"
        else {
            f"check_sample_weight_equivalence_on_{form}_data": DRAWN_BY_POSITION
            for form in ("dense", "sparse")
        }
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def expected(section, case):
    return json.loads(data_file("expected.json").read_text())[section][case]


@pytest.mark.parametrize(
    "case", ["ruspini_k4", "ruspini_k4_manhattan", "agriculture_k2", "votes_repub_k3"]
)
def test_pam_gives_rs_answer(case):
    answer = expected("pam", case)
    X = pd.read_csv(data_file(answer["file"]))
    model = KMedoids(answer["k"], answer["metric"], "pam", "build").fit(X)
    assert sorted(model.medoid_indices_) == answer["medoids"]
    assert model.inertia_ == pytest.approx(answer["total_cost"], rel=1e-12)
    assert adjusted_rand_score(model.labels_, answer["labels"]) == 1
    built = model.set_params(max_iter=0).fit(X)
    assert sorted(built.medoid_indices_) == answer["build_medoids"]


@pytest.mark.parametrize("case", [f"pmed{number}" for number in range(1, 6)])
def test_p_median_problems(case):
    answer = expected("pmed", case)
    with np.load(data_file(answer["file"])) as file:
        D = file["D"]
    restarted = KMedoids(answer["k"], "precomputed", n_init=30, random_state=0).fit(D)
    assert restarted.inertia_ == answer["optimal_cost"]
    # R's BUILD gives ties to the last row, which is the first of the reversed table.
    built = KMedoids(answer["k"], "precomputed", init="build", max_iter=0).fit(D[::-1, ::-1])
    start = len(D) - 1 - built.medoid_indices_
    swapped = KMedoids(answer["k"], "precomputed", "pam", start).fit(D)
    assert swapped.inertia_ == answer["r_pam_cost"]


@pytest.mark.parametrize(
    "metric", ["cityblock", "cosine", "mahalanobis", "dice", lambda x, y: np.abs(x - y).max()]
)
def test_new_rows_are_measured_as_scipy_does(metric):
    X, new = np.split(blobs(70, 6, 3), [60])
    if metric == "dice":
        X, new = (np.c_[rows > 0, np.ones(len(rows))] for rows in (X, new))
    params = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    model = KMedoids(3, metric, random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.transform(new), cdist(new, model.cluster_centers_, metric, **params))
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_precomputed_agrees_with_the_metric():
    X, new = np.split(blobs(110, 2, 4), [100])
    direct = KMedoids(4, random_state=0).fit(X)
    model = KMedoids(4, "precomputed", random_state=0).fit(np.asfortranarray(cdist(X, X)))
    assert_array_equal(model.medoid_indices_, direct.medoid_indices_)
    assert_array_equal(model.predict(cdist(new, X)), direct.predict(new))
    assert_allclose(model.transform(cdist(new, X)), direct.transform(new))


def test_gower_on_penguins():
    frame = pd.read_csv(data_file("penguins.csv"))
    model = KMedoids(3, "gower", random_state=0).fit(frame)
    D = pairwise_distances(frame, metric="gower")
    assert frame.iloc[model.medoid_indices_].notna().all(axis=None)
    assert model.inertia_ == pytest.approx(D[model.medoid_indices_].min(axis=0).sum())
    whole = frame.dropna()
    by_table = KMedoids(3, "precomputed", random_state=0).fit(
        pairwise_distances(whole, metric="gower")
    )
    assert_array_equal(
        KMedoids(3, "gower", random_state=0).fit(whole).medoid_indices_, by_table.medoid_indices_
    )
    assert_array_equal(model.predict(frame), model.labels_)
    assert_array_equal(model.transform(frame[-5:]), D[-5:, model.medoid_indices_])


def test_warnings():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        KMedoids(3).fit([[0], [0], [1], [1]])
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        KMedoids(5, method="pam", init=range(5), max_iter=1).fit(blobs(200, 2, 9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "precomputed"}, "symmetric"),
        ({"init": [1, 1]}, "distinct row numbers"),
        ({"init": [0, 3]}, "distinct row numbers"),
        ({"n_clusters": 4}, "n_samples=3"),
        ({"metric": "nearness"}, "Unknown metric"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(**{"n_clusters": 2} | options).fit([[0, 1, 2], [3, 0, 4], [5, 6, 0]])


def test_no_table_is_made_or_copied():
    setup = """
        X = np.random.default_rng(0).random((4000, 2), "f4")
        D = coterie.pairwise_distances(X)
        coterie.KMedoids(3).fit(X[:100])
    """
    job = """
        coterie.KMedoids(3, n_jobs=2).fit(X)
        coterie.KMedoids(3, "precomputed", n_jobs=2).fit(D.T)
    """
    assert peak_growth(setup, job) < 8e6


@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
@pytest.mark.parametrize("method", ["fasterpam", "pam", "alternate", "clara"])
@pytest.mark.parametrize("init", ["k-medoids++", "random", "build"])
def test_medoids_come_from_the_complete_rows(rng, metric, method, init):
    X = np.c_[rng.normal(size=40) + 100 * (np.arange(40) % 2), np.ones(40), np.full(40, np.nan)]
    X[:10, 0] = np.nan
    options = {"metric": metric, "method": method, "init": init, "random_state": 0}
    model = KMedoids(2, **options).fit(X)
    assert model.medoid_indices_.min() >= 10
    if metric == "gower":
        assert model.inertia_ == pytest.approx(reference.kmedoids(X, 2, **options).inertia)


def test_too_few_complete_rows_get_a_warning():
    X = [[0, 0, 0], [9, 9, None], [9, None, None], [8, None, None], [0, 0, 0]]
    with pytest.warns(UserWarning, match="a medoid may lack up to 1 cell"):
        assert set(KMedoids(2, "gower", init="build").fit(X).medoid_indices_) == {0, 1}


@pytest.mark.parametrize("method", ["fasterpam", "pam", "alternate", "clara"])
@pytest.mark.parametrize("k", [2, 40])
def test_a_table_that_rounding_took_below_zero(dtype, method, k):
    D = pairwise_distances(blobs(40, 3, 2)).astype(dtype)
    model = KMedoids(k, "precomputed", method, random_state=0)
    assert_array_equal(model.fit(D - np.eye(40, dtype=dtype) * 2e-16).labels_, model.fit(D).labels_)
