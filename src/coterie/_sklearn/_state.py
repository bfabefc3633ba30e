"""Fitted attributes, in both directions. The SVMs, trees and neighbors register their own."""

from functools import singledispatch
from typing import Any

import numpy as np

from coterie._base import in_shown_order, sklearn_internal
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._releases import LATER_ATTRIBUTES, LOGISTIC_HAS_ALPHA
from coterie.cluster import (
    HDBSCAN,
    AgglomerativeClustering,
    BisectingKMeans,
    KMeans,
    MeanShift,
    MiniBatchKMeans,
)
from coterie.core._mixture import component_constants
from coterie.linear_model import LogisticRegression
from coterie.mixture import BayesianGaussianMixture

State = dict[str, Any]


def public_state(model: Any, *left_out: str) -> State:
    return {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_")
        and not name.startswith("_")
        and name not in (*left_out, *LATER_ATTRIBUTES, "categories_")
    }


@singledispatch
def their_state(ours: Any, theirs: Any) -> State:
    """Return what scikit-learn's `fit` would set on `theirs`. It may share arrays with `ours`."""
    return public_state(ours)


@singledispatch
def restore(ours: Any, theirs: Any) -> Any:
    """Give `ours` what it needs to answer as the fitted `theirs` does, and return it."""
    ours.__dict__.update(public_state(theirs))
    return ours


def _centers_state(ours: Any) -> State:
    if ours.metric != "euclidean":
        raise NotAlike(f"metric={ours.metric!r}")
    own = {
        "_n_features_out": len(ours.cluster_centers_),
        "_n_threads": sklearn_internal("_openmp_effective_n_threads")(),
    }
    return public_state(ours) | own


def _count_starts(theirs: Any, usual: int) -> int:
    if not isinstance(theirs.init, str) and not callable(theirs.init):
        return 1
    if theirs.n_init != "auto":
        return int(theirs.n_init)
    return 1 if theirs.init == "k-means++" else usual


@their_state.register
def _(ours: KMeans, theirs: Any) -> State:
    return _centers_state(ours) | {
        "_algorithm": theirs.algorithm,
        "_n_init": _count_starts(theirs, 10),
    }


@their_state.register
def _(ours: MiniBatchKMeans, theirs: Any) -> State:
    """Include the counts from which `partial_fit` continues."""
    size = max(theirs.init_size or 3 * ours._batch_size, ours.n_clusters)
    return _centers_state(ours) | {
        "_counts": in_shown_order(ours, ours._counts, 0).astype(ours.cluster_centers_.dtype),
        "_batch_size": ours._batch_size,
        "_n_since_last_reassign": ours._n_unreviewed,
        "_n_init": _count_starts(theirs, 3),
        "_init_size": min(size, len(getattr(ours, "labels_", range(size)))),
    }


@their_state.register
def _(ours: BisectingKMeans, theirs: Any) -> State:
    new_node = sklearn_internal("_BisectingTree")
    root = new_node(ours.cluster_centers_.mean(axis=0), None, 0)
    root.label, nodes = 0, {0: root}
    centers = ours._split_centers.astype(ours.cluster_centers_.dtype)
    for split, children in enumerate(ours._children.tolist()):
        parent = nodes[split]
        parent.left, parent.right = (new_node(center, None, 0) for center in centers[split])
        for child, node in zip(children, (parent.left, parent.right), strict=True):
            node.label, nodes[child] = -1 - child, node
    return _centers_state(ours) | {"_bisecting_tree": root}


@their_state.register
def _(ours: AgglomerativeClustering, theirs: Any) -> State:
    has_distances = theirs.compute_distances or theirs.distance_threshold is not None
    return public_state(ours, "linkage_matrix_", *([] if has_distances else ["distances_"]))


@their_state.register
def _(ours: HDBSCAN, theirs: Any) -> State:
    """Include the tree that its `dbscan_clustering` cuts."""
    merges = ours._fit.linkage_matrix
    if len(merges) != len(ours.labels_) - 1 or ours.labels_.min() < -1:
        raise NotAlike("rows that hold NaN or infinity")
    tree = np.empty(len(merges), sklearn_internal("HIERARCHY_dtype"))
    for name, column in zip(tree.dtype.names, merges.T, strict=True):
        tree[name] = column
    return public_state(ours) | {"_single_linkage_tree_": tree}


@their_state.register
def _(ours: LogisticRegression, theirs: Any) -> State:
    state = public_state(ours, "solver_")
    if not LOGISTIC_HAS_ALPHA:
        return state
    return state | {"solver_": ours.solver_ if theirs.solver == "auto" else theirs.solver}


@restore.register
def _(ours: MeanShift, theirs: Any) -> Any:
    """scikit-learn keeps no bandwidth, so its `predict` gives every row a cluster."""
    ours.__dict__.update(public_state(theirs), cluster_all=True)
    return ours


@restore.register
def _(ours: BayesianGaussianMixture, theirs: Any) -> Any:
    ours.__dict__.update(public_state(theirs))
    ours._counts = theirs.mean_precision_ - theirs.mean_precision_prior_
    ours._log_weights = component_constants(ours._priors(), ours._counts, ours.covariance_type)
    return ours
