"""The one definition of metrics: from a name and parameters to what C computes."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Indices, Labels, MetricLike, MetricParams, Table
from coterie.core._data import Rows, as_rows, as_sparse, as_unit_rows, check_range, serial_blas
from coterie.core._linalg import product
from coterie.core._metric._bits import as_packed, is_binary, packed, unpacked
from coterie.core._metric._gower import Categories, extremes, mixed_rows, weights_by_column
from coterie.core._metric._slow_metrics import BlockFunction, slow_metric
from coterie.core._metric._traits import NAMED_METRICS, Traits, main_name, traits_of

MINKOWSKI_KINDS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_NORM_KINDS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
# Hashed features are renumbered from this width on, as C keeps a word for each feature.
_WIDEST_SPARSE = 1 << 22


class _SparseRefused(TypeError, ValueError):
    """An error of both types: scikit-learn's distances raise TypeError, its searches ValueError."""


class Metric(NamedTuple):
    """A metric, with every parameter that it learns from the training data resolved."""

    name: str
    kind: str  # A `metric_kind` of csrc/distances/pairs.h.
    p: float = 2.0
    weights: Doubles | None = None
    # Mahalanobis distance is Euclidean between rows (x - origin) @ whitening.T.
    origin: Doubles | None = None
    whitening: Doubles | None = None
    function: BlockFunction | None = None
    scales: Doubles | None = None  # For Gower's distance: the inverse of each feature's range.

    @property
    def traits(self) -> Traits:
        return traits_of(self.name)

    @property
    def is_mixed(self) -> bool:
        """Whether its kernel reads category codes, and NaN for missing cells."""
        return self.kind == "gower"

    @property
    def may_hold_nan(self) -> bool:
        """Whether the rows that it was fitted on may hold NaN."""
        return self.is_mixed or self.kind == "callback"

    @property
    def is_norm(self) -> bool:
        """Whether its kernel is one of the cheapest: a sum or a maximum of plain differences."""
        return self.kind in _NORM_KINDS

    @property
    def has_float_kernel(self) -> bool:
        return self.weights is None and (self.is_norm or self.kind == "cosine")

    @property
    def has_geometry(self) -> bool:
        """Whether trees and filters can bound it on dense rows: see csrc/neighbors/geometry.h."""
        return self.weights is None and (self.is_norm or self.kind in ("cosine", "arc"))

    @property
    def fits_in_boxes(self) -> bool:
        """Whether prepared rows differ in no coordinate by more than their distance."""
        bounded = self.kind in ("euclidean", "manhattan", "chebyshev", "minkowski", "arc")
        return bounded and self.weights is None and self.p >= 1

    @property
    def takes_sparse(self) -> bool:
        if self.kind == "callback":
            return self.name == "callable"
        if self.kind == "precomputed":
            return True  # It is a graph, whose absent entries count as infinitely far.
        return self.traits.takes_sparse and self.weights is None and self.p in (1, 2)

    def prepare(self, rows: Rows, name: str, n_threads: int) -> Rows:
        """Return the rows as this metric's kernel reads them."""
        if rows.is_sparse and not self.takes_sparse:
            raise _SparseRefused(
                f"scipy distance metrics do not support sparse matrices, and {name} is sparse. "
                f"Metric {self.name!r} not valid for sparse input; make it dense, or use "
                "euclidean, manhattan or cosine"
            )
        if self.kind == "callback" or not self.traits.takes_compact:
            rows = rows.wide()
        if self.kind == "precomputed":
            check_precomputed(rows, name)
        elif self.traits.is_packed:
            return as_packed(rows, name, self.name)
        elif (self.traits.on_booleans and self.kind != "callback") or (
            self.kind == "hamming" and is_binary(rows)
        ):
            return packed(rows)
        elif self.traits.on_sphere:
            return _on_sphere(rows, name)
        elif self.kind == "cosine":
            return _directions(rows, name, n_threads, centered=self.name == "correlation")
        elif self.whitening is not None and self.origin is not None:
            check_range(rows.magnitude)
            moved = product(rows.values - self.origin, self.whitening.T, n_threads)
            return as_rows(moved, name, n_threads)
        return rows


