cdef extern from "containers/equal_rows.h" nogil:
    status c_number_distinct_rows "number_distinct_rows"(
        const context *, const matrix *, int32_t *, int64_t *
    )


def number_distinct_rows(rows, numbers, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef int32_t *c_numbers = out_ints(numbers, X.n_rows)
    cdef int64_t n_distinct = 0
    with nogil:
        result = c_number_distinct_rows(&call.ctx, &X, c_numbers, &n_distinct)
    call.finish(result)
    return n_distinct
