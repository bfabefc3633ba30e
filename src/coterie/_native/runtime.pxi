from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, strchr

import weakref

from coterie._common._routes import current_watch


cdef extern from "runtime/status.h" nogil:
    ctypedef enum status:
        OK, NO_MEMORY, INTERRUPTED, OVERFLOWED


cdef extern from "runtime/matrix.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef enum dtype:
        FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, UINT8

    ctypedef struct matrix:
        const void *values
        dtype type
        int64_t n_rows, n_cols
        const int64_t *starts
        const int32_t *columns
        const double *row_shift
        const double *row_scale

    ctypedef struct selection:
        int64_t first, count
        const int32_t *index

    int64_t item_size(dtype)
    int64_t selected(selection, int64_t)


cdef extern from "runtime/dispatch.h" nogil:
    ctypedef enum isa:
        N_ISAS

    isa active_isa
    const char *isa_name(isa)
    bint isa_usable(isa)


cdef extern from "runtime/memory.h" nogil:
    ctypedef struct arena:
        void *newest

    void arena_release(arena *)
    void c_fail_allocation_after "fail_allocation_after"(int64_t)
    int64_t c_live_allocations "live_allocations"()


cdef extern from "runtime/pool.h" nogil:
    ctypedef struct context:
        int n_threads
        const char *forced_routes
        void (*on_route)(void *, const char *, const char *) noexcept nogil

    void context_init(context *, int, int (*)(void *, double) noexcept nogil, void *)
    int coterie_get_thread_limit()
    double c_pooled_seconds "pooled_seconds"()
    int C_MAX_THREADS "MAX_THREADS"


MAX_THREADS = C_MAX_THREADS


cdef class Call:
    """Holds the context of one call into C, and any exception that a callback raised."""

    cdef context ctx
    cdef object progress
    cdef list errors  # Several threads may add to it at once.
    cdef bytes forced_routes
    cdef tuple route_listeners

    def __cinit__(self, int n_threads, progress=None):
        self.progress, self.errors = progress, []
        context_init(&self.ctx, n_threads, poll, <void *>self)
        watch = current_watch.get()
        if watch is not None:
            self.forced_routes, self.route_listeners = watch.forced_for_c(), watch.listeners
            self.ctx.forced_routes, self.ctx.on_route = self.forced_routes, on_route

    cdef finish(self, status result):
        if self.errors:
            del self.errors[1:]
            raise self.errors.pop()
        if result == NO_MEMORY:
            raise MemoryError(
                "coterie could not allocate its working memory; free some, or use fewer rows"
            )
        if result == OVERFLOWED:
            raise ValueError(
                "the result overflows its floating-point type; "
                "rescale the data or the weights, or pass float64"
            )


cdef int poll(void *user, double progress) noexcept with gil:
    cdef Call call = <Call>user
    try:
        PyErr_CheckSignals()
        if call.progress is not None:
            call.progress(progress)
    except BaseException as error:
        call.errors.append(error)
    return len(call.errors) > 0


cdef void on_route(void *user, const char *engine, const char *route) noexcept with gil:
    cdef Call call = <Call>user
    try:
        for listener in call.route_listeners:
            listener(engine.decode(), route.decode())
    except BaseException as error:
        call.errors.append(error)


cdef extern from "Python.h":
    bint PY_LITTLE_ENDIAN


cdef dict aligned_copies = {}


cdef void *aligned_copy(array, const void *data, Py_ssize_t n_bytes) except NULL:
    """Copy an array's present bytes to an aligned address that stays valid while the array lives.

    C may not read a number at a misaligned address, and arrays that Dask has sent often have one.
    """
    key = id(array)
    if key not in aligned_copies:
        weakref.finalize(array, aligned_copies.pop, key, None)
        aligned_copies.setdefault(key, bytearray(n_bytes))
    return memcpy(<char *>aligned_copies[key], data, n_bytes)


