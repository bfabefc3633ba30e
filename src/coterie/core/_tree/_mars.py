"""MARS: the forward pass adds the best pair of hinges, and the backward pass prunes by GCV."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, MarsModel, Progress, Table, part_of
from coterie._native import extension
from coterie.core._data import (
    Rows,
    as_count,
    as_rows,
    as_weights,
    check_range,
    refuse_sparse,
    require_memory,
    thread_count,
)
from coterie.core._linalg import product, squared_length
from coterie.core._tree._mars_basis import (
    FALLING,
    LINEAR,
    RISING,
    Hinges,
    basis_of,
    default_terms,
    extended,
)

# A term is left out if less than this fraction of it lies outside the span of the others.
_DEPENDENT = 1e-9
# The normal equations lose precision, and each further solve on the residual recovers some.
_SOLVES = 3
# The number of doubles in the widest SIMD vector.
_LANES = 8


def mars(
    X: Table,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_degree: int = 1,
    max_terms: int | None = None,
    penalty: float | None = None,
    min_span: int | None = None,
    end_span: int | None = None,
    tol: float = 1e-3,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> MarsModel:
    """Fit products of hinges to `y`, of shape (n,) or (n, n_outputs). See `coterie.MARS`.

    Examples
    --------
    >>> x = np.arange(40.0)[:, None]
    >>> mars(x, 3 * np.maximum(0, x - 20), min_span=1).knots
    array([[ 0.], [20.]])
    """
    n_threads = thread_count(n_jobs)
    rows = as_rows(X, "X", n_threads)
    refuse_sparse(rows, "MARS")
    (n, d), targets = rows.shape, np.asarray(y)
    if targets.shape[:1] != (n,):
        raise ValueError(f"y has the shape {targets.shape}; give targets for each of the {n} rows")
    outputs = as_rows(targets.reshape(n, -1), "y", n_threads)
    check_range(outputs.magnitude)
    check_range(rows.magnitude)
    if rows.magnitude > 10 ** (140 / as_count(max_degree, "max_degree")):
        raise ValueError(f"Products of values up to {rows.magnitude:.3g} would overflow; rescale X")
    if not (penalty is None or 0 <= penalty < math.inf) or not 0 <= tol < 1:
        raise ValueError("penalty must be at least 0, and tol from 0 to below 1")
    given_spans = [
        None if span is None else min(as_count(span, "A span"), n) for span in (min_span, end_span)
    ]
    weights = as_weights(sample_weight, n)
    used = slice(None) if weights is None else weights > 0
    points, Y = rows.values[used], outputs.values[used].astype(np.float64)
    roots = np.ones(n) if weights is None else np.sqrt(weights[used] / weights[used].mean())
    most = min(
        default_terms(d) if max_terms is None else as_count(max_terms, "max_terms"), len(points) + 1
    )
    require_memory(
        8 * len(points) * (2 * most + 3 * d), f"A basis of {most} terms", "lower max_terms"
    )
    cost = (2 if max_degree == 1 else 3) if penalty is None else penalty
    forward = _ForwardPass(points, Y, roots, most, n_threads)
    rules = min(max_degree, d), given_spans[0], given_spans[1], tol
    forward.run(*rules, part_of(progress, 0, 0.7))
    model, kept = forward.prune(cost)
    if len(forward.hinges) < most or len(kept) == most:
        return model
    # The forward pass reached `max_terms`, and pruning has made room for more.
    forward.restart(kept)
    forward.run(*rules, part_of(progress, 0.7, 1))
    second, _ = forward.prune(cost)
    return second if second.gcv < model.gcv * (1 - 1e-9) else model


class _ForwardPass:
    """The state of the forward pass: weighted terms, their orthonormal basis, and residuals."""

    def __init__(self, X: Table, Y: Doubles, roots: Doubles, most: int, n_threads: int) -> None:
        self.X, self.most, self.n_threads = X, most, n_threads
        n, self.n_outputs = Y.shape
        self.orders = np.empty(X.shape[::-1], np.int32)
        extension.order_columns(Rows(X, X.shape), self.orders, n_threads)
        self.values = np.stack(
            [X[order, j] for j, order in enumerate(self.orders)], dtype=np.float64
        )
        self.hinges: list[Hinges] = []
        self.terms, self.basis = np.empty((most, n)), np.empty((most, n))
        # The same residuals and basis row by row, which is how the knot search reads them.
        self.rows = np.zeros((n, -(-(self.n_outputs + most) // _LANES) * _LANES))
        self.factor, self.projections = np.zeros((most, most)), np.zeros((most, self.n_outputs))
        self.offset = Y[0]  # So that a constant target leaves exactly no residual.
        self.targets, self.roots = np.ascontiguousarray((Y - self.offset).T * roots), roots
        self.restart([()])
        self.total = self.rss

    def restart(self, terms: list[Hinges]) -> None:
        self.hinges, self.residuals = [], self.targets.copy()
        for hinges in terms:
            self._add(hinges, self.roots * basis_of(self.X, hinges))

    @property
    def rss(self) -> float:
        return squared_length(self.residuals)

    def run(
        self,
        max_degree: int,
        min_span: int | None,
        end_span: int | None,
        tol: float,
        progress: Progress,
    ) -> None:
        d, supports = self.X.shape[1], list[int]()
        while (n_terms := len(self.hinges)) < self.most and self.rss > max(tol, 1e-24) * self.total:
            supports += [
                int(np.count_nonzero(term)) for term in self.terms[len(supports) : len(self.hinges)]
            ]
            candidates = [
                (parent, feature, *spans(d, supports[parent], len(hinges), min_span, end_span))
                for parent, hinges in enumerate(self.hinges)
                if len(hinges) < max_degree
                for feature in range(d)
                if all(feature != used for used, _, _ in hinges)
            ]
            results = np.empty((len(candidates), 3))
            self.rows[:, : self.n_outputs] = self.residuals.T
            extension.best_knots(
                self.rows,
                len(self.hinges),
                self.n_outputs,
                self.values,
                self.orders,
                self.terms,
                np.array(candidates, np.int64),
                results,
                self.n_threads,
            )
            best = int(np.argmax(results[:, 0] >= results[:, 0].max() * (1 - 1e-9)))
            gain, knot, linear_gain = results[best]
            if gain <= max(tol, 1e-14) * self.total:
                break
            parent, feature = candidates[best][:2]
            for sign in [LINEAR] if gain == linear_gain else [RISING, FALLING]:
                hinge = (feature, float(knot), sign)
                self._add(
                    (*self.hinges[parent], hinge), self.terms[parent] * basis_of(self.X, (hinge,))
                )
            if len(self.hinges) == n_terms:  # The gain was only rounding error.
                break
            if progress:
                progress(n_terms / self.most)

    def _times(self, A: Doubles, B: Doubles) -> Doubles:
        return product(A, B, self.n_threads)

    def _add(self, hinges: Hinges, term: Doubles) -> None:
        m = len(self.hinges)
        if m == self.most:
            return
        outside, inside = term.copy(), np.zeros(m)
        for _ in range(2):  # A second pass removes the rounding error of the first.
            shares = self._times(outside[None], self.basis[:m].T)[0]
            outside -= self._times(shares[None], self.basis[:m])[0]
            inside += shares
        if (squared := squared_length(outside)) <= _DEPENDENT * squared_length(term):
            return
        self.hinges.append(hinges)
        self.terms[m], self.basis[m] = term, outside / math.sqrt(squared)
        self.rows[:, self.n_outputs + m] = self.basis[m]
        self.factor[:m, m], self.factor[m, m] = inside, math.sqrt(squared)
        self.projections[m] = np.einsum("ij,j->i", self.residuals, self.basis[m])
        self.residuals -= self.projections[m][:, None] * self.basis[m]

    def prune(self, penalty: float) -> tuple[MarsModel, list[Hinges]]:
        """Drop the least important term repeatedly.

        Of those sets of terms, and those that the forward pass went through, keep the one of lowest
        GCV.
        """
        m, n, floor = len(self.hinges), len(self.X), self.rss
        scales = np.sqrt(np.square(self.factor[:m, :m]).sum(axis=0))
        factor, target = self.factor[:m, :m] / scales, self.projections[:m]

        def fit(kept: list[int], root: Doubles) -> tuple[float, int, float, list[int], Doubles]:
            """Fit the kept columns F. `root` times its transpose is the inverse of F'F."""
            columns = factor[:, kept]
            coefficients, misfit = np.zeros((len(kept), self.n_outputs)), target
            for _ in range(_SOLVES):
                slopes = self._times(misfit.T, columns)
                coefficients += self._times(self._times(slopes, root), root.T).T
                misfit = target - self._times(columns, coefficients)
            # Fits that are exact up to rounding get the same error, so the one with fewest terms
            # wins.
            rss = max(floor + squared_length(misfit), 1e-24 * self.total)
            return gcv_of(rss, n, len(kept), penalty), len(kept), rss, [*kept], coefficients

        kept, root = list(range(m)), _upper_inverse(factor)
        # On few rows the later terms fit noise, and can push out an early term that is worth more.
        fits = [fit(kept[:count], root[:count, :count].copy()) for count in range(1, m)]
        while kept:
            fits.append(fit(kept, root))
            coefficients = fits[-1][-1]
            losses = (coefficients**2).sum(axis=1) / (root**2).sum(axis=1)
            dropped = 1 + int(losses[1:].argmin()) if len(kept) > 1 else 0
            kept.pop(dropped)
            root = _without_term(root, dropped)
        gcv, _, rss, kept, coefficients = min(fits, key=lambda found: found[:2])
        coefficients = coefficients / scales[kept, None]
        coefficients[0] += self.offset
        terms = [self.hinges[term] for term in kept]
        r2 = 1 - rss / self.total if self.total else 1.0
        return MarsModel(*extended(terms), coefficients, gcv, rss, r2), terms


