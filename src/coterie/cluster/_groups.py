"""One clusterer fitted to each group of a long table's rows."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from coterie._base import Estimator
from coterie._common import GroupFits, Indices, Labels, Progress, Table, progress_bar
from coterie.cluster._batch import warn_of_trouble
from coterie.cluster._native_groups import native_solver
from coterie.core._batch import N_SOLVED, STATUSES, stacked_batch
from coterie.core._data import as_dense, check_shape, column_names, encode_values
from coterie.core._metric import traits_of


class LazyModels(Mapping[Any, Any]):
    """Builds each estimator when it is first asked for: that takes longer than its fit did."""

    def __init__(self, numbers: dict[Any, int], build: Callable[[int], Any]) -> None:
        self._numbers, self._build, self._built = numbers, build, dict[Any, Any]()

    def __getitem__(self, key: Any) -> Any:
        if key not in self._built:
            self._built[key] = self._build(self._numbers[key])
        return self._built[key]

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<{len(self):,} fitted models by group key>"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def fit_groups(estimator: Any, X: Table, groups: ArrayLike, *, verbose: int = 0) -> GroupFits:
    """Fit a copy of a clusterer to the rows of each group.

    A group that cannot be fitted does not stop the others: one warning sums up all such groups.
    `KMeans`, `GaussianMixture` and `DBSCAN` solve all groups in one native call.

    Parameters
    ----------
    estimator : a clusterer or a mixture
        It is not changed. Its `n_jobs` sets the threads.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    groups : n_samples keys, in any order
        A table of keys makes a group of each distinct row, with a tuple as its key.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    labels : int32 array of shape (n_samples,)
        Each row's cluster within its group; -1 for noise, and where the group has no fit.
    models : mapping from key to fitted estimator
        Without the groups that have no fit.
    status : dict from key to str
        "ok", a status of `kmeans_batch`, "not_converged", "collapsed", or "failed: " and why.

    Examples
    --------
    >>> from coterie import KMeans
    >>> X = [[0], [50], [1], [70], [9], [71]]
    >>> fits = fit_groups(KMeans(2, random_state=0), X, ["a", "b"] * 3)
    >>> fits.labels, fits.models["b"].cluster_centers_.ravel()
    (array([0, 1, 0, 0, 1, 0], dtype=int32), array([70.5, 50. ]))
    """
    template = checked_clusterer(estimator)
    with progress_bar(verbose, "fit_groups") as progress:
        fits = solve_groups(template, X, groups, progress)
    warn_of_trouble(list(fits.status.values()), list(fits.status), "group")
    return fits


def checked_clusterer(estimator: Any) -> Any:
    """An unfitted copy."""
    if not (isinstance(estimator, Estimator) and hasattr(estimator, "fit_predict")):
        raise TypeError(f"estimator must be a clusterer or mixture of coterie, not {estimator!r}")
    template = clone(estimator)
    template._validate_params()
    return template


def solve_groups(template: Any, X: Table, groups: ArrayLike, progress: Progress) -> GroupFits:
    if hasattr(X, "tocsr"):
        X = X.tocsr()
    elif column_names(X) is None and not isinstance(X, np.ndarray):
        is_mixed = traits_of(getattr(template, "metric", None)).takes_categories
        X = np.asarray(X, object if is_mixed else None)
    n, _ = check_shape(X.shape, "X")
    keys, order, starts = _partition(groups, n)
    solver = None if hasattr(X, "tocsr") else native_solver(template)
    labels = np.empty(n, np.int32)
    if solver is None:
        models, statuses = _one_by_one(template, X, keys, order, starts, labels, progress)
    else:
        stack = as_dense(X, "X").values.take(order, axis=0)
        batch = stacked_batch(stack, starts)
        fill = solver(template, batch, stack, progress)
        labels[order] = batch.labels
        statuses = [STATUSES[outcome] for outcome in batch.outcomes.tolist()]
        solved = np.flatnonzero(batch.outcomes < N_SOLVED).tolist()
        names = column_names(X)

        def build(number: int) -> Any:
            model = copy.deepcopy(template)
            model.n_features_in_ = stack.shape[1]
            if names and all(isinstance(name, str) for name in names):
                model.feature_names_in_ = np.array(names, object)
            fill(model, number)
            return model

        models = LazyModels({keys[number]: number for number in solved}, build)
    return GroupFits(labels, models, dict(zip(keys, statuses, strict=True)))


def _ranks(column: Any) -> tuple[list[Any], Indices]:
    """The distinct keys in order, and each row's place among them."""
    values = np.asarray(column)
    if values.dtype.kind == "U" and isinstance(column, list | tuple):
        values = np.array(column, object)  # NumPy would make text of the numbers and NaN among it.
    if hasattr(column, "isna"):
        missing = np.asarray(column.isna())
    else:
        missing = (values != values) | (values.dtype == object and np.equal(values, np.array(None)))
    if missing.any():
        raise ValueError(f"groups has no key in row {missing.argmax()}; fill it in or drop the row")
    try:
        if hasattr(column, "factorize"):  # Hashing, where NumPy would sort Python objects.
            import pandas

            places, distinct = pandas.factorize(column, sort=True)
        else:
            distinct, places = encode_values(values)
    except TypeError:
        raise TypeError("groups has keys that cannot be ordered; give them one type") from None
    return list(distinct) if values.dtype.kind in "mM" else distinct.tolist(), places


