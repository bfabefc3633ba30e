from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_IsContiguous
from cpython.pycapsule cimport PyCapsule_New
from libc.string cimport strcmp

from coterie.c_api cimport (
    COTERIE_CAPSULE_NAME,
    COTERIE_FLOAT32,
    COTERIE_FLOAT64,
    COTERIE_OK,
    coterie_api,
    coterie_context,
    coterie_matrix,
)


cdef extern from "api/api.h" nogil:
    const coterie_api api_table
    void set_default_threads(int)


def api_capsule(int default_threads):
    set_default_threads(default_threads)
    return PyCapsule_New(<void *>&api_table, COTERIE_CAPSULE_NAME, NULL)


cdef coterie_matrix plain_matrix(array) except *:
    """View a C-ordered array of floats. Any other array gives a view that the API refuses."""
    cdef Py_buffer view
    cdef coterie_matrix X = coterie_matrix(NULL, 0, 0, 0)
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    if view.ndim == 2 and PyBuffer_IsContiguous(&view, b"C"):
        X.values, X.n_rows, X.n_cols = view.buf, view.shape[0], view.shape[1]
        if strcmp(view.format, "f") == 0:
            X.dtype = COTERIE_FLOAT32
        elif strcmp(view.format, "d") == 0:
            X.dtype = COTERIE_FLOAT64
    PyBuffer_Release(&view)
    return X


def try_nearest_center(X, centers, labels, squared):
    """Label a few rows without Python's costly checks. Return False if C refuses the input."""
    if current_watch.get() is not None:  # The public table's context carries no routes.
        return False
    cdef coterie_matrix rows = plain_matrix(X), given = plain_matrix(centers)
    if not rows.dtype or given.dtype != COTERIE_FLOAT64 or given.n_cols != rows.n_cols:
        return False
    cdef coterie_context serial = coterie_context(sizeof(coterie_context), 1, NULL, NULL)
    cdef int32_t *c_labels = out_ints(labels, rows.n_rows)
    cdef double *c_squared = out_doubles(squared, rows.n_rows)
    # The GIL is kept: getting it back from another thread would take far longer than the call.
    return COTERIE_OK == api_table.nearest_center(
        &serial, &rows, <const double *>given.values, given.n_rows, c_labels, c_squared
    )
