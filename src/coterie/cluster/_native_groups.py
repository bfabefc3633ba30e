"""The estimators whose groups are solved, or labelled, in one native call."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from coterie._base import effective_metric, is_renumbered
from coterie._common import Doubles, Floats, Indices, Mixture, MixtureResult, Progress, part_of
from coterie.cluster._agglomerative import AgglomerativeClustering
from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._hdbscan import HDBSCAN
from coterie.cluster._kmeans import KMeans
from coterie.cluster._kmedians import KMedians
from coterie.cluster._medoids import KMedoids
from coterie.core._batch import (
    DECLINED,
    N_SOLVED,
    Batch,
    CenterJobs,
    LabelledPoints,
    batch_silhouettes,
    center_jobs,
    label_by_mixtures,
    label_by_points,
    solve_dbscans,
    solve_hierarchies,
    solve_kmeans,
    solve_kmedians,
    solve_kmedoids,
    solve_mixtures,
)
from coterie.core._data import Rows
from coterie.core._metric import Metric, resolve_metric, traits_of

# A function that gives an unfitted estimator the attributes of one problem's fit.
Fill: TypeAlias = Callable[[Any, int], None]
# A function of the estimator, the batch, and the stacked rows and weights behind it.
Solver: TypeAlias = Callable[[Any, Batch, Floats, Doubles | None, Progress], Fill]

# Each group has room for a lower bound of each iteration that it might take.
_MOST_EM_ITERATIONS = 10_000
# With more points than this, a model's own search is quicker than a plain scan.
_MOST_SCANNED_POINTS = 2048


def native_solver(model: Any, n_features: int, is_weighted: bool) -> Solver | None:
    """Return the batch solver, or None if a parameter needs the estimator's own `fit`."""
    from coterie.mixture import GaussianMixture  # It imports this package.

    kind, init = type(model), getattr(model, "init", None)
    is_seeded = isinstance(init, str) and init.endswith("++")
    if kind is KMeans:
        is_plain = model.metric == "euclidean" and not model._limits_sizes()
        return _kmeans if is_seeded and is_plain and (n_features == 1 or not model.refine) else None
    if is_weighted:
        return None
    if kind is GaussianMixture:
        given = model.weights_init, model.means_init, model.precisions_init
        is_seeded = model.init_params == "kmeans" and all(part is None for part in given)
        return _mixtures if is_seeded and 0 < model.max_iter <= _MOST_EM_ITERATIONS else None
    if kind is KMedians:
        return _kmedians if is_seeded and not model.tol else None
    if kind not in (DBSCAN, HDBSCAN, KMedoids, AgglomerativeClustering) or not _plain_metric(model):
        return None
    if kind is KMedoids:
        return _kmedoids if is_seeded and model.method != "clara" and model.max_iter else None
    if kind is HDBSCAN:
        return _hdbscans if model.recall == 1 else None
    if kind is AgglomerativeClustering:
        is_cut = (model.n_clusters is None) != (model.distance_threshold is None)
        is_native = model.linkage in ("single", "complete", "average", "weighted") or (
            model.linkage == "ward" and model.metric == "euclidean"
        )
        is_free = model.connectivity is None and model.compute_full_tree
        return _agglomeratives if is_cut and is_native and is_free else None
    return _dbscans if model.recall == 1 else None


def _plain_metric(model: Any) -> Metric | None:
    """Return the model's metric, if that reads rows as they are and learns nothing from them."""
    if getattr(model, "metric_params", None):
        return None
    name, params = effective_metric(
        getattr(model, "metric", "euclidean"), getattr(model, "p", None), None
    )
    traits = traits_of(name)
    if not traits.needs_scaling or traits.takes_holes:
        return None
    metric = resolve_metric(name, params, Rows(np.zeros((1, 1)), (1, 1)), 1)
    return metric if metric.is_norm else None


def _metric(model: Any) -> Metric:
    metric = _plain_metric(model)
    assert metric is not None
    return metric


def _rows_of(batch: Batch, at: int) -> slice:
    return slice(batch.starts[at], batch.starts[at + 1])


def _center_jobs(template: Any, batch: Batch, n_init: int, tol: float) -> CenterJobs:
    return center_jobs(
        batch, template.n_clusters, n_init, template.max_iter, tol, template.random_state
    )


def _center_filler(batch: Batch, jobs: CenterJobs) -> Fill:
    centers, inertia, n_iter = jobs.results(batch)

    def fill(model: Any, at: int) -> None:
        model.cluster_centers_ = centers[at].copy()
        model.labels_ = batch.labels[_rows_of(batch, at)].copy()
        model.inertia_, model.n_iter_ = float(inertia[at]), int(n_iter[at])

    return fill


def _kmeans(
    template: KMeans, batch: Batch, _: Floats, weights: Doubles | None, progress: Progress
) -> Fill:
    jobs = _center_jobs(template, batch, template._count_starts(), template.tol)
    weightless = np.zeros(len(batch.widths), bool)
    if weights is not None:  # C needs a positive weight in each group.
        weightless = np.maximum.reduceat(weights, batch.starts[:-1]) == 0
        weights = np.where(weightless.repeat(batch.lengths), 1.0, weights)
    solve_kmeans(batch, jobs, weights, template.refine, template._n_threads(), progress)
    batch.outcomes[weightless] = DECLINED
    return _center_filler(batch, jobs)


def _kmedians(template: KMedians, batch: Batch, _: Floats, __: object, progress: Progress) -> Fill:
    jobs = _center_jobs(template, batch, template._count_starts(), 0.0)
    solve_kmedians(batch, jobs, template._n_threads(), progress)
    return _center_filler(batch, jobs)