class Pairs(NamedTuple):
    """The table of distances from prepared `rows` to prepared `columns`, not yet computed."""

    metric: Metric
    rows: Rows
    columns: Rows
    same: bool = False  # One set against itself: symmetric, with a zero diagonal.

    @property
    def shape(self) -> tuple[int, int]:
        if self.metric.kind == "precomputed":
            return self.rows.shape
        return self.rows.shape[0], self.columns.shape[0]

    @property
    def magnitude(self) -> float:
        return max(self.rows.magnitude, self.columns.magnitude)

    @property
    def has_geometry(self) -> bool:
        return self.metric.has_geometry and not self.rows.is_sparse

    @property
    def has_bounds(self) -> bool:
        """Whether a neighbor search can use a tree.

        DBSCAN and spanning trees need `has_geometry`.
        """
        return self.has_geometry or (
            self.metric.kind == "minkowski" and self.metric.weights is None
        )

    def among(self, chosen: Indices) -> "Pairs":
        """The pairs of some rows of one set. A precomputed table must be dense."""
        if self.metric.kind == "precomputed":
            table = self.rows.values[np.ix_(chosen, chosen)]
            rows = self.rows._replace(values=table, shape=(len(chosen), len(chosen)))
        else:
            rows = self.rows.subset(chosen)
        return self._replace(rows=rows, columns=rows)

    def compute_block(self, rows: list[int], columns: list[int]) -> Doubles:
        """Compute a block of distances. C calls this for the metrics that run in Python."""
        assert self.metric.function is not None
        first = self.rows.matrix()[rows]
        second = None if self.same and rows == columns else self.columns.matrix()[columns]
        block = np.ascontiguousarray(self.metric.function(first, second), np.float64)
        finite_input = math.isfinite(self.rows.magnitude + self.columns.magnitude)
        if finite_input and np.isnan(block).any():
            i, j = np.argwhere(np.isnan(block))[0]
            raise ValueError(
                f"The metric gives NaN between rows {rows[i]} and {columns[j]}; "
                "drop those rows, or use a metric that is defined for them"
            )
        return block


def pair_up(metric: Metric, rows: Rows, columns: Rows | None) -> Pairs:
    """Pair prepared rows with prepared columns, or with themselves."""
    same = columns is None and metric.kind != "precomputed"
    if columns is None:
        columns = rows
    if metric.kind not in ("precomputed", "callback"):
        heaviest = 1.0 if metric.weights is None else float(metric.weights.max()) or 1.0
        check_range(rows.magnitude, columns.magnitude)
        check_range(max(rows.magnitude, columns.magnitude) * math.sqrt(heaviest))
        if rows.n_bits != columns.n_bits:  # Under Hamming's metric, only one side may be binary.
            rows, columns = unpacked(rows), unpacked(columns)
        if rows.is_sparse or columns.is_sparse:
            rows, columns = _narrowed(as_sparse(rows), as_sparse(columns))
    return Pairs(metric, rows, columns, same)


def metric_rows(
    X: Table,
    name: str,
    metric: MetricLike,
    params: MetricParams,
    n_threads: int,
    categories: Categories | None = None,
    *,
    allow_nan: bool = False,
    allow_inf: bool = False,
) -> Rows:
    """Check a table that `metric` is to measure. `categories` are those of the first table read."""
    traits = traits_of(metric)
    if traits.takes_categories:
        return mixed_rows(X, name, params, categories)
    allow_nan = allow_nan or traits.takes_holes
    return as_rows(
        X, name, n_threads, allow_nan=allow_nan, allow_inf=allow_inf, compact=traits.takes_compact
    )


def make_pairs(
    X: Rows,
    Y: Rows | None,
    metric: MetricLike,
    params: MetricParams,
    n_threads: int,
    *,
    learn_from: Rows | None = None,
) -> Pairs:
    """Return the pairs of two checked tables, or of one with itself.

    Variances that the metric lacks come from `learn_from`, or from `X` if there is no `Y`.
    """
    if metric == "precomputed":
        n_indexed = (X if Y is None else Y).shape[0]
        if X.shape[1] != n_indexed:
            raise ValueError(
                f"Precomputed metric requires shape (n_queries, n_indexed). Got {X.shape} for "
                f"{n_indexed} indexed; pass a table of distances, or name the metric to compute"
            )
        Y = None
    elif Y is not None:
        check_same_width(X, Y)
    finite = math.isfinite(X.magnitude + (0 if Y is None else Y.magnitude))
    training = learn_from or X
    if metric == "gower" and Y is not None and learn_from is None:  # Ranges span both tables.
        training = X._replace(values=np.vstack([extremes(X.values), extremes(Y.values)]))
    settled = resolve_metric(
        metric,
        params,
        training,
        n_threads,
        may_learn=Y is None or learn_from is not None,
        finite=finite,
    )
    columns = None if Y is None else settled.prepare(Y, "Y", n_threads)
    return pair_up(settled, settled.prepare(X, "X", n_threads), columns)


