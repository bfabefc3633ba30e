import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from wide_rows import KINDS as WIDE_KINDS
from wide_rows import hostile, screen

import coterie
from coterie import core, reference
from coterie._native import extension
from coterie.core._join import _lists
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
    seeds,
    widths,
)

metrics = st.sampled_from(["euclidean", "euclidean", "manhattan", "cosine", "hamming"])
shares = st.sampled_from([0, 0.003, 0.03, 0.5])
jobs = st.sampled_from(["in order", "scores", "neighbors", "against"])


@pytest.fixture(params=["one list", "short lists"])
def lists(request, monkeypatch):
    """With short lists, even small tables are settled by halves."""
    if request.param == "short lists":
        monkeypatch.setattr(_lists, "_FEWEST_PAIRS", 0)
        monkeypatch.setattr(_lists, "_PAIRS_PER_ROW", 2)


def assert_matches_reference(X, share, job, metric):
    """Some pair lies at exactly the radius."""
    n, options = X.shape[0], {"metric": metric}
    table = core.distance_matrix(X[:60].astype(float), metric=metric)
    radius = np.quantile(
        table[np.tril_indices(len(table), -1 if n > 1 else 0)], share, method="lower"
    )
    if job == "against":
        X, options["against"] = X[: n // 2 + 1], X[n // 3 :]
    elif job != "in order":
        options["priority"] = job if job == "neighbors" else np.arange(n) * 7 % 5
    found = at_any_thread_count(
        lambda n_jobs: core.find_duplicates(X, radius, n_jobs=n_jobs, **options), (1, 2)
    )
    assert_array_equal(found, reference.find_duplicates(X, radius, **options))


@given(metrics, kinds, lengths, widths, shares, jobs, seeds)
def test_matches_reference(isa, dtype, lists, metric, kind, n, d, share, job, seed):
    assert_matches_reference(awkward(kind, n, d, dtype, seed), share, job, metric)


@given(st.sampled_from(["euclidean", "cosine"]), st.sampled_from(WIDE_KINDS), shares, jobs, seeds)
def test_through_the_screen(isa, metric, kind, share, job, seed):
    with screen(16):
        assert_matches_reference(hostile(kind, 300, 24, np.float32, seed), share, job, metric)


@pytest.mark.parametrize("job", ["in order", "scores", "neighbors", "against"])
@pytest.mark.parametrize(
    ("convert", "metric"),
    [
        (scipy.sparse.csr_array, "cosine"),
        (scipy.sparse.csr_array, "euclidean"),
        (np.float16, "cosine"),
        (np.uint8, "euclidean"),
        (np.bool_, "jaccard"),
        (np.bool_, "russellrao"),  # Equal rows are not at distance 0.
    ],
)
def test_other_inputs(lists, rng, job, convert, metric):
    X = rng.integers(1, 4, (40, 40)) * (rng.random((40, 40)) < 0.07)
    X[0] = 0
    assert_matches_reference(
        convert(X[rng.integers(40, size=200) ** 2 // 40] * 1.0), 0.1, job, metric
    )


@pytest.mark.parametrize("priority", [None, "neighbors"])
def test_a_precomputed_table_or_graph_gives_the_same(priority):
    X = blobs(200, 2, 3)
    wanted = core.find_duplicates(X, 0.5, priority=priority)
    graph = coterie.radius_neighbors_graph(X, 0.7, mode="distance")
    for table in core.distance_matrix(X), graph, scipy.sparse.triu(graph):
        assert_array_equal(
            core.find_duplicates(table, 0.5, metric="precomputed", priority=priority), wanted
        )
    table = core.distance_matrix(X[:50], X[50:])
    assert_array_equal(
        core.find_duplicates(table, 0.2, metric="precomputed", against=X[50:]),
        core.find_duplicates(X[:50], 0.2, against=X[50:]),
    )


def test_a_later_copy_goes_to_a_nearer_row_that_was_kept_meanwhile():
    X = np.r_[0, [0.9] * 20, 1.5, [0.9] * 20][:, None]
    assert core.find_duplicates(X, 1).tolist() == [0] * 21 + [21] * 21


def test_the_kept_rows_are_the_centroids_of_rdkit():
    """RDKit 2026.09.3: Butina.ClusterData on the Tanimoto distances of these bits, at 0.42."""
    found = coterie.find_duplicates(
        load_digits().data[:150] > 7, 0.42, metric="jaccard", priority="neighbors"
    )
    centroids = [3, 7, 33, 34, 38, 46, 51, 64, 70, 84, 90, 91, 92, 105, 111, 112, 130, 136, 148]
    assert np.unique(found).tolist() == centroids


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_many_alike_rows_need_few_pairs(monkeypatch, rng, noise):
    n, listed, join = 100_000, [], extension.join_within
    X = rng.normal(size=(3, 12))[np.arange(n) % 3] + noise * rng.normal(size=(n, 12))
    monkeypatch.setattr(extension, "join_within", lambda *a: listed.append(join(*a)) or listed[-1])
    assert_array_equal(core.find_duplicates(X, 0.1), np.arange(n) % 3)
    assert sum(listed) < 10 * n


def test_zero_rows_have_no_direction_so_none_is_a_duplicate():
    X = np.zeros((100_000, 16), np.float32)
    assert_array_equal(core.find_duplicates(X, 0.1, metric="cosine"), np.arange(len(X)))
    assert (core.find_duplicates(X, 0.1, metric="cosine", against=X) == -1).all()


def test_dates_and_unsigned_scores_are_priorities():
    dates = np.array(["2020", "2024", "2024"], "M8[D]")
    zoned = pd.Series(dates).dt.tz_localize("UTC")
    for priority in dates, zoned, zoned.dt.date, np.uint8([0, 200, 200]), [False, True, True]:
        assert coterie.find_duplicates([[0]] * 3, 0, priority=priority).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="missing in row 0"):
        coterie.find_duplicates([[0]] * 3, 0, priority=zoned.shift())


def test_a_column_of_lists_is_refused_with_the_remedy():
    frame = pd.DataFrame({"embedding": [*np.eye(3)]})
    for X in frame, frame["embedding"]:
        with pytest.raises(ValueError, match=r"column of lists as X; pass numpy\.stack"):
            coterie.find_duplicates(X, 0.1)


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame({"a": [0, 1], "b": [5, 6]})
    assert coterie.find_duplicates(frame, 0, against=frame).tolist() == [0, 1]
    with pytest.raises(ValueError, match="different orders"):
        coterie.find_duplicates(frame, 0, against=frame[["b", "a"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "radius must be"),
        ({"radius": np.nan}, "radius must be"),
        ({"recall": 0}, "recall must be"),
        ({"priority": "most"}, "priority must be 'neighbors'"),
        ({"priority": np.array(["a", "b"], object)}, "not object of shape"),
        ({"priority": [1]}, "each of the 2 rows"),
        ({"priority": [1, np.nan]}, "missing in row 1"),
        ({"priority": [1, 2], "against": [[0]]}, "leave one of them out"),
        ({"against": [[0, 1]]}, "X and against matrices"),
        ({"against": [[np.nan]]}, "against contains NaN"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        coterie.find_duplicates([[0], [1]], **{"radius": 1} | options)


def test_failed_allocations_and_ctrl_c():
    X = blobs(100_000, 24, 1)
    assert_survives_failed_allocations(lambda: core.find_duplicates(X[:300], 4))
    assert_ctrl_c_stops(lambda: core.find_duplicates(X, 1, metric="manhattan"))
