"""How a call to one of scikit-learn's methods or functions is made on coterie."""

import inspect
from typing import Any

import numpy as np
import scipy.sparse

from coterie._sklearn import (
    FINITE_BY_DEFAULT,
    NATIVE_METRICS,
    NotAlike,
    defaults,
    differs,
    drawing_as,
    fill_in,
    fitted_rows,
    function_rows,
    query_rows,
    rewinding,
    twin_to_ask,
    twin_to_fit,
)
from coterie.accel._stand_in import Function
from coterie.tree._cart import DecisionTree
from coterie.tree._features import TreeEstimator

# A single tree gains only on a batch this large. A forest gains even on one row.
_FEWEST_TREE_ROWS = 500
_FEWEST_LINKED_ROWS = 150
# These are returned, not raised: raising would cost a tenth of a small call.
TOO_SMALL, _PRIVATE = NotAlike("too small to gain"), NotAlike("a private call from an ensemble")
# The metrics and kernels for which scikit-learn neither converts the rows nor warns.
_NATIVE_NAMES = (*NATIVE_METRICS, "linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid")
# The metrics that SciPy's `linkage` defines as we do.
_SCIPY_NAMES = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine")
# The names for which scikit-learn returns float64 from float32 rows.
_WIDENED_NAMES = (
    *("sqeuclidean", "manhattan", "cityblock", "l1"),
    *("chebyshev", "minkowski", "laplacian"),
)


def _named(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = dict(zip(names, args, strict=False), **kwargs)
    if len(given) < len(args) + len(kwargs):
        raise NotAlike("other arguments")
    return given


def fitter(kind: Any, method: str, original: Function) -> Function:
    """Return a function that tries `fit`, or a mixture's `fit_predict`, on coterie."""
    fit, names = inspect.unwrap(kind.fit), list(defaults(original))[1:]
    known = {*names} & {*defaults(fit), "check_input"}

    def attempt(theirs: Any, *args: Any, **kwargs: Any) -> Any:
        given = _named(names, args, kwargs)
        if not given.keys() <= known:
            raise NotAlike("other arguments")
        if not given.pop("check_input", True):
            return _PRIVATE
        X = given.pop("X")
        if scipy.sparse.issparse(given.get("y")):
            raise NotAlike("a sparse y")
        ours = twin_to_fit(
            theirs, kind, method, X, is_weighted=given.get("sample_weight") is not None
        )
        rows, columns = fitted_rows(ours, X)
        with drawing_as(theirs, ours, rows.shape[0], given):
            fit(ours, rows, **given)
            fill_in(theirs, ours, rows, columns)
        return theirs if method == "fit" else twin_to_ask(theirs, kind, method).predict(rows)

    return attempt


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X) if hasattr(X, "__len__") else 0


def asker(kind: Any, method: str) -> Function:
    """Return a function that tries a prediction or a neighbor query on coterie.

    The libraries round differently, so the size of a batch must not choose between them: a row on
    a boundary would change sides. Trees are the exception, because both give the same bits.
    """
    is_tree, is_single_tree = issubclass(kind, TreeEstimator), issubclass(kind, DecisionTree)

    def attempt(theirs: Any, X: Any = None, *args: Any, **kwargs: Any) -> Any:
        if is_tree and (args or kwargs):
            return _PRIVATE
        if is_single_tree and _count_rows(X) < _FEWEST_TREE_ROWS:
            return TOO_SMALL
        ours = twin_to_ask(theirs, kind, method)
        rows = None if X is None else query_rows(theirs, ours, X)
        result = getattr(ours, method)(rows, *args, **kwargs)
        # We score in float64, where scikit-learn keeps a narrower model's type.
        parts = [vars(theirs).get(name) for name in ("coef_", "means_")]
        if rows is not None and method != "predict" and any(each is not None for each in parts):
            parts += [rows, vars(theirs).get("intercept_")]
            types = [each.dtype for each in parts if hasattr(each, "dtype")]
            return result.astype(np.result_type(np.float32, *types), copy=False)
        return result

    return attempt


def caller(ours: Function, original: Function) -> Function:
    """Return a function that tries a call on coterie. Its first argument holds the rows."""
    parameters = inspect.signature(original).parameters.values()
    names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    passes_on = any(each.kind == each.VAR_KEYWORD for each in parameters)
    their_defaults, our_defaults = defaults(original), defaults(ours)
    # Another release may have other defaults than ours.
    changed = {
        name: value
        for name, value in their_defaults.items()
        if differs(value, our_defaults.get(name, value)) and value is not inspect.Parameter.empty
    }
    if changed.get("ensure_all_finite", False) in FINITE_BY_DEFAULT:
        del changed["ensure_all_finite"]
    is_linkage = original.__name__ == "linkage"

    def attempt(*args: Any, **kwargs: Any) -> Any:
        # The length of a vector of distances is about the square of the number of rows.
        if is_linkage and args and len(args[0]) < _FEWEST_LINKED_ROWS ** (3 - np.ndim(args[0])):
            return TOO_SMALL
        given = changed | _named(names, args, kwargs)
        for name in given:
            is_known = name in our_defaults
            if (name in their_defaults) != is_known or not (is_known or passes_on):
                raise NotAlike(f"the argument {name}")
        metric = given.get("metric", "euclidean")
        _check_options(given, metric, _SCIPY_NAMES if is_linkage else _NATIVE_NAMES)
        X, Y = given.pop(names[0]), given.get("Y")
        rows = function_rows(original, X)
        if Y is not None:  # A table that is compared with itself gets a diagonal of zeros.
            given["Y"] = rows if Y is X else function_rows(original, Y)
        with rewinding(given.get("random_state", their_defaults.get("random_state", 0))):
            result = ours(rows, **given)
        # scikit-learn leaves these to SciPy, which answers in float64.
        by_scipy = original.__name__.startswith(("manhattan", "laplacian")) or (
            original.__name__ in ("pairwise_distances", "pairwise_kernels")
            and metric in _WIDENED_NAMES
        )
        return result.astype(np.float64, copy=False) if by_scipy else result

    return attempt


def _check_options(given: dict[str, Any], metric: Any, metrics: tuple[str, ...]) -> None:
    if metric not in metrics:
        raise NotAlike("this metric")
    has_sparse = any(map(scipy.sparse.issparse, given.values()))
    if has_sparse and metric in ("sqeuclidean", "chebyshev", "minkowski"):
        raise NotAlike("this metric on sparse rows")
    if given.get("X_norm_squared") is not None or given.get("Y_norm_squared") is not None:
        raise NotAlike("given norms")
    for name in ("metric_kwargs", "optimal_ordering"):
        if given.get(name):
            raise NotAlike(name)
    for name in ("dense_output", "ensure_all_finite"):
        if given.get(name, True) is not True:
            raise NotAlike(f"{name}={given[name]!r}")
