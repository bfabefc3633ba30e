"""The estimators whose groups are solved in one native call."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from coterie._base import effective_metric
from coterie._common import Floats, Mixture, MixtureResult, Progress
from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._kmeans import KMeans
from coterie.core._batch import Batch, solve_dbscans, solve_kmeans, solve_mixtures
from coterie.core._data import Rows
from coterie.core._metric import Metric, resolve_metric, traits_of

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
    if type(estimator) is DBSCAN and not estimator.metric_params:
        return _dbscans if _plain_metric(estimator) else None
    return None


def _plain_metric(estimator: DBSCAN) -> Metric | None:
    """Its metric, if that reads rows as they are and learns nothing from them."""
    name, params = effective_metric(estimator.metric, estimator.p, None)
    traits = traits_of(name)
    if not traits.needs_scaling or traits.takes_holes:
        return None
    metric = resolve_metric(name, params, Rows(np.zeros((1, 1)), (1, 1)), 1)
    return metric if metric.is_norm else None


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


def _dbscans(template: DBSCAN, batch: Batch, stack: Floats, progress: Progress) -> Fill:
    metric = _plain_metric(template)
    assert metric is not None
    is_core = solve_dbscans(
        batch,
        metric,
        template.eps,
        template.min_samples,
        template.algorithm,
        template._n_threads(),
        progress,
    )

    def fill(model: DBSCAN, at: int) -> None:
        own = slice(batch.starts[at], batch.starts[at + 1])
        model.labels_, model._metric = batch.labels[own].astype(np.int64), metric
        model.core_sample_indices_ = np.flatnonzero(is_core[own])
        model.components_ = stack[own][is_core[own]]

    return fill
