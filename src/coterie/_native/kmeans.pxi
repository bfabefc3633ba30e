cdef extern from "kmeans/kmeans.h" nogil:
    ctypedef struct kmeans_problem:
        matrix X
        const double *weights
        int64_t n_clusters
        double magnitude
        bint spherical

    ctypedef struct lloyd_options:
        int64_t max_iter
        double tol

    ctypedef struct lloyd_result:
        double inertia
        int64_t n_iter, n_occupied

    ctypedef struct assignment:
        int64_t n, k
        const int32_t *labels
        const double *costs
        const double *weights
        const matrix *X
        const double *centers

    ctypedef struct cluster_totals:
        double *sums
        double *weights
        double *sum_errors
        double *weight_errors

    bint c_has_settled "has_settled"(int64_t, double, double)
    status c_costliest_rows "DISPATCH(costliest_rows)"(
        const context *, const assignment *, int32_t *, double *, int64_t *
    )
    void c_refill_targets "DISPATCH(refill_targets)"(
        const int32_t *, int64_t, int64_t *, int64_t, int32_t *
    )
    status c_nearest_center "DISPATCH(nearest_center)"(
        context *, const kmeans_problem *, const double *, int32_t *, double *
    )
    status c_lloyd_step "DISPATCH(lloyd_step)"(
        context *, const kmeans_problem *, const double *, int32_t *, const cluster_totals *,
        double *
    )
    void c_means_of_totals "DISPATCH(means_of_totals)"(
        const cluster_totals *, int64_t, int64_t, double *
    )
    status c_lloyd "DISPATCH(lloyd)"(
        context *, const kmeans_problem *, const lloyd_options *, double *, int32_t *,
        lloyd_result *
    )
    status c_kmedians_plusplus "DISPATCH(kmedians_plusplus)"(
        context *, const kmeans_problem *, int64_t, const double *, int32_t *
    )
    status c_spread_rows "DISPATCH(spread_rows)"(
        context *, const pairs *, const uint8_t *, const double *, int64_t, int64_t,
        const double *, int32_t *, int64_t *
    )
    status c_kmeans_plusplus "DISPATCH(kmeans_plusplus)"(
        context *, const kmeans_problem *, int64_t, const double *, int32_t *
    )


cdef kmeans_problem problem_of(rows, weights, int64_t n_clusters, double magnitude) except *:
    """Rows that carry a scale are unit vectors, which makes the problem spherical."""
    cdef matrix X = view_of(rows)
    return kmeans_problem(X, doubles(weights, X.n_rows), n_clusters, magnitude, X.row_scale != NULL)


def nearest_center(rows, centers, double magnitude, labels, squared, int n_threads):
    cdef Call call = Call(n_threads)
    cdef kmeans_problem problem = problem_of(rows, None, len(centers), magnitude)
    cdef const double *c_centers = doubles(centers, problem.n_clusters * problem.X.n_cols)
    cdef int32_t *c_labels = out_ints(labels, problem.X.n_rows)
    cdef double *c_squared = out_doubles(squared, problem.X.n_rows)
    with nogil:
        result = c_nearest_center(&call.ctx, &problem, c_centers, c_labels, c_squared)
    call.finish(result)


cdef cluster_totals totals_of(totals, int64_t k, int64_t d, int flags) except *:
    sums, weights, sum_errors, weight_errors = totals
    return cluster_totals(
        <double *>values_address(sums, FLOAT64, k * d, flags),
        <double *>values_address(weights, FLOAT64, k, flags),
        <double *>values_address(sum_errors, FLOAT64, k * d, flags),
        <double *>values_address(weight_errors, FLOAT64, k, flags),
    )


def means_of_totals(totals, means):
    cdef int64_t k = means.shape[0], d = means.shape[1]
    cdef cluster_totals given = totals_of(totals, k, d, 0)
    c_means_of_totals(&given, k, d, out_doubles(means, k * d))


def lloyd_step(rows, weights, centers, double magnitude, labels, totals, int n_threads):
    cdef Call call = Call(n_threads)
    cdef kmeans_problem problem = problem_of(rows, weights, len(centers), magnitude)
    cdef const double *c_centers = doubles(centers, problem.n_clusters * problem.X.n_cols)
    cdef int32_t *c_labels = out_ints(labels, problem.X.n_rows)
    cdef cluster_totals c_totals = totals_of(totals, len(centers), problem.X.n_cols, PyBUF_WRITABLE)
    cdef double inertia = 0
    with nogil:
        result = c_lloyd_step(&call.ctx, &problem, c_centers, c_labels, &c_totals, &inertia)
    call.finish(result)
    return inertia


def lloyd(
    rows, weights, centers, double magnitude, int64_t max_iter, double tol, labels, int n_threads,
    progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef kmeans_problem problem = problem_of(rows, weights, len(centers), magnitude)
    cdef lloyd_options options = lloyd_options(max_iter, tol)
    cdef double *c_centers = out_doubles(centers, problem.n_clusters * problem.X.n_cols)
    cdef int32_t *c_labels = out_ints(labels, problem.X.n_rows)
    cdef lloyd_result fitted
    with nogil:
        result = c_lloyd(&call.ctx, &problem, &options, c_centers, c_labels, &fitted)
    call.finish(result)
    return fitted.inertia, fitted.n_iter, fitted.n_occupied


def kmeans_plusplus(
    rows, weights, bint manhattan, int64_t n_trials, uniforms, chosen, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef kmeans_problem problem = problem_of(rows, weights, len(chosen), rows.magnitude)
    cdef const double *c_uniforms = doubles(uniforms, 1 + (problem.n_clusters - 1) * n_trials)
    cdef int32_t *c_chosen = out_ints(chosen, problem.n_clusters)
    with nogil:
        if manhattan:
            result = c_kmedians_plusplus(&call.ctx, &problem, n_trials, c_uniforms, c_chosen)
        else:
            result = c_kmeans_plusplus(&call.ctx, &problem, n_trials, c_uniforms, c_chosen)
    call.finish(result)


def has_settled(int64_t n_refilled, double shift, double limit):
    return c_has_settled(n_refilled, shift, limit)


def costliest_rows(labels, costs, weights, rows, centers, offered, offered_costs):
    cdef Call call = Call(1)
    cdef int64_t n = len(labels), k = len(offered), count = 0
    cdef assignment given = assignment(
        n, k, ints(labels, n), doubles(costs, n), doubles(weights, n), NULL, NULL
    )
    cdef matrix X
    if rows is not None:
        X = view_of(rows)
        given.X, given.centers = &X, doubles(centers, k * X.n_cols)
    cdef int32_t *c_offered = out_ints(offered, k)
    cdef double *c_costs = out_doubles(offered_costs, k)
    with nogil:
        result = c_costliest_rows(&call.ctx, &given, c_offered, c_costs, &count)
    call.finish(result)
    return count


def refill_targets(donors, sizes, targets):
    cdef int64_t count = len(donors), k = len(sizes)
    c_refill_targets(ints(donors, count), count, out_longs(sizes, k), k, out_ints(targets, count))
