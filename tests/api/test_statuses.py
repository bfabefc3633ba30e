"""Whatever goes wrong in an entry comes back as a status."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from c_table import TABLE, C, call, matrix, mixture, sized
from helpers import assert_survives_failed_allocations, blobs, run_python

N, D, K = 300, 2, 3
X = blobs(N, D, K)


def options(**changes):
    fields = {"C": 1, "tol": 1e-3, "gamma": 1, "max_iter": 10**6, "kernel": C.LINEAR}
    return sized(C.smo_options, **fields | changes)


def model(weights=(1, 1, 1), means=X[:K], factor=((1, 1), (0, 1)), kind=C.TIED):
    return mixture(weights, means, factor, kind)


def valid_arguments():
    """By entry and then by name. All outputs have room for any result."""
    rows, weights = {"X": matrix(X)}, {"weights": np.ones(N)}
    centers, metric = {"centers": X[:K].copy(), "n_clusters": K}, {"metric": C.COSINE}
    classes, search = {"classes": np.int32(X[:, 0] > X[:, 0].mean())}, rows | {"Y": matrix(X)}

    def out(*names):
        return {f"out_{name}": np.empty(N * N) for name in names}

    stop = {"max_iter": 9, "tol": 0}
    split = {"targets": None, "criterion": C.GINI, "min_samples_leaf": 1, "seed": 0}
    return {
        "distance_matrix": search | metric | {"dtype": C.FLOAT64} | out("table"),
        "nearest_center": rows | centers | out("labels") | {"squared": None},
        "lloyd_step": rows | weights | centers | out("labels", "sums", "totals", "inertia"),
        "kmeans": rows | weights | centers | stop | out("labels", "inertia", "n_iter"),
        "responsibilities": rows | {"mixture": model(), "table": None, "densities": np.empty(N)},
        "knn": search | metric | {"n_neighbors": K} | out("indices", "distances"),
        "radius_neighbors": search
        | metric
        | {"radius": 0.1, "capacity": N * N}
        | out("indptr", "indices", "distances"),
        "dbscan": rows | weights | metric | {"eps": 0.1, "min_samples": 2} | out("labels", "core"),
        "smo": rows | weights | classes | {"options": options()} | out("coefficients", "result"),
        "best_split": rows | weights | classes | split | out("split"),
    }


ENTRIES = list(valid_arguments())


def status_of(entry, context=None, **changes):
    return call(entry, context, *(valid_arguments()[entry] | changes).values())


def spoiled(array, value):
    copy = np.array(array)
    copy.flat[-1] = value
    return copy


BAD_MATRICES = [
    matrix(X, **change)
    for change in (
        {"values": None},
        {"values": X.ctypes.data + 1},
        {"n_rows": 0},
        {"n_rows": 2**31},
        {"n_cols": -1},
        {"dtype": 0},
    )
]
BAD_ARGUMENTS = {
    "X": [None, *BAD_MATRICES],
    "Y": [*BAD_MATRICES, matrix(X, n_cols=1)],
    "metric": [0, 6, -1],
    "dtype": [0, 3],
    "centers": [None],
    "n_clusters": [0, -1, 2**40],
    "max_iter": [0],
    "tol": [-1, np.nan, np.inf],
    "mixture": [None, model(kind=0), model(kind=5), C.mixture(K, covariance_type=C.FULL)],
    "n_neighbors": [0, N + 1, 2**63 - 1],
    "radius": [-1, np.nan],
    "capacity": [-1],
    "eps": [0, np.nan, np.inf],
    "min_samples": [0],
    "classes": [None],
    "options": [
        None,
        *(options(kernel=kernel) for kernel in (0, 7, C.PRECOMPUTED)),
        *(options(**{name: -1}) for name in ("C", "tol", "max_iter", "cache_bytes")),
        *(options(**{name: np.nan}) for name in ("C", "tol")),
        *(options(size=size) for size in (0, 1000)),
        *(options(kernel=C.RBF, gamma=gamma) for gamma in (0, -1, np.nan, np.inf)),
        options(kernel=C.POLYNOMIAL, degree=0),
        options(kernel=C.SIGMOID, coef0=np.nan),
    ],
    "criterion": [0, 6, C.POISSON],
    "min_samples_leaf": [0],
}
BAD_DATA = {
    "X": [matrix(spoiled(X, -np.inf))],
    "Y": [matrix(spoiled(X, value)) for value in (np.nan, 1e200)],
    "weights": [spoiled(np.ones(N), value) for value in (np.nan, np.inf, -1e200)],
    "centers": [spoiled(X[:K], value) for value in (np.nan, 1e200)],
    "classes": [spoiled(np.int32(np.arange(N) % 2), value) for value in (-1, N)],
    "mixture": [
        model(weights=[0, 0, 0]),
        model(weights=[1, -1, 1]),
        model(means=spoiled(X[:K], np.nan)),
        model(factor=[[1, 0], [1, 1]]),
        model(factor=[[1, 0], [0, 0]]),
        model(factor=[[1, np.nan], [0, 1]]),
    ],
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_each_argument_is_checked(entry):
    assert status_of(entry) == C.OK
    assert status_of(entry, sized(C.context, n_threads=2**31 - 1)) == C.OK
    assert status_of(entry, sized(C.context, n_threads=-1)) == C.BAD_ARGUMENT
    assert status_of(entry, C.context(size=0)) == C.BAD_ARGUMENT
    for name in valid_arguments()[entry]:
        for value in [None] if name.startswith("out_") else BAD_ARGUMENTS.get(name, ()):
            assert status_of(entry, **{name: value}) == C.BAD_ARGUMENT, (name, value)
        for value in BAD_DATA.get(name, ()):
            assert status_of(entry, **{name: value}) == C.BAD_DATA, (name, value)
    if entry != "best_split":  # It takes no distances, and NaN is a missing value there.
        for value in (np.nan, 1e200):
            assert status_of(entry, X=matrix(spoiled(X, value))) == C.BAD_DATA


def test_checks_of_one_entry():
    assert status_of("knn", Y=None, n_neighbors=N) == C.BAD_ARGUMENT
    assert status_of("kmeans", X=matrix(X[: K - 1])) == C.BAD_ARGUMENT
    assert status_of("kmeans", weights=np.zeros(N)) == C.BAD_DATA
    assert status_of("lloyd_step", weights=np.zeros(N)) == C.OK
    assert status_of("kmeans", X=matrix(np.float32(X)), centers=X[:K] * 1e50) == C.BAD_DATA
    assert status_of("dbscan", X=matrix(X * 1e-200)) == C.BAD_DATA
    assert status_of("smo", classes=np.ones(N, np.int32)) == C.BAD_DATA
    assert status_of("best_split", criterion=C.POISSON, targets=-np.ones(N)) == C.BAD_DATA
    far = {"X": matrix(X * 1e60), "metric": C.EUCLIDEAN, "dtype": C.FLOAT32}
    assert status_of("distance_matrix", **far) == C.OVERFLOW


def test_smo_reads_only_the_parameters_of_its_kernel():
    assert status_of("smo", options=options(gamma=0)) == C.OK
    assert status_of("smo", options=options(kernel=C.RBF, coef0=np.nan, degree=-1)) == C.OK


@pytest.mark.parametrize("cell", [(0, 1), (16, 15), (0, N - 1), (N - 1, N - 2)])
def test_a_precomputed_kernel_is_symmetric_but_for_rounding(cell):
    table, given = X @ X.T, options(kernel=C.PRECOMPUTED)
    table[cell] += 1e-6 * table.max()
    assert status_of("smo", X=matrix(table), options=given) == C.OK
    table[cell] += 1e-3 * table.max()
    assert status_of("smo", X=matrix(table), options=given) == C.BAD_DATA


@pytest.mark.parametrize("entry", ENTRIES)
def test_failed_allocations(entry):
    def job():
        status = status_of(entry)
        if status == C.NO_MEMORY:
            raise MemoryError
        assert status == C.OK

    assert_survives_failed_allocations(job)


def test_polling_on_the_calling_thread_stops_a_call(rng):
    rows, callers = rng.random((200_000, 30)), []

    def poll(user, progress):
        callers.append((threading.get_ident(), user))
        return 1

    context = sized(C.context, n_threads=3, poll=dict(C.context._fields_)["poll"](poll), user=42)
    out = np.empty((2, len(rows)))
    assert call("knn", context, matrix(rows), None, C.MANHATTAN, 1, *out) == C.INTERRUPTED
    assert callers == [(threading.get_ident(), 42)]


def test_each_status_has_its_own_message():
    assert len({TABLE.status_message(status) for status in range(-1, C.INSEPARABLE + 1)}) == 9


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
def test_the_default_threads_are_coteries():
    code = """
        import os, numpy as np, threadpoolctl
        from c_table import C, call, matrix, sized
        X, labels = np.ones((1 << 20, 1)), np.empty(1 << 20, np.int32)
        def started_by(n_threads):
            context = None if n_threads is None else sized(C.context, n_threads=n_threads)
            before = len(os.listdir("/proc/self/task"))
            assert call("nearest_center", context, matrix(X), X, 1, labels, None) == C.OK
            return len(os.listdir("/proc/self/task")) - before
        print(started_by(1))
        with threadpoolctl.threadpool_limits(2, "coterie"):
            print(started_by(None) > 0)
        print(started_by(0), started_by(8))
    """
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    printed = run_python(code, COTERIE_NUM_THREADS="5", PYTHONPATH=path)
    assert printed.split() == ["0", "True", "3", "3"]
