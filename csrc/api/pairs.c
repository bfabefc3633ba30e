// The table's entries that take a metric: distances, neighbour queries and DBSCAN.
#include <string.h>

#include "api/entries.h"
#include "density/density.h"
#include "neighbors/neighbors.h"
#include "neighbors/route.h"

#define WIDENED_PER_CHECKPOINT (1 << 20)

static status read_as_unit_rows(const context *ctx, arena *memory, matrix *X) {
    double *scales;
    ALLOCATE(memory, scales, X->n_rows);
    TRY(DISPATCH(unit_row_factors)(ctx, X, NULL, scales));
    X->row_scale = scales;
    return OK;
}

// From `rows` to `columns`, or to themselves if that is NULL.
static coterie_status read_pairs(const context *ctx, arena *memory, const coterie_matrix *rows,
                                 const coterie_matrix *columns, coterie_metric metric,
                                 neighbor_problem *problem) {
    static const metric_kind kinds[] = {
        [COTERIE_EUCLIDEAN] = EUCLIDEAN, [COTERIE_SQEUCLIDEAN] = SQEUCLIDEAN,
        [COTERIE_MANHATTAN] = MANHATTAN, [COTERIE_CHEBYSHEV] = CHEBYSHEV,
        [COTERIE_COSINE] = COSINE,
    };
    REQUIRE(metric >= COTERIE_EUCLIDEAN && metric <= COTERIE_COSINE);
    REQUIRE(rows && (!columns || columns->n_cols == rows->n_cols));
    *problem = (neighbor_problem){
        .source = {.kind = kinds[metric], .p = 2, .same = !columns, .deciding = true},
    };
    const coterie_matrix *given[] = {rows, columns};
    matrix *sides[] = {&problem->source.rows, &problem->source.columns};
    for (int side = 0; side < 2 && given[side]; side++) {
        double magnitude = 0;
        PASS_ON(read_matrix(ctx, given[side], sides[side], &magnitude));
        if (metric == COTERIE_COSINE) {
            REQUIRE_OF_DATA(can_be_squared(magnitude));
            PASS_ON(read_as_unit_rows(ctx, memory, sides[side]));
            magnitude = 1;
        }
        problem->magnitude = fmax(problem->magnitude, magnitude);
    }
    REQUIRE_OF_DATA(can_be_squared(problem->magnitude));
    if (!columns) problem->source.columns = problem->source.rows;
    return COTERIE_OK;
}

static bool suits_tree(const neighbor_problem *problem, double n_queries) {
    const pairs *source = &problem->source;
    return tree_pays(source->columns.n_rows, source->columns.n_cols, n_queries,
                     search_growth(source->kind));
}

// Plants `tree` if one pays.
static coterie_status read_search(const context *ctx, arena *memory, const coterie_matrix *X,
                                  const coterie_matrix *queries, coterie_metric metric,
                                  neighbor_problem *problem, kd_tree *tree) {
    REQUIRE(X);
    PASS_ON(read_pairs(ctx, memory, queries ? queries : X, queries ? X : NULL, metric, problem));
    if (!suits_tree(problem, (double)problem->source.rows.n_rows)) return COTERIE_OK;
    problem->tree = tree;
    return DISPATCH(plant_tree)(ctx, memory, &problem->source.columns, 0, tree);
}

coterie_status api_distance_matrix(const coterie_context *given, const coterie_matrix *X,
                                   const coterie_matrix *Y, coterie_metric metric,
                                   coterie_dtype out_dtype, void *out) {
    SCOPED_ARENA(memory);
    context ctx;
    dtype type;
    neighbor_problem problem;
    PASS_ON(read_dtype(out_dtype, &type));
    REQUIRE(out && is_aligned(out, item_size(type)));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_pairs(&ctx, &memory, X, Y, metric, &problem));
    problem.source.deciding = false;
    return distance_matrix_for(type)(&ctx, &problem.source, out);
}

coterie_status api_knn(const coterie_context *given, const coterie_matrix *X,
                       const coterie_matrix *queries, coterie_metric metric, int64_t n_neighbors,
                       int64_t *indices, double *distances) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    kd_tree tree;
    REQUIRE(IS_ARRAY(indices) && IS_ARRAY(distances));
    REQUIRE(X && is_length(n_neighbors) && n_neighbors + !queries <= X->n_rows);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_search(&ctx, &memory, X, queries, metric, &problem, &tree));
    knn_output out = {n_neighbors, indices, distances, NULL};
    return DISPATCH(knn)(&ctx, &problem, n_neighbors, !queries, &out);
}

// The kernel's 32-bit row numbers fill the first half of `indices`. From the end, none is
// overwritten before it is read.
static status widen_in_place(const context *ctx, int64_t *indices, int64_t count) {
    for (int64_t at = count - 1; at >= 0; at--) {
        int32_t narrow;
        if (at % WIDENED_PER_CHECKPOINT == 0) TRY(checkpoint(ctx));
        memcpy(&narrow, (char *)indices + at * sizeof narrow, sizeof narrow);
        indices[at] = narrow;
    }
    return OK;
}

coterie_status api_radius_neighbors(const coterie_context *given, const coterie_matrix *X,
                                    const coterie_matrix *queries, coterie_metric metric,
                                    double radius, int64_t capacity, int64_t *indptr,
                                    int64_t *indices, double *distances) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    kd_tree tree;
    REQUIRE(radius >= 0 && capacity >= 0 && IS_ARRAY(indptr));
    REQUIRE(capacity == 0 || (IS_ARRAY(indices) && IS_ARRAY(distances)));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_search(&ctx, &memory, X, queries, metric, &problem, &tree));
    int64_t n = problem.source.rows.n_rows;
    memset(indptr, 0, (size_t)(n + 1) * sizeof *indptr);
    PASS_ON(DISPATCH(count_within)(&ctx, &problem, radius, !queries, indptr + 1));
    for (int64_t i = 0; i < n; i++) indptr[i + 1] += indptr[i];
    if (indptr[n] > capacity) return COTERIE_NO_ROOM;
    if (indptr[n] == 0) return COTERIE_OK;
    PASS_ON(DISPATCH(list_within)(&ctx, &problem, radius, !queries, indptr, (int32_t *)indices,
                                  distances));
    return widen_in_place(&ctx, indices, indptr[n]);
}

coterie_status api_dbscan(const coterie_context *given, const coterie_matrix *X,
                          const double *weights, coterie_metric metric, double eps,
                          int64_t min_samples, int32_t *labels, uint8_t *is_core) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    REQUIRE(eps > 0 && isfinite(eps) && min_samples >= 1 && IS_ARRAY(labels) && is_core);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_pairs(&ctx, &memory, X, NULL, metric, &problem));
    PASS_ON(check_weights(weights, X->n_rows, MAY_BE_NEGATIVE));
    dbscan_options options = {eps, (double)min_samples, weights, suits_tree(&problem, INFINITY)};
    int64_t *wide_labels;
    ALLOCATE(&memory, wide_labels, X->n_rows);
    PASS_ON(DISPATCH(dbscan)(&ctx, &problem, &options, wide_labels, is_core));
    for (int64_t row = 0; row < X->n_rows; row++) labels[row] = (int32_t)wide_labels[row];
    return COTERIE_OK;
}
