"""Replacing the embeddings that a model keeps for `predict` by the means of small groups.

Much of a text can be recovered from its embedding, so a model of topics should not hold any.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from coterie._common import Floats, Indices
from coterie._tables._schema import rows_by_group
from coterie.core._data import serial_blas

# Larger groups hide each text better, and follow the borders of the topics less closely.
_SMALLEST_GROUP = 10
_POWER_ITERATIONS = 3


def pool_kept_rows(estimator: Any, X: Floats) -> None:
    """Make an estimator that was fitted to `X` predict from group means, if it offers that."""
    if not hasattr(estimator, "_predict_from_means") or np.isnan(X.min()):
        return
    with serial_blas():
        clusters = rows_by_group(estimator.levels_[:, -1])
        groups = [group for rows in clusters for group in _small_groups(X, rows)]
    estimator._predict_from_means(np.array([X[rows].mean(axis=0) for rows in groups]), groups)


def _small_groups(X: Floats, rows: Indices) -> Iterator[Indices]:
    """Halve the rows along their principal axis, for as long as the halves are large enough."""
    if len(rows) < 2 * _SMALLEST_GROUP:
        yield rows
        return
    for half in np.array_split(rows[_principal_order(X[rows])], 2):
        yield from _small_groups(X, half)


def _principal_order(X: Floats) -> Indices:
    centered = X - X.mean(axis=0)
    centered /= np.abs(centered).max() or 1
    scores = centered @ centered[np.einsum("ij,ij->i", centered, centered).argmax()]
    for _ in range(_POWER_ITERATIONS):
        scores = centered @ (scores / (np.abs(scores).max() or 1) @ centered)
    return np.argsort(scores, kind="stable")
