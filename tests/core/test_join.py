"""The approximate radius join, and the searches of tables that memory cannot hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from wide_rows import KINDS, hostile, with_duplicates

import coterie
from coterie import core
from coterie.core._join import _by_cells, _exact
from helpers import assert_survives_failed_allocations, at_any_thread_count


@pytest.fixture(autouse=True)
def efforts(monkeypatch):
    """Has small tables searched by cells, and lists the effort that each search chose."""
    chosen, choose = [], _by_cells.choose_effort
    monkeypatch.setattr(_by_cells, "_PAIRS_PER_ROW", 0)
    monkeypatch.setattr(_by_cells, "_ROWS_PER_LEAF", 16)
    monkeypatch.setattr(
        _by_cells, "choose_effort", lambda *a: chosen.append(choose(*a)) or chosen[-1]
    )
    return chosen


@pytest.mark.parametrize(
    ("metric", "radius", "share", "recall"),
    [("cosine", 0.02, 0.4, 0.8), ("euclidean", 0.2, 0.4, 0.97), ("sqeuclidean", 0.04, 0.03, 0.9)],
)
def test_the_graph_reaches_its_recall(isa, efforts, metric, radius, share, recall):
    X, options = with_duplicates(5000, share), {"metric": metric, "mode": "distance"}

    def search(n_jobs):
        graph = coterie.radius_neighbors_graph(
            X, radius, recall=recall, random_state=0, n_jobs=n_jobs, **options
        )
        return graph.indptr, graph.indices, graph.data

    exact = coterie.radius_neighbors_graph(X, radius, **options)
    starts, columns, distances = at_any_thread_count(search, (1, 2))
    assert len([*filter(None, efforts)]) == 2
    assert recall * exact.nnz <= len(columns) <= exact.nnz - (share > 0.1)
    keys, all_keys = (
        np.repeat(np.arange(len(X)), np.diff(own)) * len(X) + indices
        for own, indices in [(starts, columns), (exact.indptr, exact.indices)]
    )
    is_found = np.isin(all_keys, keys)
    assert_array_equal(keys, all_keys[is_found])
    assert_array_equal(distances, exact.data[is_found])


def test_duplicates_are_within_the_radius_and_few_are_missed(efforts):
    X, options = with_duplicates(5000, 0.4, np.float16), {"metric": "cosine", "random_state": 0}
    for rows, against in (X, None), (X[:2500], X[2500:]):
        exact, found = (
            core.find_duplicates(rows, 0.02, recall=recall, against=against, **options)
            for recall in (1, 0.9)
        )
        alone = np.arange(len(rows)) if against is None else -1
        assert (found != alone).sum() >= 0.9 * (exact != alone).sum() > 500
        some = np.flatnonzero(found != alone)[:300]
        others = (rows if against is None else against)[found[some]]
        assert core.distance_matrix(rows[some], others, metric="cosine").diagonal().max() <= 0.02
    assert len([*filter(None, efforts)]) == 2


def test_dbscan_clusters_the_pairs_that_are_found(efforts):
    X = with_duplicates(3000, 0.4)
    X[::100], X[1::100] = X[2], 0
    weights = np.random.default_rng(0).integers(1, 3, len(X))
    options = {"eps": 0.02, "min_samples": 3, "metric": "cosine"}
    X = np.vstack([X, np.tile(X[5], (100, 1))])
    exact, found = (
        coterie.DBSCAN(recall=recall, random_state=0, **options).fit(
            X, None, np.resize(weights, 3100)
        )
        for recall in (1, 0.95)
    )
    assert efforts[0]
    assert set(found.core_sample_indices_) <= set(exact.core_sample_indices_)
    assert len(found.core_sample_indices_) >= 0.95 * len(exact.core_sample_indices_)
    is_core = np.isin(np.arange(len(X)), found.core_sample_indices_)
    pairs = np.unique(np.c_[found.labels_, exact.labels_][is_core], axis=0)
    assert len(pairs) == found.labels_.max() + 1  # No cluster spans two true ones.
    assert {*found.labels_[3000:]} == {found.labels_[5]} != {-1}
    assert {*found.labels_[1:3000:100]} == {-1}


def test_a_row_can_be_its_own_neighbor():
    X = with_duplicates(1000, 0.4)
    plain, full = (
        coterie.radius_neighbors_graph(X, 0.2, include_self=own, recall=0.8, random_state=0)
        for own in (False, True)
    )
    assert_array_equal((full - plain).toarray(), np.eye(1000))


@pytest.mark.parametrize("kind", KINDS)
def test_equal_rows_are_always_found(kind):
    X = hostile(kind, 600, 24, np.float64, 0)
    found = core.find_duplicates(np.vstack([X, X]), 0, recall=0.5, random_state=0)
    assert_array_equal(found, np.tile(core.find_duplicates(X, 0), 2))


def test_where_cells_cannot_help_the_search_is_exact(efforts, rng):
    X = rng.normal(size=(1500, 40))
    assert_array_equal(core.find_duplicates(X, 6, recall=0.999), core.find_duplicates(X, 6))
    assert efforts == [None]


@pytest.mark.parametrize("recall", [1, 0.9])
def test_short_memory_does_not_change_the_answer(monkeypatch, recall):
    X = with_duplicates(2000, 0.4, np.float16)

    def search():
        options = {"metric": "cosine", "recall": recall, "random_state": 0}
        found = core.find_duplicates(X[:900], 0.02, against=X[900:], **options)
        return np.r_[found, core.find_duplicates(X, 0.02, **options)]

    wanted = search()
    for module in _by_cells, _exact:
        monkeypatch.setattr(module, "rows_at_once", lambda _, n, **__: min(n, 700))
    assert_array_equal(search(), wanted)


def test_failed_allocations():
    X = with_duplicates(200, 0.4)
    assert_survives_failed_allocations(
        lambda: coterie.radius_neighbors_graph(X, 0.05, recall=0.3, random_state=0, n_jobs=1)
    )
