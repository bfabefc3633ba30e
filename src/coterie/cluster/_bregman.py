"""k-means under a Bregman divergence."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from coterie import core
from coterie._base import Shapes, StrOptions, atomic_fit, check_whitening
from coterie._common import (
    DivergenceLike,
    Doubles,
    Floats,
    KMeansResult,
    Labels,
    MetricParams,
    Progress,
    Seed,
    Table,
)
from coterie.cluster._centers import StartedClusterer
from coterie.core._data import Rows, as_rows, as_weights, check_range
from coterie.core._kmeans import check_cluster_count, overall_mean, weighted_total
from coterie.core._prototypes import DIVERGENCES, Divergence, DivergenceSearch, resolve_divergence

# Under KL, a center with a zero is infinitely far from most rows. So randomly drawn centers are
# moved this fraction of the way to the overall mean.
_SMOOTHING = 0.01


class BregmanKMeans(StartedClusterer):
    """k-means under a Bregman divergence D(row, center). The best center is still the mean.

    Parameters
    ----------
    n_clusters : int, default=8
    divergence : str or pair of callables, default="sqeuclidean"
        "sqeuclidean", "mahalanobis", "kl" (generalized Kullback-Leibler, for values of at least 0)
        or "itakura-saito" (for positive values). A pair is a convex function and its gradient: each
        gets a table, and returns a result for each row.
    divergence_params : dict, optional
        For "mahalanobis", the covariance `V` or its inverse `VI`; by default that of `X`.
    init, n_init, max_iter, verbose, random_state, n_jobs
        As for `KMeans`.
    tol : float, default=0
        As for `KMeans`. It measures Euclidean shifts, which suit few divergences, so it is off by
        default.

    Attributes
    ----------
    cluster_centers_, labels_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.
    inertia_ : float
        The weighted sum of divergences from the centers.

    Examples
    --------
    >>> X = [[1], [2], [30], [60], [90]]
    >>> BregmanKMeans(2, divergence="itakura-saito", init=[[1], [90]]).fit(X).cluster_centers_
    array([[ 1.5],
           [60. ]])
    """

    _method = "bregman"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "divergence": [StrOptions(set(DIVERGENCES)), tuple, list],
        "divergence_params": [dict, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        divergence: DivergenceLike = "sqeuclidean",
        divergence_params: MetricParams = None,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 0.0,
        verbose: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.divergence = divergence
        self.divergence_params = divergence_params
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the dense rows of `X`. `y` is ignored."""
        rows = self._read(X, reset=True, accept_sparse=False)
        check_cluster_count(self.n_clusters, rows)
        weights = as_weights(sample_weight, rows.shape[0])
        divergence = resolve_divergence(
            self.divergence, self.divergence_params, rows, self._n_threads()
        )
        divergence.check_domain(rows, "X", X)
        self._origin, self._whitening = divergence.origin, divergence.whitening
        return self._fit_best_start(rows, weights)

    def predict(self, X: Table) -> Labels:
        """Return the center from which each row diverges least. Ties go to the lower index."""
        return self._search(X).nearest(self._centers(), False)[0]

    def transform(self, X: Table) -> Floats:
        """Return the divergence of each row from each center."""
        search = self._search(X)
        table = search.table(self._centers())
        narrow = self.cluster_centers_.dtype == np.float32 and table.max() <= np.finfo("f4").max
        return table.astype(np.float32) if narrow else table

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the fitted centers."""
        costs = self._search(X).nearest(self._centers(), True)[1]
        assert costs is not None
        return -weighted_total(costs, as_weights(sample_weight, len(costs)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.divergence in ("kl", "itakura-saito")
        return tags

    def _centers(self) -> Doubles:
        return self.cluster_centers_.astype(np.float64)

    def _settled(self, rows: Rows) -> Divergence:
        if self._whitening is not None:
            return Divergence("mahalanobis", self._origin, self._whitening)
        return resolve_divergence(self.divergence, None, rows, self._n_threads())

    def _search(self, X: Table) -> DivergenceSearch:
        rows = self._read(X, reset=False, accept_sparse=False)
        check_range(rows.magnitude, 1.0)
        divergence = self._settled(rows)
        divergence.check_domain(rows, "X", X)
        return DivergenceSearch(divergence, rows, self._n_threads())

    def _spread_centers(
        self, rows: Rows, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> Table:
        # For close rows, each named divergence is about a squared distance between transformed
        # values, so k-means++ can run on those.
        divergence, n_threads = self._settled(rows), self._n_threads()
        mapped = divergence.prepare(rows, "X", n_threads)
        if flatten := {"kl": np.sqrt, "itakura-saito": np.log}.get(divergence.name):
            mapped = as_rows(flatten(rows.values), "X", n_threads)
        return rows.take(self._seeds(mapped, weights, rng, progress))

    def _descend(
        self, rows: Rows, centers: Table, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> KMeansResult:
        if self.divergence == "kl" and isinstance(self.init, str) and not centers.all():
            mean = overall_mean(rows, weights, self._n_threads())
            centers = centers + _SMOOTHING * (mean - centers)
        settled: Any = self._settled(rows)
        return core.bregman_kmeans(
            rows,
            centers,
            divergence=settled,
            sample_weight=weights,
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=self.n_jobs,
            progress=progress,
        )

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        check_whitening(state, "_origin", "_whitening")
