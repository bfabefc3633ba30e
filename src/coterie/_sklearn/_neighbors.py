"""Neighbor searches. Under `accel`, scikit-learn's tree is built only if something asks for it."""

import weakref
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree

from coterie._base import as_configured
from coterie._sklearn._namesakes import NotAlike
from coterie._sklearn._state import State, public_state, restore, their_state
from coterie.core._data import widened
from coterie.neighbors import KNeighborsTransformer, LocalOutlierFactor
from coterie.neighbors._search import NeighborsEstimator
from coterie.neighbors._supervised import StoredClasses, StoredTargets

WIDEST_TREE = 15
_THEIR_LEAST_REACH = 1e-10
_SEARCHED = (
    *("_fit_X", "_y", "classes_", "outlier_label_"),
    *("effective_metric_", "effective_metric_params_"),
)
# For each of scikit-learn's searches: a weak reference to it, the attributes that it had, and our
# index of them. The key is its id, because a subclass need not be hashable.
_indexes: dict[int, tuple[Any, list[Any], State]] = {}


def _search_method(ours: NeighborsEstimator, theirs: Any) -> str:
    """The one that scikit-learn would take."""
    metric, params, (n, d) = (
        ours.effective_metric_,
        ours.effective_metric_params_,
        ours._fit_X.shape,
    )
    if hasattr(ours._fit_X, "tocsr") or ("w" in params and metric != "minkowski"):
        return "brute"
    if theirs.algorithm != "auto":
        is_valid = callable(metric) or metric in VALID_METRICS[theirs.algorithm]
        return str(theirs.algorithm) if is_valid else "brute"
    if d > WIDEST_TREE or (theirs.n_neighbors or 0) >= n // 2 or params.get("p", 1) < 1:
        return "brute"
    if metric in VALID_METRICS["kd_tree"] and params.get("w") is None:
        return "kd_tree"
    return "ball_tree" if callable(metric) or metric in VALID_METRICS["ball_tree"] else "brute"


def their_tree(theirs: Any) -> Any:
    kind = {"kd_tree": KDTree, "ball_tree": BallTree}.get(theirs._fit_method)
    params = theirs.effective_metric_params_
    return kind and kind(theirs._fit_X, theirs.leaf_size, metric=theirs.effective_metric_, **params)


@their_state.register
def _(ours: NeighborsEstimator, theirs: Any) -> State:
    if getattr(ours, "recall", 1) < 1:
        raise NotAlike(f"recall={ours.recall}")
    if (
        ours.effective_metric_ in ("mahalanobis", "seuclidean")
        and not ours.effective_metric_params_
    ):
        raise NotAlike(f"metric={ours.metric!r} without its metric_params")
    rows, state = ours._fit_X, public_state(ours)
    # Its searches divide by sum(|x| + |y|), where SciPy and we divide by sum(|x + y|).
    if ours.effective_metric_ == "braycurtis" and rows.min() < 0:
        raise NotAlike("metric='braycurtis' on negative values")
    if hasattr(rows, "tocsr"):  # Its loops take only 32-bit indices, which SciPy then chooses.
        rows = as_configured(csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape))
    state["_fit_X"] = rows if hasattr(rows, "tocsr") else widened(rows)
    state["_fit_method"] = _search_method(ours, theirs)
    if isinstance(ours, StoredClasses):
        state["_y"] = (ours._codes if ours.outputs_2d_ else ours._codes[:, 0]).astype(np.intp)
    elif isinstance(ours, StoredTargets):
        state["_y"] = ours._targets
    elif isinstance(ours, KNeighborsTransformer):
        state["_n_features_out"] = ours.n_samples_fit_
    elif isinstance(ours, LocalOutlierFactor):
        # Its scores of new rows add that to their distances, and would not match our densities.
        if ours.novelty and ours._least_reach < _THEIR_LEAST_REACH:
            raise NotAlike("distances so small that its constant of 1e-10 hides them")
        dtype = ours.negative_outlier_factor_.dtype
        distances = vars(ours).get("_distances")
        if distances is None:
            distances = ours._nearest(None, ours.n_neighbors_)[1]
        distances = distances.astype(dtype)
        distances[:, -1] = ours._radii  # They differ for repeated rows, and scores use these.
        state |= {"_lrd": ours._densities.astype(dtype), "_distances_fit_X_": distances}
    return state


def remember_index(theirs: Any, ours: NeighborsEstimator) -> None:
    fitted = {name: value for name, value in vars(ours).items() if "_" in (name[0], name[-1])}
    key, forget = id(theirs), _indexes.pop
    reference = weakref.ref(theirs, lambda _: forget(key, None))
    _indexes[key] = reference, [vars(theirs).get(name) for name in _SEARCHED], fitted


@restore.register
def _(ours: NeighborsEstimator, theirs: Any) -> Any:
    _, searched, fitted = _indexes.get(id(theirs), (None, [], {}))
    if fitted and all(
        vars(theirs).get(name) is kept for name, kept in zip(_SEARCHED, searched, strict=True)
    ):
        ours.__dict__.update(fitted)
        return ours
    # It was unpickled, or fitted by scikit-learn's own code.
    ours.metric, ours.metric_params, ours.p = (
        theirs.effective_metric_,
        theirs.effective_metric_params_,
        None,
    )
    ours._fit_index(
        np.asarray(theirs._fit_X) if isinstance(theirs._fit_X, memoryview) else theirs._fit_X
    )
    ours.__dict__.update(public_state(theirs))
    if isinstance(ours, StoredClasses):
        ours._codes = theirs._y.reshape(len(theirs._y), -1)
    elif isinstance(ours, StoredTargets):
        ours._targets = theirs._y.astype(np.result_type(theirs._y, np.float32), copy=False)
    remember_index(theirs, ours)
    return ours


class _DeferredTree:
    """Stands for `_tree` on the class, until an instance has its own."""

    def __get__(self, theirs: Any, _: Any) -> Any:
        if "_fit_method" not in getattr(theirs, "__dict__", ()):
            raise AttributeError("_tree")
        return vars(theirs).setdefault("_tree", their_tree(theirs))


def deferred_tree_patches(base: Any) -> list[tuple[Any, str, Any]]:
    """A class, a name and its value. A pickle must hold the tree, since it may open anywhere."""

    def __getstate__(theirs: Any) -> Any:
        getattr(theirs, "_tree", None)
        return super(base, theirs).__getstate__()

    return [(base, "_tree", _DeferredTree()), (base, "__getstate__", __getstate__)]


def finish_trees() -> None:
    """Before those patches go."""
    for reference, _, _ in list(_indexes.values()):
        getattr(reference(), "_tree", None)
    _indexes.clear()