def _kmedoids(template: KMedoids, batch: Batch, _: Floats, __: object, progress: Progress) -> Fill:
    jobs, metric = _center_jobs(template, batch, template.n_init, 0.0), _metric(template)
    medoids = solve_kmedoids(batch, jobs, metric, template.method, template._n_threads(), progress)
    fill_centers = _center_filler(batch, jobs)

    def fill(model: KMedoids, at: int) -> None:
        fill_centers(model, at)
        model.medoid_indices_, model._metric = medoids[at].astype(np.int64), metric

    return fill


def _refitter(batch: Batch, stack: Floats) -> Fill:
    """Return a `Fill` that refits the requested model, because a batch keeps no hierarchies."""
    batch.outcomes[batch.outcomes >= N_SOLVED] = DECLINED
    return lambda model, at: model.fit(stack[_rows_of(batch, at)])


def _hdbscans(
    template: HDBSCAN, batch: Batch, stack: Floats, _: object, progress: Progress
) -> Fill:
    solve_hierarchies(
        batch,
        _metric(template),
        "single",
        template._rule_of_parameters(),
        template._n_threads(),
        progress,
        template.min_samples or template.min_cluster_size,
        template.alpha,
        template.algorithm,
    )
    return _refitter(batch, stack)


def _agglomeratives(
    template: Any, batch: Batch, stack: Floats, _: object, progress: Progress
) -> Fill:
    cut = int(template.n_clusters) if template.n_clusters else float(template.distance_threshold)
    solve_hierarchies(
        batch, _metric(template), template.linkage, cut, template._n_threads(), progress
    )
    return _refitter(batch, stack)


def _mixtures(template: Any, batch: Batch, _: Floats, __: object, progress: Progress) -> Fill:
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


def _dbscans(template: DBSCAN, batch: Batch, stack: Floats, _: object, progress: Progress) -> Fill:
    metric = _metric(template)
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
        own = _rows_of(batch, at)
        model.labels_, model._metric = batch.labels[own].astype(np.int64), metric
        model.core_sample_indices_ = np.flatnonzero(is_core[own])
        model.components_ = stack[own][is_core[own]]

    return fill


def choosing_solver(solver: Solver, model: Any, ks: Indices, criterion: str) -> Solver | None:
    """Return a solver that solves all groups for each k, and keeps each group's best."""
    if criterion != "silhouette" or getattr(model, "distance_threshold", None) is not None:
        return None
    name = "n_clusters" if hasattr(model, "n_clusters") else "n_components"

    def solve(
        template: Any, batch: Batch, stack: Floats, weights: Doubles | None, progress: Progress
    ) -> Fill:
        tried = ks[ks < batch.lengths.max()].tolist() or [1]
        labelings = np.empty((len(tried), len(batch.labels)), np.int32)
        outcomes, fills = np.empty((len(tried), len(batch.widths)), np.int32), []
        for at, k in enumerate(tried):
            own = batch._replace(labels=labelings[at], outcomes=outcomes[at])
            stage = part_of(progress, at / len(tried), (at + 1) / len(tried))
            setattr(asked := copy.deepcopy(template), name, k)
            fills.append(solver(asked, own, stack, weights, stage))
        scores = batch_silhouettes(batch, _metric(template), labelings, template._n_threads())
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
        batch.labels[:] = labelings[best.repeat(batch.lengths), np.arange(len(batch.labels))]
        batch.outcomes[:] = outcomes[best, np.arange(len(best))]
        is_open = (outcomes == DECLINED) & (np.array(tried)[:, None] < batch.lengths)
        batch.outcomes[is_open.any(axis=0) | np.isnan(scores).all(axis=1)] = DECLINED

        def fill(chosen: Any, at: int) -> None:
            setattr(chosen, name, tried[best[at]])
            fills[best[at]](chosen, at)

        return fill

    return solve


def native_labeller(models: list[Any]) -> Callable[[Batch], None] | None:
    """Return a function that labels a batch with a problem for each of these models, or None."""
    from coterie.mixture import GaussianMixture

    first = models[0]
    if any(type(model) is not type(first) or is_renumbered(model) for model in models):
        return None
    if type(first) is GaussianMixture:
        if len({(model.covariance_type, model.means_.shape) for model in models}) > 1:
            return None
        mixtures = [model._mixture() for model in models]
        return partial(label_by_mixtures, models=mixtures, n_threads=first._n_threads())
    if type(first) not in (KMeans, KMedians, KMedoids, DBSCAN, AgglomerativeClustering):
        return None
    if not (metric := _plain_metric(first)) or getattr(first, "linkage", None) == "bregman":
        return None
    known = [_labelled_points(model, metric) for model in models]
    for own, model in zip(known, models, strict=True):
        is_alike = model.metric == first.metric and own.reach == known[0].reach
        if (
            not is_alike
            or type(own.points) is not np.ndarray
            or len(own.labels) > _MOST_SCANNED_POINTS
        ):
            return None
    return partial(label_by_points, models=known, n_threads=first._n_threads())


def _labelled_points(model: Any, metric: Metric) -> LabelledPoints:
    if type(model) is DBSCAN:
        labels = model.labels_[model.core_sample_indices_]
        return LabelledPoints(metric.kind, model.components_, labels, model.eps)
    if type(model) is AgglomerativeClustering:
        rows: Any = model._training_rows
        return LabelledPoints(metric.kind, rows, model.labels_)
    kind = "sqeuclidean" if type(model) is KMeans else metric.kind
    return LabelledPoints(kind, model.cluster_centers_, np.arange(len(model.cluster_centers_)))
