"""Trees and forests, as scikit-learn's records of nodes."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from coterie._base import sklearn_internal
from coterie._common import Doubles
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._releases import NO_CATEGORIES, TREES_HAVE_CATEGORIES
from coterie._sklearn._state import State, public_state, restore, their_state
from coterie.core._tree import LEAF, NodeRecords, Tree
from coterie.ensemble._base import Forest
from coterie.tree._cart import DecisionTree

_FIELDS = {
    "left_child": "children_left",
    "right_child": "children_right",
    **{
        name: name
        for name in (
            "feature",
            "threshold",
            "impurity",
            "n_node_samples",
            "weighted_n_node_samples",
            "missing_go_to_left",
        )
    },
}
_FLOAT32_DIGITS, _MIDPOINT_ERROR = 7, 1e-13


def _their_trees(trees: list[Tree]) -> list[Any]:
    """Convert trees that have the same features and classes."""
    if any(tree.has_fine_split for tree in trees):
        raise NotAlike("a split whose two sides float32 cannot tell apart")
    kind, record, first = sklearn_internal("Tree"), sklearn_internal("NODE_DTYPE"), trees[0]
    shape = [first.n_features, first.n_classes.astype(np.intp), first.n_outputs]
    if TREES_HAVE_CATEGORIES:
        shape.append(np.full(first.n_features, -1, np.intp))
    converted = []
    for tree in trees:
        nodes = np.zeros(tree.node_count, record)
        for field, name in _FIELDS.items():
            nodes[field] = getattr(tree, name)
        if TREES_HAVE_CATEGORIES:
            nodes["split_kind"][tree.children_left == LEAF] = -1
        state = {"max_depth": tree.max_depth, "node_count": len(nodes)}
        converted.append(kind(*shape))
        converted[-1].__setstate__(state | {"nodes": nodes, "values": tree.value})
    return converted


def follow_decimals(thresholds: Doubles) -> None:
    """Move thresholds, in place, so that a decimal equal to one goes the same way as float32.

    Between 0.1 and 0.3 the threshold is 0.2. A row with 0.2 goes left, but as float32 it is larger.
    """
    with np.errstate(all="ignore"):
        unit = 10 ** np.maximum(_FLOAT32_DIGITS - np.ceil(np.log10(abs(thresholds))), 0)
        decimals = np.rint(thresholds * unit) / unit
        singles = decimals.astype(np.float32)
        is_decimal = abs(decimals - thresholds) <= _MIDPOINT_ERROR * abs(thresholds)
    moved = np.where(decimals <= thresholds, singles, np.nextafter(singles, -np.inf))
    is_crossing = (decimals <= thresholds) != (singles <= thresholds)
    np.copyto(thresholds, moved, where=is_decimal & is_crossing & np.isfinite(singles))


def _records_of(tree: Any) -> NodeRecords:
    """Return views of the nodes, so that a later edit of them shows in the next prediction."""
    state = tree.__getstate__()
    return NodeRecords(state["nodes"], state["values"], tree.n_classes)


def _numeric_state(ours: Any) -> State:
    if ours.is_categorical_.any():
        names = getattr(ours, "feature_names_in_", np.arange(ours.n_features_in_))
        raise NotAlike(
            f"splits on the categories of feature {names[ours.is_categorical_].tolist()[0]!r} "
            "(with categorical_features=None, a TableModel gives each level a feature)"
        )
    return public_state(ours, "is_categorical_") | NO_CATEGORIES


@their_state.register
def _(ours: DecisionTree, theirs: Any) -> State:
    return _numeric_state(ours) | {"tree_": _their_trees([ours.tree_])[0]}


@their_state.register
def _(ours: Forest, theirs: Any) -> State:
    state, kind = _numeric_state(ours), type(theirs.estimator)
    params = {name: getattr(theirs, name) for name in theirs.estimator_params}
    pattern, trees = vars(kind(**params)) | NO_CATEGORIES, []
    names = ["random_state", *public_state(ours.estimators_[0], "is_categorical_", "tree_")]
    for tree, nodes in zip(ours.estimators_, _their_trees(ours._trees()), strict=True):
        trees.append(made := object.__new__(kind))
        made.__dict__ = pattern | {name: getattr(tree, name) for name in names} | {"tree_": nodes}
    own = {
        "_n_samples": ours._n_samples,
        "_n_samples_bootstrap": ours._n_draws or None,
        "_sample_weight": ours._sample_weight,
    }
    return state | own | {"estimator_": theirs.estimator, "estimators_": trees}


def _restore_features(ours: Any, theirs: Any) -> None:
    if getattr(theirs, "is_categorical_", None) is not None:
        raise NotAlike("categorical_features")
    vars(ours).update(public_state(theirs), categories_=None)


@restore.register
def _(ours: DecisionTree, theirs: Any) -> Any:
    _restore_features(ours, theirs)
    ours.__dict__["tree_"] = _records_of(theirs.tree_)
    return ours


@restore.register
def _(ours: Forest, theirs: Any) -> Any:
    _restore_features(ours, theirs)
    kinds = {*map(type, theirs.estimators_)}
    if not all(kind.__module__.startswith("sklearn.tree.") for kind in kinds):
        raise NotAlike("estimators_ that are not scikit-learn's own trees")
    ours.estimators_ = [
        SimpleNamespace(tree_=_records_of(tree.tree_)) for tree in theirs.estimators_
    ]
    return ours