def check_same_width(X: Rows, Y: Rows, name: str = "Y") -> None:
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and {name} matrices: X.shape[1] == {X.shape[1]} while "
            f"{name}.shape[1] == {Y.shape[1]}; give both the same features"
        )


def check_precomputed(table: Rows, name: str) -> None:
    # 1 - similarity can round to a little below 0.
    least = -8 * np.finfo(table.dtype).eps
    if table.values.size and table.values.min() < least:
        row, column = table.first_cell(table.values < least)
        raise ValueError(
            f"Negative values in data passed to {name} as precomputed distances (first in row "
            f"{row}, column {column}); turn similarities into distances first"
        )


def resolve_metric(
    metric: MetricLike,
    params: MetricParams,
    training: Rows,
    n_threads: int,
    *,
    may_learn: bool = True,
    finite: bool = True,
) -> Metric:
    """Check a metric's parameters. Variances that it needs and lacks come from `training`."""
    given = {key: value for key, value in (params or {}).items() if value is not None}
    if callable(metric):
        return Metric("callable", "callback", function=slow_metric(metric, dict(params or {})))
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name or a callable, not {metric!r}")
    name, traits = main_name(metric), traits_of(metric)
    kind, covered = traits.kind, set(traits.parameters)
    extra = given.keys() - covered
    is_slow = kind == "callback" or extra == {"w"} or not (finite or kind == "precomputed")
    if is_slow and not traits.is_packed:
        return Metric(name, "callback", function=slow_metric(name, given, list(NAMED_METRICS)))
    if extra:
        takes = f"only {', '.join(sorted(covered))}" if covered else "none"
        raise TypeError(f"{metric!r} got an unexpected parameter {min(extra)!r}; it takes {takes}")
    if name in ("seuclidean", "mahalanobis"):
        if not given and not may_learn:
            needed = "V" if name == "seuclidean" else "VI"
            raise ValueError(
                f"The '{needed}' parameter is required for the {name} metric when Y is passed."
            )
        if training.is_sparse:
            return Metric(name, "callback")  # `prepare` will refuse the sparse rows.
        if name == "seuclidean":
            return _standardized(given, training)
        return _mahalanobis(given, training, n_threads)
    if name == "gower" and hasattr(given.get("w"), "items"):  # A dict, or a pandas Series.
        given["w"] = weights_by_column(given["w"], training.names, training.shape[1])
    weights = _feature_vector(given["w"], "w", training) if "w" in given else None
    if name == "gower":
        return Metric(name, kind, weights=weights, scales=_inverse_ranges(given, training))
    if name != "minkowski":
        return Metric(name, "sqeuclidean" if given.get("squared") else kind, weights=weights)
    p = given.get("p", 2)
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be greater than 0, not {p!r}; 1 is manhattan and 2 is euclidean")
    if p == math.inf and weights is not None:
        return Metric(name, "callback", function=slow_metric(name, given))
    return Metric(name, MINKOWSKI_KINDS.get(float(p), kind), float(p), weights)


def takes_sparse(metric: MetricLike, params: MetricParams) -> bool:
    """Return whether the metric, with these parameters, can measure sparse rows."""
    plain = "w" not in (params or {}) and (params or {}).get("p", 2) in (1, 2)
    return plain and (callable(metric) or traits_of(metric).takes_sparse)


def kinds_of(name: str) -> set[str]:
    """Return every kind that `resolve_metric` may give a metric of this name."""
    others = {"euclidean": ["sqeuclidean"], "minkowski": [*MINKOWSKI_KINDS.values()]}
    return {"callback", NAMED_METRICS.get(name, Traits()).kind, *others.get(name, ())}


def _feature_vector(value: Table, name: str, training: Rows) -> Doubles:
    vector = np.array(value, np.float64)
    if vector.shape != training.shape[1:]:
        raise ValueError(
            f"{name} has shape {vector.shape}; give one number for each of the "
            f"{training.shape[1]} features"
        )
    if not (np.isfinite(vector) & (vector >= 0)).all():
        raise ValueError(f"{name} must be finite and non-negative, not {vector}")
    return vector


