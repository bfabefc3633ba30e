"""Merging communities until each is large enough, and until there are few enough.

Two clusters with the degrees K and L, and the weight w between them, add w - penalty K L to the
modularity when they merge, up to a constant factor. The work is done on the graph of the clusters,
which is small. A merged cluster keeps the lower of its two numbers, and ties go to lower numbers.
"""

import heapq
from collections.abc import Callable, Iterable

import numpy as np

from coterie._common import Doubles, Indices, Table
from coterie.core._data import as_count
from coterie.core._graph._adjacency import Graph
from coterie.core._graph._leiden import checked_graph, numbered_by_size

# Given some nodes and k, this returns the positions of each one's k nearest, and their distances.
Search = Callable[[Indices, int], tuple[Indices, Doubles]]

# The distance between two clusters with no edge between them is judged by a sample of their nodes.
# These limits on the whole sample and on each cluster's share trade its precision for time.
_SAMPLED_NODES = 8192
_MOST_SAMPLED_PER_CLUSTER = 128


def merge_communities(
    graph: Table,
    labels: Indices,
    resolution: float = 1.0,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int = 1,
) -> Indices:
    """Merge the communities of a graph, and number the result by decreasing size.

    First, the smallest joins the neighbor that gains most modularity, until none is smaller than
    `min_cluster_size`. Then the neighbors that gain most merge, until at most `n_clusters` are
    left. Where no edge is left to merge along, the two smallest clusters merge.

    Examples
    --------
    >>> path = np.eye(5, k=1) + np.eye(5, k=-1)
    >>> merge_communities(path, np.array([0, 0, 1, 2, 2]), min_cluster_size=2)
    array([0, 0, 0, 1, 1])
    """
    merger = Merger(checked_graph(graph, 1), np.unique(labels, return_inverse=True)[1], resolution)
    merger.absorb(as_count(min_cluster_size, "min_cluster_size"))
    if n_clusters is not None:
        merger.reduce_to(as_count(n_clusters, "n_clusters"))
    return numbered_by_size(merger.labels(), None)


