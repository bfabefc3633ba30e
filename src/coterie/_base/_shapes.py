"""Checks of the fitted attributes that a file holds, before any method may use them.

By convention, d is the number of features, n of training rows, and k of clusters or classes.
"""

from typing import Any

import numpy as np
import scipy.sparse

from coterie.core._data import MAX_LENGTH, widened

# C reads an array by the size of its items, so each must have exactly the type that it expects.
_TYPES = {
    "doubles": (np.float64,),
    "floats": (np.float32, np.float64),
    "integers": (np.int32, np.int64),
    "longs": (np.int64,),
    "shorts": (np.uint16,),
    "bytes": (np.uint8,),
    "flags": (np.bool_,),
}


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


class Shapes:
    """A checker of one object's attributes. A letter stands for the same length throughout."""

    def __init__(self, holder: Any, lengths: dict[str, int]) -> None:
        self.holder, self.lengths = holder, lengths

    def inside(self, name: str, kind: type) -> "Shapes":
        part = getattr(self.holder, name)
        require(isinstance(part, kind), f"{name} is not a {kind.__name__}")
        return Shapes(part, self.lengths)

    def has(self, name: str) -> bool:
        return getattr(self.holder, name, None) is not None

    def count(self, name: str, letter: str | None = None, least: int = 0) -> int:
        value = getattr(self.holder, name)
        whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        require(whole and least <= value < 2**63, f"{name} is {value!r}")
        if letter:
            self._match(name, (int(value),), letter)
        return int(value)

    def array(self, name: str, kind: str, shape: str, *, finite: bool = True) -> Any:
        return self.check(name, getattr(self.holder, name), kind, shape, finite=finite)

    def check(self, name: str, value: Any, kind: str, shape: str, *, finite: bool = True) -> Any:
        """Check an array's dtype and shape, and return it.

        `shape` has a letter, a digit or "*" for each axis. The kind "any" allows any dtype.
        """
        require(isinstance(value, np.ndarray), f"{name} is not an array")
        require(kind == "any" or value.dtype in _TYPES[kind], f"{name} holds {value.dtype}")
        self._match(name, value.shape, shape)
        if finite and value.dtype.kind == "f":
            require(np.isfinite(value).all(), f"{name} holds NaN or infinity")
        return value

    def indices(self, name: str, shape: str, low: int, end: int, kind: str = "integers") -> Any:
        values = self.array(name, kind, shape)
        require(
            ((low <= values) & (values < end)).all(), f"{name} points outside {low} to {end - 1}"
        )
        return values

    def table(self, name: str, shape: str, *, finite: bool = True) -> None:
        """Check an attribute that holds dense or sparse rows."""
        value = getattr(self.holder, name)
        if scipy.sparse.issparse(value):
            self._match(name, value.shape, shape)
            value, shape = value.data, "*"
        self.check(name, widened(value), "floats", shape, finite=finite)

    def _match(self, name: str, found: tuple[int, ...], shape: str) -> None:
        fits = len(found) == len(shape) and all(
            axis == "*"
            or length == (int(axis) if axis.isdigit() else self.lengths.setdefault(axis, length))
            for length, axis in zip(found, shape, strict=True)
        )
        require(fits, f"{name} has the size {found}, which does not fit the rest of the model")
        require(max(found, default=0) <= MAX_LENGTH, f"{name} is too long")


def class_counts(state: Shapes, several: bool) -> list[int]:
    """Return the number of classes of each output. With `several` outputs, `classes_` is a list."""
    classes = state.holder.classes_ if several else [state.holder.classes_]
    return [len(state.check("classes_", own, "any", "*")) for own in classes]
