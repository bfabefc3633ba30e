"""Reducing a table of rows by classes one block of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core._data._rows import Rows

# 32 MB of float64: enough work for every thread, and small beside the result of a large job.
_CELLS_PER_BLOCK = 1 << 22
# A block is a copy, so a table up to this many values wide for each row is made whole.
_NARROW = 8


def by_blocks(answer: Callable[[Rows], NDArray[Any]], rows: Rows, width: int) -> NDArray[Any]:
    """`answer(rows)`, for an `answer` that needs `width` values of scratch memory for each row."""
    n = rows.shape[0]
    if width <= _NARROW or n * width <= _CELLS_PER_BLOCK:
        return answer(rows)
    step = max(1, _CELLS_PER_BLOCK // (width + rows.values.size // n))
    blocks = (rows.subset(np.arange(first, min(first + step, n))) for first in range(0, n, step))
    return np.concatenate([answer(block) for block in blocks])
