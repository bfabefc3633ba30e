"""A batch as a loop."""

import copy
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import KMeansBatch, KMeansResult, Progress, Seed, Table, as_generator
from coterie.reference._kmeans import kmeans, kmeans_seeds
from coterie.reference._prototypes import refined_kmeans


def kmeans_batch(
    problems: Iterable[Table],
    n_clusters: ArrayLike,
    *,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    refine: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansBatch:
    """Solve each problem by itself, from the same random numbers."""
    tables, fits, statuses = [np.asarray(X) for X in problems], [], []
    width = max((X.shape[1] for X in tables if X.ndim == 2), default=1)
    tables = [np.empty((0, width), np.float32) if X.shape == (0,) else X for X in tables]
    for X, k in zip(tables, np.broadcast_to(n_clusters, len(tables)).tolist(), strict=True):
        best = KMeansResult(
            np.full((k, X.shape[1]), np.nan), np.full(len(X), -1, "i4"), np.nan, 0, 0
        )
        if len(X) < k or not np.isfinite(X).all():
            statuses.append("too_few_rows" if len(X) < k else "not_finite")
        else:
            rng = copy.deepcopy(as_generator(random_state))
            for _ in range(n_init):
                run = partial(refined_kmeans, random_state=rng) if refine else kmeans
                fit = run(X, X[kmeans_seeds(X, k, random_state=rng)], max_iter=max_iter, tol=tol)
                best = best if fit.inertia >= best.inertia * (1 - 1e-12) else fit
            statuses.append("ok" if best.n_occupied == k else "few_distinct_rows")
        fits.append(best)
    centers, labels, inertia, n_iter, _ = zip(*fits, strict=True)
    return KMeansBatch(labels, centers, np.array(inertia), np.array(n_iter), np.array(statuses))
