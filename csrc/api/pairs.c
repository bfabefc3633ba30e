// The C API's functions that take a metric: distances and DBSCAN.
#include "api/entries.h"
#include "density/density.h"
#include "neighbors/route.h"

static status read_as_unit_rows(const context *ctx, arena *memory, matrix *X) {
    double *scales;
    ALLOCATE(memory, scales, X->n_rows);
    TRY(DISPATCH(unit_row_factors)(ctx, X, NULL, scales));
    X->row_scale = scales;
    return OK;
}

coterie_status read_pairs(const context *ctx, arena *memory, const coterie_matrix *rows,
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
    if (!columns) problem->source.columns = problem->source.rows;
    return COTERIE_OK;
}

bool suits_tree(const neighbor_problem *problem, double n_queries) {
    const pairs *source = &problem->source;
    return tree_pays(source->columns.n_rows, source->columns.n_cols, n_queries,
                     search_growth(source->kind));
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
    REQUIRE_OF_DATA(can_be_squared(problem.magnitude));
    problem.source.deciding = false;
    return distance_matrix_for(type)(&ctx, &problem.source, out);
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
    REQUIRE_OF_DATA(can_be_squared(problem.magnitude));
    PASS_ON(check_weights(weights, X->n_rows, MAY_BE_NEGATIVE));
    dbscan_options options = {eps, (double)min_samples, weights, suits_tree(&problem, INFINITY)};
    int64_t *wide_labels;
    ALLOCATE(&memory, wide_labels, X->n_rows);
    PASS_ON(DISPATCH(dbscan)(&ctx, &problem, &options, wide_labels, is_core));
    for (int64_t row = 0; row < X->n_rows; row++) labels[row] = (int32_t)wide_labels[row];
    return COTERIE_OK;
}
