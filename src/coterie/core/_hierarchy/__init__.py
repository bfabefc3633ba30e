"""Hierarchies: linkage, its cuts, and HDBSCAN."""

from coterie.core._hierarchy._condensed import (
    CondensedTree,
    SelectionRule,
    condense,
    condensed_edges,
    exemplar_rows,
    outlier_scores,
    persistence,
    select_clusters,
    selection_rule,
)
from coterie.core._hierarchy._dendrogram import (
    as_linkage,
    number_as_scikit_learn,
    number_by_first_row,
    top_nodes,
)
from coterie.core._hierarchy._hdbscan import density_pairs, hdbscan
from coterie.core._hierarchy._hdbscan_predict import (
    hdbscan_predict,
    joined_labels,
    reach_fitted_rows,
    weighted_medoid,
)
from coterie.core._hierarchy._linkage import (
    METHODS,
    ON_MEANS,
    Hierarchy,
    build_hierarchy,
    check_distance_table,
    diana,
    is_condensed,
    linkage,
    linkage_route,
    measured_by,
    pairs_within,
    split_rows,
)
from coterie.core._hierarchy._membership import membership_table
from coterie.core._hierarchy._reachability import CoreOptions, reachability_tree
from coterie.core._hierarchy._spanning import (
    genie,
    genie_labels,
    lumbermark,
    lumbermark_labels,
    tree_edges,
)

__all__ = [
    "METHODS",
    "ON_MEANS",
    "CondensedTree",
    "CoreOptions",
    "Hierarchy",
    "SelectionRule",
    "as_linkage",
    "build_hierarchy",
    "check_distance_table",
    "condense",
    "condensed_edges",
    "density_pairs",
    "diana",
    "exemplar_rows",
    "genie",
    "genie_labels",
    "hdbscan",
    "hdbscan_predict",
    "is_condensed",
    "joined_labels",
    "linkage",
    "linkage_route",
    "lumbermark",
    "lumbermark_labels",
    "measured_by",
    "membership_table",
    "number_as_scikit_learn",
    "number_by_first_row",
    "outlier_scores",
    "pairs_within",
    "persistence",
    "reach_fitted_rows",
    "reachability_tree",
    "select_clusters",
    "selection_rule",
    "split_rows",
    "top_nodes",
    "tree_edges",
    "weighted_medoid",
]
