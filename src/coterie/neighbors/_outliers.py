"""The local outlier factor (Breunig and others 2000), with scikit-learn's interface."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from coterie._base import COUNT, Interval, Shapes, StrOptions, atomic_fit
from coterie._common import Doubles, Floats, Indices, MetricLike, MetricParams, Table
from coterie.core._neighbors import find_nearest
from coterie.neighbors._search import NearestQueries

# _LEAST_REACH is added to distances to keep densities finite, as in scikit-learn. For data on a
# tiny scale, it is lowered to _LEAST_SHARE times that scale.
_LEAST_REACH, _LEAST_SHARE = 1e-10, 1e-4
# Rounding can leave rows with the same direction up to this cosine distance apart.
_SAME_DIRECTION = 1e-14
_USUAL_OFFSET = -1.5


def _only_if_novelty(wanted: bool, method: str) -> Any:
    def check(model: "LocalOutlierFactor") -> bool:
        if bool(model.novelty) != wanted:
            raise AttributeError(
                f"{method} is not available when novelty={model.novelty}; the fitted rows have "
                "fit_predict and negative_outlier_factor_, and new ones need novelty=True"
            )
        return True

    return available_if(check)


def _kth_above(distances: Doubles, zero: float, k: int) -> Doubles:
    """Return the k-th distance above `zero` in each sorted list, or 0 if the list has none.

    If a list has only m < k such distances, those rows may all be outliers, and should not set the
    scale. The result is then m / k times the smallest of the distances.
    """
    is_other = (distances > zero) & np.isfinite(distances)
    rows, first, count = np.arange(len(distances)), is_other.argmax(axis=1), is_other.sum(axis=1)
    kth = distances[rows, np.where(count >= k, first + k - 1, first)]
    return kth * np.minimum(count / k, 1)


def _least_reach(radii: Doubles) -> float:
    positive = radii[radii > 0]
    scale = float(np.median(positive)) if len(positive) else 1
    return min(_LEAST_REACH, _LEAST_SHARE * scale)


class LocalOutlierFactor(OutlierMixin, NearestQueries):
    """Outlier scores: how much sparser a row's surroundings are than those of its neighbors.

    A row with `n_neighbors` or more copies would be infinitely dense, so its neighborhood is
    extended to the `n_neighbors` nearest rows that differ from it.

    Parameters
    ----------
    n_neighbors : int, default=20
    contamination : "auto" or float, default="auto"
        The share of the rows to call outliers. "auto" takes those with a factor above 1.5.
    novelty : bool, default=False
        Judge new rows by `predict`, in place of the fitted ones by `fit_predict`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (n_samples,)
        About -1 for a usual row, and lower for an outlier.
    offset_ : float
        Outliers score below this.
    n_neighbors_, effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [30]])
    array([ 1,  1,  1,  1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NearestQueries._parameter_constraints,
        "n_neighbors": [COUNT],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }

    # Only the conversion to scikit-learn reads `_distances`, and it can search for them again.
    _derived = (*NearestQueries._derived, "_distances", "_least_reach")

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: MetricParams = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Score the rows of `X`. `y` is ignored."""
        self._fit_index(X)
        n = self.n_samples_fit_
        if self.n_neighbors > n:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({n}). n_neighbors will be set to (n_samples - 1) for estimation.",
                stacklevel=3,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, n - 1))
        indices, distances = self._nearest(None, self.n_neighbors_)
        self._distances, self._radii = distances, self._radii_of(indices, distances)
        self._least_reach = _least_reach(self._radii)
        self._densities = self._densities_at(indices, distances)
        self.negative_outlier_factor_ = scores = self._scores(indices, self._densities)
        self.offset_ = (
            _USUAL_OFFSET
            if isinstance(self.contamination, str)
            else np.percentile(scores, 100 * self.contamination)
        )
        return self

    def _rebuild(self) -> None:
        super()._rebuild()
        self._least_reach = _least_reach(self._radii)

    def _radii_of(self, indices: Indices, distances: Doubles) -> Doubles:
        """Return each row's distance to its k-th neighbor, skipping its copies if that is 0."""
        radii, pairs = distances[:, -1].copy(), self._pairs
        zero = _SAME_DIRECTION if pairs.metric.kind == "cosine" else 0
        repeated = np.flatnonzero(radii <= zero)
        lowest = np.minimum(repeated, indices[repeated].min(axis=1))
        firsts, groups, counts = np.unique(lowest, return_inverse=True, return_counts=True)
        # Each group of equal rows needs one query, for enough neighbors to get past all of its
        # copies. Groups of similar size are queried together. If rounding hid some copies, the
        # query is repeated for twice as many neighbors.
        found, k, n = np.zeros(len(firsts)), self.n_neighbors_, len(radii)
        lengths = np.minimum(counts + k, n)
        while lengths.any():
            due = np.flatnonzero(2 * lengths > lengths.max())
            some, length = pairs.rows.subset(firsts[due]), int(lengths.max())
            among = pairs._replace(rows=some, same=False)
            lists = find_nearest(among, self._tree, length, self._n_threads(), allow_fewer=True)[1]
            found[due] = _kth_above(lists, zero, k)
            lengths[due] = np.where((lists[:, -k] <= zero) & (length < n), min(2 * length, n), 0)
        radii[repeated] = found[groups]
        # A sparse graph of distances may list nothing but a row's copies.
        if (radii > 0).any():
            radii[radii <= 0] = np.median(radii[radii > 0])
        return radii

    def _densities_at(self, indices: Indices, distances: Doubles) -> Doubles:
        reaches = np.maximum(distances, self._radii[indices])
        return 1 / (reaches.mean(axis=1) + self._least_reach)

    def _scores(self, indices: Indices, densities: Doubles) -> Floats:
        dtype = np.float32 if self._fit_X.dtype == np.float32 else np.float64
        return (-self._densities[indices].mean(axis=1) / densities).astype(dtype)

    @_only_if_novelty(False, "fit_predict")
    def fit_predict(self, X: Table, y: object = None) -> Indices:
        """Fit, and return -1 for each outlier and 1 for the other rows."""
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @_only_if_novelty(True, "score_samples")
    def score_samples(self, X: Table) -> Floats:
        """Return minus the factor of each new row."""
        check_is_fitted(self)
        indices, distances = self._nearest(X, self.n_neighbors_)
        return self._scores(indices, self._densities_at(indices, distances))

    @_only_if_novelty(True, "decision_function")
    def decision_function(self, X: Table) -> Floats:
        """Return `score_samples` minus `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @_only_if_novelty(True, "predict")
    def predict(self, X: Table | None = None) -> Indices:
        """Return -1 for each new row that is an outlier, and 1 for the others."""
        check_is_fitted(self)
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        state.count("n_neighbors_", least=1)
        for name in ("_radii", "_densities", "negative_outlier_factor_"):
            state.array(name, "floats", "n", finite=False)
        state.check("offset_", np.asarray(self.offset_), "floats", "", finite=False)
