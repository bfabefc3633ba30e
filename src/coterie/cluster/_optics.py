"""OPTICS, with scikit-learn's interface."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    Estimator,
    HasMethods,
    Interval,
    RealNotInt,
    Shapes,
    StrOptions,
    atomic_fit,
    effective_metric,
    tag_metric,
    training_pairs,
)
from coterie._common import MetricLike, MetricParams, Table, progress_bar
from coterie.core._data import MAX_LENGTH
from coterie.core._density import cut_reachability, run_optics, valleys
from coterie.core._neighbors import ALGORITHMS

_DISTANCE = Interval(Real, 0, None, closed="both")
_SIZE = [Interval(Integral, 2, None, closed="left"), Interval(RealNotInt, 0, 1, closed="both")]


def _row_count(size: float, name: str, n: int) -> int:
    count = int(size) if size > 1 else max(2, int(size * n))
    if count > n:
        raise ValueError(
            f"{name} must be no greater than the number of samples ({n}). Got {count}; "
            f"lower it, as n_samples={n}"
        )
    return count


class OPTICS(ClusterMixin, Estimator):
    """An ordering of the rows in which clusters of any density are valleys of reachability.

    Parameters
    ----------
    min_samples : int, or float for a share of the rows; default=5
        A row's core distance is the radius that holds this many rows, itself included.
    max_eps : float, default=inf
        Rows farther apart than this are not neighbors. A small value saves time.
    metric, p, metric_params, algorithm, leaf_size, n_jobs, verbose
        As in `DBSCAN`.
    cluster_method : {"xi", "dbscan"}, default="xi"
        Take the valleys with steep sides, or cut the plot at the height `eps`.
    eps : float, optional
        By default `max_eps`.
    xi : float, default=0.05
        A step is steep if the reachability changes by this share.
    predecessor_correction : bool, default=True
        Drop a valley's last rows if they were reached from outside it.
    min_cluster_size : int or float, optional
        By default `min_samples`.
    memory
        Has no effect.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The innermost clusters; -1 is noise.
    ordering_, reachability_, core_distances_, predecessor_ : arrays of shape (n_samples,)
        The last three are indexed by row. Of rows with equal reachability, the lowest comes first.
    cluster_hierarchy_ : array of shape (n_clusters, 2)
        Under "xi", each valley's first and last index in `ordering_`.

    Examples
    --------
    >>> OPTICS(min_samples=2).fit([[0], [1], [2], [20], [21], [22]]).labels_
    array([0, 0, 0, 1, 1, 1])
    """

    _method = "optics"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "min_samples": _SIZE,
        "max_eps": [_DISTANCE],
        "metric": METRIC,
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "cluster_method": [StrOptions({"xi", "dbscan"})],
        "eps": [_DISTANCE, None],
        "xi": [Interval(Real, 0, 1, closed="both")],
        "predecessor_correction": ["boolean"],
        "min_cluster_size": [*_SIZE, None],
        "algorithm": [StrOptions(set(ALGORITHMS))],
        "leaf_size": [COUNT],
        "memory": [str, HasMethods("cache"), None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: MetricParams = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: object = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Order and cluster the rows of `X`. `y` is ignored."""
        n_threads, eps = self._n_threads(), self.max_eps if self.eps is None else self.eps
        if self.cluster_method == "dbscan" and eps > self.max_eps:
            raise ValueError(
                f"Specify an epsilon smaller than {self.max_eps}. Got {eps}. Lower eps, or raise "
                "max_eps"
            )
        rows = self._read_for(self.metric, self.metric_params, X, reset=True)
        p = None if "p" in (self.metric_params or {}) else self.p
        pairs = training_pairs(
            rows, *effective_metric(self.metric, p, self.metric_params), n_threads
        )
        min_samples = _row_count(self.min_samples, "min_samples", rows.shape[0])
        min_size = _row_count(
            self.min_cluster_size or min_samples, "min_cluster_size", rows.shape[0]
        )
        with progress_bar(self.verbose, "OPTICS") as progress:
            found = run_optics(
                pairs, min_samples, self.max_eps, self.algorithm, n_threads, progress
            )
        self.ordering_, self.core_distances_, self.reachability_, self.predecessor_ = found
        if np.isinf(found.reachability).all():
            warnings.warn(
                "All reachability values are inf. Set a larger max_eps: now every row is noise",
                stacklevel=3,
            )
        self.__dict__.pop("cluster_hierarchy_", None)
        if self.cluster_method == "dbscan":
            self.labels_ = cut_reachability(found, eps)
        else:
            self.labels_, self.cluster_hierarchy_ = valleys(
                found, self.xi, min_samples, min_size, correct_ends=self.predecessor_correction
            )
        return self

    def __sklearn_tags__(self) -> Tags:
        return tag_metric(super().__sklearn_tags__(), self.metric)

    def _check_state(self, state: Shapes) -> None:
        n = len(state.indices("labels_", "n", -1, MAX_LENGTH))
        state.indices("ordering_", "n", 0, n)
        state.array("reachability_", "doubles", "n", finite=False)
