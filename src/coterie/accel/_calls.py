"""Stand-ins for methods and functions: they try coterie, and else run the original."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from coterie._sklearn import (
    NotAlike,
    check_method,
    check_query,
    fill_in,
    is_graph,
    restored,
    stored_size,
    twin_to_fit,
)
from coterie.accel._tally import tally
from coterie.ensemble._base import Forest
from coterie.neighbors._search import NeighborsEstimator
from coterie.tree._cart import DecisionTree

Function = Callable[..., Any]
# A prediction first reads scikit-learn's attributes, which this many operations repay.
_LEAST_WORK = 500_000
# Reading a tree takes a pass over its nodes, which a row repays for about this many.
_FEWEST_TREE_ROWS, _NODES_PER_ROW = 500, 4
_FEWEST_LINKED_ROWS = 150
_TOO_SMALL = "too small to gain"
# The metrics and kernels for which scikit-learn neither converts the rows nor warns.
_NATIVE_NAMES = (
    *("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "chebyshev", "minkowski"),
    *(
        "cosine",
        "haversine",
        "precomputed",
        "linear",
        "poly",
        "polynomial",
        "rbf",
        "laplacian",
        "sigmoid",
    ),
)


class Switch:
    """Off, a stand-in that someone still holds runs the original, and counts nothing."""

    is_on = False


def stand_in(name: str, original: Function, attempt: Function) -> Function:
    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        if Switch.is_on:
            try:
                result = attempt(*args, **kwargs)
            except (MemoryError, Warning):  # A warning is raised only if the user asked for that.
                raise
            except NotAlike as cause:
                tally.note(name, str(cause))
            except Exception as error:
                tally.note(name, f"refused with a {type(error).__name__}")
            else:
                tally.note(name)
                return result
        # Outside the handlers, so that scikit-learn's own error has no other before it.
        return original(*args, **kwargs)

    return run


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _as_float32(X: Any) -> Any:
    """As scikit-learn's trees read it. What overflows becomes infinite, and is then refused."""
    with np.errstate(over="ignore"):
        if hasattr(X, "cast"):
            import polars

            return X.cast(polars.Float32)
        if isinstance(X, np.ndarray | list | tuple):
            return np.asarray(X, np.float32)
        return X if scipy.sparse.issparse(X) and X.dtype == np.float32 else X.astype(np.float32)


def fitter(kind: Any, method: str, original: Function) -> Function:
    """For `fit`, or a `fit_predict` that does not call it."""
    fit, names = inspect.unwrap(kind.fit), list(inspect.signature(original).parameters)[1:]

    def attempt(theirs: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names[: len(args)], args, strict=True), **kwargs)
        if not given.keys() <= {*names} or len(given) < len(args) + len(kwargs):
            raise NotAlike("other arguments")
        if not given.pop("check_input", True):
            raise NotAlike("a private call from an ensemble")
        check_method(theirs, kind, method)
        X = given.pop("X")
        ours = twin_to_fit(theirs, kind, X)
        fit(ours, _as_float32(X) if isinstance(ours, DecisionTree | Forest) else X, **given)
        labels = ours.predict(X) if method == "fit_predict" else None
        fill_in(theirs, ours)
        return theirs if labels is None else labels

    return attempt


def _check_gain(theirs: Any, kind: Any, n_rows: int) -> None:
    if issubclass(kind, DecisionTree | Forest):
        tree = theirs.estimators_[0] if issubclass(kind, Forest) else theirs
        fewest = max(_FEWEST_TREE_ROWS, tree.tree_.node_count // _NODES_PER_ROW)
    else:
        fewest = _LEAST_WORK // max(1, stored_size(theirs))
    if n_rows < fewest:
        raise NotAlike(_TOO_SMALL)


def asker(kind: Any, method: str) -> Function:
    """For a prediction or a neighbor query."""
    is_search, is_tree = (
        issubclass(kind, NeighborsEstimator),
        issubclass(kind, DecisionTree | Forest),
    )

    def attempt(theirs: Any, X: Any = None, *args: Any, **kwargs: Any) -> Any:
        if is_tree and (args or kwargs):
            raise NotAlike("a private call from an ensemble")
        if not is_search:
            _check_gain(theirs, kind, _n_rows(X))
        elif callable(theirs.effective_metric_) or (
            theirs.metric == "precomputed" and is_graph(theirs)
        ):
            raise NotAlike("a callable metric, or a precomputed graph")
        check_method(theirs, kind, method)
        if X is not None:
            check_query(theirs, X)
        result = getattr(restored(theirs, kind), method)(
            _as_float32(X) if is_tree else X, *args, **kwargs
        )
        # We score in float64, where scikit-learn keeps a narrower model's type.
        narrow = [
            getattr(each, "dtype", None) == np.float32 for each in (X, vars(theirs).get("coef_"))
        ]
        return (
            result.astype(np.float32) if method == "decision_function" and all(narrow) else result
        )

    return attempt


def caller(ours: Function, original: Function) -> Function:
    """For a function whose first argument holds the rows."""
    names = list(inspect.signature(original).parameters)
    is_linkage = original.__name__ == "linkage"
    passes_on = any(
        each.kind == each.VAR_KEYWORD for each in inspect.signature(original).parameters.values()
    )

    def attempt(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names[: len(args)], args, strict=True)) | kwargs
        if not (passes_on or given.keys() <= {*names}):
            raise NotAlike("other arguments")
        for rows in (given[names[0]], given.get("Y")):
            if rows is not None:
                check_query(ours, rows)
        metric = given.get("metric", "euclidean")
        if metric not in _NATIVE_NAMES or not given.get("dense_output", True):
            raise NotAlike("this metric, or a sparse result")
        if given.get("ensure_all_finite", True) is not True or given.get("optimal_ordering"):
            raise NotAlike("ensure_all_finite, or optimal_ordering")
        if is_linkage:
            size = _n_rows(given["y"])
            if size < _FEWEST_LINKED_ROWS ** (3 - np.ndim(given["y"])):
                raise NotAlike(_TOO_SMALL)
        return ours(*args, **kwargs)

    return attempt
