"""From our fitted models to scikit-learn's, and back. Its private names stand here alone."""

from coterie._sklearn._alike import check_method, check_query, twin_to_fit
from coterie._sklearn._conversion import fill_in, to_sklearn
from coterie._sklearn._namesakes import TESTED_RELEASES, NotAlike, is_tested_release, namesakes
from coterie._sklearn._neighbors import deferred_tree_patches, finish_trees, is_graph
from coterie._sklearn._state import restored, stored_size

__all__ = [
    "TESTED_RELEASES",
    "NotAlike",
    "check_method",
    "check_query",
    "deferred_tree_patches",
    "fill_in",
    "finish_trees",
    "is_graph",
    "is_tested_release",
    "namesakes",
    "restored",
    "stored_size",
    "to_sklearn",
    "twin_to_fit",
]
