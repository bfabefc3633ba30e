"""Arrays that the caller owns: those of other libraries, and those that results are written to."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from coterie._common import Buffer, Buffers
from coterie.core._data._compact import BFLOAT16, bfloat16_view, own_type, readable

OutputType: TypeAlias = tuple[tuple[int, ...], DTypeLike]


def as_array(given: Any) -> NDArray[Any]:
    """Return `as_stored(given)` in a dtype that NumPy can compute with."""
    return readable(as_stored(given))


def as_stored(given: Any) -> NDArray[Any]:
    """Return a view of any object with DLPack, the buffer protocol or NumPy's own protocols."""
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        try:
            given = np.from_dlpack(given)
        except (BufferError, RuntimeError, TypeError) as error:
            if (view := bfloat16_view(given)) is not None:
                return view
            if not hasattr(given, "__array__"):
                raise TypeError(
                    f"This {type(given).__name__} cannot be read through DLPack ({error}); "
                    "pass float32 or float64 in the CPU's memory"
                ) from error
    array = np.asarray(given)
    return array.view(BFLOAT16) if array.itemsize == 2 and own_type(array) == BFLOAT16 else array


def as_output(
    out: Buffer, shape: tuple[int, ...], dtypes: list[DTypeLike], used: Iterable[Any], name: str
) -> NDArray[Any]:
    """Check `out` and return a view of it. It must overlap none of the `used` arrays."""
    array = out if isinstance(out, np.ndarray) else as_array(out)
    # NumPy reads a list into new memory, where the caller would never see the result.
    borrowed = array is out or not array.flags.owndata
    if not (borrowed and array.shape == shape and array.dtype in dtypes and array.flags.carray):
        types = " or ".join(np.dtype(dtype).name for dtype in dtypes)
        raise ValueError(f"{name} must be a writable, C-ordered {types} array of shape {shape}")
    for other in used:
        if isinstance(other, np.ndarray) and np.may_share_memory(array, other):
            raise ValueError(
                f"{name} overlaps the input or another output, which would change as it is read; "
                "pass a new array"
            )
    return array


def as_outputs(out: Buffers, types: list[OutputType], inputs: Iterable[Any]) -> list[NDArray[Any]]:
    """Check and return the caller's `out` arrays, or else make ones of these shapes and types."""
    if out is None:
        return [np.empty(shape, dtype) for shape, dtype in types]
    if not isinstance(out, tuple) or len(out) != len(types):
        raise ValueError(f"out must be a tuple of {len(types)} arrays, in the order of the result")
    arrays: list[NDArray[Any]] = []
    for at, (shape, dtype) in enumerate(types):
        arrays.append(as_output(out[at], shape, [dtype], [*inputs, *arrays], f"out[{at}]"))
    return arrays
