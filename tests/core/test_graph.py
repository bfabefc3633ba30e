import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from scipy.sparse.csgraph import connected_components
from sklearn.manifold import spectral_embedding

from coterie import core, kneighbors_graph, reference
from coterie.core._data import as_rows, is_symmetric
from coterie.core._graph import join_directions, listing_graph
from coterie.core._graph._eigenvectors import _inner_products
from coterie.reference._graph import modularity
from helpers import (
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    seeds,
)

# Zachary's karate club (1977): each member's friends of a higher number.
KARATE = (
    {
        0: [1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 17, 19, 21, 31],
        1: [2, 3, 7, 13, 17, 19, 21, 30],
        2: [3, 7, 8, 9, 13, 27, 28, 32],
        3: [7, 12, 13],
        4: [6, 10],
        5: [6, 10, 16],
        6: [16],
        8: [30, 32, 33],
        23: [25, 27, 29, 32, 33],
        24: [25, 27, 31],
        25: [31],
        26: [29, 33],
        28: [31, 33],
    }
    | dict.fromkeys([9, 13, 19, 27, 32], (33,))
    | dict.fromkeys([14, 15, 18, 20, 22, 29, 30, 31], (32, 33))
)


def graph_of(X, k=8):
    listed = kneighbors_graph(X, min(k, len(X) - 1))
    return scipy.sparse.csr_array(listed + listed.T)


def assert_sound(A, found, resolution=1.0):
    """The communities are connected, in order of size, and have the modularity that is claimed."""
    edges = scipy.sparse.coo_array(A)
    inner = (found.labels[edges.row] == found.labels[edges.col]) & (edges.data > 0)
    within = scipy.sparse.coo_array(
        (edges.data[inner], (edges.row[inner], edges.col[inner])), A.shape
    )
    assert connected_components(within)[0] == found.labels.max() + 1
    assert (np.diff(np.bincount(found.labels)) <= 0).all()
    total = edges.data.sum(dtype=float) or 1
    shares = np.bincount(found.labels[edges.row], edges.data) / total
    expected = within.data.sum(dtype=float) / total - resolution * shares @ shares
    assert found.modularity == pytest.approx(expected, abs=1e-12)


def test_leiden_finds_the_karate_club_s_known_optimum():
    A = np.zeros((34, 34))
    for member, friends in KARATE.items():
        A[member, friends] = 1
    assert A.sum() == 78
    for seed in range(200):
        found = core.leiden(A + A.T, random_state=seed)
        assert round(found.modularity, 4) == 0.4198
        assert np.bincount(found.labels).tolist() == [12, 11, 6, 5]


@given(
    kind=kinds,
    n=st.sampled_from([2, 3, 17, 60]),
    resolution=st.sampled_from([0, 0.3, 1, 4]),
    seed=seeds,
)
def test_leiden_is_as_good_as_the_reference(isa, dtype, kind, n, resolution, seed):
    rng = np.random.default_rng(seed)
    A = graph_of(awkward(kind, n, 3, np.float64, seed), 4).toarray() * rng.integers(0, 4, (n, n))
    A = (A + A.T + np.diag(rng.integers(0, 2, n))).astype(dtype)
    found = core.leiden(A, resolution, random_state=seed)
    assert_sound(A, found, resolution)
    assert found.modularity == pytest.approx(modularity(A.astype(float), found.labels, resolution))
    assert found.modularity >= reference.leiden(A, resolution, random_state=seed).modularity - 0.005
    assert_array_equal(
        core.leiden(scipy.sparse.csr_array(A), resolution, random_state=seed).labels, found.labels
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_graph_gets_the_same_bits_at_any_thread_count(weighted):
    A = graph_of(blobs(30_000, 4, 12, spread=8))
    A = A if weighted else A.sign()
    found = at_any_thread_count(lambda n_jobs: core.leiden(A, random_state=1, n_jobs=n_jobs))
    assert_sound(A, found)
    assert found.modularity > 0.91


@pytest.mark.parametrize("scale", [1e-130, 1e130])
def test_the_scale_of_the_weights_does_not_matter(scale):
    A = graph_of(blobs(200, 2, 3, spread=9))
    found, expected = core.leiden(A * scale, random_state=0), core.leiden(A, random_state=0)
    assert found.modularity == pytest.approx(expected.modularity, abs=0.002)


@pytest.mark.parametrize("n", [1, 2, 1023, 2500])
@pytest.mark.parametrize("kind", [bool, float])
def test_joining_the_directions_gives_scipy_s_maximum(isa, rng, n, kind):
    # The lists are in no order. They hold loops, zeros, and one node that all others list.
    lists = (np.arange(n)[:, None] + rng.permutation(n)[:6]) % n
    lists[(lists != 0).all(axis=1), 0] = 0
    directed = listing_graph(lists, n, kind)
    if kind is float:
        directed.data = rng.integers(3, size=directed.nnz) / 3
    expected = directed.maximum(directed.T).sorted_indices()
    found = at_any_thread_count(lambda n_threads: join_directions(directed, n_threads))
    assert_array_equal(found.starts, expected.indptr)
    assert_array_equal(found.neighbors, expected.indices)
    assert_array_equal(1 if found.weights is None else found.weights, expected.data)
    assert_survives_failed_allocations(lambda: join_directions(directed, 1))


def test_odd_graphs():
    assert core.leiden([[0]]).labels.tolist() == [0]
    for empty in (
        np.zeros((4, 4)),
        scipy.sparse.csr_array((4, 4)),
        0 * scipy.sparse.eye_array(4, k=1),
    ):
        found = core.leiden(empty)
        assert (found.labels.tolist(), found.modularity) == ([0, 1, 2, 3], 0)
    assert core.leiden(np.eye(3)).labels.tolist() == [0, 1, 2]
    star = scipy.sparse.coo_array(
        (np.ones(199_999), (np.zeros(199_999, int), np.arange(1, 200_000))), (200_000,) * 2
    )
    assert not core.leiden(star + star.T).labels.any()


@pytest.mark.parametrize("method", [core.leiden, lambda A: core.spectral_embedding(A, 2)])
def test_bad_graphs(method):
    with pytest.raises(ValueError, match="square"):
        method(np.ones((3, 4)))
    with pytest.raises(ValueError, match="NaN"):
        method(np.full((3, 3), np.nan))
    with pytest.raises(ValueError, match="Negative values"):
        method(-np.ones((3, 3)))
    with pytest.warns(UserWarning, match="not symmetric"):
        method(np.triu(np.ones((3, 3))))


def assert_same_span(found, expected, tolerance=1e-3):
    assert subspace_angles(found, expected).max() < tolerance


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("n", "k"), [(40, 3), (301, 1), (301, 5), (700, 13), (700, 40)])
def test_the_embedding_is_the_reference_s_and_scikit_learn_s(isa, dtype, dense, n, k):
    A = graph_of(blobs(n, 5, 4, spread=1)).astype(dtype)
    A = A.toarray() if dense else A
    found = at_any_thread_count(
        lambda n_jobs: core.spectral_embedding(A, k, tol=1e-11, random_state=0, n_jobs=n_jobs)
    )
    assert_allclose(found, reference.spectral_embedding(A, k), atol=1e-7)
    theirs = spectral_embedding(A.astype(float), n_components=k, drop_first=False, random_state=0)
    assert_allclose(found, theirs, atol=1e-7)
    assert_same_span(core.spectral_embedding(A, k, random_state=0), theirs, 5e-3)


