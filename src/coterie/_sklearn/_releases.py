"""Everything that differs between the releases of scikit-learn that we support."""

import inspect
from typing import Any

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeClassifier

TESTED_RELEASES = ("1.6", "1.9", "1.10")
_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

# Before 1.9, a forest drew its rows uniformly and then multiplied the counts by their weights.
FORESTS_DRAW_BY_WEIGHT = _RELEASE >= (1, 9)
LBFGS_KEEPS_FLOAT32 = _RELEASE >= (1, 9)
# Before 1.7, a linear model's `class_weight="balanced"` counted rows, and not their weights.
BALANCING_COUNTS_WEIGHTS = _RELEASE >= (1, 7)
MIXTURES_KEEP_FLOAT32 = _RELEASE >= (1, 7)
# While `force_all_finite` was being renamed, its successor had the default None, meaning True.
FINITE_BY_DEFAULT = (True, None) if _RELEASE < (1, 8) else (True,)
TREES_HAVE_CATEGORIES = (
    "categorical_features" in inspect.signature(DecisionTreeClassifier).parameters
)

# These private attributes tell a tree that has categories that it is not using them.
_UNCODED = ("is_categorical_", "_categorical_counts", "_categorical_encoder", "_preprocessor")
NO_CATEGORIES = dict.fromkeys(_UNCODED if TREES_HAVE_CATEGORIES else ())
# We set these fitted attributes, which the installed release does not have.
LATER_ATTRIBUTES = ("lower_bounds_",) if _RELEASE < (1, 7) else ()

# `LogisticRegression` took its penalty from `penalty` until 1.8, and from `l1_ratio` afterward.
_HAS_NAMED_PENALTY = _RELEASE < (1, 8)
# In 1.10 it gained `alpha` in place of `C`, more solvers, and `solver_`.
LOGISTIC_HAS_ALPHA = _RELEASE >= (1, 10)


def is_tested_release() -> bool:
    return ".".join(sklearn.__version__.split(".")[:2]) in TESTED_RELEASES


def has_consistent_penalty(theirs: Any) -> bool:
    """Return whether `penalty` and `l1_ratio` agree. If not, scikit-learn warns or fails."""
    penalty = getattr(theirs, "penalty", None)
    if not _HAS_NAMED_PENALTY:
        return theirs.l1_ratio is not None and not (penalty == "l2" and theirs.l1_ratio)
    return theirs.solver == "saga" if penalty == "elasticnet" else theirs.l1_ratio is None


def logistic_params(solver: str, C: float, l1_ratio: float) -> dict[str, Any]:
    """Return the solver and the penalty, as parameters that this release has not deprecated."""
    if l1_ratio and solver != "liblinear":
        solver = "auto" if LOGISTIC_HAS_ALPHA else "saga"
    if LOGISTIC_HAS_ALPHA:
        return {"solver": solver, "l1_ratio": l1_ratio, "alpha": 1 / C}
    if solver in ("auto", "newton-cd", "newton-cd-gram"):
        solver = "lbfgs"
    if not _HAS_NAMED_PENALTY:
        return {"solver": solver, "l1_ratio": l1_ratio, "C": C}
    if np.isinf(C):
        return {"solver": solver, "penalty": None}
    if 0 < l1_ratio < 1:
        return {"solver": solver, "penalty": "elasticnet", "l1_ratio": l1_ratio, "C": C}
    return {"solver": solver, "penalty": "l1" if l1_ratio else "l2", "C": C}
