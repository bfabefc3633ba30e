// The C API's functions for k-means.
#include "kmeans/kmeans.h"

#include <float.h>

#include "api/entries.h"
#include "batch/batch.h"
#include "runtime/random.h"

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
    cluster_totals out = {sums, totals, NULL, NULL};
    return DISPATCH(lloyd_step)(&ctx, &problem, centers, labels, &out, inertia);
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
    REQUIRE_OF_DATA(problem.X.type != FLOAT32 || problem.magnitude <= FLT_MAX);
    PASS_ON(check_weights(weights, X->n_rows, 0));
    problem.weights = weights;
    lloyd_options options = {max_iter, tol};
    lloyd_result result;
    PASS_ON(DISPATCH(lloyd)(&ctx, &problem, &options, centers, labels, &result));
    *inertia = result.inertia;
    *n_iter = result.n_iter;
    return COTERIE_OK;
}

static status draw_uniforms(arena *memory, uint64_t seed, int64_t count, double **uniforms) {
    generator rng = seeded_generator(seed, 0);
    ALLOCATE(memory, *uniforms, count);
    for (int64_t i = 0; i < count; i++) (*uniforms)[i] = random_uniform(&rng);
    return OK;
}

coterie_status api_kmeans_seeds(const coterie_context *given, const coterie_matrix *X,
                                const double *weights, int64_t n_clusters, uint64_t seed,
                                int64_t *chosen) {
    SCOPED_ARENA(memory);
    context ctx;
    kmeans_problem problem = {.weights = weights, .n_clusters = n_clusters};
    double *uniforms;
    int32_t *rows;
    REQUIRE(IS_ARRAY(chosen) && X && n_clusters >= 1 && n_clusters <= X->n_rows);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_matrix(&ctx, X, &problem.X, &problem.magnitude));
    REQUIRE_OF_DATA(can_be_squared(problem.magnitude));
    PASS_ON(check_weights(weights, X->n_rows, 0));
    PASS_ON(draw_uniforms(&memory, seed, uniforms_per_start(n_clusters), &uniforms));
    ALLOCATE(&memory, rows, n_clusters);
    PASS_ON(DISPATCH(kmeans_plusplus)(&ctx, &problem, default_trials(n_clusters), uniforms, rows));
    for (int64_t c = 0; c < n_clusters; c++) chosen[c] = rows[c];
    return COTERIE_OK;
}

coterie_status api_kmeans_batch(const coterie_context *given, const coterie_matrix *problems,
                                int64_t n_problems, int64_t n_clusters, int64_t n_init,
                                int64_t max_iter, double tol, uint64_t seed, double *centers,
                                int32_t *labels, double *inertia, coterie_status *statuses) {
    SCOPED_ARENA(memory);
    context ctx;
    REQUIRE(problems && IS_ARRAY(centers) && IS_ARRAY(labels) && IS_ARRAY(inertia) &&
            IS_ARRAY(statuses));
    REQUIRE(is_length(n_problems) && is_length(n_clusters) && is_length(n_init) &&
            n_init <= INT32_MAX / n_clusters);
    REQUIRE(max_iter >= 1 && tol >= 0 && isfinite(tol));
    PASS_ON(open_context(given, &ctx));
    matrix *views;
    int64_t *row_starts, *center_starts, *counts, *n_iter;
    double *uniforms;
    ALLOCATE(&memory, views, n_problems);
    ALLOCATE_ZEROS(&memory, row_starts, n_problems + 1);
    ALLOCATE_ZEROS(&memory, center_starts, n_problems + 1);
    ALLOCATE(&memory, counts, n_problems);
    ALLOCATE(&memory, n_iter, n_problems);
    for (int64_t at = 0; at < n_problems; at++) {
        PASS_ON(view_matrix(&problems[at], &views[at]));
        row_starts[at + 1] = row_starts[at] + views[at].n_rows;
        center_starts[at + 1] = center_starts[at] + n_clusters * views[at].n_cols;
        counts[at] = n_clusters;
        // A batch's small problems are read as floats or doubles.
        if (is_compact(views[at].type)) {
            double *copy;
            ALLOCATE(&memory, copy, n_stored(&views[at]));
            for (int64_t i = 0; i < n_stored(&views[at]); i++)
                copy[i] = stored_value(&views[at], i);
            views[at] = dense_matrix(copy, FLOAT64, views[at].n_rows, views[at].n_cols);
        }
    }
    PASS_ON(draw_uniforms(&memory, seed, n_init * uniforms_per_start(n_clusters), &uniforms));
    kmeans_jobs jobs = {counts,   center_starts, {max_iter, tol}, n_init,
                        uniforms, centers,       inertia,         n_iter};
    PASS_ON(DISPATCH(kmeans_batch)(&ctx, &(batch){n_problems, views, row_starts, labels, statuses},
                                   &jobs));
    for (int64_t at = 0; at < n_problems; at++)
        statuses[at] = statuses[at] <= NOT_CONVERGED ? COTERIE_OK : COTERIE_BAD_DATA;
    return COTERIE_OK;
}
