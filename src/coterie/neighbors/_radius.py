"""Predictions by the votes of all neighbors within a radius."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from coterie._base import Shapes, atomic_fit, require
from coterie._common import (
    Doubles,
    Flags,
    Indices,
    MetricLike,
    MetricParams,
    RadiusNeighbors,
    Table,
    progress_bar,
)
from coterie.core._metric import Pairs
from coterie.core._neighbors import tally_within
from coterie.neighbors._search import RadiusQueries, kept_neighbors, split_by_query
from coterie.neighbors._supervised import WEIGHTS, StoredClasses, StoredTargets

# Queries go in blocks that find about this many neighbors, so a wide radius needs no n x n table.
_NEIGHBORS_PER_BLOCK = 1 << 22
_FEWEST_QUERIES = 64
_BYTES_FOR_A_VOTE = 40  # This covers a neighbor, its query, and temporaries for its weight.
# Equal votes for at most this many classes are counted during the search, and never listed.
_MOST_TALLIED_CLASSES = 64


def _some_rows(pairs: Pairs, block: Indices) -> Pairs:
    if len(block) == pairs.shape[0]:
        return pairs
    return pairs._replace(rows=pairs.rows.subset(block), same=False)


class _RadiusVoter(RadiusQueries):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RadiusQueries._parameter_constraints,
        "weights": WEIGHTS,
    }
    weights: str | Callable[[Any], ArrayLike] | None

    def _weights_of(self, found: RadiusNeighbors, queries: NDArray[np.intp]) -> Doubles:
        if not callable(self.weights) and self.weights != "distance":
            return np.ones(len(queries))
        with np.errstate(divide="ignore", over="ignore"):
            if callable(self.weights):
                given: Any = self.weights(split_by_query(found.distances, found.indptr))
                weights = np.concatenate([*given], dtype=np.float64)
            else:
                weights = 1 / found.distances
        if weights.shape != found.distances.shape or np.isnan(weights).any():
            raise ValueError("weights must return one number for each distance")
        # Rows of infinite weight, which coincide with the query, take the whole vote.
        is_infinite = np.isinf(weights)
        return np.where(np.isin(queries, queries[is_infinite]), is_infinite, weights)

    def _ballots(self, X: Table | None) -> Iterator[Any]:
        """Yield, for each block of queries, a CSR array of each fitted row's weight."""
        pairs = self._pairs_for(X)
        (n, n_fitted), first = pairs.shape, 0
        size = max(_FEWEST_QUERIES, _NEIGHBORS_PER_BLOCK // n_fitted)
        while first < n:
            block = np.arange(first, min(n, first + size))
            found = self._within(_some_rows(pairs, block), None, _BYTES_FOR_A_VOTE, skip_self=False)
            queries = np.repeat(np.arange(len(block)), np.diff(found.indptr))
            if X is None:
                kept = found.indices != block[queries]
                queries, found = queries[kept], kept_neighbors(found, kept)
            arrays = self._weights_of(found, queries), found.indices, found.indptr
            yield scipy.sparse.csr_array(arrays, (len(block), n_fitted))
            first += size
            size = max(
                _FEWEST_QUERIES, min(8 * size, size * _NEIGHBORS_PER_BLOCK // (len(queries) + 1))
            )


def _winners(votes: Any) -> Indices:
    """Return the lowest column with the most votes in each row of a CSR array, or -1 if none."""
    counts, winners = np.diff(votes.indptr), np.full(votes.shape[0], -1)
    starts = votes.indptr[:-1][counts > 0]
    most = np.maximum.reduceat(votes.data, starts).repeat(counts[counts > 0])
    leading = np.where(votes.data == most, votes.indices, votes.shape[1])
    winners[counts > 0] = np.minimum.reduceat(leading, starts)
    return winners


class RadiusNeighborsClassifier(_RadiusVoter, StoredClasses):
    """Classification by the vote of the training rows within `radius`, inclusive.

    It has the attributes of `KNeighborsClassifier`.

    Parameters
    ----------
    radius : float, default=1.0
    outlier_label : a class or "most_frequent", optional
        The prediction for a row with no neighbor. By default such a row is an error.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(2, outlier_label="?").fit([[0], [1], [9]], [*"aab"])
    >>> model.predict([[2], [8]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_RadiusVoter._parameter_constraints,
        "outlier_label": [int, np.integer, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[[Any], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        outlier_label: Any = None,
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: Table) -> Self:
        """Store the rows and their classes, of shape (n,) or (n, n_outputs)."""
        super().fit(X, y)
        self.outlier_label_ = None if self.outlier_label is None else self._outlier_labels()
        return self

    def _outlier_labels(self) -> list[Any]:
        given, outputs = self.outlier_label, self._outputs()
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(codes).argmax()] for classes, codes in outputs]
        labels = [given] * len(outputs) if np.isscalar(given) else list(given)
        if len(labels) != len(outputs):
            raise ValueError(
                f"The length of outlier_label: {given} is inconsistent with the output "
                f"length: {len(outputs)}; give one label for each output"
            )
        for label, (classes, _) in zip(labels, outputs, strict=True):
            if not np.isscalar(label):
                raise TypeError(
                    f"The outlier_label of classes {classes} is supposed to be a scalar"
                )
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"The dtype of outlier_label {label!s} is inconsistent with classes {classes} "
                    "in y; give a label of their type and length"
                )
        return labels

    def _tallies(self, X: Table) -> Iterator[Indices]:
        """Yield, for each block of queries, the number of neighbors in each class."""
        pairs, (classes, codes) = self._pairs_for(X), self._outputs()[0]
        n, size = pairs.shape[0], _NEIGHBORS_PER_BLOCK // _MOST_TALLIED_CLASSES + 1
        for first in range(0, n, size):
            part = _some_rows(pairs, np.arange(first, min(n, first + size)))
            with progress_bar(self.verbose, "radius_neighbors") as progress:
                counts = tally_within(
                    part, self._tree, self.radius, codes, len(classes), self._n_threads(), progress
                )
            yield counts

    def _votes(self, X: Table | None) -> Iterator[list[Any]]:
        """Yield, for each block of queries, a CSR array of class votes for each output."""
        check_is_fitted(self)
        has_few_classes = not self.outputs_2d_ and len(self.classes_) <= _MOST_TALLIED_CLASSES
        if X is not None and has_few_classes and self.weights in (None, "uniform"):
            for counts in self._tallies(X):
                yield [scipy.sparse.csr_array(counts, dtype=np.float64)]
            return
        n = self.n_samples_fit_
        members = [
            scipy.sparse.csr_array((np.ones(n), codes, np.arange(n + 1)), (n, len(classes)))
            for classes, codes in self._outputs()
        ]
        for ballot in self._ballots(X):
            yield [ballot @ each for each in members]

    def _check_outliers(self, is_outlier: Flags) -> None:
        if is_outlier.any() and self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_outlier)!r}; raise radius "
                "or set outlier_label"
            )

    def predict_proba(self, X: Table | None) -> Doubles | list[Doubles]:
        """Return each class's share of the vote; for several outputs, a list of such tables."""
        by_output = zip(*self._votes(X), strict=True)
        tables = [scipy.sparse.vstack(blocks, format="csr").toarray() for blocks in by_output]
        self._check_outliers(is_outlier := ~tables[0].any(axis=1))
        for k, (table, (classes, _)) in enumerate(zip(tables, self._outputs(), strict=True)):
            totals = table.sum(axis=1, keepdims=True)
            table /= np.where(totals == 0, 1, totals)
            if is_outlier.any() and self.outlier_label_ is not None:
                table[is_outlier] = shares = classes == self.outlier_label_[k]
                if not shares.any():
                    warnings.warn(
                        f"Outlier label {self.outlier_label_[k]} is not in training classes, so "
                        "such rows have the probability 0 for each",
                        stacklevel=2,
                    )
        return tables if self.outputs_2d_ else tables[0]

    def predict(self, X: Table | None) -> NDArray[Any]:
        """Return the class of each row. A tie goes to the lowest."""
        winners = np.hstack([[*map(_winners, block)] for block in self._votes(X)])
        self._check_outliers(is_outlier := winners[0] < 0)
        found = [classes[own] for (classes, _), own in zip(self._outputs(), winners, strict=True)]
        for labels, outlier_label in zip(found, self.outlier_label_ or (), strict=False):
            labels[is_outlier] = outlier_label
        return np.column_stack(found) if self.outputs_2d_ else found[0]

    def _check_state(self, state: Shapes) -> None:
        super()._check_state(state)
        labels = self.outlier_label_
        require(
            labels is None or len(labels) == len(self._outputs()), "an outlier label is missing"
        )


class RadiusNeighborsRegressor(_RadiusVoter, StoredTargets):
    """Regression by the mean target of the training rows within `radius`; NaN if there are none.

    It has the attributes of `KNeighborsRegressor`.

    Parameters
    ----------
    radius : float, default=1.0
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[[Any], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: MetricParams = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def predict(self, X: Table | None) -> Doubles:
        """Predict each row's target. With None, predict each training row from the others."""
        with np.errstate(invalid="ignore"):
            means = np.concatenate(
                [((ballot @ self._targets).T / ballot.sum(axis=1)).T for ballot in self._ballots(X)]
            )
        if np.isnan(means).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN. "
                "Raise radius",
                stacklevel=2,
            )
        return means
