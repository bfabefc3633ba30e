"""What this machine can do at best, and what each built-in workload asks of it.

The demand is that of the textbook method, so a share above 100% means that bounds, a tree or a
filter skipped work. Where the textbook's work depends on the data, the demand is one reading of the
input: a floor that no method comes near.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

# Multiply-adds in float32 or in float64, or bytes.
DEMANDS = {
    "kmeans-pixels": ("float32", 26 * 546_560 * 3 * 64),
    "kmeans-16d": ("float32", 26 * 500_000 * 16 * 64),
    "kmeans-uniform": ("float64", 26 * 200_000 * 32 * 64),
    "wide-kmeans-patches": ("float32", 26 * 30_000 * 768 * 256),
    "kmeans-batch": ("bytes", 3000 * 225 * 8 * 4),
    "mixture-full": ("float64", 15 * 100_000 * 16 * 16 * 17),
    "mixture-diag": ("float64", 15 * 100_000 * 32 * 32 * 4),
    "medoids": ("bytes", 10_000**2 * 4),
    "distances-euclidean": ("float32", 8000**2 * 64),
    "distances-manhattan": ("float64", 5000**2 * 128),
    "nearest-3d": ("bytes", 1_500_000 * 3 * 8 + 500_000 * 10 * 16),
    "nearest-32d": ("float32", 10_000 * 200_000 * 32),
    "wide-nearest-patches": ("float32", 4000 * 40_000 * 768),
    "silhouette": ("float64", 20_000**2 * 16),
    "dbscan-2d": ("bytes", 300_000 * 2 * 8),
    "dbscan-32d": ("float64", 40_000**2 * 32 / 2),
    "hdbscan": ("bytes", 150_000 * 4 * 8),
    "linkage-average": ("bytes", 12_000**2 * 8),
    "linkage-ward": ("float64", 30_000**2 * 4),
    "linkage-single": ("bytes", 1_000_000 * 3 * 8),
    "svc-classes": ("float64", 16_000**2 * 16 / 2),
    "svc-binary": ("float64", 10_000**2 * 32),
    "linearsvc-dense": ("bytes", 500_000 * 64 * 8),
    "tree": ("bytes", 150_000 * 32 * 4),
}


def _least_seconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times)


def measure_peaks() -> dict[str, float]:
    """Per second, on all cores: BLAS's multiply-adds in a large product, and bytes read."""
    peaks = {}
    for dtype in ("float32", "float64"):
        square = np.ones((2000, 2000), dtype)
        peaks[dtype] = 2000**3 / _least_seconds(lambda square=square: square @ square)
    parts = np.array_split(np.ones(1 << 27, np.int64), os.cpu_count() or 1)
    with ThreadPoolExecutor(len(parts)) as pool:
        peaks["bytes"] = (1 << 30) / _least_seconds(lambda: list(pool.map(np.max, parts)))
    return peaks
