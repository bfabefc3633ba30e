cdef extern from "medoids/medoids.h" nogil:
    ctypedef enum medoid_method:
        FASTER_PAM, PAM, ALTERNATE

    ctypedef struct medoid_result:
        double cost
        int64_t n_iter
        bint converged, suspect

    status c_kmedoids "DISPATCH(kmedoids)"(
        context *, const pairs *, medoid_method, bint, int64_t, int64_t, const uint8_t *,
        const double *, int32_t *, medoid_result *
    )
    status c_medoid_columns "DISPATCH(medoid_columns)"(
        context *, const matrix *, const int32_t *, int64_t, double *
    )


cdef dict MEDOID_METHODS = {"fasterpam": FASTER_PAM, "pam": PAM, "alternate": ALTERNATE}


def kmedoids(
    given, method, bint build, int64_t max_iter, barred, weights, medoids, int n_threads, progress
):
    cdef PairsCall call = PairsCall(n_threads, progress).on(given)
    cdef medoid_method c_method = MEDOID_METHODS[method]
    cdef int64_t k = len(medoids)
    cdef int32_t *c_medoids = out_ints(medoids, k)
    cdef const uint8_t *c_barred = <const uint8_t *>address(barred, 1, call.source.rows.n_rows, 0)
    cdef const double *c_weights = doubles(weights, call.source.rows.n_rows)
    cdef medoid_result fit
    with nogil:
        result = c_kmedoids(
            &call.ctx, &call.source, c_method, build, max_iter, k, c_barred, c_weights, c_medoids,
            &fit
        )
    call.finish(result)
    return fit.cost, fit.n_iter, fit.converged, fit.suspect


def spread_rows(given, barred, weights, int64_t n_trials, uniforms, chosen, int n_threads):
    cdef PairsCall call = PairsCall(n_threads, None).on(given)
    cdef int64_t k = len(chosen), n_chosen = 0
    cdef const uint8_t *c_barred = <const uint8_t *>address(barred, 1, call.source.rows.n_rows, 0)
    cdef const double *c_weights = doubles(weights, call.source.rows.n_rows)
    cdef const double *c_uniforms = doubles(uniforms, 1 + (k - 1) * n_trials)
    cdef int32_t *c_chosen = out_ints(chosen, k)
    with nogil:
        result = c_spread_rows(
            &call.ctx, &call.source, c_barred, c_weights, k, n_trials, c_uniforms, c_chosen,
            &n_chosen
        )
    call.finish(result)
    return n_chosen


def medoid_columns(given, medoids, out, int n_threads):
    cdef PairsCall call = PairsCall(n_threads, None).on(given)
    cdef int64_t k = len(medoids)
    cdef const int32_t *c_medoids = ints(medoids, k)
    cdef double *c_out = out_doubles(out, k * call.source.rows.n_rows)
    with nogil:
        result = c_medoid_columns(&call.ctx, &call.source.rows, c_medoids, k, c_out)
    call.finish(result)
