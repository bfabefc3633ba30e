"""MARS by refitting the whole model for every knot."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Doubles, MarsModel, Progress, Table
from coterie.reference._distances import dense

# A term is a product of hinges. Each is a feature, a knot and one of these directions.
RISING, FALLING, LINEAR = 1, -1, 0
Term = tuple[tuple[int, float, int], ...]


def _basis(X: Doubles, term: Term) -> Doubles:
    hinges = (
        X[:, j] - knot if kind == LINEAR else np.maximum(0, kind * (X[:, j] - knot))
        for j, knot, kind in term
    )
    return np.prod([np.ones(len(X)), *hinges], axis=0)


def _friedman_spans(n_features: int, n_rows: int, alpha: float = 0.05) -> tuple[int, int]:
    """Return the minimum span and the end span, in rows: Friedman (1991), equations 43 and 45."""
    between = -np.log2(-np.log(1 - alpha) / (n_features * n_rows)) / 2.5
    return max(1, int(between)), int(3 - np.log2(alpha / n_features))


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
    """Fit products of hinges to `y`. All weights must be positive."""
    X = dense(X)
    (n, d), Y = X.shape, dense(y).reshape(len(X), -1)
    w = np.ones(n) * (1 if sample_weight is None else np.asarray(sample_weight))
    roots = np.sqrt(w / w.mean())[:, None]

    def fit(terms: list[Term]) -> tuple[float, Doubles, int]:
        B = np.column_stack([_basis(X, term) for term in terms]) * roots
        scales = np.maximum(np.linalg.norm(B, axis=0), 1e-300)
        coefficients, _, rank, _ = np.linalg.lstsq(B / scales, Y * roots, rcond=1e-9)
        return (
            float(((Y * roots - B / scales @ coefficients) ** 2).sum()),
            coefficients / scales[:, None],
            int(rank),
        )

    total, most = fit([()])[0], max_terms or min(200, max(20, 2 * d)) + 1
    cost = (2 if max_degree == 1 else 3) if penalty is None else penalty

    def gcv(terms: list[Term]) -> float:
        n_knots = (len(terms) - 1) / 2
        n_parameters = len(terms) + cost * n_knots
        return n * fit(terms)[0] / (n - n_parameters) ** 2 if n_parameters < n else np.inf

    def forward(terms: list[Term]) -> list[Term]:
        while len(terms) < most:
            before, best_gain, best = fit(terms)[0], 0.0, list[Term]()
            for parent in (term for term in terms if len(term) < max_degree):
                for feature in sorted(set(range(d)) - {used for used, _, _ in parent}):
                    values = np.sort(X[_basis(X, parent) != 0, feature])[::-1]
                    step, clear = _friedman_spans(d, len(values))
                    step, clear = min_span or step, (end_span or clear) * (3 if parent else 1)
                    last = len(values) - 1 - clear
                    knots = values[
                        clear + (max(0, last - clear) % step + 1) // 2 : max(0, last + 1) : step
                    ]
                    options = [
                        [(values[-1], LINEAR)],
                        *([(knot, RISING), (knot, FALLING)] for knot in knots),
                    ]
                    for option in options:
                        added = [(*parent, (feature, float(knot), kind)) for knot, kind in option]
                        if (gain := before - fit(terms + added)[0]) > best_gain * (1 + 1e-9):
                            best_gain, best = gain, added
            if before <= tol * total or best_gain <= tol * total:
                break
            for term in best:
                if len(terms) < min(most, fit([*terms, term])[2]):
                    terms.append(term)
        return terms

    def backward(terms: list[Term]) -> list[Term]:
        subsets = [terms]
        while len(last := subsets[-1]) > 1:
            smaller = ([term for term in last if term != dropped] for dropped in last[1:])
            subsets.append(min(smaller, key=lambda subset: fit(subset)[0]))
        subsets += [terms[:count] for count in range(1, len(terms))]
        return min(sorted(subsets, key=len), key=gcv)

    kept = backward(grown := forward([()]))
    if len(grown) == most and gcv(again := backward(forward([*kept]))) < gcv(kept) * (1 - 1e-9):
        kept = again
    rss, coefficients, _ = fit(kept)
    degree = max(1, *map(len, kept))
    features, knots, kinds = np.array(
        [[*term, *[(-1, 0, LINEAR)] * (degree - len(term))] for term in kept], np.float64
    ).transpose(2, 0, 1)
    return MarsModel(
        features.astype(int),
        knots,
        kinds.astype(int),
        coefficients,
        gcv(kept),
        rss,
        1 - rss / total,
    )
