"""Fitting a clusterer of any library to a table's features, whole or by group."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone

from coterie._base import Estimator
from coterie._common import Doubles, GroupFits, Indices, Labels, Table
from coterie._tables._counting import (
    FEWEST_ROWS_FOR_CHOOSING,
    MOST_ROWS_FOR_CHOOSING,
    Counting,
    choose_count,
    criterion_for,
)
from coterie._tables._labels import UNLABELED
from coterie._tables._needs import copy_with, finds_biclusters
from coterie._tables._schema import rows_by_group
from coterie._tables._starts import started_like, well_started, with_more_starts
from coterie.cluster import fit_groups
from coterie.core._blockwise import spans_of
from coterie.core._data import scratch_array


class Remote(Protocol):
    """Somewhere else to fit, such as a Dask cluster."""

    def fit_whole(self, estimator: Any, X: Table) -> tuple[Any, Labels]: ...

    def fit_groups(self, estimator: Any, X: Table, groups: Indices, keeps: bool) -> GroupFits: ...


class Earlier(NamedTuple):
    """The model to start from. `estimators` has, by group, those that saw the same features."""

    estimators: Mapping[int, Any]
    labels: Labels


class Plan(NamedTuple):
    """What the command line may ask of a fit, beyond the parameters of its `TableModel`."""

    given: Collection[str] = ()  # The estimator's parameters that the user is known to have set.
    counting: Counting | None = None
    remote: Remote | None = None
    keeps_groups: bool = True  # Building each group's estimator takes longer than fitting it did.


def fit_and_label(estimator: Any, X: Table, weights: Doubles | None) -> Labels:
    """Fit the estimator in place, and return the labels."""
    weighing = {} if weights is None else {"sample_weight": weights}
    if finds_biclusters(estimator):  # Biclusters overlap, and a row gets its first.
        members = estimator.fit(X).rows_
        return np.where(members.any(axis=0), members.argmax(axis=0), -1).astype(np.int32)
    if isinstance(X, np.memmap) and hasattr(estimator, "means_init"):
        # A mixture keeps no labels, and these rows may not fit in memory.
        labels = scratch_array((len(X),), np.int32)
        estimator.fit(X, **weighing)
        for span in spans_of(*X.shape):
            labels[span] = estimator.predict(X[span])
        return labels
    return np.asanyarray(estimator.fit_predict(X, **weighing)).astype(np.int32, copy=False)


def cluster_whole(
    estimator: Any, X: Table, weights: Doubles | None, plan: Plan, earlier: Earlier | None = None
) -> tuple[Any, Labels, Any]:
    """Return the fitted estimator, its labels, and any `Choice` of k."""
    choice = None
    if plan.counting:
        estimator, choice = choose_count(estimator, X, weights, plan.counting)
    started = None
    if earlier and "init" not in plan.given:
        started = started_like(estimator, earlier.estimators.get(0), X, earlier.labels)
    estimator = clone(
        well_started(estimator, X, weights, plan.given) if started is None else started
    )
    if plan.remote:
        return *plan.remote.fit_whole(estimator, X), choice
    return estimator, fit_and_label(estimator, X, weights), choice


def cluster_groups(
    estimator: Any,
    X: Table,
    groups: Indices,
    weights: Doubles | None,
    plan: Plan,
    earlier: Earlier | None,
) -> GroupFits:
    """Cluster each group. A group that fails gets a status, and its rows get no label."""
    sizes = np.bincount(groups)
    # The batch engine takes one start and one range of k for all groups, and samples no rows.
    is_alone = np.full(len(sizes), not isinstance(estimator, Estimator))
    if plan.counting:
        is_alone |= sizes > MOST_ROWS_FOR_CHOOSING
        if criterion_for(estimator, plan.counting) == "separation":
            is_alone |= sizes >= FEWEST_ROWS_FOR_CHOOSING
    if earlier and not plan.remote:
        is_alone[groups[earlier.labels >= 0]] = True
    if not is_alone.any():
        fits = _in_one_batch(estimator, X, groups, weights, plan)
    else:
        fits = GroupFits(np.empty(X.shape[0], np.int32), {}, {})
        if len(rows := np.flatnonzero(~is_alone[groups])):
            batch = _in_one_batch(estimator, X[rows], groups[rows], _some(weights, rows), plan)
            fits = GroupFits(fits.labels, dict(batch.models), batch.status)
            fits.labels[rows] = batch.labels
        for group, rows in enumerate(rows_by_group(groups)):
            if is_alone[group]:
                own = earlier and Earlier({0: earlier.estimators.get(group)}, earlier.labels[rows])
                _fit_alone(fits, group, rows, estimator, X[rows], _some(weights, rows), plan, own)
    fits.labels[~np.isin(groups, list(fits.models))] = UNLABELED
    return fits


def _some(weights: Doubles | None, rows: Indices) -> Doubles | None:
    return None if weights is None else weights[rows]


def _fit_alone(
    fits: Any,
    group: int,
    rows: Indices,
    estimator: Any,
    X: Table,
    weights: Doubles | None,
    plan: Plan,
    earlier: Earlier | None,
) -> None:
    quiet = copy_with(estimator, verbose=0) if isinstance(estimator, Estimator) else estimator
    try:
        fits.models[group], fits.labels[rows], _ = cluster_whole(quiet, X, weights, plan, earlier)
        fits.status[group] = "ok"
    except ValueError as error:
        fits.status[group] = f"failed: {error}"


def _in_one_batch(
    estimator: Any, X: Table, groups: Indices, weights: Doubles | None, plan: Plan
) -> GroupFits:
    estimator = with_more_starts(estimator, X, plan.given)
    counts: dict[str, Any] = {}
    if plan.counting:
        # Only groups that are too small to choose come here under the separation.
        criterion = criterion_for(estimator, plan.counting)
        first = 1 if criterion in ("gap", "bic") else 2
        counts = {"k_values": range(first, (plan.counting.most or 10) + 1), "criterion": criterion}
    with warnings.catch_warnings():
        # This warning does not name the groups by their keys.
        warnings.filterwarnings("ignore", ".* groups are not 'ok'")
        if plan.remote:
            return plan.remote.fit_groups(estimator, X, groups, plan.keeps_groups)
        fits = fit_groups(
            copy_with(estimator, verbose=0),
            X,
            groups,
            **counts,
            sample_weight=weights,
            verbose=estimator.verbose,
        )
    return GroupFits(*fits)