def _inverse_ranges(given: dict[str, Any], training: Rows) -> Doubles:
    """Return 1 / range for each feature. A category has range 0, so any difference counts fully."""
    check_range(training.magnitude)
    if "ranges" in given:
        ranges = _feature_vector(given["ranges"], "ranges", training)
    else:
        ranges = np.nan_to_num(np.ptp(extremes(training.values), axis=0))
    ranges[[j for j, levels in enumerate(training.categories or ()) if levels is not None]] = 0
    return 1 / np.maximum(ranges, np.finfo(np.float64).tiny)


def _standardized(given: dict[str, Any], training: Rows) -> Metric:
    if given:
        variances = _feature_vector(given["V"], "V", training)
    else:
        check_range(training.magnitude)
        moved = np.subtract(training.values, training.values[0], dtype=np.float64)
        variances = moved.var(axis=0, ddof=min(1, len(moved) - 1))
    if not variances.all():
        raise ValueError(
            f"seuclidean divides by each variance, and column {variances.argmin()} has none; drop "
            "it"
        )
    return Metric("seuclidean", "euclidean", weights=1 / variances)


def _mahalanobis(given: dict[str, Any], training: Rows, n_threads: int) -> Metric:
    n, d = training.shape
    check_range(training.magnitude)
    origin = training.values.mean(axis=0, dtype=np.float64)
    name = "VI" if "VI" in given else "V"
    if given:
        square = as_rows(given[name], name, n_threads).values.astype(np.float64)
        if square.shape != (d, d):
            raise ValueError(f"{name} has shape {square.shape}; {d} features need {(d, d)}")
    else:
        moved = np.ascontiguousarray((training.values - origin).T)
        square = product(moved, moved.T, n_threads) / max(n - 1, 1)
    # Factoring it with a unit diagonal keeps features of very different scales accurate.
    scales = np.sqrt(np.abs(square.diagonal()))
    scales[scales == 0] = 1
    with serial_blas():
        values, vectors = np.linalg.eigh((square + square.T) / 2 / scales / scales[:, None])
    noise = 4 * d * np.finfo(np.float64).eps * np.abs(values).max()
    if name == "VI":
        if values[0] < -noise:
            raise ValueError(
                "VI has a negative eigenvalue; give the inverse of a covariance matrix"
            )
        whitening = (vectors * np.sqrt(np.maximum(values, 0))).T * scales
    else:
        if values[0] <= noise:
            raise ValueError(
                "The covariance matrix is singular, so mahalanobis is undefined; drop constant or "
                "dependent columns, use more rows than columns, or give VI"
            )
        whitening = (vectors / np.sqrt(values)).T / scales
    return Metric("mahalanobis", "euclidean", origin=origin, whitening=whitening)


def _on_sphere(rows: Rows, name: str) -> Rows:
    if rows.shape[1] != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions; {name} must hold latitude and "
            "longitude"
        )
    outside = np.abs(rows.values) > np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)
    if outside.any():
        row, column = rows.first_cell(outside)
        raise ValueError(
            f"haversine takes (latitude, longitude) in radians, and row {row} of {name} has the "
            f"{('latitude', 'longitude')[column]} {rows.values[row, column]:g}; convert degrees "
            "with numpy.radians"
        )
    latitude, longitude = rows.values.T.astype(np.float64)
    across = np.cos(latitude)
    points = np.column_stack(
        [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
    )
    return Rows(points, (len(points), 3), 1.0)


def _directions(rows: Rows, name: str, n_threads: int, *, centered: bool) -> Rows:
    units = as_unit_rows(rows, n_threads, centered=centered)
    assert units.row_scale is not None
    if centered and not units.row_scale.all():
        raise ValueError(
            f"Row {units.row_scale.argmin()} of {name} is constant, so its correlation is "
            "undefined; drop such rows or use another metric"
        )
    return units


def _narrowed(rows: Rows, columns: Rows) -> tuple[Rows, Rows]:
    """Drop the features that neither side uses, if the sparse rows are very wide."""
    if rows.shape[1] <= _WIDEST_SPARSE:
        return rows, columns
    assert rows.columns is not None
    assert columns.columns is not None
    used = np.union1d(rows.columns, columns.columns)

    def renumber(side: Rows, features: Labels) -> Rows:
        indices = np.searchsorted(used, features).astype(np.int32)
        return side._replace(shape=(side.shape[0], len(used) + 1), columns=indices)

    return renumber(rows, rows.columns), renumber(columns, columns.columns)
