"""Converts fitted models to and from scikit-learn's classes.

In this package, `ours` is one of coterie's estimators and `theirs` is one of scikit-learn's. A
namesake is scikit-learn's class with the name of one of ours. A twin is our estimator with the
parameters of theirs, and for predictions with its fitted state too.
"""

from coterie._sklearn._alike import NATIVE_METRICS, twin_to_ask, twin_to_fit
from coterie._sklearn._conversion import to_sklearn
from coterie._sklearn._draws import drawing_as, rewinding
from coterie._sklearn._inputs import fitted_rows, function_rows, query_rows
from coterie._sklearn._namesakes import NotAlike, defaults, differs, namesakes
from coterie._sklearn._neighbors import deferred_tree_patches, finish_trees, their_tree
from coterie._sklearn._refit import fill_in
from coterie._sklearn._releases import FINITE_BY_DEFAULT, TESTED_RELEASES, is_tested_release
from coterie._sklearn._trial import answer_alike, passes, trial_data, trial_model

__all__ = [
    "FINITE_BY_DEFAULT",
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
