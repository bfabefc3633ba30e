// The C API's neighbor queries. A query without an index builds a temporary one.
#include "neighbors/neighbors.h"

#include "api/entries.h"

#define WIDENED_PER_CHECKPOINT (1 << 20)

struct coterie_index {
    arena memory; // An index that outlives the call is itself allocated here.
    coterie_metric metric;
    neighbor_problem among_rows;
    kd_tree tree;
};

static coterie_status fill_index(const context *ctx, const coterie_matrix *X, coterie_metric metric,
                                 double n_queries, arena *memory, coterie_index *index) {
    index->metric = metric;
    PASS_ON(read_pairs(ctx, memory, X, NULL, metric, &index->among_rows));
    if (!suits_tree(&index->among_rows, n_queries)) return COTERIE_OK;
    index->among_rows.tree = &index->tree;
    return DISPATCH(plant_tree)(ctx, memory, &index->among_rows.source.columns, 0, &index->tree);
}

coterie_status api_build_index(const coterie_context *given, const coterie_matrix *X,
                               coterie_metric metric, coterie_index **out) {
    SCOPED_ARENA(memory);
    context ctx;
    coterie_index *index;
    REQUIRE(IS_ARRAY(out));
    *out = NULL;
    PASS_ON(open_context(given, &ctx));
    ALLOCATE_ZEROS(&memory, index, 1);
    PASS_ON(fill_index(&ctx, X, metric, INFINITY, &memory, index));
    REQUIRE_OF_DATA(can_be_squared(index->among_rows.magnitude));
    arena_adopt(&index->memory, &memory);
    *out = index;
    return COTERIE_OK;
}

void api_free_index(coterie_index *index) {
    if (index) arena_release(&(arena){index->memory.newest});
}

static coterie_status read_queries(const context *ctx, arena *memory, const coterie_index *index,
                                   const coterie_matrix *queries, neighbor_problem *problem) {
    *problem = index->among_rows;
    if (queries) {
        neighbor_problem asked;
        REQUIRE(queries->n_cols == problem->source.columns.n_cols);
        PASS_ON(read_pairs(ctx, memory, queries, NULL, index->metric, &asked));
        problem->source.rows = asked.source.rows;
        problem->source.same = false;
        problem->magnitude = fmax(problem->magnitude, asked.magnitude);
    }
    REQUIRE_OF_DATA(can_be_squared(problem->magnitude));
    return COTERIE_OK;
}

coterie_status api_index_knn(const coterie_context *given, const coterie_index *index,
                             const coterie_matrix *queries, int64_t n_neighbors, int64_t *indices,
                             double *distances) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    REQUIRE(index && IS_ARRAY(indices) && IS_ARRAY(distances) && is_length(n_neighbors));
    REQUIRE(n_neighbors + !queries <= index->among_rows.source.rows.n_rows);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_queries(&ctx, &memory, index, queries, &problem));
    knn_output out = {n_neighbors, indices, distances, NULL};
    return DISPATCH(knn)(&ctx, &problem, n_neighbors, !queries, &out);
}

// The kernel's 32-bit row numbers fill the first half of `indices`. Widening them from the end
// reads each before it is overwritten.
static status widen_in_place(const context *ctx, int64_t *indices, int64_t count) {
    for (int64_t at = count - 1; at >= 0; at--) {
        int32_t narrow;
        if (at % WIDENED_PER_CHECKPOINT == 0) TRY(checkpoint(ctx));
        memcpy(&narrow, (char *)indices + at * sizeof narrow, sizeof narrow);
        indices[at] = narrow;
    }
    return OK;
}

coterie_status api_index_radius_neighbors(const coterie_context *given, const coterie_index *index,
                                          const coterie_matrix *queries, double radius,
                                          int64_t capacity, int64_t *indptr, int64_t *indices,
                                          double *distances) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    REQUIRE(index && radius >= 0 && capacity >= 0 && IS_ARRAY(indptr));
    REQUIRE(capacity == 0 || (IS_ARRAY(indices) && IS_ARRAY(distances)));
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_queries(&ctx, &memory, index, queries, &problem));
    int64_t n = problem.source.rows.n_rows;
    memset(indptr, 0, (size_t)(n + 1) * sizeof *indptr);
    PASS_ON(DISPATCH(count_within)(&ctx, &problem, radius, !queries, NULL, 1, indptr + 1));
    for (int64_t i = 0; i < n; i++) indptr[i + 1] += indptr[i];
    if (indptr[n] > capacity) return COTERIE_NO_ROOM;
    if (indptr[n] == 0) return COTERIE_OK;
    PASS_ON(DISPATCH(list_within)(&ctx, &problem, radius, !queries, indptr, (int32_t *)indices,
                                  distances));
    return widen_in_place(&ctx, indices, indptr[n]);
}

static coterie_status passing_index(const coterie_context *given, const coterie_matrix *X,
                                    const coterie_matrix *queries, coterie_metric metric,
                                    arena *memory, coterie_index *index) {
    context ctx;
    REQUIRE(X && (!queries || queries->n_cols == X->n_cols));
    PASS_ON(open_context(given, &ctx));
    return fill_index(&ctx, X, metric, (double)(queries ? queries : X)->n_rows, memory, index);
}

coterie_status api_knn(const coterie_context *given, const coterie_matrix *X,
                       const coterie_matrix *queries, coterie_metric metric, int64_t n_neighbors,
                       int64_t *indices, double *distances) {
    SCOPED_ARENA(memory);
    coterie_index index;
    PASS_ON(passing_index(given, X, queries, metric, &memory, &index));
    return api_index_knn(given, &index, queries, n_neighbors, indices, distances);
}

coterie_status api_radius_neighbors(const coterie_context *given, const coterie_matrix *X,
                                    const coterie_matrix *queries, coterie_metric metric,
                                    double radius, int64_t capacity, int64_t *indptr,
                                    int64_t *indices, double *distances) {
    SCOPED_ARENA(memory);
    coterie_index index;
    PASS_ON(passing_index(given, X, queries, metric, &memory, &index));
    return api_index_radius_neighbors(given, &index, queries, radius, capacity, indptr, indices,
                                      distances);
}
