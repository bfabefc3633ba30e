"""Stored rows and the queries on them, with scikit-learn's interface."""

import itertools
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    Estimator,
    HasMethods,
    Interval,
    Shapes,
    StrOptions,
    as_configured,
    atomic_fit,
    check_metric,
    check_stored_rows,
    effective_metric,
    stored_rows,
    tag_metric,
    training_pairs,
)
from coterie._common import (
    Doubles,
    Flags,
    Indices,
    MetricLike,
    MetricParams,
    RadiusNeighbors,
    Table,
    progress_bar,
)
from coterie.core._data import Rows
from coterie.core._metric import Pairs, pair_up
from coterie.core._neighbors import ALGORITHMS, build_tree, find_nearest, find_within, suits_tree

# The memory that each neighbor within a radius takes, in a CSR matrix and in arrays of arrays.
BYTES_IN_GRAPH, _BYTES_IN_LISTS = 12, 20


class NeighborsEstimator(Estimator):
    """What the estimators of this package share: fitting the index."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions(set(ALGORITHMS))],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [*METRIC, HasMethods(["pairwise"])],
        "metric_params": [dict, None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    _kept_rows = ("_fit_X",)
    _derived: ClassVar[tuple[str, ...]] = ("_pairs", "_stored", "_tree")

    algorithm: str
    p: float | None
    metric: MetricLike
    metric_params: MetricParams
    verbose: int

    def __sklearn_tags__(self) -> Tags:
        return tag_metric(super().__sklearn_tags__(), self.metric)

    def _fit_index(self, X: Table) -> None:
        n_threads = self._n_threads()
        if hasattr(X, "_fit_X") or hasattr(X, "query_radius"):  # A fitted search, or a KDTree.
            X = X._fit_X if hasattr(X, "_fit_X") else np.asarray(X.data)
        rows = self._read_for(self.metric, self.metric_params, X, reset=True)
        metric, params = effective_metric(self.metric, self.p, self.metric_params)
        pairs = training_pairs(rows, metric, params, n_threads)
        self._metric, self._fit_X = pairs.metric, rows.stored()
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_samples_fit_ = rows.shape[0]
        self._index(rows, pairs, n_threads)

    def _index(self, rows: Rows, pairs: Pairs, n_threads: int) -> None:
        self._pairs = pairs
        # `pairs` may have renumbered the sparse features, so later queries need the original rows.
        self._stored = (
            pairs.metric.prepare(rows, "X", n_threads) if rows.is_sparse else pairs.columns
        )
        self._tree = (
            build_tree(self._stored, n_threads)
            if suits_tree(pairs, self.algorithm, searching=True)
            else None
        )

    def _rebuild(self) -> None:
        metric, n_threads = self._metric, self._n_threads()
        rows = stored_rows(metric, self._fit_X, n_threads)
        self._index(rows, pair_up(metric, metric.prepare(rows, "X", n_threads), None), n_threads)

    def _pairs_for(self, X: Table | None) -> Pairs:
        check_is_fitted(self)
        if X is None:
            return self._pairs
        metric = self._pairs.metric
        rows = self._read_for(self.metric, self.metric_params, X, reset=False)
        return pair_up(metric, metric.prepare(rows, "X", self._n_threads()), self._stored)

    def _graph(self, indptr: Indices, indices: Any, distances: Doubles, mode: str) -> Any:
        if mode == "connectivity":
            distances.fill(1)
        # SciPy keeps 64-bit indices if either array has them, and much of its C takes only 32.
        index_type = np.int32 if len(indices) < 2**31 else np.int64
        arrays = (
            distances,
            indices.astype(index_type, copy=False),
            indptr.astype(index_type, copy=False),
        )
        return as_configured(scipy.sparse.csr_array(arrays, (len(indptr) - 1, self.n_samples_fit_)))

    def _check_state(self, state: Shapes) -> None:
        state.count("n_samples_fit_", "n", least=1)
        measure = check_metric(state)
        check_stored_rows(state, "_fit_X", "n", measure)
        state.table("_fit_X", "nd", finite=False)


class NearestQueries(NeighborsEstimator):
    """The methods that find the k nearest neighbors."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsEstimator._parameter_constraints,
        "n_neighbors": [COUNT, None],
    }
    n_neighbors: int

    def kneighbors(
        self, X: Table | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Doubles, Indices] | Indices:
        """Return the distances and indices of each row's nearest fitted rows, nearest first.

        Ties go to the lower index. Without `X` the queries are the fitted rows, and none finds
        itself.
        """
        indices, distances = self._nearest(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Table | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR matrix of ones, or with `mode="distance"` of distances."""
        check_mode(mode)
        return self._graph_of_lists(*self._nearest(X, n_neighbors), mode)

    def _nearest(self, X: Table | None, n_neighbors: int | None = None) -> tuple[Indices, Doubles]:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return self._nearest_among(self._pairs_for(X), k, skip_self=X is None)

    def _nearest_among(self, pairs: Pairs, k: int, *, skip_self: bool) -> tuple[Indices, Doubles]:
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        with progress_bar(self.verbose, "kneighbors") as progress:
            return find_nearest(
                pairs, self._tree, k, self._n_threads(), progress, skip_self=skip_self
            )

    def _graph_of_lists(self, indices: Indices, distances: Doubles, mode: str) -> Any:
        indptr = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(indptr, indices.ravel(), distances.ravel(), mode)


class RadiusQueries(NeighborsEstimator):
    """The methods that find the neighbors within a radius."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsEstimator._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }
    radius: float

    def radius_neighbors(
        self,
        X: Table | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return arrays of the distances and indices of the fitted rows within each row's radius.

        They are always ordered by (distance, index), whatever `sort_results` is.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._within(self._pairs_for(X), radius, _BYTES_IN_LISTS, skip_self=X is None)
        indices = split_by_query(found.indices.astype(np.intp), found.indptr)
        return (
            (split_by_query(found.distances, found.indptr), indices) if return_distance else indices
        )

    def radius_neighbors_graph(
        self,
        X: Table | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of ones, or of distances, as `mode` says."""
        check_mode(mode)
        return self._graph(
            *self._within(self._pairs_for(X), radius, BYTES_IN_GRAPH, skip_self=X is None), mode
        )

    def _within(
        self, pairs: Pairs, radius: float | None, bytes_each: int, *, skip_self: bool
    ) -> RadiusNeighbors:
        reach = self.radius if radius is None else radius
        radii = None if np.ndim(reach) == 0 else _as_radii(reach, pairs.shape[0])
        with progress_bar(self.verbose, "radius_neighbors") as progress:
            found = find_within(
                pairs,
                self._tree,
                reach if radii is None else float(radii.max()),
                self._n_threads(),
                progress,
                skip_self=skip_self,
                bytes_each=bytes_each,
            )
        if radii is None:
            return found
        return kept_neighbors(found, found.distances <= radii.repeat(np.diff(found.indptr)))


def kept_neighbors(found: RadiusNeighbors, kept: Flags) -> RadiusNeighbors:
    indptr = np.r_[0, kept.cumsum()][found.indptr]
    return RadiusNeighbors(indptr, found.indices[kept], found.distances[kept])


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )


class NearestNeighbors(NearestQueries, RadiusQueries):
    """Exact k-nearest and radius queries.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
        A row at exactly this distance is a neighbor.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Never affects the result. Both tree names mean the k-d tree, where the metric allows it.
    leaf_size : int, default=30
        Has no effect.
    metric : str or callable, default="minkowski"
        Any metric of `pairwise_distances`. With "precomputed", a sparse matrix is a graph whose
        absent entries are not neighbors.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, optional
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar for each query.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]]).kneighbors([[3, 0]])
    (array([[3., 4.]]), array([[0, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NearestQueries._parameter_constraints,
        **RadiusQueries._parameter_constraints,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Index the rows of `X`. C-ordered float input is kept by reference. `y` is ignored."""
        self._fit_index(X)
        return self


def _as_radii(given: Any, n_queries: int) -> Doubles:
    radii = np.asarray(given, np.float64)
    if radii.shape != (n_queries,) or not (radii >= 0).all():
        raise ValueError(
            f"radius must be a number of at least 0, or one for each of the {n_queries} queries"
        )
    return radii


def split_by_query(values: Any, indptr: Indices) -> Any:
    """Return a ragged result in scikit-learn's form: an array with one array for each query."""
    views = (values[start:end] for start, end in itertools.pairwise(indptr.tolist()))
    return np.fromiter(views, object, len(indptr) - 1)