def _upper_inverse(upper: Doubles) -> Doubles:
    inverse = np.eye(len(upper))
    for row in reversed(range(len(upper))):
        inverse[row] -= np.einsum("i,ij", upper[row, row + 1 :], inverse[row + 1 :])
        inverse[row] /= upper[row, row]
    return inverse


def _without_term(root: Doubles, term: int) -> Doubles:
    """Remove a term: a Householder reflection moves its row into the last column, and both go."""
    normal = root[term].copy()
    normal[-1] += math.copysign(math.sqrt(squared_length(normal)), normal[-1])
    reflected = root - np.outer(
        np.einsum("ij,j", root, normal), 2 / squared_length(normal) * normal
    )
    return np.delete(reflected, term, axis=0)[:, :-1]


def spans(
    n_features: int, n_support: int, parent_degree: int, min_span: int | None, end_span: int | None
) -> tuple[int, int]:
    """Return the number of rows between knots, and at each end with no knot (Friedman's rules)."""
    between = min_span or max(1, int((2.9702 + math.log(n_features * n_support)) / 1.7329))
    clear = end_span or int(7.32193 + math.log2(n_features))
    return between, clear * (3 if parent_degree else 1)


def gcv_of(rss: float, n_rows: int, n_terms: int, penalty: float) -> float:
    spare = 1 - (n_terms + penalty * (n_terms - 1) / 2) / n_rows
    return rss / n_rows / spare**2 if spare > 0 else math.inf
