"""Which of scikit-learn's classes goes with each of ours, and their parameters."""

import functools
import importlib
import inspect
from typing import Any

import sklearn

from coterie._base import public_estimators

TESTED_RELEASES = ("1.9", "1.10")


class NotAlike(ValueError):
    """The two libraries cannot do this alike. The message names the cause."""


def is_tested_release() -> bool:
    return ".".join(sklearn.__version__.split(".")[:2]) in TESTED_RELEASES


@functools.cache
def namesakes() -> dict[Any, Any]:
    """scikit-learn's class for each of ours that has one: of the same name, in the same module."""
    found = {}
    for ours in public_estimators():
        home = ours.__module__.split(".")[1]
        if home in sklearn.__all__:
            found[ours] = getattr(importlib.import_module(f"sklearn.{home}"), ours.__name__, None)
    return {ours: theirs for ours, theirs in found.items() if theirs}


@functools.cache
def defaults(kind: Any) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def chosen_params(model: Any, kind: Any) -> dict[str, Any]:
    """The parameters of `kind` that `model`, an instance of it or of a subclass, has changed."""
    chosen = {}
    for name, default in defaults(kind).items():
        value = getattr(model, name)
        if value is not default and (type(value) is not type(default) or value != default):
            chosen[name] = value
    return chosen


def our_twin(theirs: Any, kind: Any) -> Any:
    """An unfitted estimator of our class `kind`, with the parameters of scikit-learn's."""
    chosen = chosen_params(theirs, namesakes()[kind])
    if unknown := chosen.keys() - defaults(kind).keys():
        raise NotAlike(f"the parameter {min(unknown)}")
    return kind(**chosen)
