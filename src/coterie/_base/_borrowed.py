"""The names of a module of scikit-learn that its namesake here does not define."""

import importlib
from collections.abc import Callable
from typing import Any


def public_names(module: Any) -> list[str]:
    """Its `__all__`, or without one, the constants and what it defines itself."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (name.isupper() or getattr(value, "__module__", None) == module.__name__)
    ]


def borrowing(own: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module `own`. scikit-learn's is imported when a name is missed."""

    def borrow(name: str) -> Any:
        if not name.startswith("_"):
            theirs = importlib.import_module(own.replace("coterie", "sklearn", 1))
            if name in public_names(theirs):
                return getattr(theirs, name)
        raise AttributeError(f"module {own!r} has no attribute {name!r}")

    return borrow
