"""Mini-batch and bisecting k-means, from the plain steps of Lloyd's algorithm."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Bisection,
    Floats,
    Indices,
    KMeansResult,
    MiniBatchResult,
    Progress,
    RunningMeans,
    Seed,
    StartFunction,
    Table,
    as_generator,
    random_rows,
)
from coterie.reference._distances import dense, result_type
from coterie.reference._kmeans import (
    _mean,
    _points,
    _pull,
    _refill,
    _weights,
    kmeans,
    kmeans_seeds,
    nearest_center,
)


def minibatch_kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    batch_size: int = 1024,
    max_iter: int = 100,
    tol: float = 0.0,
    max_no_improvement: int | None = 10,
    reassignment_ratio: float = 0.01,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> MiniBatchResult:
    """Move each drawn row's center toward it, by 1 / (the number of rows it has been given)."""
    points, means, rng = (
        _points(X, metric),
        _points(centers, metric).copy(),
        as_generator(random_state),
    )
    (n, d), k, weights = points.shape, len(means), _weights(points, sample_weight)
    size, counts = min(batch_size, n), np.zeros(k)
    spread = points if metric == "cosine" else points - _mean(points, weights)
    variance = (
        1 / d if metric == "cosine" else np.average(spread**2, axis=0, weights=weights).mean()
    )
    rate, smoothed, n_unreviewed = min(2 * size / (n + 1), 1), list[float](), 0
    while len(smoothed) < max_iter * n // size:
        drawn = np.searchsorted(weights.cumsum(), rng.random(size) * weights.sum(), "right")
        before, n_unreviewed = means.copy(), n_unreviewed + size
        review = not counts.all() or n_unreviewed >= 10 * k
        labels, costs = nearest_center(points[drawn], means, metric=metric)
        pulling = _pull(points[drawn], None, metric) > 0
        for row, label in zip(drawn[pulling], labels[pulling], strict=True):
            counts[label] += 1
            means[label] += (points[row] - means[label]) / counts[label]
        if review:
            n_unreviewed, usable = 0, drawn[pulling]
            fewest = np.argsort(counts, kind="stable")[: len(usable) // 2]
            starved = np.sort(fewest[counts[fewest] < min(reassignment_ratio, 1) * counts.max()])
            if len(starved):
                means[starved] = points[
                    usable[rng.choice(len(usable), len(starved), replace=False)]
                ]
                counts[starved] = np.delete(counts, starved).min()
        past = smoothed[-1] if len(smoothed) >= 2 else costs.mean()
        smoothed.append(past * (1 - rate) + costs.mean() * rate)
        if len(smoothed) > 1:
            n_stalled = len(smoothed) - 2 - np.argmin(smoothed[1:])
            if max_no_improvement is not None and n_stalled >= max_no_improvement:
                break
            if tol and ((means - before) ** 2).sum() <= tol * variance:
                break
    for _ in range(k):
        labels, costs = nearest_center(points, means.astype(result_type(X)), metric=metric)
        refilled = labels.copy()
        if not _refill(refilled, costs, means, _pull(points, sample_weight, metric)):
            break
        moved = refilled != labels
        means[refilled[moved]], counts[refilled[moved]] = points[moved], counts.min()
    state = RunningMeans(means, counts, n_unreviewed, len(smoothed))
    return MiniBatchResult(state, smoothed[-1] * weights.sum())


def bisecting_kmeans(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    init: str | StartFunction = "random",
    n_init: int = 1,
    by_size: bool = False,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Bisection:
    """Split the cluster of highest inertia, or `by_size` the largest, until there are enough."""
    rows, rng = dense(X).astype(result_type(X)), as_generator(random_state)
    weights = _weights(dense(X), sample_weight)
    pull = _pull(dense(X), sample_weight, metric)

    def two_means(members: Indices) -> KMeansResult:
        part, own = rows[members], weights[members]
        if callable(init):
            start = init(part, 2, random_state=rng)
        elif init == "random":
            start = part[random_rows(len(part), 2, pull[members], rng)]
        else:
            start = part[kmeans_seeds(part, 2, sample_weight=own, metric=metric, random_state=rng)]
        return kmeans(part, start, sample_weight=own, metric=metric, max_iter=max_iter, tol=tol)

    def inertia(path: str) -> float:
        members, center = leaves[path]
        return float(nearest_center(rows[members], [center], metric=metric)[1] @ weights[members])

    # A cluster's path is the sides taken from the root.
    whole = kmeans(rows, rows[[pull.argmax()]], sample_weight=weights, metric=metric)
    leaves, final = {"": (np.arange(len(rows)), whole.centers[0])}, set[str]()
    splits: dict[str, Floats] = {}
    while len(leaves) < n_clusters and (paths := sorted(leaves.keys() - final)):
        path = max(paths, key=lambda path: len(leaves[path][0]) if by_size else inertia(path))
        members = leaves[path][0]
        fits = []
        if inertia(path) > 0 and len(members) > 1 and pull[members].any():
            fits = [two_means(members) for _ in range(n_init)]
        least = min((fit.inertia for fit in fits), default=0) * (1 + 1e-12)
        best = next((fit for fit in fits if fit.inertia <= least), None)
        if best is None or best.n_occupied < 2:
            final.add(path)
            continue
        splits[path] = best.centers
        del leaves[path]
        leaves |= {
            path + str(side): (members[best.labels == side], best.centers[side]) for side in (0, 1)
        }
    paths, labels = sorted(leaves), np.empty(len(rows), np.int32)
    for label, path in enumerate(paths):
        labels[leaves[path][0]] = label
    nodes = {path: at for at, path in enumerate(splits)} | {
        path: -1 - at for at, path in enumerate(paths)
    }
    return Bisection(
        np.array([leaves[path][1] for path in paths + paths[-1:] * (n_clusters - len(paths))]),
        labels,
        sum(map(inertia, paths)),
        len(paths),
        np.array([[nodes[path + side] for side in "01"] for path in splits], np.int64),
        np.array([*splits.values()]),
    )
