"""HDBSCAN on the whole table of mutual reachability."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    DensityClusters,
    Doubles,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
)
from coterie.reference._distances import exact_table
from coterie.reference._hierarchy import linkage
from coterie.reference._neighbors import reachable_table


@dataclass
class _Cluster:
    birth: float  # This and `leaves_at` are densities, that is, 1 / height.
    # The density at which each of its rows leaves.
    leaves_at: dict[int, float] = field(default_factory=dict)
    children: list["_Cluster"] = field(default_factory=list)

    @property
    def stability(self) -> float:
        return sum(density - self.birth for density in self.leaves_at.values())

    @property
    def peak(self) -> float:
        """Its highest density. An infinite one counts as twice the highest that is finite."""
        finite = max([self.birth, *filter(np.isfinite, self.leaves_at.values())])
        return 2 * finite if np.inf in self.leaves_at.values() else finite


def _rows(Z: Doubles, node: int) -> list[int]:
    n = len(Z) + 1
    return (
        [node] if node < n else [row for child in Z[node - n, :2] for row in _rows(Z, int(child))]
    )


def _parts(Z: Doubles, node: int, height: float) -> list[int]:
    """Return the parts of the node once all its edges of this height are removed."""
    n = len(Z) + 1
    if node < n or Z[node - n, 2] < height:
        return [node]
    return [part for child in Z[node - n, :2] for part in _parts(Z, int(child), height)]


def _condense(Z: Doubles, node: int, cluster: _Cluster, min_size: int) -> _Cluster:
    height = Z[node - len(Z) - 1, 2]
    density = 1 / height if height else np.inf
    large = [part for part in _parts(Z, node, height) if len(_rows(Z, part)) >= min_size]
    cluster.leaves_at |= dict.fromkeys(_rows(Z, node), density)
    if len(large) == 1:
        return _condense(Z, large[0], cluster, min_size)
    cluster.children = [_condense(Z, side, _Cluster(density), min_size) for side in large]
    return cluster


def _most_stable(cluster: _Cluster, max_size: float) -> list[_Cluster]:
    below = [chosen for child in cluster.children for chosen in _most_stable(child, max_size)]
    keeps = cluster.stability >= sum(chosen.stability for chosen in below) * (1 - 2.0**-40)
    return [cluster] if keeps and len(cluster.leaves_at) <= max_size else below


def _leaves(cluster: _Cluster) -> list[_Cluster]:
    return [leaf for child in cluster.children for leaf in _leaves(child) or [child]]


def _merged_below(cluster: _Cluster, chosen: list[_Cluster], epsilon: float) -> list[_Cluster]:
    """Replace chosen clusters by their ancestor if they separate from it below `epsilon`."""
    if any(cluster is each for each in chosen):
        return [cluster]
    below = [each for child in cluster.children for each in _merged_below(child, chosen, epsilon)]
    return [cluster] if below and 1 / cluster.children[0].birth < epsilon else below


def flat_clusters(
    Z: Doubles,
    cores: Doubles,
    min_size: int,
    method: str,
    epsilon: float,
    max_size: int | None,
    allow_single: bool,
) -> DensityClusters:
    n = len(cores)
    root = _condense(Z, 2 * n - 2, _Cluster(0.0), min_size)
    tops = [root] if allow_single else root.children
    chosen = (
        _leaves(root) or tops
        if method == "leaf"
        else [each for top in tops for each in _most_stable(top, max_size or n)]
    )
    labels, probabilities, births = np.full(n, -1), np.zeros(n), np.zeros(n)
    for label, cluster in enumerate(
        each for top in tops for each in _merged_below(top, chosen, epsilon)
    ):
        death = max(cluster.leaves_at.values())
        birth = cluster.birth if cluster is not root else 1 / epsilon if epsilon else death
        for row, density in cluster.leaves_at.items():
            if _last_density(cluster, row) >= birth:
                labels[row], births[row] = label, 1 / birth
                probabilities[row] = 1 if density >= cluster.peak else density / cluster.peak
    return DensityClusters(labels, probabilities, births, cores, Z)


def _last_density(cluster: _Cluster, row: int) -> float:
    holders = [child for child in cluster.children if row in child.leaves_at]
    return _last_density(holders[0], row) if holders else cluster.leaves_at[row]


def outlier_scores(Z: Doubles, min_size: int) -> Doubles:
    """Return GLOSH: 1 minus a row's last density over the highest in its last cluster."""
    scores = np.zeros(len(Z) + 1)

    def visit(cluster: _Cluster) -> float:
        peak = max([cluster.peak, *map(visit, cluster.children)])
        for row, density in cluster.leaves_at.items():
            if not any(row in child.leaves_at for child in cluster.children):
                scores[row] = 0 if density >= peak else 1 - density / peak
        return peak

    visit(_condense(Z, 2 * len(Z), _Cluster(0.0), min_size))
    return scores


def hdbscan(
    X: Table,
    min_cluster_size: int = 5,
    *,
    min_samples: int | None = None,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    sample_weight: ArrayLike | None = None,
    recall: float = 1.0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> DensityClusters:
    """Find clusters of varying density, numbered depth first. Weights must be integers.

    Weighted rows are copied, and the linkage matrix is that of the copies. `recall` is ignored.
    """
    D = exact_table(X, None, metric, metric_params)
    copies = np.arange(len(D)).repeat(
        1 if sample_weight is None else np.asarray(sample_weight, int)
    )
    D, firsts = D[np.ix_(copies, copies)], np.unique(copies, return_index=True)[1]
    cores = np.sort(D, axis=1)[:, (min_samples or min_cluster_size) - 1]
    Z = linkage(np.maximum(D / alpha, np.maximum(cores, cores[:, None])), metric="precomputed")
    found = flat_clusters(
        Z,
        cores,
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size,
        allow_single_cluster,
    )
    return DensityClusters._make([*(part[firsts] for part in found[:4]), Z])


def hdbscan_predict(
    X: Table,
    queries: Table,
    clusters: DensityClusters,
    min_samples: int,
    *,
    alpha: float = 1.0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_jobs: int | None = None,
) -> Indices:
    """Label each query by its nearest row in mutual reachability, unless that is too far."""
    labels = []
    for distances in reachable_table(X, queries, metric, metric_params):
        near = np.argsort(distances, kind="stable")[:min_samples]
        reach = [
            max(distances[row] / alpha, distances[near[-1]], clusters.core_distances[row])
            for row in near
        ]
        joined = next(
            row for row, own in zip(near, reach, strict=True) if own <= min(reach) * (1 + 1e-9)
        )
        labels.append(
            clusters.labels[joined] if min(reach) <= clusters.births[joined] * (1 + 1e-9) else -1
        )
    return np.array(labels)
