"""Rows as the design matrix of a linear model, whose last column is the intercept's 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, Flags, Indices, Labels
from coterie._native import extension
from coterie.core._data import Rows, as_array, as_rows, readable, require_memory
from coterie.core._linalg import scatter

# Cells that are copied at a time for a product of the design with itself.
_GRAM_CELLS = 1 << 19
# The mean is not used as the origin if it lies this many times a sample's spread outside the
# sample.
_SAMPLED_ROWS, _FARTHEST_MEAN = 32, 100
_FAR_CELL = 1e6
# Centering sparse rows takes a copy, so a column must lie this many times its spread from 0.
_FAR_OFFSET = 10


class Design(NamedTuple):
    """A design matrix.

    Models have the shape (n_outputs, d + 1) and apply to the given rows minus `offset`.
    """

    rows: Rows
    n_threads: int
    origin: Doubles | None = None  # It is subtracted from dense rows as they are read.
    shift: Doubles | None = None  # It has already been subtracted from sparse rows.

    @property
    def offset(self) -> Doubles | None:
        return self.shift if self.origin is None else self.origin

    def scores(self, model: Doubles) -> Doubles:
        n = self.rows.shape[0]
        require_memory(8 * n * len(model), "The table of scores", "pass the rows in batches")
        table = np.empty((n, len(model)))
        model = np.ascontiguousarray(model, np.float64)
        extension.linear_pass(self.rows, self.origin, model, table, None, self.n_threads)
        return table

    def combine(self, factors: Doubles) -> Doubles:
        """Return the sum of the rows (x, 1), each times its factor."""
        sums = np.empty(self.rows.shape[1] + 1)
        extension.linear_pass(self.rows, self.origin, None, factors[:, None], sums, self.n_threads)
        return sums

    def centered(self, weights: Doubles) -> "Design":
        """Return the design with its rows centered, so that an offset costs no precision."""
        used = np.flatnonzero(weights)
        sampled = used[:: -(-len(used) // _SAMPLED_ROWS)]
        if self.rows.is_sparse:
            return self._with_full_columns_centered(sampled)
        mean = self.combine(weights / weights.sum())[:-1]
        # One huge value can move the mean so far that centering would cost the other rows their
        # precision. Such a column is centered on the middle of a sample instead.
        sample = np.sort(self.rows.take(sampled), axis=0)
        low, high = sample[[len(sample) // 8, -1 - len(sample) // 8]].astype(np.float64)
        reach = _FARTHEST_MEAN * np.maximum(high - low, 1)
        is_far = (mean < low - reach) | (mean > high + reach)
        return self._replace(origin=np.where(is_far, (low + high) / 2, mean))

    def _with_full_columns_centered(self, sampled: Indices) -> "Design":
        """Center the sparse columns, such as a year, that are nearly full and lie far from 0."""
        from scipy.sparse import csr_array

        (n, d), sample = self.rows.shape, self.rows.subset(sampled).matrix()
        full = np.flatnonzero(np.bincount(sample.indices, minlength=d) == len(sampled))
        low, middle, high = np.quantile(sample[:, full].toarray(), [0.125, 0.5, 0.875], axis=0)
        shift = np.zeros(d)
        shift[full] = middle * (np.abs(middle) > _FAR_OFFSET * (high - low))
        if not shift.any():
            return self
        X = self.rows.matrix()
        shift[2 * np.bincount(X.indices, minlength=d) <= n] = 0
        moved = X - csr_array(np.ones((n, 1))) @ csr_array(shift[None])
        return self._replace(rows=as_rows(moved, "X", self.n_threads), shift=shift)

    def far_rows(self) -> Flags:
        """Return which dense rows have a value far larger than those of a typical row."""
        far = np.zeros(self.rows.shape[0], bool)
        if self.rows.is_sparse or self.rows.magnitude < _FAR_CELL:
            return far
        values = readable(self.rows.values)
        sample = values[:: -(-len(values) // _SAMPLED_ROWS)].astype(np.float64)
        limit = _FAR_CELL * max(1.0, float(np.median(np.abs(sample).max(axis=1))))
        if self.rows.magnitude > limit:
            far = (values.max(axis=1) > limit) | (values.min(axis=1) < -limit)
        return far

    def gram(self, chosen: ArrayLike, weights: Doubles) -> Doubles:
        """Return the weighted sum of (x, 1)(x, 1)' over the chosen rows."""
        chosen, d = np.asarray(chosen), self.rows.shape[1]
        gram, step = np.zeros((d + 1, d + 1)), max(64, _GRAM_CELLS // d)
        for start in range(0, len(chosen), step):
            taken = self.rows.take(chosen[start : start + step])
            block = np.ones((len(taken), d + 1))
            block[:, :d] = taken if self.origin is None else taken - self.origin
            block *= np.sqrt(weights[start : start + step, None])
            gram += scatter(block, self.n_threads)
        return gram

    def split(self, model: Doubles) -> tuple[Doubles, Doubles]:
        """Return the weights, and the intercepts for the rows as they were given."""
        coef, intercept = model[:, :-1].copy(), model[:, -1].copy()
        if self.offset is not None:
            intercept -= (coef * self.offset).sum(axis=1)
        return coef, intercept


def as_class_numbers(y: ArrayLike, n_rows: int) -> tuple[Labels, int]:
    """Check labels from 0 to k - 1, and return them with k."""
    labels = as_array(y)
    if labels.shape != (n_rows,) or labels.dtype.kind not in "biu":
        raise ValueError(
            f"y has the shape {labels.shape} and type {labels.dtype}; give one whole class number "
            f"for each of the {n_rows} rows"
        )
    if labels.min() < 0 or not 1 <= labels.max() < n_rows or labels.min() == labels.max():
        raise ValueError(
            "y must hold at least two classes, numbered from 0; np.unique(y, "
            "return_inverse=True) numbers them"
        )
    return np.ascontiguousarray(labels, np.int32), int(labels.max()) + 1


def check_positive(value: float, name: str, *, allow_inf: bool = False) -> None:
    if not (value > 0 and (allow_inf or value < np.inf)):
        raise ValueError(
            f"{name} must be a positive{'' if allow_inf else ', finite'} number, not {value!r}"
        )
