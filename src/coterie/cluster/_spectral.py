"""Spectral clustering, with scikit-learn's interface."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from coterie._base import (
    COUNT,
    N_JOBS,
    NOT_NEGATIVE,
    RANDOM_STATE,
    RECALL,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    as_configured,
    atomic_fit,
    training_pairs,
)
from coterie._common import (
    Doubles,
    Indices,
    KernelLike,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
)
from coterie.cluster._kmeans import KMeans
from coterie.core._data import Rows, as_rows, require_memory
from coterie.core._graph import (
    CollapsedGraph,
    as_graph,
    collapsed_graph,
    embed_graph,
    labels_by_pivots,
    labels_by_rotation,
    listing_graph,
)
from coterie.core._metric import Pairs
from coterie.core._neighbors import find_nearest, nearly_nearest, tree_for
from coterie.metrics import pairwise_kernels

_GIVEN = ("precomputed", "precomputed_nearest_neighbors")
_KERNELS = (
    "additive_chi2",
    "chi2",
    "cosine",
    "laplacian",
    "linear",
    "poly",
    "polynomial",
    "rbf",
    "sigmoid",
)


def _mean_with_transpose(listed: Any) -> Any:
    return 0.5 * (listed + listed.T)


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters of the leading eigenvectors of a graph: a relaxed normalized cut.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {"arpack", "lobpcg", "amg"}, optional
        Has no effect: there is one solver.
    n_components : int, optional
        The number of eigenvectors; by default `n_clusters`.
    random_state : int, RandomState, Generator or None
    n_init : int, default=10
        The number of initializations of k-means.
    gamma, degree, coef0 : float
        For the kernels that have them.
    affinity : str or callable, default="rbf"
        A kernel of `pairwise_kernels`, which needs memory for two n x n tables;
        "nearest_neighbors", which needs no such table; "precomputed" for weights; or
        "precomputed_nearest_neighbors" for distances.
    n_neighbors : int, default=10
        The number of neighbors, including the row itself. Equal rows are one weighted node.
    eigen_tol : float or "auto", default="auto"
        The largest residual of an eigenvector. "auto" follows the gaps of the spectrum.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
    kernel_params : dict, optional
        For a callable `affinity`.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : bool, default=False
        Show a progress bar.
    recall : float, default=1.0
        For "nearest_neighbors", as in `kneighbors_graph`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    affinity_matrix_ : array or sparse matrix of shape (n_samples, n_samples)
    n_features_in_ : int

    Examples
    --------
    >>> labels = SpectralClustering(2, gamma=0.2, random_state=0).fit_predict([[0], [1], [5], [6]])
    >>> labels == labels[0]
    array([ True,  True, False, False])
    """

    _method = "spectral"
    _comparison = (5, lambda n, d, dense: 30 <= n <= 50_000)
    # A file can have too many rows for an n x n table.
    _flag_defaults: ClassVar[dict[str, Any]] = {"affinity": "nearest_neighbors"}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "eigen_solver": [StrOptions({"arpack", "lobpcg", "amg"}), None],
        "n_components": [COUNT, None],
        "random_state": RANDOM_STATE,
        "n_init": [COUNT],
        "gamma": [NOT_NEGATIVE],
        "affinity": [callable, StrOptions({*_KERNELS, *_GIVEN, "nearest_neighbors"})],
        "n_neighbors": [COUNT],
        "eigen_tol": [NOT_NEGATIVE, StrOptions({"auto"})],
        "assign_labels": [StrOptions({"kmeans", "discretize", "cluster_qr"})],
        "degree": [NOT_NEGATIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "kernel_params": [dict, None],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        "recall": RECALL,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: KernelLike = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
        recall: float = 1.0,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored."""
        n_threads, rng = self._n_threads(), as_generator(self.random_state)
        rows = self._read(X, reset=True, compact=self.affinity == "nearest_neighbors")
        n, d = rows.shape
        if n < max(2, self.n_clusters):
            raise ValueError(
                f"n_samples={n} should be >= n_clusters={self.n_clusters}, and at least 2. Ask for "
                "fewer clusters"
            )
        if n == d and self.affinity not in _GIVEN:
            warnings.warn(
                "The spectral clustering API has changed. X is square, but its rows are read as "
                "points; if it is an affinity matrix, set affinity='precomputed'",
                stacklevel=3,
            )
        tol = 0.0 if self.eigen_tol == "auto" else float(self.eigen_tol)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            collapsed = self._set_affinities(rows, rng, part_of(progress, 0, 0.5))
            count, late = self.n_components or self.n_clusters, part_of(progress, 0.5, 0.9)
            if collapsed is None:
                is_given = self.affinity == "precomputed" or callable(self.affinity)
                graph = (
                    as_graph(self.affinity_matrix_, n_threads)
                    if is_given
                    else as_rows(self.affinity_matrix_, "X", n_threads)
                )
                embedding = embed_graph(graph, count, tol, rng, n_threads, late)
            else:
                graph = as_rows(_mean_with_transpose(collapsed.listed), "X", n_threads)
                count = min(count, graph.shape[0])
                embedding = embed_graph(graph, count, tol, rng, n_threads, late, keep_loops=True)
                embedding = embedding[collapsed.distinct.inverse]
            self.labels_ = self._labels(embedding, rng)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in _GIVEN
        return tags

    def _set_affinities(self, rows: Rows, rng: Seed, progress: Progress) -> CollapsedGraph | None:
        """Set `affinity_matrix_`. Return the graph of distinct rows, if that is the one to cut."""
        if self.affinity not in ("nearest_neighbors", "precomputed_nearest_neighbors"):
            self.affinity_matrix_ = self._affinities(rows)
            return None
        n, k, n_threads = rows.shape[0], self.n_neighbors, self._n_threads()
        metric = "euclidean" if self.affinity == "nearest_neighbors" else "precomputed"
        pairs = training_pairs(rows, metric, None, n_threads)
        collapsed = collapsed_graph(pairs, k - 1, self.recall, rng, n_threads, progress)
        if collapsed is None:
            listed = listing_graph(self._neighbors(pairs, rng, progress), n)
        else:
            listed = collapsed.among_all_rows() + scipy.sparse.eye_array(n)
        self.affinity_matrix_ = as_configured(_mean_with_transpose(listed))
        return collapsed

    def _affinities(self, rows: Rows) -> Any:
        n = rows.shape[0]
        if self.affinity == "precomputed":
            return as_configured(rows.matrix()) if rows.is_sparse else rows.matrix()
        require_memory(
            16 * n * n, f"The affinities of {n:,} rows", "use affinity='nearest_neighbors'"
        )
        params = dict(self.kernel_params or {})
        if not callable(self.affinity):
            params |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        points = rows.matrix().astype(np.float64, copy=False)
        return pairwise_kernels(
            points, metric=self.affinity, filter_params=True, n_jobs=self.n_jobs, **params
        )

    def _neighbors(self, pairs: Pairs, rng: Seed, progress: Progress) -> Indices:
        k, n_threads = self.n_neighbors, self._n_threads()
        if found := nearly_nearest(pairs, k - 1, self.recall, rng, n_threads, progress):
            return np.column_stack([np.arange(pairs.shape[0]), found[0]])
        return find_nearest(pairs, tree_for(pairs, "auto", n_threads), k, n_threads, progress)[0]

    def _labels(self, embedding: Doubles, rng: Seed) -> Any:
        if self.assign_labels == "cluster_qr":
            return labels_by_pivots(embedding, self._n_threads())
        if self.assign_labels == "discretize":
            return labels_by_rotation(embedding, rng, self._n_threads())
        # A node with tiny affinities lies very far out, and k-means has to square that.
        embedding /= max(np.abs(embedding).max(), np.finfo(np.float64).tiny)
        model = KMeans(self.n_clusters, n_init=self.n_init, random_state=rng, n_jobs=self.n_jobs)
        return model.fit(embedding).labels_

    def _check_state(self, state: Shapes) -> None:
        state.array("labels_", "integers", "n")
        state.table("affinity_matrix_", "nn")
