"""The estimator that chooses a method and a number of clusters."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from coterie import core
from coterie._base import (
    COUNT,
    METRIC,
    N_JOBS,
    RANDOM_STATE,
    Estimator,
    Shapes,
    atomic_fit,
    is_fitted,
    require,
    tag_metric,
    training_pairs,
)
from coterie._common import Flags, Indices, MetricLike, Progress, Seed, Table, part_of, progress_bar
from coterie.cluster._auto._coordinates import Coordinates
from coterie.cluster._auto._explaining import candidate_table, reason
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import Sample, draw_sample
from coterie.cluster._auto._search import search
from coterie.cluster._clusterers import draw_seed
from coterie.cluster._spanning import warn_of_fewer_clusters
from coterie.core._data import Rows
from coterie.core._hierarchy import check_distance_table

_MAP_FIELDS = tuple(f"_{name}" for name in Coordinates._fields)
# In many dimensions the nearest row is often from another cluster, so several vote.
_N_VOTERS = 10


def _commonest(votes: Indices, is_copy: Flags) -> Indices:
    """Return each row's most common vote. Ties go to the nearest voter.

    A row that is a copy of its nearest voter takes that voter's label.
    """
    counts = (votes[:, :, None] == votes[:, None, :]).sum(axis=2, dtype=np.int8)
    return votes[np.arange(len(votes)), np.where(is_copy, 0, counts.argmax(axis=1))]


class AutoClustering(ClusterMixin, Estimator):
    """Try several methods and numbers of clusters, and keep the clustering that the data supports.

    The methods are k-means, Gaussian mixtures, Ward, spectral clustering, Leiden, `Genie`,
    `Lumbermark` and their consensus. They run on at most 5,000 sampled rows, or 10,000 with up to
    three features, and then every row gets a label. The columns are not scaled here, but
    `TableModel` scales them.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default it is chosen too, and is 1 if the data shows no
        structure.
    max_clusters : int, default=100
        The largest number of clusters that may be chosen. It has no effect if `n_clusters` is
        given.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`. Rows with over 64 features, and rows under a metric that
        is not Euclidean or cosine, are first mapped to at most 50 Euclidean coordinates.
    random_state : int, RandomState, Generator or None
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Each row's cluster. No row is labeled as noise.
    n_clusters_ : int
    reason_ : str
        One sentence on what was chosen, and why.
    estimator_ : estimator
        The chosen method, fitted to the sample's coordinates or to their neighbor graph. The
        consensus is a `KMeans` on the other methods' labels. Label new rows with this class's
        `predict`, not with that of `estimator_`.
    candidates_ : list of dict
        The clusterings that were tried, with the chosen one first. The list can be passed to
        `pandas.DataFrame`. The keys are "method", "n_clusters", "chosen", "score", "separation",
        "cut", "stability" and "sizes".
    n_features_in_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + np.tile(12 * np.eye(3, 2), (100, 1))
    >>> model = AutoClustering(random_state=0).fit(X)
    >>> model.n_clusters_, np.bincount(model.labels_), model.candidates_[0]["method"]
    (3, array([100, 100, 100]), 'k-means')
    >>> AutoClustering(random_state=0).fit(X[::3]).n_clusters_
    1
    """

    _method = "auto"
    _kept_rows = ("_landmarks",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT, None],
        "max_clusters": [COUNT],
        "metric": METRIC,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_clusters: int = 100,
        metric: MetricLike = "euclidean",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Choose a clustering of the rows of `X`, dense or sparse. `y` is ignored."""
        rows, n_threads = self._read_for(self.metric, None, X, reset=True), self._n_threads()
        k, seed = self.n_clusters, draw_seed(self.random_state)
        if rows.shape[0] < (k or 1):
            raise ValueError(
                f"n_samples={rows.shape[0]} should be >= n_clusters={k}; ask for fewer"
            )
        pairs = training_pairs(rows, self.metric, None, n_threads)
        check_distance_table(pairs, n_threads)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            _, coordinates, sample = draw_sample(rows, pairs.metric, k or 1, seed, n_threads)
            self.__dict__.update(zip(_MAP_FIELDS, coordinates, strict=True))
            methods = Methods(sample, seed)
            verdict = search(methods, k, self.max_clusters, progress=part_of(progress, 0, 0.8))
            self._adopt(verdict.best, sample)
            self.labels_ = self._labels(rows, part_of(progress, 0.8, 1))
            self.candidates_ = candidate_table(sample, verdict, self.labels_, seed)
        self.n_clusters_, self.reason_ = verdict.best.n_clusters, reason(sample, verdict)
        warn_of_fewer_clusters(self.labels_, k or 1)
        return self

    def predict(self, X: Table) -> Indices:
        """Label rows by the chosen k-means or mixture, or else by their nearest sampled rows."""
        return self._labels(self._read_for(self.metric, None, X, reset=False), None)

    def __sklearn_tags__(self) -> Tags:
        return tag_metric(super().__sklearn_tags__(), self.metric)

    def _coordinates(self) -> Coordinates:
        return Coordinates(*(getattr(self, name) for name in _MAP_FIELDS))

    def _adopt(self, chosen: Candidate, sample: Sample) -> None:
        assert chosen.build is not None
        self._n_voters = 0
        self.estimator_, self._points, self._point_labels = chosen.build(), None, None
        if not chosen.can_predict:
            labels = self.estimator_.labels_.astype(np.int64)
            self._points = sample.points
            self._n_voters = 1 if sample.has_few_dimensions else min(_N_VOTERS, sample.n_joined)
            self._point_labels = labels if len(labels) == len(sample) else labels[sample.firsts]

    def _labels(self, rows: Rows, progress: Progress) -> Indices:
        coordinates, n_threads = self._coordinates(), self._n_threads()
        labels = np.empty(rows.shape[0], np.int64)
        for block in coordinates.blocks(rows):
            points = coordinates.points(rows.subset(block), n_threads)
            if self._point_labels is None:
                labels[block] = self.estimator_.predict(points)
            else:
                nearest, distances = core.knn(
                    self._points, points, self._n_voters, n_jobs=n_threads
                )
                labels[block] = _commonest(self._point_labels[nearest], distances[:, 0] == 0)
            if progress:
                progress(block[-1] / len(labels))
        return labels

    def _check_state(self, state: Shapes) -> None:
        k = state.count("n_clusters_", least=1)
        state.indices("labels_", "n", 0, k)
        state.lengths["r"] = self._coordinates().check_saved(state)
        require(isinstance(self.reason_, str), "reason_ is not text")
        require(
            isinstance(self.candidates_, list) and all(type(c) is dict for c in self.candidates_),
            "candidates_ is not a list of dicts",
        )
        inner = self.estimator_
        require(isinstance(inner, Estimator) and is_fitted(inner), "estimator_ is not fitted")
        if self._point_labels is None:
            require(
                hasattr(inner, "fit_predict")
                and hasattr(inner, "predict")
                and inner.n_features_in_ == state.lengths["r"],
                "estimator_ cannot label the coordinates",
            )
        else:
            n_points = len(state.array("_points", "doubles", "pr"))
            require(
                state.count("_n_voters", least=1) <= min(n_points, _N_VOTERS), "too many voters"
            )
            state.indices("_point_labels", "p", 0, k)
