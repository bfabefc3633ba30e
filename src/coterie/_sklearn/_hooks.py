"""Finds overridden or monkeypatched methods and settings, which our code would ignore."""

import functools
import inspect
from typing import Any

from sklearn import get_config

from coterie._sklearn._namesakes import NotAlike, defaults, differs

# The public methods that only use a finished fit, so a subclass may replace them.
_AFTER_FIT = frozenset(
    {"predict", "predict_proba", "predict_log_proba", "decision_function", "transform"}
    | {"score", "score_samples", "fit_transform", "partial_fit"}
)


@functools.cache
def _methods(base: Any) -> frozenset[str]:
    """Return the names of the methods that compute something."""
    return frozenset(
        name
        for name in dir(base)
        if not name.startswith(("__", "get_", "set_", "_repr"))
        and inspect.isfunction(getattr(base, name, None))
    )


def check_hooks(theirs: Any, base: Any, method: str) -> None:
    """Raise `NotAlike` if `method` may call a method that is no longer scikit-learn's own.

    It may have been replaced in a subclass, on the object, or on scikit-learn's class itself.
    """
    if get_config()["array_api_dispatch"]:
        raise NotAlike("array_api_dispatch")
    steps = _methods(base) - {method, "fit"}
    if "fit" in method and not getattr(theirs, "early_stopping", False):  # Stopping calls `score`.
        # Only a mixture's `fit` calls its `fit_predict`.
        steps -= _AFTER_FIT if hasattr(base, "_e_step") else _AFTER_FIT | {"fit_predict"}
    for subclass in type(theirs).__mro__:
        if subclass not in base.__mro__ and (own := steps & vars(subclass).keys()):
            raise NotAlike(f"a subclass with its own {min(own)}")
    for name in steps:
        if name in vars(theirs) or (name[0] == "_" and not _is_theirs(getattr(base, name))):
            raise NotAlike(f"a replaced {name}")


def _is_theirs(function: Any) -> bool:
    return getattr(function, "__globals__", {}).get("__name__", "").startswith("sklearn.")


@functools.cache
def _fixed_settings(base: Any) -> dict[str, Any]:
    settings = vars(base()) | ({"_impl": base._impl} if hasattr(base, "_impl") else {})
    return {name: settings[name] for name in settings.keys() - {*defaults(base), "random_state"}}


def check_settings(theirs: Any, base: Any) -> None:
    """Refuse a change to what `fit` reads besides the parameters, such as a forest's estimator."""
    for name, usual in _fixed_settings(base).items():
        if differs(getattr(theirs, name, None), usual):
            raise NotAlike(f"its own {name}")
