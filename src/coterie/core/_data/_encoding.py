"""Encoding the distinct values of a long vector, in steps so that Ctrl-C can interrupt it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Sorting this many texts takes about 20 ms.
_VALUES_PER_STEP = 1 << 16


def steps_of(length: int) -> list[slice]:
    return [slice(first, first + _VALUES_PER_STEP) for first in range(0, length, _VALUES_PER_STEP)]


def encode_values(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Do what `numpy.unique` does with `return_inverse`, but without one long sort."""
    if len(values) <= _VALUES_PER_STEP:
        return np.unique(values, return_inverse=True)
    steps, codes = steps_of(len(values)), np.empty(len(values), np.intp)
    if values.dtype.kind not in "OUT":
        distinct = np.unique(np.concatenate([np.unique(values[step]) for step in steps]))
        for step in steps:
            codes[step] = np.searchsorted(distinct, values[step])
        return distinct, codes
    seen: dict[Any, int] = {}
    for step in steps:
        codes[step] = [seen.setdefault(value, len(seen)) for value in values[step].tolist()]
    firsts = np.empty(len(seen), np.intp)
    firsts[codes] = np.arange(len(values))
    distinct, ranks = np.unique(values[firsts], return_inverse=True)
    return distinct, ranks[codes]
