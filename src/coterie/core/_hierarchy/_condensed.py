"""HDBSCAN's condensed tree: selecting clusters from it, and the statistics derived from it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import DensityClusters, Doubles, Indices, Labels
from coterie._native import extension
from coterie.core._data import as_count

_EDGE = np.dtype(
    [
        ("parent", np.int64),
        ("child", np.int64),
        ("lambda_val", np.float64),
        ("child_size", np.int64),
    ]
)


class SelectionRule(NamedTuple):
    min_size: int
    max_size: int
    epsilon: float
    leaves: bool
    allow_single: bool


def selection_rule(
    min_size: int, method: str, epsilon: float, max_size: int | None, allow_single: bool
) -> SelectionRule:
    if method not in ("eom", "leaf"):
        raise ValueError(f"cluster_selection_method is 'eom' or 'leaf', not {method!r}")
    if not 0 <= epsilon < math.inf:
        raise ValueError(
            f"cluster_selection_epsilon must be a distance of at least 0, not {epsilon!r}"
        )
    return SelectionRule(
        as_count(min_size, "min_cluster_size", 2),
        2**62 if max_size is None else as_count(max_size, "max_cluster_size"),
        float(epsilon),
        method == "leaf",
        bool(allow_single),
    )


class CondensedTree(NamedTuple):
    """The clusters that HDBSCAN chose from, parents first. A density is 1 / distance."""

    clusters: Doubles  # The columns are those of the properties below.
    last_clusters: Labels  # The last cluster that each row belongs to.
    densities: Doubles  # The density at which each row leaves that cluster.
    labels: Indices

    @property
    def parents(self) -> Indices:
        return self.clusters[:, 0].astype(np.int64)

    @property
    def chosen(self) -> Indices:
        """Return the cluster of each label."""
        return np.flatnonzero(self.clusters[:, 1] >= 0)

    @property
    def sizes(self) -> Doubles:
        return self.clusters[:, 2]

    @property
    def stabilities(self) -> Doubles:
        return self.clusters[:, 3]

    @property
    def births(self) -> Doubles:
        return self.clusters[:, 4]

    @property
    def deaths(self) -> Doubles:
        """Return the density at which each cluster splits, or its last row leaves."""
        return self.clusters[:, 5]

    def finite_deaths(self) -> Doubles:
        """Return `deaths`, with the infinite density of equal rows set to twice the next highest.

        Otherwise all the other rows of their cluster would be infinitely far below its peak.
        """
        highest, is_finite = self.births.copy(), np.isfinite(self.densities)
        np.maximum.at(highest, self.last_clusters[is_finite], self.densities[is_finite])
        return np.where(np.isinf(self.deaths), 2 * highest, self.deaths)

    def depth_first(self) -> tuple[Indices, Indices]:
        """Return each cluster's depth-first index, and the index after its last descendant."""
        parents, counts = self.parents.tolist(), [1] * len(self.clusters)
        for cluster in range(len(counts) - 1, 0, -1):
            counts[parents[cluster]] += counts[cluster]
        preorder, free = [0] * len(counts), [1] * len(counts)
        for cluster in range(1, len(counts)):
            preorder[cluster] = free[parents[cluster]]
            free[cluster] = preorder[cluster] + 1
            free[parents[cluster]] += counts[cluster]
        return np.array(preorder), np.add(preorder, counts)


def _select(
    Z: Doubles, cores: Doubles, weights: Doubles | None, rule: SelectionRule, out: Any
) -> tuple[DensityClusters, int]:
    n = len(cores)
    labels, probabilities, births = np.empty(n, np.int64), np.empty(n), np.empty(n)
    count = extension.select_clusters(Z, rule, weights, cores, labels, probabilities, births, out)
    return DensityClusters(labels, probabilities, births, cores, Z), count


def select_clusters(
    Z: Doubles, cores: Doubles, weights: Doubles | None, rule: SelectionRule
) -> DensityClusters:
    return _select(Z, cores, weights, rule, None)[0]


def condense(fit: DensityClusters, weights: Doubles | None, rule: SelectionRule) -> CondensedTree:
    n = len(fit.labels)
    most = 2 * (n // rule.min_size if weights is None else n) + 1
    tree = CondensedTree(np.empty((most, 6)), np.empty(n, np.int32), np.empty(n), fit.labels)
    found, count = _select(fit.linkage_matrix, fit.core_distances, weights, rule, tree)
    return tree._replace(clusters=tree.clusters[:count], labels=found.labels)


def condensed_edges(
    tree: CondensedTree, weights: Doubles | None, row_numbers: Indices, n_rows: int
) -> NDArray[Any]:
    """Return a record for each row and each non-root cluster. Clusters are numbered from n_rows."""
    parents = np.r_[tree.parents[1:], tree.last_clusters]
    sizes = np.r_[tree.sizes[1:], np.ones(len(row_numbers)) if weights is None else weights]
    is_whole = (sizes == np.minimum(sizes.round(), 2**53)).all()
    edges = np.empty(len(parents), _EDGE if is_whole else [*_EDGE.descr[:3], ("child_size", "f8")])
    edges["parent"], edges["child_size"] = n_rows + parents, sizes
    edges["child"] = np.r_[n_rows + np.arange(1, len(tree.clusters)), row_numbers]
    edges["lambda_val"] = np.r_[tree.births[1:], tree.densities]
    return edges[np.lexsort((edges["lambda_val"], parents))]


def outlier_scores(tree: CondensedTree) -> Doubles:
    """Return GLOSH: 1 minus each row's density over the highest density in its last cluster."""
    parents, peaks = tree.parents.tolist(), tree.finite_deaths().tolist()
    for cluster in range(len(peaks) - 1, 0, -1):
        peaks[parents[cluster]] = max(peaks[parents[cluster]], peaks[cluster])
    highest = np.array(peaks)[tree.last_clusters]
    return 1 - np.divide(
        tree.densities, highest, np.ones(len(highest)), where=tree.densities < highest
    )


def persistence(tree: CondensedTree, weights: Doubles | None) -> Doubles:
    """Return each chosen cluster's stability, divided by its size and the highest density."""
    deaths, chosen, last = tree.finite_deaths(), tree.chosen, tree.last_clusters
    if not deaths.max() > 0:
        return np.ones(len(chosen))
    # Only a leaf can have an infinite stability, and all of its rows end in it.
    lives = np.minimum(tree.densities, deaths[last]) - tree.births[last]
    of_leaves = np.bincount(last, lives if weights is None else lives * weights, len(deaths))
    stabilities = np.where(np.isinf(tree.deaths), of_leaves, tree.stabilities)
    return np.minimum(stabilities[chosen] / tree.sizes[chosen] / deaths.max(), 1)


def exemplar_rows(tree: CondensedTree) -> list[Indices]:
    """Return, for each label, the rows that last longest in each leaf below its cluster."""
    preorder, ends = tree.depth_first()
    last = tree.last_clusters
    rows = np.flatnonzero((ends - preorder == 1)[last] & (tree.densities == tree.deaths[last]))
    rows = rows[np.argsort(preorder[last[rows]], kind="stable")]
    bounds = np.searchsorted(preorder[last[rows]], [preorder[tree.chosen], ends[tree.chosen]])
    return [rows[first:end] for first, end in bounds.T]
