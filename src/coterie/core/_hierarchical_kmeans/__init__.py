"""k-means with very many centers, on a tree of cells."""

from coterie.core._hierarchical_kmeans._fit import hierarchical_kmeans
from coterie.core._hierarchical_kmeans._search import choose_effort, label_rows, nearest_leaves
from coterie.core._hierarchical_kmeans._steps import moved_tree, rounded_tree, shifted

__all__ = [
    "choose_effort",
    "hierarchical_kmeans",
    "label_rows",
    "moved_tree",
    "nearest_leaves",
    "rounded_tree",
    "shifted",
]
