"""k-means and mixtures: our kernels on each block, and their sums added up in a tree."""

from typing import Any, Self

import dask
from sklearn.utils.validation import check_is_fitted

from coterie import cluster, mixture
from coterie._base import atomic_fit
from coterie.core._blockwise import add_moments, add_rows
from coterie.dask._blocks import DaskBlocks
from coterie.dask._predict import predict


class Distributed:
    """A mixin whose per-row methods return a lazy result for a Dask collection."""

    _local_class: Any

    def _on_one_machine(self) -> Any:
        """Return the fitted model as its `coterie` class, without the per-row attributes."""
        local = object.__new__(self._local_class)
        vars(local).update(
            {
                name: value
                for name, value in vars(self).items()
                if not dask.is_dask_collection(value)
            }
        )
        return local

    def _each_row(self, method: str, X: Any) -> Any:
        if dask.is_dask_collection(X):
            return predict(self, X, method=method)
        return getattr(self._on_one_machine(), method)(X)

    def predict(self, X: Any) -> Any:
        """Return the cluster of each row: a lazy Dask array for a Dask collection."""
        return self._each_row("predict", X)


class KMeans(Distributed, cluster.KMeans):
    """`coterie.KMeans` for a Dask array or data frame, with the same parameters.

    From the same `init` array it gives the one-machine answer. `labels_` is a lazy Dask array.

    Parameters
    ----------
    init : {"k-means++", "random"} or array, default="k-means++"
        "k-means++" runs as k-means||. A callable is refused.
    metric : {"euclidean", "cosine"}, default="euclidean"
    n_clusters, n_init, max_iter, tol, verbose, random_state, copy_x, algorithm
        As in `coterie.KMeans`.
    refine, min_size, max_size
        Are refused unless left at their defaults, because they need all rows in memory.
    n_jobs : int, optional
        The threads of one task; by default 1.

    Examples
    --------
    >>> import dask.array
    >>> X = dask.array.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = KMeans(2, init=[[0], [1]]).fit(X)
    >>> model.cluster_centers_.ravel(), model.labels_.compute()
    (array([0.5, 8.5]), array([0, 0, 1, 1], dtype=int32))
    """

    _local_class = cluster.KMeans

    @atomic_fit
    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a Dask array or data frame. `y` is ignored."""
        return self._fit_blocks(DaskBlocks(X, sample_weight, self.n_jobs), X)

    def transform(self, X: Any) -> Any:
        """Return each row's distance to each center."""
        return self._each_row("transform", X)

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these rows."""
        if not dask.is_dask_collection(X):
            return super().score(X, y, sample_weight)
        check_is_fitted(self)
        blocks = DaskBlocks(X, sample_weight, self.n_jobs)
        self._read_columns(X, reset=False)
        return -add_rows(blocks, self.cluster_centers_, self.metric).inertia


class GaussianMixture(Distributed, mixture.GaussianMixture):
    """`coterie.GaussianMixture` for a Dask array or data frame, with the same parameters.

    From the same start it gives the one-machine answer.

    Parameters
    ----------
    n_components, covariance_type, tol, reg_covar, max_iter, n_init, init_params, weights_init
        As in `coterie.GaussianMixture`.
    means_init, precisions_init, random_state, warm_start, verbose, verbose_interval
        As in `coterie.GaussianMixture`.
    n_jobs : int, optional
        The threads of one task; by default 1.

    Examples
    --------
    >>> import dask.array
    >>> X = dask.array.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> GaussianMixture(2, means_init=[[0], [9]], random_state=0).fit(X).means_.ravel()
    array([0.5, 8.5])
    """

    _local_class = mixture.GaussianMixture

    @atomic_fit
    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Fit the rows of a Dask array or data frame. `y` is ignored."""
        return self._fit_blocks(DaskBlocks(X, sample_weight, self.n_jobs), X)

    def predict_proba(self, X: Any) -> Any:
        """Return each component's probability for each row."""
        return self._each_row("predict_proba", X)

    def score_samples(self, X: Any) -> Any:
        """Return the log-density at each row."""
        return self._each_row("score_samples", X)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        if not dask.is_dask_collection(X):
            return super()._log_likelihood(X, sample_weight)
        check_is_fitted(self)
        blocks = DaskBlocks(X, sample_weight, self.n_jobs)
        self._read_columns(X, reset=False)
        return add_moments(blocks, self._mixture()).log_likelihood, blocks.survey.weight
