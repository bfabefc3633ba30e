"""How far to trust each cluster: whether it comes back in a refit, and whether it stands apart.

Stability is the measure of Hennig, "Cluster-wise assessment of cluster stability" (2007): the
Jaccard similarity between a cluster and its best match in a refit, averaged over the refits.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from coterie import _tables as tables
from coterie import core
from coterie._common import Doubles, Indices, Labels, Table
from coterie.report._sample import DescribedRows, metric_for

N_REFITS, REFITTED_SHARE = 3, 0.8
# A method that is told the number of clusters is refitted to a sample of at most this size.
_MOST_SAMPLED_ROWS = 20_000
# Any other method would find other clusters in a small sample, so a larger table is not measured.
_MOST_WHOLE_ROWS = 250_000
# These parameters count rows, so they shrink with the sample: how each rounds, and its minimum.
_ROW_COUNTS: dict[str, tuple[Callable[[float], int], int]] = {
    "min_size": (math.floor, 1),
    "max_size": (math.ceil, 1),
    "min_cluster_size": (round, 2),
}
# A row or two alone would always come back.
_FEWEST_ROWS = 3
_N_NEIGHBORS, _MOST_SEARCHED_ROWS = 5, 5000


class Border(NamedTuple):
    """The share of a cluster's rows that are near another cluster, and the commonest of those."""

    share: float
    neighbor: int


def refits(
    estimator: Any, X: Table, weights: Doubles | None, plan: Any, seed: int, size: int
) -> Iterator[tuple[Indices, Labels]]:
    """Yield random samples of `size` rows, and the labels of a fit to each from another seed."""
    rng, share = np.random.default_rng(seed), size / X.shape[0]
    parameters = estimator.get_params(deep=False)
    changes = {
        name: max(least, rounded(parameters[name] * share))
        for name, (rounded, least) in _ROW_COUNTS.items()
        if isinstance(parameters.get(name), int) and parameters[name] >= least
    }
    changes |= {name: own for name, own in [("verbose", 0), ("n_levels", 1)] if name in parameters}
    for _ in range(N_REFITS):
        rows = np.sort(rng.choice(X.shape[0], size, replace=False))
        if "random_state" in parameters:
            changes["random_state"] = int(rng.integers(2**31))
        with warnings.catch_warnings(action="ignore"):
            _, labels, _ = tables.cluster_whole(
                tables.copy_with(estimator, **changes),
                X[rows] if tables.is_sparse(X) else np.asarray(X[rows]),
                None if weights is None else weights[rows],
                plan,
            )
        yield rows, labels


def stabilities(
    estimator: Any, X: Table, labels: Labels, weights: Doubles | None, seed: int
) -> dict[int, float]:
    """Return the stability of each cluster that can be measured, from 0 to 1.

    `estimator` is unfitted. If it was left to choose the number of clusters, it keeps that number.
    """
    n_clusters = sum(label >= 0 for label in tables.count_labels(labels))
    size, name = round(REFITTED_SHARE * len(labels)), tables.count_name(estimator)
    if n_clusters < 2:  # One cluster always comes back, which says nothing.
        return {}
    if name and (getattr(estimator, name) is not None or hasattr(estimator, "max_clusters")):
        estimator = tables.copy_with(estimator, **{name: n_clusters})
        size = min(size, _MOST_SAMPLED_ROWS)
    elif len(labels) > _MOST_WHOLE_ROWS:
        return {}
    found: dict[int, list[float]] = {}
    try:
        for rows, again in refits(estimator, X, weights, tables.Plan(), seed, size):
            for label, similarity in _best_matches(np.asarray(labels[rows]), again).items():
                found.setdefault(label, []).append(similarity)
    except ValueError:  # The parameters need all the rows, as when k is nearly their number.
        return {}
    return {label: float(np.mean(own)) for label, own in found.items() if label >= 0}


def _best_matches(labels: Labels, others: Labels) -> dict[int, float]:
    """Return each cluster's greatest Jaccard similarity to another, which is not noise."""
    names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    other_names, matches, other_sizes = np.unique(others, return_inverse=True, return_counts=True)
    (own, other), shared = np.unique([codes, matches], axis=1, return_counts=True)
    similarities = shared / (sizes[own] + other_sizes[other] - shared)
    best = np.zeros(len(names))
    np.maximum.at(best, own, similarities * (other_names[other] >= 0))
    is_measured = sizes >= _FEWEST_ROWS
    return dict(zip(names[is_measured].tolist(), best[is_measured].tolist(), strict=True))


def borders(sample: DescribedRows) -> dict[int, Border]:
    """Return the border of each cluster. Unlike the silhouette, it suits clusters of any shape."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(sample.labels >= 0))
    rows = np.sort(rows[:_MOST_SEARCHED_ROWS])
    if len(np.unique(labels := sample.labels[rows])) < 2:
        return {}
    metric, params = metric_for(sample)
    nearest, _ = core.knn(
        sample.measured[rows],
        None,
        min(_N_NEIGHBORS, len(rows) - 1),
        metric=metric,
        metric_params=params,
        n_jobs=getattr(sample.estimator, "n_jobs", None),
    )
    found = {}
    for label in np.unique(labels).tolist():
        members = np.flatnonzero(labels == label)
        # A small cluster cannot supply all of its rows' neighbors.
        around = labels[nearest[members, : len(members) - 1]]
        if around.size:
            strangers = around[around != label]
            neighbor = int(np.bincount(strangers).argmax()) if len(strangers) else label
            found[label] = Border(float((around != label).any(axis=1).mean()), neighbor)
    return found
