"""The terms of a MARS model, which are products of hinge functions."""

from typing import TypeAlias

import numpy as np

from coterie._common import Doubles, Floats, Indices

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
    """Return features, knots and kinds as arrays with a row per term, padded with feature -1."""
    degree = max(1, *map(len, terms))
    table = np.array([[*hinges, *[(-1, 0.0, LINEAR)] * (degree - len(hinges))] for hinges in terms])
    return table[..., 0].astype(np.int64), table[..., 1].copy(), table[..., 2].astype(np.int64)


def default_terms(n_features: int) -> int:
    return min(200, max(20, 2 * n_features)) + 1
