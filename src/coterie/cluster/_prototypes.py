"""k-prototypes and k-modes."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from coterie._base import (
    CATEGORICAL_FEATURES,
    COUNT,
    N_JOBS,
    RANDOM_STATE,
    Interval,
    Shapes,
    atomic_fit,
    check_categories,
    code_categories,
    learn_categories,
    require,
    text_categories,
)
from coterie._common import (
    Doubles,
    Floats,
    Labels,
    Seed,
    Table,
    as_generator,
    part_of,
    progress_bar,
)
from coterie.cluster._centers import CenterClusterer
from coterie.core._data import (
    LARGEST_VALUE,
    Rows,
    as_weights,
    check_range,
    column_names,
    refuse_sparse,
)
from coterie.core._distances import table_of
from coterie.core._kmeans import check_cluster_count, is_better, weighted_total
from coterie.core._medoids import MixedRows
from coterie.core._metric import mixed_rows


class KPrototypes(CenterClusterer):
    """Clusters of a table of numbers and categories, in time proportional to its rows.

    A row's cost is its squared distance to the center over the numbers, plus `gamma` for each
    category that differs. Missing cells add nothing. With only categories, this is k-modes.

    Parameters
    ----------
    n_clusters : int, default=8
    gamma : float, optional
        By default half the numeric columns' mean standard deviation, or 1 if that is 0. Numbers
        are not scaled: do that first, or use `TableModel`.
    categorical_features : "from_dtype", None, or a list of names, numbers or flags
        Columns of a categorical type are categories, and so is text that is not all numbers. A
        list adds others.
    n_init : int, default=10
        The number of initializations, each by greedy k-means++. The fit with the lowest inertia is
        kept.
    max_iter, random_state, n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        Means and modes, in the table's own values: an array of objects if some are text.
    categories_ : list
        For each column None, or an array of its categories.
    gamma_, inertia_ : float
    labels_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`.

    Examples
    --------
    >>> X = [[1, "ant"], [2, "ant"], [8, "bee"], [9, "bee"], [10, None]]
    >>> sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_.tolist())
    [[1.5, 'ant'], [9.0, 'bee']]
    """

    _method = "prototypes"
    _adds_up_columns = True
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "gamma": [Interval(Real, 0, LARGEST_VALUE, closed="both"), None],
        "categorical_features": CATEGORICAL_FEATURES,
        "n_init": [COUNT],
        "max_iter": [COUNT],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float | None = None,
        categorical_features: str | ArrayLike | None = "from_dtype",
        n_init: int = 10,
        max_iter: int = 300,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.categorical_features = categorical_features
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, a data frame or an array. `y` is ignored."""
        rows = self._read_mixed(X, reset=True)
        check_cluster_count(self.n_clusters, rows)
        self.categories_ = learn_categories(rows)
        weights = as_weights(sample_weight, rows.shape[0])
        self.gamma_ = self._usual_gamma(rows, weights) if self.gamma is None else float(self.gamma)
        table, rng, best = self._coded(rows), as_generator(self.random_state), None
        with progress_bar(self.verbose, type(self).__name__) as progress:
            for turn in range(self.n_init):
                stage = part_of(progress, turn / self.n_init, (turn + 1) / self.n_init)
                start = table.spread_centers(self.n_clusters, weights, rng)
                fit = table.descend(start, weights, self.max_iter, stage)
                best = fit if is_better(fit, best) else best
        assert best is not None
        self._warn_if_fewer(best.n_occupied, self.n_clusters, 3)
        self._centers: Any = best.centers
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia, best.n_iter
        self.cluster_centers_ = self._in_own_values()
        return self

    def predict(self, X: Table) -> Labels:
        """Return each row's center of lowest cost. Ties go to the lower index."""
        return self._coded(self._read_mixed(X, reset=False)).nearest(self._centers)[0]

    def transform(self, X: Table) -> Floats:
        """Return the cost of each row at each center."""
        pairs = self._coded(self._read_mixed(X, reset=False)).pairs_with(self._centers)
        turned = pairs._replace(rows=pairs.columns, columns=pairs.rows)
        return table_of(turned, np.dtype(np.float64), "pass fewer rows", self._n_threads())

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of `X` about the fitted centers."""
        costs = self._coded(self._read_mixed(X, reset=False)).nearest(self._centers)[1]
        return -weighted_total(costs, as_weights(sample_weight, len(costs)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _read_mixed(self, X: Table, *, reset: bool) -> Rows:
        refuse_sparse(X, type(self).__name__)
        named, known = self.categorical_features, None
        if not reset:
            check_is_fitted(self)
            known = text_categories(self.categories_)
        if column_names(X) is None:
            X = X if isinstance(X, np.ndarray) else np.array(X, object)
        if X.shape[1:]:
            validate_data(self, X, reset=reset, skip_check_array=True)
        return mixed_rows(X, "X", {"categorical": None if isinstance(named, str) else named}, known)

    def _usual_gamma(self, rows: Rows, weights: Doubles | None) -> float:
        deviations, pull = [], np.ones(rows.shape[0]) if weights is None else weights
        check_range(rows.magnitude)
        for levels, cells in zip(self.categories_, rows.values.T, strict=True):
            if levels is None and (own := ~np.isnan(cells) & (pull > 0)).any():
                gaps = cells[own] - np.average(cells[own], weights=pull[own])
                deviations.append(np.sqrt(np.average(gaps**2, weights=pull[own] / pull[own].max())))
        return float(np.mean(deviations or 0) / 2) or 1.0

    def _coded(self, rows: Rows) -> MixedRows:
        """Encode the categories. An unseen category matches no center."""
        code_categories(rows, self.categories_)
        is_category = np.array([levels is not None for levels in self.categories_])
        return MixedRows(rows.values, is_category, self.gamma_, self._n_threads())

    def _in_own_values(self) -> NDArray[Any]:
        has_text = any(own is not None and own.dtype.kind == "U" for own in self.categories_)
        centers = self._centers.astype(object if has_text else np.float64)
        for j, levels in enumerate(self.categories_):
            if levels is not None:
                codes = self._centers[:, j].astype(np.intp)
                centers[:, j] = levels[codes].tolist() if len(levels) else np.nan
        return centers

    def _check_state(self, state: Shapes) -> None:
        check_categories(state)
        require(len(state.array("_centers", "doubles", "kd")), "there are no centers")
        state.array("cluster_centers_", "any", "kd", finite=False)
        require(0 <= self.gamma_ <= LARGEST_VALUE, "gamma_ is out of range")
        if state.has("labels_"):
            state.indices("labels_", "n", 0, state.lengths["k"])
