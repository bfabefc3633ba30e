"""The relatives of k-means, with no shortcuts."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import (
    DivergenceLike,
    Doubles,
    IsodataResult,
    KMeansResult,
    Labels,
    MetricParams,
    Progress,
    Seed,
    Table,
    as_generator,
)
from coterie.reference._distances import dense, exact_table, result_type, total
from coterie.reference._kmeans import _mean, _points, _pull, _refill, _squared, _weights, kmeans


def _alternate(
    X: Table,
    centers: Table,
    sample_weight: ArrayLike | None,
    costs_to: Callable[[Doubles], Doubles],
    center_of: Callable[[Doubles, Doubles], Doubles],
    max_iter: int,
    tol: float,
    choose: Callable[[Doubles], NDArray[np.intp]] = lambda costs: costs.argmin(axis=1),
) -> KMeansResult:
    points, current = dense(X), dense(centers)
    weights = _weights(points, sample_weight)
    variance = np.average((points - _mean(points, weights)) ** 2, axis=0, weights=weights).mean()
    n_iter, settled = 0, False
    while n_iter < max_iter and not settled:
        n_iter += 1
        costs = costs_to(current)
        labels = choose(costs).astype(np.int32)
        refilled = _refill(
            labels, costs[np.arange(len(labels)), labels], np.zeros_like(current), weights
        )
        previous, current = current, current.copy()
        for cluster in np.unique(labels[weights > 0]):
            members = (labels == cluster) & (weights > 0)
            current[cluster] = center_of(points[members], weights[members])
        settled = not refilled and ((current - previous) ** 2).sum() <= tol * variance
    published = current.astype(result_type(X))
    costs = costs_to(dense(published))
    labels, kept = choose(costs).astype(np.int32), weights > 0
    inertia = float(costs[kept, labels[kept]] @ weights[kept])
    return KMeansResult(published, labels, inertia, n_iter, len(np.unique(labels[kept])))


def _median(X: Doubles, weights: Doubles) -> Doubles:
    """Return the midpoint of the values that have at most half the weight on each side."""
    order = X.argsort(axis=0)
    ranked, reached = np.take_along_axis(X, order, 0), weights[order].cumsum(axis=0)
    low, high = (2 * reached >= reached[-1]).argmax(0), (2 * reached > reached[-1]).argmax(0)
    features = np.arange(X.shape[1])
    return (ranked[low, features] + ranked[high, features]) / 2


def kmedians(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Assign by Manhattan distance, and move each center to its rows' median."""

    def costs_to(current: Doubles) -> Doubles:
        return exact_table(X, current, "manhattan", None)

    return _alternate(X, centers, sample_weight, costs_to, _median, max_iter, tol)


def divergences(
    X: Doubles, centers: Doubles, divergence: DivergenceLike, params: MetricParams
) -> Doubles:
    """Return D(row, center) for each pair."""
    x, c = X[:, None], centers[None]
    if not isinstance(divergence, str):
        phi, gradient = divergence
        return phi(X)[:, None] - phi(centers) - total(gradient(centers) * (x - c))
    if divergence == "mahalanobis":
        return exact_table(X, centers, "mahalanobis", params) ** 2
    if divergence == "sqeuclidean":
        return _squared(X, centers)
    with np.errstate(divide="ignore", invalid="ignore"):
        # log1p keeps the digits of a ratio near 1.
        log_ratio = np.where(abs(x - c) < c / 2, np.log1p((x - c) / c), np.log(x / c))
        if divergence == "kl":
            return total(np.where(x > 0, x * log_ratio, 0) - (x - c))
        return total((x - c) / c - log_ratio)


