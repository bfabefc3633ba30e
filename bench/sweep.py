"""Looks for cliffs: shapes and layouts on which scikit-learn is the faster.

    python bench/sweep.py [PREFIX...]
    python bench/odd_rows.py [PREFIX...]    the same jobs, on ten times the rows and without a peer

It prints a line for each job and case, and last the cases that we lose. Both libraries share one
process here, so the ratios are rough; bench/compare gives the figures to publish. Real embeddings
are among the cases once `bench/compare wide` has made them.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.cluster
import sklearn.ensemble
import sklearn.linear_model
import sklearn.metrics
import sklearn.mixture
import sklearn.neighbors
import sklearn.svm
import sklearn.tree

import coterie

Job = Callable[[Any, Any, Any, int], Any]

SHAPES = [
    *[(n, 8, 8) for n in (100, 1000, 10**4, 10**5, 10**6)],
    (10**7, 2, 4),
    *[(n, d, 8) for n in (300, 5000) for d in (1, 2, 16, 64, 300, 2000)],
    *[(20_000, 8, k) for k in (2, 100, 1000, 10_000)],
]
EMBEDDINGS = Path("build/compare/sentences.npy")
LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "sorted": lambda X: np.sort(X, axis=0),
    "duplicated": lambda X: np.resize(X[:50], X.shape),
    "far": lambda X: X + 1e7,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": lambda X: scipy.sparse.random_array(
        (len(X), 5000), density=0.004, format="csr", rng=0
    ),
}


def _with_rows(X: Any, rows: Any, values: Any) -> Any:
    X = X.copy()
    X[rows] = values
    return X


# A few odd rows among ordinary ones must not change how the time grows.
ODD_ROWS: dict[str, Callable[[Any], Any]] = {
    "zero-row": lambda X: _with_rows(X, 0, 0),
    "zero-rows": lambda X: _with_rows(X, np.s_[::10], 0),
    "huge-row": lambda X: _with_rows(X, 0, 1e15 * X[0]),
    "timestamps": lambda X: _with_rows(X, np.s_[:6, 0], 1.7e18 + 1e16 * X[:6, 0]),
    "repeated-row": lambda X: _with_rows(X, np.s_[::10], X[0]),
    "parallel": lambda X: _with_rows(X, np.s_[:, 0], 1.7e9 + 60 * np.arange(len(X))),
}


def kmeans(lib: Any, X: Any, _: Any, k: int) -> Any:
    return lib.cluster.KMeans(k, init="random", n_init=1, max_iter=10, random_state=0).fit(X)


def mixture(lib: Any, X: Any, _: Any, k: int, name: str = "GaussianMixture") -> Any:
    return getattr(lib.mixture, name)(
        n_components=k, max_iter=3, tol=0, init_params="random_from_data", random_state=0
    ).fit(X)


def lasso(lib: Any, X: Any, y: Any, _: int) -> Any:
    model = lib.linear_model.LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
    return model.fit(X, y % 2)


def spectral(lib: Any, X: Any, _: Any, k: int) -> Any:
    return lib.cluster.SpectralClustering(
        k, affinity="nearest_neighbors", eigen_solver="lobpcg", n_jobs=-1, random_state=0
    ).fit(X)


def radius(lib: Any, X: Any, y: Any, _: int) -> Any:
    model = lib.neighbors.RadiusNeighborsClassifier(0.5 * X.shape[1] ** 0.5, n_jobs=-1).fit(X, y)
    model.predict(X[:500])
    return model


def neighbors(**options: Any) -> Job:
    def job(lib: Any, X: Any, y: Any, _: int) -> Any:
        model = lib.neighbors.KNeighborsClassifier(n_jobs=-1, **options).fit(X, y)
        model.predict(X[:2000])
        return model

    return job


def fit(home: str, name: str, **options: Any) -> Job:
    return lambda lib, X, y, _: getattr(getattr(lib, home), name)(**options).fit(X, y)


# Each job, and whether a shape (n, d, k) is one that scikit-learn gets through in seconds.
JOBS: dict[str, tuple[Job, Callable[[int, int, int], bool]]] = {
    "kmeans": (kmeans, lambda n, d, k: True),
    "kmeans++": (
        lambda lib, X, _, k: lib.cluster.kmeans_plusplus(X, k, random_state=0),
        lambda n, d, k: k <= 1000 and n <= 10**6,
    ),
    "minibatch": (
        lambda lib, X, _, k: lib.cluster.MiniBatchKMeans(k, random_state=0).fit(X),
        lambda n, d, k: k <= 100 and n <= 10**6,
    ),
    "bisecting": (
        lambda lib, X, _, k: lib.cluster.BisectingKMeans(k, random_state=0).fit(X),
        lambda n, d, k: k <= 1000 and n <= 10**5,
    ),
    "mixture": (mixture, lambda n, d, k: n * k * d * d <= 4e9 and n * k <= 2e6),
    "dbscan": (
        lambda lib, X, *_: lib.cluster.DBSCAN(
            0.02 * X.shape[1] ** 1.5 if X.shape[1] < 50 else 1.0
        ).fit(X),
        lambda n, d, k: n <= 10**5 and k == 8,
    ),
    "hdbscan": (fit("cluster", "HDBSCAN"), lambda n, d, k: n * n * d <= 4e8 and k == 8),
    "ward": (
        fit("cluster", "AgglomerativeClustering"),
        lambda n, d, k: n * n * d <= 2e9 and k == 8,
    ),
    "hdbscan-cosine": (
        fit("cluster", "HDBSCAN", metric="cosine"),
        lambda n, d, k: n * n * d <= 4e8 and k == 8 and d > 1,
    ),
    "dbscan-cosine": (
        fit("cluster", "DBSCAN", metric="cosine", eps=1e-4),
        lambda n, d, k: n <= 10**4 and k == 8 and d > 1,
    ),
    **{
        method: (
            fit("cluster", "AgglomerativeClustering", linkage=method),
            lambda n, d, k: n * n * d <= 2e9 and k == 8,
        )
        for method in ("single", "average")
    },
    "knn-cosine": (neighbors(metric="cosine"), lambda n, d, k: n <= 10**5 and k == 8),
    "knn": (neighbors(), lambda n, d, k: n <= 10**6 and k <= 100),
    "knn-p3": (neighbors(p=3), lambda n, d, k: d <= 16 and n <= 10**5 and k == 8),
    "distances": (
        lambda lib, X, *_: lib.metrics.pairwise_distances(X[:2000], X[:5000]),
        lambda n, d, k: n <= 10**4,
    ),
    "silhouette": (
        lambda lib, X, y, _: lib.metrics.silhouette_score(X, y),
        lambda n, d, k: n <= 5000,
    ),
    "tree": (
        fit("tree", "DecisionTreeClassifier", random_state=0),
        lambda n, d, k: n * d <= 2e6 and k <= 100,
    ),
    "svc": (fit("svm", "SVC"), lambda n, d, k: n <= 10**4 and n * d <= 2e6),
    "linearsvc": (fit("svm", "LinearSVC"), lambda n, d, k: n * d <= 2e6 and k <= 8),
    "logistic": (
        fit("linear_model", "LogisticRegression"),
        lambda n, d, k: n <= 10**6 and k <= 100,
    ),
    "perceptron": (fit("linear_model", "Perceptron"), lambda n, d, k: n <= 10**5 and k <= 8),
    "lasso": (lasso, lambda n, d, k: n * d <= 2e6 and k == 8),
    "spectral": (spectral, lambda n, d, k: n <= 5000 and n * d <= 2e6 and d > 1),
    "optics": (fit("cluster", "OPTICS"), lambda n, d, k: n <= 1000 and d <= 384),
    "meanshift": (fit("cluster", "MeanShift"), lambda n, d, k: n <= 300 and d <= 64),
    "bayesian": (
        partial(mixture, name="BayesianGaussianMixture"),
        lambda n, d, k: n * k * d * d <= 2e9 and n * k <= 2e6,
    ),
    "graph": (
        lambda lib, X, *_: lib.neighbors.kneighbors_graph(X, 10, n_jobs=-1),
        lambda n, d, k: n <= 10**4,
    ),
    "radius": (radius, lambda n, d, k: n <= 10**4),
    "outliers": (fit("neighbors", "LocalOutlierFactor", n_jobs=-1), lambda n, d, k: n <= 10**4),
    **{
        name.lower(): (fit("svm", name, **options), lambda n, d, k: n <= 5000 and n * d <= 4e5)
        for name, options in [
            ("SVR", {}),
            ("NuSVC", {"nu": 0.1}),
            ("NuSVR", {}),
            ("OneClassSVM", {}),
        ]
    },
    **{
        name.lower(): (
            fit("ensemble", name, n_estimators=10, n_jobs=-1, random_state=0),
            lambda n, d, k: n * d <= 4e5 and k <= 100,
        )
        for name in (
            "RandomForestClassifier",
            "RandomForestRegressor",
            "ExtraTreesClassifier",
            "ExtraTreesRegressor",
        )
    },
}
ONE_ROW_CASES = ("n=1000 d=8 k=8", "n=300 d=300 k=8", "n=10000 d=8 k=8")
# It refuses these, or stalls on them.
BEYOND_SKLEARN = {
    *((name, "sparse") for name in ("mixture", "ward", "hdbscan", "knn-p3")),
    *((name, "sparse") for name in ("hdbscan-cosine", "single", "average")),
    *((name, "sparse") for name in ("bayesian", "meanshift", "optics")),
    *(
        (name, case)
        for name in ("svc", "linearsvc", "mixture", "bayesian", "lasso", "nusvc", "nusvr")
        for case in ("far", "huge-row", "timestamps", "parallel")
    ),
}


def cases(allows: Callable[[int, int, int], bool]) -> Iterator[tuple[str, Any, Any, int]]:
    def blobs(n: int, d: int, k: int) -> tuple[Any, Any]:
        rng = np.random.default_rng(0)
        y = rng.integers(k, size=n)
        return rng.normal(size=(n, d)) + 4 / np.sqrt(d) * rng.normal(size=(k, d))[y], y

    for n, d, k in SHAPES:
        if allows(n, d, k):
            yield f"n={n} d={d} k={k}", *blobs(n, d, k), k
    for n in (300, 1000, 5000, 20_000) if EMBEDDINGS.exists() else ():
        if allows(n, 384, 8):
            X = np.random.default_rng(0).permutation(np.load(EMBEDDINGS))[:n]
            yield f"n={n} embeddings", X, X[:, :8].argmax(axis=1), 8
    n = 3000 if allows(3000, 8, 8) else 300
    X, y = blobs(n, 8, 8)
    for name, change in (LAYOUTS | ODD_ROWS).items():
        yield f"n={n} {name}", change(X), y, 8


def best_time(run: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    # A first run may import a module, so it stands alone only if it takes a second.
    while len(times) < 20 and sum(times) < (0.1 if len(times) > 1 else 1):
        started, result = time.perf_counter(), run()
        times.append(time.perf_counter() - started)
    return min(times), result


def timings(library: Any, name: str) -> Iterator[tuple[str, float]]:
    job, allows = JOBS[name]
    job(library, *next(cases(allows))[1:])  # The first call imports.
    time.sleep(0.2)  # The other library's threads spin on for a while.
    for case, X, y, k in cases(allows):
        if (name, case.split()[-1]) in BEYOND_SKLEARN:
            continue
        seconds, model = best_time(partial(job, library, X, y, k))
        yield f"{name} {case}", seconds
        if case in ONE_ROW_CASES and hasattr(model, "predict"):
            yield f"{name} {case}, predicting a row", best_time(partial(model.predict, X[:1]))[0]


def sweep(name: str) -> Iterator[tuple[str, float, float]]:
    ours = dict(timings(coterie, name))
    return ((case, ours[case], theirs) for case, theirs in timings(sklearn, name))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lost = []
    for name in JOBS:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            for case, ours, theirs in sweep(name):
                line = f"{case:52}{ours * 1e3:10.2f} ms{theirs * 1e3:10.2f} ms{theirs / ours:8.2f}x"
                print(line, flush=True)
                lost += [line] * (theirs < ours)
    print(f"\nscikit-learn is faster in {len(lost)} case(s)", *lost, sep="\n")
