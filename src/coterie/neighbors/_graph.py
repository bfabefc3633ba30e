"""Graphs of neighbors as sparse matrices, with scikit-learn's interface."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from coterie._base import RANDOM_STATE, RECALL, StrOptions, atomic_fit
from coterie._common import Doubles, Indices, MetricLike, MetricParams, Seed, Table, progress_bar
from coterie.core._join import approximate_graph, join_with, rows_to_search
from coterie.core._neighbors import check_recall, list_selves, nearly_nearest
from coterie.neighbors._search import BYTES_IN_GRAPH, NearestNeighbors, NearestQueries, check_mode


def _search_of(
    X: Table, metric: MetricLike, p: float, params: MetricParams, n_jobs: int | None
) -> Any:
    if not hasattr(X, "kneighbors_graph") and not hasattr(X, "radius_neighbors_graph"):
        return NearestNeighbors(metric=metric, p=p, metric_params=params, n_jobs=n_jobs).fit(X)
    for name, asked in {"metric": metric, "p": p, "metric_params": params}.items():
        if getattr(X, name) != asked:
            raise ValueError(
                f"Got {asked} for {name}, while the estimator has {getattr(X, name)} for the same "
                "parameter. Pass the same value"
            )
    return NearestNeighbors(metric=metric, p=p, metric_params=params, n_jobs=n_jobs).fit(X._fit_X)


def _counts_itself(include_self: bool | str, mode: str) -> bool:
    check_mode(mode)
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', not {include_self!r}")
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


def _own_graph(
    search: NearestQueries,
    k: int,
    mode: str,
    with_self: bool,
    recall: float,
    random_state: Seed,
) -> Any:
    """Return the graph of the fitted rows against themselves."""
    check_recall(recall)
    found: tuple[Indices, Doubles] | None = None
    if isinstance(k, Integral):
        with progress_bar(search.verbose and recall < 1, "kneighbors") as progress:
            found = nearly_nearest(
                search._pairs,
                k - with_self,
                recall,
                random_state,
                search._n_threads(),
                progress,
                search.algorithm,
            )
    if found is None:
        found = search._nearest_among(search._pairs, k, skip_self=not with_self)
        if with_self:
            list_selves(*found)
    elif with_self:
        rows = np.arange(search.n_samples_fit_)
        found = np.column_stack([rows, found[0]]), np.column_stack([0.0 * rows, found[1]])
    return search._graph_of_lists(*found, mode)


def kneighbors_graph(
    X: Table,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: MetricParams = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    recall: float = 1.0,
    random_state: Seed = None,
) -> Any:
    """Return a CSR matrix with entries for each row's `n_neighbors` nearest rows, nearest first.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features), or a fitted search
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row is a neighbor of itself. "auto" means that it is under "connectivity".
    recall : float, default=1.0
        The least share of each row's true neighbors, on average, that the graph must hold. Below 1,
        a large table of many features takes far less than quadratic time. The distances are still
        exact.
    random_state : int, RandomState, Generator or None
        Draws the rows on which the recall is checked.

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [1]], 1, mode="distance").toarray()
    array([[0., 0., 1.],
           [0., 0., 2.],
           [1., 0., 0.]])
    """
    with_self = _counts_itself(include_self, mode)
    search = _search_of(X, metric, p, metric_params, n_jobs)
    return _own_graph(search, n_neighbors, mode, with_self, recall, random_state)


def radius_neighbors_graph(
    X: Table,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: MetricParams = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    recall: float = 1.0,
    random_state: Seed = None,
) -> Any:
    """Return a CSR matrix with an entry for each pair of rows within `radius`, nearest first.

    The other parameters are those of `kneighbors_graph`. Here `recall` is the least share of the
    pairs within `radius` that the graph must hold.

    Examples
    --------
    >>> radius_neighbors_graph([[0], [3], [1]], 1.5).toarray()
    array([[0., 0., 1.],
           [0., 0., 0.],
           [1., 0., 0.]])
    """
    with_self = _counts_itself(include_self, mode)
    search = _search_of(X, metric, p, metric_params, n_jobs)
    check_recall(recall)
    pairs, found = search._pairs, None
    if recall < 1:
        join = join_with(radius, recall, random_state, search._n_threads())
        rows = rows_to_search(pairs.rows, np.arange(pairs.shape[0]), radius)
        found = approximate_graph(pairs, rows, join, with_self=with_self)
    if found is None:
        found = search._within(pairs, radius, BYTES_IN_GRAPH, skip_self=not with_self)
    return search._graph(*found, mode)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NearestQueries):
    """A transformer from rows to their sparse neighbor graph, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    n_neighbors : int, default=5
        A fitted row finds itself. Under "distance" that does not count, so there is one entry more.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As in `NearestNeighbors`.
    recall, random_state
        As in `kneighbors_graph`. They apply to `fit_transform`; `transform` is always exact.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [3], [1]]).transform([[5]]).toarray()
    array([[0., 2., 4.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NearestQueries._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
        "recall": RECALL,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        recall: float = 1.0,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        self._fit_index(X)
        return self

    def transform(self, X: Table) -> Any:
        """Return a CSR matrix with a row for each of `X`, and a column for each fitted row."""
        check_is_fitted(self)
        return self.kneighbors_graph(X, self._n_entries(), self.mode)

    def fit_transform(self, X: Table, y: object = None) -> Any:
        """Fit, and return the graph of the rows against themselves."""
        self.fit(X)
        return _own_graph(self, self._n_entries(), self.mode, True, self.recall, self.random_state)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _n_entries(self) -> int:
        return self.n_neighbors + (self.mode == "distance")
