"""Redirects a function by replacing its code, so that it stays the same object.

Modules, registries and models that already hold the function then reach the stand-in, and pickle
still finds it under its name.
"""

import functools
import types
from typing import Any

from coterie.accel._stand_in import Function

# An object, the name of an attribute, and the value to give it.
Patch = tuple[Any, str, Any]

# New code must have as many free variables as the function has cells.
_FORWARDER = """
def enclose({cells}):
    def forward(*args, _stand_in, **kwargs):
        return _stand_in(*args, **kwargs)
        [{cells}]
    return forward
"""


def copy_of(function: Function) -> Function:
    """Return a function that goes on running the present code of `function`."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    copy.__dict__ = dict(vars(function))
    return copy


def redirection(function: Function, target: Function) -> list[Patch]:
    """Return the patches that make `function` call `target`, in an order safe for other threads."""
    cells = function.__code__.co_freevars
    scope: dict[str, Any] = {}
    exec(compile(_FORWARDER.format(cells=", ".join(cells)), "<coterie.accel>", "exec"), scope)
    return [
        (function, "__wrapped__", target),  # For its signature and source.
        (function, "__kwdefaults__", (function.__kwdefaults__ or {}) | {"_stand_in": target}),
        (function, "__code__", scope["enclose"](*cells).__code__),
    ]
