// The C API's functions for linkage and HDBSCAN.
#include "hierarchy/hierarchy.h"

#include "api/entries.h"

static coterie_status read_rows(const context *ctx, arena *memory, const coterie_matrix *X,
                                coterie_metric metric, neighbor_problem *problem, bool *use_tree) {
    REQUIRE(X && X->n_rows >= 2);
    PASS_ON(read_pairs(ctx, memory, X, NULL, metric, problem));
    REQUIRE_OF_DATA(can_be_squared(problem->magnitude));
    *use_tree = suits_tree(problem, INFINITY);
    return COTERIE_OK;
}

coterie_status api_linkage(const coterie_context *given, const coterie_matrix *X,
                           coterie_metric metric, coterie_linkage method, double *merges) {
    static const linkage_method methods[] = {
        [COTERIE_COMPLETE] = COMPLETE, [COTERIE_AVERAGE] = AVERAGE, [COTERIE_WEIGHTED] = WEIGHTED};
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    bool use_tree;
    double *scratch;
    REQUIRE(IS_ARRAY(merges) && method >= COTERIE_SINGLE && method <= COTERIE_WARD);
    REQUIRE(method != COTERIE_WARD || metric == COTERIE_EUCLIDEAN);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_rows(&ctx, &memory, X, metric, &problem, &use_tree));
    int64_t n = X->n_rows;
    if (method == COTERIE_WARD)
        return DISPATCH(ward_linkage)(&ctx, &problem.source.rows, use_tree, merges);
    ALLOCATE(&memory, scratch, method == COTERIE_SINGLE ? n : n * (n - 1) / 2);
    if (method == COTERIE_SINGLE)
        return DISPATCH(single_linkage)(&ctx, &problem, &(reachability){1, 1, use_tree}, scratch,
                                        merges);
    return DISPATCH(table_linkage)(&ctx, methods[method], n, &problem.source, NULL, scratch,
                                   merges);
}

coterie_status api_hdbscan(const coterie_context *given, const coterie_matrix *X,
                           coterie_metric metric, int64_t min_cluster_size, int64_t min_samples,
                           int32_t *labels, double *probabilities) {
    SCOPED_ARENA(memory);
    context ctx;
    neighbor_problem problem;
    reachability reach = {min_samples, 1};
    REQUIRE(IS_ARRAY(labels) && IS_ARRAY(probabilities) && min_cluster_size >= 2);
    REQUIRE(X && min_samples >= 1 && min_samples <= X->n_rows);
    PASS_ON(open_context(given, &ctx));
    PASS_ON(read_rows(&ctx, &memory, X, metric, &problem, &reach.use_tree));
    int64_t n = X->n_rows, *wide_labels;
    double *merges, *scratch;
    ALLOCATE(&memory, merges, 4 * n);
    ALLOCATE(&memory, scratch, n);
    ALLOCATE(&memory, wide_labels, n);
    PASS_ON(DISPATCH(single_linkage)(&ctx, &problem, &reach, scratch, merges));
    selection_rule rule = {min_cluster_size, n};
    PASS_ON(DISPATCH(select_clusters)(merges, n, &rule, wide_labels, probabilities, scratch, NULL));
    for (int64_t row = 0; row < n; row++) labels[row] = (int32_t)wide_labels[row];
    return COTERIE_OK;
}
