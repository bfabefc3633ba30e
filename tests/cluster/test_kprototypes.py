import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from containers import polars_case
from coterie import KPrototypes, choose_k, core, reference
from helpers import (
    DRAWN_BY_POSITION,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

TRUTH = np.arange(90) % 3
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(90) == 4, np.nan, TRUTH * 10 + np.arange(90) / 90),
        "kind": np.where(np.arange(90) == 5, None, np.array(["ant", "bee", "cat"], object)[TRUTH]),
        "code": pd.Categorical(np.array([700, 5, 31])[TRUTH]),
    }
)


@parametrize_with_checks(
    [KPrototypes(3, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": DRAWN_BY_POSITION
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@given(
    kind=kinds,
    n=st.sampled_from([9, 70, 261]),
    k=st.integers(1, 6),
    weighted=st.booleans(),
    seed=seeds,
)
def test_fits_are_the_reference_s(isa, dtype, kind, n, k, weighted, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[awkward(kind, n, 2, dtype, seed), rng.integers(0, 4, (n, 3))].astype(dtype)
    start = X[:k].copy()
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.choice([1, 2, 5], n) if weighted else None
    options = {"categorical": [2, 3, 4], "gamma": 0.75, "sample_weight": weights}
    found, expected = (
        core.kprototypes(X, start, **options),
        reference.kprototypes(X, start, **options),
    )
    assert_array_equal(found.labels, expected.labels)
    assert_allclose(found.centers, expected.centers)
    assert_allclose(found.inertia, expected.inertia)


def test_numbers_alone_give_scikit_learn_s_k_means():
    X = blobs(400, 3, 6)
    assert_array_equal(
        core.kprototypes(X, X[:5]).labels, KMeans(5, init=X[:5], tol=0).fit(X).labels_
    )


def test_categories_alone_give_k_modes(rng):
    X = rng.choice([3, 10, 400], (200, 6))
    model = KPrototypes(4, categorical_features=list(range(6)), random_state=0).fit(X)
    assert_allclose(model.transform(X), 6 * cdist(X, model.cluster_centers_, "hamming"))
    for label, center in enumerate(model.cluster_centers_):
        assert_array_equal(center, pd.DataFrame(X[model.labels_ == label]).mode().iloc[0])


@pytest.mark.parametrize(
    "form", [pd.DataFrame, polars_case(lambda pl: pl.from_pandas), pa.Table.from_pandas]
)
def test_centers_are_in_the_table_s_own_values(form):
    model = KPrototypes(3, random_state=0).fit(form(TABLE))
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    center = model.cluster_centers_[model.labels_[1]]
    assert center.tolist() == [pytest.approx(TABLE["size"][TRUTH == 1].mean()), "bee", 5]
    assert_array_equal(model.predict(form(TABLE)), model.labels_)


def test_a_new_category_differs_from_every_center_and_a_hole_from_none():
    model = KPrototypes(3, gamma=2, random_state=0).fit(TABLE)
    new = pd.DataFrame({"size": [np.nan] * 2, "kind": ["elk", None], "code": [6, np.nan]})
    assert_array_equal(model.transform(new), [[4] * 3, [0] * 3])


def test_k_is_chosen_by_gower_s_distance():
    assert choose_k(TABLE, [2, 3, 4], clusterer=KPrototypes(random_state=0)).best_k == 3


def test_the_promises(rng):
    X = np.c_[blobs(20_000, 3, 5), rng.integers(0, 9, (20_000, 2))]
    at_any_thread_count(
        lambda n_jobs: core.kprototypes(X, X[:7], categorical=[3, 4], n_jobs=n_jobs)
    )
    assert_survives_failed_allocations(
        lambda: core.kprototypes(X[:40], X[:2], categorical=[3], max_iter=1)
    )