cdef void *typed_address(
    array, const char *codes, int64_t item_bytes, int64_t count, int flags
) except? NULL:
    """Return the address of a C-ordered array, which the caller keeps alive, or NULL for None.

    Its items must be in the machine's byte order, and have one of these `struct` format codes.
    On Windows and Apple's Arm a long double, "g", has 8 bytes, and NumPy takes it for a float64.
    """
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)
    cdef void *data = view.buf
    cdef const char *code = view.format
    if code[0] == c"@" or code[0] == c"=" or code[0] == (c"<" if PY_LITTLE_ENDIAN else c">"):
        code += 1
    cdef bint has_type = view.itemsize == item_bytes and strchr(codes, code[0]) != NULL
    cdef bint has_length = view.len == item_bytes * count
    PyBuffer_Release(&view)
    if not has_type:
        raise TypeError(
            f"expected items of {item_bytes} bytes with a format code among {codes.decode()!r}, "
            f"not {memoryview(array).format!r}"
        )
    if not has_length:
        raise ValueError(f"expected a buffer of {count} items of {item_bytes} bytes")
    if count and <size_t>data % item_bytes and not flags & PyBUF_WRITABLE:
        return aligned_copy(array, data, item_bytes * count)
    return data


cdef void *address(array, int64_t item_bytes, int64_t count, int flags) except? NULL:
    """Return the address of an array of any boolean or integer type with this item size."""
    return typed_address(array, "?bBhHiIlLqQ", item_bytes, count, flags)


cdef void *values_address(array, dtype type, int64_t count, int flags) except? NULL:
    """Return the address of a matrix's values. bfloat16 is a NumPy record, with format T."""
    cdef const char *codes = "fdgeT"
    if type == INT8 or type == UINT8:
        codes = "bB?"
    return typed_address(array, codes, item_size(type), count, flags)


cdef const double *doubles(array, int64_t count) except? NULL:
    return <const double *>typed_address(array, "dg", 8, count, 0)


cdef const int32_t *ints(array, int64_t count) except? NULL:
    return <const int32_t *>typed_address(array, "il", 4, count, 0)


cdef const int64_t *longs(array, int64_t count) except? NULL:
    return <const int64_t *>typed_address(array, "lq", 8, count, 0)


cdef double *out_doubles(array, int64_t count) except? NULL:
    return <double *>typed_address(array, "dg", 8, count, PyBUF_WRITABLE)


cdef int32_t *out_ints(array, int64_t count) except? NULL:
    return <int32_t *>typed_address(array, "il", 4, count, PyBUF_WRITABLE)


cdef int64_t *out_longs(array, int64_t count) except? NULL:
    return <int64_t *>typed_address(array, "lq", 8, count, PyBUF_WRITABLE)


cdef dict COMPACT_TYPES = {"e": FLOAT16, "V": BFLOAT16, "b": INT8, "B": UINT8, "?": UINT8}


cdef dtype dtype_of(array) except *:
    """Guess the type, mostly from the item size. `values_address` refuses a wrong guess."""
    cdef int size = array.itemsize
    if size == 4 or size == 8:
        return FLOAT32 if size == 4 else FLOAT64
    if array.dtype.char not in COMPACT_TYPES:
        raise TypeError(f"expected floats or bytes, not {array.dtype}")
    return COMPACT_TYPES[array.dtype.char]


cdef matrix view_of(rows) except *:
    """Return the C view of a `coterie.core._data._rows.Rows`."""
    cdef matrix X
    X.n_rows, X.n_cols = rows.shape
    X.type = dtype_of(rows.values)
    X.starts = longs(rows.starts, X.n_rows + 1)
    cdef int64_t count = X.starts[X.n_rows] if X.starts else X.n_rows * X.n_cols
    X.columns = ints(rows.columns, count)
    X.values = values_address(rows.values, X.type, count, 0)
    X.row_shift = doubles(rows.row_shift, X.n_rows)
    X.row_scale = doubles(rows.row_scale, X.n_rows)
    return X


def known_isas():
    return [isa_name(<isa>which).decode() for which in range(<int>N_ISAS)]


def usable_isas():
    return [name for which, name in enumerate(known_isas()) if isa_usable(which)]


def current_isa():
    return isa_name(active_isa).decode()


def use_isa(name):
    global active_isa
    if name not in usable_isas():
        raise ValueError(f"this machine cannot run {name!r}")
    active_isa = known_isas().index(name)


def thread_limit():
    return coterie_get_thread_limit()


def fail_allocation_after(successes):
    c_fail_allocation_after(successes)


def live_allocations():
    return c_live_allocations()


def pooled_seconds():
    return c_pooled_seconds()
