"""Linkage along the edges of a graph."""

import warnings
from typing import Any

import numpy as np

from coterie._common import Doubles, Indices, Progress, Table
from coterie._native import extension
from coterie.core._data import MAX_LENGTH, require_memory
from coterie.core._metric import Pairs
from coterie.core._neighbors import find_nearest, tree_for


def graph_linkage(
    pairs: Pairs, method: str, connectivity: Table, Z: Doubles, n_threads: int, progress: Progress
) -> int:
    """Fill `Z`, and return the number of connected components of the given graph."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    n = pairs.shape[0]
    graph = sparse.csr_array(connectivity)
    if graph.shape != (n, n):
        raise ValueError(
            f"Wrong shape for connectivity matrix: {graph.shape} when X has {n} rows; it must be "
            f"{(n, n)}"
        )
    graph = graph != 0
    edges = sparse.triu(graph + graph.T, 1, "csr").tocoo()
    n_components, components = connected_components(edges, directed=False)
    first, second = edges.row, edges.col
    if n_components > 1:
        warnings.warn(
            f"the number of connected components of the connectivity matrix is {n_components} > 1. "
            "Completing it to avoid stopping the tree early. A graph with more neighbors avoids "
            "this",
            stacklevel=6,
        )
        bridges = _bridges(pairs, components, n_components, n_threads)
        first, second = np.r_[first, bridges[0]], np.r_[second, bridges[1]]
    lengths = np.empty(len(first))
    if method != "ward":
        extension.measure_edges(
            pairs, first.astype(np.int32), second.astype(np.int32), lengths, n_threads
        )
    link_edges(
        method, first, second, lengths, pairs if method == "ward" else None, Z, n_threads, progress
    )
    return int(n_components)


def link_edges(
    method: str,
    first: Any,
    second: Any,
    lengths: Doubles,
    means_of: Pairs | None,
    Z: Doubles,
    n_threads: int,
    progress: Progress,
) -> None:
    if len(lengths) > MAX_LENGTH:
        raise ValueError(f"The graph has {len(lengths):,} edges; use at most {MAX_LENGTH:,}")
    if np.isnan(lengths).any() and means_of is None:
        edge = np.isnan(lengths).argmax()
        raise ValueError(
            f"The metric gives NaN between rows {first[edge]} and {second[edge]}; drop them"
        )
    rows = None if means_of is None else means_of.rows
    extension.graph_linkage(
        method,
        first.astype(np.int32),
        second.astype(np.int32),
        lengths,
        rows,
        Z,
        n_threads,
        progress,
    )


def _bridges(
    pairs: Pairs, components: Indices, n_components: int, n_threads: int
) -> tuple[Indices, Indices]:
    """Return the closest rows of each pair of components, as scikit-learn completes a graph."""
    require_memory(
        32 * n_components**2,
        f"Joining every two of {n_components:,} components",
        "give a connected graph",
    )
    order = np.argsort(components, kind="stable")
    starts = np.searchsorted(components[order], np.arange(n_components))
    first, second = [], []
    for component in range(1, n_components):
        earlier = order[: starts[component]]
        members = order[
            starts[component] : starts[component + 1] if component + 1 < n_components else None
        ]
        if pairs.metric.kind == "precomputed":
            table = pairs.rows.values[np.ix_(earlier, members)]
            nearest, distances = table.argmin(axis=1), table.min(axis=1)
        else:
            between = Pairs(pairs.metric, pairs.rows.subset(earlier), pairs.rows.subset(members))
            found = find_nearest(between, tree_for(between, "auto", n_threads), 1, n_threads)
            nearest, distances = found[0][:, 0], found[1][:, 0]
        closest = np.lexsort((distances, components[earlier]))[starts[:component]]
        first.append(earlier[closest])
        second.append(members[nearest[closest]])
    return np.concatenate(first), np.concatenate(second)
