import itertools

import numpy as np
import pytest
import scipy.cluster.hierarchy as scipy_hierarchy
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from coterie import core, reference
from coterie._common import watch_routes
from coterie._native import extension
from coterie.reference._hdbscan import flat_clusters
from coterie.reference._hierarchy import merge_cost, merged
from helpers import (
    FAR,
    KINDS,
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
SQUARE_ROOT = (lambda X: -np.sqrt(X).sum(axis=1), lambda X: -0.5 / np.sqrt(X))


def assert_same_tree(found, expected, rtol=1e-9):
    assert_array_equal(found[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(found[:, 2], expected[:, 2], rtol=rtol)


def assert_greedy(Z, X, method, metric="euclidean"):
    """Each merge is one of the cheapest at its time, whichever way ties fell."""
    cost, n = merge_cost(X, method, metric, None), len(Z) + 1
    clusters = {row: {row: 1.0} for row in range(n)}
    costs = {pair: cost(*map(clusters.get, pair)) for pair in itertools.combinations(range(n), 2)}
    for new, (a, b, height, size) in enumerate(Z, n):
        # The reference finds a distance between means as the root of a difference.
        assert_allclose([costs[a, b], min(costs.values())], height, rtol=1e-6, atol=1e-12)
        union = merged(clusters.pop(a), clusters.pop(b), method)
        assert size == len(union)
        costs = {pair: value for pair, value in costs.items() if not {a, b} & set(pair)}
        costs |= {(other, new): cost(rows, union) for other, rows in clusters.items()}
        clusters[new] = union


def partition(Z):
    """Each cluster's rows, with its height."""
    sets = [frozenset([row]) for row in range(len(Z) + 1)]
    for a, b, _, _ in Z:
        sets.append(sets[int(a)] | sets[int(b)])
    return dict(zip(sets[len(Z) + 1 :], Z[:, 2], strict=True))


@pytest.mark.parametrize("method", METHODS)
@given(kinds, st.sampled_from([2, 3, 9, 20]), st.sampled_from([1, 2, 9]), st.booleans(), seeds)
def test_trees_are_greedy(isa, method, kind, n, d, condensed, seed):
    X = awkward(kind, n, d, [np.float32, np.float64][seed % 2], seed)
    X = pdist(X) if condensed else X
    assert_greedy(
        at_any_thread_count(lambda n_jobs: core.linkage(X, method, n_jobs=n_jobs)), X, method
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d"), [(40, 1), (1500, 2), (2600, 5), (700, 40)])
@pytest.mark.parametrize("kind", ["blobs", "offset", "apart"])
def test_equals_scipy_without_ties(isa, method, n, d, kind):
    X = awkward(kind, n, d, np.float64, n)
    Z = at_any_thread_count(lambda n_jobs: core.linkage(X, method, n_jobs=n_jobs), (1, 3))
    expected = scipy_hierarchy.linkage(X, method)
    assert_same_tree(Z, expected)
    if kind == "blobs":
        assert_same_tree(core.linkage(pdist(X), method), expected)
        assert_same_tree(core.linkage(X[:25], method), reference.linkage(X[:25], method))


@pytest.mark.parametrize("kind", ["ties", "decimals", "duplicates"])
@pytest.mark.parametrize("method", ["single", "ward", "average"])
def test_ties_at_size(isa, kind, method):
    X = awkward(kind, 5000 if method != "average" else 900, 3, np.float64, 0)
    Z = at_any_thread_count(lambda n_jobs: core.linkage(X, method, n_jobs=n_jobs))
    assert scipy_hierarchy.is_valid_linkage(Z)
    assert scipy_hierarchy.is_monotonic(Z)
    assert (Z[:, 2] == 0).sum() == len(X) - len(np.unique(X, axis=0))
    if method == "ward":
        assert (Z[:, 2] ** 2).sum() / 2 == pytest.approx(len(X) * X.var(axis=0).sum(), rel=1e-12)
    if method == "single":
        assert_allclose(Z[:, 2], scipy_hierarchy.linkage(X)[:, 2], rtol=1e-15)
    assert_greedy(core.linkage(X[:70, :2], method), X[:70, :2], method)


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize(
    "metric", ["cityblock", "chebyshev", "cosine", "correlation", "canberra", "sqeuclidean"]
)
def test_metrics(isa, dtype, method, metric):
    X = blobs(600, 4, 4).astype(dtype)
    expected = scipy_hierarchy.linkage(X, method, metric)[:, 2]
    assert_allclose(core.linkage(X, method, metric=metric)[:, 2], expected, rtol=1e-9, atol=1e-15)
    if metric in ("cityblock", "cosine"):
        assert_allclose(
            core.linkage(scipy.sparse.csr_array(X), method, metric=metric)[:, 2],
            expected,
            rtol=1e-9,
            atol=1e-15,
        )


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_chain_as_deep_as_it_is_long(method):
    x = np.arange(200_000.0) ** 2
    Z = core.linkage(x[:, None], method)
    if method == "single":
        assert_array_equal(Z[:, 2:], np.c_[np.diff(x), np.arange(2, len(x) + 1)])
    else:
        assert (Z[:, 2] ** 2).sum() / 2 == pytest.approx(len(x) * x.var(), rel=1e-12)
        assert_same_tree(
            core.linkage(x[:2000, None] ** 1.01, method),
            scipy_hierarchy.linkage(x[:2000, None] ** 1.01, method),
        )


@pytest.mark.parametrize(
    "divergence", ["sqeuclidean", "mahalanobis", "kl", "itakura-saito", SQUARE_ROOT]
)
@given(st.sampled_from([5, 18]), st.sampled_from([1, 3]), seeds)
def test_bregman(isa, dtype, divergence, n, d, seed):
    X = np.exp(np.random.default_rng(seed).normal(size=(n, d))).astype(dtype)
    found = core.linkage(X, "bregman", metric=divergence)
    assert_allclose(
        found, reference.linkage(X, "bregman", metric=divergence), rtol=1e-9, atol=1e-14
    )


def test_bregman_heights_may_fall():
    Z = core.linkage([[8, 12], [1, 4], [9, 1]], "bregman", metric="itakura-saito")
    assert_allclose(Z[:, 2], [1.2164, 1.2148], atol=5e-5)


def test_kl_with_zeros_and_far_from_the_origin(rng):
    for X in (rng.integers(0, 3, (14, 3)), rng.random((14, 3)) + FAR[np.float32]):
        assert_greedy(core.linkage(X, "bregman", metric="kl"), X, "bregman", "kl")


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
@given(st.sampled_from([2, 7, 30]), st.sampled_from([0, 0.1, 0.9]), seeds)
def test_connectivity(isa, dtype, method, n, density, seed):
    rng = np.random.default_rng(seed)
    X, graph = (
        rng.normal(size=(n, 3)).astype(dtype),
        np.eye(n, k=1) + (rng.random((n, n)) < density),
    )
    assert_same_tree(
        core.linkage(X, method, connectivity=graph),
        reference.linkage(X, method, connectivity=graph),
    )


@given(
    st.sampled_from(["normal", "blobs", "offset", "outlier", "ties"]),
    st.sampled_from([2, 3, 17, 60]),
    st.sampled_from([2, 9]),
    seeds,
)
def test_diana(isa, dtype, kind, n, d, seed):
    X, metric = awkward(kind, n, d, dtype, seed), "manhattan" if kind == "ties" else "euclidean"
    X = np.unique(X, axis=0) if len(np.unique(X, axis=0)) > 1 else np.eye(2)
    assert partition(core.diana(X, metric=metric)) == partition(reference.diana(X, metric=metric))


def test_diana_at_size(isa):
    X = blobs(640, 3, 3)
    Z = at_any_thread_count(lambda n_jobs: core.diana(X, n_jobs=n_jobs))
    assert_array_equal(core.diana(pdist(X)), Z)
    assert_same_tree(Z, reference.diana(X))
    assert_array_equal(core.diana(np.zeros((20_000, 1)))[:, 2], 0)


selections = st.fixed_dictionaries(
    {
        "cluster_selection_method": st.sampled_from(["eom", "leaf"]),
        "cluster_selection_epsilon": st.sampled_from([0.0, 0.0, 0.777, 3.33]),
        "max_cluster_size": st.sampled_from([None, 12]),
        "allow_single_cluster": st.booleans(),
    }
)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@given(
    kinds,
    st.sampled_from([6, 45]),
    st.sampled_from([1, 2, 9]),
    st.integers(2, 6),
    st.sampled_from([1, 3, 6]),
    st.sampled_from([1, 1.7]),
    selections,
    seeds,
)
def test_hdbscan(isa, dtype, algorithm, kind, n, d, size, min_samples, alpha, selection, seed):
    X = awkward(kind, n, d, dtype, seed)
    options = {"min_samples": min_samples, "alpha": alpha, "algorithm": algorithm, **selection}
    found, expected = core.hdbscan(X, size, **options), reference.hdbscan(X, size, **options)
    assert_allclose(found.core_distances, expected.core_distances, rtol=1e-14)
    assert_allclose(found.linkage_matrix[:, 2], expected.linkage_matrix[:, 2], rtol=1e-14)
    # Equal heights may be ordered either way, so the selection is checked on the same tree.
    rule = [
        selection[key]
        for key in (
            "cluster_selection_method",
            "cluster_selection_epsilon",
            "max_cluster_size",
            "allow_single_cluster",
        )
    ]
    expected = flat_clusters(found.linkage_matrix, found.core_distances, size, *rule)
    assert (
        len({*zip(found.labels, expected.labels, strict=True)})
        == len({*found.labels})
        == len({*expected.labels})
    )
    assert_allclose(found[1:3], expected[1:3], rtol=1e-14)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_table_of_few_wide_rows_gives_prims_tree(isa, dtype, kind, metric):
    X = awkward(kind, 260, 40, dtype, 0)
    X[[3, 7]] = 0
    fits = []
    for depth, route in [(None, "table"), (0, "prim")]:
        with watch_routes(screen_depth=depth) as taken:
            fits.append(core.hdbscan(X, 5, metric=metric, alpha=1.5))
        assert route in taken["spanning_tree"]
    assert_array_equal(fits[0].core_distances, fits[1].core_distances)
    assert_array_equal(fits[0].linkage_matrix[:, 2], fits[1].linkage_matrix[:, 2])
    assert_array_equal(fits[0].labels, fits[1].labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples", [4, 40])
def test_boruvka_finds_prims_weights_and_repeats(isa, kind, min_samples):
    X = awkward(kind, 4500, 3, np.float64, 1)
    by_tree = at_any_thread_count(lambda n_jobs: core.hdbscan(X, min_samples, n_jobs=n_jobs))
    by_prim = core.hdbscan(X, min_samples, algorithm="brute")
    assert_array_equal(by_tree.linkage_matrix[:, 2], by_prim.linkage_matrix[:, 2])


def test_a_heap_within_a_shell_searches_it_once(rng):
    X = rng.normal(size=(200_000, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[::5] = 0
    heights = core.linkage(X, "single")[:, 2]
    assert (heights == 0).sum() == 40_000 - 1
    assert heights[-1] == pytest.approx(1)


@pytest.mark.parametrize("d", [1, 12])
@pytest.mark.parametrize("method", ["single", "average", "ward", "median"])
def test_failed_allocations(method, d):
    X = blobs(80, d, 3)
    assert_survives_failed_allocations(lambda: core.linkage(X, method))
    if method != "median":
        assert_survives_failed_allocations(
            lambda: core.linkage(X, method, connectivity=np.eye(80, k=1))
        )
    else:
        assert_survives_failed_allocations(lambda: (core.diana(X), core.hdbscan(X)))


@pytest.mark.parametrize(
    "job",
    [
        core.diana,
        core.hdbscan,
        core.linkage,
        lambda X: core.linkage(X, "ward"),
        lambda X: core.linkage(X, "median"),
    ],
)
def test_ctrl_c(job, rng):
    X = rng.random((200_000, 30), np.float32)
    assert_ctrl_c_stops(lambda: job(X))


def test_boruvka_joins_across_regions_of_many_subtrees(rng):
    """On a line the spanning tree is known: it has the gaps between neighbors."""
    line = rng.random(70_000)
    X = np.column_stack([line, np.zeros_like(line)])
    Z = at_any_thread_count(lambda n_jobs: core.linkage(X, "single", n_jobs=n_jobs), (1, 3))
    assert_allclose(Z[:, 2], np.sort(np.diff(np.sort(line))), rtol=1e-15)
    assert scipy_hierarchy.is_valid_linkage(Z)


@pytest.mark.parametrize(("n", "d", "n_values"), [(300, 2, 6), (2000, 2, 25), (900, 20, 2)])
def test_wards_ties_fall_alike_on_every_instruction_set(isa, rng, n, d, n_values):
    X = rng.integers(n_values, size=(n, d)).astype(float)[rng.integers(n, size=n)]
    found = core.linkage(X, "ward")
    extension.use_isa(extension.usable_isas()[0])
    assert_array_equal(found, core.linkage(X, "ward"))
    assert (found[:, 2] == 0).sum() == n - len(np.unique(X, axis=0))
