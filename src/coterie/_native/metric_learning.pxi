cdef extern from "metric_learning/metric_learning.h" nogil:
    ctypedef struct itml_problem:
        matrix differences
        int64_t n_similar
        double *targets
        double gamma, tol
        int64_t max_iter

    ctypedef struct itml_result:
        int64_t n_iter
        bint converged

    status c_itml "DISPATCH(itml)"(context *, const itml_problem *, double *, itml_result *)
    status c_nca_gradient "DISPATCH(nca_gradient)"(
        context *, const matrix *, const int32_t *, double *, double *
    )


def itml(
    differences, int64_t n_similar, targets, double gamma, int64_t max_iter, double tol, A,
    int n_threads, progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef matrix V = view_of(differences)
    cdef itml_problem problem = itml_problem(
        V, n_similar, out_doubles(targets, V.n_rows), gamma, tol, max_iter
    )
    cdef double *c_A = out_doubles(A, V.n_cols * V.n_cols)
    cdef itml_result fit
    with nogil:
        result = c_itml(&call.ctx, &problem, c_A, &fit)
    call.finish(result)
    return fit.n_iter, fit.converged


def nca_gradient(points, labels, gradient, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix Z = view_of(points)
    cdef const int32_t *c_labels = ints(labels, Z.n_rows)
    cdef double *c_gradient = out_doubles(gradient, Z.n_rows * Z.n_cols)
    cdef double objective = 0
    with nogil:
        result = c_nca_gradient(&call.ctx, &Z, c_labels, &objective, c_gradient)
    call.finish(result)
    return objective
