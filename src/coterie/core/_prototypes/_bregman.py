"""Bregman divergences D(x, c) = phi(x) - phi(c) - grad phi(c) . (x - c), and k-means under them.

csrc/prototypes/bregman.h has the same divergences for C.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import (
    DivergenceLike,
    Doubles,
    Floats,
    KMeansResult,
    Labels,
    MetricParams,
    Progress,
    RowFunction,
    Table,
)
from coterie._native import extension
from coterie.core._data import (
    SMALLEST_VALUE,
    Rows,
    as_weights,
    center_rows,
    dense_rows,
    describe_column,
    require_memory,
    thread_count,
)
from coterie.core._kmeans import (
    alternate,
    as_centers,
    assign,
    check_start,
    cluster_means,
    run_lloyd,
)
from coterie.core._metric import Metric, resolve_metric

DIVERGENCES = ("sqeuclidean", "mahalanobis", "kl", "itakura-saito")
# Values handed to a user's function at a time, which bounds its temporary arrays.
_VALUES_PER_CALL = 1 << 20


class Divergence(NamedTuple):
    """A divergence, with every parameter that it learns from the training data resolved."""

    name: str  # One of DIVERGENCES, or "custom".
    # Mahalanobis is squared Euclidean between rows (x - origin) @ whitening.T.
    origin: Doubles | None = None
    whitening: Doubles | None = None
    # A custom convex function and its gradient, each of a table of rows.
    phi: RowFunction | None = None
    gradient: RowFunction | None = None

    @property
    def is_quadratic(self) -> bool:
        return self.name in ("sqeuclidean", "mahalanobis")

    def check_domain(self, rows: Rows, name: str, source: Table = None) -> None:
        """Refuse the first cell outside a named divergence's domain. `source` names columns."""
        least = {"kl": 0.0, "itakura-saito": SMALLEST_VALUE}.get(self.name)
        if least is None or float(rows.values.min()) >= least:
            return
        row, column = rows.first_cell(rows.values < np.float64(least))
        value = rows.values[row, column]
        raise ValueError(
            f"{'Negative values' if value < 0 else 'Values too near zero'} in data passed to the "
            f"{self.name} divergence: {name} has {value:g} in {describe_column(source, column)} "
            f"(first in row {row}); shift the data to at least {least:g}, or use another divergence"
        )

    def prepare(self, rows: Rows, name: str, n_threads: int) -> Rows:
        """Return the rows as C reads them: whitened for Mahalanobis, and otherwise as they are."""
        if self.whitening is None:
            return rows
        metric = Metric(self.name, "euclidean", origin=self.origin, whitening=self.whitening)
        return metric.prepare(rows, name, n_threads)

    def potentials(self, points: Table, name: str) -> Doubles:
        """Return phi of each prepared row."""
        step = max(1, _VALUES_PER_CALL // points.shape[1])
        values = np.empty(len(points))
        for first in range(0, len(points), step):
            block = points[first : first + step].astype(np.float64)
            with np.errstate(all="ignore"):
                values[first : first + step] = _shaped(self._phi(block), (len(block),), "function")
        if not np.isfinite(values).all():
            row = int(np.isfinite(values).argmin())
            column = self._outside(points[row : row + 1].astype(np.float64))
            cell = (
                "" if column is None else f", which has {points[row, column]:g} in column {column}"
            )
            raise ValueError(
                f"The divergence's function is {values[row]} at row {row} of {name}{cell}; keep "
                "the data within its domain"
            )
        return values

    def gradients(self, centers: Doubles) -> Doubles:
        """Return the gradient at each prepared center. Under KL it is given as 0 at a zero."""
        if self.name == "kl":
            return np.log(np.where(centers > 0, centers, 1))
        if self.gradient is None:
            return 2 * centers if self.is_quadratic else -1 / centers
        with np.errstate(all="ignore"):
            slopes = _shaped(self.gradient(centers.copy()), centers.shape, "gradient")
        if not np.isfinite(slopes).all():
            row, column = np.argwhere(~np.isfinite(slopes))[0]
            raise ValueError(
                f"The divergence's gradient is {slopes[row, column]} at center {row}, which has "
                f"{centers[row, column]:g} in column {column}; keep the data inside its domain"
            )
        return slopes

    def _phi(self, points: Doubles) -> ArrayLike:
        if self.phi is not None:
            return self.phi(points)
        if self.name == "kl":
            return (points * (self.gradients(points) - 1)).sum(axis=1)
        return (points**2 if self.is_quadratic else -np.log(points)).sum(axis=1)

    def _outside(self, point: Doubles) -> int | None:
        """Return the column that puts a row outside the domain, or None if it cannot be told."""
        if self.gradient is None:
            return None
        with np.errstate(all="ignore"):
            blamed = ~np.isfinite(np.ravel(self.gradient(point.copy())))
            if not blamed.any():  # Such as 1 / x: try each value as a row of its own.
                alone = np.repeat(point.T, point.size, axis=1)
                blamed = ~np.isfinite(np.ravel(self._phi(alone)))
        return int(blamed.argmax()) if blamed.any() and blamed.size == point.size else None


def _shaped(result: ArrayLike, shape: tuple[int, ...], what: str) -> Doubles:
    values = np.ascontiguousarray(result, np.float64)
    if values.shape != shape:
        raise ValueError(
            f"The divergence's {what} returned the shape {values.shape}, not {shape}; it gets a "
            "table, and must answer for each row"
        )
    return values


def resolve_divergence(
    divergence: DivergenceLike | Divergence, params: MetricParams, training: Rows, n_threads: int
) -> Divergence:
    """Check a divergence's parameters. A covariance that it lacks comes from `training`."""
    if isinstance(divergence, Divergence):
        return divergence
    if divergence == "mahalanobis":
        metric = resolve_metric("mahalanobis", params, training, n_threads)
        if metric.whitening is not None:
            return Divergence("mahalanobis", metric.origin, metric.whitening)
    if params:
        raise TypeError(
            f"Unexpected divergence parameter {min(params)!r}; only mahalanobis takes any: V or VI"
        )
    if isinstance(divergence, str) and divergence in DIVERGENCES:
        return Divergence(divergence)
    if isinstance(divergence, tuple | list) and [*map(callable, divergence)] == [True, True]:
        return Divergence("custom", phi=divergence[0], gradient=divergence[1])
    raise ValueError(
        f"Unknown divergence {divergence!r}; use one of {', '.join(DIVERGENCES)}, or a pair of a "
        "convex function and its gradient"
    )


class Comparison(NamedTuple):
    """A `bregman_problem` of csrc/prototypes/prototypes.h."""

    name: str
    rows: Rows
    centers: Rows
    gradients: Doubles
    potentials: Doubles
    row_potentials: Doubles | None


class DivergenceSearch:
    """Rows within a divergence's domain, ready to be compared with one set of centers or many."""

    def __init__(self, divergence: Divergence, rows: Rows, n_threads: int) -> None:
        self.divergence, self.n_threads = divergence, n_threads
        self.rows = divergence.prepare(rows, "X", n_threads)
        self.potentials = divergence.potentials(rows.values, "X") if divergence.phi else None

    def nearest(self, centers: Doubles, with_costs: bool) -> tuple[Labels, Doubles | None]:
        costs = np.empty(self.rows.shape[0]) if with_costs else None
        if self.divergence.is_quadratic:
            return assign(self.rows, self._prepared(centers), self.n_threads, costs), costs
        labels = np.empty(self.rows.shape[0], np.int32)
        extension.nearest_by_divergence(self._against(centers), labels, costs, self.n_threads)
        return labels, costs

    def table(self, centers: Doubles) -> Doubles:
        n, k = self.rows.shape[0], len(centers)
        require_memory(8 * n * k, f"A table of {n:,} x {k:,} divergences", "pass fewer rows")
        out = np.empty((n, k))
        extension.divergence_table(self._against(centers), out, self.n_threads)
        return out

    def whitened(self, centers: Doubles) -> tuple[Rows, Floats]:
        return self.rows, self._prepared(centers).values

    def _prepared(self, centers: Doubles) -> Rows:
        return self.divergence.prepare(center_rows(centers), "centers", self.n_threads)

    def _against(self, centers: Doubles) -> Comparison:
        prepared, divergence = self._prepared(centers), self.divergence
        potentials = divergence.potentials(prepared.values, "the centers")
        gradients = divergence.gradients(np.asarray(prepared.values, np.float64))
        return Comparison(
            divergence.name, self.rows, prepared, gradients, potentials, self.potentials
        )


def bregman_kmeans(
    X: Table,
    centers: Table,
    *,
    divergence: DivergenceLike = "sqeuclidean",
    divergence_params: MetricParams = None,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Minimize the sum of D(row, center) from the given centers. The rest is as in `kmeans`.

    `divergence` is "sqeuclidean", "mahalanobis", "kl", "itakura-saito", or a pair of functions
    that give a convex function's value and its gradient for each row of a table.

    Examples
    --------
    >>> bregman_kmeans([[1], [3], [40], [90]], [[1], [90]], divergence="itakura-saito").labels
    array([0, 0, 1, 1], dtype=int32)
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "Bregman k-means", n_threads)
    start = as_centers(centers, rows, n_threads)
    check_start(start, rows, max_iter, tol)
    weights = as_weights(sample_weight, rows.shape[0])
    settled = resolve_divergence(divergence, divergence_params, rows, n_threads)
    if settled.name == "sqeuclidean":
        return run_lloyd(rows, start, weights, max_iter, tol, n_threads, progress)
    settled.check_domain(rows, "X", X)
    settled.check_domain(start, "centers")
    search = DivergenceSearch(settled, rows, n_threads)

    def update(labels: Labels, current: Doubles) -> Doubles:
        return cluster_means(rows, weights, labels, current, n_threads)

    mapped = search.whitened if settled.is_quadratic else None
    return alternate(
        rows, start, weights, search.nearest, update, max_iter, tol, n_threads, progress, mapped
    )
