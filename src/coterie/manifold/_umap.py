"""Uniform manifold approximation and projection, with umap-learn's interface."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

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
    as_configured,
    atomic_fit,
    check_metric,
    check_stored_rows,
    pairs_with_stored,
    require,
    tag_metric,
    training_pairs,
)
from coterie._common import (
    Descent,
    Floats,
    Indices,
    MetricLike,
    MetricParams,
    Progress,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
)
from coterie.core._data import DistinctRows, Rows, as_rows, distinct_rows, require_memory
from coterie.core._manifold import (
    fitted_curve,
    fuzzy_union,
    landmark_start,
    scaled_start,
    spectral_start,
    weighted_lists,
    with_classes,
)
from coterie.core._metric import Metric, Pairs, pair_up
from coterie.core._neighbors import find_nearest, nearest_others, tree_for

# Up to this many distinct rows, a fit can afford more epochs and the spectral start by default.
_FEW_ROWS, _EPOCHS_FOR_FEW, _EPOCHS_FOR_MANY = 10_000, 500, 300
# New rows start near their place, so they take fewer and shorter steps.
_NEW_EPOCHS, _NEW_RATE = 64, 0.25
# These limits lie far above real use. They keep the arithmetic within float32.
_MODERATE = Interval(Real, 1e-6, 1e6, closed="both")

# umap-learn's features that we lack: the value that turns each off, and what to do instead.
_REFUSED: dict[str, tuple[object, str]] = {
    "output_metric": ("euclidean", "use umap-learn for a curved map"),
    "target_metric": ("categorical", "cut y into classes"),
    "transform_mode": ("embedding", "read graph_ after the fit"),
    "densmap": (False, "use umap-learn for densMAP"),
    "output_dens": (False, "use umap-learn for densMAP"),
    "disconnection_distance": (None, "drop the distant rows before the fit"),
}


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map in a few dimensions, on which each row stays near its nearest rows.

    One seed gives the same bits at any thread count. Equal rows are one point.

    Parameters
    ----------
    n_neighbors : int, default=15
        It counts the row itself. More neighbors favor large-scale structure over detail.
    n_components : int, default=2
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`. A "precomputed" table may be a sparse neighbor graph.
    metric_kwds : dict or None
        The metric's parameters.
    n_epochs : int or None
        None means 500 up to 10,000 rows, and 300 above.
    learning_rate : float, default=1.0
    init : {"auto", "pca", "spectral", "random"} or array, default="auto"
        "pca" estimates the principal axes under the metric. "auto" is "spectral" up to 10,000 rows
        and for a sparse precomputed graph, and else "pca". Where "spectral" meets a graph in
        pieces, "pca" takes its place, or "random" if there are no distances. An array has a row for
        each row of `X`.
    min_dist : float, default=0.1
        About the least distance between points. Use 0 before clustering.
    spread : float, default=1.0
        The distance over which the similarity of points falls. It is at least `min_dist`.
    set_op_mix_ratio : float, default=1.0
        At 1, two rows have an edge if either lists the other; at 0, only if both do.
    local_connectivity : float, default=1.0
        This many of a row's neighbors have the full weight.
    repulsion_strength : float, default=1.0
    negative_sample_rate : int, default=5
        The random rows that repel a row, for each edge that attracts it.
    a, b : float or None
        If both are given, points at a distance r have the similarity 1 / (1 + a r^2b), and
        `min_dist` and `spread` are not used.
    target_weight : float, default=0.5
        How strongly the classes in `y` separate the rows, from 0 to 1.
    transform_seed : int, default=42
        The seed of `transform`.
    recall : float, default=0.9
        As in `kneighbors_graph`.
    random_state : int, RandomState, Generator or None
    n_jobs : int or None
        Threads; None and -1 mean all usable cores.
    verbose : int, default=0
        Show a progress bar.
    low_memory, angular_rp_forest, force_approximation_algorithm, transform_queue_size : object
        These tune umap-learn's search, and have no effect.
    nearest_neighbor_backend, tqdm_kwds, unique : object
        These have no effect either.
    output_metric, target_metric, transform_mode, densmap, output_dens : object
        Only umap-learn's defaults are accepted.
    disconnection_distance, precomputed_knn : object
        Only umap-learn's defaults are accepted.

    Attributes
    ----------
    embedding_ : float32 array of shape (n_samples, n_components)
    graph_ : sparse matrix of shape (n_samples, n_samples)
        The symmetric weights between neighbors. Edges to equal rows lead to their first copy.
    n_features_in_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> model = UMAP(random_state=0).fit(X[:500])
    >>> model.embedding_.shape, model.transform(X[500:510]).shape
    ((500, 2), (10, 2))
    """

    _metric: Metric
    _training_rows: Any
    _firsts: Indices | None  # If rows were repeated, these are the indices of those that are kept.
    _kept_rows = ("_training_rows",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "n_components": [COUNT],
        "metric": METRIC,
        "metric_kwds": [dict, None],
        "n_epochs": [Interval(Integral, 0, 2**31, closed="left"), None],
        "learning_rate": [Interval(Real, 0, 1e6, closed="both")],
        "init": [StrOptions({"auto", "pca", "spectral", "random"}), "array-like"],
        "min_dist": [Interval(Real, 0, None, closed="left")],
        "spread": [_MODERATE],
        "set_op_mix_ratio": [Interval(Real, 0, 1, closed="both")],
        "local_connectivity": [Interval(Real, 0, None, closed="left")],
        "repulsion_strength": [Interval(Real, 0, 1e6, closed="both")],
        "negative_sample_rate": [Interval(Integral, 0, 10_000, closed="both")],
        "a": [_MODERATE, None],
        "b": [Interval(Real, 0, 100, closed="right"), None],
        "target_weight": [Interval(Real, 0, 1, closed="both")],
        "transform_seed": [Interval(Integral, 0, 2**32, closed="left")],
        "recall": RECALL,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
        **dict.fromkeys(_REFUSED, "no_validation"),
        "precomputed_knn": [tuple, list, None],
        "low_memory": ["boolean"],
        "angular_rp_forest": ["boolean"],
        "force_approximation_algorithm": ["boolean"],
        "transform_queue_size": [Real],
        "nearest_neighbor_backend": [str],
        "tqdm_kwds": [dict, None],
        "unique": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: MetricLike = "euclidean",
        *,
        metric_kwds: MetricParams = None,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        init: Any = "auto",
        min_dist: float = 0.1,
        spread: float = 1.0,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        a: float | None = None,
        b: float | None = None,
        target_weight: float = 0.5,
        transform_seed: int = 42,
        recall: float = 0.9,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        low_memory: bool = True,
        angular_rp_forest: bool = False,
        force_approximation_algorithm: bool = False,
        transform_queue_size: float = 4.0,
        nearest_neighbor_backend: str = "auto",
        tqdm_kwds: dict[str, Any] | None = None,
        unique: bool = False,
        output_metric: str = "euclidean",
        target_metric: str = "categorical",
        transform_mode: str = "embedding",
        densmap: bool = False,
        output_dens: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: Any = (None, None, None),
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.a = a
        self.b = b
        self.target_weight = target_weight
        self.transform_seed = transform_seed
        self.recall = recall
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.low_memory = low_memory
        self.angular_rp_forest = angular_rp_forest
        self.force_approximation_algorithm = force_approximation_algorithm
        self.transform_queue_size = transform_queue_size
        self.nearest_neighbor_backend = nearest_neighbor_backend
        self.tqdm_kwds = tqdm_kwds
        self.unique = unique
        self.output_metric = output_metric
        self.target_metric = target_metric
        self.transform_mode = transform_mode
        self.densmap = densmap
        self.output_dens = output_dens
        self.disconnection_distance = disconnection_distance
        self.precomputed_knn = precomputed_knn

    @atomic_fit
    def fit(self, X: Table, y: Table | None = None) -> Self:
        """Map the rows of `X`, which are kept for `transform`.

        `y` may hold classes for the map to keep apart. There -1 or a missing value is unknown.
        """
        self._refuse_what_is_lacking()
        self._a, self._b = self._curve()
        rows, n_threads = self._rows(X, reset=True), self._n_threads()
        n, rng = rows.shape[0], as_generator(self.random_state)
        n_bytes = n * (80 * min(self.n_neighbors, n) + 40 * self.n_components + 256)
        require_memory(n_bytes, "The map", "lower n_neighbors or n_components, or map a sample")
        given_start, classes = self._given_start(n), None if y is None else _classes_of(y, n)
        pairs = training_pairs(rows, self.metric, self.metric_kwds, n_threads)
        if _is_graph(pairs) and given_start is None and self.init == "pca":
            raise ValueError("init='pca' needs all distances, and X is sparse; use init='auto'")
        pairs, distinct = self._keep_distinct(rows, pairs)
        with progress_bar(self.verbose, type(self).__name__) as progress:
            graph = self._graph(pairs, rng, part_of(progress, 0, 0.6))
            if classes is not None:
                graph = with_classes(
                    graph, _agreed(classes, distinct), self.target_weight, n_threads
                )
            if given_start is None:
                start = self._start(pairs, graph, rng)
            else:
                start = given_start if distinct is None else given_start[distinct.firsts]
            n_epochs = _EPOCHS_FOR_FEW if len(start) <= _FEW_ROWS else _EPOCHS_FOR_MANY
            points = core.optimize_layout(
                graph,
                scaled_start(start, rng),
                self._descent(n_epochs if self.n_epochs is None else self.n_epochs, 1.0),
                random_state=rng,
                n_jobs=n_threads,
                progress=part_of(progress, 0.6, 1),
            )
        self.embedding_ = points if distinct is None else points[distinct.inverse]
        self.graph_ = as_configured(graph if distinct is None else _among_copies(graph, distinct))
        return self

    def fit_transform(self, X: Table, y: Table | None = None) -> Floats:
        """Fit, and return a copy of `embedding_`."""
        return self.fit(X, y).embedding_.copy()

    def transform(self, X: Table) -> Floats:
        """Place new rows on the fitted map, which does not change.

        A row's point does not depend on the other new rows. A row at distance 0 from a fitted one
        gets the point of that one.
        """
        rows, n_threads = self._rows(X, reset=False), self._n_threads()
        anchors = self.embedding_ if self._firsts is None else self.embedding_[self._firsts]
        indices = self._firsts if self._training_rows is None else None
        pairs = pairs_with_stored(self._metric, rows, self._training_rows, indices, n_threads)
        tree, k = tree_for(pairs, "auto", n_threads), min(self.n_neighbors - 1, len(anchors))
        neighbors, distances = find_nearest(pairs, tree, k, n_threads)
        points, is_new = anchors[neighbors[:, 0]], distances[:, 0] > 0
        if pairs.rows.has_zero_row and pairs.columns.has_zero_row:
            # Under the cosine, a zero row is at distance 1 even from its own copy.
            is_zero = pairs.rows.row_scale == 0
            points[is_zero], is_new[is_zero] = (
                anchors[np.argmax(pairs.columns.row_scale == 0)],
                False,
            )
        if is_new.any():
            weights = core.neighbor_weights(
                distances[is_new], self.local_connectivity, n_jobs=n_threads
            )
            points[is_new] = core.optimize_layout(
                weighted_lists(neighbors[is_new], weights, len(anchors)),
                points[is_new],
                self._descent(_NEW_EPOCHS, _NEW_RATE),
                anchors=anchors,
                random_state=self.transform_seed,
                n_jobs=n_threads,
            )
        return points

    def _rows(self, X: Table, *, reset: bool) -> Rows:
        return self._read_for(self.metric, self.metric_kwds, X, reset=reset)

    def _refuse_what_is_lacking(self) -> None:
        for name, (off, remedy) in _REFUSED.items():
            if (value := getattr(self, name)) != off:
                raise ValueError(
                    f"coterie's UMAP does not implement {name}={value!r}; leave it out, or {remedy}"
                )
        if any(part is not None for part in self.precomputed_knn or ()):
            raise ValueError(
                "coterie's UMAP does not implement precomputed_knn; leave it out, or pass a sparse "
                "graph of distances as X with metric='precomputed'"
            )

    def _curve(self) -> tuple[float, float]:
        if self.min_dist > self.spread:
            raise ValueError(
                f"min_dist must be less than or equal to spread, and {self.min_dist} is above "
                f"{self.spread}; lower min_dist or raise spread"
            )
        if self.a is None and self.b is None:
            return fitted_curve(float(self.min_dist), float(self.spread))
        if self.a is None or self.b is None:
            raise ValueError("a and b go together; give both, or give min_dist and spread instead")
        return float(self.a), float(self.b)

    def _descent(self, n_epochs: int, share_of_rate: float) -> Descent:
        rate = share_of_rate * self.learning_rate
        return Descent(
            self._a, self._b, n_epochs, rate, self.repulsion_strength, self.negative_sample_rate
        )

    def _given_start(self, n: int) -> Floats | None:
        if isinstance(self.init, str):
            return None
        start = as_rows(self.init, "init", 1)
        if start.is_sparse or start.shape != (n, self.n_components):
            raise ValueError(
                f"init must be a dense array of shape {(n, self.n_components)}, a row for each row "
                f"of X and a column for each component, and not of shape {start.shape}"
            )
        return start.matrix()

    def _keep_distinct(self, rows: Rows, pairs: Pairs) -> tuple[Pairs, DistinctRows | None]:
        """Store the distinct rows, and return their pairs. Copies would only list each other."""
        n_threads, is_table = self._n_threads(), pairs.metric.kind == "precomputed"
        distinct = None if _is_graph(pairs) else distinct_rows(rows, n_threads)
        if distinct is None or not distinct.has_repeats:
            distinct = None
        elif is_table:
            pairs = pairs.among(distinct.firsts)
        else:
            rows = rows.subset(distinct.firsts)
            pairs = pair_up(pairs.metric, pairs.metric.prepare(rows, "X", n_threads), None)
        self._metric, self._training_rows = pairs.metric, None if is_table else rows.stored()
        self._firsts = None if distinct is None else distinct.firsts
        return pairs, distinct

    def _graph(self, pairs: Pairs, rng: Seed, progress: Progress) -> Any:
        n, n_threads = pairs.shape[0], self._n_threads()
        if n < self.n_neighbors:
            warnings.warn(
                f"n_neighbors is larger than the dataset size; truncating to its {n} distinct rows",
                stacklevel=4,
            )
        neighbors, distances = np.empty((1, 0), np.int64), np.empty((1, 0))
        if n > 1:
            k = min(self.n_neighbors, n) - 1
            neighbors, distances = nearest_others(pairs, k, self.recall, rng, n_threads, progress)
        weights = core.neighbor_weights(distances, self.local_connectivity, n_jobs=n_threads)
        del distances
        return fuzzy_union(weighted_lists(neighbors, weights, n), self.set_op_mix_ratio, n_threads)

    def _start(self, pairs: Pairs, graph: Any, rng: Seed) -> Floats:
        size, n_threads = self.n_components, self._n_threads()
        suits_spectral = pairs.shape[0] <= _FEW_ROWS or _is_graph(pairs)
        if self.init == "spectral" or (self.init == "auto" and suits_spectral):
            start = spectral_start(graph, size, rng, n_threads)
            if start is not None:
                return start
        if self.init == "random" or _is_graph(pairs):
            return as_generator(rng).uniform(size=(pairs.shape[0], size))
        return landmark_start(pairs, size, rng, n_threads)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = tag_metric(super().__sklearn_tags__(), self.metric)
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_state(self, state: Shapes) -> None:
        require(state.array("embedding_", "floats", "n*").size, "embedding_ is empty")
        state.table("graph_", "nn")
        n = state.lengths["m"] = state.lengths["n"]
        if self._firsts is not None:
            state.lengths["m"] = len(state.indices("_firsts", "*", 0, n))
        is_curve = all(isinstance(x, float) and 0 < x < np.inf for x in (self._a, self._b))
        require(is_curve and state.lengths["m"], "the map has no curve, or no rows")
        check_stored_rows(state, "_training_rows", "m", check_metric(state))


def _is_graph(pairs: Pairs) -> bool:
    """Return whether only the distances between neighbors are known."""
    return pairs.metric.kind == "precomputed" and pairs.rows.is_sparse


def _classes_of(y: Table, n: int) -> Indices:
    """Number the classes from 0. The label -1 and missing values get -1."""
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"Length of x = {n}, while y has the shape {labels.shape}; give one class for each row"
        )
    names = labels.ravel().astype(str) if labels.dtype.kind not in "biuf" else labels.ravel()
    unknown = (
        np.isin(names, ["-1", "-1.0", "nan", "None", "<NA>"])
        if names.dtype.kind == "U"
        else np.isnan(names) | (names.astype(np.float64) == -1)
    )
    return np.where(unknown, -1, np.unique(names, return_inverse=True)[1])


def _agreed(classes: Indices, distinct: DistinctRows | None) -> Indices:
    """Return each distinct row's class, which is unknown if its copies disagree."""
    if distinct is None:
        return classes
    agreed = np.full(len(distinct.firsts), -1)
    np.maximum.at(agreed, distinct.inverse, classes)
    agreed[distinct.inverse[(classes >= 0) & (classes != agreed[distinct.inverse])]] = -1
    return agreed


def _among_copies(graph: Any, distinct: DistinctRows) -> Any:
    """Give each copy its row's edges, which lead to first copies."""
    firsts, inverse, _ = distinct
    arrays = graph.data, firsts[graph.indices].astype(graph.indices.dtype), graph.indptr
    listed = type(graph)(arrays, (len(firsts), len(inverse)))[inverse]
    return listed.maximum(listed.T)
