"""Checks of fitted neighbor searches, linear models, kernel machines and trees."""

import numpy as np

from coterie._kernel_terms import factors_of, takes_strings
from coterie._saving import _check_metrics as metrics
from coterie._saving._shapes import Shapes, require
from coterie._types import C45Tree
from coterie.core._fitted_tree import LEAF, Tree
from coterie.core._strings import as_strings


def neighbors(state: Shapes) -> None:
    state.count("n_samples_fit_", "n", least=1)
    measure = metrics.metric(state)
    metrics.stored_rows(state, "_fit_X", "n", measure)
    state.table("_fit_X", "nd", finite=False)


def _class_counts(state: Shapes, several: bool) -> list[int]:
    classes = state.holder.classes_
    return [
        len(state.check("classes_", own, "any", "*")) for own in (classes if several else [classes])
    ]


def neighbor_classes(state: Shapes) -> None:
    neighbors(state)
    counts, codes = (
        _class_counts(state, state.holder.outputs_2d_),
        state.array("_codes", "integers", "n*"),
    )
    require(
        codes.shape[1] == len(counts) and ((codes >= 0) & (codes < counts)).all(),
        "_codes points outside classes_",
    )


def neighbor_targets(state: Shapes) -> None:
    neighbors(state)
    state.array("_targets", "floats", "n" if np.ndim(state.holder._targets) == 1 else "n*")


def linear(state: Shapes) -> None:
    k = len(state.array("classes_", "any", "k"))
    require(k >= 2, "there are fewer than two classes")
    state.lengths["m"] = 1 if k == 2 else k
    state.table("coef_", "md")
    intercept = np.asarray(state.holder.intercept_)
    state.check("intercept_", intercept, "floats", "m" * intercept.ndim)


def svc(state: Shapes) -> None:
    model = state.holder
    require(not model._calls_python(), "the kernel is unknown")
    terms = model._terms()
    k = len(state.array("classes_", "any", "k"))
    voters = state.indices("_voters", "v", 0, k)
    require(len(voters) >= 2 and (np.diff(voters) > 0).all(), "_voters is not a list of classes")
    n_vectors = len(state.array("support_", "integers", "s"))
    counts = state.indices("n_support_", "k", 0, n_vectors + 1)
    require(counts[voters].sum() == n_vectors, "n_support_ does not add up")
    state.lengths |= {"o": len(voters) - 1, "p": len(voters) * (len(voters) - 1) // 2}
    state.table("dual_coef_", "os")
    require(model.dual_coef_.dtype == np.float64, "dual_coef_ is not float64")
    state.array("_intercepts", "doubles", "p")
    if takes_strings(terms):
        state.array("support_vectors_", "any", "s")
        if n_vectors:
            as_strings(model.support_vectors_, "support_vectors_")
        return
    d = state.count("n_features_in_")
    if any(factor.kind == "precomputed" for factor in factors_of(terms)):
        state.indices("support_", "s", 0, d)
    else:
        state.table("support_vectors_", "sd")
    if state.has("_origin"):
        state.array("_origin", "doubles", "d")


def _tree_features(state: Shapes) -> None:
    marked = state.array("is_categorical_", "flags", "d")
    if state.has("categories_"):
        metrics.categories(state)
    listed = [levels is not None for levels in state.holder.categories_ or [None] * len(marked)]
    require(marked.tolist() == listed, "is_categorical_ does not match categories_")


def cart(state: Shapes) -> None:
    _tree_features(state)
    state.count("n_outputs_", "o", least=1)
    tree = state.inside("tree_", Tree)
    tree.count("n_features", "d")
    n_nodes, _, widest = tree.array("value", "doubles", "mo*", finite=False).shape
    tree.indices("n_classes", "o", 1, widest + 1, "longs")
    left, right = (
        tree.indices(name, "m", LEAF, n_nodes, "longs")
        for name in ("children_left", "children_right")
    )
    splits = np.flatnonzero(left != LEAF)
    children = np.array([left[splits], right[splits]])
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(1, n_nodes))
    require(n_nodes and each_once and (children > splits).all(), "tree_ is not a tree")
    require(
        (tree.indices("feature", "m", -2, state.lengths["d"], "longs")[splits] >= 0).all(),
        "a split has no feature",
    )
    for name in ("threshold", "impurity", "weighted_n_node_samples"):
        tree.array(name, "doubles", "m", finite=False)
    tree.array("n_node_samples", "longs", "m")
    tree.array("missing_go_to_left", "bytes", "m")
    starts = tree.indices(
        "level_starts", "*", 0, len(tree.array("levels", "doubles", "*")) + 1, "longs"
    )
    require(
        len(starts) == n_nodes + 1 and (np.diff(starts) >= 0).all(), "level_starts is out of order"
    )


def cart_classes(state: Shapes) -> None:
    cart(state)
    tree = state.holder.tree_
    counts = _class_counts(state, state.holder.n_outputs_ > 1)
    require(
        counts == tree.n_classes.tolist() and max(counts) == tree.max_n_classes,
        "classes_ does not match tree_",
    )


def c45(state: Shapes) -> None:
    _tree_features(state)
    require(len(state.array("classes_", "any", "k")), "there are no classes")
    tree = state.inside("tree_", C45Tree)
    weights = tree.array("value", "doubles", "mk")
    require(len(weights) and weights.min() >= 0 and weights[0].any(), "tree_ has no weight")
    counts = tree.indices("n_children", "m", 0, len(weights), "longs")
    splits, firsts = np.flatnonzero(counts), 1 + np.cumsum(counts) - counts
    in_order = (tree.array("first_child", "longs", "m") == firsts)[splits].all()
    require(
        in_order and (firsts[splits] > splits).all() and counts.sum() == len(counts) - 1,
        "tree_ is not a tree",
    )
    features = tree.indices("feature", "m", -2, state.lengths["d"], "longs")[splits]
    require((features >= 0).all(), "a split has no feature")
    # A category's number picks the branch.
    levels = state.holder.categories_ or [None] * state.lengths["d"]
    n_levels = np.array([-1 if own is None else len(own) for own in levels])[features]
    by_category = np.isnan(tree.array("threshold", "doubles", "m", finite=False)[splits])
    require(
        (counts[splits] == np.where(by_category, n_levels, 2)).all(),
        "a split has the wrong branches",
    )


def mars(state: Shapes) -> None:
    model = state.holder
    state.lengths["c"] = len(state.indices("features_", "tf", -1, state.lengths["d"])) - 1
    state.array("knots_", "doubles", "tf")
    state.indices("kinds_", "tf", -1, 2)
    outputs = "o" * np.ndim(model.intercept_)
    state.check("intercept_", np.asarray(model.intercept_), "doubles", outputs)
    state.array("coefficients_", "doubles", outputs + "c")
    if hasattr(model, "predict_proba"):
        k = len(state.array("classes_", "any", "k"))
        require(
            k >= 2 and state.lengths["o"] == (1 if k == 2 else k),
            "classes_ does not match coefficients_",
        )
