"""Rows of packed bits, which the boolean metrics count with popcount."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core._data import Rows, readable, require_memory

# Shared bits are counted in 32-bit integers.
_MOST_BITS = 2**31 - 1
# The number of values for each call to NumPy. It bounds temporary arrays, and the wait for Ctrl-C.
_VALUES_PER_STEP = 1 << 20


def _parts(rows: Rows) -> Iterator[tuple[slice, NDArray[Any]]]:
    step = max(1, _VALUES_PER_STEP // rows.shape[1])
    for start in range(0, rows.shape[0], step):
        yield slice(start, start + step), readable(rows.values[start : start + step])


def is_binary(rows: Rows) -> bool:
    """Return whether every value is 0 or 1."""
    return rows.values.dtype == bool or all(
        ((values == 0) | (values == 1)).all() for _, values in _parts(rows)
    )


def packed(rows: Rows) -> Rows:
    """Return a bit for each value, which is set if the value is not 0."""
    n, d = rows.shape
    n_bytes = -(-d // 8)
    require_memory(n * n_bytes, "The rows as packed bits", "use fewer rows")
    bits: Any = np.empty((n, n_bytes), np.uint8)
    for part, values in _parts(rows):
        bits[part] = np.packbits(values.astype(bool, copy=False), axis=1)
    return Rows(bits, (n, n_bytes), 1.0, n_bits=d)


def unpacked(rows: Rows) -> Rows:
    """Return a byte for each bit of packed rows. Other rows are returned as they are."""
    if not rows.n_bits:
        return rows
    shape = rows.shape[0], rows.n_bits
    require_memory(shape[0] * shape[1], "The rows as unpacked bits", "use fewer rows")
    values: Any = np.unpackbits(rows.stored(), axis=1, count=rows.n_bits)
    return Rows(values, shape, 1.0)


def as_packed(rows: Rows, name: str, metric: str) -> Rows:
    """Check rows that the caller has packed. Those of type uint8 are read in place."""
    if rows.values.dtype == bool:
        raise ValueError(
            f"{metric} takes 8 bits to a byte, but {name} is boolean; pass numpy.packbits({name}, "
            f"axis=1), or use the metric {metric.removeprefix('packed_')!r}"
        )
    if 8 * rows.shape[1] > _MOST_BITS:
        raise ValueError(f"{name} has {8 * rows.shape[1]:,} bits a row; use at most {_MOST_BITS:,}")
    bits = rows.values
    if bits.dtype != np.uint8:
        require_memory(bits.size, f"{name} as bytes", "store it as uint8")
        bits = np.empty(rows.shape, np.uint8)
        for part, values in _parts(rows):
            bits[part] = np.where((values >= 0) & (values <= np.uint8(255)), values, 0)
            if (wrong := np.argwhere(bits[part] != values)).size:
                row, column = wrong[0]
                raise ValueError(
                    f"{metric} takes bytes from 0 to 255, as numpy.packbits writes them, but row "
                    f"{part.start + row} of {name} has {values[row, column]:g}; if its integers "
                    f"are words of bits, pass {name}.view(numpy.uint8)"
                )
    return Rows(bits, rows.shape, 1.0, n_bits=8 * rows.shape[1])
