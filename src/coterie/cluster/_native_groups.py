"""Fitting and labeling all groups in one native call, for the estimators that offer it."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from coterie._base import Fill, StackedGroups, is_renumbered, runs_in_batches
from coterie._common import Indices, Progress, part_of
from coterie.core._batch import DECLINED, Batch, batch_labeler, batch_silhouettes

# This is an estimator's `_fit_batch`, or a function with the same contract.
Solver: TypeAlias = Callable[[StackedGroups, Progress], Fill]


def native_solver(model: Any, n_features: int, is_weighted: bool) -> Solver | None:
    """Return the batch solver, or None if the groups need the estimator's own `fit`."""
    is_native = runs_in_batches(model) and model._fits_in_batch(n_features, is_weighted)
    return model._fit_batch if is_native else None


def choosing_solver(template: Any, ks: Indices, criterion: str) -> Solver | None:
    """Return a solver that solves all groups for each k, and keeps each group's best."""
    if criterion != "silhouette" or getattr(template, "distance_threshold", None) is not None:
        return None
    name = "n_clusters" if hasattr(template, "n_clusters") else "n_components"

    def solve(groups: StackedGroups, progress: Progress) -> Fill:
        batch = groups.batch
        tried = ks[ks < batch.lengths.max()].tolist() or [1]
        labelings = np.empty((len(tried), len(batch.labels)), np.int32)
        outcomes, fills = np.empty((len(tried), len(batch.widths)), np.int32), []
        for at, k in enumerate(tried):
            own = batch._replace(labels=labelings[at], outcomes=outcomes[at])
            stage = part_of(progress, at / len(tried), (at + 1) / len(tried))
            setattr(asked := copy.deepcopy(template), name, k)
            fills.append(asked._fit_batch(groups._replace(batch=own), stage))
        metric, n_threads = template._plain_metric(), template._n_threads()
        scores = batch_silhouettes(batch, metric, labelings, n_threads)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
        batch.labels[:] = labelings[best.repeat(batch.lengths), np.arange(len(batch.labels))]
        batch.outcomes[:] = outcomes[best, np.arange(len(best))]
        is_open = (outcomes == DECLINED) & (np.array(tried)[:, None] < batch.lengths)
        batch.outcomes[is_open.any(axis=0) | np.isnan(scores).all(axis=1)] = DECLINED

        def fill(chosen: Any, number: int) -> None:
            setattr(chosen, name, tried[best[number]])
            fills[best[number]](chosen, number)

        return fill

    return solve


def native_labeler(models: list[Any]) -> Callable[[Batch], None] | None:
    """Return a function that labels a batch with a problem for each of these models, or None."""
    if not all(runs_in_batches(model) and not is_renumbered(model) for model in models):
        return None
    return batch_labeler([model._batch_model() for model in models], models[0]._n_threads())
