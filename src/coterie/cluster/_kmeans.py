"""k-means and its seeding, with scikit-learn's interface."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from coterie import core
from coterie._base import (
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    WHOLE,
    BatchMixin,
    Fill,
    StackedGroups,
    StrOptions,
    atomic_fit,
    validate_params,
)
from coterie._common import (
    Doubles,
    Floats,
    Indices,
    KMeansResult,
    Labels,
    Progress,
    Seed,
    Table,
    part_of,
)
from coterie.cluster._centers import StartedClusterer
from coterie.core._batch import DECLINED, LabeledPoints, solve_kmeans
from coterie.core._blockwise import (
    ArrayBlocks,
    Blocks,
    label_block,
    lloyd_in_blocks,
    must_stream,
    random_points,
    scalable_seeds,
)
from coterie.core._data import Rows, as_rows, as_weights, thread_count
from coterie.core._kmeans import (
    as_centers,
    as_places,
    assign,
    check_cluster_count,
    check_sizes,
    kmeans_rows,
    mean_variance,
    on_sphere,
    two_nearest,
    weighted_total,
)


class MeansClusterer(StartedClusterer):
    """The methods that use k-means centers, however the centers were found."""

    _reads_compact = True

    def predict(self, X: Table) -> Labels:
        """Return the nearest center of each row. Ties go to the lower index."""
        n_threads = self._n_threads()
        rows = kmeans_rows(self._read(X, reset=False), self.metric, n_threads)
        return assign(rows, as_centers(self.cluster_centers_, rows, n_threads), n_threads)

    def transform(self, X: Table) -> Floats:
        """Return the distance from each row to each center."""
        rows = self._read(X, reset=False)
        return core.distance_matrix(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the fitted centers."""
        rows = self._read(X, reset=False)
        weights = as_weights(sample_weight, rows.shape[0])
        _, costs = core.nearest_center(
            rows, self.cluster_centers_, metric=self.metric, n_jobs=self.n_jobs
        )
        return -float((costs if weights is None else costs * weights).sum())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KMeans(BatchMixin, MeansClusterer):
    """k-means by exact Lloyd iterations.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The initial centers. A callable gets `(X, n_clusters, random_state=...)` and returns them.
    n_init : int or "auto", default="auto"
        The number of initializations. The fit with the lowest inertia is kept. "auto" is 10 for
        "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centers' squared shifts add up to at most this share of the features' mean
        variance.
    verbose : int, default=0
        1 shows a progress bar, and 2 also prints the routes that the computation takes.
    random_state : int, RandomState, Generator or None
    copy_x : bool, default=True
        Has no effect: `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: the algorithm is chosen from the shape of the problem.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        "cosine" is spherical k-means: only a row's direction counts, and centers have unit length.
        "haversine" is the same for latitudes and longitudes, in radians.
    refine : bool, default=False
        Improve each fit by breathing k-means, which moves centers from where they are of least use
        to where the error is largest. The inertia can only fall. With one feature, the result is
        the proven optimum.
    min_size, max_size : int, optional
        Limits on the number of rows in a cluster, whatever their weights. Each assignment step of
        the fit is the cheapest one within these limits. `predict` ignores them, and gives the
        nearest center.
    n_jobs : int or None
        Threads; None and -1 mean all usable cores. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
        Equal to `predict(X)`, unless sizes are limited.
    inertia_ : float
        The weighted sum of squared distances or angles to the centers, or of cosine distances.
    n_iter_ : int
        With `refine`, the total over all the runs of Lloyd's algorithm that the best start took.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting a data frame.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]])
    >>> model.cluster_centers_
    array([[9., 1.],
           [0., 1.]])
    >>> model.predict([[1, 1], [7, 3]])
    array([1, 0], dtype=int32)
    """

    _method = "kmeans"
    _comparison = (1, lambda n, d, dense: True)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **StartedClusterer._parameter_constraints,
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "metric": [StrOptions({"euclidean", "cosine", "haversine"})],
        "refine": ["boolean"],
        "min_size": [WHOLE, None],
        "max_size": [COUNT, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        refine: bool = False,
        min_size: int | None = None,
        max_size: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.refine = refine
        self.min_size = min_size
        self.max_size = max_size
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, dense or sparse. `y` is ignored.

        A memory map that leaves too little memory for the fit is read in blocks.
        """
        if self.refine and self._limits_sizes():
            raise ValueError(
                "refine=True does not keep min_size and max_size; raise n_init instead"
            )
        if self.metric == "haversine":
            return self._fit_places(self._read(X, reset=True, accept_sparse=False), sample_weight)
        if must_stream(X):
            return self._fit_blocks(ArrayBlocks(X, sample_weight, self._n_threads()), X)
        rows = kmeans_rows(self._read(X, reset=True), self.metric, self._n_threads())
        check_cluster_count(self.n_clusters, rows)
        if self._limits_sizes():
            check_sizes(rows.shape[0], self.n_clusters, self.min_size, self.max_size)
        weights = as_weights(sample_weight, rows.shape[0])
        return self._fit_best_start(rows, weights)._widen_centers(X)

    def predict(self, X: Table) -> Labels:
        """Return the nearest center of each row. Ties go to the lower index."""
        if self.metric != "haversine":
            return super().predict(X)
        return self._nearest_place(self._read(X, reset=False, accept_sparse=False))[0]

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the nearest centers."""
        if self.metric != "haversine":
            return super().score(X, y, sample_weight)
        angles = self._nearest_place(self._read(X, reset=False, accept_sparse=False))[1]
        return -weighted_total(angles**2, as_weights(sample_weight, len(angles)))

    def _limits_sizes(self) -> bool:
        return self.min_size is not None or self.max_size is not None

    def _can_hold(self, n_rows: int) -> bool:
        """Return whether the limits on sizes allow this many rows in `n_clusters` clusters."""
        k = self.n_clusters
        return (self.min_size or 0) * k <= n_rows <= (self.max_size or n_rows) * k

    def _fits_in_batch(self, n_features: int, is_weighted: bool) -> bool:
        is_plain = self.metric == "euclidean" and not self._limits_sizes()
        return is_plain and self._is_seeded() and (n_features == 1 or not self.refine)

    def _fit_batch(self, groups: StackedGroups, progress: Progress) -> Fill:
        batch, _, weights = groups
        jobs, weightless = self._center_jobs(batch), np.zeros(len(batch.widths), bool)
        if weights is not None:  # C needs a positive weight in each group.
            weightless = np.maximum.reduceat(weights, batch.starts[:-1]) == 0
            weights = np.where(weightless.repeat(batch.lengths), 1.0, weights)
        solve_kmeans(batch, jobs, weights, self.refine, self._n_threads(), progress)
        batch.outcomes[weightless] = DECLINED
        return self._center_filler(groups, jobs)

    def _batch_model(self) -> LabeledPoints | None:
        return self._labeled_centers("sqeuclidean") if self.metric == "euclidean" else None

    def _nearest_place(self, rows: Rows) -> tuple[Labels, Doubles]:
        n_threads = self._n_threads()
        centers = on_sphere(self.cluster_centers_, "the centers", n_threads)
        return two_nearest("arc", on_sphere(rows, "X", n_threads), centers, n_threads)[:2]

    def _fit_places(self, rows: Rows, sample_weight: ArrayLike | None) -> Self:
        """Run spherical k-means on latitudes and longitudes, as unit vectors."""
        n_threads, twin = self._n_threads(), KMeans(**self.get_params() | {"metric": "cosine"})
        points, weights = on_sphere(rows, "X", n_threads), as_weights(sample_weight, rows.shape[0])

        def given_start(*_: object, random_state: Seed) -> Floats:
            return on_sphere(self._first_centers(rows, None, random_state, None), "init", 1).values

        if not isinstance(self.init, str):
            twin.init = given_start if callable(self.init) else given_start(random_state=None)
        # Under cosine, `tol` is a share of the whole sphere's variance, which is 1/3 on each axis.
        twin.tol *= 3 * mean_variance(points, weights, n_threads)
        twin.fit(points.values, sample_weight=weights)
        self.cluster_centers_ = as_places(twin.cluster_centers_).astype(rows.dtype)
        self.labels_ = twin.labels_ if self._limits_sizes() else self._nearest_place(rows)[0]
        own = on_sphere(self.cluster_centers_, "the centers", n_threads).values[self.labels_]
        angles = 2 * np.arcsin(np.minimum(np.linalg.norm(points.values - own, axis=1) / 2, 1))
        self.inertia_, self.n_iter_ = weighted_total(angles**2, weights), twin.n_iter_
        return self

    def _fit_blocks(self, blocks: Blocks, X: Table) -> Self:
        if self._limits_sizes() or self.metric == "haversine":
            raise ValueError(
                "min_size, max_size and metric='haversine' need all rows in memory; leave them "
                "out, or fit a sample"
            )
        if self.refine or callable(self.init):
            raise ValueError(
                "refine=True and a callable init need all rows in memory; leave them out, or fit a "
                "sample first and pass its centers as init"
            )
        self._read_columns(X, reset=True)
        k, metric = self.n_clusters, self.metric
        check_cluster_count(k, Rows(np.empty(0), (blocks.survey.n_rows, blocks.n_features)))

        def run(rng: Seed, stage: Progress) -> KMeansResult:
            if not isinstance(self.init, str):
                start = self._checked_start(self.init, blocks.n_features).values.astype(np.float64)
            elif self.init == "random":
                start = random_points(blocks, k, metric, rng)
            else:
                start = scalable_seeds(
                    blocks, k, metric, rng, self._n_threads(), part_of(stage, 0, 0.2)
                )
            return lloyd_in_blocks(
                blocks, start, metric, self.max_iter, self.tol, part_of(stage, 0.2, 1)
            )

        best = self._best_start(run)
        labels = blocks.labels(partial(label_block, centers=best.centers, metric=metric))
        return self._publish(best._replace(labels=labels))

    def _descend(
        self, rows: Rows, centers: Table, weights: Doubles | None, rng: Seed, progress: Progress
    ) -> KMeansResult:
        run = partial(core.refined_kmeans, random_state=rng) if self.refine else core.kmeans
        if self._limits_sizes():
            run = partial(core.sized_kmeans, min_size=self.min_size, max_size=self.max_size)
        return run(
            rows,
            centers,
            sample_weight=weights,
            metric=self.metric,
            max_iter=self.max_iter,
            tol=self.tol,
            n_jobs=self.n_jobs,
            progress=progress,
        )

    def _draws(self) -> bool:
        return self.refine or super()._draws()


@validate_params(
    {
        "n_clusters": [COUNT],
        "random_state": RANDOM_STATE,
        "n_local_trials": [COUNT, None],
        "n_jobs": N_JOBS,
    },
    prefer_skip_nested_validation=True,
)
def kmeans_plusplus(
    X: Table,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Indices]:
    """Choose initial centers by greedy k-means++, and return them with their row indices.

    Each center is the best of `n_local_trials` draws, by default 2 + log(n_clusters); 1 gives the
    original method. `x_squared_norms` is accepted and not needed.

    Examples
    --------
    >>> centers, indices = kmeans_plusplus([[0], [1], [50], [51]], 2, random_state=0)
    >>> centers.ravel(), indices
    (array([50.,  1.]), array([2, 1]))
    """
    rows = as_rows(X, "X", thread_count(n_jobs), compact=True)
    if x_squared_norms is not None and (length := np.size(x_squared_norms)) != rows.shape[0]:
        raise ValueError(
            f"The length of x_squared_norms {length} should be equal to the length of n_samples "
            f"{rows.shape[0]}. It is not needed, so leave it out"
        )
    indices = core.kmeans_seeds(
        rows,
        n_clusters,
        sample_weight=sample_weight,
        n_local_trials=n_local_trials,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    return rows.take(indices), indices
