"""Decision trees and MARS."""

from coterie.core._tree._c45 import c45, class_shares, information_gains
from coterie.core._tree._cart import (
    CLASS_CRITERIA,
    NO_LIMIT,
    TARGET_CRITERIA,
    Limits,
    TrainingSet,
    best_split,
    grow_tree,
)
from coterie.core._tree._fitted_tree import LEAF, Tree, pruned, weakest_links
from coterie.core._tree._forest import (
    NodeRecords,
    Sampling,
    forest_leaves,
    grow_forest,
    summed_values,
)
from coterie.core._tree._mars import mars
from coterie.core._tree._mars_basis import FALLING, LINEAR, Hinges, basis_of

__all__ = [
    "CLASS_CRITERIA",
    "FALLING",
    "LEAF",
    "LINEAR",
    "NO_LIMIT",
    "TARGET_CRITERIA",
    "Hinges",
    "Limits",
    "NodeRecords",
    "Sampling",
    "TrainingSet",
    "Tree",
    "basis_of",
    "best_split",
    "c45",
    "class_shares",
    "forest_leaves",
    "grow_forest",
    "grow_tree",
    "information_gains",
    "mars",
    "pruned",
    "summed_values",
    "weakest_links",
]
