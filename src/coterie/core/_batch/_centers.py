"""k-means, k-medians and k-medoids on each problem of a batch."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Doubles,
    Indices,
    KMeansBatch,
    Labels,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie._native import extension
from coterie.core._batch._problems import (
    N_SOLVED,
    Batch,
    as_batch,
    split_at,
)
from coterie.core._data import (
    as_count,
    as_dense,
    check_tol,
    require_memory,
    starts_of,
    thread_count,
)
from coterie.core._kmeans import (
    check_optimum_fits,
    is_better,
    kmeans_seeds,
    refined_kmeans,
    seeding_draws,
)
from coterie.core._metric import Metric


class CenterJobs(NamedTuple):
    """The settings of each problem, and the arrays for its results."""

    n_clusters: Indices
    starts: Indices  # The offset of each problem's centers.
    max_iter: int
    tol: float
    n_init: int
    uniforms: Doubles
    centers: Doubles
    inertia: Doubles
    n_iter: Indices

    def results(self, batch: Batch) -> tuple[Any, Doubles, Indices]:
        """Return the centers, inertia and number of iterations of each problem."""
        flat, ks = self.centers.astype(batch.dtype, copy=False), self.n_clusters
        if len(ks) and np.ptp(ks) == 0 == np.ptp(batch.widths):
            return flat.reshape(len(ks), ks[0], -1), self.inertia, self.n_iter
        parts = zip(split_at(flat, self.starts), ks, strict=True)
        return [part.reshape(k, -1) for part, k in parts], self.inertia, self.n_iter


def center_jobs(
    batch: Batch, n_clusters: ArrayLike, n_init: int, max_iter: int, tol: float, random_state: Seed
) -> CenterJobs:
    count, given = len(batch.widths), np.asarray(n_clusters)
    if given.shape not in ((), (count,)) or (
        given.size and (given.dtype.kind not in "iu" or given.min() < 1 or given.max() >= 2**31)
    ):
        raise ValueError(
            f"n_clusters must be a whole number of at least 1, or one for each of the {count} "
            f"problems, not {given}"
        )
    check_tol(tol)
    max_iter, n_init = as_count(max_iter, "max_iter"), as_count(n_init, "n_init")
    ks = np.full(count, given, np.int64)
    n_bytes = int(12 * (ks.astype(np.float64) * batch.widths).sum())
    require_memory(n_bytes, "Holding the centers", "ask for fewer clusters")
    starts = starts_of(ks * batch.widths)
    most = int(ks[ks <= batch.lengths].max(initial=1))
    _, uniforms = seeding_draws(most, random_state, n_starts=n_init)
    centers, inertia = np.full(starts[-1], np.nan), np.full(count, np.nan)
    n_iter = np.zeros(count, np.int64)
    return CenterJobs(ks, starts, max_iter, tol, n_init, uniforms, centers, inertia, n_iter)


def solve_kmeans(
    batch: Batch,
    jobs: CenterJobs,
    weights: Doubles | None,
    refine: bool,
    n_threads: int,
    progress: Progress,
) -> None:
    """Run k-means on each problem. `refine` applies only to problems with one feature."""
    if refine:
        sizes = np.minimum(jobs.n_clusters, batch.lengths) * batch.lengths * (batch.widths == 1)
        check_optimum_fits(int(np.sort(sizes)[-n_threads:].sum()))
    extension.kmeans_batch(batch, jobs, weights, refine, n_threads, progress)


def solve_kmedians(batch: Batch, jobs: CenterJobs, n_threads: int, progress: Progress) -> None:
    extension.kmedians_batch(batch, jobs, n_threads, progress)


def solve_kmedoids(
    batch: Batch, jobs: CenterJobs, metric: Metric, method: str, n_threads: int, progress: Progress
) -> Labels:
    """Run k-medoids and return each problem's medoids. All problems have the same k."""
    medoids = np.zeros((len(batch.widths), jobs.n_clusters[0]), np.int32)
    extension.kmedoids_batch(batch, jobs, metric.kind, method, medoids, n_threads, progress)
    return medoids


def _breathe(
    table: Table, batch: Batch, jobs: CenterJobs, at: int, rng: Seed, n_threads: int
) -> None:
    """Replace one problem's fit by that of `KMeans(refine=True)`."""
    rows, best = as_dense(table, "X").values, None
    for _ in range(jobs.n_init):
        seeds = kmeans_seeds(rows, jobs.n_clusters[at], random_state=rng, n_jobs=n_threads)
        fit = refined_kmeans(
            rows,
            rows[seeds],
            max_iter=jobs.max_iter,
            tol=jobs.tol,
            random_state=rng,
            n_jobs=n_threads,
        )
        best = fit if is_better(fit, best) else best
    assert best is not None
    jobs.centers[jobs.starts[at] : jobs.starts[at + 1]] = best.centers.ravel()
    batch.labels[batch.starts[at] : batch.starts[at + 1]] = best.labels
    jobs.inertia[at], jobs.n_iter[at] = best.inertia, best.n_iter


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
    """Run k-means++ and Lloyd's algorithm on each problem.

    This is `coterie.kmeans_batch` without its warning.

    Examples
    --------
    >>> kmeans_batch([[[0], [2], [9]], [[5]]], 2, random_state=0).status.tolist()
    ['ok', 'too_few_rows']
    """
    tables: Any = problems if isinstance(problems, np.ndarray) else list(problems)
    batch, n_threads = as_batch(tables), thread_count(n_jobs)
    unused = copy.deepcopy(as_generator(random_state)) if refine else None
    jobs = center_jobs(batch, n_clusters, n_init, max_iter, tol, random_state)
    solve_kmeans(batch, jobs, None, bool(refine), n_threads, progress)
    if refine:
        for at in np.flatnonzero((batch.widths > 1) & (batch.outcomes < N_SOLVED)).tolist():
            _breathe(tables[at], batch, jobs, at, copy.deepcopy(unused), n_threads)
    if isinstance(problems, np.ndarray) and problems.ndim == 3:
        labels: Any = batch.labels.reshape(problems.shape[:2])
    else:
        labels = split_at(batch.labels, batch.starts)
    return KMeansBatch(labels, *jobs.results(batch), batch.status)