def bregman_kmeans(
    X: Table,
    centers: Table,
    *,
    divergence: DivergenceLike = "sqeuclidean",
    divergence_params: MetricParams = None,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Assign by the divergence, and move each center to its rows' mean."""

    points, latest = dense(X), dense(centers)

    def costs_to(current: Doubles) -> Doubles:
        nonlocal latest
        latest = current
        return divergences(points, current, divergence, divergence_params)

    def choose(costs: Doubles) -> NDArray[np.intp]:
        labels = costs.argmin(axis=1)
        if divergence == "kl":
            for row in np.flatnonzero(np.isinf(costs).all(axis=1)):
                labels[row] = _least_lacking(points[row], latest)
        return labels

    return _alternate(X, centers, sample_weight, costs_to, _mean, max_iter, tol, choose)


def _least_lacking(x: Doubles, centers: Doubles) -> int:
    """Return the nearest center under KL, in the limit as the centers' zeros approach 0."""
    lacks = centers == 0
    rest = divergences(x[None], np.where(lacks, 1, centers), "kl", None)[0] - lacks.sum(axis=1)
    return int(np.lexsort((rest, total(x * lacks)))[0])


def _assign_and_discard(X: Doubles, centers: Doubles, least: int) -> tuple[Doubles, Labels]:
    sizes = np.bincount(_squared(X, centers).argmin(axis=1), minlength=len(centers))
    kept = centers[sizes >= least] if sizes.max() >= least else centers[[sizes.argmax()]]
    return kept, _squared(X, kept).argmin(axis=1).astype(np.int32)


def _merged(centers: Doubles, sizes: Doubles, within: float, most: int) -> Doubles:
    gaps, centers = np.sqrt(_squared(centers, centers)), centers.copy()
    pairs = list[tuple[int, int]]()
    for i, j in sorted(itertools.combinations(range(len(centers)), 2), key=lambda at: gaps[at]):
        if gaps[i, j] < within and len(pairs) < most and not {i, j} & {*itertools.chain(*pairs)}:
            centers[i] += (centers[j] - centers[i]) * (sizes[j] / (sizes[i] + sizes[j]))
            pairs.append((i, j))
    return np.delete(centers, [j for _, j in pairs], axis=0)


def isodata(
    X: Table,
    centers: Table,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int | None = None,
    max_std: float | None = None,
    merge_distance: float | None = None,
    max_merges: int = 2,
    max_iter: int = 100,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> IsodataResult:
    """Discard small clusters, move the centers, and then split or merge.

    Once a state repeats, splitting and merging stop.
    """
    points, current = dense(X), dense(centers)
    n, target = len(points), n_clusters or len(current)
    least = min_cluster_size or max(1, int(0.05 * n / target))
    states, settling = [], False
    for n_iter in range(1, max_iter + 1):
        previous = current
        current, labels = _assign_and_discard(points, current, least)
        clusters = [points[labels == c] for c in range(len(current))]
        k, sizes = len(clusters), np.bincount(labels).astype(np.float64)
        current = np.array([_mean(rows, np.ones(len(rows))) for rows in clusters])
        squares = [(rows - mean) ** 2 for rows, mean in zip(clusters, current, strict=True)]
        variances = np.array([_mean(rows, np.ones(len(rows))) for rows in squares])
        spread = float(np.sqrt((variances.max(axis=1) * sizes).sum() / n))
        max_std = 1.5 * spread * min(1, k / target) if max_std is None else max_std
        merge_distance = 1.4 * max_std if merge_distance is None else merge_distance
        states.append((current.tolist(), n_iter % 2))
        settling = settling or states[-1] in states[:-1]
        if n_iter == max_iter or (settling and np.array_equal(current, previous)):
            break
        if not settling and (2 * k <= target or (n_iter % 2 and k < 2 * target)):
            radii = np.sqrt(variances.sum(axis=1))
            for c, deviations in enumerate(np.sqrt(variances)):
                loose = radii[c] > (radii * sizes).sum() / n and sizes[c] > 2 * (least + 1)
                if deviations.max() > max_std and (2 * k <= target or loose):
                    step = np.eye(len(deviations))[deviations.argmax()] * deviations.max() / 2
                    current = np.vstack([current, current[c] + step])
                    current[c] -= step
        if not settling and len(current) == k:
            current = _merged(current, sizes, merge_distance, max_merges)
    current, labels = _assign_and_discard(points, dense(current.astype(result_type(X))), least)
    inertia = float(((points - current[labels]) ** 2).sum())
    limits = least, max_std or 0.0, merge_distance or 0.0
    return IsodataResult(current.astype(result_type(X)), labels, inertia, n_iter, *limits)


def _optimal_centers(x: Doubles, weights: Doubles, k: int) -> Doubles:
    """Find optimal 1-D centers. Clusters are runs of the sorted values, so try every last run."""
    values, inverse = np.unique(x[weights > 0], return_inverse=True)
    pull = np.bincount(inverse, weights[weights > 0]).astype(np.float64)

    @functools.cache
    def best(end: int, count: int) -> tuple[float, tuple[float, ...]]:
        options = []
        for first in range(count - 1, end if count > 1 else 1):
            mean = float(_mean(values[first:end, None], pull[first:end])[0])
            cost, means = best(first, count - 1) if count > 1 else (0.0, ())
            options.append(
                (cost + float(pull[first:end] @ (values[first:end] - mean) ** 2), (*means, mean))
            )
        return min(options)

    means = best(len(values), min(k, len(values)))[1]
    return np.array([*means, *[means[-1]] * (k - len(means))])[:, None]


def refined_kmeans(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Duplicate the centers of most error, refit, drop the least useful, refit, and repeat."""
    points, rng, runs = _points(X, metric), as_generator(random_state), []
    pull = _pull(points, sample_weight, metric)

    def descend(start: Table) -> KMeansResult:
        runs.append(
            kmeans(X, start, sample_weight=sample_weight, metric=metric, max_iter=max_iter, tol=tol)
        )
        return runs[-1]

    if points.shape[1] == 1 and metric == "euclidean":
        return descend(_optimal_centers(points[:, 0], pull, len(dense(centers))))
    best = fit = descend(centers)
    k = len(fit.centers)
    depth = min(5, k, len(points) - k) if k > 1 else 0
    while depth > 0 and best.inertia > 0:
        squared = _squared(points, _points(fit.centers, metric))
        errors = np.bincount(squared.argmin(axis=1), squared.min(axis=1) * pull, k)
        jitter = rng.random((depth, points.shape[1])) - 0.5
        jitter *= 0.01 * np.sqrt(errors.sum() / pull.sum())
        children = fit.centers[np.argsort(-errors, kind="stable")[:depth]] + jitter
        grown = dense(descend(np.vstack([fit.centers, children])).centers)
        squared = _squared(points, _points(grown, metric))
        first, second = np.sort(squared, axis=1).T[:2]
        utilities = np.bincount(squared.argmin(axis=1), (second - first) * pull, k + depth)
        neighbors = (_squared(grown, grown) + np.diag([np.inf] * len(grown))).argmin(axis=1)
        victims = list[int]()
        for center in np.argsort(utilities, kind="stable"):
            if len(victims) < depth and center not in neighbors[victims]:
                victims.append(int(center))
        fit = descend(np.delete(grown, victims, axis=0))
        depth -= not fit.inertia < best.inertia * (1 - 1e-4)
        best = fit if fit.inertia < best.inertia else best
    return best._replace(n_iter=sum(run.n_iter for run in runs))


def sized_kmeans(
    X: Table,
    centers: Table,
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 300,
    tol: float = 1e-4,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Match rows to seats. Each cluster has `max_size` seats, and `min_size` must be taken."""
    from scipy.optimize import linear_sum_assignment

    points, is_cosine = _points(X, metric), metric == "cosine"
    n, weights = len(points), _weights(points, sample_weight)
    most = min(max_size or n, n)

    def choose(costs: Doubles) -> NDArray[np.intp]:
        seats = (costs * weights[:, None]).repeat(most, axis=1)
        # Dummy rows take the seats that stay empty.
        must_be_taken = np.arange(seats.shape[1]) % most < (min_size or 0)
        stand_ins = np.tile(np.where(must_be_taken, np.inf, 0), (seats.shape[1] - n, 1))
        return linear_sum_assignment(np.vstack([seats, stand_ins]))[1][:n] // most

    return _alternate(
        points if is_cosine else X,
        _points(centers, metric),
        sample_weight,
        lambda current: _squared(points, current) / (2 if is_cosine else 1),
        lambda rows, pull: _points(_mean(rows, pull)[None], metric)[0],
        max_iter,
        tol,
        choose,
    )


def kprototypes(
    X: Table,
    centers: Table,
    *,
    categorical: ArrayLike = (),
    gamma: float = 1.0,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Assign by squared differences plus mismatches, and move the centers to means and modes.

    Of tied modes the lowest wins. NaN is skipped.
    """
    points, current = dense(X), dense(centers)
    weights = _weights(points, sample_weight)
    is_category = np.isin(np.arange(points.shape[1]), categorical)

    def costs_to(prototypes: Doubles) -> Doubles:
        gaps = np.nan_to_num(points[:, None] - prototypes)
        return total(np.where(is_category, gamma * (gaps != 0), gaps**2))

    n_iter, settled = 0, False
    while n_iter < max_iter and not settled:
        n_iter += 1
        labels, costs = costs_to(current).argmin(axis=1).astype(np.int32), costs_to(current)
        refilled = _refill(labels, costs.min(axis=1), np.zeros_like(current), weights)
        previous, current = current, current.copy()
        for c, j in np.ndindex(current.shape):
            own = (labels == c) & (weights > 0) & ~np.isnan(points[:, j])
            if own.any() and is_category[j]:
                current[c, j] = np.bincount(points[own, j].astype(int), weights[own]).argmax()
            elif own.any():
                current[c, j] = _mean(points[own, j, None], weights[own])[0]
        settled = not refilled and (current == previous).all()
    costs = costs_to(current)
    labels = costs.argmin(axis=1).astype(np.int32)
    inertia = float(costs.min(axis=1) @ weights)
    return KMeansResult(current, labels, inertia, n_iter, len(np.unique(labels[weights > 0])))
