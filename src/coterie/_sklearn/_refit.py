"""Gives one of scikit-learn's objects the result of our fit, in place of any earlier one."""

from typing import Any

import numpy as np

from coterie._sklearn._neighbors import remember_index
from coterie._sklearn._releases import LBFGS_KEEPS_FLOAT32, MIXTURES_KEEP_FLOAT32
from coterie._sklearn._state import State, their_state
from coterie.cluster import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    BisectingKMeans,
    KMeans,
    MiniBatchKMeans,
)
from coterie.ensemble._base import Forest
from coterie.linear_model import LogisticRegression, Perceptron
from coterie.mixture import GaussianMixture
from coterie.neighbors._search import NeighborsEstimator

# What scikit-learn's `fit` may have set and ours may not. Other attributes are the user's own.
_LEFT_BY_A_FIT: dict[Any, tuple[str, ...]] = {
    object: ("feature_names_in_",),
    KMeans: ("_tol",),
    MiniBatchKMeans: ("labels_", "_tol", "_ewa_inertia", "_ewa_inertia_min", "_no_improvement"),
    BisectingKMeans: ("_X_mean", "_tol", "_n_init", "_random_state", "_kmeans_single"),
    AgglomerativeClustering: ("distances_",),
    OPTICS: ("cluster_hierarchy_",),
    HDBSCAN: ("centroids_", "medoids_", "_raw_data", "_metric_params", "_min_samples"),
    Perceptron: ("_expanded_class_weight", "_loss_function_"),
    NeighborsEstimator: ("_tree",),
    Forest: ("oob_score_", "oob_decision_function_", "oob_prediction_"),
}


def fill_in(theirs: Any, ours: Any, rows: Any, names: State) -> None:
    """Make `theirs` fitted as `ours` is, on these rows. It takes over the arrays."""
    state = their_state(ours, theirs) | names
    narrowed = (Perceptron, GaussianMixture) if MIXTURES_KEEP_FLOAT32 else Perceptron
    if rows.dtype == np.float32 and isinstance(ours, narrowed):
        # We keep float64 where scikit-learn keeps the type of the rows.
        kept = ["classes_", *(["intercept_"] if len(state.get("classes_", ())) == 2 else [])]
        state |= {
            name: value.astype(np.float32)
            for name, value in state.items()
            if isinstance(value, np.ndarray) and value.dtype == np.float64 and name not in kept
        }
    if isinstance(ours, LogisticRegression) and ours.solver == "lbfgs" and not LBFGS_KEEPS_FLOAT32:
        state |= {name: state[name].astype(np.float64) for name in ("coef_", "intercept_")}
    if isinstance(ours, DBSCAN) and hasattr(rows, "tocsr") and len(ours.core_sample_indices_):
        state["components_"] = rows.tocsr()[ours.core_sample_indices_]
    for kind in type(ours).__mro__:
        for name in _LEFT_BY_A_FIT.get(kind, ()):
            vars(theirs).pop(name, None)
    vars(theirs).update(state)
    if isinstance(ours, NeighborsEstimator):
        remember_index(theirs, ours)
