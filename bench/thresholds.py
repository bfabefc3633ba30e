"""Times each route that an engine chooses between, to check where the choice changes.

    python bench/thresholds.py [PREFIX...]

A line gives each route's time over the best one's, or nan if the route cannot take that case. The
last lines give the worst case of `auto`, and each route's largest lead over the next best. A route
whose lead is below 1.3 on all real data should be removed.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.text import TfidfVectorizer

import coterie
from coterie import core
from coterie._common import watch_routes

# A case has a name, and a function of the route. That returns False if the route did not run.
Case = tuple[str, Callable[[str], Any]]


def forcing(engine: str, job: Callable[[], Any], route: str) -> bool:
    """Run the job with a route forced on the engine, and return whether that route ran."""
    with watch_routes(**{engine: None if route == "auto" else route}) as taken:
        job()
    return route == "auto" or route in taken[engine]


def rows(kind: str, n: int, d: int) -> Any:
    """Overlapping blobs fill all their dimensions; in most real tables a few directions lead."""
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(n, d))
        + 8 / np.sqrt(d + 12) * rng.normal(size=(30, d))[rng.integers(30, size=n)]
    )
    return (X if kind == "blobs" else X / np.sqrt(1 + np.arange(d))).astype(np.float32)


@cache
def patches(n: int, side: int) -> Any:
    """Real rows: squares of side x side pixels from two photographs, with 3 colors a pixel."""
    picture = np.vstack(load_sample_images().images)
    windows = np.lib.stride_tricks.sliding_window_view(picture, (side, side), (0, 1))
    corners = np.random.default_rng(0).choice(math.prod(windows.shape[:2]), n, replace=False)
    chosen = windows[np.unravel_index(corners, windows.shape[:2])]
    return chosen.reshape(n, -1).astype(np.float32) / 255


def kmeans_tables() -> Iterator[tuple[str, Any]]:
    for side in (1, 2, 4, 8, 16):
        yield f"photos d={3 * side**2}", patches(80_000 // max(side, 2), side)
    for d in (4, 32, 256):
        yield f"blobs d={d}", rows("blobs", 10_000, d)


def kmeans_cases() -> Iterator[Case]:
    for (name, X), k in product(kmeans_tables(), (8, 32, 128, 1024)):
        job = partial(core.kmeans, X, X[:k], max_iter=25, tol=0)
        yield f"{name} k={k}", partial(forcing, "kmeans", job)


def collapsing_cases() -> Iterator[Case]:
    for n, k in product((70_000, 500_000), (16, 64, 256)):
        X = patches(n, 1)
        start = np.random.default_rng(0).permutation(np.unique(X[:5000], axis=0))[:k]
        job = partial(core.kmeans, X, start, max_iter=25, tol=0)
        yield f"photos n={n} k={k}", partial(forcing, "kmeans_rows", job)


def labeling_cases() -> Iterator[Case]:
    for side, n, k in product((2, 16), (1, 4, 16, 10_000), (32, 1024)):
        X = patches(10_000, side)
        job = partial(core.nearest_center, X[:n], X[-k:])
        yield f"photos n={n} d={X.shape[1]} k={k}", partial(forcing, "kmeans", job)


def seeding_cases() -> Iterator[Case]:
    largest = ("photos d=768", patches(20_000, 16)), 2048
    for (name, X), k in (*product(kmeans_tables(), (8, 32, 256)), largest):
        job = partial(core.kmeans_seeds, X, k, random_state=0)
        yield f"{name} k={k}", partial(forcing, "seeding", job)


def batch_cases() -> Iterator[Case]:
    """These run on one thread, because each problem takes the GIL to report its route."""
    for side, n, k in product((1, 2), (50, 500, 5000), (4, 16)):
        problems = patches(40_000, side).reshape(-1, n, 3 * side**2)
        job = partial(core.kmeans_batch, problems, k, random_state=0, n_jobs=1)
        yield f"photos n={n} d={3 * side**2} k={k}", partial(forcing, "kmeans_batch", job)


def group_cases() -> Iterator[Case]:
    """These run on one thread too."""
    seeded, X = {"random_state": 0, "n_jobs": 1}, patches(10_000, 2)
    fits = {
        "KMedians": partial(coterie.fit_groups, coterie.KMedians(3, **seeded)),
        "KMedoids": partial(coterie.fit_groups, coterie.KMedoids(3, **seeded)),
        "HDBSCAN": partial(coterie.fit_groups, coterie.HDBSCAN(n_jobs=1)),
        "Ward": partial(coterie.fit_groups, coterie.AgglomerativeClustering(3, n_jobs=1)),
        "choice of k": partial(coterie.fit_groups, coterie.KMeans(**seeded), k_values=range(2, 7)),
    }
    for (name, fit), n in product(fits.items(), (50, 500)):
        job = partial(fit, X, np.arange(len(X)) // n)
        yield f"{name} n={n}", partial(forcing, "groups", job)


@cache
def hashes(n: int, n_bits: int) -> Any:
    """Real rows with a flat spectrum: which of two random pixels of a patch is the brighter."""
    first, second = np.random.default_rng(0).integers(768, size=(2, n_bits))
    return np.ascontiguousarray(patches(n, 16)[:, first] > patches(n, 16)[:, second])


def search_tables(n: int) -> Iterator[tuple[str, Any, str]]:
    for side in (1, 2, 4, 16):
        yield f"photos d={3 * side**2}", patches(n // (1 + side // 8), side), "euclidean"
    yield "photos d=48 manhattan", patches(n // 2, 4), "manhattan"
    yield "hashes d=64 as floats", hashes(n, 64).astype(np.float32), "euclidean"
    yield "hashes d=256", hashes(n, 256), "jaccard"
    lines = " ".join(topics.values()).split(". ")[:n]  # These are sentences of Python's manual.
    yield "tf-idf", TfidfVectorizer().fit_transform(lines), "cosine"
    yield "tf-idf of word pairs", TfidfVectorizer(ngram_range=(2, 2)).fit_transform(lines), "cosine"
    for d in (6, 9):
        yield f"blobs d={d}", rows("blobs", n, d), "euclidean"


def nearest_cases() -> Iterator[Case]:
    for name, X, metric in search_tables(10_000):
        for n_queries in (100, 3000, None):
            queries = None if n_queries is None else X[:n_queries]
            job = partial(core.knn, X, queries, 10, metric=metric)
            yield f"{name} q={n_queries or 'all'}", partial(forcing, "neighbors", job)


def radius_cases() -> Iterator[Case]:
    for name, X, metric in search_tables(6000):
        radius = np.quantile(core.knn(X, X[:99], 5, metric=metric)[1][:, -1], 0.2)
        job = partial(core.radius_neighbors, X, None, radius, metric=metric)
        yield name, partial(forcing, "neighbors", job)


def screen_cases() -> Iterator[Case]:
    for name, X, metric in search_tables(30_000):
        if metric == "euclidean" and X.shape[1] >= 64:
            yield name, partial(forcing, "screen_depth", partial(core.knn, X, None, 10))


def spanning(X: Any, route: str) -> bool:
    """The route of a spanning tree follows from that of its neighbor search."""
    search = {"boruvka": "tree", "screened_prim": "screen_pairs"}.get(route)
    depth = 0 if route == "prim" else None
    with watch_routes(neighbors=search, screen_depth=depth, spanning_tree=route) as taken:
        core.hdbscan(X, 10, algorithm="brute" if route in ("prim", "table") else "auto")
    return route == "auto" or route in taken["spanning_tree"]


def spanning_cases() -> Iterator[Case]:
    for n in (500, 6000):
        for name, X, metric in search_tables(n):
            if metric == "euclidean":
                yield f"{name} n={len(X)}", partial(spanning, X)


SEARCHES = ("auto", "blocks", "tree", "inverted", "filter", "screen", "screen_pairs", "bits")
CHOICES = {
    "kmeans-fit": (("auto", "hamerly", "bundles", "elkan", "screen"), kmeans_cases()),
    "kmeans-rows": (("auto", "all", "distinct"), collapsing_cases()),
    "kmeans-labels": (("auto", "direct", "scan", "screen"), labeling_cases()),
    "kmeans-seeding": (("auto", "exact", "tile", "bodies", "screen"), seeding_cases()),
    "kmeans-batch": (("auto", "small", "lloyd"), batch_cases()),
    "groups": (("auto", "batch", "loop"), group_cases()),
    "neighbors-nearest": ((*SEARCHES, "packets"), nearest_cases()),
    "neighbors-radius": ((*SEARCHES, "bit_pairs"), radius_cases()),
    "neighbors-screen": (("auto", "unrotated", "32"), screen_cases()),
    "neighbors-spanning": (("auto", "boruvka", "screened_prim", "prim", "table"), spanning_cases()),
}


def best_times(run: Callable[[str], Any], routes: tuple[str, ...]) -> dict[str, float]:
    """The routes take turns, so that a slow spell of the machine hits them all."""
    best, deadline = dict.fromkeys(routes, math.inf), time.perf_counter() + 0.2
    for _ in range(10):
        for route in list(best):
            started = time.perf_counter()
            if run(route) is False:
                del best[route]
            else:
                best[route] = min(best[route], time.perf_counter() - started)
        if time.perf_counter() > deadline:
            break
    return best


def measure(name: str, routes: tuple[str, ...], cases: Iterator[Case]) -> None:
    losses, leads = [], dict.fromkeys(routes[1:], (0.0, "no case"))
    for case, run in cases:
        times = best_times(run, routes)
        least = min(times.values())
        shares = (f"{route} {times.get(route, math.nan) / least:5.2f}" for route in routes)
        print(f"{name} {case:28}{least * 1e3:8.2f} ms", *shares, sep="   ", flush=True)
        losses.append((times.pop("auto") / least, case))
        first, *others = sorted(times, key=times.__getitem__)
        if others:
            leads[first] = max(leads[first], (times[others[0]] / times[first], case))
    print("{}: auto takes at most {:.2f} times the best, at {}".format(name, *max(losses)))
    for route, (lead, case) in leads.items():
        print(f"{name}: {route} is up to {lead:.2f} times as fast as the next best, at {case}")
    print()


if __name__ == "__main__":
    for name, (routes, cases) in CHOICES.items():
        if name.startswith(tuple(sys.argv[1:]) or ""):
            measure(name, routes, cases)
