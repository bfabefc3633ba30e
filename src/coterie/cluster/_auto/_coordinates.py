"""Mapping rows of any width and metric to a few Euclidean coordinates, which every method takes.

Narrow Euclidean rows stay as they are. Wide and sparse ones are projected on their principal axes.
Under other metrics, rows are embedded by their distances to landmarks (de Silva and Tenenbaum
2004).
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from coterie._base import Shapes, check_metric, pairs_with_stored, require
from coterie._common import Doubles, Flags, Indices
from coterie.core._data import Rows, as_rows, serial_blas
from coterie.core._distances import table_of
from coterie.core._linalg import product
from coterie.core._metric import Metric

# Rows with more than _WIDEST_UNCHANGED features are reduced to _N_AXES coordinates. More axes would
# keep finer detail, but also more noise.
_WIDEST_UNCHANGED, _N_AXES = 64, 50
# Each landmark costs a distance for each row that is labeled.
_N_LANDMARKS = 500
_HUGE = 1000
_SPARE_AXES, _POWER_STEPS = 14, 4
# The number of values that one block of rows may hold while it is mapped to coordinates.
_BLOCK_VALUES = 1 << 22


class Coordinates(NamedTuple):
    """The map from rows to points: features @ axes - origin, scaled to length 1 if `on_sphere`."""

    metric: Metric
    axes: Any = None  # None leaves the features as they are. Sparse for sparse rows.
    origin: Doubles | None = None
    on_sphere: bool = False
    # If there are landmarks, a row's features are its squared distances to them.
    landmark_indices: Indices | None = None
    landmarks: Any = None

    def points(self, rows: Rows, n_threads: int) -> Doubles:
        features = self.features(rows, n_threads)
        if self.axes is None:
            return features
        if scipy.sparse.issparse(self.axes):
            points = (scipy.sparse.csr_array(features) @ self.axes).toarray()
        else:
            points = product(as_rows(features, "X", n_threads), self.axes, n_threads)
        points -= self.origin
        if self.on_sphere:
            points /= np.where((lengths := _lengths(points)) > 0, lengths, 1)[:, None]
        return points

    def features(self, rows: Rows, n_threads: int) -> Any:
        if self.landmark_indices is not None:
            pairs = pairs_with_stored(
                self.metric, rows, self.landmarks, self.landmark_indices, n_threads
            )
            table = table_of(pairs, np.dtype(np.float64), "pass fewer rows", n_threads)
            if not np.isfinite(table).all():
                raise ValueError(
                    "Some rows of X have no finite distance to others, as when they share no "
                    "non-empty column; impute their missing values, or drop them"
                )
            return table if self.metric.kind == "sqeuclidean" else np.square(table, out=table)
        prepared = self.metric.prepare(rows, "X", n_threads)
        values = prepared.matrix().astype(np.float64, copy=False)
        if prepared.row_shift is not None:
            values = values - prepared.row_shift[:, None]
        if prepared.row_scale is not None:
            values = scipy.sparse.diags_array(prepared.row_scale) @ values
        return values.toarray() if rows.is_sparse and self.axes is None else values

    def blocks(self, rows: Rows) -> list[Indices]:
        """Split the row indices into blocks that are small enough for `points`."""
        n = rows.shape[0]
        width = rows.values.size // n + (_N_AXES if self.landmark_indices is None else _N_LANDMARKS)
        return np.array_split(np.arange(n), min(n, 1 + n * width // _BLOCK_VALUES))

    def check_saved(self, state: Shapes) -> int:
        """Check a loaded map against its model's `state`, and return the number of coordinates."""
        metric, own = check_metric(state), Shapes(self, state.lengths)
        width = 3 if metric.traits.on_sphere else state.lengths["d"]
        if self.landmark_indices is None:
            require(_is_euclidean(metric), "the landmarks are missing")
        else:
            width = len(own.indices("landmark_indices", "m", 0, state.lengths["n"], "longs"))
            require(width > 0 and self.axes is not None, "the landmarks have no axes")
            if metric.kind == "precomputed":
                require(state.lengths["n"] == state.lengths["d"], "the distances are not square")
            else:
                own.table("landmarks", "md", finite=not metric.may_hold_nan)
        require(isinstance(self.on_sphere, bool), "on_sphere is not True or False")
        if self.axes is None:
            return width
        own.table("axes", "*r")
        require(self.axes.shape[0] == width, "the axes do not fit the features")
        return len(own.array("origin", "doubles", "r"))


