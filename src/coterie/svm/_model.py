"""A fitted kernel machine as plain arrays, in the layout of csrc/svm/svm.h."""

from typing import Any, NamedTuple

import numpy as np

from coterie._common import Doubles, Indices
from coterie.core._data import Rows, as_rows, require_memory, serial_blas
from coterie.core._kernels import (
    BoundFactor,
    Gram,
    Points,
    Terms,
    as_points,
    bind,
    count_points,
    sole_factor,
)
from coterie.core._linear import Design
from coterie.core._svm import class_votes, is_linear, pair_decisions

# The number of decisions that a linear model holds at a time while it counts votes.
_DECISIONS_PER_BLOCK = 1 << 20
# A dense table of weights of up to this many cells is worth making from any sparse vectors.
_SMALL_TABLE = 1 << 22


def pair_number(n_classes: int, a: Indices, b: Indices) -> Indices:
    """Return the index of a pair of different classes, given in either order."""
    first, second = np.minimum(a, b), np.maximum(a, b)
    return first * (2 * n_classes - first - 3) // 2 + second - 1


class Model(NamedTuple):
    """A fitted machine. `intercepts` apply to rows minus `origin`.

    `voters` holds the indices of the classes that have weight.
    """

    terms: Terms
    vectors: Any
    starts: Indices
    coefficients: Doubles
    intercepts: Doubles
    origin: Doubles | None
    voters: Indices
    sigmoids: tuple[Doubles, Doubles] | None = None  # Platt's A and B.

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.vectors, "toarray")

    def sparse_weights(self) -> Any:
        """Return `weights` as a sparse array, from sparse vectors."""
        from scipy.sparse import csr_array

        k = len(self.voters)
        row, vector = np.indices(self.coefficients.shape).reshape(2, -1)
        own = np.repeat(np.arange(k), np.diff(self.starts))[vector]
        pair = pair_number(k, own, row + (row >= own))
        shape = len(self.intercepts), self.vectors.shape[0]
        return csr_array((self.coefficients.ravel(), (pair, vector)), shape) @ self.vectors

    def _decides_by_weights(self) -> bool:
        """Return whether to predict from explicit linear weights.

        That is not done if they would be mostly zeros, as with many classes of hashed text.
        """
        return is_linear(self.terms) and (
            not self.is_sparse
            or len(self.intercepts) * self.vectors.shape[1]
            <= max(_SMALL_TABLE, len(self.voters) * self.vectors.nnz)
        )

    def weights(self) -> Doubles:
        """Return each pair's weights under the linear kernel."""
        vectors = self.vectors if self.origin is None else self.vectors - self.origin
        k, d = len(self.voters), vectors.shape[1]
        require_memory(16 * k * k * d, "The table of weights", "use fewer features, or LinearSVC")
        spans = map(slice, self.starts[:-1], self.starts[1:])
        with serial_blas():
            parts = np.array([self.coefficients[:, span] @ vectors[span] for span in spans])
        first, second = np.triu_indices(k, 1)
        return parts[first, second - 1] + parts[second, first]

    def _linear_decisions(self, rows: Rows, model: Doubles, n_threads: int) -> Doubles:
        if self.origin is not None and rows.is_sparse:
            model = np.column_stack(
                [model[:, :-1], model[:, -1] - (model[:, :-1] * self.origin).sum(axis=1)]
            )
        return Design(rows, n_threads, None if rows.is_sparse else self.origin).scores(model)

    def _gram(self, queries: Points, n_threads: int) -> Gram:
        factor = sole_factor(self.terms)
        if factor is not None and factor.kind == "precomputed" and isinstance(queries, Rows):
            table = as_rows(queries.values.T, "X", n_threads)
            return Gram([BoundFactor(factor._replace(gamma=0.0), table, table)], table.shape)
        return bind(
            self.terms,
            as_points(self.vectors, "support_vectors_", self.terms, n_threads),
            queries,
            n_threads,
        )

    def decisions(self, queries: Points, n_threads: int) -> Doubles:
        """Return each pair's decision, positive for its first class.

        A precomputed kernel matrix has a column for each support vector.
        """
        if not self.starts[-1]:
            return np.tile(self.intercepts, (count_points(queries), 1))
        if self._decides_by_weights() and isinstance(queries, Rows):
            return self._linear_decisions(
                queries, np.column_stack([self.weights(), self.intercepts]), n_threads
            )
        return pair_decisions(
            self._gram(queries, n_threads),
            self.starts,
            self.coefficients,
            self.intercepts,
            n_threads,
        )

    def votes(self, queries: Points, n_threads: int) -> tuple[Doubles, Doubles]:
        """Return each class's votes, and the sum of the decisions in its favor."""
        if self.starts[-1] and not self._decides_by_weights():
            return class_votes(
                self._gram(queries, n_threads),
                self.starts,
                self.coefficients,
                self.intercepts,
                n_threads,
            )
        n, k = count_points(queries), len(self.voters)
        step = max(1, _DECISIONS_PER_BLOCK // len(self.intercepts))
        votes, confidences = np.zeros((2, n, k))
        for start in range(0, n, step):
            block = np.arange(start, min(n, start + step))
            part = (
                queries
                if n <= step
                else queries.subset(block)
                if isinstance(queries, Rows)
                else queries[start : start + step]
            )
            columns = np.split(
                self.decisions(part, n_threads), np.cumsum(np.arange(k - 1, 1, -1)), axis=1
            )
            own_votes, own_confidences = (
                votes[start : start + step],
                confidences[start : start + step],
            )
            for first, against_later in enumerate(columns):
                own_votes[:, first] += (against_later > 0).sum(axis=1)
                own_votes[:, first + 1 :] += against_later <= 0
                own_confidences[:, first] += against_later.sum(axis=1)
                own_confidences[:, first + 1 :] -= against_later
        return votes, confidences
