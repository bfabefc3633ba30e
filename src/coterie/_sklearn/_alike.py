"""Makes our twin of a scikit-learn object, or raises `NotAlike` if its result could differ."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils import get_tags

from coterie._base import validate_parameter_constraints
from coterie._sklearn._hooks import check_hooks, check_settings
from coterie._sklearn._namesakes import (
    NotAlike,
    chosen_among,
    defaults,
    namesakes,
    our_twin,
    params_of,
)
from coterie._sklearn._releases import (
    BALANCING_COUNTS_WEIGHTS,
    FORESTS_DRAW_BY_WEIGHT,
    has_consistent_penalty,
)
from coterie._sklearn._state import restore
from coterie.cluster import HDBSCAN
from coterie.ensemble._base import Forest
from coterie.linear_model import LogisticRegression
from coterie.neighbors._search import NeighborsEstimator

_LASSO_SOLVERS = ("auto", "saga", "newton-cd", "newton-cd-gram")
# The metrics that we compute in C, and that every route of scikit-learn's defines as we do.
NATIVE_METRICS = (
    *("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "chebyshev", "minkowski"),
    *("cosine", "haversine"),
)
# Bray-Curtis is absent: scikit-learn's searches define it in another way for negative values.
_ESTIMATOR_METRICS = (
    *NATIVE_METRICS,
    *("p", "infinity", "canberra", "correlation", "hamming", "jaccard", "mahalanobis"),
    *("seuclidean", "precomputed"),
)


def twin_to_fit(theirs: Any, kind: Any, method: str, X: Any, *, is_weighted: bool) -> Any:
    """Return our estimator, unfitted, with the checked parameters of `theirs`."""
    base = namesakes()[kind]
    check_hooks(theirs, base, method)
    check_settings(theirs, base)
    ours, params = our_twin(theirs, kind), params_of(theirs, base)
    # A class's own defaults need no check, and skipping it saves time in small fits.
    for model, owner in ((theirs, base), (ours, kind)):
        chosen = chosen_among(params_of(model, owner), defaults(owner))
        validate_parameter_constraints(model._parameter_constraints, chosen, base.__name__)
    if scipy.sparse.issparse(X) and not get_tags(theirs).input_tags.sparse:
        raise NotAlike("sparse rows")
    if params.get("warm_start"):  # A later fit in scikit-learn could not continue from ours.
        raise NotAlike("warm_start")
    for name in ("categorical_features", "memory"):
        if params.get(name) is not None:
            raise NotAlike(name)
    if getattr(theirs, "_skl_callbacks", None):
        raise NotAlike("callbacks")
    # We would call these with other arguments, or in another order.
    for name in ("kernel", "init", "affinity"):
        if callable(params.get(name)):
            raise NotAlike(f"a callable {name}")
    _check_metric(params.get("metric", "euclidean"))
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
    if is_weighted and params.get("class_weight") == "balanced" and not BALANCING_COUNTS_WEIGHTS:
        raise NotAlike("balanced classes of weighted rows, which this release counts unweighted")
    is_weighted |= params.get("class_weight") not in (None, "balanced_subsample")
    if isinstance(ours, Forest) and ours.bootstrap and is_weighted and not FORESTS_DRAW_BY_WEIGHT:
        raise NotAlike("weights in a forest, whose rows this release draws uniformly")
    return ours


def twin_to_ask(theirs: Any, kind: Any, method: str) -> Any:
    """Return our estimator with the fitted state of `theirs`, for rows without column names."""
    check_hooks(theirs, namesakes()[kind], method)
    if "n_features_in_" not in vars(theirs):
        raise NotAlike("a model without n_features_in_, such as one that was set by hand")
    if issubclass(kind, NeighborsEstimator):
        _check_metric(theirs.effective_metric_)
        if theirs.effective_metric_ == "precomputed" and scipy.sparse.issparse(theirs._fit_X):
            raise NotAlike("a precomputed graph")
    ours = restore(our_twin(theirs, kind), theirs)
    vars(ours).pop("feature_names_in_", None)
    return ours


def _check_metric(metric: Any) -> None:
    if not isinstance(metric, str):
        raise NotAlike("a metric that is not a name")
    if metric not in _ESTIMATOR_METRICS:
        raise NotAlike(f"metric={metric!r}")


def _check_search(theirs: Any, X: Any) -> None:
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
    C, l1_ratio = ours._penalty()
    if theirs.solver == "liblinear":
        is_allowed = np.inf > C and (l1_ratio == 0 or (l1_ratio == 1 and theirs.dual is not True))
    else:
        is_allowed = theirs.dual is not True and (not l1_ratio or theirs.solver in _LASSO_SOLVERS)
    if not is_allowed or not has_consistent_penalty(theirs):
        raise NotAlike(f"solver={theirs.solver!r} with this penalty")
