"""coterie against itself: on one thread, and on a narrower instruction set."""

import pickle
import time
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits
from workloads import Job

_ROUNDS = 3


def measure_scaling(job: Job, input_file: Path) -> dict[str, float]:
    """Best times. The settings take turns, so that a slow spell of the machine hits them all."""
    import coterie
    from coterie._native import extension

    warnings.simplefilter("ignore")
    data = pickle.loads(input_file.read_bytes())
    widest = extension.current_isa()
    settings = {"full": (widest, None), "one thread": (widest, 1)}
    if widest != "avx2" and "avx2" in extension.usable_isas():
        settings["avx2"] = ("avx2", None)
    times: dict[str, list[float]] = {name: [] for name in (*settings, "serial")}
    for _ in range(_ROUNDS):
        for name, (isa, n_threads) in settings.items():
            extension.use_isa(isa)
            with threadpool_limits(n_threads):
                started, pooled = time.perf_counter(), extension.pooled_seconds()
                job(coterie, *data)
                times[name].append(time.perf_counter() - started)
            if name == "full":
                times["serial"].append(times[name][-1] - (extension.pooled_seconds() - pooled))
    return {name: min(seconds) for name, seconds in times.items()}
