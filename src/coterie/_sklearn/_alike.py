"""Whether a call to one of scikit-learn's objects would go alike on ours. If not: `NotAlike`."""

import functools
import inspect
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils import get_tags
from sklearn.utils._param_validation import validate_parameter_constraints

from coterie._sklearn._namesakes import NotAlike, chosen_params, namesakes, our_twin
from coterie.cluster import HDBSCAN
from coterie.linear_model import LogisticRegression
from coterie.neighbors._search import NeighborsEstimator
from coterie.svm._machine import KernelMachine

_LASSO_SOLVERS = ("auto", "saga", "newton-cd", "newton-cd-gram")


@functools.cache
def _overridden(subclass: Any, kind: Any) -> frozenset[str]:
    """The methods of `kind` that a subclass replaces."""
    own = [each for each in subclass.__mro__ if each not in kind.__mro__]
    names = {name for each in own for name in vars(each) if not name.startswith("__")}
    return frozenset(name for name in names if inspect.isfunction(getattr(kind, name, None)))


def check_method(theirs: Any, kind: Any, method: str) -> None:
    """Ours would pass by a subclass's version of any method that scikit-learn's may call."""
    if get_config()["array_api_dispatch"]:
        raise NotAlike("array_api_dispatch")
    if theirs.__class__ is not namesakes()[kind]:
        for name in _overridden(theirs.__class__, namesakes()[kind]) - {method, "fit"}:
            if name.startswith("_") or "fit" not in method or "neighbors" in name:
                raise NotAlike(f"a subclass with its own {name}")


def check_query(theirs: Any, X: Any) -> None:
    """Refuse all but tables of numbers, and what scikit-learn would refuse and we would not."""
    if scipy.sparse.issparse(X):
        if X.format in ("csr", "csc") and X.indices.dtype != np.int32:
            raise NotAlike("sparse rows with 64-bit indices")
        if (
            vars(theirs).get("_sparse") is False
            or vars(theirs).get("_fit_method", "brute") != "brute"
        ):
            raise NotAlike("sparse rows after a dense fit")
        types = [X.dtype]
    elif type(X) in (np.ndarray, np.memmap):
        types = [X.dtype]
    elif type(X) in (list, tuple):
        types = [np.asarray(X[:1]).dtype]
    elif hasattr(X, "columns") and type(X).__module__.startswith(("pandas", "polars")):
        types = list(X.dtypes)
    else:
        raise NotAlike(f"X of the type {type(X).__name__}")
    if not all(
        each.is_numeric() if hasattr(each, "is_numeric") else each.kind in "biuf" for each in types
    ):
        raise NotAlike("X that holds more than numbers")


def twin_to_fit(theirs: Any, kind: Any, X: Any) -> Any:
    """Our estimator with checked parameters. Defaults need no check, which spares small fits."""
    base, ours = namesakes()[kind], our_twin(theirs, kind)
    chosen = chosen_params(theirs, base)
    for rules in (type(theirs)._parameter_constraints, kind._parameter_constraints):
        validate_parameter_constraints(rules, chosen, base.__name__)
    check_query(ours, X)
    if scipy.sparse.issparse(X) and not get_tags(theirs).input_tags.sparse:
        raise NotAlike("sparse rows")
    if getattr(theirs, "warm_start", False):  # Its later fits could not go on from ours alike.
        raise NotAlike("warm_start")
    for name in ("categorical_features", "memory"):
        if name in chosen:
            raise NotAlike(name)
    if getattr(theirs, "_skl_callbacks", None):
        raise NotAlike("callbacks")
    if isinstance(ours, KernelMachine) and callable(ours.kernel):
        raise NotAlike("a callable kernel")
    if isinstance(ours, NeighborsEstimator):
        _check_search(theirs, X)
    if (
        isinstance(ours, HDBSCAN)
        and theirs.algorithm not in ("auto", "brute")
        and (
            scipy.sparse.issparse(X) or theirs.metric not in ("euclidean", "manhattan", "chebyshev")
        )
    ):
        raise NotAlike(f"algorithm={theirs.algorithm!r} with these rows or this metric")
    if isinstance(ours, LogisticRegression):
        _check_solver(theirs, ours)
    return ours


def _check_search(theirs: Any, X: Any) -> None:
    if not isinstance(theirs.metric, str):
        raise NotAlike("a metric that is not a name")
    if theirs.metric not in VALID_METRICS.get(theirs.algorithm, [theirs.metric]):
        raise NotAlike(f"algorithm={theirs.algorithm!r} with this metric")
    is_plain = theirs.metric == "minkowski" and theirs.p in (1, 2) and not theirs.metric_params
    if scipy.sparse.issparse(X):
        is_known = is_plain or theirs.metric in VALID_METRICS_SPARSE["brute"]
        if not is_known or theirs.algorithm.endswith("tree") or theirs.metric == "precomputed":
            raise NotAlike("this search of sparse rows")
    elif theirs.algorithm.endswith("tree") and (theirs.metric_params or (theirs.p or 1) < 1):
        raise NotAlike(f"algorithm={theirs.algorithm!r} with this metric")


def _check_solver(theirs: Any, ours: LogisticRegression) -> None:
    """Each of scikit-learn's solvers takes only some penalties."""
    ours.solver = theirs.solver
    C, l1_ratio = ours._penalty()
    if getattr(theirs, "penalty", None) == "l2" and l1_ratio:
        raise NotAlike("penalty='l2' with an l1_ratio")
    if theirs.solver == "liblinear":
        is_allowed = np.inf > C and (l1_ratio == 0 or (l1_ratio == 1 and theirs.dual is not True))
    else:
        is_allowed = theirs.dual is not True and (not l1_ratio or theirs.solver in _LASSO_SOLVERS)
    if not is_allowed or theirs.l1_ratio is None:
        raise NotAlike(f"solver={theirs.solver!r} with this penalty")