def _partition(groups: Any, n: int) -> tuple[list[Any], Indices, Indices]:
    """The keys, the rows group after group, and where each group starts among those."""
    if getattr(groups, "nlevels", 1) > 1:
        groups = groups.to_frame(index=False)
    shape, names = np.shape(groups), column_names(groups)
    if shape[:1] != (n,) or len(shape) > 2 or 0 in shape:
        raise ValueError(f"groups has the shape {shape}; give a key for each of the {n} rows of X")
    if len(shape) == 1:
        keys, places = _ranks(groups)
    else:
        columns = [groups[name] for name in names] if names else np.asarray(groups, object).T
        levels, codes = zip(*map(_ranks, columns), strict=True)
        distinct, places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
        keys = [tuple(map(list.__getitem__, levels, row)) for row in distinct.tolist()]
    places = places.ravel().astype(np.min_scalar_type(len(keys)))  # Short keys sort by radix.
    return keys, places.argsort(kind="stable"), np.r_[0, np.bincount(places).cumsum()]


def _take(X: Table, rows: NDArray[Any], pairwise: bool) -> Table:
    if pairwise:
        return X[rows][:, rows] if hasattr(X, "tocsr") else np.asarray(X)[np.ix_(rows, rows)]
    return X.take(rows) if hasattr(X, "take") and column_names(X) is not None else X[rows]


def _status_of(problem: Exception) -> str:
    message = str(problem)
    for phrase, status in [
        ("distinct clusters", "few_distinct_rows"),
        ("did not converge", "not_converged"),
        ("n_samples", "too_few_rows"),
        ("1 sample", "too_few_rows"),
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
    template: Any,
    X: Table,
    keys: list[Any],
    order: Indices,
    starts: Indices,
    labels: Labels,
    progress: Progress,
) -> tuple[Mapping[Any, Any], list[str]]:
    models, statuses, errors = {}, [], list[ValueError]()
    pairwise = get_tags(template).input_tags.pairwise
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        for number, key in enumerate(keys):
            rows, model = order[starts[number] : starts[number + 1]], copy.deepcopy(template)
            seen = len(caught)
            try:
                labels[rows] = model.fit_predict(_take(X, rows, pairwise))
            except ValueError as error:
                labels[rows] = -1
                statuses.append(_status_of(error))
                if statuses[-1].startswith("failed"):
                    errors = errors or [error]
            else:
                models[key] = model
                own = [
                    w.message for w in caught[seen:] if isinstance(w.message, ConvergenceWarning)
                ]
                statuses.append(_status_of(own[0]) if own else "ok")
            if progress:
                progress(starts[number + 1] / starts[-1])
    for other in {
        str(w.message): w for w in caught if w.category is not ConvergenceWarning
    }.values():
        warnings.warn(other.message, stacklevel=4)
    if errors and not models:
        raise errors[0]  # A fault of every group that got so far is one of the parameters or table.
    return models, statuses
