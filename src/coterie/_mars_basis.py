"""The definitions of MARS that `core`, `reference` and the estimators share."""

import math
from typing import TypeAlias

import numpy as np

from coterie._types import Doubles, Floats, Indices

# max(0, x - knot), max(0, knot - x), and x - knot.
RISING, FALLING, LINEAR = 1, -1, 0
# A term is a product of (feature, knot, kind); the intercept has none.
Hinges: TypeAlias = tuple[tuple[int, float, int], ...]


def basis_of(X: Floats, hinges: Hinges) -> Doubles:
    term = np.ones(len(X))
    for feature, knot, kind in hinges:
        past = X[:, feature].astype(np.float64) - knot
        term *= past if kind == LINEAR else np.maximum(0, kind * past)
    return term


def extended(terms: list[Hinges]) -> tuple[Indices, Doubles, Indices]:
    """Features, knots and kinds as arrays with a row for each term; the feature -1 fills gaps."""
    degree = max(1, *map(len, terms))
    table = np.array([[*hinges, *[(-1, 0.0, LINEAR)] * (degree - len(hinges))] for hinges in terms])
    return table[..., 0].astype(np.int64), table[..., 1].copy(), table[..., 2].astype(np.int64)


def default_terms(n_features: int) -> int:
    return min(200, max(20, 2 * n_features)) + 1


def spans(
    n_features: int, n_support: int, parent_degree: int, min_span: int | None, end_span: int | None
) -> tuple[int, int]:
    """Rows between knots, and rows kept clear at the ends, by Friedman's rules."""
    between = min_span or max(1, int((2.9702 + math.log(n_features * n_support)) / 1.7329))
    clear = end_span or int(7.32193 + math.log2(n_features))
    return between, clear * (3 if parent_degree else 1)


def gcv_of(rss: float, n_rows: int, n_terms: int, penalty: float) -> float:
    spare = 1 - (n_terms + penalty * (n_terms - 1) / 2) / n_rows
    return rss / n_rows / spare**2 if spare > 0 else math.inf
