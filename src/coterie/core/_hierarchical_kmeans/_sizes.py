"""Keeping the sizes within limits, by dissolving small clusters and splitting large ones."""

import heapq

import numpy as np

from coterie._common import CellTree, Doubles, Flags, Indices, Labels, Progress
from coterie.core._cells import Chosen, Effort, nearest_cells, pruned
from coterie.core._data import Rows, starts_of
from coterie.core._hierarchical_kmeans._search import nearest_leaves
from coterie.core._kmeans import points_of


class Assignment:
    """The clusters of some rows, and each row's squared distance to its center."""

    def __init__(
        self,
        rows: Rows,
        chosen: Chosen,
        tree: CellTree,
        effort: Effort | None,
        n_threads: int,
        progress: Progress = None,
    ) -> None:
        self.rows, self.chosen, self.tree = rows, chosen, tree
        self.effort, self.n_threads = effort, n_threads
        self.labels, self.squared = nearest_leaves(rows, chosen, tree, effort, n_threads, progress)
        self.centers = tree.centers[-1].astype(np.float64)
        self.is_split = np.zeros(len(self.centers), bool)  # These share their center with another.

    def sizes(self) -> Indices:
        return np.bincount(self.labels, minlength=len(self.centers))

    def fill_empty_clusters(self, weights: Doubles | None) -> None:
        """Give the numbers of the empty clusters to parts of those with the largest errors."""
        sizes = self.sizes()
        if not sizes.all():
            costs = self.squared if weights is None else self.squared * weights[self.chosen]
            errors = np.bincount(self.labels, costs, len(sizes)).astype(np.float64)
            self._split(_share_spare_parts(np.minimum(sizes, 1), errors, sizes))

    def balance(self, factor: float) -> None:
        """Bring the sizes within this factor of their mean. From a factor of 2, that is certain."""
        k = len(self.centers)
        mean = len(self.labels) / k
        least, most = max(1, int(mean / factor)), int(np.ceil(mean * factor))
        while True:
            sizes = self.sizes()
            parts = -(-sizes // most)
            by_size = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
            n_dissolved = max(np.count_nonzero(sizes[by_size] < least), parts.sum() - k)
            if n_dissolved == 0:
                break
            is_kept = sizes > 0
            is_kept[by_size[: min(n_dissolved, len(by_size) - 1)]] = False
            self._dissolve_others(is_kept)
        self._split(_share_spare_parts(parts, sizes.astype(np.float64), sizes))

    def _rows_at(self, positions: Indices) -> Labels:
        if isinstance(self.chosen, range):
            return (positions + self.chosen.start).astype(np.int32)
        return self.chosen[positions]

    def _dissolve_others(self, is_kept: Flags) -> None:
        moving = np.flatnonzero(~is_kept[self.labels])
        found, self.squared[moving] = nearest_leaves(
            self.rows,
            self._rows_at(moving),
            pruned(self.tree, is_kept),
            self.effort,
            self.n_threads,
        )
        self.labels[moving] = np.flatnonzero(is_kept)[found]

    def _split(self, parts: Indices) -> None:
        """Cut each cluster into equal parts, across the direction of its farthest row."""
        sizes = self.sizes()
        vacant = iter(np.flatnonzero(sizes == 0))
        members = np.flatnonzero((parts > 1)[self.labels])
        members = members[np.argsort(self.labels[members], kind="stable")]
        split = np.flatnonzero(parts > 1)
        starts = starts_of(sizes[split])
        for cluster, start, end in zip(split, starts, starts[1:], strict=False):
            own = members[start:end]
            for part in np.array_split(own[self._order_across(own)], parts[cluster])[1:]:
                self.labels[part] = number = next(vacant)
                self.centers[number] = self.centers[cluster]
                self.is_split[[cluster, number]] = True

    def _order_across(self, members: Indices) -> Indices:
        """Order one cluster's rows along the line from their farthest one to the center."""
        own, to_center = self._rows_at(members), self.squared[members]
        farthest = CellTree([points_of(self.rows, own[[to_center.argmax()]])], [])
        to_farthest = np.empty((len(own), 1))
        nearest_cells(self.rows, own, farthest, Effort(1), self.n_threads, to_farthest)
        return np.argsort(to_farthest[:, 0] - to_center, kind="stable")


def _share_spare_parts(parts: Indices, claims: Doubles, sizes: Indices) -> Indices:
    """Return the number of parts of each cluster, raised until they add up to the cluster count.

    Each new part goes to the cluster with the largest claim (its size or its error) per part.
    """
    n_spare = len(parts) - parts.sum()
    shares = np.where(parts < sizes, claims / np.maximum(parts, 1), 0)
    largest = np.argsort(-shares, kind="stable")[:n_spare]
    queue = [(-shares[cluster], cluster) for cluster in largest if shares[cluster] > 0]
    while queue and n_spare:
        _, cluster = heapq.heappop(queue)
        parts[cluster] += 1
        n_spare -= 1
        if parts[cluster] < sizes[cluster]:
            heapq.heappush(queue, (-claims[cluster] / parts[cluster], cluster))
    return parts
