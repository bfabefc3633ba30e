"""The compact types, which C reads in place: float16, bfloat16, int8, uint8 and bool.

Results equal those on a float64 copy, which holds each of their values exactly.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy has no bfloat16, so its bits are held as a record, which prevents accidental arithmetic.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_COMPACT_TYPES = (BFLOAT16, *map(np.dtype, (np.float16, np.int8, np.uint8, np.bool_)))
# Narrower rows do not fill a vector, and their copy is about as small as a fit's own per-row state.
NARROWEST_COMPACT = 8

# The offset of the dtype in a DLTensor, and the codes of two dtypes.
_TYPE_OFFSET, _UNSIGNED, _BRAIN_FLOAT = 20, 1, 4
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_compact(values: Any) -> bool:
    return (
        isinstance(values, np.ndarray)
        and values.itemsize <= 2
        and own_type(values) in _COMPACT_TYPES
    )


def own_type(values: NDArray[Any]) -> np.dtype[Any]:
    """Return the array's dtype, with the bfloat16 of ml_dtypes mapped to `BFLOAT16`."""
    return BFLOAT16 if values.dtype.type.__name__ == "bfloat16" else values.dtype


def readable(values: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in a type that NumPy can compute with."""
    if values.dtype != BFLOAT16:
        return values
    return np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)


def widened(values: Any) -> Any:
    """Return a float64 copy of compact values. Anything else is returned as it is."""
    return readable(values).astype(np.float64, order="C") if is_compact(values) else values


class _AsUnsigned:
    """A tensor of bfloat16 that tells NumPy that it holds 16-bit integers."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **_: Any) -> Any:
        capsule = self.tensor.__dlpack__()
        address = _capsule_pointer(capsule, b"dltensor") + _TYPE_OFFSET
        code_and_bits = (ctypes.c_uint8 * 2).from_address(address)
        if tuple(code_and_bits) != (_BRAIN_FLOAT, 16):
            raise BufferError("it does not hold bfloat16")
        code_and_bits[0] = _UNSIGNED
        return capsule


def bfloat16_view(tensor: Any) -> NDArray[Any] | None:
    """Return a view of a bfloat16 DLPack tensor, which NumPy refuses, or None for other tensors."""
    try:
        return np.from_dlpack(_AsUnsigned(tensor)).view(BFLOAT16)
    except (BufferError, RuntimeError, TypeError, ValueError):
        return None
