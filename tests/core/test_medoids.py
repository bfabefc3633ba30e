import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from coterie import core, reference
from coterie.core._medoids import _search
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

METHODS = ["fasterpam", "pam", "alternate", "clara"]


@settings(max_examples=max(20, settings().max_examples * 2 // 3))
@given(
    kinds,
    st.sampled_from([1, 2, 7, 17, 49]),
    st.integers(1, 5),
    st.sampled_from(METHODS),
    st.sampled_from(["build", "random", "k-medoids++"]),
    st.sampled_from(["euclidean", "manhattan", "precomputed"]),
    seeds,
)
def test_kmedoids(isa, dtype, kind, n, k, method, init, metric, seed):
    X = awkward(kind, n, 3, dtype, seed)
    X = core.distance_matrix(X) if metric == "precomputed" else X
    options = {"metric": metric, "method": method, "init": init, "random_state": seed}
    ours = at_any_thread_count(lambda n_jobs: core.kmedoids(X, min(k, n), **options, n_jobs=n_jobs))
    theirs = reference.kmedoids(X, min(k, n), **options)
    assert_array_equal(ours.medoids, theirs.medoids)
    assert_array_equal(ours.labels, theirs.labels)
    assert ours.inertia == pytest.approx(theirs.inertia, rel=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("metric", "container"), [("euclidean", np.asarray), ("cosine", scipy.sparse.csr_array)]
)
def test_computing_as_it_goes_gives_the_tables_answer(isa, method, metric, container, monkeypatch):
    X, options = (
        container(blobs(1100, 3, 7)),
        {"metric": metric, "method": method, "random_state": 0},
    )
    stored = at_any_thread_count(lambda n: core.kmedoids(X, 6, **options, n_jobs=n), (1, 2))
    monkeypatch.setattr(_search, "_SMALL_TABLE", 0)
    monkeypatch.setattr(_search, "available_memory", lambda: 0)
    computed = at_any_thread_count(lambda n: core.kmedoids(X, 6, **options, n_jobs=n), (1, 2))
    assert_array_equal(computed.medoids, stored.medoids)


@pytest.mark.parametrize(
    ("method", "n", "k"), [("fasterpam", 600, 4), ("clara", 300, 3), ("alternate", 600, 250)]
)
def test_more_than_a_block(isa, method, n, k):
    X, options = blobs(n, 2, 5), {"method": method, "init": "random", "random_state": 0}
    assert_array_equal(*(lib.kmedoids(X, k, **options).medoids for lib in (core, reference)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("init", ["build", "k-medoids++"])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "Negative")]
)
def test_a_bad_entry_is_found_anywhere(isa, dtype, method, init, value, message):
    clean = core.distance_matrix(blobs(19, 2, 3).astype(dtype))
    for cell in (0, 18), (18, 3), (10, slice(None)):
        D = clean.copy()
        D[cell] = value
        with pytest.raises(ValueError, match=message):
            core.kmedoids(D, 3, metric="precomputed", method=method, init=init, random_state=0)


def test_failed_allocations_and_ctrl_c():
    X = blobs(300_000, 2, 3)
    assert_survives_failed_allocations(
        lambda: core.kmedoids(X[:30], 2, method="alternate", init="build")
    )
    assert_ctrl_c_stops(lambda: core.kmedoids(X, 3), after=0.2)
