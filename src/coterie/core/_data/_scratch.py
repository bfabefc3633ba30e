"""Arrays that go to disk when memory is short."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from coterie.core._data._resources import fits_in_memory

# An array may take this fraction of the free memory. The rest is for the work on it.
_MEMORY_SHARE = 1 / 3


def scratch_array(
    shape: tuple[int, ...], dtype: DTypeLike, folder: Path | None = None
) -> NDArray[Any]:
    """Return an uninitialized array, in memory or mapped from a self-deleting temporary file."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # NumPy 2.0 cannot map an empty file.
    if size == 0 or fits_in_memory(int(size / _MEMORY_SHARE)):
        return np.empty(shape, dtype)
    folder = folder or Path(tempfile.gettempdir())
    # A full disk would otherwise end the process at the first write that does not fit.
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"{size / 1e9:,.1f} GB fit neither in memory nor in {folder}, where {free / 1e9:,.1f} "
            "GB is free; make room there, or use another disk"
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.dtype(dtype), "w+", shape=shape)
