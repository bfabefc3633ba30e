"""Pairs each of our classes with its namesake in scikit-learn, and translates parameters."""

import functools
import importlib
import inspect
from typing import Any

import sklearn

from coterie._base import public_estimators


class NotAlike(ValueError):
    """The two libraries would give different results here. The message names the cause."""


@functools.cache
def namesakes() -> dict[Any, Any]:
    """Map each of our classes to scikit-learn's of the same name and module, if there is one."""
    found = {}
    for ours in public_estimators():
        home = ours.__module__.split(".")[1]
        if home in sklearn.__all__:
            found[ours] = getattr(importlib.import_module(f"sklearn.{home}"), ours.__name__, None)
    return {ours: theirs for ours, theirs in found.items() if theirs}


@functools.cache
def defaults(kind: Any) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def differs(value: Any, default: Any) -> bool:
    """Return whether a setting has been changed. A default is never an array."""
    if value is default or type(value) is not type(default):
        return value is not default
    if hasattr(default, "get_params"):
        return bool(chosen_among(vars(value), vars(default)))
    return bool(value != default)


def chosen_among(values: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    """Return the values that differ from the usual ones, or have no usual one."""
    return {
        name: value
        for name, value in values.items()
        if name not in usual or differs(value, usual[name])
    }


def params_of(model: Any, kind: Any) -> dict[str, Any]:
    """Return every parameter of `kind`, from an instance of it or of a subclass."""
    try:
        return {name: getattr(model, name) for name in defaults(kind)}
    except AttributeError as error:
        raise NotAlike(f"a subclass without the parameter {error.name}") from None


def our_twin(theirs: Any, kind: Any) -> Any:
    """Return an unfitted estimator of our class `kind`, with the parameters of scikit-learn's.

    Defaults are passed too, because another release may have other defaults than ours.
    """
    base = namesakes()[kind]
    params = params_of(theirs, base)
    for name in params.keys() - defaults(kind).keys():
        if differs(params.pop(name), defaults(base)[name]):
            raise NotAlike(f"the parameter {name}")
    # scikit-learn gives these values to a parameter that it is retiring. They mean our default.
    for name, value in list(params.items()):
        if isinstance(value, str) and value in ("warn", "deprecated"):
            params[name] = defaults(kind)[name]
    return kind(**params)
