"""From our fitted models to scikit-learn's, and back. Its private names stand here alone.

Those that serve one class are imported where they are used, so that a release which moves one
affects only that class.
"""

from coterie._sklearn._alike import NATIVE_METRICS, twin_to_ask, twin_to_fit
from coterie._sklearn._conversion import to_sklearn
from coterie._sklearn._draws import drawing_as, rewinding
from coterie._sklearn._inputs import fitted_rows, function_rows, query_rows
from coterie._sklearn._namesakes import (
    TESTED_RELEASES,
    NotAlike,
    defaults,
    differs,
    is_tested_release,
    namesakes,
)
from coterie._sklearn._neighbors import deferred_tree_patches, finish_trees, their_tree
from coterie._sklearn._refit import fill_in
from coterie._sklearn._trial import answer_alike, passes, trial_data, trial_model

__all__ = [
    "NATIVE_METRICS",
    "TESTED_RELEASES",
    "NotAlike",
    "answer_alike",
    "defaults",
    "deferred_tree_patches",
    "differs",
    "drawing_as",
    "fill_in",
    "finish_trees",
    "fitted_rows",
    "function_rows",
    "is_tested_release",
    "namesakes",
    "passes",
    "query_rows",
    "rewinding",
    "their_tree",
    "to_sklearn",
    "trial_data",
    "trial_model",
    "twin_to_ask",
    "twin_to_fit",
]
