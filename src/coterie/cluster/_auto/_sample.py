"""The rows on which clusterings are tried and judged, with the graph that they all share."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from coterie import core
from coterie._common import Doubles, Indices, Labels
from coterie.cluster._auto._coordinates import Coordinates, learn_coordinates
from coterie.core._boundaries import density_graph
from coterie.core._data import Rows, as_rows, check_range, distinct_rows
from coterie.core._graph import listing_graph
from coterie.core._hierarchy import tree_edges
from coterie.core._linalg import centered, principal_axes
from coterie.core._metric import Metric, make_pairs

# A larger sample finds smaller clusters. With few features a k-d tree makes it cheap.
_MOST_ROWS, _MOST_NARROW_ROWS, _ROWS_PER_CLUSTER = 5000, 10_000, 30
# Up to this many dimensions, a sample is dense enough to show gaps of any shape.
FEW_FEATURES, _FEW_INTRINSIC_DIMENSIONS = 3, 2.5
# Each point lists _N_LISTED neighbors. The graph for boundaries uses up to _N_JOINED of them: fewer
# would leave gaps by chance, and more would bridge real ones. The graphs in which cuts are sought
# and compared use up to _N_CLOSE, and core distances use up to _N_FOR_CORES.
_N_LISTED, _N_JOINED, _N_CLOSE, _N_FOR_CORES = 30, 20, 10, 5
_FEWEST_JOINED = 9
# Points form a strip if one direction holds this share of their variance.
_STRIP_SHARE = 0.99


class Sample:
    """Distinct points, each of which stands for `counts` equal rows."""

    def __init__(
        self, points: Doubles, n_features: int, n_threads: int, is_part: bool = False
    ) -> None:
        self.is_part = is_part  # Whether the table has more rows than these.
        rows = as_rows(points, "X", n_threads)
        check_range(rows.magnitude)
        self.firsts, self.inverse, self.counts = distinct_rows(rows, n_threads)
        self.points, self.n_rows = points[self.firsts], len(points)
        self.n_features, self.n_threads = min(n_features, points.shape[1]), n_threads
        fewest = min(max(len(self) // 3, 2), _FEWEST_JOINED)
        self.n_joined = min(max(math.isqrt(len(self)), fewest), _N_JOINED)
        self.n_close = min(self.n_joined, _N_CLOSE)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def lists(self) -> tuple[Indices, Doubles]:
        """The indices of each point's nearest neighbors, and their distances."""
        count = min(_N_LISTED, max(len(self) // 3, self.n_joined), len(self) - 1)
        return core.knn(self.points, None, count, n_jobs=self.n_threads)

    def nearest(self, count: int) -> tuple[Indices, Doubles]:
        return self.lists[0][:, :count], self.lists[1][:, :count]

    @cached_property
    def graph(self) -> Any:
        """The graph in which boundaries are measured."""
        return self._weighted_graph(self.n_joined, 1)

    @cached_property
    def close_edges(self) -> Any:
        """The graph in which cuts are compared. It has fewer neighbors and steeper weights."""
        return self._weighted_graph(self.n_close, 2).tocoo()

    def _weighted_graph(self, n_neighbors: int, power: int) -> Any:
        graph, counts = density_graph(*self.nearest(n_neighbors), power), self.counts
        # An edge is weighted by the smaller count of its two ends. That reflects the density, but
        # does not let a point with many copies attract its neighbors.
        graph.data *= np.minimum(np.repeat(counts, np.diff(graph.indptr)), counts[graph.indices])
        return graph

    @cached_property
    def n_for_cores(self) -> int:
        return min(_N_FOR_CORES, len(self) // 10)

    @cached_property
    def tree(self) -> Labels:
        """The edges of the spanning tree under mutual reachability."""
        rows = as_rows(self.points, "X", self.n_threads)
        pairs = make_pairs(rows, None, "euclidean", None, self.n_threads)
        lists = self.nearest(self.n_for_cores) if self.n_for_cores else None
        return tree_edges(pairs, lists, self.n_threads)

    @cached_property
    def shortest_links(self) -> Any:
        """The minimum spanning forest of the neighbor graph, as a COO array."""
        neighbors, distances = self.nearest(self.n_joined)
        graph = listing_graph(neighbors, len(self))
        graph.data = np.maximum(distances.ravel(), np.finfo(np.float64).tiny)
        return minimum_spanning_tree(graph).tocoo()

    @cached_property
    def has_few_dimensions(self) -> bool:
        """Whether the points have few features, or lie along curves and surfaces.

        In m dimensions, twice as many neighbors take 2^(1/m) times the radius.
        """
        if self.n_features <= FEW_FEATURES:
            return True
        if len(self) < 3 * _N_LISTED:
            return False
        distances = self.lists[1]
        growth = np.median(distances[:, -1] / np.maximum(distances[:, _N_LISTED // 2 - 1], 1e-300))
        return bool(growth >= 2 ** (1 / _FEW_INTRINSIC_DIMENSIONS))

    @cached_property
    def is_strip(self) -> bool:
        """Whether the points lie close to one straight line."""
        if not self.has_few_dimensions:
            return False
        variances = principal_axes(centered(self.points))[0] ** 2
        return bool(variances.max() >= _STRIP_SHARE * variances.sum())

    def sizes(self, labels: Indices) -> Indices:
        return np.bincount(labels, self.counts).astype(np.int64)


def draw_sample(
    rows: Rows, metric: Metric, n_clusters: int, seed: int, n_threads: int
) -> tuple[Indices, Coordinates, Sample]:
    """Return the indices of the sampled rows, the map from rows to points, and the sample."""
    (n, d), rng = rows.shape, np.random.default_rng(seed)
    size = max(
        _MOST_NARROW_ROWS if d <= FEW_FEATURES else _MOST_ROWS, _ROWS_PER_CLUSTER * n_clusters
    )
    chosen = np.arange(n)
    if n > size:
        chosen = np.sort(rng.choice(n, size, replace=False))
        # Nearly all rows may be copies of a few, and then the sample can miss those that differ.
        if len(distinct_rows(rows.subset(chosen), n_threads).firsts) < n_clusters:
            chosen = np.union1d(chosen, distinct_rows(rows, n_threads).firsts[:size])
    coordinates = learn_coordinates(rows, chosen, metric, rng, n_threads)
    points = coordinates.points(rows.subset(chosen), n_threads)
    return chosen, coordinates, Sample(points, d, n_threads, len(chosen) < n)
