"""MacQueen's online k-means in Numba, which asks coterie's C table for each row's center."""

import ctypes

import numba
import numpy as np
from numpy.typing import NDArray

from coterie.c_api import capsule

FLOAT64 = 2
MATRIX = np.dtype(
    [("values", np.uintp), ("n_rows", np.int64), ("n_cols", np.int64), ("dtype", np.int32)],
    align=True,
)
pointer = ctypes.c_void_p
NearestCenter = ctypes.CFUNCTYPE(
    ctypes.c_int32, pointer, pointer, pointer, ctypes.c_int64, pointer, pointer
)


class Table(ctypes.Structure):
    """`coterie_api` of coterie.h, as far as the entry that is needed."""

    _fields_ = (
        ("version", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("status_message", pointer),
        ("distance_matrix", pointer),
        ("nearest_center", NearestCenter),
    )


open_capsule = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
nearest_center = Table.from_address(open_capsule(capsule, b"coterie.c_api.capsule")).nearest_center


@numba.njit("float64[:, ::1](float64[:, ::1], int64)", nogil=True)
def online_kmeans(X: NDArray[np.float64], k: int) -> NDArray[np.float64]:
    """Starts from the first k rows, and moves a center to the mean of the rows that it has won."""
    centers, counts = X[:k].copy(), np.ones(k)
    row, label = np.empty(1, MATRIX), np.empty(1, np.int32)
    row[0]["n_rows"], row[0]["n_cols"], row[0]["dtype"] = 1, X.shape[1], FLOAT64
    for i in range(k, len(X)):
        row[0]["values"] = X[i].ctypes.data
        if nearest_center(0, row.ctypes.data, centers.ctypes.data, k, label.ctypes.data, 0) != 0:
            raise ValueError("coterie refused a row")
        counts[label[0]] += 1
        centers[label[0]] += (X[i] - centers[label[0]]) / counts[label[0]]
    return centers


if __name__ == "__main__":
    noise = np.random.default_rng(0).normal(size=(100_000, 2))
    print(online_kmeans(noise + 10 * (np.arange(len(noise)) % 3)[:, None], 3).round(1))
