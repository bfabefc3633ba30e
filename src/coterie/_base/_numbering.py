"""Renumbering the clusters of a fitted clusterer.

The copy that `renumbered` makes has reordered attributes, and keeps the originals as plain data.
The methods of every clusterer run on the originals, and translate the result.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from coterie._common import Indices

# Attributes with an entry for each cluster, by scikit-learn's names for them.
_BY_CLUSTER = (
    "cluster_centers_",
    "medoid_indices_",
    "centroids_",
    "medoids_",
    "cluster_stability_",
    "means_",
    "weights_",
    "mean_precision_",
    "upper_labels_",
)
# These also have an entry for each cluster, unless the components share one covariance.
_BY_COMPONENT = ("covariances_", "precisions_", "precisions_cholesky_", "degrees_of_freedom_")
# Methods that return a column per cluster, and the fill value for an unused cluster number.
_COLUMNS = {"transform": np.inf, "predict_proba": 0.0, "membership_vectors": 0.0}
_METHODS = ("predict", "sample", "score", "score_samples", "aic", "bic", *_COLUMNS)


class _Numbering(NamedTuple):
    numbers: Indices  # The displayed number of each fitted cluster.
    originals: dict[str, Any]


def follow_numbering(clusterer: type) -> None:
    """Wrap the methods of this class so that their results use the renumbered clusters."""
    for name in _METHODS:
        method = getattr(clusterer, name, None)
        if method is None or hasattr(method, "_follows_numbering"):
            continue
        method = _translating(method, name)
        # A method under `available_if` keeps its condition.
        condition = getattr(inspect.getattr_static(clusterer, name), "check", None)
        setattr(clusterer, name, available_if(condition)(method) if condition else method)


def _translating(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_renumbered(self):
            return method(self, *args, **kwargs)
        result, numbers = method(as_fitted(self), *args, **kwargs), self._numbering.numbers
        if name == "predict":
            return translated(result, numbers)
        if name == "sample":
            return result[0], translated(result[1], numbers)
        if name not in _COLUMNS:
            return result
        return np.ascontiguousarray(_reordered(np.asarray(result).T, numbers, _COLUMNS[name]).T)

    run._follows_numbering = True  # type: ignore[attr-defined]
    return run


def is_renumbered(model: Any) -> bool:
    return "_numbering" in vars(model)


def translated(labels: NDArray[Any], numbers: Indices) -> NDArray[Any]:
    """Map labels to their new numbers, and leave noise as it is.

    A label with no new number, as from another cut of the model, gets one above all the others.
    """
    highest = max(int(labels.max(initial=0)) + 1 - len(numbers), 0)
    table = np.r_[numbers, numbers.max(initial=-1) + 1 + np.arange(highest)].astype(labels.dtype)
    return np.where(labels >= 0, table[np.maximum(labels, 0)], labels)


def _reordered(values: NDArray[Any], numbers: Indices, fill_value: float) -> NDArray[Any]:
    table = np.full((numbers.max(initial=-1) + 1, *values.shape[1:]), fill_value, values.dtype)
    table[numbers] = values
    return table


def in_shown_order(model: Any, values: Any, fill_value: Any) -> Any:
    """Reorder a list or array with an entry per cluster to match the displayed numbers."""
    if not is_renumbered(model):
        return values
    entries = dict(zip(model._numbering.numbers.tolist(), values, strict=True))
    shown = [entries.get(number, fill_value) for number in range(max(entries, default=-1) + 1)]
    return shown if isinstance(values, list) else np.array(shown)


def cluster_count(model: Any) -> int:
    """Return one more than the highest number that a cluster can have."""
    for name in _BY_CLUSTER:
        if (values := getattr(model, name, None)) is not None:
            return int(values.shape[0])
    return max(int(np.max(getattr(model, "labels_", -1))) + 1, 0)


def renumbered(model: Any, numbers: Indices) -> Any:
    """Return a shallow copy in which cluster c of the original fit has the number `numbers[c]`."""
    shown, originals = as_fitted(model), dict[str, Any]()
    is_tied = getattr(model, "covariance_type", None) == "tied"
    for name in ("labels_", "levels_", *_BY_CLUSTER, *(() if is_tied else _BY_COMPONENT)):
        if (values := vars(shown).get(name)) is None:
            continue
        originals[name] = values
        if name == "labels_":
            shown.labels_ = translated(values, numbers)
            continue
        if name == "levels_":  # Its first column is `labels_`.
            shown.levels_ = np.column_stack([shown.labels_, values[:, 1:]])
            continue
        values = values.toarray() if hasattr(values, "toarray") else values
        fill_value = 0 if name == "weights_" else -1 if values.dtype.kind == "i" else np.nan
        setattr(shown, name, _reordered(values, numbers, fill_value))
    shown._numbering = _Numbering(numbers, originals)
    return shown


def as_fitted(model: Any) -> Any:
    """Return a shallow copy with the cluster numbers of the original fit."""
    plain = copy.copy(model)
    if is_renumbered(plain):
        state = vars(plain)
        state.update(state.pop("_numbering").originals)
    return plain
