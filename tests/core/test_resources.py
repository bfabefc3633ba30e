"""Keeping to the host's limits, and leaving them as they were."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from scipy import sparse

import coterie
from coterie.core._data import _resources
from coterie.core._data._encoding import encode_values
from helpers import assert_ctrl_c_stops, run_python

MB = 1 << 20
VERSION_2 = {
    "own": "0::/slurm/job/step\n",
    "slurm/job/step/memory.max": "max",
    "slurm/job/memory.max": 500 * MB,
    "slurm/job/memory.current": 400 * MB,
    "slurm/job/memory.stat": f"anon 1\nactive_file {50 * MB}\ninactive_file {50 * MB}\n",
    "slurm/job/step/cpu.max": "max 100000",
    "slurm/cpu.max": "50000 100000",
}
VERSION_1 = {
    "own": "5:cpu,cpuacct:/job/step\n4:memory:/job/step\n1:name=systemd:/\n",
    "memory/job/memory.limit_in_bytes": 500 * MB,
    "memory/job/memory.usage_in_bytes": 400 * MB,
    "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {100 * MB}\n",
    "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
    "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_limits_of_an_ancestor_group_count_less_what_is_in_use(tmp_path, monkeypatch, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(_resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(_resources, "_OWN_CGROUPS", tmp_path / "own")
    assert _resources.available_memory() == 200 * MB
    assert _resources._cpu_quota.__wrapped__() == 1


def blas_threads():
    return {pool.num_threads for pool in _resources._blas.libraries}


def test_the_host_and_we_can_both_limit_blas_from_any_thread():
    def limited(limit):
        with limit():
            return blas_threads()

    before = blas_threads()
    if not before:
        pytest.skip("threadpoolctl finds no BLAS, as when NumPy uses Apple's Accelerate")
    with ThreadPoolExecutor(1) as pool:
        assert limited(_resources.serial_blas) == {1}
        assert pool.submit(limited, lambda: threadpoolctl.threadpool_limits(1)).result() == {1}
        with threadpoolctl.threadpool_limits(2, "blas"):
            assert pool.submit(limited, _resources.serial_blas).result() == {1}
            assert blas_threads() == {2}
    assert blas_threads() == before


class ImitatedAccelerate(threading.local):
    """Apple's documented switch: one value for each thread, where 0 is threaded and 1 is serial."""

    model = 0

    def BLASGetThreading(self):
        return self.model

    def BLASSetThreading(self, model):
        self.model = model


def test_accelerate_is_serial_in_each_thread_that_asks(monkeypatch):
    library = _resources._accelerate() or ImitatedAccelerate()
    monkeypatch.setattr(_resources, "_accelerate", lambda: library)

    def models():
        with _resources.serial_blas():
            inside = library.BLASGetThreading()
        return inside, library.BLASGetThreading()

    with _resources.serial_blas(), ThreadPoolExecutor(1) as pool:
        assert models() == (1, 1)
        assert pool.submit(models).result() == (1, 0)
    assert library.BLASGetThreading() == 0


@pytest.mark.parametrize(
    "model", [coterie.DecisionTreeClassifier(criterion="entropy"), coterie.C45Classifier()]
)
def test_ctrl_c_in_a_tree_of_many_classes(rng, model):
    X, y = rng.random((300_000, 3)), rng.integers(1000, size=300_000)
    assert_ctrl_c_stops(lambda: model.fit(X, y), after=0.6)


def test_ctrl_c_in_newtons_method_on_hashed_features(rng):
    X = sparse.random_array((20_000, 2**20), density=3e-5, format="csr", rng=rng)
    y = rng.integers(20, size=20_000)
    assert_ctrl_c_stops(lambda: coterie.LogisticRegression(tol=0).fit(X, y), after=2.5)


@pytest.mark.parametrize("form", ["array", "objects", "list", "series"])
def test_ctrl_c_among_many_text_labels(rng, form):
    import pandas as pd

    y = np.array([f"class number {c}" for c in range(50)])[rng.integers(50, size=2_000_000)]
    forms = {"array": np.asarray, "objects": lambda y: y.astype(object), "list": np.ndarray.tolist}
    X, y = rng.random((len(y), 1)), forms.get(form, pd.Series)(y)
    assert_ctrl_c_stops(lambda: coterie.SVC().fit(X, y), after=1)


@pytest.mark.parametrize("kind", [int, float, str, object])
def test_long_vectors_are_encoded_as_numpy_would(rng, kind):
    values = rng.integers(-500, 500, 150_000).astype(kind)
    for ours, theirs in zip(
        encode_values(values), np.unique(values, return_inverse=True), strict=True
    ):
        assert_array_equal(ours, theirs, strict=True)


def test_the_subpackages_with_extras_are_attributes_but_not_in_all():
    pytest.importorskip("dask.dataframe")
    found = run_python(
        "import coterie as c; print(c.plot.__name__, c.dask.__name__, 'plot' in c.__all__)"
    )
    assert found == "coterie.plot coterie.dask False"


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_sandbox_that_has_no_memory_statistics(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(str(300 * MB))
    (tmp_path / "memory.current").write_text(str(100 * MB))
    monkeypatch.setattr(_resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(_resources, "_OWN_CGROUPS", tmp_path)  # It cannot be read as a file.
    assert _resources.available_memory() == 200 * MB
