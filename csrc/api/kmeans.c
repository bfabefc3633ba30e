// The table's entries for k-means.
#include "kmeans/kmeans.h"

#include <float.h>

#include "api/entries.h"

static coterie_status read_problem(const context *ctx, const coterie_matrix *X,
                                   const double *centers, int64_t n_clusters,
                                   kmeans_problem *problem) {
    *problem = (kmeans_problem){.n_clusters = n_clusters};
    PASS_ON(read_matrix(ctx, X, &problem->X, &problem->magnitude));
    PASS_ON(read_doubles(ctx, centers, n_clusters, X->n_cols, &problem->magnitude));
    REQUIRE_OF_DATA(can_be_squared(problem->magnitude));
    return COTERIE_OK;
}

coterie_status api_nearest_center(const coterie_context *given, const coterie_matrix *X,
                                  const double *centers, int64_t n_clusters, int32_t *labels,
                                  double *squared) {
    context ctx;
    kmeans_problem problem;
    REQUIRE(IS_ARRAY(labels) && IS_OPTIONAL_ARRAY(squared));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_problem(&ctx, X, centers, n_clusters, &problem));
    return DISPATCH(nearest_center)(&ctx, &problem, centers, labels, squared);
}

coterie_status api_lloyd_step(const coterie_context *given, const coterie_matrix *X,
                              const double *weights, const double *centers, int64_t n_clusters,
                              int32_t *labels, double *sums, double *totals, double *inertia) {
    context ctx;
    kmeans_problem problem;
    REQUIRE(IS_ARRAY(labels) && IS_ARRAY(sums) && IS_ARRAY(totals) && IS_ARRAY(inertia));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_problem(&ctx, X, centers, n_clusters, &problem));
    PASS_ON(check_weights(weights, X->n_rows, MAY_ALL_BE_ZERO));
    problem.weights = weights;
    return DISPATCH(lloyd_step)(&ctx, &problem, centers, labels, sums, totals, inertia);
}

coterie_status api_kmeans(const coterie_context *given, const coterie_matrix *X,
                          const double *weights, double *centers, int64_t n_clusters,
                          int64_t max_iter, double tol, int32_t *labels, double *inertia,
                          int64_t *n_iter) {
    context ctx;
    kmeans_problem problem;
    REQUIRE(IS_ARRAY(labels) && IS_ARRAY(inertia) && IS_ARRAY(n_iter));
    REQUIRE(X && n_clusters <= X->n_rows && max_iter >= 1 && tol >= 0 && isfinite(tol));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_problem(&ctx, X, centers, n_clusters, &problem));
    REQUIRE_OF_DATA(problem.X.type == FLOAT64 || problem.magnitude <= FLT_MAX);
    PASS_ON(check_weights(weights, X->n_rows, 0));
    problem.weights = weights;
    lloyd_options options = {max_iter, tol, BOUNDS_AUTO};
    lloyd_result result;
    PASS_ON(DISPATCH(lloyd)(&ctx, &problem, &options, centers, labels, &result));
    *inertia = result.inertia;
    *n_iter = result.n_iter;
    return COTERIE_OK;
}
