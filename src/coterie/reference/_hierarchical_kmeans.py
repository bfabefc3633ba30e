"""Hierarchical k-means with two levels, in which every search is exact."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    CellTree,
    HierarchicalResult,
    Progress,
    Seed,
    Table,
    as_generator,
    random_rows,
)
from coterie.reference._distances import dense
from coterie.reference._kmeans import _pull, kmeans, nearest_center


def hierarchical_kmeans(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    max_iter: int = 1,
    recall: float = 0.95,
    balanced: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> HierarchicalResult:
    """Split the rows into groups, share the centers among them, and take Lloyd steps on all rows.

    The draws differ from those of `core`, so only the quality of the two is comparable. `recall`
    is ignored, and `balanced` only shares the centers by weight instead of by error.
    """
    rows, rng = dense(X), as_generator(random_state)
    pull = _pull(rows, sample_weight, metric)

    def split(weights: np.ndarray, k: int) -> np.ndarray:
        own, weights = rows[weights > 0], weights[weights > 0]
        start = own[random_rows(len(own), k, weights, rng)]
        return kmeans(own, start, sample_weight=weights, metric=metric, max_iter=4).centers

    upper = split(pull, -(-n_clusters // 32))
    groups, costs = nearest_center(rows, upper, metric=metric)
    sizes = np.bincount(groups[pull > 0], minlength=len(upper))
    claims = np.bincount(groups, pull if balanced else pull * costs, len(upper))
    quotas = np.minimum(sizes, 1)
    while quotas.sum() < n_clusters:
        quotas[np.where(quotas < sizes, claims / (quotas + 0.5), -1).argmax()] += 1
    start = np.vstack([split(pull * (groups == g), k) for g, k in enumerate(quotas) if k])
    fit = kmeans(X, start, sample_weight=sample_weight, metric=metric, max_iter=max_iter)
    used, parents = np.unique(
        nearest_center(fit.centers, upper, metric=metric)[0], return_inverse=True
    )
    tree = CellTree([upper[used], fit.centers], [parents.astype(np.int32)])
    return HierarchicalResult(tree, fit.labels, fit.inertia, fit.n_iter, fit.n_occupied)
