"""Measure the million-row figures of docs/performance.md, on a million rows of a .npy file.

python bench/millions.py build/compare/phrases.npy kmeans graph faiss

`bench/compare million` writes that file. The rows are shuffled, and scaled to unit length.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import coterie
from coterie import HierarchicalKMeans, core

N_QUERIES = 1000
SHORT_SECONDS = 3


def timed(job: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Return the result and the seconds. A short job runs twice, and the faster run counts."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < SHORT_SECONDS:
        start = time.perf_counter()
        result = job(*arguments, **options)
        times.append(time.perf_counter() - start)
    return result, min(times)


def measure_kmeans(X: np.ndarray) -> None:
    print("| Clusters | Options | Seconds | Inertia | Nearest center | Smallest and largest |")
    cases: list[tuple[int, dict[str, Any]]] = [
        (1024, {}),
        (1024, {"max_iter": 20}),
        (1024, {"balanced": True}),
        (16_384, {}),
        (131_072, {}),
    ]
    checked = slice(None, None, len(X) // (5 * N_QUERIES))
    for k, options in cases:
        model, seconds = timed(HierarchicalKMeans(k, random_state=0, **options).fit, X)
        nearest, _ = core.nearest_center(X[checked], model.cluster_centers_)
        share, sizes = np.mean(nearest == model.labels_[checked]), np.bincount(model.labels_)
        print(
            f"| {k:,} | {options} | {seconds:.1f} | {model.inertia_:,.0f} | {share:.1%} "
            f"| {sizes.min()}, {sizes.max():,} |",
            flush=True,
        )


def measure_graph(X: np.ndarray) -> None:
    print("| Rows | Seconds | Recall |")
    build = coterie.kneighbors_graph
    for rows in (X[: len(X) // 10], X):
        options = {"mode": "distance", "metric": "cosine", "recall": 0.96, "random_state": 0}
        graph, seconds = timed(build, rows, 14, **options)
        checked = slice(None, None, len(rows) // N_QUERIES)
        reach = core.knn(rows, rows[checked], 15, metric="cosine")[1][:, -1:]
        recall = np.mean(graph.data.reshape(-1, 14)[checked] <= reach)
        print(f"| {len(rows):,} | {seconds:.1f} | {recall:.3f} |", flush=True)


def measure_faiss(X: np.ndarray, k: int = 1024) -> None:
    import faiss

    rows, queries = X[N_QUERIES:], X[:N_QUERIES]
    reach = core.knn(rows, queries, 10, metric="cosine")[1][:, -1:]

    def train(options: dict[str, Any] | None) -> Any:
        quantizer = faiss.IndexFlatIP(X.shape[1])
        if options is not None:
            model = HierarchicalKMeans(k, metric="cosine", random_state=0, **options)
            quantizer.add(model.fit(rows).cluster_centers_)
        index = faiss.IndexIVFFlat(quantizer, X.shape[1], k, faiss.METRIC_INNER_PRODUCT)
        index.train(rows)
        return index

    print("| Centers | Seconds | Recall and rows scanned, at nprobe 1, 8 and 32 |")
    for options in (None, {"max_iter": 5}):
        index, seconds = timed(train, options)
        index.add(rows)
        cells = [f"{'faiss' if options is None else options}", f"{seconds:.1f}"]
        for index.nprobe in (1, 8, 32):
            faiss.cvar.indexIVF_stats.reset()
            similarities, _ = index.search(queries, 10)
            recall = np.mean(1 - similarities <= reach + 1e-6)
            cells.append(f"{recall:.3f} of {faiss.cvar.indexIVF_stats.ndis / N_QUERIES:,.0f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    jobs = {"kmeans": measure_kmeans, "graph": measure_graph, "faiss": measure_faiss}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows")
    parser.add_argument("jobs", nargs="+", choices=jobs)
    given = parser.parse_args()
    table = np.random.default_rng(0).permutation(np.load(given.rows))[: 10**6].astype(np.float32)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    for name in given.jobs:
        jobs[name](table)
