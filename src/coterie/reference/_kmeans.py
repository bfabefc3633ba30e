"""Lloyd's algorithm and greedy k-means++, with no shortcuts."""

import math
import operator
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    Buffers,
    Doubles,
    Indices,
    KMeansResult,
    Labels,
    LloydStep,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie.reference._distances import dense, result_type, total, written


def _points(X: Table, metric: str) -> Doubles:
    """Return the rows; under the cosine metric, their directions."""
    X = dense(X)
    if metric != "cosine":
        return X
    norms = np.sqrt(total(X * X))[:, None]
    return X * np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


def _weights(X: Doubles, sample_weight: ArrayLike | None) -> Doubles:
    return np.ones(len(X)) * (1 if sample_weight is None else np.asarray(sample_weight))


def _pull(X: Doubles, sample_weight: ArrayLike | None, metric: str) -> Doubles:
    """Return the weights, with 0 for a row that has no direction under the cosine metric."""
    return _weights(X, sample_weight) * (X.any(axis=1) if metric == "cosine" else 1)


def _squared(X: Doubles, centers: Doubles) -> Doubles:
    return total((X[:, None] - centers) ** 2)


def _mean(X: Doubles, weights: Doubles) -> Doubles:
    """Return the mean, rounded only once so that the order of rows cannot break a later tie."""
    exact = [*map(Fraction, weights.tolist())]
    sums = np.array([sum(map(operator.mul, map(Fraction, column), exact)) for column in X.T])
    return (sums / sum(exact)).astype(np.float64)


def nearest_center(
    X: Table,
    centers: Table,
    *,
    metric: str = "euclidean",
    out: Buffers = None,
    n_jobs: int | None = None,
) -> tuple[Labels, Doubles]:
    """Return each row's nearest center, and the squared or cosine distance to it."""
    X = _points(X, metric)
    costs = _squared(X, _points(centers, metric))
    if metric == "cosine":
        costs = np.where(X.any(axis=1)[:, None], costs / 2, 1)
    return written(out, costs.argmin(axis=1).astype(np.int32), costs.min(axis=1))


def lloyd_step(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    out: Buffers = None,
    n_jobs: int | None = None,
) -> LloydStep:
    """Assign the rows, and sum each cluster's weighted rows and weights."""
    labels, costs = nearest_center(X, centers, metric=metric)
    X = _points(X, metric)
    members = (labels == np.arange(len(dense(centers)))[:, None]) * _pull(X, sample_weight, metric)
    labels, sums, weights = written(out, labels, members @ X, members.sum(axis=1))
    return LloydStep(labels, sums, weights, float(costs @ _weights(X, sample_weight)))


def _refill(labels: Labels, squared: Doubles, centers: Doubles, pull: Doubles) -> bool:
    """Give each empty cluster the row farthest from its center, without emptying another."""
    noise = total((4 * np.finfo(np.float64).eps * centers) ** 2)[labels]
    farthest = (i for i in np.argsort(-squared, kind="stable") if squared[i] > noise[i] and pull[i])
    refilled = False
    for cluster in np.setdiff1d(np.arange(len(centers)), labels[pull > 0]):
        for row in farthest:
            if np.count_nonzero(pull[labels == labels[row]]) > 1:
                labels[row], refilled = cluster, True
                break
    return refilled


def kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    out: Buffers = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Run Lloyd's algorithm from the given centers."""
    points, current = _points(X, metric), _points(centers, metric)
    pull = _pull(points, sample_weight, metric)
    if metric == "cosine":
        variance = 1 / points.shape[1]
    else:
        variance = np.average((points - _mean(points, pull)) ** 2, axis=0, weights=pull).mean()
    n_iter, settled = 0, False
    while n_iter < max_iter and not settled:
        n_iter += 1
        squared = _squared(points, current)
        labels = squared.argmin(axis=1).astype(np.int32)
        refilled = _refill(labels, squared.min(axis=1), current, pull)
        previous, current = current, current.copy()
        for cluster in np.unique(labels[pull > 0]):
            mean = _mean(points[labels == cluster], pull[labels == cluster])
            if metric != "cosine" or mean.any():
                current[cluster] = _points([mean], metric)[0]
        settled = not refilled and ((current - previous) ** 2).sum() <= tol * variance
    published = current.astype(result_type(X))
    step = lloyd_step(X, published, sample_weight=sample_weight, metric=metric)
    published, labels = written(out, published, step.labels)
    return KMeansResult(
        published, labels, step.inertia, n_iter, int(np.count_nonzero(step.weights))
    )


def kmeans_seeds(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    n_local_trials: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Indices:
    """Return the rows that greedy k-means++ picks as first centers."""
    X, rng = _points(X, metric), as_generator(random_state)
    pull = _pull(X, sample_weight, metric)

    def draw(mass: Doubles, count: int) -> Indices:
        cumulative = np.cumsum(mass)
        return np.searchsorted(cumulative, rng.random(count) * cumulative[-1], "right")

    def costs_to(rows: Table) -> Doubles:
        return (
            total(np.abs(X[:, None] - X[rows])) if metric == "manhattan" else _squared(X, X[rows])
        )

    seeds = list(draw(pull, 1))
    closest = costs_to(seeds)[:, 0]
    while len(seeds) < n_clusters and (pull * closest).any():
        trials = draw(pull * closest, n_local_trials or 2 + int(math.log(n_clusters)))
        outcomes = np.minimum(closest[:, None], costs_to(trials))
        best = total((closest - outcomes.T) * pull).argmax()
        seeds.append(trials[best])
        closest = outcomes[:, best]
    return np.array(seeds + seeds[:1] * (n_clusters - len(seeds)))
