"""Checking a linkage matrix, and cutting it into flat clusters."""

import math

import numpy as np

from coterie._common import Doubles, Indices, Table
from coterie._native import extension
from coterie.core._data import as_rows


def as_linkage(Z: Table) -> Doubles:
    """Return a linkage matrix that C can walk safely."""
    checked = as_rows(Z, "Z", 1, allow_inf=True).values.astype(np.float64, copy=False)
    if checked.shape[1] != 4:
        raise ValueError(
            f"A linkage matrix has 4 columns, not {checked.shape[1]}; get one from linkage"
        )
    if (row := extension.check_linkage(checked)) >= 0:
        raise ValueError(f"Row {row} of Z uses a cluster before it is formed, or a second time")
    return checked


def top_nodes(Z: Doubles, n_merges: int, height: float = math.inf) -> Indices:
    """Return each row's top node after the first `n_merges` merges wholly below `height`."""
    nodes = np.empty(len(Z) + 1, np.int64)
    extension.cut_linkage(Z, n_merges, height, nodes)
    return nodes


def number_by_first_row(groups: Indices) -> Indices:
    """Renumber non-negative group numbers in order of first appearance, in linear time."""
    rows = np.arange(len(groups))
    firsts = np.full(groups.max() + 1, len(groups))
    np.minimum.at(firsts, groups, rows)
    leaders = firsts[groups]
    return (np.cumsum(leaders == rows) - 1)[leaders]


def number_as_scikit_learn(Z: Doubles, n_clusters: int) -> Indices:
    """Return the labels of a cut, with the numbers that scikit-learn gives them."""
    labels = np.empty(len(Z) + 1, np.int64)
    extension.number_as_scikit_learn(Z, n_clusters, labels)
    return labels


def rows_under(Z: Doubles) -> Indices:
    """Return a row from each side of each merge. For single linkage, any row can end the edge."""
    children = Z[:, :2].astype(np.int64)
    below = np.r_[np.arange(len(Z) + 1), children[:, 0]]
    while below.max() > len(Z):
        below = below[below]
    return below[children]
