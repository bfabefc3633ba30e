"""Inputs and checks that the families' tests share."""

import inspect
import itertools
import os
import pickletools
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import sklearn
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from coterie import core
from coterie._native import extension

# Those that are not public too.
CORE_FUNCTIONS = [name for name, _ in inspect.getmembers(core, inspect.isfunction)]
SKLEARN_RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
IS_EMULATED = "COTERIE_TEST_EMULATED" in os.environ
# Map coordinates in metres, and Unix time in seconds.
FAR = {np.float32: 1e5, np.float64: 1.7e9}
KINDS = [
    "normal",
    "blobs",
    "ties",
    "decimals",
    "duplicates",
    "offset",
    "apart",
    "outlier",
    "scales",
]

seeds = st.integers(0, 2**32 - 1)
kinds = st.sampled_from(KINDS)
# Either side of vectors, tiles, panels and blocks.
lengths = st.sampled_from([1, 2, 3, 7, 9, 15, 17, 25, 47, 49, 100, 239, 241, 500])
widths = st.sampled_from([1, 2, 3, 4, 5, 8, 9, 16, 17, 33])


def awkward(kind, n, d, dtype, seed):
    """Rows of a kind on which fast distance code tends to go wrong."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    if kind == "blobs":
        X += 6 * rng.normal(size=(5, d))[rng.integers(5, size=n)]
    elif kind == "ties":
        X = rng.integers(0, 3, (n, d))
    elif kind == "decimals":
        X = rng.integers(0, 12, (n, d)) / 10
    elif kind == "duplicates":
        X = X[rng.integers(max(1, n // 8), size=n)]
    elif kind == "offset":
        X += FAR[dtype]
    elif kind == "apart":  # No one origin is near all rows.
        X += FAR[dtype] * rng.choice([-1, 1], (n, 1))
    elif kind == "outlier":
        X[rng.integers(n)] *= 1e12
    elif kind == "scales":
        X *= 10.0 ** rng.integers(-6, 7, d)
    return X.astype(dtype)


def blobs(n, d, k, seed=0, spread=4.0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + spread * rng.normal(size=(k, d))[rng.integers(k, size=n)]


def data_file(name):
    """A public data set from the folder in COTERIE_TEST_DATA; skips the test without it."""
    folder = os.environ.get("COTERIE_TEST_DATA")
    if not folder:
        pytest.skip("COTERIE_TEST_DATA is not set")
    return Path(folder) / name


def needs_coterie(pickled):
    """Only names are searched, because the padding in a copied array of records holds any bytes."""
    return any(
        isinstance(part, str) and "coterie" in part for _, part, _ in pickletools.genops(pickled)
    )


def skip_before_sklearn_1_9(reason):
    """Our estimators follow release 1.9, whichever is installed."""
    if SKLEARN_RELEASE < (1, 9):
        pytest.skip(f"older releases of scikit-learn {reason}")


def at_any_thread_count(job, counts=(1, 2, 5)):
    """The result of job(n_jobs), an array or a tuple, checked to be the same bits each time."""
    first, *others = (job(n_jobs) for n_jobs in counts)
    for other in others:
        pairs = zip(first, other, strict=True) if isinstance(first, tuple) else [(first, other)]
        for a, b in pairs:
            assert_array_equal(a, b)
    return first


def assert_survives_failed_allocations(job):
    """Each allocation of job() in turn fails: MemoryError every time, and no leak."""
    before = extension.live_allocations()
    try:
        for successes in itertools.count():
            extension.fail_allocation_after(successes)
            try:
                job()
            except MemoryError:
                assert extension.live_allocations() == before
            else:
                break
    finally:
        extension.fail_allocation_after(-1)
    assert successes > 0
    assert extension.live_allocations() == before


def assert_ctrl_c_stops(job, after=0.3):
    """Signals are handled at least every 0.2 s, and an interrupt ends job() and leaks nothing.

    The job is interrupted once it has had `after` seconds, so it must be longer than that. Time is
    this thread's CPU time, which other load on the machine does not stretch.
    """
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs a timer that sends signals")
    before, seen = extension.live_allocations(), [time.thread_time()]

    def tick(*_):
        if seen[-1] - seen[0] > after:
            return  # It has raised already. Changing the handler here would race with the timer.
        seen.append(time.thread_time())
        if seen[-1] - seen[0] > after:
            raise KeyboardInterrupt

    handler = signal.signal(signal.SIGPROF, tick)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        with pytest.raises(KeyboardInterrupt):
            job()
        seen.append(time.thread_time())
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert extension.live_allocations() == before
    if IS_EMULATED:
        return
    skip_under_a_sanitizer("a sanitizer stretches the time between checks")
    assert np.diff(seen).max() < 0.2


def run_python(code, **environment):
    """What this program prints in a fresh interpreter."""
    if IS_EMULATED and sys.platform == "linux":
        pytest.skip("qemu does not follow into another program")
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def skip_under_a_sanitizer(reason="a sanitizer's own memory would be counted"):
    if "san.so" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip(reason)


def peak_growth(setup, job):
    """Bytes by which `job` raises a fresh interpreter's resident memory over that after `setup`."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    skip_under_a_sanitizer()
    probe = """
        def kilobytes(field):
            return int(open("/proc/self/status").read().split(field)[1].split()[0])
        open("/proc/self/clear_refs", "w").write("5")
        before = kilobytes("VmRSS:")
    """
    parts = [
        "import numpy as np, coterie",
        setup,
        probe,
        job,
        'print(kilobytes("VmHWM:") - before)',
    ]
    return 1024 * int(run_python("\n".join(map(textwrap.dedent, parts))))


def c_compiler():
    """Skips the test where there is none."""
    if sys.platform == "win32" or not shutil.which("cc") or IS_EMULATED:
        pytest.skip("needs a C compiler for this platform")
    return "cc"


def run_command(*words, cwd=None):
    """What this command prints; it must succeed."""
    done = subprocess.run([*map(str, words)], cwd=cwd, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


DRAWN_BY_POSITION = "starts are drawn by row position, and the check shuffles the weighted rows"
