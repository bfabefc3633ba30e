"""Leiden clustering of rows by their neighbor graph, or of a graph that is given."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coterie import core
from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    RANDOM_STATE,
    RECALL,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    as_fitted,
    atomic_fit,
    check_metric,
    check_stored_rows,
    pairs_with_stored,
    require,
    tag_metric,
    training_pairs,
)
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    Levels,
    MetricLike,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
)
from coterie.core._data import MAX_LENGTH, Rows
from coterie.core._density import NOISE
from coterie.core._graph import (
    Wanted,
    check_wanted,
    collapsed_graph,
    collapsed_votes,
    join_directions,
    levels_of,
    listing_graph,
)
from coterie.core._metric import Metric
from coterie.core._neighbors import find_nearest, nearest_others, tree_for


class Leiden(ClusterMixin, Estimator):
    """Connected communities of high modularity in the graph of nearest rows. It needs no k.

    Parameters
    ----------
    n_neighbors : int, default=15
        It counts the row itself. Two rows have an edge of weight 1 if either lists the other. Equal
        rows are one weighted node, and always share a label.
    resolution : float, default=1.0
        Higher values give more and smaller clusters.
    n_clusters : int or None, default=None
        Find exactly this many clusters. The search for a resolution starts at `resolution`.
    min_cluster_size : int or None, default=None
        A community with fewer rows joins its best neighbor, at every level. None sets no limit,
        except that `n_clusters` then avoids clusters below a tenth of the mean size.
    n_levels : int, default=1
        The number of columns of `levels_`. It does not change `labels_`.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        With "precomputed", `X` is a symmetric matrix of weights, sparse or dense.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`.
    recall : float, default=0.95
        As in `kneighbors_graph`.
    random_state : int, RandomState, Generator or None
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Numbered by decreasing size. A node with no edge is a cluster of its own.
    levels_ : array of shape (n_samples, n_levels)
        The first column is `labels_`. Each later one splits the clusters of the one before, and is
        also numbered by decreasing size.
    resolution_ : float
        The resolution that gave `labels_`, which is `resolution` unless `n_clusters` is set.
    modularity_ : float
        The modularity of `labels_` at that resolution.
    n_features_in_ : int

    Examples
    --------
    >>> model = Leiden(3, random_state=0).fit([[0], [1], [2], [30], [31], [32], [33]])
    >>> model.labels_, model.predict([[4], [25]])
    (array([1, 1, 1, 0, 0, 0, 0]), array([1, 0]))
    """

    _metric: Metric | None
    _training_rows: Any
    # If rows were repeated, only the distinct ones are kept. These are their indices and copies.
    _firsts: Indices | None
    _counts: Indices | None
    _method = "leiden"
    _comparison = (7, lambda n, d, dense: 30 <= n <= 1_000_000)
    # The page of a report shows the second level.
    _topic_defaults: ClassVar[dict[str, Any]] = {"metric": "cosine", "n_levels": 2}
    _kept_rows = ("_training_rows",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "resolution": [Interval(Real, 0, 1e100, closed="both")],
        "n_clusters": [COUNT, None],
        "min_cluster_size": [COUNT, None],
        "n_levels": [COUNT],
        "affinity": [StrOptions({"nearest_neighbors", "precomputed"})],
        "metric": METRIC,
        "recall": RECALL,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        resolution: float = 1.0,
        n_clusters: int | None = None,
        min_cluster_size: int | None = None,
        n_levels: int = 1,
        affinity: str = "nearest_neighbors",
        metric: MetricLike = "euclidean",
        recall: float = 0.95,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.resolution = resolution
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.n_levels = n_levels
        self.affinity = affinity
        self.metric = metric
        self.recall = recall
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Cluster the rows of `X`, which are kept for `predict`. `y` is ignored."""
        self._metric = self._training_rows = self._firsts = self._counts = None
        with progress_bar(self.verbose, type(self).__name__) as progress:
            if self.affinity == "precomputed":
                found = core.leiden_levels(
                    self._read(X, reset=True),
                    self.resolution,
                    n_clusters=self.n_clusters,
                    min_cluster_size=self.min_cluster_size,
                    n_levels=self.n_levels,
                    random_state=self.random_state,
                    n_jobs=self.n_jobs,
                    progress=progress,
                )
            else:
                found = self._fit_rows(self._read_for(self.metric, None, X, reset=True), progress)
        self.levels_, self.modularity_, self.resolution_ = found
        self.labels_ = self.levels_[:, 0].copy()
        return self

    def _fit_rows(self, rows: Rows, progress: Progress) -> Levels:
        n_threads, rng, n = self._n_threads(), as_generator(self.random_state), rows.shape[0]
        wanted = Wanted(self.resolution, self.n_clusters, self.min_cluster_size, self.n_levels)
        check_wanted(wanted, n, n)
        pairs = training_pairs(rows, self.metric, None, n_threads)
        self._metric, self._n_voters = pairs.metric, min(self.n_neighbors, n)
        early, late, k = part_of(progress, 0, 0.8), part_of(progress, 0.8, 1), self._n_voters - 1
        collapsed = collapsed_graph(pairs, k, self.recall, rng, n_threads, early)
        if self.metric != "precomputed":
            kept = rows if collapsed is None else rows.subset(collapsed.distinct.firsts)
            self._training_rows = kept.stored()
        if collapsed is not None:
            self._firsts, inverse, self._counts = collapsed.distinct
            graph = join_directions(collapsed.listed, n_threads)._replace(counts=self._counts)
        else:
            neighbors = np.empty((1, 0), np.int64)
            if n > 1:
                neighbors = nearest_others(pairs, k, self.recall, rng, n_threads, early)[0]
            graph = join_directions(listing_graph(neighbors, n, bool), n_threads)
            del neighbors

        def search(nodes: Indices, count: int) -> tuple[Indices, Doubles]:
            among = pairs.among(nodes if self._firsts is None else self._firsts[nodes])
            return nearest_others(among, count, 1.0, None, n_threads)

        # A sparse table of distances says nothing of the rows that it does not join.
        has_distances = self.metric != "precomputed" or not rows.is_sparse
        found = levels_of(graph, wanted, search if has_distances else None, rng, n_threads, late)
        return found if collapsed is None else found._replace(labels=found.labels[inverse])

    def predict(self, X: Table) -> Indices:
        """Return the most common label among each row's `n_neighbors` nearest fitted rows.

        Ties go to the lowest label. Equal rows vote as one, except for a row that is much nearer to
        them than to any other. With `affinity="precomputed"`, `X` has the weights from new nodes to
        the fitted ones, and those are the votes. A new node with no edge gets -1.
        """
        return self._predict(X, 1)[:, 0]

    def predict_levels(self, X: Table) -> Indices:
        """Return each row's label at every level, nested like `levels_`.

        The first column is the answer of `predict`. At each later level, only those neighbors vote
        that lie in the cluster which won the level before.
        """
        return self._predict(X, None)

    def _predict(self, X: Table, n_levels: int | None) -> Indices:
        check_is_fitted(self)
        if self._metric is None:
            votes = scipy.sparse.csr_array(self._read(X, reset=False).matrix())
            if votes.data.min(initial=0) < 0:
                raise ValueError("Negative values in data passed to X as weights; clip them at 0")
        else:
            rows = self._read_for(self.metric, None, X, reset=False)
            votes = self._votes_for(rows, self._metric)
        # Ties go by the numbers of the fit, even if the clusters have been renumbered since.
        voters = slice(None) if self._firsts is None else self._firsts
        levels = as_fitted(self).levels_[voters, :n_levels]
        chosen = _typical_voters(votes, levels)
        return np.where(chosen[:, None] < 0, NOISE, self.levels_[voters, :n_levels][chosen])

    def _votes_for(self, rows: Rows, metric: Metric) -> Any:
        n_threads = self._n_threads()
        indices = self._firsts if self._training_rows is None else None
        pairs = pairs_with_stored(metric, rows, self._training_rows, indices, n_threads)
        tree, k = tree_for(pairs, "auto", n_threads), self._n_voters
        neighbors, distances = find_nearest(pairs, tree, min(k, pairs.shape[1]), n_threads)
        if self._counts is None:
            return listing_graph(neighbors, len(self.labels_))
        return collapsed_votes(neighbors, distances, self._counts, k)

    def _predict_from_means(self, means: Floats, groups: list[Indices]) -> None:
        """Forget the fitted rows. A new row then gets the labels of the nearest group's mean."""
        self._training_rows, self._n_voters = means, 1
        self._firsts = np.array([rows[0] for rows in groups], np.int64)
        self._counts = np.array([len(rows) for rows in groups], np.int64)

    def __sklearn_tags__(self) -> Tags:
        is_graph = self.affinity == "precomputed"
        return tag_metric(super().__sklearn_tags__(), "precomputed" if is_graph else self.metric)

    def _check_state(self, state: Shapes) -> None:
        state.indices("labels_", "n", 0, MAX_LENGTH)
        n = state.lengths["n"]
        require(n > 0 and self.labels_.max() < n, "labels_ has more clusters than rows")
        levels = state.indices("levels_", "n*", 0, n)
        require(np.array_equal(levels[:, :1].ravel(), self.labels_), "levels_ lacks labels_")
        state.lengths["m"] = n
        if self._firsts is not None or self._counts is not None:
            require(self._metric is not None, "a given graph has no distinct rows")
            state.lengths["m"] = len(state.indices("_firsts", "*", 0, n))
            require(state.indices("_counts", "m", 1, n + 1).sum() == n, "_counts does not add up")
        if self._metric is None:
            require(n == state.lengths["d"], "the graph is not square")
            return
        require(state.count("_n_voters", least=1) <= n, "_n_voters is more than the rows")
        metric = check_metric(state)
        check_stored_rows(state, "_training_rows", "m", metric)


def _typical_voters(votes: Any, levels: Indices) -> Indices:
    """Return for each row a voter whose labels win at every level, or -1 if it has no vote."""
    votes = votes.astype(np.float64)
    for labels in levels.T:
        winners = _winners(votes, labels).repeat(np.diff(votes.indptr))
        votes.data *= labels[votes.indices] == winners
        votes.eliminate_zeros()
    return np.where(np.diff(votes.indptr), np.r_[votes.indices, -1][votes.indptr[:-1]], -1)


def _winners(votes: Any, labels: Indices) -> Indices:
    """Return the label that gets the most of each row's votes, which are for the fitted rows."""
    n = votes.shape[0]
    arrays = votes.data.astype(np.float64), labels[votes.indices], votes.indptr.copy()
    totals = scipy.sparse.csr_array(arrays, (n, labels.max() + 1))
    totals.sum_duplicates()
    totals.eliminate_zeros()
    rows = np.repeat(np.arange(n), np.diff(totals.indptr))
    best = np.flatnonzero(totals.data == totals.max(axis=1).toarray().ravel()[rows])
    voted, firsts = np.unique(rows[best], return_index=True)
    winners = np.full(n, NOISE)
    winners[voted] = totals.indices[best[firsts]]
    return winners
