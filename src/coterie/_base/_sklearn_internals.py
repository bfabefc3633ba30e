"""The only imports of scikit-learn's private names, so that a moved name needs one edit."""

import importlib
from typing import Any

from sklearn.utils import _safe_indexing as take_rows

# This is scikit-learn's own way to declare parameters, so a bad one raises what its users catch.
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)

__all__ = [
    "HasMethods",
    "Interval",
    "RealNotInt",
    "StrOptions",
    "sklearn_internal",
    "take_rows",
    "validate_parameter_constraints",
    "validate_params",
]

# Only the conversion of a model needs these.
_HOMES = {
    "_BisectingTree": "sklearn.cluster._bisect_k_means",
    "_openmp_effective_n_threads": "sklearn.utils._openmp_helpers",
    "HIERARCHY_dtype": "sklearn.cluster._hdbscan._tree",
    "NODE_DTYPE": "sklearn.tree._tree",
    "Tree": "sklearn.tree._tree",
}


def sklearn_internal(name: str) -> Any:
    """Import a name on first use, so that a release without it loses only what needs it."""
    return getattr(importlib.import_module(_HOMES[name]), name)