class Merger:
    """The clusters of a graph while they merge. The labels must be 0, 1, 2 and so on.

    A bridge is a pair of nodes whose clusters count as neighbors, though no edge joins them.
    `bridges` lists those that were given and those that merging has needed since.
    """

    def __init__(
        self,
        graph: Graph,
        labels: Indices,
        resolution: float,
        search: Search | None = None,
        bridges: Iterable[tuple[int, int]] = (),
    ) -> None:
        from scipy.sparse import csr_array

        self._labels, self._search, self.bridges = labels, search, list(bridges)
        self.count = m = int(labels.max()) + 1
        self._parents = np.arange(m)
        self._sizes = np.bincount(labels, graph.counts).tolist()
        own, others = graph.labels_at_ends(labels)
        degrees = np.bincount(own, graph.weights, m).astype(np.float64)
        # Shares of the total weight can be multiplied without overflow.
        self._total, self._resolution = float(degrees.sum()) or 1.0, resolution
        self._degrees = degrees.tolist()
        crosses = own != others
        weights = np.ones(crosses.sum()) if graph.weights is None else graph.weights[crosses]
        between = csr_array((weights, (own[crosses], others[crosses])), (m, m))
        ends, values = between.indices.tolist(), between.data.tolist()
        self._links = [
            dict(zip(ends[first:last], values[first:last], strict=True))
            for first, last in zip(between.indptr[:-1], between.indptr[1:], strict=True)
        ]
        for a, b in labels[np.array(self.bridges, np.int64).reshape(-1, 2)].tolist():
            if a != b:
                self._links[a].setdefault(b, 0.0)
                self._links[b].setdefault(a, 0.0)

    def labels(self) -> Indices:
        """Return each node's cluster. The numbers have gaps."""
        while ((jumped := self._parents[self._parents]) != self._parents).any():
            self._parents = jumped
        return self._parents[self._labels]

    def modularity(self) -> float:
        clusters = self._clusters()
        shares = np.array(self._degrees)[clusters] / self._total
        between = sum(sum(self._links[cluster].values()) for cluster in clusters) / self._total
        return float(shares.sum() - between - self._resolution * (shares * shares).sum())

    def has_neighbors(self) -> bool:
        return any(self._links)

    def absorb(self, least_size: float) -> None:
        """Merge until no cluster is smaller than `least_size`, or only one is left."""
        waiting = [(self._sizes[cluster], cluster) for cluster in self._clusters()]
        heapq.heapify(waiting)
        while waiting and waiting[0][0] < least_size:
            size, small = heapq.heappop(waiting)
            if size == self._sizes[small] and self._links[small]:
                best = min((-self._gain(small, other), other) for other in self._links[small])[1]
                merged = self._merge(small, best)
                heapq.heappush(waiting, (self._sizes[merged], merged))
        self._join_islands(least_size, 1)

    def reduce_to(self, n_clusters: int) -> None:
        """Merge until at most `n_clusters` are left."""
        waiting = [self._offer(a, b) for a in self._clusters() for b in self._links[a] if a < b]
        heapq.heapify(waiting)
        while waiting and self.count > n_clusters:
            offer = heapq.heappop(waiting)
            _, a, b = offer
            if b in self._links[a] and offer == self._offer(a, b):
                merged = self._merge(a, b)
                for other in self._links[merged]:
                    heapq.heappush(waiting, self._offer(merged, other))
        self._join_islands(np.inf, n_clusters)

    def _clusters(self) -> list[int]:
        return [cluster for cluster, size in enumerate(self._sizes) if size]

    def _gain(self, a: int, b: int) -> float:
        expected = (self._degrees[a] / self._total) * (self._degrees[b] / self._total)
        return float(self._links[a][b] / self._total - self._resolution * expected)

    def _offer(self, a: int, b: int) -> tuple[float, int, int]:
        a, b = min(a, b), max(a, b)
        return -self._gain(a, b), a, b

    def _merge(self, a: int, b: int) -> int:
        kept, gone = min(a, b), max(a, b)
        links, self._links[gone] = self._links[gone], {}
        for other, weight in links.items():
            del self._links[other][gone]
            if other != kept:
                total = self._links[kept].get(other, 0.0) + weight
                self._links[kept][other] = self._links[other][kept] = total
        self._degrees[kept] += self._degrees[gone]
        self._sizes[kept] += self._sizes[gone]
        self._sizes[gone], self._parents[gone] = 0, kept
        self.count -= 1
        return kept

    def _root(self, cluster: int) -> int:
        while (parent := int(self._parents[cluster])) != cluster:
            self._parents[cluster] = self._parents[parent]
            cluster = parent
        return cluster

    def _join_islands(self, least_size: float, n_clusters: int) -> None:
        """Merge the clusters below `least_size`, which have no neighbors, down to `n_clusters`."""
        while self.count > n_clusters and min(filter(None, self._sizes)) < least_size:
            if self._search is None:
                self._join_smallest(least_size, n_clusters)
                continue
            for node, other in self._nearest_outsiders(self._search):
                a, b = self._root(self._labels[node]), self._root(self._labels[other])
                if a != b and self._sizes[a] < least_size and self.count > n_clusters:
                    self._merge(a, b)
                    self.bridges.append((node, other))

    def _join_smallest(self, least_size: float, n_clusters: int) -> None:
        first_nodes = np.unique(self._labels, return_index=True)[1].tolist()
        waiting = sorted((self._sizes[cluster], cluster) for cluster in self._clusters())
        while self.count > n_clusters and waiting[0][0] < least_size:
            a, b = heapq.heappop(waiting)[1], heapq.heappop(waiting)[1]
            merged = self._merge(a, b)
            self.bridges.append((first_nodes[a], first_nodes[b]))
            heapq.heappush(waiting, (self._sizes[merged], merged))

    def _nearest_outsiders(self, search: Search) -> list[list[int]]:
        """Return each cluster's closest pair of a member and an outsider, nearest first."""
        labels = np.unique(self.labels(), return_inverse=True)[1]
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        share = min(max(_SAMPLED_NODES // self.count, 1), _MOST_SAMPLED_PER_CLUSTER)
        ranks = np.arange(len(labels)) - (sizes.cumsum() - sizes).repeat(sizes)
        nodes = order[ranks % -(-sizes // share).repeat(sizes) == 0]
        own = labels[nodes]
        # With as many neighbors as any cluster has sampled nodes, each list holds an outsider.
        found, distances = search(nodes, int(np.bincount(own).max()))
        at = np.arange(len(nodes)), (own[found] != own[:, None]).argmax(axis=1)
        nearest_first = np.argsort(distances[at], kind="stable")
        best = nearest_first[np.sort(np.unique(own[nearest_first], return_index=True)[1])]
        pairs: list[list[int]] = np.c_[nodes[best], nodes[found[at][best]]].tolist()
        return pairs
