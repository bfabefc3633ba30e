"""Clustering of graphs: Leiden's communities, and the spectral embedding."""

from coterie.core._graph._adjacency import Graph, as_graph, join_directions, listing_graph
from coterie.core._graph._collapsed import CollapsedGraph, collapsed_graph, collapsed_votes
from coterie.core._graph._leiden import communities_of, leiden
from coterie.core._graph._levels import Wanted, check_wanted, leiden_levels, levels_of
from coterie.core._graph._merging import merge_communities
from coterie.core._graph._rounding import labels_by_pivots, labels_by_rotation
from coterie.core._graph._spectral import embed_graph, spectral_embedding

__all__ = [
    "CollapsedGraph",
    "Graph",
    "Wanted",
    "as_graph",
    "check_wanted",
    "collapsed_graph",
    "collapsed_votes",
    "communities_of",
    "embed_graph",
    "join_directions",
    "labels_by_pivots",
    "labels_by_rotation",
    "leiden",
    "leiden_levels",
    "levels_of",
    "listing_graph",
    "merge_communities",
    "spectral_embedding",
]
