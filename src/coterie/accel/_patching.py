"""Puts the stand-ins in place, and takes them away."""

import functools
import importlib
import inspect
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import sklearn
from sklearn.utils.metaestimators import available_if

from coterie._sklearn import (
    TESTED_RELEASES,
    deferred_tree_patches,
    finish_trees,
    is_tested_release,
    namesakes,
    passes,
)
from coterie.accel._calls import asker, caller, fitter
from coterie.accel._in_place import Patch, copy_of, redirection
from coterie.accel._round_trip import class_agrees, function_agrees
from coterie.accel._scipy import SCIPY_ATTEMPTS
from coterie.accel._stand_in import Function, Switch, stand_in
from coterie.accel._tally import tally
from coterie.accel._workers import worker_patches

# The methods that do the work, by module. scikit-learn's others call these.
_QUERIES = {
    "cluster": ("predict",),
    "ensemble": ("apply", "predict", "predict_proba"),
    "linear_model": ("decision_function",),
    "mixture": ("predict", "predict_proba", "score_samples"),
    "neighbors": (
        "kneighbors",
        "radius_neighbors",
        "radius_neighbors_graph",
        "predict",
        "predict_proba",
    ),
    "svm": ("decision_function", "predict", "predict_proba"),
    "tree": ("apply", "predict", "predict_proba"),
}
# Each of these only passes its work on to another method, or keeps a tree that we do not read.
_LEFT_ALONE = {"BisectingKMeans.predict", "LocalOutlierFactor.predict", "LinearSVC.predict"}
_ABSENT = object()

_lock = threading.RLock()
_replaced: list[Patch] = []


def _queries_of(kind: Any) -> list[str]:
    queries = _QUERIES[kind.__module__.split(".")[1]]
    return [method for method in queries if f"{kind.__name__}.{method}" not in _LEFT_ALONE]


def _class_patches(kind: Any, base: Any) -> Iterator[Patch]:
    home = kind.__module__.split(".")[1]
    for method in ("fit", *(["fit_predict"] if home == "mixture" else []), *_queries_of(kind)):
        found = inspect.getattr_static(base, method, None)
        if found is None:
            continue
        name, original = f"{kind.__name__}.{method}", getattr(found, "fn", found)
        attempt = fitter(kind, method, original) if "fit" in method else asker(kind, method)
        made = stand_in(name, original, attempt)
        # pickle finds a function by module and name, which must not be a parent class's.
        made.__module__, made.__qualname__ = base.__module__, name
        yield base, method, made if original is found else available_if(found.check)(made)
    if home == "neighbors":
        yield from deferred_tree_patches(base)


def _functions() -> dict[Function, Function]:
    """Map each original function to ours. Short forms that only fit a class need no patch."""
    found = [
        ("sklearn.cluster", "cluster", "kmeans_plusplus"),
        ("scipy.cluster.hierarchy", "cluster", "linkage"),
    ]
    for home in ("metrics", "metrics.pairwise"):
        found += [
            (f"sklearn.{home}", home, name)
            for name in importlib.import_module(f"coterie.{home}").__all__
        ]
    pairs: dict[Function, Function] = {}
    for module, home, name in found:
        original = getattr(importlib.import_module(module), name, None)
        # We are no faster on the chi-squared kernels, or on distances with missing values.
        if inspect.isfunction(original) and "chi2" not in name and "nan_" not in name:
            pairs[original] = getattr(importlib.import_module(f"coterie.{home}"), name)
    return pairs


@functools.cache
def _patches() -> list[Patch]:
    is_tested, patches, left = is_tested_release(), worker_patches(), []
    for kind, base in namesakes().items():
        if is_tested or passes(functools.partial(class_agrees, kind, base, _queries_of(kind))):
            patches += _class_patches(kind, base)
        else:
            left.append(kind.__name__)
    for function, ours in _functions().items():
        original = copy_of(function)
        attempt = caller(ours, original)
        if is_tested or passes(functools.partial(function_agrees, attempt, original)):
            patches += redirection(function, stand_in(function.__name__, original, attempt))
        else:
            left.append(function.__name__)
    for function, attempt in SCIPY_ATTEMPTS.items():
        patches += redirection(function, stand_in(function.__name__, copy_of(function), attempt))
    if not is_tested:
        warnings.warn(
            f"coterie.accel was tested with scikit-learn {', '.join(TESTED_RELEASES)}, not "
            f"{sklearn.__version__}. It patches what gave the same answers in a quick check"
            + f", and leaves {', '.join(sorted(left))}" * bool(left)
            + "; upgrade coterie",
            stacklevel=4,
        )
    return patches


def apply_patches() -> None:
    with _lock:
        if not _replaced:
            tally.take()
            for owner, name, value in _patches():
                # An inherited method is put back by deleting its stand-in.
                before = (
                    vars(owner).get(name, _ABSENT)
                    if isinstance(owner, type)
                    else getattr(owner, name, _ABSENT)
                )
                _replaced.append((owner, name, before))
                setattr(owner, name, value)
        Switch.is_on = True


def remove_patches() -> None:
    with _lock:
        if not _replaced:
            return
        Switch.is_on = False
        finish_trees()
        while _replaced:
            owner, name, value = _replaced.pop()
            delattr(owner, name) if value is _ABSENT else setattr(owner, name, value)
