"""Divisive k-means, with scikit-learn's interface."""

import heapq
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from coterie import core
from coterie._estimator import COUNT, StrOptions, atomic_fit
from coterie._progress import progress_bar
from coterie._random import as_generator
from coterie._types import Doubles, Floats, Indices, KMeansResult, Labels, Progress, Seed, Table
from coterie.cluster._centers import StartedClusterer
from coterie.core._kmeans import check_cluster_count
from coterie.core._rows import Rows, as_weights


class _Leaf(NamedTuple):
    priority: float  # The lowest splits next.
    path: tuple[int, ...]  # The sides taken from the root; leaves are numbered in this order.
    members: Indices
    center: Floats
    inertia: float


class BisectingKMeans(StartedClusterer):
    """Top-down clustering for many rows: k-means splits one cluster in two, k - 1 times.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"random", "k-means++"} or callable, default="random"
    n_init : int, default=1
        Starts for each split.
    random_state, max_iter, verbose, tol, copy_x, algorithm, n_jobs
        As in `KMeans`; `tol` is relative to the variance of the cluster being split.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster splits next.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Equal to `predict(X)`, which follows the splits and need not end at the nearest center.
    inertia_ : float
    n_features_in_ : int

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [50]])
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5, 50.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "init": [StrOptions({"k-means++", "random"}), callable],
        "n_init": [COUNT],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "bisecting_strategy": [StrOptions({"biggest_inertia", "largest_cluster"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Callable[..., ArrayLike] = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse. `y` is ignored."""
        rows = self._read(X, reset=True)
        check_cluster_count(self.n_clusters, rows)
        weights = as_weights(sample_weight, rows.shape[0])
        with progress_bar(self.verbose, type(self).__name__) as progress:
            leaves, splits = self._grow(rows, weights, progress)
        self._warn_if_fewer(len(leaves), self.n_clusters, stacklevel=3)
        self.labels_ = np.empty(rows.shape[0], np.int32)
        for label, leaf in enumerate(leaves):
            self.labels_[leaf.members] = label
        # Clusters that could not be made repeat the last center, and stay empty.
        self.cluster_centers_ = np.array(
            [leaves[min(label, len(leaves) - 1)].center for label in range(self.n_clusters)]
        )
        self.inertia_ = sum(leaf.inertia for leaf in leaves)
        # A child is a later split, or -1 - label.
        nodes = {path: place for place, path in enumerate(splits)} | {
            leaf.path: -1 - label for label, leaf in enumerate(leaves)
        }
        self._children = np.array(
            [[nodes[(*path, side)] for side in (0, 1)] for path in splits], int
        )
        self._split_centers = np.array([*splits.values()])
        return self

    def predict(self, X: Table) -> Labels:
        """Each row's cluster, by taking the nearer center at each split."""
        rows = self._read(X, reset=False)
        labels = np.zeros(rows.shape[0], np.int32)
        waiting = [(0, np.arange(rows.shape[0]))] if len(self._children) else []
        while waiting:
            split, members = waiting.pop()
            part = rows.subset(members) if split else rows
            sides, _ = core.nearest_center(part, self._split_centers[split], n_jobs=self.n_jobs)
            for side, child in enumerate(self._children[split]):
                if child < 0:
                    labels[members[sides == side]] = -1 - child
                elif (sides == side).any():
                    waiting.append((child, members[sides == side]))
        return labels

    def transform(self, X: Table) -> Floats:
        """The distance from each row to each center."""
        return core.distance_matrix(
            self._read(X, reset=False), self.cluster_centers_, n_jobs=self.n_jobs
        )

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of `X` about its nearest centers."""
        rows = self._read(X, reset=False)
        return -core.lloyd_step(
            rows, self.cluster_centers_, sample_weight=sample_weight, n_jobs=self.n_jobs
        ).inertia

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _grow(
        self, rows: Rows, weights: Doubles | None, progress: Progress
    ) -> tuple[list[_Leaf], dict[tuple[int, ...], Floats]]:
        """The leaves from left to right, and the two centers of each split by its path."""
        whole = core.kmeans(
            rows, rows.take([0]), sample_weight=weights, max_iter=1, n_jobs=self.n_jobs
        )
        open_leaves, final_leaves = (
            [_Leaf(0, (), np.arange(rows.shape[0]), whole.centers[0], whole.inertia)],
            [],
        )
        splits: dict[tuple[int, ...], Floats] = {}
        halver = _Halver(self, as_generator(self.random_state))
        while open_leaves and len(splits) < self.n_clusters - 1:
            leaf = heapq.heappop(open_leaves)
            part = rows.subset(leaf.members) if leaf.path else rows
            part_weights = None if weights is None else weights[leaf.members]
            fit = (
                halver.halve(part, part_weights)
                if leaf.inertia > 0 and len(leaf.members) > 1
                else None
            )
            if fit is None or fit.n_occupied < 2:
                final_leaves.append(leaf)
                continue
            splits[leaf.path] = fit.centers
            costs = core.nearest_center(part, fit.centers, n_jobs=self.n_jobs)[1]
            inertias = np.bincount(
                fit.labels, costs if part_weights is None else costs * part_weights
            )
            for side in (0, 1):
                members = leaf.members[fit.labels == side]
                size = (
                    len(members) if self.bisecting_strategy == "largest_cluster" else inertias[side]
                )
                heapq.heappush(
                    open_leaves,
                    _Leaf(
                        -size, (*leaf.path, side), members, fit.centers[side], float(inertias[side])
                    ),
                )
            if progress:
                progress(len(splits) / self.n_clusters)
        return sorted(open_leaves + final_leaves, key=lambda leaf: leaf.path), splits


class _Halver(StartedClusterer):
    """Two-means with the starts, and the one generator, of a `BisectingKMeans`."""

    def __init__(self, owner: BisectingKMeans, rng: Seed) -> None:
        self.__dict__.update(
            owner.get_params(deep=False), n_clusters=2, verbose=0, random_state=rng
        )
        self.options = {"max_iter": owner.max_iter, "tol": owner.tol, "n_jobs": owner.n_jobs}

    def halve(self, rows: Rows, weights: Doubles | None) -> KMeansResult:
        self._fit_best_start(rows, weights)
        return self.best

    def _descend(
        self, rows: Rows, centers: Table, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> KMeansResult:
        options: Any = self.options
        return core.kmeans(rows, centers, sample_weight=weights, **options)

    def _warn_if_fewer(self, n_occupied: int, n_clusters: int, stacklevel: int) -> None:
        """A cluster that cannot split is passed over, and only the whole fit may warn."""

    def _publish(self, fit: KMeansResult) -> Self:
        self.best = fit
        return self
