"""Timing one job in each library, apart: thread pools and BLAS disturb whoever comes next."""

import importlib
import importlib.metadata
import importlib.util
import multiprocessing
import os
import pickle
import platform
import re
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scaling import measure_scaling
from workloads import OURS, Job, Workload

_MOST_REPEATS, _ENOUGH_SECONDS, _LONG_SECONDS = 5, 2, 40


def _peak_bytes() -> int:
    # On Linux the other figure is inherited from the parent process.
    if sys.platform == "linux":
        return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _run(module: str, job: Job, input_file: Path, least_runs: int) -> tuple[float, int, Any]:
    """The best time, the growth of peak memory beyond the input, and the answer."""
    warnings.simplefilter("ignore")
    library = importlib.import_module(module)
    for name in getattr(library, "__all__", ()) if module == OURS else ():
        getattr(library, name)  # Its imports are lazy, and belong no more to the job than a peer's.
    with input_file.open("rb") as file:
        data = pickle.load(file)
    before, times = _peak_bytes(), list[float]()
    # The first call may compile, so it stands alone only if it is long.
    while len(times) < least_runs or (
        len(times) < _MOST_REPEATS
        and sum(times[1:]) < _ENOUGH_SECONDS
        and min(times, default=0) < _LONG_SECONDS
    ):
        answer, started = None, time.perf_counter()
        answer = job(library, *data)
        times.append(time.perf_counter() - started)
    return min(times), _peak_bytes() - before, answer


def _apart(time_limit: float, function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(function, *arguments).result(time_limit)
        except TimeoutError:
            for child in multiprocessing.active_children():
                child.kill()
            raise


def measure(workload: Workload, seed: int, time_limit: float, scaling: bool) -> dict[str, Any]:
    data, runs, scaled = workload.make(np.random.default_rng(seed)), {}, {}
    absent, least_runs = [], 2 if workload.compiles_long else 1
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(data, file, protocol=5)
        file.flush()
        for name, job in workload.jobs.items():
            module = name.partition(":")[0]
            if importlib.util.find_spec(module.partition(".")[0]) is None:
                absent.append(name)
                continue
            try:
                seconds, grown, answer = _apart(
                    time_limit, _run, module, job, Path(file.name), least_runs
                )
                quality = float(workload.quality(answer, *data))
                runs[name] = {"seconds": seconds, "megabytes": grown / 1e6, "quality": quality}
            except Exception as error:
                runs[name] = {"error": repr(error)[:200]}
        if scaling:
            scaled = _apart(time_limit, measure_scaling, workload.jobs[OURS], Path(file.name))
    finished = [run for run in runs.values() if "quality" in run]
    for run in finished:
        excess = run["quality"] - finished[0]["quality"]
        run["holds"] = (
            excess if workload.lower_is_better else abs(excess)
        ) <= workload.slack * abs(finished[0]["quality"])
    return {
        "name": workload.name,
        "title": workload.title,
        "runs": runs,
        "absent": absent,
        "scaling": scaled,
    }


def machine(results: list[dict[str, Any]]) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    modules = {
        name.partition(":")[0].partition(".")[0] for result in results for name in result["runs"]
    }
    packages = importlib.metadata.packages_distributions()
    names = sorted(
        {OURS, "numpy", *(packages[module][0] for module in modules if module in packages)}
    )
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in names},
    }
