"""Hierarchies: linkage, its cuts, and HDBSCAN."""

from coterie.core._hierarchy._dendrogram import as_linkage, number_by_first_row, top_nodes
from coterie.core._hierarchy._hdbscan import (
    density_pairs,
    hdbscan,
    reachability_tree,
    select_clusters,
)
from coterie.core._hierarchy._hdbscan_predict import hdbscan_predict, join_clusters, weighted_medoid
from coterie.core._hierarchy._linkage import (
    METHODS,
    ON_MEANS,
    Hierarchy,
    build_hierarchy,
    diana,
    is_condensed,
    linkage,
    measured_by,
    pairs_within,
    split_rows,
)

__all__ = [
    "METHODS",
    "ON_MEANS",
    "Hierarchy",
    "as_linkage",
    "build_hierarchy",
    "density_pairs",
    "diana",
    "hdbscan",
    "hdbscan_predict",
    "is_condensed",
    "join_clusters",
    "linkage",
    "measured_by",
    "number_by_first_row",
    "pairs_within",
    "reachability_tree",
    "select_clusters",
    "split_rows",
    "top_nodes",
    "weighted_medoid",
]
