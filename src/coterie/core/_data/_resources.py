"""How many threads and how much memory a call may use."""

import ctypes
import functools
import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import threadpoolctl

from coterie._native import extension

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# For a job up to this size, looking up the free memory is not worth its time.
_ALWAYS_FITS = 64 << 20
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_BLAS_THREADING_SINGLE_THREADED = 1


def _text_of(path: Path) -> str:
    """Return a system file's text, or "" if it cannot be read, as in some sandboxes."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers_in(*paths: Path) -> list[int]:
    """Return the numbers in these system files, or [] if one is missing or says 'max'."""
    words = [_text_of(path).split() for path in paths]
    try:
        return [int(word) for own in words for word in own] if all(words) else []
    except ValueError:
        return []


def _cgroups(controller: str) -> list[Path]:
    """Return the folders of this process's control groups (v1 and v2) and of their ancestors.

    In a container, the process's own group may be mounted as the root, so the deeper folders may
    not exist.
    """
    folders = []
    for line in _text_of(_OWN_CGROUPS).splitlines() or ["0::/"]:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = _CGROUP / controllers, Path(name.lstrip("/"))
            folders += [root / each for each in (own, *own.parents) if ".." not in each.parts]
    return folders


@functools.cache
def _cpu_quota() -> float:
    quotas = (
        _numbers_in(group / "cpu.max")
        or _numbers_in(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _cgroups("cpu")
    )
    cores = (math.ceil(quota[0] / quota[1]) for quota in quotas if quota and quota[0] > 0)
    return min(cores, default=math.inf)


def _room_in_cgroups(machine_size: int) -> Iterator[int]:
    """Yield the free memory under each limit.

    Cached files can be evicted, so they count as free.
    """
    for group in _cgroups("memory"):
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        limits = [limit for name in names for limit in _numbers_in(group / name)]
        if min(limits, default=machine_size) >= machine_size:
            continue
        used = _numbers_in(group / "memory.current") or _numbers_in(group / "memory.usage_in_bytes")
        statistics = _text_of(group / "memory.stat")
        sizes = dict(
            re.findall(r"^(?:total_)?((?:in)?active_file) (\d+)$", statistics, re.MULTILINE)
        )
        yield max(0, min(limits) - max(0, sum(used) - sum(map(int, sizes.values()))))


def default_thread_count() -> int:
    """Return the count from the environment, or else the cores that this process may use."""
    for variable in ("COTERIE_NUM_THREADS", "OMP_NUM_THREADS"):
        # OpenMP allows a list, with one count for each level of nesting.
        value = os.environ.get(variable, "").partition(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            return int(value)
        if value and variable == "COTERIE_NUM_THREADS":
            raise ValueError(f"{variable} is {value!r}; unset it or give a positive whole number")
    affinity = getattr(os, "sched_getaffinity", None)
    return int(min(len(affinity(0)) if affinity else os.cpu_count() or 1, _cpu_quota()))


def thread_count(n_jobs: int | None) -> int:
    """Return the threads for `n_jobs`: None and -1 mean all usable cores, -2 all but one, etc."""
    if n_jobs is None:
        n_jobs = -1
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} has no meaning; give a thread count, or None for all")
    if n_jobs < 0:
        n_jobs = max(1, (extension.thread_limit() or default_thread_count()) + 1 + n_jobs)
    return min(int(n_jobs), extension.MAX_THREADS)


class _PoolController(threadpoolctl.LibController):
    """The controller through which threadpoolctl sees and limits our thread pool."""

    user_api = "coterie"
    internal_api = "coterie"
    filename_prefixes = ("_coterie_native",)
    check_symbols = ("coterie_get_thread_limit", "coterie_set_thread_limit")

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl lifts a limit by setting the earlier count again. That must restore the
        # default, rather than fix the count at its present value.
        restored = num_threads == default_thread_count()
        self.dynlib.coterie_set_thread_limit(0 if restored else max(num_threads, 1))

    def get_version(self) -> None:
        return None


threadpoolctl.register(_PoolController)


def available_memory() -> int:
    """Return the bytes that this process can still use, within its rlimits and control groups."""
    import psutil

    machine = psutil.virtual_memory()
    if not psutil.LINUX:
        return int(machine.available)
    swap, process = psutil.swap_memory(), psutil.Process()
    own, limits = process.memory_info(), list(_room_in_cgroups(machine.total + swap.total))
    for kind, used in ((psutil.RLIMIT_DATA, own.data), (psutil.RLIMIT_AS, own.vms)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            limits.append(max(0, limit - used))
    return int(min([machine.available + swap.free, *limits]))


def fits_in_memory(n_bytes: int) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= available_memory()


def require_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Raise MemoryError now, rather than let the system overcommit and then kill the process."""
    if not fits_in_memory(n_bytes):
        available = available_memory()
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is available; "
            f"{remedy}"
        )


class _BlasLimit:
    """The global limit on BLAS threads. The first thread in sets it and the last out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.earlier: list[int] = []

    @functools.cached_property
    def libraries(self) -> Any:
        return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers

    def set_counts(self, counts: list[int]) -> None:
        # From threadpoolctl 3.8, the public setter gives OpenBLAS to the first thread that calls
        # it, and ignores all others. We must neither take it from the host nor be ignored.
        for library, count in zip(self.libraries, counts, strict=True):
            getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_blas, "lock", threading.Lock()))


@functools.cache
def _accelerate() -> Any:
    """Return Apple's BLAS if its threads can be turned off, as they can from macOS 15 on."""
    library = ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run NumPy's linear algebra on one thread, so that results never depend on the count.

    threadpoolctl does not know Accelerate, which has a setting for each calling thread. Before
    macOS 15 it has none, and chooses its own count whatever our `n_jobs` is.
    """
    if accelerate := _accelerate():
        threading_before = accelerate.BLASGetThreading()
        accelerate.BLASSetThreading(_BLAS_THREADING_SINGLE_THREADED)
    with _blas.lock:
        if _blas.n_users == 0:
            _blas.earlier = [library.num_threads for library in _blas.libraries]
            _blas.set_counts([1] * len(_blas.earlier))
        _blas.n_users += 1
    try:
        yield
    finally:
        if accelerate:
            accelerate.BLASSetThreading(threading_before)
        with _blas.lock:
            _blas.n_users -= 1
            if _blas.n_users == 0:
                _blas.set_counts(_blas.earlier)
