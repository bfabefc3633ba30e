"""Applying a function to one block of rows at a time, to limit its scratch memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coterie.core._data._rows import Rows

# 32 MB of float64: enough work for every thread, and small beside the result of a large job.
_CELLS_PER_BLOCK = 1 << 22
# A block is a copy, so scratch of up to this many values per row is allocated in one piece.
_NARROW = 8


def by_blocks(answer: Callable[[Rows], NDArray[Any]], rows: Rows, width: int) -> NDArray[Any]:
    """Compute `answer(rows)` in blocks. `answer` needs `width` values of scratch memory per row."""
    n = rows.shape[0]
    if width <= _NARROW or n * width <= _CELLS_PER_BLOCK:
        return answer(rows)
    step = max(1, _CELLS_PER_BLOCK // (width + rows.values.size // n))
    blocks = (rows.subset(np.arange(first, min(first + step, n))) for first in range(0, n, step))
    return np.concatenate([answer(block) for block in blocks])
