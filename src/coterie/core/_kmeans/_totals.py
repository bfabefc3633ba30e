"""Cluster sums that keep their rounding errors, so that a mean over many blocks is rounded once.

A mean that is off in its last digit can outweigh all other features: for a timestamp in
nanoseconds, that digit is worth 256.
"""

from typing import NamedTuple

import numpy as np

from coterie._common import Doubles, Floats
from coterie._native import extension
from coterie.core._data import Rows
from coterie.core._kmeans._lloyd import as_centers, sum_clusters


class ClusterTotals(NamedTuple):
    sums: Doubles
    weights: Doubles
    sum_errors: Doubles
    weight_errors: Doubles

    def plus(self, other: "ClusterTotals") -> "ClusterTotals":
        sums, sum_errors = _two_sum(self.sums, other.sums)
        weights, weight_errors = _two_sum(self.weights, other.weights)
        sum_errors += self.sum_errors + other.sum_errors
        weight_errors += self.weight_errors + other.weight_errors
        return ClusterTotals(sums, weights, sum_errors, weight_errors)

    def means(self, centers: Doubles) -> Doubles:
        """Return the mean of each cluster. A cluster with no weight keeps its center."""
        means = np.array(centers, np.float64, order="C")
        extension.means_of_totals(self, means)
        return means


def _two_sum(a: Doubles, b: Doubles) -> tuple[Doubles, Doubles]:
    """Return the rounded sum and its rounding error (Knuth)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def cluster_totals(
    rows: Rows, centers: Floats | Rows, weights: Doubles | None, n_threads: int
) -> tuple[ClusterTotals, float]:
    """Return the totals of the rows nearest to each center, and the inertia."""
    given = as_centers(centers, rows, n_threads)
    k, d = given.shape
    totals = ClusterTotals(np.empty((k, d)), np.empty(k), np.empty((k, d)), np.empty(k))
    labels = np.empty(rows.shape[0], np.int32)
    return totals, sum_clusters(rows, given, weights, labels, totals, n_threads)