@pytest.mark.parametrize("dense", [False, True])
def test_a_long_path_has_waves_for_eigenvectors(dense):
    n = 900 if dense else 40_000
    A = scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n))
    found = core.spectral_embedding(A.toarray() if dense else A, 4, random_state=0)
    assert_same_span(found, np.cos(np.outer(np.linspace(0, np.pi, n), np.arange(4))))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("k", [3, 5, 8])
def test_a_graph_in_pieces(dense, k):
    sizes = [50, 150, 100, 30, 70]
    A = scipy.sparse.block_diag([*(graph_of(blobs(n, 3, 1, n)) for n in sizes), [[0]]])
    with pytest.warns(UserWarning, match="Graph is not fully connected"):
        found = core.spectral_embedding(A.toarray() if dense else A, k, random_state=0)
    pieces = np.repeat(np.eye(6), [*sizes, 1], axis=0)
    assert_same_span(found, pieces[:, [1, 2, 4]] if k == 3 else reference.spectral_embedding(A, k))


def test_some_negative_affinities():
    X = blobs(400, 6, 3, spread=1) + 2
    A = X @ X.T
    assert A.min() < 0
    A = np.where(A.sum(axis=1) * A.sum(axis=1)[:, None] > 0, A, 1)
    assert_same_span(
        core.spectral_embedding(A, 3, random_state=0), reference.spectral_embedding(A, 3)
    )


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({(0, 1): 2, (1, 0): 2, (2, 2): 1}, True),
        ({(0, 1): 2, (1, 0): 2 + 1e-12}, True),
        ({(0, 1): 2, (1, 0): 3}, False),
        ({(0, 2): 1}, False),
        ({(2, 0): 1}, False),
        ({(0, 1): 1, (2, 0): 1}, False),
        ({(0, 1): 1, (0, 2): 1, (1, 0): 1, (1, 2): 1, (2, 0): 1, (2, 1): 1}, True),
    ],
)
def test_the_symmetry_of_a_sparse_table(entries, expected):
    A = scipy.sparse.coo_array((list(entries.values()), tuple(zip(*entries, strict=True))), (3, 3))
    assert is_symmetric(as_rows(A.astype(float), "X", 1), 2) == expected


def test_inner_products_of_tall_blocks(isa, rng):
    A, B = rng.normal(size=(2, 1000, 56))
    found = at_any_thread_count(lambda n_jobs: _inner_products(A, B, n_jobs))
    assert_allclose(found, A.T @ B, atol=1e-12)
    assert_survives_failed_allocations(lambda: _inner_products(A, B, 1))


def test_failed_allocations():
    A = graph_of(blobs(12, 2, 3), 3)
    assert_survives_failed_allocations(lambda: core.leiden(A, random_state=0, n_jobs=1))


@pytest.mark.parametrize("method", [core.leiden, lambda A: core.spectral_embedding(A, 3)])
def test_ctrl_c(method, rng):
    ends = rng.integers(150_000, size=(2, 900_000))
    A = scipy.sparse.csr_array((np.ones(900_000), ends), (150_000,) * 2)
    A = A + A.T + scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=A.shape)
    assert_ctrl_c_stops(lambda: method(A))
