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
from coterie.mixture._base import MixtureEstimator
from coterie.neighbors._search import NeighborsEstimator
from coterie.tree._cart import DecisionTree

Function = Callable[..., Any]
# A prediction first reads scikit-learn's attributes, which this many operations repay.
_LEAST_WORK = 500_000
# Reading a tree takes a pass over its nodes, which a row repays for about this many.
_FEWEST_TREE_ROWS, _NODES_PER_ROW = 500, 4
_FEWEST_LINKED_ROWS = 150
# These are returned, not raised: raising would cost a tenth of a small call.
_TOO_SMALL, _PRIVATE = NotAlike("too small to gain"), NotAlike("a private call from an ensemble")
# The metrics and kernels for which scikit-learn neither converts the rows nor warns.
_NATIVE_NAMES = (
    *("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "chebyshev", "minkowski"),
    *(
        "cosine",
        "haversine",
        "linear",
        "poly",
        "polynomial",
        "rbf",
        "laplacian",
        "sigmoid",
    ),
)
# The metrics that SciPy's `linkage` defines as we do.
_SCIPY_NAMES = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine")
# Those for which scikit-learn returns float64 from float32 rows.
_WIDENED_NAMES = (
    "sqeuclidean",
    "manhattan",
    "cityblock",
    "l1",
    "chebyshev",
    "minkowski",
    "laplacian",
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
                if type(result) is not NotAlike:
                    tally.note(name)
                    return result
                tally.note(name, result.args[0])
        # Outside the handlers, so that scikit-learn's own error has no other before it.
        return original(*args, **kwargs)

    return run


def _n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _type_of(X: Any) -> Any:
    return getattr(X[:1].to_numpy() if hasattr(X, "columns") else X, "dtype", np.dtype(float))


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
            return _PRIVATE
        check_method(theirs, kind, method)
        X = given.pop("X")
        if scipy.sparse.issparse(given.get("y")):
            raise NotAlike("a sparse y")
        ours = twin_to_fit(theirs, kind, X)
        fit(ours, _as_float32(X) if isinstance(ours, DecisionTree | Forest) else X, **given)
        labels = ours.predict(X) if method == "fit_predict" else None
        fill_in(theirs, ours, _type_of(X))
        return theirs if labels is None else labels

    return attempt


def _fewest_tree_rows(theirs: Any) -> int:
    tree = theirs.estimators_[0] if hasattr(theirs, "estimators_") else theirs
    return max(_FEWEST_TREE_ROWS, tree.tree_.node_count // _NODES_PER_ROW)


def asker(kind: Any, method: str) -> Function:
    """For a prediction or a neighbor query."""
    is_search, is_tree = (
        issubclass(kind, NeighborsEstimator),
        issubclass(kind, DecisionTree | Forest),
    )

    is_mixture = issubclass(kind, MixtureEstimator)

    def attempt(theirs: Any, X: Any = None, *args: Any, **kwargs: Any) -> Any:
        if is_tree and (args or kwargs):
            return _PRIVATE
        if is_tree and (_n_rows(X) < _FEWEST_TREE_ROWS or _n_rows(X) < _fewest_tree_rows(theirs)):
            return _TOO_SMALL
        if is_search:
            if callable(theirs.effective_metric_) or is_graph(theirs):
                raise NotAlike("a callable metric, or a precomputed graph")
        elif not is_tree and _n_rows(X) * stored_size(theirs) < _LEAST_WORK:
            return _TOO_SMALL
        check_method(theirs, kind, method)
        if X is not None:
            check_query(theirs, X)
        if is_mixture and _type_of(X).kind != "f":
            raise NotAlike("rows of whole numbers, on which scikit-learn rounds its densities")
        result = getattr(restored(theirs, kind), method)(
            _as_float32(X) if is_tree else X, *args, **kwargs
        )
        # We score in float64, where scikit-learn keeps a narrower model's type.
        narrow = [_type_of(each) == np.float32 for each in (X, vars(theirs).get("coef_"))]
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
        # A vector of distances has about the square of the rows.
        if is_linkage and args and len(args[0]) < _FEWEST_LINKED_ROWS ** (3 - np.ndim(args[0])):
            return _TOO_SMALL
        given = dict(zip(names[: len(args)], args, strict=True)) | kwargs
        if not (passes_on or given.keys() <= {*names}):
            raise NotAlike("other arguments")
        for rows in (given[names[0]], given.get("Y")):
            if rows is not None:
                check_query(ours, rows)
        metric = given.get("metric", "euclidean")
        if given.get("X_norm_squared") is not None or given.get("Y_norm_squared") is not None:
            raise NotAlike("given norms")
        has_sparse = any(map(scipy.sparse.issparse, given.values()))
        if has_sparse and metric in ("sqeuclidean", "chebyshev", "minkowski"):
            raise NotAlike("this metric on sparse rows")
        if given.get("metric_kwargs") or (
            is_linkage and (has_sparse or metric not in _SCIPY_NAMES)
        ):
            raise NotAlike("metric_kwargs, or what SciPy does not take")
        if metric not in _NATIVE_NAMES or not given.get("dense_output", True):
            raise NotAlike("this metric, or a sparse result")
        if given.get("ensure_all_finite", True) is not True or given.get("optimal_ordering"):
            raise NotAlike("ensure_all_finite, or optimal_ordering")
        result = ours(*args, **kwargs)
        # scikit-learn leaves these to SciPy, which answers in float64.
        by_scipy = original.__name__.startswith(("manhattan", "laplacian")) or (
            original.__name__ in ("pairwise_distances", "pairwise_kernels")
            and metric in _WIDENED_NAMES
        )
        return result.astype(np.float64, copy=False) if by_scipy else result

    return attempt
