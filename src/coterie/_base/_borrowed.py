"""Re-exports of the names in a scikit-learn module that our module of that name lacks."""

import importlib
from collections.abc import Callable
from typing import Any


def public_names(module: Any) -> list[str]:
    """Return a module's `__all__`, or else its constants and the names that it defines."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (name.isupper() or getattr(value, "__module__", None) == module.__name__)
    ]


def borrowing(own: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for the module `own` that falls back on scikit-learn's module.

    scikit-learn's module is imported only when a name is not found.
    """

    def borrow(name: str) -> Any:
        if not name.startswith("_"):
            theirs = importlib.import_module(own.replace("coterie", "sklearn", 1))
            if name in public_names(theirs):
                return getattr(theirs, name)
        raise AttributeError(f"module {own!r} has no attribute {name!r}")

    return borrow
