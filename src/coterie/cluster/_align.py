"""Keeping cluster numbers stable from one fit to the next."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from coterie._base import as_fitted, cluster_count, renumbered
from coterie._common import Indices, Table
from coterie.metrics import align_labels


def align_clusters(model: Any, previous: Any, X: Table) -> Any:
    """Return a copy of a fitted clusterer that uses the cluster numbers of a previous one.

    Both label the rows `X`, and clusters are paired so that as many rows as possible keep their
    number. A cluster with no partner gets a number that `previous` does not have. The copy's
    `labels_`, centers, `predict`, distances and probabilities all use the new numbers. For a number
    that no cluster has, a center is NaN, a distance infinite and a probability 0. `fit` starts
    afresh.

    Parameters
    ----------
    model, previous : fitted clusterers, mixtures or `TableModel`s
        They may be of different kinds. One with no `predict` gives its `labels_`, so it must have
        been fitted to the same rows in the same order: only their number is checked. A
        `TableModel` with groups is matched within each.
    X : the rows to match on, such as those that `model` was fitted to

    Examples
    --------
    >>> from coterie import KMeans
    >>> X = [[0], [1], [8], [9]]
    >>> old, new = KMeans(2, init=[[0], [9]]).fit(X), KMeans(2, init=[[9], [0]]).fit(X)
    >>> new.labels_, align_clusters(new, old, X).labels_
    (array([1, 1, 0, 0], dtype=int32), array([0, 0, 1, 1], dtype=int32))
    """
    reference = labels_by(previous, X, "previous")
    if hasattr(model, "_aligned"):
        return copy.deepcopy(model)._aligned(previous, reference, X)
    _check_clusterer(model, "model")
    plain = as_fitted(copy.deepcopy(model))
    taken = max(map(cluster_count, getattr(previous, "estimators_", [previous])))
    numbers = matched_numbers(labels_by(plain, X, "model"), reference, cluster_count(plain), taken)
    return renumbered(plain, numbers)


def _check_clusterer(model: Any, name: str) -> None:
    if not hasattr(model, "fit_predict") or is_classifier(model):
        raise TypeError(f"{name} must be a fitted clusterer, not {type(model).__name__}")
    check_is_fitted(model)


def labels_by(model: Any, X: Table, name: str) -> NDArray[Any]:
    _check_clusterer(model, name)
    if hasattr(model, "predict"):
        return np.asarray(model.predict(X))
    if len(model.labels_) != (n := X.shape[0] if hasattr(X, "shape") else len(X)):
        raise ValueError(
            f"{name} cannot label new rows, and was fitted to {len(model.labels_):,} rows where X "
            f"has {n:,}; pass the rows of its fit"
        )
    return np.asarray(model.labels_)


def matched_numbers(labels: NDArray[Any], reference: NDArray[Any], k: int, taken: int) -> Indices:
    """Return the new number of each of k clusters. Unmatched ones are numbered from `taken` on."""
    both = (labels >= 0) & (reference >= 0)
    numbers = np.full(max(k, int(labels.max(initial=-1)) + 1), -1)
    highest = int(reference[both].max(initial=-1))
    if both.any():
        numbers[labels[both]] = align_labels(labels[both], reference[both])
    unmatched = (numbers < 0) | (numbers > highest)
    numbers[unmatched] = max(taken, highest + 1) + np.arange(unmatched.sum())
    return numbers
