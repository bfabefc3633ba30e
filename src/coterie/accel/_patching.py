"""Puts the stand-ins in place, and takes them away."""

import functools
import importlib
import inspect
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.metaestimators import available_if

from coterie._sklearn import (
    TESTED_RELEASES,
    deferred_tree_patches,
    finish_trees,
    is_tested_release,
    namesakes,
    to_sklearn,
)
from coterie.accel._calls import Function, Switch, asker, caller, fitter, stand_in
from coterie.accel._tally import tally
from coterie.accel._workers import worker_patch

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
_replaced: list[tuple[Any, str, Any]] = []


def _methods_of(kind: Any, theirs: Any) -> Iterator[tuple[str, Any]]:
    home = kind.__module__.split(".")[1]
    for method in ("fit", *(["fit_predict"] if home == "mixture" else []), *_QUERIES[home]):
        name, found = f"{kind.__name__}.{method}", inspect.getattr_static(theirs, method, None)
        if found is None or name in _LEFT_ALONE:
            continue
        original = getattr(found, "fn", found)
        attempt = fitter(kind, method, original) if "fit" in method else asker(kind, method)
        made = stand_in(name, original, attempt)
        yield method, made if original is found else available_if(found.check)(made)


def _passes_round_trip(kind: Any, theirs: Any) -> bool:
    """Whether a converted model has all that this release's own fit sets, and answers as ours."""
    X = np.random.default_rng(0).normal(size=(60, 3)).round(2).astype(np.float32)
    y, few = np.arange(60) % 2, {"n_estimators": 2} if hasattr(kind, "estimator_params") else {}
    try:
        with warnings.catch_warnings(action="ignore"):
            ours, plain = kind(**few).fit(X, y), theirs(**few).fit(X, y)
            converted = to_sklearn(ours)
            methods = [name for name in ("predict", "kneighbors") if hasattr(plain, name)]
            is_whole = all(hasattr(converted, name) for name in vars(plain) if name[0] != "_")
            return is_whole and all(
                np.allclose(getattr(converted, name)(X), getattr(ours, name)(X), atol=1e-4)
                for name in methods
            )
    except MemoryError:
        raise
    except Exception:
        return False


@functools.cache
def _method_patches() -> list[tuple[Any, str, Any]]:
    pairs = namesakes()
    if not is_tested_release():
        pairs = {kind: theirs for kind, theirs in pairs.items() if _passes_round_trip(kind, theirs)}
        left = sorted(kind.__name__ for kind in namesakes().keys() - pairs.keys())
        warnings.warn(
            f"coterie.accel was tested with scikit-learn {' and '.join(TESTED_RELEASES)}, not "
            f"{sklearn.__version__}. It patches the classes that passed a quick check"
            + f", and leaves {', '.join(left)}" * bool(left)
            + "; upgrade coterie",
            stacklevel=4,
        )
    methods = [
        (theirs, method, made)
        for kind, theirs in pairs.items()
        for method, made in _methods_of(kind, theirs)
    ]
    return [*methods, *deferred_tree_patches(), worker_patch()]


@functools.cache
def _function_patches() -> list[tuple[Function, Function]]:
    """Each original with its stand-in. Short forms that only fit a class need none."""
    found = [
        ("sklearn.cluster", "cluster", "kmeans_plusplus"),
        ("scipy.cluster.hierarchy", "cluster", "linkage"),
    ]
    for home in ("metrics", "metrics.pairwise"):
        found += [
            (f"sklearn.{home}", home, name)
            for name in importlib.import_module(f"coterie.{home}").__all__
        ]
    patches = {}
    for module, home, name in found:
        original = getattr(importlib.import_module(module), name, None)
        # We compute these two kernels and the distances with holes no sooner.
        if inspect.isfunction(original) and "chi2" not in name and "nan_" not in name:
            ours = getattr(importlib.import_module(f"coterie.{home}"), name)
            patches[original] = stand_in(name, original, caller(ours, original))
    return list(patches.items())


def _rebind(pairs: list[tuple[Function, Function]]) -> None:
    """Modules that were imported earlier hold a function under names of their own."""
    new = {id(first): second for first, second in pairs}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] != "coterie" and inspect.ismodule(module):
            # Not by vars(), which would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            names.update(
                {key: new[id(value)] for key, value in list(names.items()) if id(value) in new}
            )


def apply_patches() -> None:
    with _lock:
        if not _replaced:
            tally.take()
            for owner, name, value in _method_patches():
                _replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
                setattr(owner, name, value)
            _rebind(_function_patches())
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
        _rebind([(made, original) for original, made in _function_patches()])