def learn_coordinates(
    rows: Rows, sample: Indices, metric: Metric, rng: np.random.Generator, n_threads: int
) -> Coordinates:
    """Fit the map to the rows whose indices are in `sample`."""
    if not _is_euclidean(metric):
        return _from_landmarks(rows, rng.permutation(sample)[:_N_LANDMARKS], metric, n_threads)
    if rows.shape[1] <= _WIDEST_UNCHANGED:
        return Coordinates(metric)
    features = Coordinates(metric, axes=()).features(rows.subset(sample), n_threads)
    # Rows of unit length, such as tf-idf vectors, are directions, so they are normalized again
    # after the projection. Otherwise all rows that the axes miss would land near the origin, and
    # look like a cluster.
    lengths = _lengths(features)
    on_sphere = bool(np.allclose(lengths[lengths > 0], 1, atol=1e-2))
    features = features[_are_usual(lengths)]
    used = np.arange(rows.shape[1])
    if rows.is_sparse:
        used, columns = np.unique(np.r_[features.indices, 0], return_inverse=True)
        arrays = features.data, columns[:-1], features.indptr
        features = scipy.sparse.csr_array(arrays, (features.shape[0], len(used)))
    mean = np.zeros(len(used)) if on_sphere else features.mean(axis=0)
    axes = _principal_axes(features, mean, rng, n_threads)
    origin = product(mean[None], axes, n_threads)[0]
    if rows.is_sparse:
        entries = scipy.sparse.coo_array(axes)
        shape = rows.shape[1], axes.shape[1]
        axes = scipy.sparse.csr_array((entries.data, (used[entries.row], entries.col)), shape)
    return Coordinates(metric, axes, origin, on_sphere)


def _is_euclidean(metric: Metric) -> bool:
    """Return whether the metric orders pairs as Euclidean distance does on its prepared rows."""
    return metric.kind in ("euclidean", "sqeuclidean", "cosine", "arc") and metric.weights is None


def _are_usual(sizes: Doubles) -> Flags:
    """Return which sizes are not extreme.

    One huge row would make the axes of all the others vanish in the rounding error.
    """
    return sizes <= (_HUGE * np.quantile(sizes, 0.9) or np.inf)


def _lengths(matrix: Any) -> Doubles:
    return np.sqrt((matrix * matrix).sum(axis=1))


def _principal_axes(
    features: Any, mean: Doubles, rng: np.random.Generator, n_threads: int
) -> Doubles:
    """Return the leading right singular vectors of features - mean, by subspace iteration."""
    if not scipy.sparse.issparse(features):
        features, mean = features - mean, np.zeros_like(mean)
    features = features / (largest := abs(features).max() or 1)
    mean = mean / largest
    forth, back = as_rows(features, "X", n_threads), as_rows(features.T, "X", n_threads)
    images = rng.standard_normal((forth.shape[0], _N_AXES + _SPARE_AXES))
    for _ in range(_POWER_STEPS):
        axes = _orthonormal(
            product(back, images, n_threads) - np.outer(mean, images.sum(axis=0)), n_threads
        )
        images = product(forth, axes, n_threads) - product(mean[None], axes, n_threads)
        sizes, turn = _eigenvectors(product(images.T, images, n_threads))
        images = product(images, turn / np.sqrt(sizes), n_threads)
    return product(axes, turn[:, :_N_AXES], n_threads)


def _orthonormal(columns: Doubles, n_threads: int) -> Doubles:
    sizes, turn = _eigenvectors(product(columns.T, columns, n_threads))
    return product(columns, turn / np.sqrt(sizes), n_threads)


def _eigenvectors(symmetric: Doubles) -> tuple[Doubles, Doubles]:
    """Return the clearly positive eigenvalues, largest first, and their eigenvectors.

    If there are none, return the eigenvalue 1 and a zero vector.
    """
    with serial_blas():
        values, vectors = np.linalg.eigh(symmetric)
    if not len(kept := np.flatnonzero(values > max(1e-12 * values[-1], 0))[::-1]):
        return np.ones(1), np.zeros((len(values), 1))
    return values[kept], np.ascontiguousarray(vectors[:, kept])


def _from_landmarks(rows: Rows, chosen: Indices, metric: Metric, n_threads: int) -> Coordinates:
    """Run classical multidimensional scaling on the landmarks, and return its linear map."""
    landmarks = rows.subset(chosen)
    stored = None if metric.kind == "precomputed" else landmarks.stored()
    plain = Coordinates(metric, landmark_indices=chosen, landmarks=stored)
    squares = plain.features(landmarks, n_threads)
    if not (is_usual := _are_usual(np.sqrt(np.median(squares, axis=0)))).all():
        return _from_landmarks(rows, chosen[is_usual], metric, n_threads)
    means = squares.mean(axis=0)
    sizes, vectors = _eigenvectors((means + means[:, None] - means.mean() - squares) / 2)
    axes = vectors[:, :_N_AXES] / (-2 * np.sqrt(sizes[:_N_AXES]))
    return plain._replace(axes=axes, origin=product(means[None], axes, n_threads)[0])
