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
    METRIC,
    N_JOBS,
    RANDOM_STATE,
    RECALL,
    Estimator,
    Interval,
    Shapes,
    StrOptions,
    atomic_fit,
    check_metric,
    check_stored_rows,
    pairs_with_stored,
    require,
    tag_metric,
    training_pairs,
)
from coterie._common import (
    Communities,
    Indices,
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
from coterie.core._graph import collapsed_graph, collapsed_votes, communities_of, listing_graph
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
    modularity_ : float
        The modularity at this resolution.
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
    _kept_rows = ("_training_rows",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "resolution": [Interval(Real, 0, 1e100, closed="both")],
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
        affinity: str = "nearest_neighbors",
        metric: MetricLike = "euclidean",
        recall: float = 0.95,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.resolution = resolution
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
                found = core.leiden(
                    self._read(X, reset=True),
                    self.resolution,
                    random_state=self.random_state,
                    n_jobs=self.n_jobs,
                    progress=progress,
                )
            else:
                found = self._fit_rows(self._read_for(self.metric, None, X, reset=True), progress)
        self.labels_, self.modularity_ = found
        return self

    def _fit_rows(self, rows: Rows, progress: Progress) -> Communities:
        n_threads, rng, n = self._n_threads(), as_generator(self.random_state), rows.shape[0]
        pairs = training_pairs(rows, self.metric, None, n_threads)
        self._metric, self._n_voters = pairs.metric, min(self.n_neighbors, n)
        early, late, k = part_of(progress, 0, 0.8), part_of(progress, 0.8, 1), self._n_voters - 1
        collapsed = collapsed_graph(pairs, k, self.recall, rng, n_threads, early)
        if self.metric != "precomputed":
            kept = rows if collapsed is None else rows.subset(collapsed.distinct.firsts)
            self._training_rows = kept.stored()
        if collapsed is not None:
            self._firsts, inverse, self._counts = collapsed.distinct
            edges = collapsed.listed.maximum(collapsed.listed.T)
            arrays = edges.indptr, edges.indices, edges.data
            found = communities_of(*arrays, self.resolution, rng, n_threads, late, self._counts)
            return found._replace(labels=found.labels[inverse])
        neighbors = np.empty((1, 0), np.int64)
        if n > 1:
            neighbors = nearest_others(pairs, k, self.recall, rng, n_threads, early)[0]
        edges = listing_graph(neighbors, n, bool)
        del neighbors
        edges = edges + edges.T
        return communities_of(
            edges.indptr, edges.indices, None, self.resolution, rng, n_threads, late
        )

    def predict(self, X: Table) -> Indices:
        """Return the most common label among each row's `n_neighbors` nearest fitted rows.

        Ties go to the lowest label. Equal rows vote as one, except for a row that is much nearer to
        them than to any other. With `affinity="precomputed"`, `X` has the weights from new nodes to
        the fitted ones, and those are the votes. A new node with no edge gets -1.
        """
        check_is_fitted(self)
        if self._metric is None:
            votes = scipy.sparse.csr_array(self._read(X, reset=False).matrix())
            if votes.data.min(initial=0) < 0:
                raise ValueError("Negative values in data passed to X as weights; clip them at 0")
        else:
            rows = self._read_for(self.metric, None, X, reset=False)
            votes = self._votes_for(rows, self._metric)
        return _winners(votes, self.labels_ if self._firsts is None else self.labels_[self._firsts])

    def _votes_for(self, rows: Rows, metric: Metric) -> Any:
        n_threads, indices = (
            self._n_threads(),
            self._firsts if self._training_rows is None else None,
        )
        pairs = pairs_with_stored(metric, rows, self._training_rows, indices, n_threads)
        tree, k = tree_for(pairs, "auto", n_threads), self._n_voters
        neighbors, distances = find_nearest(pairs, tree, min(k, pairs.shape[1]), n_threads)
        if self._counts is None:
            return listing_graph(neighbors, len(self.labels_))
        return collapsed_votes(neighbors, distances, self._counts, k)

    def __sklearn_tags__(self) -> Tags:
        is_graph = self.affinity == "precomputed"
        return tag_metric(super().__sklearn_tags__(), "precomputed" if is_graph else self.metric)

    def _check_state(self, state: Shapes) -> None:
        state.indices("labels_", "n", 0, MAX_LENGTH)
        n = state.lengths["n"]
        require(n > 0 and self.labels_.max() < n, "labels_ has more clusters than rows")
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
