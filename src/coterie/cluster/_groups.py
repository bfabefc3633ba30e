"""One clusterer fitted to each group of a long table's rows."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from coterie._base import Estimator, StackedGroups
from coterie._common import (
    Doubles,
    Indices,
    Labels,
    Progress,
    Table,
    forced_route,
    note_route,
    progress_bar,
)
from coterie.cluster._batch import warn_of_trouble
from coterie.cluster._choose import check_criterion, fitted_labels, weighted_choice
from coterie.cluster._clusterers import as_k_values, copy_for
from coterie.cluster._group_fits import GroupFits, LazyModels
from coterie.cluster._group_keys import indexable, partition, take_rows
from coterie.cluster._native_groups import Solver, choosing_solver, native_solver
from coterie.core._batch import DECLINED, N_SOLVED, STATUSES, stacked_batch
from coterie.core._data import MAX_LENGTH, as_dense, as_weights, check_shape, column_names


class Counts(NamedTuple):
    """The numbers of clusters that each group tries, and how they are judged."""

    k_values: Indices
    criterion: str


def fit_groups(
    estimator: Any,
    X: Table,
    groups: ArrayLike,
    *,
    k_values: ArrayLike | None = None,
    criterion: str | None = None,
    sample_weight: ArrayLike | None = None,
    verbose: int = 0,
) -> GroupFits:
    """Fit a copy of a clusterer to the rows of each group.

    A group that cannot be fitted does not stop the others: one warning sums up all such groups.
    `KMeans`, `KMedians`, `KMedoids`, `GaussianMixture`, `DBSCAN`, `HDBSCAN` and
    `AgglomerativeClustering` solve all groups in one native call.

    Parameters
    ----------
    estimator : a clusterer or a mixture
        It is not changed. Its `n_jobs` sets the threads.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    groups : n_samples keys, in any order
        A table of keys makes a group of each distinct row, with a tuple as its key.
    k_values, criterion : optional
        With either, each group gets its own k, as from `choose_k`; they default to 1 to 10 and
        "silhouette". A group tries the counts below its number of rows.
    sample_weight : array of shape (n_samples,), optional
        The weights apply to the fits. Among the criteria, only BIC counts a row by its weight.
    verbose : int, default=0
        1 shows a progress bar, and 2 also prints whether the groups run as one batch.

    Returns
    -------
    labels : int32 array of shape (n_samples,)
        Each row's cluster within its group; -1 for noise, and where the group has no fit.
    models : mapping from key to fitted estimator
        Groups that have no fit are left out.
    status : dict from key to str
        "ok", a status of `kmeans_batch`, "not_converged", "collapsed", or "failed: " and why.

    The result also has `predict(X, groups)`, which gives -1 in a group with no model, and can be
    saved by `save`.

    Examples
    --------
    >>> from coterie import KMeans
    >>> X = [[0], [50], [1], [70], [9], [71]]
    >>> fits = fit_groups(KMeans(2, random_state=0), X, ["a", "b"] * 3)
    >>> fits.labels, fits.models["b"].cluster_centers_.ravel()
    (array([0, 1, 0, 0, 1, 0], dtype=int32), array([70.5, 50. ]))
    >>> fits.predict([[8], [8], [8]], ["a", "b", "c"])
    array([ 1,  1, -1], dtype=int32)
    """
    template, counts = checked_clusterer(estimator), None
    if k_values is not None or criterion is not None:
        counts = Counts(as_k_values(k_values, MAX_LENGTH), criterion or "silhouette")
        check_criterion(counts.criterion)
        copy_for(template, 2, 0, None)  # This raises if the clusterer has no number of clusters.
    if sample_weight is not None and not has_fit_parameter(template, "sample_weight"):
        raise TypeError(f"{type(template).__name__} takes no sample_weight; leave it out")
    with progress_bar(verbose, "fit_groups") as progress:
        fits = solve_groups(template, X, groups, progress, counts, sample_weight)
    warn_of_trouble(list(fits.status.values()), list(fits.status), "group")
    return fits


def checked_clusterer(estimator: Any) -> Any:
    """Check that the estimator is one of our clusterers, and return an unfitted copy."""
    if not (isinstance(estimator, Estimator) and hasattr(estimator, "fit_predict")):
        raise TypeError(f"estimator must be a clusterer or mixture of coterie, not {estimator!r}")
    template = clone(estimator)
    template._validate_params()
    return template


def _plan_groups(
    template: Any, X: Table, is_weighted: bool, counts: Counts | None
) -> Solver | None:
    """Return the solver of the route "batch", or None for the route "loop", which calls `fit`."""
    may_batch = not hasattr(X, "tocsr") and forced_route("groups") != "loop"
    solver = native_solver(template, X.shape[1], is_weighted) if may_batch else None
    if solver and counts:
        solver = choosing_solver(template, *counts)
    note_route("groups", "batch" if solver else "loop")
    return solver


def solve_groups(
    template: Any,
    X: Table,
    groups: ArrayLike,
    progress: Progress,
    counts: Counts | None = None,
    sample_weight: ArrayLike | None = None,
) -> GroupFits:
    X = indexable(X, template)
    n, d = check_shape(X.shape, "X")
    keys, order, starts = partition(groups, n)
    weights, labels = as_weights(sample_weight, n), np.full(n, -1, np.int32)
    solver = _plan_groups(template, X, weights is not None, counts)
    outcomes, names = np.full(len(keys), DECLINED), column_names(X)
    if solver:
        stack = as_dense(X, "X").values.take(order, axis=0)
        batch = stacked_batch(stack, starts)
        stacked = StackedGroups(batch, stack, None if weights is None else weights[order])
        fill = solver(stacked, progress)
        labels[order], outcomes = batch.labels, batch.outcomes
    statuses = [STATUSES[outcome] for outcome in outcomes.tolist()]
    pairwise = get_tags(template).input_tags.pairwise

    def fit_alone(number: int) -> Any:
        rows = order[starts[number] : starts[number + 1]]
        labels[rows], own_weights = -1, None if weights is None else weights[rows]
        model, labels[rows] = _fit_one(template, take_rows(X, rows, pairwise), own_weights, counts)
        if progress and not solver:
            progress(starts[number + 1] / n)
        return model

    fitted, error = _one_by_one(np.flatnonzero(outcomes == DECLINED), fit_alone, statuses)
    solved = sorted([*fitted, *np.flatnonzero(outcomes < N_SOLVED).tolist()])
    if error and not solved:
        # If every group that got this far failed, the fault is in the parameters or the table.
        raise error

    def build(number: int) -> Any:
        if number in fitted:
            return fitted[number]
        fill(model := copy.deepcopy(template), number)
        model.n_features_in_ = d
        if names and all(isinstance(name, str) for name in names):
            model.feature_names_in_ = np.array(names, object)
        return model

    numbers = {keys[number]: number for number in solved}
    models = (
        LazyModels(numbers, build) if solver else {key: fitted[at] for key, at in numbers.items()}
    )
    return GroupFits(labels, models, dict(zip(keys, statuses, strict=True)))


def _fit_one(
    template: Any, X: Table, weights: Doubles | None, counts: Counts | None
) -> tuple[Any, Labels]:
    model = copy.deepcopy(template)
    if counts:
        if not len(ks := counts.k_values[counts.k_values < X.shape[0]]):
            raise ValueError(f"n_samples={X.shape[0]} is too few for any of k_values")
        # The warnings of the chosen k recur in the final fit.
        with warnings.catch_warnings(action="ignore"):
            seed = getattr(model, "random_state", 0)
            model = clone(weighted_choice(X, weights, ks, counts.criterion, model, seed).model)
    return model, fitted_labels(model, X, weights)


def _status_of(problem: Exception) -> str:
    message = str(problem)
    for phrase, status in [
        ("distinct clusters", "few_distinct_rows"),
        ("did not converge", "not_converged"),
        ("n_samples", "too_few_rows"),
        ("1 sample", "too_few_rows"),
        ("more clusters than samples", "too_few_rows"),
        ("contains NaN", "not_finite"),
        ("contains infinity", "not_finite"),
        ("overflow", "out_of_range"),
        ("underflow", "out_of_range"),
        ("ill-defined", "collapsed"),
    ]:
        if phrase in message:
            return status
    return "not_converged" if isinstance(problem, Warning) else f"failed: {message}"


def _one_by_one(
    numbers: Indices, fit: Callable[[int], Any], statuses: list[str]
) -> tuple[dict[int, Any], ValueError | None]:
    """Fit these groups and set their statuses. Return the models, and the first unknown error."""
    models, first_error = {}, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        for number in numbers.tolist():
            seen = len(caught)
            try:
                models[number] = fit(number)
            except ValueError as error:
                statuses[number] = _status_of(error)
                if statuses[number].startswith("failed"):
                    first_error = first_error or error
            else:
                own = [
                    w.message for w in caught[seen:] if isinstance(w.message, ConvergenceWarning)
                ]
                statuses[number] = _status_of(own[0]) if own else "ok"
    for other in {
        str(w.message): w for w in caught if w.category is not ConvergenceWarning
    }.values():
        warnings.warn(other.message, stacklevel=4)
    return models, first_error
