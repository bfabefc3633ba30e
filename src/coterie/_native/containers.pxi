cdef extern from "containers/equal_rows.h" nogil:
    status c_number_distinct_rows "number_distinct_rows"(
        const context *, const matrix *, int32_t *, int64_t *
    )

cdef extern from "containers/sparse_order.h" nogil:
    status c_sort_sparse_rows "sort_sparse_rows"(
        const context *, const matrix *, int32_t *, void *, c_bool *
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


def sort_sparse_rows(rows, columns, values, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    if not X.starts:
        raise ValueError("only sparse rows have columns to sort")
    cdef int32_t *c_columns = out_ints(columns, X.starts[X.n_rows])
    cdef void *c_values = values_address(values, X.type, X.starts[X.n_rows], PyBUF_WRITABLE)
    cdef c_bool has_repeats = False
    with nogil:
        result = c_sort_sparse_rows(&call.ctx, &X, c_columns, c_values, &has_repeats)
    call.finish(result)
    return has_repeats
