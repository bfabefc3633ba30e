cdef extern from "prototypes/prototypes.h" nogil:
    ctypedef enum divergence_kind:
        BREGMAN_SQUARED, BREGMAN_KL, BREGMAN_ITAKURA_SAITO, BREGMAN_CUSTOM

    ctypedef struct bregman_problem:
        divergence_kind kind
        matrix X, centers
        const double *gradients
        const double *potentials
        const double *row_potentials

    ctypedef struct partition:
        matrix X
        const double *weights
        const int32_t *labels
        int64_t n_clusters

    ctypedef struct sized_problem:
        pairs costs
        const double *weights
        int64_t min_size, max_size

    status c_two_nearest_centers "DISPATCH(two_nearest_centers)"(
        context *, const pairs *, int32_t *, double *, double *
    )
    status c_nearest_by_divergence "DISPATCH(nearest_by_divergence)"(
        context *, const bregman_problem *, int32_t *, double *
    )
    status c_divergence_table "DISPATCH(divergence_table)"(
        context *, const bregman_problem *, double *
    )
    status c_cluster_means "DISPATCH(cluster_means)"(
        context *, const partition *, const double *, double *
    )
    status c_cluster_prototypes "DISPATCH(cluster_prototypes)"(
        context *, const partition *, const int64_t *, double *
    )
    status c_optimal_centers "DISPATCH(optimal_centers)"(
        const context *, const matrix *, const double *, int64_t, double *
    )
    status c_assign_within_sizes "DISPATCH(assign_within_sizes)"(
        context *, const sized_problem *, double *, int32_t *, double *
    )
    status c_cluster_medians "DISPATCH(cluster_medians)"(context *, const partition *, double *)


cdef dict DIVERGENCE_KINDS = {
    "sqeuclidean": BREGMAN_SQUARED,
    "mahalanobis": BREGMAN_SQUARED,
    "kl": BREGMAN_KL,
    "itakura-saito": BREGMAN_ITAKURA_SAITO,
    "custom": BREGMAN_CUSTOM,
}


cdef bregman_problem bregman_problem_of(given) except *:
    """Return the C view of a `coterie.core._prototypes._bregman.Comparison`."""
    cdef bregman_problem problem
    problem.kind = DIVERGENCE_KINDS[given.name]
    problem.X, problem.centers = view_of(given.rows), view_of(given.centers)
    problem.gradients = doubles(given.gradients, problem.centers.n_rows * problem.X.n_cols)
    problem.potentials = doubles(given.potentials, problem.centers.n_rows)
    problem.row_potentials = doubles(given.row_potentials, problem.X.n_rows)
    return problem


cdef partition partition_of(rows, weights, labels, int64_t n_clusters) except *:
    cdef matrix X = view_of(rows)
    return partition(X, doubles(weights, X.n_rows), ints(labels, X.n_rows), n_clusters)


def two_nearest_centers(given, labels, best, second, int n_threads):
    cdef PairsCall call = PairsCall(n_threads).on(given)
    cdef int64_t n = call.source.columns.n_rows
    cdef int32_t *c_labels = out_ints(labels, n)
    cdef double *c_best = out_doubles(best, n)
    cdef double *c_second = out_doubles(second, n)
    with nogil:
        result = c_two_nearest_centers(&call.ctx, &call.source, c_labels, c_best, c_second)
    call.finish(result)


def nearest_by_divergence(given, labels, costs, int n_threads):
    cdef Call call = Call(n_threads)
    cdef bregman_problem problem = bregman_problem_of(given)
    cdef int32_t *c_labels = out_ints(labels, problem.X.n_rows)
    cdef double *c_costs = out_doubles(costs, problem.X.n_rows)
    with nogil:
        result = c_nearest_by_divergence(&call.ctx, &problem, c_labels, c_costs)
    call.finish(result)


def divergence_table(given, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef bregman_problem problem = bregman_problem_of(given)
    cdef double *c_out = out_doubles(out, problem.X.n_rows * problem.centers.n_rows)
    with nogil:
        result = c_divergence_table(&call.ctx, &problem, c_out)
    call.finish(result)


def cluster_means(rows, weights, labels, about, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef partition clusters = partition_of(rows, weights, labels, len(out))
    cdef const double *c_about = doubles(about, clusters.n_clusters * clusters.X.n_cols)
    cdef double *c_out = out_doubles(out, clusters.n_clusters * clusters.X.n_cols)
    with nogil:
        result = c_cluster_means(&call.ctx, &clusters, c_about, c_out)
    call.finish(result)


def cluster_medians(rows, weights, labels, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef partition clusters = partition_of(rows, weights, labels, len(out))
    cdef double *c_out = out_doubles(out, clusters.n_clusters * clusters.X.n_cols)
    with nogil:
        result = c_cluster_medians(&call.ctx, &clusters, c_out)
    call.finish(result)


def cluster_prototypes(rows, weights, labels, n_levels, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef partition clusters = partition(
        X, doubles(weights, X.n_rows), ints(labels, X.n_rows), len(out)
    )
    cdef const int64_t *c_levels = longs(n_levels, X.n_cols)
    cdef double *c_out = out_doubles(out, len(out) * X.n_cols)
    with nogil:
        result = c_cluster_prototypes(&call.ctx, &clusters, c_levels, c_out)
    call.finish(result)


def optimal_centers(rows, weights, centers, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef int64_t k = len(centers)
    cdef const double *c_weights = doubles(weights, X.n_rows)
    cdef double *c_centers = out_doubles(centers, k)
    with nogil:
        result = c_optimal_centers(&call.ctx, &X, c_weights, k, c_centers)
    call.finish(result)


def assign_within_sizes(
    given, weights, int64_t min_size, int64_t max_size, prices, labels, costs, int n_threads
):
    cdef PairsCall call = PairsCall(n_threads).on(given)
    cdef int64_t n = call.source.columns.n_rows
    cdef sized_problem problem = sized_problem(call.source, doubles(weights, n), min_size, max_size)
    cdef double *c_prices = out_doubles(prices, call.source.rows.n_rows)
    cdef int32_t *c_labels = out_ints(labels, n)
    cdef double *c_costs = out_doubles(costs, n)
    with nogil:
        result = c_assign_within_sizes(&call.ctx, &problem, c_prices, c_labels, c_costs)
    call.finish(result)
