import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import coterie
from coterie import core
from coterie._native import extension
from coterie.core._data import Rows
from coterie.core._data._resources import thread_count
from helpers import blobs, run_python


@pytest.mark.parametrize("name", extension.usable_isas())
def test_the_environment_selects_a_lower_instruction_set(name):
    assert f"instruction set: {name}" in run_python(
        "import coterie; coterie.show_config()", COTERIE_ISA=name
    )


def test_an_unknown_instruction_set_is_refused():
    code = """
        try:
            import coterie.core
        except ImportError as error:
            print(error)
    """
    assert "use one of baseline, dotprod, avx2, avx512" in run_python(code, COTERIE_ISA="sse9")


def test_thread_count_precedence(monkeypatch, capsys):
    monkeypatch.delenv("COTERIE_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert 1 <= thread_count(None) <= os.cpu_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert (thread_count(None), thread_count(-1), thread_count(-3)) == (7, 7, 5)
    monkeypatch.setenv("COTERIE_NUM_THREADS", "6")
    with threadpoolctl.threadpool_limits(3):
        assert (thread_count(None), thread_count(4)) == (3, 4)
        assert {"user_api": "coterie", "num_threads": 3}.items() <= next(
            info for info in threadpoolctl.threadpool_info() if info["user_api"] == "coterie"
        ).items()
    monkeypatch.setenv("COTERIE_NUM_THREADS", "9")
    coterie.show_config()
    assert "threads: 9" in capsys.readouterr().out


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_gets_a_pool_of_its_own():
    code = """
        import os, numpy as np
        from coterie import core
        X = np.random.default_rng(0).random((20_000, 4))
        job = lambda: core.kmeans(X, X[:9], n_jobs=3).inertia
        expected = job()
        if os.fork() == 0:
            os._exit(job() != expected)
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


def test_many_python_threads_share_the_pool():
    X = blobs(20_000, 4, 9)
    with ThreadPoolExecutor(6) as threads:
        fits = list(threads.map(lambda _: core.kmeans(X, X[:9], n_jobs=3), range(24)))
    for fit in fits:
        assert_array_equal(fit.centers, fits[0].centers)


def test_progress_is_reported_and_may_stop_the_call(rng):
    X, seen = rng.random((200_000, 30)), []

    def watch(fraction):
        seen.append(fraction)
        if fraction > 0:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        core.nearest_row(X, X, metric="manhattan", progress=watch)
    assert 0 < seen[-1] < 1
    assert np.all(np.diff(seen) >= 0)


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python"
)
def test_the_gil_stays_off():
    program = "import coterie, sys; coterie.KMeans(1).fit([[0]]); print(sys._is_gil_enabled())"
    assert run_python(program) == "False"


@pytest.mark.parametrize("wrong", [np.int64, np.complex64, np.dtype(float).newbyteorder()])
def test_a_buffer_of_the_right_size_and_another_type_is_refused(wrong):
    rows, labels = Rows(np.ones((3, 2)), (3, 2), 1.0), np.empty(3, np.int32)
    for arguments in [
        (rows._replace(values=np.ones((3, 2), wrong)), np.ones((1, 2)), 1.0, labels, None),
        (rows, np.ones((1, 2), wrong), 1.0, labels, None),
        (rows, np.ones((1, 2)), 1.0, labels, np.empty(3, wrong)),
        (rows, np.ones((1, 2)), 1.0, labels.view(np.float32), None),
    ]:
        with pytest.raises(TypeError, match="expected items of"):
            extension.nearest_center(*arguments, 1)
