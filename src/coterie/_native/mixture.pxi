cdef extern from "mixture/mixture.h" nogil:
    ctypedef enum covariance_kind:
        FULL, TIED, DIAGONAL, SPHERICAL

    ctypedef struct mixture:
        covariance_kind kind
        int64_t k, d
        double *weights
        double *means
        double *covariances
        double *factors
        const double *log_weights

    ctypedef struct weighted_rows:
        matrix X
        const double *weights

    ctypedef struct moments:
        double *weights
        double *sums
        double *squares
        double log_likelihood

    ctypedef struct memberships:
        const int32_t *labels
        const double *table

    ctypedef struct em_options:
        int64_t max_iter
        double tol, ridge

    ctypedef struct em_result:
        double lower_bound
        int64_t n_iter
        bint converged, collapsed

    bint has_matrices(covariance_kind)
    int64_t covariance_size(const mixture *)
    status c_gather_moments "DISPATCH(gather_moments)"(
        const context *, const weighted_rows *, const mixture *, const memberships *,
        const double *, moments *
    )
    status c_score_rows "DISPATCH(score_rows)"(
        context *, const matrix *, const mixture *, int64_t *, double *, void *
    )
    status c_maximize "DISPATCH(maximize)"(
        const context *, const moments *, double, mixture *, c_bool *
    )
    bint c_find_safer_means "DISPATCH(find_safer_means)"(
        const moments *, const mixture *, double, double *
    )
    bint c_has_converged "has_converged"(double, double, double)
    status c_em_step "DISPATCH(em_step)"(
        const context *, const weighted_rows *, const memberships *, double, mixture *, double *,
        c_bool *
    )
    status c_expectation_maximization "DISPATCH(expectation_maximization)"(
        context *, const weighted_rows *, const em_options *, mixture *, double *, em_result *
    )


cdef dict COVARIANCE_KINDS = {"full": FULL, "tied": TIED, "diag": DIAGONAL, "spherical": SPHERICAL}


cdef mixture mixture_of(given, int flags, int64_t count=1) except *:
    """Return the C view of a `coterie._common.Mixture`, or of the first in a stack of `count`."""
    cdef mixture model
    model.kind = COVARIANCE_KINDS[given.covariance_type]
    model.k, model.d = given.means.shape[-2:]
    cdef int64_t size = count * covariance_size(&model)
    model.weights = <double *>values_address(given.weights, FLOAT64, count * model.k, flags)
    model.means = <double *>values_address(given.means, FLOAT64, count * model.k * model.d, flags)
    model.covariances = <double *>values_address(given.covariances, FLOAT64, size, flags)
    model.factors = <double *>values_address(given.precisions_cholesky, FLOAT64, size, flags)
    model.log_weights = doubles(getattr(given, "log_weights", None), model.k)
    return model


cdef weighted_rows weighted_rows_of(rows, weights) except *:
    cdef matrix X = view_of(rows)
    return weighted_rows(X, doubles(weights, X.n_rows))


cdef moments moments_of(given, const mixture *model, int flags) except *:
    cdef int64_t size = model.k * model.d
    cdef int64_t n_squares = size * model.d if has_matrices(model.kind) else size
    return moments(
        <double *>values_address(given.weights, FLOAT64, model.k, flags),
        <double *>values_address(given.sums, FLOAT64, size, flags),
        <double *>values_address(given.squares, FLOAT64, n_squares, flags),
        0,
    )


def gather_moments(rows, weights, given, table, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef weighted_rows data = weighted_rows_of(rows, weights)
    cdef mixture model = mixture_of(given, 0)
    cdef moments found = moments_of(out, &model, PyBUF_WRITABLE)
    cdef memberships shares = memberships(NULL, doubles(table, data.X.n_rows * model.k))
    with nogil:
        result = c_gather_moments(
            &call.ctx, &data, &model, &shares if shares.table else NULL, model.means, &found
        )
    call.finish(result)
    return found.log_likelihood


def score_rows(rows, given, labels, log_densities, table, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef mixture model = mixture_of(given, 0)
    cdef int64_t *c_labels = out_longs(labels, X.n_rows)
    cdef double *c_densities = out_doubles(log_densities, X.n_rows)
    cdef dtype type = FLOAT32 if X.type == FLOAT32 else FLOAT64
    cdef void *c_table = values_address(table, type, X.n_rows * model.k, PyBUF_WRITABLE)
    with nogil:
        result = c_score_rows(&call.ctx, &X, &model, c_labels, c_densities, c_table)
    call.finish(result)


def maximize(step, double ridge, given, int n_threads):
    cdef Call call = Call(n_threads)
    cdef mixture model = mixture_of(given, PyBUF_WRITABLE)
    cdef moments found = moments_of(step, &model, 0)
    cdef c_bool collapsed = False
    with nogil:
        result = c_maximize(&call.ctx, &found, ridge, &model, &collapsed)
    call.finish(result)
    return collapsed


def find_safer_means(step, double ridge, given, means):
    cdef mixture model = mixture_of(given, 0)
    cdef moments found = moments_of(step, &model, 0)
    return c_find_safer_means(&found, &model, ridge, out_doubles(means, model.k * model.d))


def has_converged(double earlier, double bound, double tol):
    return c_has_converged(earlier, bound, tol)


def mixture_from_labels(rows, weights, labels, double ridge, given, int n_threads):
    cdef Call call = Call(n_threads)
    cdef weighted_rows data = weighted_rows_of(rows, weights)
    cdef mixture model = mixture_of(given, PyBUF_WRITABLE)
    cdef memberships shares = memberships(ints(labels, data.X.n_rows), NULL)
    cdef double unused = 0
    cdef c_bool collapsed = False
    with nogil:
        result = c_em_step(&call.ctx, &data, &shares, ridge, &model, &unused, &collapsed)
    call.finish(result)
    return collapsed


def expectation_maximization(
    rows, weights, given, double tol, double ridge, double lower_bound, history, int n_threads,
    progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef weighted_rows data = weighted_rows_of(rows, weights)
    cdef mixture model = mixture_of(given, PyBUF_WRITABLE)
    cdef em_options options = em_options(len(history), tol, ridge)
    cdef double *c_history = out_doubles(history, options.max_iter)
    cdef em_result fit = em_result(lower_bound, 0, False, False)
    with nogil:
        result = c_expectation_maximization(&call.ctx, &data, &options, &model, c_history, &fit)
    call.finish(result)
    return fit.n_iter, fit.converged, fit.collapsed
