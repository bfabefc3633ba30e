cdef extern from "linalg/linalg.h" nogil:
    status c_multiply "DISPATCH(multiply)"(
        const context *, const matrix *, const matrix *, bint, double *
    )
    status c_inner_products "DISPATCH(inner_products)"(
        const context *, const double *, const double *, int64_t, int64_t, double *
    )
    status c_mirrors_itself "DISPATCH(mirrors_itself)"(const context *, const matrix *, c_bool *)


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


def inner_products(A, B, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef int64_t n = A.shape[0], width = A.shape[1]
    if width % 8:
        raise ValueError("inner products need vectors in groups of 8")
    cdef const double *left = doubles(A, n * width)
    cdef const double *right = doubles(B, n * width)
    cdef double *c_out = out_doubles(out, width * width)
    with nogil:
        result = c_inner_products(&call.ctx, left, right, n, width, c_out)
    call.finish(result)


def mirrors_itself(rows, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix A = view_of(rows)
    cdef c_bool is_mirrored = False
    if not A.starts or A.n_rows != A.n_cols:
        raise ValueError("only a square sparse matrix can be mirrored")
    with nogil:
        result = c_mirrors_itself(&call.ctx, &A, &is_mirrored)
    call.finish(result)
    return is_mirrored
