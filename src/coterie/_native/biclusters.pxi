cdef extern from "biclusters/biclusters.h" nogil:
    ctypedef struct bicluster_problem:
        matrix masked, original
        double origin, limit, negligible, alpha

    status c_find_bicluster "DISPATCH(find_bicluster)"(
        context *, const bicluster_problem *, unsigned char *, unsigned char *, double *
    )


def find_bicluster(
    masked, original, double origin, double limit, double negligible, double alpha, rows, columns,
    int n_threads,
):
    cdef Call call = Call(n_threads)
    cdef bicluster_problem problem = bicluster_problem(
        view_of(masked), view_of(original), origin, limit, negligible, alpha
    )
    cdef void *c_rows = address(rows, 1, problem.original.n_rows, PyBUF_WRITABLE)
    cdef void *c_columns = address(columns, 1, problem.original.n_cols, PyBUF_WRITABLE)
    cdef double residue = 0
    with nogil:
        result = c_find_bicluster(
            &call.ctx, &problem, <unsigned char *>c_rows, <unsigned char *>c_columns, &residue
        )
    call.finish(result)
    return residue
