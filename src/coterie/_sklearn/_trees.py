"""Trees and forests, as scikit-learn's records of nodes."""

from typing import Any

import numpy as np

from coterie._base import sklearn_internal
from coterie._common import Doubles
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._releases import NO_CATEGORIES, TREES_HAVE_CATEGORIES
from coterie._sklearn._state import State, public_state, restore, their_state
from coterie.core._tree import LEAF, Tree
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
_NO_LEVELS, _NO_STARTS = np.empty(0), np.empty(0, np.int64)


def _their_tree(tree: Tree) -> Any:
    if tree.has_fine_split:
        raise NotAlike("a split whose two sides float32 cannot tell apart")
    nodes = np.zeros(tree.node_count, sklearn_internal("NODE_DTYPE"))
    for field, name in _FIELDS.items():
        nodes[field] = getattr(tree, name)
    shape = [tree.n_features, tree.n_classes.astype(np.intp), tree.n_outputs]
    if TREES_HAVE_CATEGORIES:
        nodes["split_kind"][tree.children_left == LEAF] = -1
        shape.append(np.full(tree.n_features, -1, np.intp))
    made = sklearn_internal("Tree")(*shape)
    made.__setstate__(
        {
            "max_depth": tree.max_depth,
            "node_count": tree.node_count,
            "nodes": nodes,
            "values": tree.value,
        }
    )
    return made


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


def _our_tree(tree: Any) -> Tree:
    arrays: State = {name: np.ascontiguousarray(getattr(tree, name)) for name in _FIELDS.values()}
    return Tree(
        tree.n_features,
        tree.n_classes,
        tree.max_depth,
        **arrays,
        value=tree.value,
        level_starts=_NO_STARTS,
        levels=_NO_LEVELS,
    )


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
    return _numeric_state(ours) | {"tree_": _their_tree(ours.tree_)}


@their_state.register
def _(ours: Forest, theirs: Any) -> State:
    state, kind = _numeric_state(ours), type(theirs.estimator)
    params = {name: getattr(theirs, name) for name in theirs.estimator_params}
    pattern, trees = vars(kind(**params)), []
    for tree in ours.estimators_:
        trees.append(made := object.__new__(kind))
        vars(made).update(pattern, random_state=tree.random_state, **their_state(tree, made))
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
    ours.tree_ = _our_tree(theirs.tree_)
    return ours


@restore.register
def _(ours: Forest, theirs: Any) -> Any:
    _restore_features(ours, theirs)
    if not all(type(tree).__module__.startswith("sklearn.tree.") for tree in theirs.estimators_):
        raise NotAlike("estimators_ that are not scikit-learn's own trees")
    ours.estimators_ = [ours._tree_class.__new__(ours._tree_class) for _ in theirs.estimators_]
    for own, tree in zip(ours.estimators_, theirs.estimators_, strict=True):
        own.tree_ = _our_tree(tree.tree_)
    return ours
