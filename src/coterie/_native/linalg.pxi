cdef extern from "linalg/linalg.h" nogil:
    status c_multiply "DISPATCH(multiply)"(
        const context *, const matrix *, const matrix *, bint, double *
    )


def multiply(A, B, bint transposed, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix left = view_of(A), right = view_of(B)
    if left.n_cols != (right.n_cols if transposed else right.n_rows):
        raise ValueError("the inner lengths of a product differ")
    cdef int64_t n_columns = right.n_rows if transposed else right.n_cols
    cdef double *c_out = out_doubles(out, left.n_rows * n_columns)
    with nogil:
        result = c_multiply(&call.ctx, &left, &right, transposed, c_out)
    call.finish(result)
