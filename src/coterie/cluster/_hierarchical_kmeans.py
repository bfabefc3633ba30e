"""k-means for thousands to millions of centers."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    RECALL,
    Shapes,
    StrOptions,
    atomic_fit,
    require,
)
from coterie._common import CellTree, Doubles, Floats, Labels, Seed, Table, progress_bar
from coterie.cluster._centers import CenterClusterer
from coterie.core._cells import MOST_LEVELS
from coterie.core._data import as_weights
from coterie.core._hierarchical_kmeans import label_rows
from coterie.core._kmeans import costs_in_metric, kmeans_rows, weighted_total


class HierarchicalKMeans(CenterClusterer):
    """k-means for thousands to millions of centers, at a cost that grows slowly with their number.

    It splits the rows top-down into a tree of cells, whose leaves are the clusters. Lloyd steps
    then improve all centers together, and in these a row meets only the centers of nearby cells.
    Dense rows of any type, such as a memory map of float16, are read without a copy.

    Parameters
    ----------
    n_clusters : int, default=8
        No cluster is left empty, unless there are fewer distinct rows than clusters.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine" the centers are unit vectors, as in `KMeans`.
    max_iter : int, default=1
        The number of passes over the rows that the Lloyd steps may take. The first steps use
        samples, so one pass can hold several. More passes give a lower inertia: after 20 it is
        about 1% above that of `KMeans`.
    recall : float, default=0.95
        The least share of rows that get their truly nearest center, in `labels_` and `predict`.
        Each search checks that on a sample of its rows. At 1 all labels are exact.
    balanced : bool, default=False
        Whether to keep every cluster between half and twice the mean number of rows. Rows that
        would break these limits get another label in `labels_` than their nearest center's.
        `predict` knows no limits.
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int or None, default=None
        The number of threads; by default, all cores. The result does not depend on it.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
    upper_centers_ : list of arrays of shape (n_cells, n_features)
        The centers of each level above the clusters, from the top down. A cell has about 32
        children. With at most 256 clusters there is no upper level.
    upper_labels_ : int32 array of shape (n_clusters, n_upper_levels)
        Each cluster's cell in each upper level.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to the centers of `labels_`.
    n_iter_ : int
        The number of passes that were begun.
    n_features_in_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20_000, 32))
    >>> model = HierarchicalKMeans(1000, random_state=0).fit(X)
    >>> len(np.unique(model.labels_)), model.upper_labels_.shape
    (1000, (1000, 1))
    """

    _method = "hierarchical"
    _reads_compact = True
    _is_for_millions = True  # The command line gives it float16 embeddings as they are.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "max_iter": [COUNT],
        "recall": RECALL,
        "balanced": ["boolean"],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        max_iter: int = 1,
        recall: float = 0.95,
        balanced: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.max_iter = max_iter
        self.recall = recall
        self.balanced = balanced
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the dense rows of `X`. `y` is ignored."""
        rows = self._read(X, reset=True, accept_sparse=False)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            fit = core.hierarchical_kmeans(
                rows,
                self.n_clusters,
                sample_weight=sample_weight,
                metric=self.metric,
                max_iter=self.max_iter,
                recall=self.recall,
                balanced=self.balanced,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        self._warn_if_fewer(fit.n_occupied, self.n_clusters, stacklevel=3)
        self.labels_, self.inertia_, self.n_iter_ = fit.labels, fit.inertia, fit.n_iter
        self._store_tree(fit.tree)
        return self

    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Table) -> Labels:
        """Return each row's center, which is the nearest for at least the share `recall`."""
        return self._label(X)[0]

    def transform(self, X: Table) -> Floats:
        """Return the distance from each row to each center."""
        rows = self._read(X, reset=False, accept_sparse=False)
        return core.distance_matrix(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the centers that `predict` gives."""
        _, costs = self._label(X)
        return -weighted_total(costs, as_weights(sample_weight, len(costs)))

    def _label(self, X: Table) -> tuple[Labels, Doubles]:
        n_threads = self._n_threads()
        rows = kmeans_rows(self._read(X, reset=False, accept_sparse=False), self.metric, n_threads)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            labels, squared = label_rows(rows, self._tree(), self.recall, n_threads, progress)
        return labels, costs_in_metric(squared, rows)

    def _store_tree(self, tree: CellTree) -> None:
        *self.upper_centers_, self.cluster_centers_ = tree.centers
        cells = np.arange(len(self.cluster_centers_), dtype=np.int32)
        self.upper_labels_ = np.empty((len(cells), len(tree.parents)), np.int32)
        for level in reversed(range(len(tree.parents))):
            cells = self.upper_labels_[:, level] = tree.parents[level][cells]

    def _tree(self) -> CellTree:
        centers = [*self.upper_centers_, self.cluster_centers_]
        paths = [*self.upper_labels_.T, np.arange(len(self.cluster_centers_))]
        parents = [np.zeros(len(level), np.int32) for level in centers[1:]]
        for level, own in enumerate(parents):
            own[paths[level + 1]] = paths[level]
        return CellTree([np.ascontiguousarray(level) for level in centers], parents)

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        levels = self.upper_centers_
        require(isinstance(levels, list) and len(levels) < MOST_LEVELS, "upper_centers_ is no tree")
        paths = state.array("upper_labels_", "integers", f"k{len(levels)}")
        for centers, cells in zip(levels, paths.T, strict=True):
            count = len(state.check("upper_centers_", centers, "floats", "*d"))
            require(np.array_equal(np.unique(cells), np.arange(count)), "upper_labels_ is no tree")
        for own, above in zip(self._tree().parents, levels, strict=True):
            require(len(np.unique(own)) == len(above), "upper_labels_ is no tree")
