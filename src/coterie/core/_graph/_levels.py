"""Leiden's communities with a chosen count, a least size, and finer levels within them."""

import math
from typing import NamedTuple

import numpy as np

from coterie._common import Indices, Levels, Progress, Seed, Table, as_generator, part_of
from coterie.core._data import as_count, require_memory, thread_count
from coterie.core._graph._adjacency import Graph
from coterie.core._graph._leiden import checked_graph, communities_of, numbered_by_size
from coterie.core._graph._merging import Merger, Search

# A finer level raises the resolution by this factor, until it has twice as many clusters as the
# level before or has tried this often.
_FINER = 4.0
_MOST_TRIES = 3
# Those tries start as if the level before had at least this resolution, since 0 would stay 0.
_LEAST_COARSE_RESOLUTION = 0.05
# With a chosen count, a community below this share of the mean size does not count by default.
# Otherwise a few islands of nearly equal rows would take the places of the real clusters.
_SMALL_SHARE = 0.1
# The number of communities in a neighbor graph grows about as this power of the resolution.
_GROWTH = 0.6
# The search for a resolution ends when its bounds are within this ratio, and merging does the rest.
_CLOSE_RATIO = 1.15
_LEAST_RESOLUTION, _MOST_RESOLUTION = 1e-6, 1e100


class Wanted(NamedTuple):
    """The parameters of `Leiden` that shape its result."""

    resolution: float
    n_clusters: int | None
    min_cluster_size: int | None
    n_levels: int


