"""The estimators whose groups are solved in one native call."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from coterie._types import Floats, Mixture, MixtureResult, Progress
from coterie.cluster._kmeans import KMeans
from coterie.core._batch import Batch, solve_kmeans, solve_mixtures

# Gives an unfitted estimator the attributes of one problem's fit.
Fill: TypeAlias = Callable[[Any, int], None]
# Takes the estimator, the batch and the stacked rows behind it.
Solver: TypeAlias = Callable[[Any, Batch, Floats, Progress], Fill]

# Each group has room for a lower bound of each iteration that it might take.
_MOST_EM_ITERATIONS = 10_000


def native_solver(estimator: Any) -> Solver | None:
    """None where a parameter asks for something that only the estimator's own `fit` does."""
    from coterie.mixture import GaussianMixture  # It imports this package.

    if type(estimator) is KMeans:
        seeded = isinstance(estimator.init, str) and estimator.init == "k-means++"
        return (
            _kmeans if seeded and estimator.metric == "euclidean" and not estimator.refine else None
        )
    if type(estimator) is GaussianMixture:
        given = estimator.weights_init, estimator.means_init, estimator.precisions_init
        seeded = estimator.init_params == "kmeans" and all(part is None for part in given)
        return _mixtures if seeded and 0 < estimator.max_iter <= _MOST_EM_ITERATIONS else None
    return None


def _kmeans(template: KMeans, batch: Batch, _: Floats, progress: Progress) -> Fill:
    centers, inertia, n_iter = solve_kmeans(
        batch,
        template.n_clusters,
        template._count_starts(),
        template.max_iter,
        template.tol,
        template.random_state,
        template._n_threads(),
        progress,
    )

    def fill(model: KMeans, at: int) -> None:
        model.cluster_centers_ = centers[at].copy()
        model.labels_ = batch.labels[batch.starts[at] : batch.starts[at + 1]].copy()
        model.inertia_, model.n_iter_ = float(inertia[at]), int(n_iter[at])

    return fill


def _mixtures(template: Any, batch: Batch, _: Floats, progress: Progress) -> Fill:
    stacked, history, n_iter = solve_mixtures(
        batch,
        template.n_components,
        template.covariance_type,
        template.n_init,
        template.max_iter,
        template.tol,
        template.reg_covar,
        template.random_state,
        template._n_threads(),
        progress,
    )
    weights, means, factors, kind, covariances = stacked

    def fill(model: Any, at: int) -> None:
        assert covariances is not None
        own = Mixture(
            weights[at], means[at], np.array(factors[at]), kind, np.array(covariances[at])
        )
        model._publish(MixtureResult(own, history[at, : n_iter[at]], not batch.outcomes[at]))

    return fill
