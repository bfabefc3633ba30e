"""An estimator of any library, fitted to each group of a table's features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from coterie._base import Estimator
from coterie._common import Doubles, Indices, Labels, Table
from coterie._tables._model import rows_by_group
from coterie.cluster import fit_groups
from coterie.cluster._choose import fitted_labels


def _parts(groups: Indices | None) -> dict[int, Any]:
    return {0: slice(None)} if groups is None else dict(enumerate(rows_by_group(groups)))


def cluster_rows(
    template: Any, X: Table, groups: Indices | None, weights: Doubles | None
) -> tuple[Labels, dict[int, Any]]:
    """The labels, and the estimators of the groups that have a fit."""
    if groups is not None and isinstance(template, Estimator):
        labels, models, status = fit_groups(template, X, groups, sample_weight=weights)
        if not models:
            raise ValueError(f"No group could be fitted ({status[0]}); use larger groups")
        return labels, dict(models)
    labels, fitted = np.empty(X.shape[0], np.int32), {}
    for group, rows in _parts(groups).items():
        fitted[group] = clone(template)
        labels[rows] = fitted_labels(
            fitted[group], X[rows], None if weights is None else weights[rows]
        )
    return labels, fitted


def classify_rows(
    template: Any,
    X: Table,
    y: NDArray[Any],
    groups: Indices | None,
    keys: list[tuple[str, ...]],
    weights: Doubles | None,
) -> dict[int, Any]:
    fitted = {}
    for group, rows in _parts(groups).items():
        weighing = {} if weights is None else {"sample_weight": weights[rows]}
        try:
            fitted[group] = clone(template).fit(X[rows], y[rows], **weighing)
        except ValueError as error:
            if groups is None:
                raise
            raise ValueError(f"In the group {', '.join(keys[group])}: {error}") from error
    return fitted