def leiden_levels(
    graph: Table,
    resolution: float = 1.0,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int | None = None,
    n_levels: int = 1,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Levels:
    """Find nested communities, coarsest first. The parameters are those of `Leiden`.

    Examples
    --------
    >>> pairs = np.kron(np.eye(4), [[0, 9], [9, 0]]) + np.kron(np.eye(2), np.ones((4, 4)))
    >>> leiden_levels(pairs, n_clusters=2, n_levels=2, random_state=0).labels.T
    array([[0, 0, 0, 0, 1, 1, 1, 1],
           [0, 0, 1, 1, 2, 2, 3, 3]])
    """
    n_threads = thread_count(n_jobs)
    wanted = Wanted(resolution, n_clusters, min_cluster_size, n_levels)
    return levels_of(
        checked_graph(graph, n_threads), wanted, None, random_state, n_threads, progress
    )


def check_wanted(wanted: Wanted, n_rows: int, n_nodes: int) -> None:
    """Refuse what no graph of this size can give. Equal rows are one node."""
    n_levels = as_count(wanted.n_levels, "n_levels")
    require_memory(16 * n_rows * n_levels, f"A table of {n_levels:,} levels", "lower n_levels")
    least = wanted.min_cluster_size
    least = 1 if least is None else as_count(least, "min_cluster_size")
    if wanted.n_clusters is None:
        return
    k = as_count(wanted.n_clusters, "n_clusters")
    if k > n_rows:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={k}; ask for fewer clusters")
    if k > n_nodes:
        raise ValueError(
            f"n_clusters={k} is more than the {n_nodes} distinct rows, and equal rows always share "
            "a label; ask for fewer clusters"
        )
    if k > 1 and k * least > n_rows:
        raise ValueError(
            f"{n_rows} rows cannot fill n_clusters={k} of min_cluster_size={least}; lower either"
        )


def levels_of(
    graph: Graph,
    wanted: Wanted,
    search: Search | None,
    random_state: Seed,
    n_threads: int,
    progress: Progress,
) -> Levels:
    """Run `leiden_levels`. `search` finds the nearest other cluster for one that has no edges."""
    check_wanted(wanted, graph.n_rows, graph.n_nodes)
    runs = _Runs(as_generator(random_state), n_threads, search)
    resolution, least_size = wanted.resolution, wanted.min_cluster_size or 1
    runs.progress = part_of(progress, 0, 1 / wanted.n_levels)
    if wanted.n_clusters is None and wanted.min_cluster_size is None and wanted.n_levels == 1:
        labels, modularity = communities_of(graph, resolution, runs.rng, n_threads, runs.progress)
        return Levels(labels[:, None], modularity, float(resolution))
    if wanted.n_clusters is None:
        merger = runs.clusters(graph, resolution, least_size)
    else:
        merger, resolution = _with_count(runs, graph, wanted.n_clusters, wanted)
    levels = np.empty((graph.n_nodes, wanted.n_levels), np.int64)
    levels[:] = numbered_by_size(merger.labels(), graph.counts)[:, None]
    result = Levels(levels, merger.modularity(), float(resolution))
    runs.bridges = merger.bridges
    for level in range(1, wanted.n_levels):
        runs.progress = part_of(progress, level / wanted.n_levels, (level + 1) / wanted.n_levels)
        labels, resolution = _finer(runs, graph, levels[:, level - 1], resolution, least_size)
        levels[:, level:] = labels[:, None]
    return result


class _Runs:
    """What the runs of Leiden's method in one fit share."""

    def __init__(self, rng: Seed, n_threads: int, search: Search | None) -> None:
        self.rng, self.n_threads, self.search = rng, n_threads, search
        self.progress: Progress = None
        self.bridges: list[tuple[int, int]] = []
        self.n_found = 0  # The number of communities in the last run, before any merged.

    def clusters(self, graph: Graph, resolution: float, least_size: float) -> Merger:
        found = communities_of(graph, resolution, self.rng, self.n_threads, self.progress)
        merger = Merger(graph, found.labels, resolution, self.search, self.bridges)
        self.n_found = merger.count
        merger.absorb(least_size)
        return merger


def _with_count(runs: _Runs, graph: Graph, k: int, wanted: Wanted) -> tuple[Merger, float]:
    """Return k clusters, and the resolution that gave them."""
    given = wanted.min_cluster_size
    for least_size in [given] if given else [_SMALL_SHARE * graph.n_rows / k, 1]:
        if found := _search_resolution(runs, graph, k, least_size, wanted.resolution):
            found[0].reduce_to(k)
            return found
    if given and given > 1:
        raise ValueError(
            f"No resolution gives n_clusters={k} of min_cluster_size={given}; lower either"
        )
    # No resolution is high enough if the weights span too many orders of magnitude.
    merger = Merger(graph, np.arange(graph.n_nodes), wanted.resolution, runs.search)
    merger.reduce_to(k)
    return merger, wanted.resolution


def _search_resolution(
    runs: _Runs, graph: Graph, k: int, least_size: float, resolution: float
) -> tuple[Merger, float] | None:
    """Search for about the lowest resolution that gives k clusters or more."""
    low, high, best = 0.0, math.inf, None
    resolution, least_step = max(resolution, _LEAST_RESOLUTION), _CLOSE_RATIO
    while True:
        merger = runs.clusters(graph, resolution, least_size)
        if merger.count >= k:
            high, best = resolution, (merger, resolution)
            if merger.count == k or not merger.has_neighbors() or high <= _LEAST_RESOLUTION:
                return best
        elif runs.n_found == graph.n_nodes or resolution >= _MOST_RESOLUTION:
            return best
        else:
            low = resolution
        if high <= _CLOSE_RATIO * low:
            return best
        if low > 0 and high < math.inf:
            resolution = math.sqrt(low * high)
            continue
        # The least step grows, so that a long range with one count is crossed in a few runs.
        ratio = max(k / merger.count, merger.count / k)
        step, least_step = max(ratio ** (1 / _GROWTH), least_step), least_step**2
        resolution = resolution * step if best is None else resolution / step
        resolution = min(max(resolution, _LEAST_RESOLUTION), _MOST_RESOLUTION)


def _finer(
    runs: _Runs, graph: Graph, parents: Indices, resolution: float, least_size: int
) -> tuple[Indices, float]:
    """Return clusters that split the `parents`, and the resolution to go on from."""
    best, n_parents = parents, int(parents.max()) + 1
    if n_parents == graph.n_nodes:
        return best, resolution
    # Edges and bridges then connect each parent and never leave it, so no merge leaves it either.
    within = graph.within(parents)
    runs.bridges = [(a, b) for a, b in runs.bridges if parents[a] == parents[b]]
    resolution = max(resolution, _LEAST_COARSE_RESOLUTION)
    for _ in range(_MOST_TRIES):
        resolution = min(_FINER * resolution, _MOST_RESOLUTION)
        merger = runs.clusters(within, resolution, least_size)
        if merger.count > best.max() + 1:
            best = numbered_by_size(merger.labels(), graph.counts)
        if merger.count >= 2 * n_parents:
            break
    return best, resolution
