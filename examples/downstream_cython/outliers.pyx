# cython: language_level=3
"""Outlier scores in Cython: each row's distance to its k-th nearest neighbor."""

import numpy as np

from libc.stdint cimport int64_t

from coterie.c_api cimport (
    COTERIE_EUCLIDEAN,
    COTERIE_FLOAT64,
    COTERIE_OK,
    coterie_api,
    coterie_import,
    coterie_matrix,
)

cdef const coterie_api *api = coterie_import()


def scores(const double[:, ::1] rows, int64_t k):
    cdef int64_t[:, ::1] indices = np.empty((len(rows), k), np.int64)
    cdef double[:, ::1] distances = np.empty((len(rows), k))
    cdef coterie_matrix X = coterie_matrix(&rows[0, 0], len(rows), rows.shape[1], COTERIE_FLOAT64)
    with nogil:
        status = api.knn(NULL, &X, NULL, COTERIE_EUCLIDEAN, k, &indices[0, 0], &distances[0, 0])
    if status != COTERIE_OK:
        raise ValueError(api.status_message(status).decode())
    return np.asarray(distances)[:, -1]
