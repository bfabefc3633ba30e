"""The entries that version 2 of the C table added, and half floats."""

import ctypes

import numpy as np
import pytest
import scipy.cluster.hierarchy
from numpy.testing import assert_allclose, assert_array_equal

import coterie
from c_table import C, call, matrix
from coterie import core
from coterie._native import extension
from helpers import assert_survives_failed_allocations, blobs


@pytest.fixture(params=[np.float16, np.float32, np.float64])
def X(request):
    return blobs(300, 3, 4).astype(request.param)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [1, 20])
def test_an_index_answers_many_times(isa, X, metric, width):
    X, index, before = np.tile(X, width), ctypes.c_void_p(), extension.live_allocations()
    assert (
        call("build_index", None, matrix(X), getattr(C, metric.upper()), ctypes.addressof(index))
        == C.OK
    )
    for queries in (X[:1] + 1, X[:70] * 2, None):
        wanted = core.knn(X, queries, 4, metric=metric)
        found, asked = (
            [np.empty_like(each) for each in wanted],
            None if queries is None else matrix(queries),
        )
        assert call("index_knn", None, index, asked, 4, *found) == C.OK
        assert_array_equal(found, wanted)
        within = core.radius_neighbors(X, queries, 0.5, metric=metric)
        found = [np.empty(len(each), dtype) for each, dtype in zip(within, "qqd", strict=True)]
        assert (
            call("index_radius_neighbors", None, index, asked, 0.5, len(found[1]), *found) == C.OK
        )
        assert_array_equal(found[1], within.indices)
    assert call("index_knn", None, index, matrix(X[:, :2].copy()), 1, *found[1:]) == C.BAD_ARGUMENT
    call("free_index", index)
    call("free_index", None)
    assert extension.live_allocations() == before


def test_a_batch_equals_seeding_and_lloyd(X):
    parts = [X[:100], X[100:102], X[102:]]
    problems = (C.matrix * 3)(*map(matrix, parts))
    centers, labels, inertia, statuses = (
        np.empty((3, 4, 3)),
        np.empty(300, np.int32),
        np.empty(3),
        np.empty(3, np.int32),
    )
    assert (
        call(
            "kmeans_batch",
            None,
            ctypes.addressof(problems),
            3,
            4,
            1,
            99,
            0.0,
            7,
            centers,
            labels,
            inertia,
            statuses,
        )
        == C.OK
    )
    assert statuses.tolist() == [C.OK, C.BAD_DATA, C.OK]
    chosen = np.empty(4, np.int64)
    assert call("kmeans_seeds", None, matrix(parts[2]), None, 4, 7, chosen) == C.OK
    wanted = core.kmeans(parts[2], parts[2][chosen], tol=0)
    assert_array_equal(labels[100:], np.r_[-1, -1, wanted.labels])
    assert_allclose(centers[2], wanted.centers, rtol=1e-6)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward"])
def test_linkage(X, method):
    merges = np.empty((299, 4))
    assert call("linkage", None, matrix(X), C.EUCLIDEAN, getattr(C, method.upper()), merges) == C.OK
    assert_allclose(merges[:, 2], scipy.cluster.hierarchy.linkage(X.astype(float), method)[:, 2])


def test_hdbscan(X):
    labels, chances, wanted = np.empty(300, np.int32), np.empty(300), coterie.HDBSCAN(9, 4).fit(X)
    assert call("hdbscan", None, matrix(X), C.EUCLIDEAN, 9, 4, labels, chances) == C.OK
    assert_array_equal(labels, wanted.labels_)
    assert_array_equal(chances, wanted.probabilities_)


def test_half_floats_in_the_first_entries():
    half, answers = blobs(99, 20, 4).astype(np.float16), []
    for X in (half, half.astype(float)):
        table, labels, cores, centers = (
            np.empty((99, 99)),
            np.empty((2, 99), np.int32),
            np.empty(99, np.uint8),
            X[:4].astype(float),
        )
        assert call("distance_matrix", None, matrix(X), None, C.MANHATTAN, C.FLOAT64, table) == C.OK
        assert call("dbscan", None, matrix(X), None, C.EUCLIDEAN, 6.0, 3, labels[0], cores) == C.OK
        assert (
            call(
                "kmeans",
                None,
                matrix(X),
                None,
                centers,
                4,
                9,
                0.0,
                labels[1],
                np.empty(1),
                np.empty(1, np.int64),
            )
            == C.OK
        )
        answers.append([table, labels, centers])
    for found, wanted in zip(*answers, strict=True):
        assert_array_equal(found, wanted)
    assert (
        call("distance_matrix", None, matrix(half), None, C.MANHATTAN, C.FLOAT16, table)
        == C.BAD_ARGUMENT
    )


def test_bad_arguments_and_failed_allocations():
    X, merges, index = blobs(50, 2, 2), np.empty((49, 4)), np.ones(1, np.uintp)
    assert call("linkage", None, matrix(X), C.COSINE, C.WARD, merges) == C.BAD_ARGUMENT
    assert call("linkage", None, matrix(X[:1]), C.COSINE, C.SINGLE, merges) == C.BAD_ARGUMENT
    assert call("build_index", None, matrix(X * np.nan), C.COSINE, index) == C.BAD_DATA
    assert index[0] == 0

    def build():
        if call("build_index", None, matrix(X), C.COSINE, index) == C.NO_MEMORY:
            raise MemoryError
        call("free_index", int(index[0]))

    assert_survives_failed_allocations(build)
