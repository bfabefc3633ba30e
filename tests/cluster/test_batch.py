import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import coterie.core
import coterie.reference
from coterie import (
    DBSCAN,
    HDBSCAN,
    ISODATA,
    GaussianMixture,
    KMeans,
    KMedoids,
    fit_groups,
    kmeans_batch,
)
from coterie.cluster._native_groups import native_solver
from helpers import KINDS, assert_survives_failed_allocations, awkward, blobs, peak_growth

NATIVE = [
    KMeans(3, random_state=1),
    DBSCAN(0.8),
    DBSCAN(0.8, metric="minkowski", p=1, algorithm="brute"),
    KMeans(3, n_init=3, random_state=1),
    GaussianMixture(2, random_state=1),
    GaussianMixture(3, covariance_type="diag", n_init=2, random_state=1),
]
LOOPED = [
    DBSCAN(0.01, metric="cosine"),
    KMeans(3, init="random", random_state=1),
    KMedoids(3, random_state=1),
    ISODATA(3, random_state=1),
]


@pytest.mark.parametrize("options", [{}, {"n_init": 3}, {"tol": 0.1}, {"max_iter": 1}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_problem_gets_the_fit_that_it_would_alone(isa, dtype, options):
    shapes = [(9, 1, 4), (60, 3, 9), (250, 20, 5), (4200, 2, 3)]
    cases = [(awkward(kind, n, d, dtype, n), k) for kind in KINDS for n, d, k in shapes]
    fits = kmeans_batch(*zip(*cases, strict=True), random_state=5, **options)
    for (X, k), labels, centers, inertia, n_iter, _ in zip(cases, *fits, strict=True):
        alone = KMeans(k, random_state=5, **options).fit(X)
        assert_array_equal(labels, alone.labels_)
        assert_array_equal(centers, alone.cluster_centers_, strict=True)
        assert (inertia, n_iter) == (pytest.approx(alone.inertia_, rel=1e-12), alone.n_iter_)


def test_a_3d_array_gives_scikit_learns_loop():
    problems = blobs(1000, 4, 5).reshape(10, 100, 4)
    fits = kmeans_batch(problems, 4, random_state=0)
    loop = [sklearn.cluster.KMeans(4, random_state=0).fit(X) for X in problems]
    assert_array_equal(fits.labels, [model.labels_ for model in loop], strict=True)
    assert_allclose(fits.centers, [model.cluster_centers_ for model in loop])


def test_bad_problems_do_not_stop_the_rest():
    good = blobs(20, 2, 2)
    problems = [
        good[:1],
        good * np.nan,
        np.empty((0, 2)),
        good * 1e200,
        good * 0,
        pd.DataFrame(good),
        good[::-1],
    ]
    with pytest.warns(
        ConvergenceWarning, match=r"5 of 7 .* 2 too_few_rows \(first: problem 0\)"
    ) as caught:
        fits = kmeans_batch(problems, 2, random_state=0)
    assert len(caught) == 1
    statuses = "too_few_rows not_finite too_few_rows out_of_range few_distinct_rows ok ok"
    assert fits.status.tolist() == statuses.split()
    assert (fits.labels[1] == -1).all()
    assert np.isnan(fits.centers[:4]).all()
    assert_array_equal(fits.centers[5], KMeans(2, random_state=0).fit(good).cluster_centers_)
    assert len(kmeans_batch([], 2).labels) == 0


@pytest.mark.parametrize(
    ("problems", "k", "message"),
    [
        (np.eye(3), 1, "list of tables"),
        ([np.eye(3)], [1, 2], "one for each"),
        ([np.eye(3)], 1.5, "whole number"),
    ],
)
def test_malformed_batches(problems, k, message):
    with pytest.raises(ValueError, match=message):
        kmeans_batch(problems, k)


def test_a_million_problems_take_memory_in_proportion():
    setup = """
        problems = np.random.default_rng(0).random((1_000_000, 4, 1), "f4")
        coterie.kmeans_batch(problems[:9], 1)
    """
    assert peak_growth(setup, "coterie.kmeans_batch(problems, 1)") < 250 * 1_000_000


@pytest.mark.parametrize("estimator", NATIVE + LOOPED, ids=str)
def test_groups_get_the_fits_that_they_would_alone(estimator, dtype, rng):
    assert (native_solver(estimator, 2, False) is not None) == (
        estimator in NATIVE or isinstance(estimator, KMedoids)
    )
    X = pd.DataFrame(blobs(400, 2, 4).astype(dtype), columns=["a", "b"])
    groups = pd.Series(rng.choice(["x", "y", "z"], 400))
    groups[7], X.loc[7, "a"] = "broken", np.nan
    groups[8:20], X.loc[9, "b"] = "worse", np.inf
    with pytest.warns(ConvergenceWarning, match="2 of 5 groups"):
        labels, models, status = pickle.loads(pickle.dumps(fit_groups(estimator, X, groups)))
    assert (list(models), status["x"], status["worse"], labels[7]) == (
        ["x", "y", "z"],
        "ok",
        "not_finite",
        -1,
    )
    for key, model in models.items():
        alone = clone(estimator)
        assert_array_equal(labels[groups == key], alone.fit_predict(X[groups == key]))
        assert vars(model).keys() == vars(alone).keys()
        for name, value in vars(alone).items():
            if name == "inertia_":
                assert model.inertia_ == pytest.approx(value, rel=1e-12)
            elif name.endswith("_"):
                assert_array_equal(getattr(model, name), value, err_msg=name)


@pytest.mark.parametrize("init", ["kmeans", "random"])
def test_mixture_statuses(init):
    X, groups = np.r_[np.zeros((9, 2)), blobs(51, 2, 3)], [0] * 9 + [1] * 50 + [2]
    model = GaussianMixture(2, reg_covar=0, max_iter=1, init_params=init, random_state=0)
    with pytest.warns(ConvergenceWarning, match="3 of 3"):
        fits = fit_groups(model, X, groups)
    assert fits.status == {0: "collapsed", 1: "not_converged", 2: "too_few_rows"}
    assert not fits.models[1].converged_


def test_keys_of_several_columns_and_sparse_rows():
    X, keys = blobs(40, 2, 2), pd.DataFrame({"shop": ["a", "b"] * 20, "year": [1] * 20 + [2] * 20})
    dense, sparse = (fit_groups(NATIVE[0], rows, keys) for rows in (X, scipy.sparse.coo_array(X)))
    assert list(dense.models) == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    assert_array_equal(dense.labels, sparse.labels)
    assert_survives_failed_allocations(lambda: fit_groups(GaussianMixture(), X, [0] * 40))


@pytest.mark.parametrize(
    ("estimator", "groups", "message"),
    [
        (KMeans(1), [0, 1], "a key for each"),
        (KMeans(1), [0, None, 1], "no key in row 1"),
        (KMeans(0), [0, 0, 0], "n_clusters"),
        (KMedoids(1, "nearness"), [0, 0, 1], "Unknown metric"),
    ],
)
def test_bad_groups_and_parameters(estimator, groups, message):
    with pytest.raises(ValueError, match=message):
        fit_groups(estimator, np.eye(3), groups)


def test_keys_as_pandas_makes_them():
    rows = np.arange(24.0).reshape(12, 2)
    halves = np.arange(12) // 6
    expected = fit_groups(KMeans(2, random_state=0), rows, halves).labels
    names = np.array(["a", "b"])[halves]
    for keys in (
        pd.cut(rows[:, 0], 2),
        pd.Categorical(names),
        pd.array(names),
        pd.MultiIndex.from_arrays([names, halves]),
    ):
        assert (fit_groups(KMeans(2, random_state=0), rows, keys).labels == expected).all()
    with pytest.raises(ValueError, match="no key in row 1"):
        fit_groups(KMeans(1), rows, ["a", np.nan] * 6)
    with pytest.raises(ValueError, match="Unknown metric"):
        fit_groups(HDBSCAN(metric="nope"), rows, np.arange(12) == 0)


@pytest.mark.parametrize("module", [coterie.core, coterie.reference])
@pytest.mark.parametrize("empty", [[], (), np.array([])])
def test_an_empty_list_is_a_problem_with_too_few_rows(module, empty):
    fits = module.kmeans_batch([np.eye(3), empty], 2, random_state=0)
    assert list(fits.status) == ["ok", "too_few_rows"]
    assert np.shape(fits.centers) == (2, 2, 3)
    assert np.isnan(fits.centers[1]).all()
    assert len(fits.labels[1]) == 0
    assert list(module.kmeans_batch([empty], 1).status) == ["too_few_rows"]


def test_a_missing_key_among_numpy_s_strings_is_refused():
    groups = np.array(["a", "a", np.nan, "b"], np.dtypes.StringDType(na_object=np.nan))
    with pytest.raises(ValueError, match="no key in row 2"):
        fit_groups(KMeans(1), np.eye(4), groups)
