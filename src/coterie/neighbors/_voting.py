"""Predictions by the votes of the nearest neighbors."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import Doubles, Floats, Indices, Labels, MetricLike, MetricParams, Table
from coterie.neighbors._search import NearestQueries
from coterie.neighbors._supervised import WEIGHTS, StoredClasses, StoredTargets

# Cells of the table of votes that `predict` holds at a time.
_VOTES_PER_BLOCK = 1 << 20


class _Voter(NearestQueries):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NearestQueries._parameter_constraints,
        "weights": WEIGHTS,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Doubles], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _voters(self, X: Table | None) -> tuple[Indices, Doubles | None]:
        """Return each row's neighbors and their weights, which are None if uniform."""
        indices, distances = self._nearest(X)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), np.float64)
        elif self.weights == "distance":
            # Rows that coincide with the query take the whole vote.
            with np.errstate(divide="ignore", over="ignore"):
                weights = 1 / distances
            coinciding = np.isinf(weights[:, 0])
            weights[coinciding] = np.isinf(weights[coinciding])
        else:
            return indices, None
        if weights.shape != indices.shape or not np.isfinite(weights).all():
            raise ValueError(
                "weights must return one finite number for each distance, in the same shape"
            )
        if not weights.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights (first in row "
                f"{weights.any(axis=1).argmin()}). Use a weights function that decays more slowly"
            )
        return indices, weights


def _tally(codes: Labels, weights: Doubles | None, n_classes: int) -> Doubles:
    cells = codes + n_classes * np.arange(len(codes))[:, None]
    totals = np.bincount(
        cells.ravel(), None if weights is None else weights.ravel(), len(codes) * n_classes
    )
    return totals.reshape(len(codes), n_classes).astype(np.float64, copy=False)


def _winners(codes: Labels, weights: Doubles | None, n_classes: int) -> Indices:
    step = max(1, _VOTES_PER_BLOCK // n_classes)
    blocks = (slice(first, first + step) for first in range(0, len(codes), step))
    return np.concatenate(
        [
            _tally(codes[rows], None if weights is None else weights[rows], n_classes).argmax(
                axis=1
            )
            for rows in blocks
        ]
    )


class KNeighborsClassifier(_Voter, StoredClasses):
    """Classification by the vote of the k nearest training rows. A tie goes to the lowest class.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs by the inverse distance. A callable maps distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
    outputs_2d_ : bool
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['low', 'high']
    """

    _method = "knn"
    _comparison = (5, lambda n, d, dense: n >= 10 and (n <= 200_000 or d <= 8))

    def predict(self, X: Table | None) -> NDArray[Any]:
        """Predict each row's class. With None, predict each training row from the others."""
        indices, weights = self._voters(X)
        found = [
            classes[_winners(codes[indices], weights, len(classes))]
            for classes, codes in self._outputs()
        ]
        return np.column_stack(found) if self.outputs_2d_ else found[0]

    def predict_proba(self, X: Table | None) -> Doubles | list[Doubles]:
        """Return each class's share of the vote; for several outputs, a list of such tables."""
        indices, weights = self._voters(X)
        votes = [
            _tally(codes[indices], weights, len(classes)) for classes, codes in self._outputs()
        ]
        for table in votes:
            table /= table.sum(axis=1, keepdims=True)
        return votes if self.outputs_2d_ else votes[0]


class KNeighborsRegressor(_Voter, StoredTargets):
    """Regression by the mean target of the k nearest training rows.

    It has the attributes of `NearestNeighbors`.

    Parameters
    ----------
    n_neighbors, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.2]])
    array([15.])
    """

    def predict(self, X: Table | None) -> Floats:
        """Predict each row's target. With None, predict each training row from the others."""
        indices, weights = self._voters(X)
        outputs = self._targets.reshape(len(self._targets), -1).T
        means = [np.average(output[indices].astype(np.float64), 1, weights) for output in outputs]
        dtype = self._targets.dtype if weights is None else np.float64
        return np.stack(means, axis=1, dtype=dtype).reshape(-1, *self._targets.shape[1:])
