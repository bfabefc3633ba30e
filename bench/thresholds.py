"""Times each method that `auto` chooses between, to check where the choice changes.

    python bench/thresholds.py [PREFIX...]

A line gives each method's time over the best one's. The last lines give the worst of `auto`.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from coterie import core
from coterie.core._data._resources import thread_count
from coterie.core._data._rows import as_rows
from coterie.core._kmeans._lloyd import run_lloyd

Case = tuple[str, Callable[[str], Any]]


def rows(kind: str, n: int, d: int) -> Any:
    """Overlapping blobs fill all their dimensions; in most real tables a few directions lead."""
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(n, d))
        + 8 / np.sqrt(d + 12) * rng.normal(size=(30, d))[rng.integers(30, size=n)]
    )
    return (X if kind == "blobs" else X / np.sqrt(1 + np.arange(d))).astype(np.float32)


def lloyd(X: Any, k: int, bounds: str) -> Any:
    return run_lloyd(
        as_rows(X, "X", 1),
        as_rows(X[:k], "start", 1),
        None,
        25,
        0,
        thread_count(None),
        None,
        bounds,
    )


def kmeans_cases() -> Iterator[Case]:
    for kind, d, k in product(
        ("blobs", "skewed"), (4, 16, 64, 128, 256, 512), (8, 16, 64, 128, 256, 1024)
    ):
        yield f"{kind} d={d} k={k}", partial(lloyd, rows(kind, 20_000, d), k)


def search_cases(job: Callable[[Any, str], Any], sizes: tuple[int, ...]) -> Iterator[Case]:
    for kind, n, d in product(("blobs", "skewed"), sizes, (3, 5, 7, 9, 12)):
        yield f"{kind} n={n} d={d}", partial(job, rows(kind, n, d))


BOUNDS = ("auto", "hamerly", "yinyang", "elkan", "bundles")
ROUTES = ("auto", "kd_tree", "brute")
CHOICES = {
    "kmeans": (BOUNDS, kmeans_cases()),
    "knn": (
        ROUTES,
        search_cases(lambda X, how: core.knn(X, None, 10, algorithm=how), (500, 5000, 50_000)),
    ),
    "hdbscan": (
        ROUTES,
        search_cases(lambda X, how: core.hdbscan(X, 10, algorithm=how), (500, 3000, 20_000)),
    ),
}


def best_times(run: Callable[[str], Any], methods: tuple[str, ...]) -> list[float]:
    """The methods take turns, so that a slow spell of the machine hits them all."""
    times: list[float] = []
    while not times or (sum(times) < 0.3 and len(times) < 40):
        for method in methods:
            started = time.perf_counter()
            run(method)
            times.append(time.perf_counter() - started)
    return [min(times[place :: len(methods)]) for place in range(len(methods))]


if __name__ == "__main__":
    for name, (methods, cases) in CHOICES.items():
        if not name.startswith(tuple(sys.argv[1:]) or ""):
            continue
        losses = {}
        for case, run in cases:
            times = best_times(run, methods)
            losses[case] = times[0] / min(times)
            shares = (
                f"{method} {seconds / min(times):5.2f}"
                for method, seconds in zip(methods, times, strict=True)
            )
            print(f"{name} {case:24}{min(times) * 1e3:8.1f} ms", *shares, sep="   ", flush=True)
        worst = max(losses, key=losses.__getitem__)
        print(f"{name}: auto takes at most {losses[worst]:.2f} times the best, at {worst}\n")
