"""Hierarchies straight from their definitions."""

import itertools
from collections.abc import Callable

import numpy as np

from coterie._common import DivergenceLike, Doubles, MetricLike, MetricParams, Progress, Table
from coterie.reference._distances import dense, exact_table
from coterie.reference._prototypes import divergences

# A cluster maps each of its rows to a weight. The weights are equal, except under "weighted" and
# "median" linkage, which halve them at each merge.
Cluster = dict[int, float]
Cost = Callable[[Cluster, Cluster], float]


def _distances(X: Table, metric: MetricLike, params: MetricParams) -> Doubles:
    if dense(X).ndim == 2:
        return exact_table(X, None, metric, params)
    from scipy.spatial.distance import squareform

    return squareform(dense(X))


def _shares(cluster: Cluster) -> Doubles:
    return np.array([*cluster.values()])


def merge_cost(
    X: Table, method: str, metric: MetricLike | DivergenceLike, params: MetricParams
) -> Cost:
    """Return the height at which two clusters would merge."""
    if method == "bregman":
        assert not callable(metric)
        points, divergence = dense(X), "sqeuclidean" if metric == "euclidean" else metric
        if divergence == "mahalanobis":
            params = params or {"V": np.atleast_2d(np.cov(points.T))}

        def added_divergence(a: Cluster, b: Cluster) -> float:
            means = np.array([points[[*rows]].mean(axis=0) for rows in (a, b, a | b)])
            return float(
                divergences(means[:2], means[2:], divergence, params)[:, 0] @ [len(a), len(b)]
            )

        return added_divergence
    assert not isinstance(metric, tuple)
    D = _distances(X, metric, params)

    def cost(a: Cluster, b: Cluster) -> float:
        between = D[np.ix_([*a], [*b])]
        if method in ("single", "complete"):
            return between.min() if method == "single" else between.max()
        if method in ("average", "weighted"):
            return float(_shares(a) @ between @ _shares(b))
        # The squared distance between two weighted means follows from those between the rows.
        signed = np.r_[_shares(a), -_shares(b)]
        squared = max(0, -signed @ D[np.ix_([*a, *b], [*a, *b])] ** 2 @ signed / 2)
        return np.sqrt(squared * (2 / (1 / len(a) + 1 / len(b)) if method == "ward" else 1))

    return cost


def merged(a: Cluster, b: Cluster, method: str) -> Cluster:
    share = 0.5 if method in ("weighted", "median") else len(a) / (len(a) + len(b))
    return {row: w * share for row, w in a.items()} | {row: w * (1 - share) for row, w in b.items()}


def linkage(
    X: Table,
    method: str = "single",
    *,
    metric: MetricLike | DivergenceLike = "euclidean",
    metric_params: MetricParams = None,
    connectivity: Table | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Merge the cheapest pair until one cluster is left. `connectivity` must be connected."""
    cost = merge_cost(X, method, metric, metric_params)
    n = len(dense(X)) if dense(X).ndim == 2 else len(_distances(X, "precomputed", None))
    clusters: dict[int, Cluster] = {row: {row: 1.0} for row in range(n)}
    linked = np.ones((n, n)) if connectivity is None else dense(connectivity)
    costs = {
        (a, b): cost(clusters[a], clusters[b])
        for a, b in itertools.combinations(range(n), 2)
        if linked[a, b] or linked[b, a]
    }
    Z = []
    for new in range(n, 2 * n - 1):
        pair = min(costs, key=costs.__getitem__)
        parts = [clusters.pop(node) for node in pair]
        union = merged(parts[0], parts[1], method)
        Z.append([*pair, costs.pop(pair), len(union)])
        for other, rows in clusters.items():
            keys = [(min(node, other), max(node, other)) for node in pair]
            edges = [
                (costs.pop(key), len(part))
                for key, part in zip(keys, parts, strict=True)
                if key in costs
            ]
            if edges and (connectivity is None or method == "ward"):
                costs[other, new] = cost(rows, union)
            elif edges:  # On a graph, only the edges count.
                lengths, sizes = np.transpose(edges)
                costs[other, new] = {
                    "single": min(lengths),
                    "complete": max(lengths),
                    "average": np.average(lengths, weights=sizes),
                }[method]
        clusters[new] = union
    return np.array(Z, np.float64)


def _splinter(D: Doubles, rest: list[int]) -> list[int]:
    """Move the splinter group out of `rest`, and return it."""
    group = [rest.pop(int(D[np.ix_(rest, rest)].sum(axis=1).argmax()))]
    while len(rest) > 1:
        gains = D[np.ix_(rest, rest)].sum(axis=1) * len(group) - D[np.ix_(rest, group)].sum(
            axis=1
        ) * (len(rest) - 1)
        if gains.max() <= 0:
            break
        group.append(rest.pop(int(gains.argmax())))
    return sorted(group)


def diana(
    X: Table,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Split the widest cluster until each row is alone."""
    D = _distances(X, metric, metric_params)
    n = len(D)
    Z = np.zeros((n - 1, 4))
    # Clusters of several rows, each with the cell of Z that is to hold its number.
    waiting = [(list(range(n)), np.zeros(1))]
    for row in reversed(range(n - 1)):
        diameters = [D[np.ix_(members, members)].max() for members, _ in waiting]
        rest, cell = waiting.pop(int(np.argmax(diameters)))
        cell[0], Z[row, 2:] = n + row, (max(diameters), len(rest))
        for side, part in enumerate([_splinter(D, rest), rest]):
            Z[row, side] = part[0]
            if len(part) > 1:
                waiting.append((part, Z[row, side:]))
    Z[:, :2].sort(axis=1)
    return Z
